package paypal_test

import (
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
)

func TestRepliesUnderTheTransport(t *testing.T) {
	const (
		create    = "POST /v2/checkout/orders"
		capture   = "POST /v2/checkout/orders/O1/capture"
		authorize = "POST /v2/checkout/orders/O1/authorize"
		settle    = "POST /v2/payments/authorizations/A1/capture"
		refund    = "POST /v2/payments/captures/C1/refund"
	)
	order := func(kind string, statuses ...string) string {
		units := make([]string, len(statuses))
		for i, status := range statuses {
			units[i] = `{"payments":{"` + kind + `":[{"status":"` + status + `"}]}}`
		}
		return `{"id":"O1","status":"COMPLETED","purchase_units":[` + strings.Join(units, ",") + `]}`
	}
	issue := func(issue string) string {
		return `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"` + issue + `"}]}`
	}
	providertest.Replies(t, payonce.PayPal, nil, []providertest.Reply{
		{"captured", capture, 201, order("captures", "COMPLETED"), payonce.MeansSucceeded},
		{"created and captured", create, 201, order("captures", "COMPLETED", "COMPLETED"), payonce.MeansSucceeded},
		{"repeat after a refund", capture, 200, order("captures", "REFUNDED"), payonce.MeansSucceeded},
		{"decline in a completed order", capture, 201, order("captures", "DECLINED"), payonce.MeansDeclined},
		{"under review", capture, 201, order("captures", "PENDING"), payonce.MeansPending},
		{"half paid", capture, 201, order("captures", "COMPLETED", "DECLINED"), payonce.MeansPending},
		{"a unit without payments", capture, 201, `{"id":"O1","purchase_units":[{"payments":{"captures":[{"status":"COMPLETED"}]}},{}]}`, payonce.MeansPending},
		{"minimal reply", capture, 201, `{"id":"O1","status":"COMPLETED"}`, payonce.MeansPending},
		{"only created", create, 201, `{"id":"O1","status":"CREATED"}`, payonce.MeansPending},
		{"held", authorize, 201, order("authorizations", "CREATED"), payonce.MeansPending},
		{"hold denied", authorize, 201, order("authorizations", "DENIED"), payonce.MeansDeclined},
		{"hold captured", settle, 201, `{"id":"C1","status":"COMPLETED"}`, payonce.MeansSucceeded},
		{"hold's capture declined", settle, 201, `{"id":"C1","status":"DECLINED"}`, payonce.MeansDeclined},
		{"refunded", refund, 201, `{"id":"R1","status":"COMPLETED"}`, payonce.MeansSucceeded},
		{"refund pending", refund, 201, `{"id":"R1","status":"PENDING"}`, payonce.MeansPending},
		{"voided", "POST /v2/payments/authorizations/A1/void", 204, ``, payonce.MeansPending},
		{"payout queued", "POST /v1/payments/payouts", 201, `{"batch_header":{"batch_status":"PENDING"}}`, payonce.MeansPending},

		{"decline", capture, 422, issue("INSTRUMENT_DECLINED"), payonce.MeansDeclined},
		{"already captured", capture, 422, issue("ORDER_ALREADY_CAPTURED"), payonce.MeansPending},
		{"invoice paid before", capture, 422, issue("DUPLICATE_INVOICE_ID"), payonce.MeansPending},
		{"already refunded", refund, 422, issue("CAPTURE_FULLY_REFUNDED"), payonce.MeansPending},
		{"agreement ended", capture, 422, issue("AGREEMENT_ALREADY_CANCELLED"), payonce.MeansRefused},
		{"not approved", capture, 422, issue("ORDER_NOT_APPROVED"), payonce.MeansRefused},
		{"PayPal is capturing", capture, 422, issue("ORDER_COMPLETION_IN_PROGRESS"), payonce.MeansProcessing},
		{"running", refund, 409, issue("PREVIOUS_REQUEST_IN_PROGRESS"), payonce.MeansProcessing},
		{"other conflict", refund, 409, `{"name":"RESOURCE_CONFLICT"}`, payonce.MeansDoubt},
		{"other payload", capture, 400, `{"name":"DUPLICATE_REQUEST_ID"}`, payonce.MeansKeyReused},
		{"token expired", capture, 401, `{"error":"invalid_token"}`, payonce.MeansRefused},
		{"internal error", capture, 500, `{"name":"INTERNAL_SERVER_ERROR"}`, payonce.MeansRetry},
		{"completed or voided", capture, 422, issue("ORDER_COMPLETED_OR_VOIDED"), payonce.MeansPending},
		{"no capture left", settle, 422, issue("MAX_CAPTURE_COUNT_EXCEEDED"), payonce.MeansPending},
		{"more than is left", refund, 422, issue("REFUND_AMOUNT_EXCEEDED"), payonce.MeansPending},
		{"two units with one name", create, 422, issue("DUPLICATE_REFERENCE_ID"), payonce.MeansRefused},
		{"vault instruction given twice", create, 422, issue("VAULT_INSTRUCTION_DUPLICATED"), payonce.MeansRefused},
		{"processor declined", capture, 422, issue("PAYMENT_SOURCE_DECLINED_BY_PROCESSOR"), payonce.MeansDeclined},
		{"denied", capture, 422, issue("PAYMENT_DENIED"), payonce.MeansDeclined},
		{"refund cancelled", refund, 201, `{"id":"R1","status":"CANCELLED"}`, payonce.MeansDeclined},
		{"words decide nothing", capture, 400, `{"name":"INVALID_REQUEST","message":"already a duplicate"}`, payonce.MeansRefused},
	})
}
