package providers

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

var quick = payonce.RetryPolicy{InitialBackoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond}

// forEachProvider gives test a fresh server and the provider's recipe.
func forEachProvider(t *testing.T, retry payonce.RetryPolicy, test func(*testing.T, provider, *mockserver.Server, pay)) {
	t.Parallel()
	for _, p := range providers {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			srv := p.start(t)
			test(t, p, srv, p.connect(t, httpClient(t, p.profile, retry), srv.URL))
		})
	}
}

func TestDocumentedReplies(t *testing.T) {
	outcomes := map[string]payonce.Outcome{
		paid: payonce.Succeeded, declined: payonce.Declined, "refused": payonce.Declined, invalid: payonce.NotExecuted,
		pending: payonce.Unknown, paidBefore: payonce.Unknown, "gateway": payonce.Unknown,
	}
	forEachProvider(t, quick, func(t *testing.T, p provider, srv *mockserver.Server, pay pay) {
		for word := range p.answers {
			before := srv.Stats().Requests
			wantOutcome(t, pay(t.Context(), payonce.Intent{}, order(1, word)), outcomes[word])
			if sent := srv.Stats().Requests - before; sent != 1 {
				t.Errorf("the %q reply took %d requests, want 1", word, sent)
			}

			// After a lost reply, only Stripe marks a refusal as the key's stored one,
			// and nothing tells the draft's 402 from a gateway's.
			want := outcomes[word]
			if word == invalid && p.name != stripeProvider.name || word == declined && p.name == "IETF" {
				want = payonce.Unknown
			}
			srv.Script(mockserver.DropAfter)
			wantOutcome(t, pay(t.Context(), payonce.Intent{}, order(2, word)), want)
		}
	})
}

func TestEachFaultEndsInOneCharge(t *testing.T) {
	faults := []mockserver.Fault{
		mockserver.DropBefore, mockserver.DropAfter, mockserver.CutBody, mockserver.GarbleBody,
		mockserver.RateLimited, mockserver.Unavailable, mockserver.BadGateway,
		mockserver.GatewayTimeout.For(100 * time.Millisecond), mockserver.Late.For(100 * time.Millisecond),
		mockserver.StallAfter.For(100 * time.Millisecond),
	}
	forEachProvider(t, quick, func(t *testing.T, _ provider, srv *mockserver.Server, pay pay) {
		for n, fault := range faults {
			srv.Script(fault)
			err := pay(t.Context(), payonce.Intent{}, order(n, paid))
			if charges := chargesByOrder(srv)[order(n, paid).ID]; err != nil || charges != 1 {
				t.Errorf("%s: %d charges and the error %v, want one charge", fault, charges, err)
			}
		}
		if keys := keysSent(srv); len(keys) != len(faults) {
			t.Errorf("the server saw the keys %v, want one for each of %d payments", keys, len(faults))
		}
	})
}

func TestUnknownIsFollowedUpWithItsIntent(t *testing.T) {
	forEachProvider(t, payonce.RetryPolicy{MaxAttempts: 1}, func(t *testing.T, _ provider, srv *mockserver.Server, pay pay) {
		srv.Sustain(mockserver.DropAfter)
		err := pay(t.Context(), payonce.Intent{}, order(1, paid))
		wantOutcome(t, err, payonce.Unknown)
		intent := payonce.IntentOf(err)

		srv.ClearFaults()
		wantOutcome(t, pay(t.Context(), intent, order(1, paid)), payonce.Succeeded)
		if keys := keysSent(srv); keys[intent.Key()] < 2 || len(keys) != 1 {
			t.Errorf("the server saw the keys %v, want only %s", keys, intent.Key())
		}
		wantCharges(t, srv, map[string]int{"order-1": 1})
	})
}

func TestForgottenKeyIsNotSent(t *testing.T) {
	forEachProvider(t, quick, func(t *testing.T, p provider, srv *mockserver.Server, pay pay) {
		intent, err := payonce.IntentFromKey(payonce.NewIntent().Key(), time.Now().Add(-p.profile.KeyRetention))
		if err != nil {
			t.Fatal(err)
		}
		err = pay(t.Context(), intent, order(1, paid))
		wantOutcome(t, err, payonce.Unknown)
		if sent := srv.Stats().Requests; !errors.Is(err, payonce.ErrKeyExpired) || sent != 0 {
			t.Errorf("%d requests and the error %v, want none and ErrKeyExpired", sent, err)
		}
	})
}

func wantCharges(t *testing.T, srv *mockserver.Server, want map[string]int) {
	t.Helper()
	if got := chargesByOrder(srv); !maps.Equal(got, want) {
		t.Errorf("the charges are %v, want %v", got, want)
	}
}
