package journal_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// exampleJournal opens a journal in memory that pays through server.
func exampleJournal(server *mockserver.Server) (*journal.Journal, *sql.DB) {
	client, err := payonce.New(payonce.Config{BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		log.Fatal(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	j, err := journal.Open(context.Background(), db, client)
	if err != nil {
		log.Fatal(err)
	}
	return j, db
}

func ExampleJournal_Pay() {
	server := mockserver.New(mockserver.InMemory())
	defer server.Close()
	j, db := exampleJournal(server)
	defer db.Close()

	// A decline, another card, a double click, and the first job delivered again.
	for _, card := range []string{"pm_declined", "pm_card", "pm_card", "pm_declined"} {
		_, err := j.Pay(context.Background(), payonce.PaymentParams{
			Amount: 50_000, Currency: "KRW", PaymentMethod: card, Reference: "order-1042"})
		fmt.Println(card, payonce.OutcomeOf(err))
	}
	fmt.Println("charges:", len(server.Charges()))
	// Output:
	// pm_declined declined
	// pm_card succeeded
	// pm_card succeeded
	// pm_declined succeeded
	// charges: 1
}

func ExampleJournal_PayAgain() {
	server := mockserver.New(mockserver.InMemory())
	defer server.Close()
	j, db := exampleJournal(server)
	defer db.Close()
	ctx := context.Background()
	params := payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_insufficient", Reference: "order-1042"}

	_, err := j.Pay(ctx, params)
	declined := payonce.IntentOf(err)

	// The buyer asks to try the card again, and clicks twice.
	for range 2 {
		_, err = j.PayAgain(ctx, params, declined)
		fmt.Println(payonce.OutcomeOf(err), "after", len(server.Requests()), "requests")
	}
	// Output:
	// declined after 2 requests
	// declined after 2 requests
}

func ExampleJournal_Recover() {
	server := mockserver.New(mockserver.InMemory())
	defer server.Close()
	j, db := exampleJournal(server)
	defer db.Close()
	ctx := context.Background()

	// The server charges but answers 500, and its lookup is down.
	server.Script(mockserver.ErrorAfter, mockserver.Unauthorized.OnLookups())
	_, err := j.Pay(ctx, payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042"})
	fmt.Println("pay:", payonce.OutcomeOf(err))

	err = j.Recover(ctx, journal.Recovery{Report: func(_ context.Context, e journal.Entry) error {
		fmt.Println("recovered:", e.Operation, e.Reference, e.Terms, e.Outcome)
		return nil
	}})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// pay: unknown
	// recovered: payment order-1042 50000 KRW succeeded
}

func ExampleRegister() {
	server := mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer server.Close()
	j, db := exampleJournal(server)
	defer db.Close()
	transport, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe, Base: server.Client().Transport})
	if err != nil {
		panic(err)
	}
	sdk := &http.Client{Transport: transport}

	charges, err := journal.Register(j, journal.Operation[charge, string]{
		Name:  "stripe.charge",
		Terms: func(c charge) string { return fmt.Sprint(c.Amount, " KRW") },
		Send: func(ctx context.Context, intent payonce.Intent, c charge) (string, error) {
			ctx, op := payonce.Track(ctx, intent)
			id, _ := createPaymentIntent(ctx, sdk, server.URL, c) // op, not the SDK, knows the outcome
			return id, op.Err()
		},
	})
	if err != nil {
		panic(err)
	}
	for range 2 {
		_, err := charges.Do(context.Background(), "order-1042", charge{Order: "order-1042", Card: "pm_card", Amount: 50_000})
		fmt.Println(payonce.OutcomeOf(err), "with", len(server.Charges()), "charge")
	}
	// Output:
	// succeeded with 1 charge
	// succeeded with 1 charge
}
