package stripe_test

import (
	"net/http"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
)

func TestRepliesUnderTheTransport(t *testing.T) {
	const (
		pay     = "POST /v1/payment_intents"
		confirm = "POST /v1/payment_intents/pi_1/confirm"
		charge  = "POST /v1/charges"
		refund  = "POST /v1/refunds"
		invoice = "POST /v1/invoices/in_1/pay"

		invalid  = `{"error":{"type":"invalid_request_error","code":"resource_missing"}}`
		declined = `{"error":{"type":"card_error","code":"card_declined","payment_intent":{"status":"requires_payment_method"}}}`
		internal = `{"error":{"type":"api_error"}}`
		locked   = `{"error":{"type":"invalid_request_error","code":"lock_timeout"}}`
	)
	intent := func(status string) string {
		return `{"object":"payment_intent","last_payment_error":null,"status":"` + status + `"}`
	}
	providertest.Replies(t, payonce.Stripe, nil, []providertest.Reply{
		{"paid", pay, 200, intent("succeeded"), payonce.MeansSucceeded},
		{"captured", "POST /v1/payment_intents/pi_1/capture", 200, intent("succeeded"), payonce.MeansSucceeded},
		{"only created", pay, 200, intent("requires_payment_method"), payonce.MeansPending},
		{"needs 3-D Secure", confirm, 200, intent("requires_action"), payonce.MeansPending},
		{"bank debit", confirm, 200, intent("processing"), payonce.MeansPending},
		{"held", confirm, 200, intent("requires_capture"), payonce.MeansPending},
		{"new status", confirm, 200, intent("teleported"), payonce.MeansPending},
		{"decline in a 200", confirm, 200, `{"object":"payment_intent","status":"requires_payment_method","last_payment_error":{}}`, payonce.MeansDeclined},
		{"charge", charge, 200, `{"object":"charge","status":"succeeded","captured":true}`, payonce.MeansSucceeded},
		{"charge held", charge, 200, `{"object":"charge","status":"succeeded","captured":false}`, payonce.MeansPending},
		{"charge failed", charge, 200, `{"object":"charge","status":"failed","captured":false}`, payonce.MeansDeclined},
		{"refund", refund, 200, `{"object":"refund","status":"succeeded"}`, payonce.MeansSucceeded},
		{"refund pending", refund, 200, `{"object":"refund","status":"pending"}`, payonce.MeansPending},
		{"invoice paid", invoice, 200, `{"object":"invoice","status":"paid"}`, payonce.MeansSucceeded},
		{"invoice paid out of band", invoice, 200, `{"object":"invoice","status":"paid","paid_out_of_band":true}`, payonce.MeansPending},
		{"invoice marked as paid", invoice + " paid_out_of_band=true", 200, `{"object":"invoice","status":"paid"}`, payonce.MeansPending},
		{"invoice open", invoice, 200, `{"object":"invoice","status":"open"}`, payonce.MeansPending},
		{"transfer", "POST /v1/transfers", 200, `{"object":"transfer"}`, payonce.MeansSucceeded},

		{"customer", "POST /v1/customers", 200, `{"object":"customer"}`, payonce.MeansPending},
		{"customer garbled", "POST /v1/customers", 200, `<html>`, payonce.MeansRetry},
		{"card token", "POST /v1/tokens", 200, `{"object":"token"}`, payonce.MeansPending},
		{"card saved", "POST /v1/setup_intents", 200, `{"object":"setup_intent","status":"succeeded"}`, payonce.MeansPending},
		{"old payment edited", "POST /v1/payment_intents/pi_1", 200, intent("succeeded"), payonce.MeansPending},
		{"v2", "POST /v2/billing/meter_event_stream", 200, `{}`, payonce.MeansPending},

		{"decline", pay, 402, declined, payonce.MeansDeclined},
		{"402 awaiting the buyer", invoice, 402, `{"error":{"type":"card_error","code":"invoice_payment_intent_requires_action"}}`, payonce.MeansPending},
		{"402 with a live intent", pay, 402, `{"error":{"type":"card_error","payment_intent":{"status":"requires_action"}}}`, payonce.MeansPending},
		{"already succeeded", confirm, 400, `{"error":{"code":"payment_intent_unexpected_state","payment_intent":{"status":"succeeded"}}}`, payonce.MeansPending},
		{"state not shown", confirm, 400, `{"error":{"code":"payment_intent_unexpected_state"}}`, payonce.MeansPending},
		{"no card yet", confirm, 400, `{"error":{"type":"invalid_request_error","code":"payment_intent_unexpected_state","payment_intent":{"status":"requires_payment_method"}}}`, payonce.MeansRefused},
		{"already refunded", refund, 400, `{"error":{"code":"charge_already_refunded"}}`, payonce.MeansPending},
		{"invoice already paid", invoice, 400, `{"error":{"type":"invalid_request_error","message":"Invoice is already paid"}}`, payonce.MeansPending},
		{"invoice still clearing", invoice, 400, `{"error":{"type":"invalid_request_error","message":"A payment is being processed."}}`, payonce.MeansPending},
		{"invoice with a bad parameter", invoice, 400, `{"error":{"type":"invalid_request_error","param":"source"}}`, payonce.MeansRefused},
		{"spent payment method", pay, 400, `{"error":{"type":"invalid_request_error","message":"It was previously used, and already detached."}}`, payonce.MeansRefused},
		{"reader timed out", "POST /v1/terminal/readers/tmr_1/process_payment_intent", 400, `{"error":{"type":"invalid_request_error","code":"terminal_reader_timeout"}}`, payonce.MeansDoubt},
		{"challenge off session", pay, 402, `{"error":{"type":"card_error","code":"authentication_required","payment_intent":{"status":"requires_payment_method"}}}`, payonce.MeansPending},
		{"challenge as a decline code", charge, 402, `{"error":{"type":"card_error","code":"card_declined","decline_code":"authentication_required"}}`, payonce.MeansPending},
		{"402 that is no decline", pay, 402, invalid, payonce.MeansDoubt},
		{"a proxy's 404", pay, 404, `{"message":"no route"}`, payonce.MeansDoubt},
		{"a proxy's 499", pay, 499, invalid, payonce.MeansDoubt},
		{"running", pay, 409, `{"error":{"type":"idempotency_error","code":"idempotency_key_in_use"}}`, payonce.MeansProcessing},
		{"other payload", pay, 400, `{"error":{"type":"idempotency_error"}}`, payonce.MeansKeyReused},
		{"invalid", pay, 400, invalid, payonce.MeansRefused},
		{"dependency failed", pay, 424, internal, payonce.MeansDoubt},
		{"lock timeout", pay, 429, locked, payonce.MeansBusy},
		{"internal error", pay, 500, internal, payonce.MeansDoubt},
	})
	providertest.Replies(t, payonce.Stripe, http.Header{"Idempotent-Replayed": {"true"}}, []providertest.Reply{
		{"stored decline", pay, 402, declined, payonce.MeansDeclined},
		{"stored 400", pay, 400, invalid, payonce.MeansNotExecuted},
		{"stored already captured", charge, 400, `{"error":{"code":"charge_already_captured"}}`, payonce.MeansPending},
		{"stored 424", pay, 424, internal, payonce.MeansDoubt},
		{"stored 503", pay, 503, internal, payonce.MeansDoubt},
	})
	providertest.Replies(t, payonce.Stripe, http.Header{"Stripe-Should-Retry": {"true"}}, []providertest.Reply{
		{"retry a 500", pay, 500, internal, payonce.MeansRetry},
		{"retry a 429", pay, 429, locked, payonce.MeansBusy},
	})
	providertest.Replies(t, payonce.Stripe, http.Header{"Stripe-Should-Retry": {"false"}}, []providertest.Reply{
		{"do not retry a 503", pay, 503, internal, payonce.MeansDoubt},
		{"do not retry a 429", pay, 429, locked, payonce.MeansRefused},
		{"do not retry a 400", pay, 400, invalid, payonce.MeansRefused},
	})
}
