package pace_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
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
func limited(t *testing.T, allow limiter, trip, work time.Duration) *world {
	var mu sync.Mutex
	return newWorld(t, func(*http.Request) bool {
		mu.Lock()
		ok := allow()
		mu.Unlock()
		if time.Sleep(trip); ok {
			time.Sleep(work)
		}
		return ok
	})
}

// eachLimit runs test against each common way to allow 100 requests a second.
func eachLimit(t *testing.T, test func(*testing.T, limiter)) {
	for name, newLimiter := range map[string]func() limiter{
		"bucket":         func() limiter { return bucket(100, 100) },
		"small bucket":   func() limiter { return bucket(100, 10) },
		"fixed window":   func() limiter { return fixedWindow(100) },
		"sliding window": func() limiter { return slidingWindow(100) },
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newLimiter()) }) })
	}
}

func TestWorkersKeepToTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		replicas   int
		trip, work time.Duration
		requests   float64
	}{
		"near":          {1, time.Millisecond, time.Millisecond, 1.2},
		"far":           {1, 100 * time.Millisecond, 50 * time.Millisecond, 1.25},
		"four replicas": {4, time.Millisecond, time.Millisecond, 1.3},
	} {
		t.Run(name, func(t *testing.T) {
			eachLimit(t, func(t *testing.T, allow limiter) {
				w, start := limited(t, allow, c.trip, c.work), time.Now()
				clients := make([]*payonce.Client, c.replicas)
				for i := range clients {
					clients[i] = w.client()
				}
				atMost(t, "p99", newLoad(t).work(1500, 64, clients...).percentile(99), 2*time.Second*time.Duration(c.replicas))
				atMost(t, "time", time.Since(start), 15*time.Second*10/9)
				atMost(t, "requests each", float64(w.requests.Load())/1500, c.requests)
			})
		})
	}
}

func TestACrowdIsThrottledOnlyOnce(t *testing.T) {
	eachLimit(t, func(t *testing.T, allow limiter) {
		w := limited(t, allow, 20*time.Millisecond, 0)
		newLoad(t).work(2000, 2000, w.client()).Wait()
		atMost(t, "requests each", float64(w.requests.Load())/2000, 2.3)
	})
}

// A cold crowd reaches the server slowly, behind its handshakes, so its 429s come seconds late.
func TestACrowdThatArrivesSlowly(t *testing.T) {
	eachLimit(t, func(t *testing.T, allow limiter) {
		var mu sync.Mutex
		var free time.Time
		w := newWorld(t, func(*http.Request) bool {
			mu.Lock()
			free = time.Now().Add(max(time.Until(free), 0) + 2*time.Millisecond)
			wait := time.Until(free)
			mu.Unlock()
			time.Sleep(wait)
			mu.Lock()
			defer mu.Unlock()
			return allow()
		})
		newLoad(t).work(2000, 2000, w.client()).Wait()
		atMost(t, "requests each", float64(w.requests.Load())/2000, 2.3)
	})
}

func TestSlowChargesDoNotHideTheLimit(t *testing.T) {
	eachLimit(t, func(t *testing.T, allow limiter) {
		w, start := limited(t, allow, 20*time.Millisecond, 1500*time.Millisecond), time.Now()
		newLoad(t).work(3000, 400, w.client()).Wait()
		atMost(t, "time", time.Since(start), 40*time.Second)
		atMost(t, "requests each", float64(w.requests.Load())/3000, 1.3)
	})
}

func TestBulkCallsYieldToCheckouts(t *testing.T) {
	eachLimit(t, func(t *testing.T, allow limiter) {
		const latency = 150 * time.Millisecond
		w, start := limited(t, allow, 20*time.Millisecond, latency-20*time.Millisecond), time.Now()
		client, renewals := w.client(), newLoad(t)
		renewals.ctx = payonce.Bulk(t.Context())
		renewals.work(3600, 64, client)
		time.Sleep(2 * time.Second)
		atMost(t, "the checkouts' p99", newLoad(t).arrive(400, 10, client).percentile(99), 2*latency)
		renewals.Wait()
		atMost(t, "time", time.Since(start), 50*time.Second)
	})
}

func TestStray429sSlowNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		client := newWorld(t, func(*http.Request) bool {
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
	synctest.Test(t, func(t *testing.T) {
		client := newWorld(t, func(req *http.Request) bool { return !strings.Contains(body(req), "pm_locked") }).client()
		others := newLoad(t)
		for range 7 {
			others.Go(func() {
				_, _ = client.CreatePayment(t.Context(), payonce.PaymentParams{Amount: 1, Currency: "KRW", PaymentMethod: "pm_locked"})
			})
		}
		time.Sleep(time.Second)
		atMost(t, "the slowest", others.arrive(500, 100, client).percentile(100), 0)
	})
}

func TestPacingEndsWithTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lifted atomic.Bool
		allow := bucket(100, 100)
		client := limited(t, func() bool { return lifted.Load() || allow() }, time.Millisecond, 0).client()
		newLoad(t).work(500, 64, client).Wait()
		lifted.Store(true)
		time.Sleep(30 * time.Second)
		atMost(t, "the slowest", newLoad(t).work(300, 300, client).percentile(100), time.Millisecond)
	})
}

func TestACallWhoseTurnNeverComesIsNotExecuted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := limited(t, bucket(20, 20), time.Millisecond, 0)
		client := w.client()
		crowd := newLoad(t).work(200, 200, client)
		time.Sleep(2 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client.CreatePayment(ctx, payonce.PaymentParams{Amount: 1, Currency: "KRW", PaymentMethod: "pm_card"})
		if crowd.Wait(); payonce.OutcomeOf(err) != payonce.NotExecuted || !strings.Contains(err.Error(), "limits the rate") || len(w.mock.Charges()) != 200 {
			t.Errorf("got %v, and %d charges", err, len(w.mock.Charges()))
		}
	})
}
