package payonce_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func ExampleClient_CreatePayment() {
	srv := mockserver.New(mockserver.InMemory())
	defer srv.Close()
	srv.Script(mockserver.DropAfter) // charges, then loses the reply
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test_shop", HTTPClient: srv.Client()})
	if err != nil {
		fmt.Println(err)
		return
	}

	payment, err := client.CreatePayment(context.Background(), payonce.PaymentParams{
		Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042",
	})
	switch payonce.OutcomeOf(err) {
	case payonce.Succeeded:
		fmt.Println("ship:", payment.Amount, payment.Currency)
	case payonce.Declined:
		fmt.Println("ask for another card")
	case payonce.NotExecuted:
		fmt.Println("no money moved")
	case payonce.Unknown:
		fmt.Println("follow up", payonce.IntentOf(err))
	}
	fmt.Println("charges:", len(srv.Charges()))
	// Output:
	// ship: 50000 KRW
	// charges: 1
}

// With an intent in the params, calling again is safe.
func ExampleNewIntent() {
	srv := mockserver.New(mockserver.InMemory(), mockserver.CoreOnly())
	defer srv.Close()
	srv.Script(mockserver.DropAfter, mockserver.Unauthorized)
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test_shop", HTTPClient: srv.Client()})
	if err != nil {
		fmt.Println(err)
		return
	}

	params := payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Intent: payonce.NewIntent()}
	for range 2 {
		_, err := client.CreatePayment(context.Background(), params)
		fmt.Println(payonce.OutcomeOf(err))
	}
	fmt.Println("charges:", len(srv.Charges()))
	// Output:
	// unknown
	// succeeded
	// charges: 1
}

func ExampleClient_ResolvePayment() {
	srv := mockserver.New(mockserver.InMemory())
	defer srv.Close()
	srv.Script(mockserver.DropBefore, mockserver.Unauthorized)
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test_shop", HTTPClient: srv.Client()})
	if err != nil {
		fmt.Println(err)
		return
	}
	ctx := context.Background()

	_, err = client.CreatePayment(ctx, payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card"})
	fmt.Println(payonce.OutcomeOf(err))
	_, err = client.ResolvePayment(ctx, payonce.IntentOf(err))
	fmt.Println(payonce.OutcomeOf(err))
	// Output:
	// unknown
	// not executed
}

func ExampleClient_CreateRefund() {
	srv := mockserver.New(mockserver.InMemory())
	defer srv.Close()
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test_shop", HTTPClient: srv.Client()})
	if err != nil {
		fmt.Println(err)
		return
	}
	ctx := context.Background()
	payment, err := client.CreatePayment(ctx, payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card"})
	if err != nil {
		fmt.Println(err)
		return
	}

	srv.Script(mockserver.CutBody)
	_, err = client.CreateRefund(ctx, payonce.RefundParams{PaymentID: payment.ID, Amount: 20_000, Reference: "return-7"})
	fmt.Println(payonce.OutcomeOf(err), "refunds:", len(srv.Refunds()))
	// Output: succeeded refunds: 1
}

// A payment that needs 3-D Secure is pending until the buyer has passed the challenge.
func ExampleActionOf() {
	stripe := mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer stripe.Close()
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: stripe.URL, APIKey: "sk_test_shop", HTTPClient: stripe.Client()})
	if err != nil {
		fmt.Println(err)
		return
	}

	params := payonce.PaymentParams{Amount: 4200, Currency: "EUR", PaymentMethod: "pm_card_threeDSecure2Required", Intent: payonce.NewIntent()}
	_, err = client.CreatePayment(context.Background(), params)
	if action := payonce.ActionOf(err); action != nil {
		fmt.Println("the buyer passes the challenge:", stripe.BuyerPays(action.ClientSecret, ""))
	}
	_, err = client.CreatePayment(context.Background(), params)
	fmt.Println(payonce.OutcomeOf(err), "charges:", len(stripe.Charges()))
	// Output:
	// the buyer passes the challenge: <nil>
	// succeeded charges: 1
}

func ExampleTrack() {
	srv := mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer srv.Close()
	srv.Script(mockserver.BadGateway)

	rt, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe, Base: srv.Client().Transport})
	if err != nil {
		fmt.Println(err)
		return
	}
	httpClient := &http.Client{Transport: rt} // give this to the provider's SDK

	ctx, op := payonce.Track(context.Background(), payonce.NewIntent())
	form := url.Values{"amount": {"5000"}, "currency": {"usd"}, "payment_method": {"pm_card"}, "confirm": {"true"}}
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, srv.URL+"/v1/payment_intents", strings.NewReader(form.Encode()))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Authorization", "Bearer sk_test_shop")
	if resp, err := httpClient.Do(req); err == nil {
		resp.Body.Close()
	}
	fmt.Println(op.Outcome(), "charges:", len(srv.Charges()))
	// Output: succeeded charges: 1
}
