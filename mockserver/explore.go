package mockserver

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"
)

const defaultDepth = 3

// A Belief is what a checkout concluded about its order.
type Belief int

// The beliefs.
const (
	// Unsure leaves the order open. It is never wrong.
	Unsure Belief = iota
	// Charged says that the order has been paid for, and that no request sent so
	// far refunds it in full.
	Charged
	// NotCharged says that the buyer has not paid, and that no request sent so
	// far can change that.
	NotCharged
)

// String returns the constant's name.
func (b Belief) String() string {
	switch b {
	case Unsure:
		return "Unsure"
	case Charged:
		return "Charged"
	case NotCharged:
		return "NotCharged"
	}
	return fmt.Sprintf("Belief(%d)", int(b))
}

// A Checkout is one delivery of one order: a click, a job or a message. Its
// context ends after ten minutes of virtual time.
type Checkout func(ctx context.Context) Belief

// An ExploreOption is a [Delivery], a [Depth], a [ResendingProxy], or an
// [Option] for the server.
type ExploreOption interface{ configure(*search) }

// A Delivery is a way to run the checkout, which [Explore] tries in addition to
// running it once.
type Delivery string

// The deliveries.
const (
	once Delivery = "once"
	// TwiceAtOnce is a double click: the second call starts while the first one's
	// request is on its way.
	TwiceAtOnce Delivery = "twice-at-once"
	// TwiceInTurn is a prompt redelivery: the second call starts when the first
	// has returned.
	TwiceInTurn Delivery = "twice-in-turn"
	// TwiceAfterExpiry is a late redelivery: the second call starts an hour after
	// the server has forgotten its keys. That time passes for the checkout too.
	TwiceAfterExpiry Delivery = "twice-after-expiry"
	// AfterAnotherOrder first calls setup for another order, which meets no
	// faults, on the same server. It catches keys that two orders can share. Each
	// call of setup must make an order with a reference of its own.
	AfterAnotherOrder Delivery = "after-another-order"
)

var deliveries = []Delivery{once, TwiceAtOnce, TwiceInTurn, TwiceAfterExpiry, AfterAnotherOrder}

// Depth is how many requests in a row a schedule can fault, starting at any
// request of an undisturbed run. The default is 3 and the least is 1. Each one
// more takes about 15 times as long.
type Depth int

// ResendingProxy says whether schedules include the faults of [Resent], with the
// statuses 401, 404, 429, 499 and 503. A checkout can tell such a refusal from a
// true one only by asking the server. So by default they are tried only as a
// schedule's last fault, and not on a server that cannot be asked, such as
// [CoreOnly]. With true they are tried like any other fault, and with false never.
type ResendingProxy bool

func (r ResendingProxy) configure(s *search) { s.resending = &r }
func (d Depth) configure(s *search)          { s.depth = int(d) }
func (o Option) configure(s *search)         { s.options = append(s.options, o) }
func (d Delivery) configure(s *search) {
	if !slices.Contains(s.deliveries, d) {
		s.deliveries = append(s.deliveries, d)
	}
}

// Explore runs a checkout under every sequence of up to three faults, and under
// each fault lasting until the checkout gives up. A refused connection counts
// among the faults. It fails the test on a second charge, a repeated refund, a
// [Violation], a [Belief] that the ledger contradicts, or a checkout that neither
// pays nor refunds. The failure shows the shortest such schedule as a timeline,
// with a go test command that replays it.
//
// Where a payment waits for its buyer, schedules also have the buyer pay, fail a
// challenge, or fail and then pay, between any two requests or after the last. At
// the end the bank settles any debit or refund that is still pending.
//
// Background work is watched for 25 hours after the checkout returns, or for one
// hour under a schedule of several faults.
//
// Each schedule runs in a testing/synctest bubble with a new [InMemory] server.
// setup builds the shop afresh over srv.Client() and returns the checkout of one
// order. It must stop what it starts with t.Cleanup, and the checkout must not
// use real sockets or hold a sync.Mutex across a request.
func Explore(t *testing.T, setup func(t *testing.T, srv *Server) Checkout, options ...ExploreOption) {
	t.Helper()
	s, err := newSearch(t, setup, options)
	if err != nil {
		t.Fatal("mockserver: ", err)
	}
	start := time.Now()
	if failure := s.run(); failure != "" {
		t.Fatal("mockserver: " + failure)
	}
	t.Logf("mockserver: %d schedules passed in %v", s.tried, time.Since(start).Round(time.Millisecond))
}

// search is one call of Explore.
type search struct {
	t          *testing.T
	setup      func(*testing.T, *Server) Checkout
	options    []Option
	deliveries []Delivery
	depth      int
	resending  *ResendingProxy // nil unless it was given
	faults     []fault
	tried      int
}

func newSearch(t *testing.T, setup func(*testing.T, *Server) Checkout, options []ExploreOption) (*search, error) {
	s := &search{t: t, setup: setup, deliveries: []Delivery{once}, depth: defaultDepth}
	for _, option := range options {
		option.configure(s)
	}
	if s.depth < 1 {
		return nil, fmt.Errorf("the Depth is %d; it must be at least 1", s.depth)
	}
	for _, d := range s.deliveries {
		if !slices.Contains(deliveries, d) {
			return nil, fmt.Errorf("unknown Delivery %q", d)
		}
	}
	resending := newConfig(s.options).canBeAsked()
	if s.resending != nil {
		resending = bool(*s.resending)
	}
	s.faults = exploredFaults(resending)
	return s, nil
}

// A node is a schedule that passed, and that longer ones are built on.
type node struct {
	schedule
	requests int   // that the checkout sent under it
	chances  []int // of the buyer
}

// reach returns the last request that a further fault can hit.
func (n node) reach(depth int) int {
	if first := slices.IndexFunc(n.steps, func(f fault) bool { return f.name != "" }); first >= 0 {
		return min(n.requests, first+depth)
	}
	return n.requests
}

// run returns a report of the first schedule that fails, or "". It goes breadth
// first, so no schedule with fewer faults fails.
func (s *search) run() (failure string) {
	s.t.Helper()
	if text, ok := scheduleToReplay(); ok {
		return s.replay(text)
	}
	var level []schedule
	for _, delivery := range s.deliveries {
		level = append(level, schedule{delivery: delivery})
	}
	for cost := 0; len(level) > 0; cost++ {
		var next []schedule
		for i := 0; i < len(level); i++ { // a first move costs nothing, so the level grows
			result := s.try(level[i])
			if result.problem != "" {
				return s.report(level[i], result)
			}
			for child := range s.children(node{level[i], result.requests, result.chances}) {
				if child.cost() == cost {
					level = append(level, child)
				} else if child.cost() <= s.depth {
					next = append(next, child)
				}
			}
		}
		level = next
	}
	return ""
}

// children yields the schedules that add a move or a fault to n.
func (s *search) children(n node) iter.Seq[schedule] {
	return func(yield func(schedule) bool) {
		for _, child := range n.withMoves() {
			if !yield(child) {
				return
			}
		}
		if n.lasting != nil || n.cost() == s.depth {
			return
		}
		for child := range n.extensions(s.faults, n.reach(s.depth), n.faults() < maxLastingDepth) {
			if (s.resending != nil || !child.hidesAResend()) && !yield(child) {
				return
			}
		}
	}
}

func (s *search) replay(text string) (failure string) {
	s.t.Helper()
	replayed, err := parseSchedule(text)
	if err != nil {
		return fmt.Sprintf("cannot replay %q: %v", text, err)
	}
	result := s.try(replayed)
	if result.problem != "" {
		return s.report(replayed, result)
	}
	s.t.Logf("mockserver: replayed %s\n%s", replayed, result.timeline())
	return ""
}

func (s *search) report(failed schedule, result result) string {
	return fmt.Sprintf("%s\n%s\n%s", result.problem, result.timeline(), failed.replayHint(s.t.Name()))
}
