package mockserver_test

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// In a test, use mockserver.Start(t), which also closes the server and fails the
// test on a violation.
func Example() {
	srv := mockserver.New(mockserver.InMemory())
	defer srv.Close()
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test", HTTPClient: srv.Client()})
	if err != nil {
		panic(err)
	}
	intent, err := payonce.IntentFromKey("key-1", time.Now())
	if err != nil {
		panic(err)
	}

	srv.Script(mockserver.DropAfter, mockserver.Unavailable)
	_, err = client.CreatePayment(context.Background(), payonce.PaymentParams{
		Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Intent: intent,
	})

	for _, request := range srv.Requests() {
		if request.MovesMoney {
			fmt.Println(request)
		}
	}
	fmt.Println(payonce.OutcomeOf(err), "with", len(srv.Charges()), "charge")
	// Output:
	// #1 POST /payments key=key-1 -> 200, money moved: pay_1 [fault drop-after]
	// #2 POST /payments key=key-1 -> 503 not_executed [fault 503]
	// #3 POST /payments key=key-1 -> 200 replayed
	// succeeded with 1 charge
}

// A key protects an order only for as long as the server keeps it.
func ExampleServer_Advance() {
	srv := mockserver.New(mockserver.InMemory())
	defer srv.Close()
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test", HTTPClient: srv.Client()})
	if err != nil {
		panic(err)
	}

	for range 2 {
		intent, _ := payonce.IntentFromKey("order-1042", time.Now()) // the bug: the key is not new
		_, _ = client.CreatePayment(context.Background(), payonce.PaymentParams{
			Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042", Intent: intent,
		})
		srv.Advance(25 * time.Hour)
	}

	fmt.Println(srv.Violations()[0])
	// Output: double-charge: reference "order-1042" was charged twice (pay_1 and pay_2)
}

func ExampleUpstream() {
	calls := 0
	keepsNoKeys := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls++
		fmt.Fprintf(w, `{"paymentId":"fake_%d","status":"succeeded","amount":50000,"currency":"KRW"}`, calls)
	})
	srv := mockserver.New(mockserver.InMemory(), mockserver.Upstream(keepsNoKeys))
	defer srv.Close()
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test", HTTPClient: srv.Client()})
	if err != nil {
		panic(err)
	}

	srv.Script(mockserver.BadGateway)
	payment, err := client.CreatePayment(context.Background(), payonce.PaymentParams{
		Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card",
	})
	if err != nil {
		panic(err)
	}

	fmt.Println(payment.ID, "replayed:", payment.Replayed, "charges:", len(srv.Charges()))
	// Output: fake_1 replayed: true charges: 1
}

func ExampleFault_For() {
	fmt.Println(mockserver.RateLimited.For(2 * time.Second).OnLookups())
	// Output: 429:2s@lookups
}
