package toss_test

import (
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
)

func TestRepliesUnderTheTransport(t *testing.T) {
	const (
		confirm = `POST /v1/payments/confirm {"orderId":"o1","amount":15000}`
		billing = `POST /v1/billing/a%2Fb= {"orderId":"o1","amount":"15000"}`
		cancel  = `POST /v1/payments/pk_1/cancel {"cancelReason":"asked"}`
	)
	payment := func(status, more string) string {
		return `{"paymentKey":"pk_1","orderId":"o1","totalAmount":15000,"status":"` + status + `"` + more + `}`
	}
	deposit := func(refundStatus string) string {
		return payment("CANCELED", `,"cancels":[{"cancelStatus":"DONE"}],"virtualAccount":{"refundStatus":"`+refundStatus+`"}`)
	}
	code := func(code string) string { return `{"code":"` + code + `","message":"오류"}` }
	providertest.Replies(t, payonce.Toss, nil, []providertest.Reply{
		{"paid", confirm, 200, payment("DONE", `,"discount":null`), payonce.MeansSucceeded},
		{"billed", billing, 200, payment("DONE", ""), payonce.MeansSucceeded},
		{"waiting for deposit", confirm, 200, payment("WAITING_FOR_DEPOSIT", ""), payonce.MeansPending},
		{"virtual account issued", "POST /v1/virtual-accounts", 200, payment("WAITING_FOR_DEPOSIT", ""), payonce.MeansPending},
		{"aborted", confirm, 200, payment("ABORTED", ""), payonce.MeansDeclined},
		{"cancelled is not paid", confirm, 200, payment("CANCELED", ""), payonce.MeansPending},
		{"another order's payment", `POST /v1/payments/confirm {"orderId":"o2","amount":15000}`, 200, payment("DONE", ""), payonce.MeansKeyReused},
		{"another amount", `POST /v1/billing/bk {"orderId":"o1","amount":"9000"}`, 200, payment("DONE", ""), payonce.MeansKeyReused},
		{"discounted", `POST /v1/billing/bk {"orderId":"o1","amount":16000}`, 200, payment("DONE", `,"discount":{"amount":1000}`), payonce.MeansSucceeded},
		{"refunded", cancel, 200, payment("PARTIAL_CANCELED", `,"cancels":[{},{"cancelStatus":"DONE"}]`), payonce.MeansSucceeded},
		{"refund running", cancel, 200, payment("PARTIAL_CANCELED", `,"cancels":[{"cancelStatus":"DONE"},{"cancelStatus":"IN_PROGRESS"}]`), payonce.MeansPending},
		{"part refunded", `POST /v1/payments/pk_1/cancel {"cancelAmount":5000}`, 200, payment("PARTIAL_CANCELED", `,"cancels":[{"cancelAmount":1000},{"cancelAmount":5000}]`), payonce.MeansSucceeded},
		{"another refund's reply", `POST /v1/payments/pk_1/cancel {"cancelAmount":5000}`, 200, payment("PARTIAL_CANCELED", `,"cancels":[{"cancelAmount":1000}]`), payonce.MeansKeyReused},
		{"paid is not refunded", cancel, 200, payment("DONE", ""), payonce.MeansPending},
		{"billing key issued", "POST /v1/billing/authorizations/issue", 200, `{"billingKey":"bk"}`, payonce.MeansPending},

		{"decline", confirm, 403, code("REJECT_CARD_PAYMENT"), payonce.MeansDeclined},
		{"stopped card", billing, 400, code("INVALID_STOPPED_CARD"), payonce.MeansDeclined},
		{"fraud check", confirm, 403, code("FDS_ERROR"), payonce.MeansDeclined},
		{"decline in an envelope", confirm, 403, `{"error":` + code("REJECT_CARD_COMPANY") + `}`, payonce.MeansDeclined},
		{"already paid", confirm, 400, code("ALREADY_PROCESSED_PAYMENT"), payonce.MeansPending},
		{"order id paid before", billing, 400, code("DUPLICATED_ORDER_ID"), payonce.MeansPending},
		{"already cancelled", cancel, 400, code("ALREADY_CANCELED_PAYMENT"), payonce.MeansPending},
		{"running", confirm, 409, code("IDEMPOTENT_REQUEST_PROCESSING"), payonce.MeansProcessing},
		{"running under another key", confirm, 400, code("ALREADY_PROCESSING_REQUEST"), payonce.MeansProcessing},
		{"throttled", cancel, 403, code("FORBIDDEN_CONSECUTIVE_REQUEST"), payonce.MeansRetry},
		{"bank failed", confirm, 400, code("PROVIDER_ERROR"), payonce.MeansDoubt},
		{"card company failed", confirm, 400, code("CARD_PROCESSING_ERROR"), payonce.MeansDoubt},
		{"session over", confirm, 404, code("NOT_FOUND_PAYMENT_SESSION"), payonce.MeansRefused},
		{"internal error", confirm, 500, code("FAILED_PAYMENT_INTERNAL_SYSTEM_PROCESSING"), payonce.MeansDoubt},
		{"more than is left", cancel, 403, code("NOT_CANCELABLE_AMOUNT"), payonce.MeansPending},
		{"the balance has changed", cancel, 400, code("NOT_MATCHES_REFUNDABLE_AMOUNT"), payonce.MeansPending},
		{"billing key gone", billing, 400, code("ALREADY_REMOVED_BILLING_KEY"), payonce.MeansRefused},
		{"account too new", confirm, 400, code("RESTRICTED_TRANSFER_ACCOUNT"), payonce.MeansDeclined},
		{"kind of card not taken", billing, 400, code("NOT_SUPPORTED_CARD_TYPE"), payonce.MeansDeclined},
		{"words decide nothing", confirm, 400, `{"code":"INVALID_REQUEST","message":"already a duplicate"}`, payonce.MeansRefused},

		{"deposit's refund not begun", cancel, 200, deposit("NONE"), payonce.MeansPending},
		{"deposit's refund running", cancel, 200, deposit("PENDING"), payonce.MeansPending},
		{"deposit's refund failed", cancel, 200, deposit("FAILED"), payonce.MeansPending},
		{"deposit refunded", cancel, 200, deposit("COMPLETED"), payonce.MeansSucceeded},
	})
}
