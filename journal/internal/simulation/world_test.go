package simulation

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	day            = 24 * time.Hour
	ordersPerWorld = 100
	// rush is how long orders keep arriving.
	rush = 15 * time.Minute
	// aftermath outlasts a PayPal hold, and the 31 days for which the journal watches a refund.
	aftermath = 36 * day
)

// A world is one shop, with its providers, buyers and bad luck.
type world struct {
	t        *testing.T
	scenario scenario
	seed     uint64
	began    time.Time
	database *database
	accounts []*account
	orders   []*order
	// nobody stands in for the order of a request or an event that names none.
	nobody *order
	// alwaysRun keeps Run going for the first day. That costs more than all the
	// orders do, so in most worlds it gives way to a scheduler after the rush.
	alwaysRun bool

	// trouble is what must end before the calm, and routine what goes on until the end.
	trouble, routine sync.WaitGroup
	calm             atomic.Bool
	ctx              context.Context // done at the end

	mu        sync.Mutex
	replicas  []*replica    // one for each place, or nil while it has none
	reopened  chan struct{} // not nil while the whole shop is down
	busyUntil time.Duration
	owners    map[string]*order // by the ids and keys seen in their requests
	approvals []*try
	events    counts
	lines     []line
}

func newWorld(t *testing.T, s scenario, seed uint64, d *disk) *world {
	w := &world{t: t, scenario: s, seed: seed, began: time.Now(), database: d.reset(t),
		alwaysRun: seed%200 == 0, owners: map[string]*order{}, events: counts{}}
	for _, way := range s.ways {
		if w.accountOf(way) == nil {
			w.accounts = append(w.accounts, newAccount(w, way))
		}
	}
	for i := range ordersPerWorld {
		w.orders = append(w.orders, newOrder(fmt.Sprintf("%s%03d", orderPrefix, i), newDice(seed, uint64(i)+1)))
	}
	w.nobody = newOrder("no order", newDice(seed, ordersPerWorld+1))
	return w
}

func (w *world) now() time.Duration { return time.Since(w.began) }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// live takes the world through its trouble and the calm after it.
func (w *world) live() {
	var end context.CancelFunc
	w.ctx, end = context.WithCancel(context.Background())
	fate := newDice(w.seed, 0)
	w.replicas, w.busyUntil = make([]*replica, pick(fate, 1, 2, 2, 3)), rush+6*time.Minute
	if w.alwaysRun {
		w.busyUntil = 26 * time.Hour
	}
	for place := range w.replicas {
		luck := fate.fork()
		w.routine.Go(func() { w.keepRunning(place, luck) })
	}
	for _, a := range w.accounts {
		bank := fate.fork()
		w.routine.Go(func() { a.runBank(bank) })
		w.maybe(fate, 0.3, a.outage)
		w.maybe(fate, 0.3, a.rotateKey)
	}
	w.maybe(fate, 0.3, w.downtime)
	for _, o := range w.orders {
		w.trouble.Go(func() { w.shop(o) })
	}

	w.trouble.Wait()
	w.calm.Store(true)
	w.note(nil, "no more faults from here on")
	time.Sleep(aftermath)
	end()
	w.routine.Wait()
	for _, a := range w.accounts {
		a.mock.Close()
	}
}

// maybe starts some trouble for the whole shop, at a time around the rush.
func (w *world) maybe(fate *dice, p float64, trouble func(*dice)) {
	if own := fate.fork(); own.chance(p) {
		w.trouble.Go(func() {
			time.Sleep(own.between(rush/3, rush+5*time.Minute))
			trouble(own)
		})
	}
}

// downtime takes all replicas away, just after the network has left many orders in doubt.
func (w *world) downtime(d *dice) {
	for _, a := range w.accounts {
		luck := d.fork()
		w.trouble.Go(func() { a.breakFor(luck, time.Minute) })
	}
	time.Sleep(45 * time.Second)
	length, reopened := pick(d, 10*time.Minute, 2*time.Hour, 25*time.Hour, 3*day, 7*day), make(chan struct{})
	w.count("downtime", length.String())
	w.note(nil, "the shop goes down for %v", length)
	w.mu.Lock()
	w.reopened, w.busyUntil = reopened, max(w.busyUntil, w.now()+length+rush)
	w.mu.Unlock()
	for _, r := range w.liveReplicas() {
		r.kill()
	}
	time.Sleep(length)
	w.note(nil, "the shop is back")
	w.mu.Lock()
	w.reopened = nil
	w.mu.Unlock()
	close(reopened)
}

// awaitOpening returns once the shop is not down, and reports whether it was.
func (w *world) awaitOpening() bool {
	w.mu.Lock()
	reopened := w.reopened
	w.mu.Unlock()
	if reopened != nil {
		<-reopened
	}
	return reopened != nil
}

func (w *world) liveReplicas() (live []*replica) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.replicas {
		if r != nil && r.alive() {
			live = append(live, r)
		}
	}
	return live
}

// anyReplica waits until one is up.
func (w *world) anyReplica(d *dice) *replica {
	own := d.fork()
	for {
		if w.awaitOpening() {
			time.Sleep(own.between(time.Second, rush))
		}
		if live := w.liveReplicas(); len(live) > 0 {
			return pick(own, live...)
		}
		time.Sleep(own.between(100*time.Millisecond, 5*time.Second))
	}
}

// busyFor returns how much longer Run is to go on without a pause.
func (w *world) busyFor() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.busyUntil - w.now()
}

// lull returns how long routine work may pause. It grows with the time since the rush.
func (w *world) lull(d *dice) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	most := min(max((w.now()-w.busyUntil)/2, time.Minute), 2*day)
	return d.between(most/2, most)
}
