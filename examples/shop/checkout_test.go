package main

import (
	"database/sql"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func TestLostRepliesAndASecondClickChargeOnce(t *testing.T) {
	stripe := mockserver.Start(t, mockserver.StripeDialect())
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: stripe.URL, APIKey: "sk_test"})
	must(t, err)
	s := shopWithOneOrder(t, client)

	// The card is charged, but that reply is lost, and so is the next.
	stripe.Script(mockserver.None, mockserver.DropAfter, mockserver.BadGateway)
	for range 2 {
		click := httptest.NewRequest(http.MethodPost, "/orders/1042/pay?card=pm_card_visa", nil)
		s.routes("whsec_test").ServeHTTP(httptest.NewRecorder(), click)
	}

	var shipments int
	must(t, s.db.QueryRow("SELECT COUNT(*) FROM shipments").Scan(&shipments))
	if charges := len(stripe.Charges()); charges != 1 || shipments != 1 {
		t.Errorf("%d charges and %d shipments, want one of each", charges, shipments)
	}
}

func shopWithOneOrder(t *testing.T, client *payonce.Client) *shop {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	must(t, err)
	db.SetMaxOpenConns(1) // SQLite has one writer
	t.Cleanup(func() { db.Close() })
	s, err := openShop(t.Context(), db, client, "https://shop.example")
	must(t, err)
	_, err = db.Exec("INSERT INTO orders VALUES ('1042', 4200)")
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
