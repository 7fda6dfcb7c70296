package portone_test

import (
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
)

func TestRepliesUnderTheTransport(t *testing.T) {
	const (
		bill   = "POST /payments/order%2F1/billing-key"
		cancel = "POST /payments/p1/cancel"
		paid   = `{"payment":{"pgTxId":"tx_1","paidAt":"2026-01-02T03:04:05Z"}}`
	)
	providertest.Replies(t, payonce.PortOne, nil, []providertest.Reply{
		{"billed", bill, 200, paid, payonce.MeansSucceeded},
		{"card", `POST /payments/p1/instant {"method":{"card":{}}}`, 200, paid, payonce.MeansSucceeded},
		{"virtual account issued", `POST /payments/p1/instant {"method":{"virtualAccount":{},"card":null}}`, 200, paid, payonce.MeansPending},
		{"confirmed, by any method", "POST /payments/p1/confirm", 200, `{"pgTxId":"tx_1","paidAt":"2026-01-02T03:04:05Z"}`, payonce.MeansPending},
		{"refunded", cancel, 200, `{"cancellation":{"status":"SUCCEEDED"}}`, payonce.MeansSucceeded},
		{"refund requested", cancel, 200, `{"cancellation":{"status":"REQUESTED"}}`, payonce.MeansPending},
		{"refund failed", cancel, 200, `{"cancellation":{"status":"FAILED"}}`, payonce.MeansDeclined},
		{"scheduled", "POST /payments/p1/schedule", 200, `{"schedule":{"id":"s1"}}`, payonce.MeansPending},
		{"billing key deleted", "DELETE /billing-keys/bk", 200, `{}`, payonce.MeansPending},

		{"running", bill, 409, `{"type":"IDEMPOTENCY_OUTSTANDING_REQUEST"}`, payonce.MeansProcessing},
		{"already paid", bill, 409, `{"type":"ALREADY_PAID"}`, payonce.MeansPending},
		{"already cancelled", cancel, 409, `{"type":"PAYMENT_ALREADY_CANCELLED"}`, payonce.MeansPending},
		{"transfer made before", "POST /platform/transfers/order", 409, `{"type":"PLATFORM_TRANSFER_ALREADY_EXISTS"}`, payonce.MeansPending},
		{"billing key gone", bill, 409, `{"type":"BILLING_KEY_ALREADY_DELETED"}`, payonce.MeansRefused},
		{"more than is left", cancel, 409, `{"type":"CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT"}`, payonce.MeansPending},
		{"other payload", bill, 422, `{}`, payonce.MeansKeyReused},
		{"gateway error", bill, 502, `{"type":"PG_PROVIDER","pgCode":"1","pgMessage":"한도초과"}`, payonce.MeansDoubt},
		{"unauthorized", bill, 401, `{"type":"UNAUTHORIZED"}`, payonce.MeansRefused},
	})
}
