package mockserver_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

func (a answer) ok() bool { return a.err == nil && a.status == http.StatusOK }

// refund pays back some of the first payment.
func (c caller) refund(key string, amount int, reference string) answer {
	return c.post("/refunds", key, fmt.Sprintf(`{"paymentId":"pay_1","amount":%d,"reference":%q}`, amount, reference))
}

// ifOK returns belief if a is a success, and Unsure otherwise.
func ifOK(a answer, belief mockserver.Belief) mockserver.Belief {
	if a.ok() {
		return belief
	}
	return mockserver.Unsure
}

func plain(checkout func(caller) mockserver.Belief) setup {
	return func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
		return func(context.Context) mockserver.Belief { return checkout(callerOf(srv)) }
	}
}

// afterPayment is plain, with a setup that makes the first payment.
func afterPayment(checkout func(caller) mockserver.Belief) setup {
	return func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
		callerOf(srv).pay("setup", "earlier").want(t, http.StatusOK)
		return plain(checkout)(t, srv)
	}
}

// withWorker leaves a payment that failed to a worker, which tries once more.
func withWorker(delay time.Duration, retryKey string) setup {
	return func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
		return func(context.Context) mockserver.Belief {
			a := callerOf(srv).pay("k", "order")
			if !a.ok() {
				retry := time.AfterFunc(delay, func() { callerOf(srv).pay(retryKey, "order") })
				t.Cleanup(func() { retry.Stop() })
			}
			return ifOK(a, mockserver.Charged)
		}
	}
}

func TestExploreJudges(t *testing.T) {
	for name, tc := range map[string]struct {
		checkout          setup
		problem, schedule string // empty if it must pass
	}{
		"a new key after a reset": {plain(func(c caller) mockserver.Belief {
			if errors.Is(c.pay("k", "order").err, syscall.ECONNRESET) {
				c.pay("k2", "order")
			}
			return mockserver.Unsure
		}), "charged 2 times", "drop-after"},
		"a refused retry treated as failed": {plain(func(c caller) mockserver.Belief {
			if !c.pay("k", "order").ok() && errors.Is(c.pay("k", "order").err, syscall.ECONNREFUSED) {
				return mockserver.NotCharged
			}
			return mockserver.Unsure
		}), "believed NotCharged", "drop-after,refused"},
		"no connection, after net/http resent by itself": {func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
			callerOf(srv).lookup("warm")
			return func(ctx context.Context) mockserver.Belief {
				var connected bool
				ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
					GetConn: func(string) { connected = false },
					GotConn: func(httptrace.GotConnInfo) { connected = true },
				})
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, srv.URL+"/payments", strings.NewReader(paymentBody(5, "pm_card", "order")))
				req.Header = http.Header{"Authorization": {"Bearer sk_test"}, "Idempotency-Key": {"k"}}
				if resp, err := srv.Client().Do(req); err == nil {
					resp.Body.Close()
				} else if !connected {
					return mockserver.NotCharged
				}
				return mockserver.Unsure
			}
		}, "believed NotCharged", "drop-after,refused"},
		"a refused first try treated as failed": {afterPayment(func(c caller) mockserver.Belief {
			a := c.pay("k", "order")
			if errors.Is(a.err, syscall.ECONNREFUSED) {
				return mockserver.NotCharged
			}
			return ifOK(a, mockserver.Charged)
		}), "", ""},

		"a worker with a new key":           {withWorker(2*time.Minute, "k2"), "charged 2 times", "drop-after"},
		"a worker with an expired key":      {withWorker(24*time.Hour+time.Minute, "k"), "charged 2 times", "drop-after"},
		"a worker with the key, and timely": {withWorker(2*time.Minute, "k"), "", ""},

		"only the setup pays": {afterPayment(func(caller) mockserver.Belief { return mockserver.Unsure }), "never reached the server", ""},
		"only the setup pays, and the checkout looks": {afterPayment(func(c caller) mockserver.Belief {
			return ifOK(c.lookup("setup"), mockserver.Charged)
		}), "no payment that was charged", ""},
		"Charged after a full refund": {plain(func(c caller) mockserver.Belief {
			if !c.pay("k", "order").ok() {
				c.refund("r", 50_000, "")
			}
			return ifOK(c.pay("k", "order"), mockserver.Charged)
		}), "believed Charged, but the order was refunded in full", "drop-after"},
		"a full refund": {afterPayment(func(c caller) mockserver.Belief {
			return ifOK(c.refund("r", 50_000, ""), mockserver.NotCharged)
		}), "", ""},
		"a refund taken for granted": {afterPayment(func(c caller) mockserver.Belief {
			c.refund("r", 50_000, "")
			return mockserver.NotCharged
		}), "believed NotCharged", "drop-before"},
		"a refund with a new key on each retry": {afterPayment(func(c caller) mockserver.Belief {
			if !c.refund(rand.Text(), 1, "").ok() {
				c.refund(rand.Text(), 1, "")
			}
			return mockserver.Charged
		}), "1 of pay_1 was refunded twice", "drop-after"},
		"equal refunds of two items": {afterPayment(func(c caller) mockserver.Belief {
			c.refund("r1", 1, "item-1")
			c.refund("r2", 1, "item-2")
			return mockserver.Charged
		}), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			failure, _ := mockserver.Search(t, tc.checkout, mockserver.Depth(2))
			if tc.problem != "" {
				wantText(t, failure, tc.problem, strings.TrimSuffix("/schedule=once,"+tc.schedule, ",")+"'")
			} else if failure != "" {
				t.Error(failure)
			}
		})
	}
}

func TestExploreBoundsAShopThatPolls(t *testing.T) {
	failure, tried := mockserver.Search(t, func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
		var worker sync.WaitGroup
		t.Cleanup(worker.Wait)
		worker.Go(func() {
			for {
				select {
				case <-t.Context().Done():
					return
				case <-time.After(time.Hour):
					callerOf(srv).lookup("k")
				}
			}
		})
		return orderAsKey(t, srv)
	}, mockserver.Depth(1))
	// The payment and ten of the polls each meet 22 faults and 38 lasting ones.
	if want := 1 + 11*60; failure != "" || tried != want {
		t.Errorf("tried %d schedules, want %d; failure: %s", tried, want, failure)
	}
}

func TestExploreResendsWhereTheServerCanBeAsked(t *testing.T) {
	trusting := plain(func(c caller) mockserver.Belief {
		if c.pay("k", "order").status == http.StatusTooManyRequests {
			return mockserver.NotCharged
		}
		return mockserver.Unsure
	})
	for name, tc := range map[string]struct {
		options []mockserver.ExploreOption
		caught  bool
	}{
		"full":        {nil, true},
		"full, off":   {[]mockserver.ExploreOption{mockserver.ResendingProxy(false)}, false},
		"core":        {[]mockserver.ExploreOption{mockserver.CoreOnly()}, false},
		"core, asked": {[]mockserver.ExploreOption{mockserver.CoreOnly(), mockserver.ResendingProxy(true)}, true},
	} {
		failure, _ := mockserver.Search(t, trusting, tc.options...)
		if strings.Contains(failure, "/schedule=once,resent-429'") != tc.caught || !tc.caught && failure != "" {
			t.Errorf("%s: got %q", name, failure)
		}
	}
}
