package providers

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func TestStripeKeepsItsOwnTypes(t *testing.T) {
	t.Parallel()
	srv := stripeProvider.start(t)
	sc := stripeAt(httpClient(t, payonce.Stripe, quick), srv.URL)

	srv.Script(mockserver.CutBody)
	_, err := PayStripe(t.Context(), sc, payonce.Intent{}, order(1, declined))
	if e, ok := errors.AsType[*stripe.Error](err); !ok || e.DeclineCode != stripe.DeclineCodeInsufficientFunds || e.RequestID == "" {
		t.Errorf("a decline is %v, want stripe-go's own error", err)
	}
	_, err = PayStripe(t.Context(), sc, payonce.Intent{}, order(2, invalid))
	if e, ok := errors.AsType[*stripe.Error](err); !ok || e.Param != "payment_method" {
		t.Errorf("a refusal is %v, want stripe-go's own error", err)
	}
	pi, err := PayStripe(t.Context(), sc, payonce.Intent{}, order(3, pending))
	wantOutcome(t, err, payonce.Unknown)
	if pi.Status != stripe.PaymentIntentStatusRequiresAction {
		t.Errorf("the status is %q, want the intent that awaits the buyer", pi.Status)
	}
}

func TestStripeOwnKeyIsKeptUnlessTracked(t *testing.T) {
	t.Parallel()
	srv := stripeProvider.start(t)
	sc := stripeAt(httpClient(t, payonce.Stripe, quick), srv.URL)
	tracked, op := payonce.Track(t.Context(), payonce.Intent{})

	srv.Script(mockserver.DropAfter, mockserver.None, mockserver.DropAfter)
	first, second := stripeParams(order(1, paid)), stripeParams(order(2, paid))
	first.SetIdempotencyKey("kept")
	second.SetIdempotencyKey("replaced")
	_, err1 := sc.V1PaymentIntents.Create(t.Context(), first)
	_, err2 := sc.V1PaymentIntents.Create(tracked, second)
	// A second payment under the same context must not get the first one's key.
	_, err3 := sc.V1PaymentIntents.Create(tracked, stripeParams(order(3, paid)))
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	if keys := keysSent(srv); len(keys) != 3 || keys["kept"] != 2 || keys[op.Intent().Key()] != 2 {
		t.Errorf("the server saw the keys %v", keys)
	}
	wantCharges(t, srv, map[string]int{"order-1": 1, "order-2": 1, "order-3": 1})
}

// stripe-go resends twice after any error from its http.Client. The 401s that
// it then meets say nothing of the first request, which was charged.
func TestStripeOwnRetriesKeepTheKeyAndTheDoubt(t *testing.T) {
	t.Parallel()
	for _, track := range []bool{false, true} {
		t.Run(fmt.Sprint("tracked=", track), func(t *testing.T) {
			t.Parallel()
			srv := stripeProvider.start(t)
			sc := stripeAt(httpClient(t, payonce.Stripe, payonce.RetryPolicy{MaxAttempts: 1}), srv.URL)
			srv.Script(mockserver.DropAfter)
			srv.Sustain(mockserver.Unauthorized)

			ctx := t.Context()
			var op *payonce.Operation
			if track {
				ctx, op = payonce.Track(ctx, payonce.Intent{})
			}
			_, err := sc.V1PaymentIntents.Create(ctx, stripeParams(order(1, paid)))
			wantOutcome(t, err, payonce.Unknown)
			if track {
				wantOutcome(t, op.Err(), payonce.Unknown)
			}
			if keys := keysSent(srv); len(keys) != 1 || keys[payonce.IntentOf(err).Key()] != 3 {
				t.Errorf("the server saw the keys %v, want three times the one in the error: %v", keys, err)
			}
			wantCharges(t, srv, map[string]int{"order-1": 1})
		})
	}
}

func TestStripeStored500IsUnknown(t *testing.T) {
	t.Parallel()
	srv := stripeProvider.start(t)
	srv.Script(mockserver.ErrorAfter)
	_, err := PayStripe(t.Context(), stripeAt(httpClient(t, payonce.Stripe, quick), srv.URL), payonce.Intent{}, order(1, paid))
	wantOutcome(t, err, payonce.Unknown)
	wantCharges(t, srv, map[string]int{"order-1": 1})
}

func TestStripeOtherCallsWork(t *testing.T) {
	t.Parallel()
	api := http.NewServeMux()
	for route, reply := range map[string]string{
		"POST /v1/customers":                    `{"id":"cus_1","object":"customer"}`,
		"GET /v1/customers/cus_1":               `{"id":"cus_1","object":"customer","name":"Kim"}`,
		"DELETE /v1/customers/cus_1":            `{"id":"cus_1","object":"customer","deleted":true}`,
		"POST /v1/payment_intents/pi_1/capture": `{"id":"pi_1","object":"payment_intent","status":"succeeded"}`,
	} {
		api.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) })
	}
	srv := mockserver.Start(t, mockserver.StripeDialect(), mockserver.Upstream(api))
	sc := stripeAt(httpClient(t, payonce.Stripe, quick), srv.URL)

	ctx, op := payonce.Track(t.Context(), payonce.Intent{})
	if c, err := sc.V1Customers.Create(ctx, &stripe.CustomerCreateParams{Name: new("Kim")}); err != nil || c.ID != "cus_1" {
		t.Errorf("creating a customer: %v", err)
	}
	wantOutcome(t, op.Err(), payonce.Unknown) // it must not pass for a payment

	// stripe-go does not resend a well-formed 503 by itself.
	srv.Script(mockserver.Unavailable.OnLookups())
	if c, err := sc.V1Customers.Retrieve(t.Context(), "cus_1", nil); err != nil || c.Name != "Kim" {
		t.Errorf("reading a customer through a 503: %v", err)
	}
	if c, err := sc.V1Customers.Delete(t.Context(), "cus_1", nil); err != nil || !c.Deleted {
		t.Errorf("deleting a customer: %v", err)
	}
	ctx, op = payonce.Track(t.Context(), payonce.Intent{})
	_, err := sc.V1PaymentIntents.Capture(ctx, "pi_1", nil) // a POST without a body
	wantOutcome(t, op.Wrap(err), payonce.Succeeded)
}

// BenchmarkStripeGo makes one payment at a time against a server in this process
// that only replies, so the differences between the rows are the transport's cost.
func BenchmarkStripeGo(b *testing.B) {
	srv := httptest.NewServer(stripeProvider)
	defer srv.Close()
	o := order(1, paid)
	alone := stripeAt(srv.Client(), srv.URL)
	onTransport := stripeAt(httpClient(b, payonce.Stripe, payonce.RetryPolicy{}), srv.URL)
	run := func(name string, call func() (*stripe.PaymentIntent, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("alone", func() (*stripe.PaymentIntent, error) {
		return alone.V1PaymentIntents.Create(b.Context(), stripeParams(o))
	})
	run("transport", func() (*stripe.PaymentIntent, error) {
		return onTransport.V1PaymentIntents.Create(b.Context(), stripeParams(o))
	})
	run("tracked", func() (*stripe.PaymentIntent, error) {
		return PayStripe(b.Context(), onTransport, payonce.Intent{}, o)
	})
}
