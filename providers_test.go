package payonce_test

import (
	"net/http"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
)

var providerProfiles = map[string]payonce.Provider{
	"Stripe": payonce.Stripe, "PayPal": payonce.PayPal, "Toss": payonce.Toss, "PortOne": payonce.PortOne, "IETF": payonce.IETF,
}

func TestProvidersAreValid(t *testing.T) {
	for name, p := range providerProfiles {
		if _, err := payonce.NewTransport(payonce.TransportConfig{Provider: p}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestProvidersLeaveUnprotectedWritesAlone(t *testing.T) {
	for name, calls := range map[string][]providertest.Call{
		"Stripe": {"POST /oauth/token", "POST /oauth/deauthorize", "DELETE /v1/customers/cus_1", "GET /v1/charges"},
		"PayPal": {
			"POST /v1/oauth2/token", "PATCH /v2/checkout/orders/O1", "POST /v2/checkout/orders/O1/confirm-payment-source",
			"POST /v2/checkout/orders/O1/track", "POST /v1/payments/sale/S1/refund", "POST /v1/notifications/webhooks",
		},
		"Toss":    {"POST /v1/brandpay/authorizations/access-token", "DELETE /v1/billing/bk_1", "POST /v2/payouts"},
		"PortOne": {"POST /login/api-secret", "POST /token/refresh", "GET /payments/p1"},
		"IETF":    {"POST /oauth2/token", "POST /connect/Token", "PUT /payments/1", "DELETE /payments/1"},
	} {
		for _, call := range calls {
			for _, req := range call.Spellings(t) {
				if providerProfiles[name].Deduplicates(req) {
					t.Errorf("%s would resend %s %s", name, req.Method, req.URL)
				}
			}
		}
	}
}

func TestProvidersReadRepliesThatAreNotTheirOwn(t *testing.T) {
	for name, call := range map[string]providertest.Call{
		"Stripe": "POST /v1/payment_intents", "PayPal": "POST /v2/checkout/orders/O1/capture",
		"Toss": "POST /v1/payments/confirm", "PortOne": "POST /payments/p1/billing-key", "IETF": "POST /payments",
	} {
		t.Run(name, func(t *testing.T) {
			p := providerProfiles[name]
			replies := []providertest.Reply{
				{"HTML", call, 200, `<html>OK</html>`, payonce.MeansRetry},
				{"empty", call, 200, ``, payonce.MeansRetry},
				{"half", call, 200, `{"id":"1","object":"charge","status":"succeeded","amo`, payonce.MeansRetry},
				{"redirect", call, 302, ``, payonce.MeansDoubt},
				{"firewall", call, 403, `<html>Forbidden</html>`, payonce.MeansDoubt},
				{"throttled", call, 429, ``, payonce.MeansBusy},
				{"bad gateway", call, 502, `<html>Bad Gateway</html>`, payonce.MeansRetry},
				{"gateway timeout", call, 504, ``, payonce.MeansRetry},
			}
			if name != "IETF" {
				replies = append(replies,
					providertest.Reply{"empty object", call, 200, `{}`, payonce.MeansRetry},
					providertest.Reply{"null", call, 200, `null`, payonce.MeansRetry},
					providertest.Reply{"health check", call, 200, `{"status":"succeeded"}`, payonce.MeansRetry},
					providertest.Reply{"unexplained 402", call, 402, `<html></html>`, payonce.MeansDoubt},
					providertest.Reply{"unexplained 409", call, 409, ``, payonce.MeansDoubt})
			}
			providertest.Replies(t, p, nil, replies)

			lost := &http.Response{StatusCode: http.StatusConflict, Request: call.Spellings(t)[0]}
			if got := p.Read(lost, nil); got != payonce.MeansRetry {
				t.Errorf("a 409 that lost its body has meaning %v, want a resend", got)
			}
		})
	}
}

func TestIETFReplies(t *testing.T) {
	const pay = "POST /payments"
	providertest.Replies(t, payonce.IETF, nil, []providertest.Reply{
		{"a gateway's 402", "POST /charges", 402, "<h1>Hosting suspended</h1>", payonce.MeansDoubt},
		{"paid", pay, 201, `{"status":"succeeded"}`, payonce.MeansSucceeded},
		{"paid, in capitals", "PATCH /payments/1", 200, `{"status":"COMPLETED"}`, payonce.MeansSucceeded},
		{"decline in a 201", pay, 201, `{"status":"Declined"}`, payonce.MeansDeclined},
		{"pending", pay, 200, `{"status":"pending"}`, payonce.MeansPending},
		{"only accepted", pay, 202, `{"status":"succeeded"}`, payonce.MeansPending},
		{"result in another field", pay, 200, `{"resultCode":"Refused"}`, payonce.MeansPending},
		{"no content", "POST /customers", 204, ``, payonce.MeansPending},
		{"key missing", pay, 400, `{"title":"Idempotency-Key is missing"}`, payonce.MeansRefused},
		{"already paid", pay, 400, `{"title":"This order is already paid"}`, payonce.MeansPending},
		{"decline", pay, 402, `{}`, payonce.MeansDeclined},
		{"running", pay, 409, `{"title":"A request is outstanding for this Idempotency-Key"}`, payonce.MeansProcessing},
		{"other payload", pay, 422, `{"title":"Idempotency-Key is already used"}`, payonce.MeansKeyReused},
		{"internal error", pay, 500, `{}`, payonce.MeansDoubt},
	})
}
