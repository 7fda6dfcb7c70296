package pace_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// taking returns a server whose writes take as long as latency says, and whose reads take 5 ms.
func (way way) taking(t *testing.T, latency func() time.Duration) *world {
	var mu sync.Mutex
	return way.world(t, func(req *http.Request) bool {
		took := 5 * ms
		if req.Method != http.MethodGet {
			mu.Lock()
			took = latency()
			mu.Unlock()
		}
		time.Sleep(took)
		return true
	})
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func TestAStallIsSettledOnceTheReplyIsLate(t *testing.T) {
	type script = []mockserver.Fault
	const none, before, after = mockserver.None, mockserver.StallBefore, mockserver.StallAfter
	for _, c := range []struct {
		way           way
		faults        script
		latency, want time.Duration
	}{
		{ownContract, script{after}, 5 * ms, 110 * ms},
		{ownContract, script{after}, 400 * ms, 700 * ms},
		{ownContract, script{before}, 5 * ms, 350 * ms},
		{stripe, script{after}, 5 * ms, 200 * ms},
		{stripe, script{before}, 5 * ms, 200 * ms},
		{stripe, script{after, after}, 5 * ms, 800 * ms},
		{stripe, script{none, after}, 5 * ms, 120 * ms},
		{stripe, script{none, before}, 5 * ms, 350 * ms},
	} {
		run(t, fmt.Sprint(c.way.name, c.faults, c.latency), func(t *testing.T) {
			w := c.way.taking(t, always(c.latency))
			client := w.client()
			for range 3 {
				newLoad(t).work(100, 1, client).Wait()
				w.mock.Script(c.faults...)
				atMost(t, "the stalled payment", newLoad(t).work(1, 1, client).percentile(100), c.want)
			}
			if n := len(w.mock.Charges()); n != 303 {
				t.Errorf("303 payments made %d charges", n)
			}
		})
	}
}

func TestTheBudgetCoversFrequentStalls(t *testing.T) {
	for _, way := range []way{ownContract, stripe} {
		run(t, way.name, func(t *testing.T) {
			w := way.taking(t, always(ms))
			w.randomize(0.03, mockserver.Mix{mockserver.StallAfter: 1})
			atMost(t, "p99", newLoad(t).arrive(1000, 200, w.client()).percentile(99), 250*ms)
		})
	}
}

// The storm's slowest charges run for a second, and its 429s must not start any pacing.
func TestAStormCostsLittleMoreThanItsSlowestCharge(t *testing.T) {
	eachWay(t, func(t *testing.T, way way) {
		w := way.taking(t, always(ms))
		w.randomize(0.3, mockserver.Storm())
		calls := newLoad(t).arrive(1000, 200, w.client())
		atMost(t, "p40", calls.percentile(40), 2*ms)
		atMost(t, "p97", calls.percentile(97), 1400*ms)
		atMost(t, "cost", w.cost(1000), 2.1)
	})
}

func TestASlowServerIsNotFloodedWithLookups(t *testing.T) {
	for name, c := range map[string]struct {
		latency func(*rand.Rand) time.Duration
		cost    float64
	}{
		"always slow": {func(*rand.Rand) time.Duration { return 3 * time.Second }, 1},
		"uneven":      {func(r *rand.Rand) time.Duration { return time.Duration(500+r.IntN(2000)) * ms }, 1.01},
		"a long tail": {func(r *rand.Rand) time.Duration { return time.Duration(200*r.ExpFloat64()*r.ExpFloat64()) * ms }, 1.1},
	} {
		for _, way := range []way{ownContract, stripe} {
			run(t, name+"/"+way.name, func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 2))
				w := way.taking(t, func() time.Duration { return c.latency(random) })
				client := w.client()
				newLoad(t).arrive(500, 100, client).Wait()
				atMost(t, "the cost of the first payments", w.cost(500), 1.17) // with all that the budget had saved
				newLoad(t).arrive(500, 100, client).Wait()
				atMost(t, "the cost of the next", w.cost(500), c.cost)
			})
		}
	}
}

// A quiet client always has the budget to cut a create short, and must still learn how long one takes.
func TestAQuietClientLearnsThatItsServerIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := stripe.taking(t, always(3*time.Second))
		client := w.client()
		newLoad(t).work(3, 1, client).Wait()
		w.cost(3)
		newLoad(t).work(10, 1, client).Wait()
		atMost(t, "cost", w.cost(10), 1)
	})
}

// pausing returns a server that serves 200 requests a second, lookups too, and stops once.
func (way way) pausing(t *testing.T, pause time.Duration) *world {
	q := &queue{gap: 5 * ms}
	time.AfterFunc(3*time.Second, func() { q.occupy(pause) })
	return way.world(t, q.serve)
}

func TestAPauseDoesNotBecomeAnOutage(t *testing.T) {
	eachWay(t, func(t *testing.T, way way) {
		const pause = 3 * time.Second
		w, perSecond := way.pausing(t, pause), 150/way.requests
		client := w.client()
		during := newLoad(t).arrive(20*perSecond, perSecond, client)
		atMost(t, "the slowest afterwards", newLoad(t).arrive(perSecond, perSecond, client).percentile(100), 15*ms)
		atMost(t, "p99 for each trip through the queue", during.percentile(99)/time.Duration(way.requests), pause*115/100)
		atMost(t, "cost", w.cost(21*perSecond), 1.1)
	})
}

// Here attempts time out, and their resends could keep the queue too long for ever.
func TestAPauseLongerThanAnAttemptDoesNotEither(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := ownContract.pausing(t, 12*time.Second)
		client := w.client()
		during := newLoad(t).arrive(86*150, 150, client)
		atMost(t, "the slowest afterwards", newLoad(t).arrive(150, 150, client).percentile(100), 15*ms)
		during.Wait()
		atMost(t, "cost", w.cost(87*150), 1.2)
	})
}

func TestAnOutageCostsFewRequests(t *testing.T) {
	eachWay(t, func(t *testing.T, way way) {
		w := way.taking(t, always(ms))
		w.mock.Sustain(mockserver.Unavailable, mockserver.Unavailable.OnLookups())
		time.AfterFunc(10*time.Second, w.mock.ClearFaults)
		atMost(t, "p99", newLoad(t).arrive(1000, 100, w.client()).percentile(99), 11*time.Second)
		atMost(t, "cost", w.cost(1000), 1.1)
	})
}

func TestTheLastLookupIsAskedWhateverTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := ownContract.taking(t, always(0))
		w.mock.Sustain(mockserver.StallAfter)
		calls := newLoad(t)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		calls.ctx = ctx
		calls.work(200, 200, w.client()).Wait()
	})
}
