package journal_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// The buyer passes a challenge after Pay has returned, and a webhook gets the order shipped.
func Example() {
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer server.Close()
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	if _, err := db.Exec("CREATE TABLE shipments (reference TEXT)"); err != nil {
		panic(err)
	}

	ship := func(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
		if e.State != journal.Paid {
			return nil
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO shipments VALUES ($1)", e.Reference)
		return err
	}
	j, err := journal.Open(ctx, db, client, journal.OnSettled(ship))
	if err != nil {
		panic(err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	mux := http.NewServeMux()
	go j.Run(ctx)
	mux.Handle("POST /", j.Webhook("whsec_test"))
	if err := server.SendWebhooks(mockserver.Webhook{Handler: mux, Secret: "whsec_test"}); err != nil {
		panic(err)
	}

	_, err = j.Pay(ctx, payonce.PaymentParams{
		Amount: 4200, Currency: "EUR", PaymentMethod: "pm_card_threeDSecure2Required", Reference: "order-1042"})
	if action := payonce.ActionOf(err); action != nil {
		fmt.Println("the buyer gets a challenge")
		if err := server.BuyerPays(action.ClientSecret, ""); err != nil {
			panic(err)
		}
	}
	var shipped string
	for db.QueryRow("SELECT reference FROM shipments").Scan(&shipped) != nil {
		server.Wait()
	}
	fmt.Println("shipped", shipped)
	// Output:
	// the buyer gets a challenge
	// shipped order-1042
}

func ExampleJournal_Pay() {
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory())
	defer server.Close()
	client, err := payonce.New(payonce.Config{BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	j, err := journal.Open(ctx, db, client)
	if err != nil {
		panic(err)
	}

	// A decline, another card, a double click, and the first job delivered again.
	for _, card := range []string{"pm_declined", "pm_card", "pm_card", "pm_declined"} {
		_, err := j.Pay(ctx, payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: card, Reference: "order-1042"})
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
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory())
	defer server.Close()
	client, err := payonce.New(payonce.Config{BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	j, err := journal.Open(ctx, db, client)
	if err != nil {
		panic(err)
	}
	params := payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_insufficient", Reference: "order-1042"}
	_, declined := j.Pay(ctx, params)

	// The buyer asks to try the card again, and clicks twice.
	for range 2 {
		_, err = j.PayAgain(ctx, params, payonce.IntentOf(declined))
		order, _ := j.Get(ctx, params.Reference)
		fmt.Println(payonce.OutcomeOf(err), "after", len(order.Attempts), "attempts")
	}
	// Output:
	// declined after 2 attempts
	// declined after 2 attempts
}

func ExampleJournal_Authorize() {
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer server.Close()
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	j, err := journal.Open(ctx, db, client)
	if err != nil {
		panic(err)
	}
	params := payonce.PaymentParams{Amount: 4200, Currency: "EUR", PaymentMethod: "pm_card_visa", Reference: "order-1042"}

	hold, err := j.Authorize(ctx, params)
	if err != nil {
		panic(err)
	}
	payment, err := j.Capture(ctx, params.Reference, 3000) // 0 takes all of it
	if err != nil {
		panic(err)
	}
	refund, err := j.Refund(ctx, payonce.RefundParams{
		PaymentID: payment.ID, Amount: 500, Reference: "order-1042/return-1"})
	if err != nil {
		panic(err)
	}
	fmt.Println("held", hold.Amount, "captured", payment.Amount, "refunded", refund.Amount)
	// Output: held 4200 captured 3000 refunded 500
}

func ExampleJournal_Via() {
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer server.Close()
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	j, err := journal.Open(ctx, db, client)
	if err != nil {
		panic(err)
	}
	portOneServer := mockserver.New(mockserver.InMemory(), mockserver.PortOneDialect())
	defer portOneServer.Close()
	portOne, err := payonce.New(payonce.Config{
		Provider: payonce.PortOne, BaseURL: portOneServer.URL, APIKey: "secret", HTTPClient: portOneServer.Client()})
	if err != nil {
		panic(err)
	}
	backup, err := j.Via("portone", portOne)
	if err != nil {
		panic(err)
	}

	params := payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_declined", Reference: "order-1042"}
	if _, err = j.Pay(ctx, params); err != nil {
		_, err = backup.Pay(ctx, payonce.PaymentParams{ // safe after any error
			Amount: 50_000, Currency: "KRW", PaymentMethod: "billing-key-1", Reference: "order-1042"})
	}
	fmt.Println(payonce.OutcomeOf(err), len(server.Charges()), len(portOneServer.Charges()))
	// Output: succeeded 0 1
}

func ExampleJournal_Recover() {
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory())
	defer server.Close()
	client, err := payonce.New(payonce.Config{BaseURL: server.URL, APIKey: "sk_test", HTTPClient: server.Client()})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	j, err := journal.Open(ctx, db, client)
	if err != nil {
		panic(err)
	}

	// The server charges but answers 500, and its lookup is down.
	server.Script(mockserver.ErrorAfter, mockserver.Unauthorized.OnLookups())
	_, err = j.Pay(ctx, payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042"})
	fmt.Println("pay:", payonce.OutcomeOf(err))

	err = j.Recover(ctx, journal.Recovery{Report: func(_ context.Context, e journal.Entry) error {
		fmt.Println("recovered:", e.Reference, e.Terms, e.State)
		return nil
	}})
	if err != nil {
		panic(err)
	}
	// Output:
	// pay: unknown
	// recovered: order-1042 50000 KRW paid
}

func ExampleRegister() {
	ctx, server := context.Background(), mockserver.New(mockserver.InMemory(), mockserver.StripeDialect())
	defer server.Close()
	transport, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe, Base: server.Client().Transport})
	if err != nil {
		panic(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	j, err := journal.Open(ctx, db, nil)
	if err != nil {
		panic(err)
	}

	type Charge struct {
		Amount int64
		Card   string
	}
	// This stands for a provider's SDK that has been given the transport.
	callSDK := func(ctx context.Context, c Charge) (string, error) {
		form := url.Values{"amount": {fmt.Sprint(c.Amount)}, "currency": {"krw"}, "payment_method": {c.Card}, "confirm": {"true"}}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/v1/payment_intents", strings.NewReader(form.Encode()))
		if err != nil {
			return "", err
		}
		req.Header.Set("Authorization", "Bearer sk_test")
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return "", err
		}
		return resp.Status, resp.Body.Close()
	}

	charges, err := journal.Register(j, journal.Operation[Charge, string]{
		Name:  "stripe.charge",
		Terms: func(c Charge) string { return fmt.Sprint(c.Amount, " KRW") },
		Send: func(ctx context.Context, intent payonce.Intent, c Charge) (string, error) {
			ctx, op := payonce.Track(ctx, intent)
			result, err := callSDK(ctx, c)
			return result, op.Wrap(err)
		},
	})
	if err != nil {
		panic(err)
	}
	for range 2 {
		_, err := charges.Do(ctx, "order-1042", Charge{50_000, "pm_card"})
		fmt.Println(payonce.OutcomeOf(err), "with", len(server.Charges()), "charge")
	}
	// Output:
	// succeeded with 1 charge
	// succeeded with 1 charge
}
