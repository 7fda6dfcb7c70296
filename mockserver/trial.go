package mockserver

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	// trialLatency puts every request strictly later than the decision to send it.
	trialLatency    = 2 * time.Millisecond
	checkoutTimeout = 10 * time.Minute

	// A lasting fault ends for a checkout that never gives up.
	maxLastingTime     = 5 * time.Minute
	maxLastingRequests = 200
)

// hangTimeout is the real time after which a schedule is taken to be stuck.
var hangTimeout = time.Minute

// A result is what came of one schedule.
type result struct {
	problem  string // empty if it passed
	requests int    // that the schedule could have hit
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
			c.latency, c.nextFault = trialLatency, tr.nextFault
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

	mu           sync.Mutex
	armed        bool // faults hit the checkout, not its setup
	requests     int  // since it was armed
	lastingSince time.Time
	lastingOver  bool
	returns      []verdict // in order of return
	crash        string
}

// A verdict is what one delivery believed.
type verdict struct {
	who    string
	belief Belief
	time   time.Time
}

func (tr *trial) nextFault(movesMoney bool) fault {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !tr.armed {
		return fault{}
	}
	if tr.requests++; tr.requests <= len(tr.steps) {
		return tr.steps[tr.requests-1]
	}
	if tr.lastingOver || tr.requests > maxLastingRequests {
		return fault{}
	}
	for _, f := range tr.lasting {
		if f.lookups == movesMoney {
			continue
		}
		if tr.lastingSince.IsZero() {
			tr.lastingSince = time.Now()
		}
		if time.Since(tr.lastingSince) < maxLastingTime {
			return f
		}
	}
	return fault{}
}

func (tr *trial) run(setup func(*testing.T, *Server) Checkout) result {
	var events []event
	if tr.delivery == AfterAnotherOrder {
		<-tr.deliver("another order", setup(tr.t, tr.srv))
		events = append(events, event{time.Now(), "another order is done"})
	}
	checkout := setup(tr.t, tr.srv)
	before := tr.srv.Stats()
	tr.mu.Lock()
	tr.armed, tr.returns = true, nil
	tr.mu.Unlock()

	switch tr.delivery {
	case TwiceAtOnce:
		first := tr.deliver("delivery 1", checkout)
		time.Sleep(trialLatency / 2)
		<-tr.deliver("delivery 2", checkout)
		<-first
	case TwiceInTurn, TwiceAfterExpiry:
		<-tr.deliver("delivery 1", checkout)
		if tr.delivery == TwiceAfterExpiry {
			time.Sleep(tr.srv.retention + time.Hour)
		}
		<-tr.deliver("delivery 2", checkout)
	default:
		<-tr.deliver("the checkout", checkout)
	}
	time.Sleep(2 * trialLatency) // for requests still on their way
	tr.srv.Wait()

	tr.mu.Lock()
	tr.armed = false
	r := result{requests: tr.requests, log: tr.srv.Requests(), events: events}
	tr.mu.Unlock()
	charges := slices.DeleteFunc(tr.srv.Charges(), func(e Entry) bool { return e.Request <= before.Requests })
	for _, e := range charges {
		if e.Time.After(r.arrival(e)) {
			r.events = append(r.events, event{e.Time, "only now is " + e.ID + " charged"})
		}
	}
	for _, v := range tr.returns {
		r.events = append(r.events, event{v.time, v.who + " returns " + v.belief.String()})
	}
	r.problem = tr.judge(r, charges)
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

// judge returns what is wrong with a finished trial, or "".
func (tr *trial) judge(r result, charges []Entry) string {
	if tr.crash != "" {
		return tr.crash
	}
	if len(charges) > 1 {
		return fmt.Sprintf("the order was charged %d times", len(charges))
	}
	for _, v := range tr.srv.Violations() {
		if !tr.srv.expects(v.Kind) {
			return v.String()
		}
	}
	if len(tr.steps)+len(tr.lasting) == 0 && !slices.ContainsFunc(r.log, Request.triedToPay) {
		if len(r.log) == 0 {
			return "the checkout never reached the server: it must use srv.Client() and srv.URL"
		}
		return "even without faults, the checkout made no payment that was charged or declined"
	}
	for i, v := range tr.returns {
		switch v.belief {
		case Unsure:
		case Charged:
			if len(charges) == 0 || charges[0].Time.After(v.time) {
				return v.who + " believed Charged, but the order had not been charged"
			}
		case NotCharged:
			if len(charges) == 0 || tr.refundedInFull(charges[0]) {
				continue
			}
			// Another delivery may yet charge, with a request that it sends later.
			if sent := r.arrival(charges[0]).Add(-trialLatency); sent.Before(v.time) || i == len(tr.returns)-1 {
				return v.who + " believed NotCharged, but the order was charged"
			}
		default:
			return v.who + " returned " + v.belief.String()
		}
	}
	return ""
}

func (tr *trial) refundedInFull(charge Entry) bool {
	remains := charge.Amount
	for _, refund := range tr.srv.Refunds() {
		if refund.PaymentID == charge.ID {
			if remains -= refund.Amount; remains <= 0 {
				return true
			}
		}
	}
	return false
}

// arrival returns when the request that caused e arrived.
func (r result) arrival(e Entry) time.Time {
	for _, request := range r.log {
		if request.Number == e.Request {
			return request.Time
		}
	}
	return time.Time{}
}

func (r Request) triedToPay() bool {
	return r.MovesMoney && (r.Status/100 == 2 || r.Status == http.StatusPaymentRequired ||
		r.Code == codeCardDeclined || r.Code == codeInsufficientFunds)
}
