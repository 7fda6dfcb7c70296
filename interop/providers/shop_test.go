package providers

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stripe/stripe-go/v85"
	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

var (
	goodCard = Order{ID: "order-1", Amount: 50_000, Method: "pm_card"}
	badCard  = Order{ID: "order-1", Amount: 50_000, Method: "pm_declined"}
	paidOnce = map[string]int{"order-1": 1}
)

// testShop is the journal on the SQLite file at path, over stripe-go with its retries on.
func testShop(t *testing.T, path, url string, base http.RoundTripper) func(Order) (string, error) {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	rt, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe, Base: base})
	if err != nil {
		t.Fatal(err)
	}
	shop, err := OpenShop(t.Context(), db, stripeAt(&http.Client{Transport: rt}, url), journal.WithLease(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	return func(o Order) (string, error) { return shop.Do(t.Context(), o.ID, o) }
}

// onVirtualTime runs test with a shop and the mock's own Stripe, whose clocks move together.
func onVirtualTime(t *testing.T, test func(*testing.T, *mockserver.Server, func(Order) (string, error))) {
	synctest.Test(t, func(t *testing.T) {
		srv := mockserver.Start(t, mockserver.StripeDialect(), mockserver.InMemory())
		test(t, srv, testShop(t, filepath.Join(t.TempDir(), "shop.db"), srv.URL, srv.Client().Transport))
	})
}

func wantPaidOnce(t *testing.T, srv *mockserver.Server, id string, err error) {
	t.Helper()
	srv.Wait()
	if charges := srv.Charges(); err != nil || len(charges) != 1 || charges[0].ID != id {
		t.Errorf("the shop has the payment %q and the error %v, and the ledger has %+v", id, err, charges)
	}
}

func TestShopDoubleClick(t *testing.T) {
	srv := mockserver.Start(t, mockserver.StripeDialect())
	pay := testShop(t, filepath.Join(t.TempDir(), "shop.db"), srv.URL, srv.Client().Transport)
	srv.Script(mockserver.GatewayTimeout.For(300*time.Millisecond), mockserver.DropAfter)
	var clicks sync.WaitGroup
	for range 8 {
		clicks.Go(func() {
			id, err := pay(goodCard)
			wantPaidOnce(t, srv, id, err)
		})
	}
	clicks.Wait()
}

func TestShopDeclineThenAnotherCard(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, srv *mockserver.Server, pay func(Order) (string, error)) {
		srv.Script(mockserver.DropAfter)
		_, err := pay(badCard)
		wantOutcome(t, err, payonce.Declined)

		srv.Script(mockserver.DropAfter)
		id, err := pay(goodCard)
		wantPaidOnce(t, srv, id, err)
		id, err = pay(badCard) // the first job, delivered again
		wantPaidOnce(t, srv, id, err)
	})
}

func TestShopHoldsAnotherCardWhileInDoubt(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, srv *mockserver.Server, pay func(Order) (string, error)) {
		srv.Sustain(mockserver.DropAfter)
		_, err := pay(goodCard)
		wantOutcome(t, err, payonce.Unknown)
		srv.ClearFaults()

		other := goodCard
		other.Method = "pm_other"
		if _, err = pay(other); !errors.Is(err, journal.ErrUnsettled) {
			t.Errorf("another card gave %v, want ErrUnsettled", err)
		}
		id, err := pay(goodCard)
		wantPaidOnce(t, srv, id, err)
	})
}

func TestShopIsNotLockedByAFirstRefusal(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, srv *mockserver.Server, pay func(Order) (string, error)) {
		srv.Sustain(mockserver.Unauthorized)
		_, err := pay(badCard)
		wantOutcome(t, err, payonce.NotExecuted)
		srv.ClearFaults()
		id, err := pay(goodCard)
		wantPaidOnce(t, srv, id, err)
	})
}

func TestShopRedeliveryAfter25Hours(t *testing.T) {
	t.Run("of a paid order", func(t *testing.T) {
		onVirtualTime(t, func(t *testing.T, srv *mockserver.Server, pay func(Order) (string, error)) {
			id, err := pay(goodCard)
			wantPaidOnce(t, srv, id, err)
			time.Sleep(25 * time.Hour)
			id, err = pay(goodCard)
			wantPaidOnce(t, srv, id, err)
		})
	})
	t.Run("of an order in doubt", func(t *testing.T) {
		onVirtualTime(t, func(t *testing.T, srv *mockserver.Server, pay func(Order) (string, error)) {
			srv.Sustain(mockserver.DropAfter)
			_, err := pay(goodCard)
			wantOutcome(t, err, payonce.Unknown)
			srv.ClearFaults()

			time.Sleep(25 * time.Hour)
			_, err = pay(goodCard)
			wantOutcome(t, err, payonce.Unknown)
			if !errors.Is(err, payonce.ErrKeyExpired) {
				t.Errorf("the error is %v, want ErrKeyExpired", err)
			}
			wantCharges(t, srv, paidOnce)
		})
	})
	t.Run("charges twice with stripe-go and the order's id as key", func(t *testing.T) {
		srv := mockserver.Start(t, mockserver.StripeDialect())
		srv.Expect(mockserver.DoubleCharge)
		for range 2 {
			params := stripeParams(goodCard)
			params.IdempotencyKey = stripe.String(goodCard.ID)
			if _, err := stripeAt(srv.Client(), srv.URL).V1PaymentIntents.Create(t.Context(), params); err != nil {
				t.Fatal(err)
			}
			srv.Advance(25 * time.Hour)
		}
	})
}

// TestShopSurvivesSIGKILL runs itself in a child process, and kills that while
// the server holds its request.
func TestShopSurvivesSIGKILL(t *testing.T) {
	const urlVariable, pathVariable = "PAYONCE_TEST_SHOP_URL", "PAYONCE_TEST_SHOP_DB"
	if url := os.Getenv(urlVariable); url != "" {
		id, err := testShop(t, os.Getenv(pathVariable), url, nil)(goodCard)
		t.Fatalf("the child was not killed, and got %q, %v", id, err)
	}

	name := t.Name()
	t.Parallel()
	for _, fault := range []mockserver.Fault{mockserver.StallBefore, mockserver.StallAfter, mockserver.StallBody} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			srv := mockserver.Start(t, mockserver.StripeDialect(), mockserver.OnRequest(func(mockserver.Request) { kill() }))
			srv.Script(fault)
			path := filepath.Join(t.TempDir(), "shop.db")

			child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+name+"$")
			child.Env = append(os.Environ(), urlVariable+"="+srv.URL, pathVariable+"="+path)
			if output, err := child.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
				t.Fatalf("the child ended with %v: %s", err, output)
			}

			id, err := testShop(t, path, srv.URL, srv.Client().Transport)(goodCard)
			wantPaidOnce(t, srv, id, err)
			if keys := keysSent(srv); len(keys) != 1 || srv.Stats().Requests != 2 {
				t.Errorf("the server saw the keys %v, want one key from both processes", keys)
			}
		})
	}
}
