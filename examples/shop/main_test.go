package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/mockserver"
)

const (
	goodCard      = "pm_card_visa"
	declinedCard  = "pm_card_chargeDeclined"
	challengeCard = "pm_card_threeDSecure2Required"
	paidOnce      = "Teapots shipped: 1."
	chargedOnce   = "Charges for this order: <strong>1</strong>"
)

// serve runs the demo on a free port until the test ends, and returns its URL.
func serve(t *testing.T, o options) (shopURL string) {
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(t.Context(), o, out)
		out.CloseWithError(err)
		ended <- err
	}()
	t.Cleanup(func() { must(t, <-ended) })
	_, err := fmt.Fscanf(printed, "Shop: %s", &shopURL)
	must(t, err)
	go io.Copy(io.Discard, printed) //nolint:errcheck // it only lets run go on
	return shopURL
}

// submit posts a form with one field, checks the page that follows, and returns its address.
func submit(t *testing.T, to, field, value string, want ...string) string {
	t.Helper()
	resp, err := http.PostForm(to, url.Values{field: {value}})
	must(t, err)
	if resp.Header.Get("Refresh") != "" {
		resp.Body.Close()
		time.Sleep(2 * time.Second) // as a browser does
		resp, err = http.Get(resp.Request.URL.String())
		must(t, err)
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	must(t, err)
	for _, text := range want {
		if !strings.Contains(string(page), text) {
			t.Fatalf("POST %s led to a page without %q:\n%s", to, text, page)
		}
	}
	return resp.Request.URL.String()
}

func TestEveryWayToPayEndsInOneCharge(t *testing.T) {
	for name, database := range map[string]func(*testing.T) string{
		"SQLite":     func(*testing.T) string { return "" },
		"PostgreSQL": func(t *testing.T) string { return testserver.Start(t, testserver.Postgres).NewDatabase(t) },
	} {
		t.Run(name, func(t *testing.T) {
			orders := serve(t, options{postgres: database(t)}) + "/orders"

			order := submit(t, orders, "", "")
			submit(t, order+"/pay", "card", declinedCard, "Your card was declined")
			submit(t, order+"/pay", "card", goodCard, paidOnce, chargedOnce)
			submit(t, order+"/pay", "card", challengeCard, paidOnce, chargedOnce)

			order = submit(t, orders, "", "")
			bank := submit(t, order+"/pay", "card", challengeCard, "is this you?")
			submit(t, bank, "", "", paidOnce, chargedOnce)

			// The buyer leaves the challenge, pays with another card, and then passes it in the old tab.
			order = submit(t, orders, "", "")
			submit(t, order+"/pay", "card", challengeCard, "is this you?")
			bank = submit(t, order+"/pay", "card", challengeCard, "is this you?")
			submit(t, order+"/pay", "card", goodCard, paidOnce, chargedOnce)
			submit(t, bank, "", "", paidOnce, chargedOnce)

			order = submit(t, orders, "", "")
			submit(t, order+"/network", "network", "bad", "The network is bad")
			submit(t, order+"/pay", "card", goodCard, chargedOnce, "fault: drop-after")
			submit(t, order+"/network", "network", "good")
			submit(t, order+"/pay", "card", goodCard, paidOnce, chargedOnce)
		})
	}
}

func TestSandboxTakesOnlyATestKey(t *testing.T) {
	stripe := mockserver.Start(t, mockserver.StripeDialect())
	ended, stop := context.WithCancel(t.Context())
	stop()
	for _, key := range []string{"sk_live_abc", "rk_live_abc", "pk_test_abc", ""} {
		err := run(ended, options{sandbox: true, stripe: stripeAccount{url: stripe.URL, key: key}}, io.Discard)
		if err == nil || !strings.Contains(err.Error(), "never takes a live key") || strings.Contains(err.Error(), "abc") {
			t.Errorf("key %q: got %v", key, err)
		}
	}

	shopURL := serve(t, options{sandbox: true, stripe: stripeAccount{url: stripe.URL, key: "sk_test_abc"}})
	submit(t, submit(t, shopURL+"/orders", "", "")+"/pay", "card", goodCard, paidOnce)
	if charges := stripe.Charges(); len(charges) != 1 || charges[0].Account != "sk_test_abc" {
		t.Errorf("the sandbox has the charges %+v, want one", charges)
	}
}
