package mockserver

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	// trialLatency puts every request strictly later than the decision to send it.
	trialLatency    = 2 * time.Millisecond
	checkoutTimeout = 10 * time.Minute

	// A lasting fault ends for a checkout that never gives up.
	maxLastingTime     = 5 * time.Minute
	maxLastingRequests = 200

	// Background work is watched past a key's usual life under the few schedules of
	// up to one fault. A shop that polls makes that too slow for the rest.
	longWatch  = 25 * time.Hour
	shortWatch = time.Hour
	// maxBackgroundRequests bounds the search of a shop that polls the server.
	maxBackgroundRequests = 10
)

// hangTimeout is the real time after which a schedule is taken to be stuck.
var hangTimeout = time.Minute

// A result is what came of one schedule.
type result struct {
	problem  string // empty if it passed
	requests int    // that the schedule could have hit
	chances  []int  // of the buyer
	log      []Request
	events   []event
}

func (r result) timeline() string { return timeline(r.log, r.events) }

// try runs one schedule in a bubble of its own.
func (s *search) try(sched schedule) (r result) {
	s.t.Helper()
	s.tried++
	// Nothing can interrupt a stuck bubble, so say why before go test times out.
	watchdog := time.AfterFunc(hangTimeout, func() {
		panic("mockserver: the checkout is stuck. Virtual time cannot pass while it waits for a sync.Mutex (use a channel) " +
			"or a real socket, and it must return when its context ends.\n" + sched.replayHint(s.t.Name()))
	})
	returned := false
	defer func() {
		s.t.Helper()
		watchdog.Stop()
		if cause := recover(); cause != nil { // synctest's, for goroutines that can never go on
			r.problem = fmt.Sprintf("the checkout never returned, or setup left goroutines that t.Cleanup should stop (%v)", cause)
		} else if !returned { // setup or the checkout failed the test itself
			s.t.Log("mockserver: " + s.report(sched, r))
		}
	}()
	synctest.Test(s.t, func(t *testing.T) {
		tr := &trial{t: t, schedule: sched}
		tr.srv = New(append(slices.Clone(s.options), InMemory(), func(c *config) {
			c.latency, c.nextFault, c.refuseDial, c.invite = trialLatency, tr.nextFault, tr.refuseDial, tr.invite
		})...)
		t.Cleanup(tr.srv.Close)
		r = tr.run(s.setup)
	})
	returned = true
	return r
}

// A trial is one schedule being run.
type trial struct {
	t   *testing.T
	srv *Server
	schedule

	mu            sync.Mutex
	armed         bool // faults hit the checkout, not its setup
	requests      int  // since it was armed
	setupRequests int  // before it was armed
	buyer         buyer
	lastingSince  time.Time
	lastingOver   bool
	returns       []verdict // in order of return
	crash         string
	events        []event
	askedToPay    bool
	refundOf      string // the payment that it last asked to refund
}

// A verdict is what one delivery believed.
type verdict struct {
	who    string
	belief Belief
	time   time.Time
}

func (tr *trial) nextFault(c *call) fault {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !tr.armed {
		return fault{}
	}
	tr.askedToPay = tr.askedToPay || c.route.Kind == dialect.Payment
	if c.route.Kind == dialect.Refund {
		tr.refundOf = c.route.Order.PaymentID
	}
	tr.beforeRequest(c.aim() == atPayments)
	return tr.take(c.aim())
}

func (tr *trial) refuseDial() bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !tr.armed || tr.peek(atPayments).name != refused {
		return false
	}
	tr.beforeRequest(false)
	tr.take(atPayments)
	tr.events = append(tr.events, event{time.Now(), "a connection is refused"})
	return true
}

// peek returns the fault of the next request. The caller holds tr.mu.
func (tr *trial) peek(target aim) fault {
	if tr.requests < len(tr.steps) {
		return tr.steps[tr.requests]
	}
	if tr.lastingOver || tr.requests >= maxLastingRequests || !tr.lastingSince.IsZero() && time.Since(tr.lastingSince) >= maxLastingTime {
		return fault{}
	}
	for _, f := range tr.lasting {
		if f.aim == target {
			return f
		}
	}
	return fault{}
}

// take is peek, but uses the fault up.
func (tr *trial) take(target aim) fault {
	f := tr.peek(target)
	if tr.requests++; tr.requests > len(tr.steps) && f.name != "" && tr.lastingSince.IsZero() {
		tr.lastingSince = time.Now()
	}
	tr.prepareRefusal()
	return f
}

// prepareRefusal makes the next request dial if it is to be refused, by closing
// connections as a server does when it goes down. The caller holds tr.mu.
func (tr *trial) prepareRefusal() {
	tr.srv.http.SetKeepAlivesEnabled(tr.peek(atPayments).name != refused)
}

func (tr *trial) run(setup func(*testing.T, *Server) Checkout) result {
	if tr.delivery == AfterAnotherOrder {
		<-tr.deliver("another order", setup(tr.t, tr.srv))
		if tr.srv.Stats().Charges == 0 { // a worker may be about to
			time.Sleep(shortWatch)
		}
		tr.events = append(tr.events, event{time.Now(), "another order is done"})
	}
	beforeSetup := tr.srv.Stats()
	checkout := setup(tr.t, tr.srv)
	before := tr.srv.Stats()
	tr.mu.Lock()
	tr.armed, tr.returns, tr.setupRequests = true, nil, before.Requests
	tr.prepareRefusal()
	tr.mu.Unlock()
	synctest.Wait() // for clients to see their connections close

	switch tr.delivery {
	case TwiceAtOnce:
		first := tr.deliver("delivery 1", checkout)
		time.Sleep(trialLatency / 2)
		<-tr.deliver("delivery 2", checkout)
		<-first
	case TwiceInTurn, TwiceAfterExpiry:
		<-tr.deliver("delivery 1", checkout)
		if tr.delivery == TwiceAfterExpiry {
			time.Sleep(tr.srv.current().longestRetention() + time.Hour)
		}
		<-tr.deliver("delivery 2", checkout)
	default:
		<-tr.deliver("the checkout", checkout)
	}
	tr.mu.Lock()
	reach := max(tr.requests, tr.lastMove()) + maxBackgroundRequests
	tr.mu.Unlock()
	if tr.faults() <= 1 {
		time.Sleep(longWatch)
	} else {
		time.Sleep(shortWatch)
	}
	tr.srv.Wait()

	tr.mu.Lock()
	tr.settle()
	tr.armed = false
	r := result{requests: min(tr.requests, reach), chances: tr.buyer.chances, log: tr.srv.Requests(), events: tr.events}
	tr.mu.Unlock()
	fromSetup := func(e Entry) bool { return e.Request <= before.Requests }
	done := deeds{
		requests:  slices.DeleteFunc(slices.Clone(r.log), func(r Request) bool { return r.Number <= before.Requests }),
		charges:   slices.DeleteFunc(tr.srv.Charges(), fromSetup),
		refunds:   slices.DeleteFunc(tr.srv.Refunds(), fromSetup),
		setupPaid: before.Charges > beforeSetup.Charges,
	}
	for _, e := range done.charges {
		if e.Time.After(r.arrival(e)) {
			r.events = append(r.events, event{e.Time, "only now is " + e.ID + " charged"})
		}
	}
	for _, v := range tr.returns {
		r.events = append(r.events, event{v.time, v.who + " returns " + v.belief.String()})
	}
	r.problem = tr.judge(r, done)
	return r
}

// deliver starts one delivery, and returns a channel that is closed at its end.
func (tr *trial) deliver(who string, checkout Checkout) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(tr.t.Context(), checkoutTimeout)
		var belief Belief
		defer close(done)
		defer func() {
			cancel()
			tr.mu.Lock()
			defer tr.mu.Unlock()
			if cause := recover(); cause != nil {
				tr.crash = fmt.Sprintf("%s panicked: %v\n%s", who, cause, debug.Stack())
				return
			}
			tr.returns = append(tr.returns, verdict{who, belief, time.Now()})
			tr.lastingOver = !tr.lastingSince.IsZero()
		}()
		belief = checkout(ctx)
	}()
	return done
}
