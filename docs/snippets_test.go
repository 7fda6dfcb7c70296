package docs_test

// The manual's snippets that are no part of an example or a recipe. They are compiled, and never run.

import (
	"context"
	"database/sql"
	"net/http"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/contract"
	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/pgstore"
	"github.com/payonce/payonce/journal"
)

var _ = []any{readmeCheckout, serverSetup, serverSettle, checkAServer, holdAndRefund, stripeForm}

type order struct{ ID string }

func readmeCheckout(ctx context.Context, db *sql.DB, mux *http.ServeMux, key, secret, card string, order order,
	markOrder func(context.Context, *sql.Tx, journal.Entry) error, challenge func(string) error, ignore func(error),
) error {
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, APIKey: key})
	ignore(err)
	j, err := journal.Open(ctx, db, client, journal.OnSettled(markOrder)) // commits with the result
	ignore(err)
	go j.Run(ctx)                                 // settles whatever is open
	mux.Handle("POST /stripe", j.Webhook(secret)) // makes that happen sooner

	_, err = j.Pay(ctx, payonce.PaymentParams{Amount: 4200, Currency: "EUR", PaymentMethod: card, Reference: order.ID})
	if action := payonce.ActionOf(err); action != nil {
		return challenge(action.ClientSecret) // 3-D Secure
	}
	return err
}

func holdAndRefund(ctx context.Context, client *payonce.Client, params payonce.PaymentParams, intent payonce.Intent) error {
	held, err := client.AuthorizePayment(ctx, params)
	if err != nil {
		return err
	}
	paid, err := client.CapturePayment(ctx, payonce.CaptureParams{PaymentID: held.ID, Amount: 3000})
	if err != nil {
		return err
	}
	_, err = client.CreateRefund(ctx, payonce.RefundParams{PaymentID: paid.ID, Amount: 1000, Intent: intent})
	return err
}

func stripeForm(ctx context.Context, j *journal.Journal, showForm func(string) error) error {
	_, err := j.Pay(ctx, payonce.PaymentParams{
		Reference: "order-1042", Amount: 4200, Currency: "EUR",
		PaymentMethod: payonce.AskBuyer, ReturnURL: "https://shop.example/paid",
	})
	if action := payonce.ActionOf(err); action != nil {
		return showForm(action.ClientSecret) // for Stripe.js
	}
	return err
}

func serverSetup(ctx context.Context, db *sql.DB, mux *http.ServeMux, createPayment http.Handler,
	authenticate func(http.Handler) http.Handler, accountID func(context.Context) string,
) error {
	store, err := pgstore.Open(ctx, db)
	if err != nil {
		return err
	}
	once, err := idempotency.New(idempotency.Config{
		Store: store,
		Scope: func(r *http.Request) string { return accountID(r.Context()) },
	})
	if err != nil {
		return err
	}
	mux.Handle("POST /payments", authenticate(once.Wrap(createPayment)))
	return nil
}

func serverSettle(ctx context.Context, once *idempotency.Middleware, account, clientKey string, charged bool, payment []byte) error {
	key := idempotency.Key{Scope: account, Method: "POST", Path: "/payments", Value: clientKey}
	if charged {
		return once.Settle(ctx, key, &idempotency.Reply{Status: 200, Body: payment})
	}
	return once.Settle(ctx, key, nil)
}

func checkAServer(t *testing.T, url string) {
	contract.Test(t, contract.Config{BaseURL: url, APIKey: "sk_a", OtherAPIKey: "sk_b", PaymentMethod: "pm_card"})
}
