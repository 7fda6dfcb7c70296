package mockserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

// A provider is how a test pays one order through a dialect.
type provider struct {
	dialect mockserver.Option
	// prepare returns a request for the order. Each call readies another attempt.
	prepare func(t *testing.T, srv *mockserver.Server, method string) (c caller, path, body string)
	// waiting is a method whose payment is left to the buyer or the bank.
	waiting, finisher string
}

var providers = map[string]provider{
	"stripe": {mockserver.StripeDialect(), func(_ *testing.T, srv *mockserver.Server, method string) (caller, string, string) {
		return stripeCaller(callerOf(srv)), intentsPath, "amount=500&currency=usd&confirm=true&payment_method=" + method
	}, "pm_card_threeDSecure2Required", "the buyer pays"},

	"toss": {mockserver.TossDialect(), func(t *testing.T, srv *mockserver.Server, method string) (caller, string, string) {
		c := callerOf(srv)
		c.auth = "Basic c2tfdGVzdDo="
		orderID := newOrder().Reference
		key, err := srv.BuyerApproves(mockserver.Purchase{APIKey: "sk_test", Reference: orderID, Amount: 500, Currency: "KRW", PaymentMethod: method})
		must(t, err)
		return c, "/v1/payments/confirm", fmt.Sprintf(`{"paymentKey":%q,"orderId":%q,"amount":500}`, key, orderID)
	}, "virtual", "the buyer pays"},

	"portone": {mockserver.PortOneDialect(), func(_ *testing.T, srv *mockserver.Server, method string) (caller, string, string) {
		c := callerOf(srv)
		c.auth = "PortOne secret"
		return c, "/payments/" + newOrder().Reference + "/billing-key", fmt.Sprintf(`{"billingKey":%q,"orderName":"tea","amount":{"total":500},"currency":"KRW"}`, method)
	}, "pending", "the bank settles"},

	"paypal": {mockserver.PayPalDialect(), func(t *testing.T, srv *mockserver.Server, method string) (caller, string, string) {
		c := stripeCaller(callerOf(srv))
		c.auth = "Basic aWQ6c2VjcmV0" // id:secret
		var token struct {
			Text string `json:"access_token"`
		}
		must(t, json.Unmarshal([]byte(c.post("/v1/oauth2/token", "", "grant_type=client_credentials").body), &token))
		c.auth, c.media, c.keyHeader = "Bearer "+token.Text, "application/json", "PayPal-Request-Id"
		id, err := srv.BuyerApproves(mockserver.Purchase{APIKey: "id:secret", Amount: 500, Currency: "USD", PaymentMethod: method})
		must(t, err)
		return c, "/v2/checkout/orders/" + id + "/capture", "{}"
	}, "pending", "the bank settles"},
}

// checkout makes a setup whose checkout can send each of two attempts at an order.
func (p provider) checkout(method string, pay func(first, second func() answer) mockserver.Belief) setup {
	return func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
		attempt := func(key string) func() answer {
			c, path, body := p.prepare(t, srv, method)
			return func() answer { return c.post(path, strings.Repeat(key, 16), body) }
		}
		first, second := attempt("1"), attempt("2")
		return func(context.Context) mockserver.Belief { return pay(first, second) }
	}
}

func TestExploreJudgesEveryDialect(t *testing.T) {
	paid := func(a answer) bool { return a.err == nil && a.status/100 == 2 }
	for name, p := range providers {
		t.Run(name, func(t *testing.T) {
			mockserver.Explore(t, p.checkout("card", func(first, _ func() answer) mockserver.Belief {
				for range 2 {
					if paid(first()) {
						return mockserver.Charged
					}
				}
				return mockserver.Unsure
			}), p.dialect, mockserver.Depth(2))
			mockserver.Explore(t, p.checkout("declined", func(first, _ func() answer) mockserver.Belief {
				first()
				return mockserver.Unsure
			}), p.dialect, mockserver.Depth(1))

			failure, _ := mockserver.Search(t, p.checkout("card", func(first, second func() answer) mockserver.Belief {
				if first().status == http.StatusTooManyRequests {
					second()
				}
				return mockserver.Unsure
			}), p.dialect, mockserver.Depth(1))
			wantText(t, failure, "charged 2 times", "/schedule=once,resent-429'")

			failure, _ = mockserver.Search(t, p.checkout(p.waiting, func(first, _ func() answer) mockserver.Belief {
				first()
				return mockserver.NotCharged
			}), p.dialect, mockserver.Depth(1))
			wantText(t, failure, "believed NotCharged", p.finisher)
		})
	}
}
