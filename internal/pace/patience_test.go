package pace_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// taking returns a server whose writes take as long as latency says, and whose reads take 5 ms.
func taking(t *testing.T, latency func() time.Duration) *world {
	var mu sync.Mutex
	return newWorld(t, func(req *http.Request) bool {
		took := 5 * time.Millisecond
		if req.Method != http.MethodGet {
			mu.Lock()
			took = latency()
			mu.Unlock()
		}
		time.Sleep(took)
		return true
	})
}

func TestAStallIsSettledOnceTheReplyIsLate(t *testing.T) {
	for _, c := range []struct {
		fault         mockserver.Fault
		latency, want time.Duration
	}{
		{mockserver.StallAfter, 5 * time.Millisecond, 110 * time.Millisecond},
		{mockserver.StallAfter, 400 * time.Millisecond, 700 * time.Millisecond},
		{mockserver.StallBefore, 5 * time.Millisecond, 300 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := taking(t, func() time.Duration { return c.latency })
			client := w.client()
			newLoad(t).work(100, 1, client).Wait()
			for range 10 {
				w.mock.Script(c.fault)
				atMost(t, "the slowest", newLoad(t).arrive(30, 200, client).percentile(100), c.want)
			}
			if n := len(w.mock.Charges()); n != 400 {
				t.Errorf("400 payments made %d charges", n)
			}
		})
	}
}

func TestASlowServerIsNotFloodedWithLookups(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		latency func() time.Duration
		lookups int64
	}{
		"always slow": {func() time.Duration { return 3 * time.Second }, 0},
		"uneven":      {func() time.Duration { return time.Duration(500+random.IntN(2000)) * time.Millisecond }, 5},
		"a long tail": {func() time.Duration {
			return time.Duration(200*random.ExpFloat64()*random.ExpFloat64()) * time.Millisecond
		}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := taking(t, c.latency)
				client := w.client()
				newLoad(t).arrive(1000, 100, client).Wait()
				atMost(t, "lookups for the first 1000 payments", w.lookups.Swap(0), 100)
				newLoad(t).arrive(1000, 100, client).Wait()
				atMost(t, "lookups for the next 1000", w.lookups.Load(), c.lookups)
			})
		})
	}
}

// One queue serves 200 requests a second, lookups too, even for senders who have left.
func TestAPauseDoesNotBecomeAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pause = 3 * time.Second
		var mu sync.Mutex
		var free time.Time
		w := newWorld(t, func(*http.Request) bool {
			mu.Lock()
			free = time.Now().Add(max(time.Until(free), 0) + 5*time.Millisecond)
			wait := time.Until(free)
			mu.Unlock()
			time.Sleep(wait)
			return true
		})
		time.AfterFunc(pause, func() {
			mu.Lock()
			defer mu.Unlock()
			free = time.Now().Add(pause)
		})
		client := w.client()
		during := newLoad(t).arrive(3000, 150, client)
		atMost(t, "the slowest afterwards", newLoad(t).arrive(1000, 150, client).percentile(100), 10*time.Millisecond)
		atMost(t, "p99", during.percentile(99), pause*115/100)
		atMost(t, "lookups for 3000 payments", w.lookups.Load(), 300)
	})
}

func TestTheLastLookupIsAskedWhateverTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := taking(t, func() time.Duration { return 0 })
		w.mock.Sustain(mockserver.StallAfter)
		calls := newLoad(t)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		calls.ctx = ctx
		calls.work(200, 200, w.client()).Wait()
	})
}
