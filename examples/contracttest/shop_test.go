package shop_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/payonce/payonce"
	shop "github.com/payonce/payonce/examples/contracttest"
	"github.com/payonce/payonce/mockserver"
)

func newClient(t *testing.T, srv *mockserver.Server) *payonce.Client {
	t.Helper()
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test", HTTPClient: srv.Client()})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// One scripted failure, over real sockets.
func TestLostReplyShipsWithOneCharge(t *testing.T) {
	srv := mockserver.Start(t)
	srv.Script(mockserver.DropAfter)

	status := shop.Checkout(t.Context(), newClient(t, srv), shop.NewOrder("order-1042", 50_000, "pm_card"))

	if charges := srv.Charges(); status != shop.Ship || len(charges) != 1 || charges[0].Amount != 50_000 {
		t.Errorf("got %q with charges %+v, want to ship after one charge of 50000", status, charges)
	}
}

func TestDeclineCancels(t *testing.T) {
	srv := mockserver.Start(t)

	status := shop.Checkout(t.Context(), newClient(t, srv), shop.NewOrder("order-1042", 50_000, "pm_declined"))

	if status != shop.Cancel || len(srv.Charges()) != 0 {
		t.Errorf("got %q with charges %+v, want to cancel with none", status, srv.Charges())
	}
}

// An outage that outlasts the client's patience, on virtual time.
func TestOrderIsPaidAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := mockserver.Start(t, mockserver.InMemory())
		client, order := newClient(t, srv), shop.NewOrder("order-1042", 50_000, "pm_card")

		srv.Sustain(mockserver.BadGateway, mockserver.BadGateway.OnLookups())
		if status := shop.Checkout(t.Context(), client, order); status != shop.Retry {
			t.Errorf("during the outage: got %q, want %q", status, shop.Retry)
		}
		srv.ClearFaults()
		if status := shop.Checkout(t.Context(), client, order); status != shop.Ship || len(srv.Charges()) != 1 {
			t.Errorf("after it: got %q with charges %+v, want to ship after one", status, srv.Charges())
		}
	})
}

func newCheckout(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
	client, order := newClient(t, srv), shop.NewOrder("order-1042", 50_000, "pm_card")
	return func(ctx context.Context) mockserver.Belief {
		switch shop.Checkout(ctx, client, order) {
		case shop.Ship:
			return mockserver.Charged
		case shop.Cancel:
			return mockserver.NotCharged
		default:
			return mockserver.Unsure
		}
	}
}

func TestEveryPairOfFaults(t *testing.T) {
	mockserver.Explore(t, newCheckout, mockserver.Depth(2))
}

func TestDoubleClickAndLateRedelivery(t *testing.T) {
	mockserver.Explore(t, newCheckout, mockserver.Depth(1), mockserver.TwiceAtOnce, mockserver.TwiceAfterExpiry)
}

func TestAnOrderThatChangedWhileInDoubtIsNotShipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := mockserver.Start(t, mockserver.InMemory())
		srv.Expect(mockserver.KeyReused)
		client, order := newClient(t, srv), shop.NewOrder("order-1042", 1_000, "pm_card")
		srv.Sustain(mockserver.DropAfter, mockserver.BadGateway.OnLookups())
		if status := shop.Checkout(t.Context(), client, order); status != shop.Retry {
			t.Fatalf("while replies are lost: got %q, want %q", status, shop.Retry)
		}
		srv.ClearFaults()

		order.Amount = 500_000
		if status, charges := shop.Checkout(t.Context(), client, order), srv.Charges(); status != shop.Review || len(charges) != 1 || charges[0].Amount != 1_000 {
			t.Errorf("got %q with charges %+v, want a review after one charge of 1000", status, charges)
		}
	})
}
