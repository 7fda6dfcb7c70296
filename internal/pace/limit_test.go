package pace_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pace"
)

// A limiter reports whether one more request is within a server's limit.
type limiter func() bool

func bucket(perSecond, size float64) limiter {
	tokens, last := size, time.Now()
	return func() bool {
		tokens, last = min(tokens+time.Since(last).Seconds()*perSecond, size), time.Now()
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func fixedWindow(n int) limiter {
	used := map[int64]int{}
	return func() bool {
		used[time.Now().Unix()]++
		return used[time.Now().Unix()] <= n
	}
}

func slidingWindow(n int) limiter {
	var accepted []time.Time
	return func() bool {
		if len(accepted) >= n && time.Since(accepted[len(accepted)-n]) < time.Second {
			return false
		}
		accepted = append(accepted, time.Now())
		return true
	}
}

// limited returns a server that is trip away, and takes work longer over what it accepts.
func (way way) limited(t *testing.T, allow limiter, trip, work time.Duration) *world {
	var mu sync.Mutex
	return way.world(t, func(*http.Request) bool {
		mu.Lock()
		ok := allow()
		mu.Unlock()
		if time.Sleep(trip); ok {
			time.Sleep(work)
		}
		return ok
	})
}

// eachLimit runs test against each common way to allow n requests a second.
func eachLimit(t *testing.T, n int, test func(*testing.T, limiter)) {
	perSecond := float64(n)
	run(t, "bucket", func(t *testing.T) { test(t, bucket(perSecond, perSecond)) })
	run(t, "small bucket", func(t *testing.T) { test(t, bucket(perSecond, max(perSecond/10, 2))) })
	run(t, "fixed window", func(t *testing.T) { test(t, fixedWindow(n)) })
	run(t, "sliding window", func(t *testing.T) { test(t, slidingWindow(n)) })
}

// Each case has 15 seconds' worth of requests to send.
func TestWorkersKeepToTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		way                      way
		limit, workers, replicas int
		trip, work               time.Duration
		retryAfter               string
		cost, unused             float64
		p99                      time.Duration
	}{
		"near":          {ownContract, 100, 64, 1, ms, ms, "", 1.2, 0.1, 2 * time.Second},
		"Retry-After":   {ownContract, 50, 32, 1, 100 * ms, 50 * ms, "1", 1.25, 0.25, 4 * time.Second},
		"four replicas": {ownContract, 100, 64, 4, ms, ms, "", 1.3, 0.2, 4 * time.Second},
		"few workers":   {ownContract, 25, 8, 1, 30 * ms, 30 * ms, "", 1.4, 0.2, 4 * time.Second},
		"Stripe":        {stripe, 100, 64, 1, ms, ms, "", 1.2, 0.1, 3 * time.Second},
		"transport":     {transport, 50, 32, 1, ms, ms, "", 1.25, 0.1, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			eachLimit(t, c.limit, func(t *testing.T, allow limiter) {
				w, start := c.way.limited(t, allow, c.trip, c.work), time.Now()
				w.retryAfter = c.retryAfter
				clients := make([]payer, c.replicas)
				for i := range clients {
					clients[i] = w.client()
				}
				payments := 15 * c.limit / c.way.requests
				atMost(t, "p99", newLoad(t).work(payments, c.workers, clients...).percentile(99), c.p99)
				atMost(t, "the share of the limit left unused", 1-15/time.Since(start).Seconds(), c.unused)
				atMost(t, "cost", w.cost(payments), c.cost)
			})
		})
	}
}

func TestALargeBurstDoesNotHideTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := ownContract.limited(t, bucket(100, 300), 10*ms, 50*ms)
		w.retryAfter = "1"
		atMost(t, "p99", newLoad(t).work(1500, 64, w.client()).percentile(99), 4*time.Second)
		atMost(t, "cost", w.cost(1500), 1.2)
	})
}

func TestSlowChargesDoNotHideTheLimit(t *testing.T) {
	eachLimit(t, 40, func(t *testing.T, allow limiter) {
		w, start := ownContract.limited(t, allow, 20*ms, 1500*ms), time.Now()
		newLoad(t).work(1200, 160, w.client()).Wait()
		atMost(t, "time", time.Since(start), 40*time.Second)
		atMost(t, "cost", w.cost(1200), 1.35)
	})
}

func TestACrowdIsThrottledOnlyOnce(t *testing.T) {
	eachWay(t, func(t *testing.T, way way) {
		w := way.limited(t, bucket(100, 100), 20*ms, 0)
		newLoad(t).work(2000, 2000, w.client()).Wait()
		atMost(t, "requests each that achieved nothing", (w.cost(2000)-1)*float64(way.requests), 1.3)
	})
}

// A cold crowd reaches the server slowly, behind its handshakes, so its 429s come seconds late.
func TestACrowdThatArrivesSlowly(t *testing.T) {
	eachLimit(t, 50, func(t *testing.T, allow limiter) {
		handshakes, server := &queue{gap: 4 * ms}, ownContract.limited(t, allow, 0, 0)
		w := ownContract.world(t, func(req *http.Request) bool { return handshakes.serve(req) && server.front(req) })
		newLoad(t).work(1000, 1000, w.client()).Wait()
		atMost(t, "cost", w.cost(1000), 2.4)
	})
}

func TestBulkCallsYieldToCheckouts(t *testing.T) {
	const latency = 150 * ms
	test := func(t *testing.T, way way, allow limiter) {
		client, renewals, start := way.limited(t, allow, 20*ms, latency-20*ms).client(), newLoad(t), time.Now()
		renewals.ctx = payonce.Bulk(t.Context())
		renewals.work(1800/way.requests, 64, client)
		time.Sleep(2 * time.Second)
		checkouts := newLoad(t).arrive(200/way.requests+1, 10/way.requests, client)
		atMost(t, "the checkouts' p99", checkouts.percentile(99), 2*latency*time.Duration(way.requests))
		renewals.Wait()
		atMost(t, "time", time.Since(start), 27*time.Second)
	}
	eachWay(t, func(t *testing.T, way way) { test(t, way, bucket(100, 100)) })
	run(t, "window", func(t *testing.T) { test(t, ownContract, slidingWindow(100)) })
}

func TestStray429sSlowNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		client := ownContract.world(t, func(*http.Request) bool {
			mu.Lock()
			defer mu.Unlock()
			return random.Float64() > 0.05
		}).client()
		atMost(t, "p90", newLoad(t).arrive(1000, 200, client).percentile(90), 0)
		renewals := newLoad(t)
		renewals.ctx = payonce.Bulk(t.Context())
		atMost(t, "p90 of Bulk calls", renewals.work(1000, 64, client).percentile(90), 0)
	})
}

func TestALockOnOneObjectSlowsNobodyElse(t *testing.T) {
	for _, contenders := range []int{7, 20, 200} {
		run(t, fmt.Sprint(contenders), func(t *testing.T) {
			client := ownContract.world(t, func(req *http.Request) bool { return !strings.Contains(body(req), "pm_locked") }).client()
			others := newLoad(t)
			for range contenders {
				others.Go(func() { _ = client(t.Context(), "pm_locked") })
			}
			time.Sleep(time.Second)
			others.arrive(200, 20, client)
			// The first few may wait for an outage's probe, since until then every call had failed.
			atMost(t, "the slowest", others.percentile(100), 250*ms)
			atMost(t, "p90", others.percentile(90), 0)
		})
	}
}

func TestPacingEndsWithTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lifted atomic.Bool
		allow := bucket(100, 100)
		client := ownContract.limited(t, func() bool { return lifted.Load() || allow() }, ms, 0).client()
		newLoad(t).work(500, 64, client).Wait()
		lifted.Store(true)
		time.Sleep(30 * time.Second)
		atMost(t, "the slowest", newLoad(t).work(300, 300, client).percentile(100), ms)
	})
}

func TestACallWhoseTurnNeverComesIsNotExecuted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := ownContract.limited(t, bucket(20, 20), ms, 0)
		client := w.client()
		crowd := newLoad(t).work(200, 200, client)
		time.Sleep(2 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := client(ctx, "pm_card")
		if crowd.Wait(); payonce.OutcomeOf(err) != payonce.NotExecuted || !strings.Contains(err.Error(), "limits the rate") || len(w.mock.Charges()) != 200 {
			t.Errorf("got %v, and %d charges", err, len(w.mock.Charges()))
		}
	})
}

// On PayPal a read comes first, so every request at the writes' gate belongs to a started call.
func TestStartedCallsGoInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate pace.Gate
		server, until := ownContract.limited(t, bucket(100, 100), ms, 0), time.Now().Add(time.Minute)
		calls := newLoad(t).work(1000, 64, func(ctx context.Context, _ string) error {
			for r := (pace.Request{Started: true}); ; time.Sleep(50 * ms) {
				if err := gate.Wait(ctx, &r, until); err != nil {
					return err
				}
				if server.front(nil) {
					gate.Observe(&r, pace.Healthy)
					return nil
				}
				gate.Observe(&r, pace.Throttled)
			}
		})
		atMost(t, "the slowest", calls.percentile(100), 3*time.Second)
	})
}
