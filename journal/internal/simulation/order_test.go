package simulation

import (
	"bytes"
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

const (
	// An order's reference is this and three digits. Those of its refunds begin with it.
	orderPrefix = "order-"
	maxCrashes  = 2 // of one order, with freezes
)

// An order is one purchase: its luck, and all that happened to it.
type order struct {
	reference string
	amount    int64
	holds     bool // the shop authorizes, and captures later

	// Each is the chance of a fault: for a request, a step and a statement.
	roughness, fragility, flakiness float64
	delivery                        delivery

	buyerDice, networkDice, crashDice, databaseDice, webhookDice, bankDice *dice
	crashes                                                                atomic.Int32

	mu       sync.Mutex
	breakage *breakage

	// The world's lock guards the rest.
	tries []*try
	lines []line
	record
}

func newOrder(reference string, d *dice) *order {
	return &order{
		reference: reference, amount: 1000 * int64(1+d.below(50)), holds: d.chance(0.25),
		roughness: pick(d, 0, 0.1, 0.3, 0.3, 0.6), fragility: pick(d, 0, 0, 0, 0, 0, 0, 0.02, 0.05), flakiness: pick(d, 0, 0, 0, 0, 0, 0, 0.02, 0.08),
		delivery:  pick(d, never, never, prompt, unruly),
		buyerDice: d.fork(), networkDice: d.fork(), crashDice: d.fork(), databaseDice: d.fork(), webhookDice: d.fork(), bankDice: d.fork(),
	}
}

// nextFault returns the fault of the order's next request, or "". Retries soon
// get past single faults, so some last for longer than a call does.
func (o *order) nextFault(d *dice, req *http.Request, now time.Duration) mockserver.Fault {
	o.mu.Lock()
	defer o.mu.Unlock()
	if fault := o.breakage.faultAt(now, req); fault != "" || !d.chance(o.roughness) {
		return fault
	}
	if req.Method != http.MethodGet && d.chance(0.08) {
		// No resend gets through, so the shop must decide while this one is still on its way.
		o.breakage = &breakage{fault: mockserver.StallBefore, until: now + d.between(4*time.Minute, 15*time.Minute)}
		return straggler
	}
	fault := pick(d, faults...)
	if d.chance(0.07) {
		then := pick(d, fault, pick(d, faults...))
		o.breakage = &breakage{then, pick(d, then, mockserver.StallBefore, ""), now + d.between(10*time.Second, 2*time.Minute)}
	}
	return fault
}

// A try is one choice of the buyer's. Its payment method has a name that no
// other has, so that the ledger shows which try moved money.
type try struct {
	number  int // from 1
	way     way
	account *account
	params  payonce.PaymentParams
}

const tryMark = "_try"

func (t *try) named(method string) string { return method + tryMark + strconv.Itoa(t.number) }

type orderKey struct{}

// orderOf returns the order that a call or a webhook is for, or nil.
func orderOf(ctx context.Context) *order {
	o, _ := ctx.Value(orderKey{}).(*order)
	return o
}

// orderIn returns the first order that text names, or nil.
func (w *world) orderIn(text []byte) *order {
	for found := true; found; {
		if _, text, found = bytes.Cut(text, []byte(orderPrefix)); len(text) >= 3 {
			if n, err := strconv.Atoi(string(text[:3])); err == nil {
				return w.orders[n]
			}
		}
	}
	return nil
}
