// Checkout takes one payment from a mock server that loses the first reply and
// answers the next attempt with 409, and shows that it was charged once.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	mock := mockserver.New()
	srv := httptest.NewServer(mock)
	defer srv.Close()
	defer mock.Close()
	// A proxy gives up on the first request, so its reply is lost while the charge runs on.
	mock.Script(mockserver.GatewayTimeout.For(time.Hour))

	client, err := payonce.New(payonce.Config{
		BaseURL: srv.URL,
		APIKey:  "sk_test_shop",
		OnAttempt: func(_ context.Context, a payonce.Attempt) {
			fmt.Fprintf(out, "attempt %d  key %s  %s\n", a.Number, a.Key, describe(a))
			if a.StatusCode == http.StatusConflict {
				mock.Advance(time.Hour) // lets the charge finish
			}
		},
	})
	if err != nil {
		return err
	}

	payment, err := client.CreatePayment(context.Background(), payonce.PaymentParams{
		Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042",
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%v: %s\n", payonce.OutcomeOf(err), payment.ID)
	fmt.Fprintf(out, "charges on the server: %d\n", len(mock.Charges()))
	for _, c := range mock.Charges() {
		fmt.Fprintf(out, "  %s  %d %s  %s\n", c.ID, c.Amount, c.Currency, c.Reference)
	}
	return nil
}

func describe(a payonce.Attempt) string {
	text := fmt.Sprint(a.StatusCode, " ", http.StatusText(a.StatusCode))
	if a.Err != nil {
		text = a.Err.Error()
	}
	if a.Wait > 0 {
		text += fmt.Sprintf(", waiting %v", a.Wait.Round(time.Millisecond))
	}
	return text
}
