package providers

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

const stormPayments, stormCallers = 2000, 64

// A tally compares what the callers were told with the ledger.
type tally struct{ paidOnce, chargedButFailed, failed, wrong, requests int }

// storm makes the payments while 30% of requests are faulted.
func storm(t *testing.T, srv *mockserver.Server, pay pay) (sum tally, anError error) {
	if err := srv.Randomize(1, 0.3, mockserver.Storm()); err != nil {
		t.Fatal(err)
	}
	errs := make([]error, stormPayments)
	next := make(chan int)
	var callers sync.WaitGroup
	for range stormCallers {
		callers.Go(func() {
			for n := range next {
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				errs[n] = pay(ctx, payonce.Intent{}, order(n, paid))
				cancel()
			}
		})
	}
	for n := range stormPayments {
		next <- n
	}
	close(next)
	callers.Wait()

	charges := chargesByOrder(srv)
	for n, err := range errs {
		switch count := charges[order(n, paid).ID]; {
		case err == nil && count == 1:
			sum.paidOnce++
		case err != nil && count == 1:
			sum.chargedButFailed, anError = sum.chargedButFailed+1, err
		case err != nil && count == 0:
			sum.failed, anError = sum.failed+1, err
		default:
			sum.wrong++
		}
	}
	sum.requests = srv.Stats().Requests
	t.Logf("%+v", sum)
	return sum, anError
}

func TestStorm(t *testing.T) {
	for _, p := range providers {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			srv := p.start(t)
			sum, err := storm(t, srv, p.connect(t, httpClient(t, p.profile, payonce.RetryPolicy{}), srv.URL))
			if sum.paidOnce != stormPayments {
				t.Errorf("%+v, want all %d paid once; one error: %v", sum, stormPayments, err)
			}
			if sum.requests < stormPayments*5/4 {
				t.Errorf("only %d requests: there was no storm", sum.requests)
			}
		})
	}

	t.Run("stripe-go alone", func(t *testing.T) {
		t.Parallel()
		srv := stripeProvider.start(t)
		sc := stripeAt(&http.Client{Transport: srv.Client().Transport}, srv.URL)
		sum, _ := storm(t, srv, func(ctx context.Context, _ payonce.Intent, o Order) error {
			_, err := sc.V1PaymentIntents.Create(ctx, stripeParams(o))
			return err
		})
		if sum.chargedButFailed == 0 {
			t.Errorf("%+v: the storm is too mild to tell the transport from no transport", sum)
		}
	})
}
