package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

const askBuyer = payonce.AskBuyer

// A visit is an order's buyer and the shop's staff, who act on what calls return.
type visit struct {
	*world
	o *order
	d *dice
}

// shop takes an order through its checkout and what follows.
func (w *world) shop(o *order) {
	v := visit{w, o, o.buyerDice}
	time.Sleep(time.Duration(v.d.below(int(rush))))
	ways := w.scenario.ways
	if holding := slices.DeleteFunc(slices.Clone(ways), func(w way) bool { return !w.Holds }); o.holds && len(holding) > 0 {
		ways = holding
	}
	last := v.checkout(ways)
	if v.d.chance(0.15) {
		// A queue delivers one of the order's requests again, long afterwards.
		v.aside(time.Second, 3*day, func(v visit) {
			v.count("shop", "redelivered a request")
			v.pay(pick(v.d, v.triesSoFar()...), payonce.Intent{})
		})
	}
	if last.err == nil && last.status == "held" {
		last = v.endHold(last)
	}
	switch {
	case last.err == nil && v.d.chance(0.25):
		v.refunds(last)
	case v.d.chance(0.05), last.err != nil && v.d.chance(0.3):
		v.pause()
		for tries := 0; tries < 3 && errors.Is(v.cancel().err, journal.ErrUnsettled); tries++ {
			v.pause()
		}
	}
}

// checkout tries to pay until it has, or the buyer gives up. It returns the last call.
func (v visit) checkout(ways []way) *call {
	t, failed := v.newTry(pick(v.d, ways...)), payonce.Intent{}
	for round := 0; ; round++ {
		last := v.payInCompany(t, failed, ways)
		if last.err == nil || round == 4 || errors.Is(last.err, journal.ErrCancelled) || errors.Is(last.err, journal.ErrAlreadyPaid) || v.d.chance(0.2) {
			return last
		}
		v.pause()
		switch failed = (payonce.Intent{}); {
		case last.outcome() == payonce.Unknown && v.d.chance(0.6), v.d.chance(0.1):
			v.count("buyers", "submitted the same again")
		case last.outcome() != payonce.Unknown && v.d.chance(0.2):
			v.count("buyers", "tried a failed payment method once more")
			failed = payonce.IntentOf(last.err)
		default:
			t = v.change(t, ways)
		}
	}
}

// payInCompany pays, at times while another call for the order is running.
func (v visit) payInCompany(t *try, failed payonce.Intent, ways []way) *call {
	switch v.d.below(25) {
	case 0, 1, 2:
		v.beside("a double click", func(v visit) { v.pay(t, failed) })
	case 3, 4:
		v.beside("another payment method", func(v visit) { v.pay(v.change(t, ways), payonce.Intent{}) })
	case 5:
		v.beside("a cancel", func(v visit) { v.cancel() })
	}
	return v.pay(t, failed)
}

func (v visit) change(from *try, ways []way) *try {
	if v.d.chance(0.1) {
		ways = v.scenario.ways
	}
	t := v.newTry(pick(v.d, ways...))
	if t.account == from.account {
		v.count("buyers", "changed payment method")
	} else {
		v.count("buyers", "changed provider")
	}
	return t
}

func (v visit) newTry(way way) *try {
	o, method := v.o, pick(v.d, way.methods...)
	t := &try{way: way, account: v.accountOf(way), params: payonce.PaymentParams{
		Amount: o.amount, Currency: way.Currency, Reference: o.reference, Customer: way.Customer, Description: "A book",
	}}
	if v.scenario.staleTabs {
		t.params.Amount = 5000 // so that only the reference tells two orders apart
	}
	stale, other := v.d.chance(0.3) && v.scenario.staleTabs, v.d.below(5)

	v.mu.Lock()
	defer v.mu.Unlock()
	t.number = len(o.tries) + 1
	o.tries = append(o.tries, t)
	if t.params.PaymentMethod = t.named(method); method == askBuyer {
		t.params.PaymentMethod = askBuyer
	}
	if !way.Approved {
		return t
	}
	if i := len(v.approvals) - 1 - other; stale && i >= 0 && v.approvals[i].params.Reference != o.reference {
		v.events[event{"buyers", "submitted another order's id"}]++
		theirs := v.approvals[i]
		t.way, t.account, t.params = theirs.way, theirs.account, theirs.params
		t.params.Reference = o.reference
		return t
	}
	id, err := t.account.mock.BuyerApproves(mockserver.Purchase{APIKey: t.account.firstKey, Reference: o.reference,
		Amount: t.params.Amount, Currency: way.Currency, PaymentMethod: t.params.PaymentMethod, Hold: o.holds && way.Holds})
	if err != nil {
		panic(err)
	}
	t.params.PaymentMethod, v.approvals = id, append(v.approvals, t)
	return t
}

func (v visit) triesSoFar() []*try {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.o.tries)
}

// pay submits a try, and gives the buyer any action that comes back.
func (v visit) pay(t *try, failed payonce.Intent) *call {
	c := &call{verb: "Pay", try: t.number, method: t.params.PaymentMethod, reference: v.o.reference, asked: t.params.Amount, account: t.account}
	pay := (*journal.Journal).PayAgain
	if v.o.holds && t.way.Holds {
		c.verb, pay = "Authorize", (*journal.Journal).AuthorizeAgain
	}
	v.do(c, func(ctx context.Context, j *journal.Journal) (any, error) { return pay(j, ctx, t.params, failed) })
	if action := payonce.ActionOf(c.err); action != nil {
		e, _ := errors.AsType[*payonce.Error](c.err)
		id := action.ClientSecret
		if id == "" {
			id = e.PaymentID
		}
		v.aside(time.Second, pick(v.d, time.Minute, time.Minute, 8*day), func(v visit) { v.useTab(t, id) })
	}
	return c
}

// useTab is the buyer on a page that the shop has sent them to, whatever has happened since.
func (v visit) useTab(t *try, id string) {
	mock := t.account.mock
	if v.d.chance(0.25) && mock.BuyerFails(id) == nil {
		v.count("buyers", "failed a challenge")
		v.note(v.o, "the buyer fails the challenge of try %d", t.number)
		v.pause()
	}
	if v.d.chance(0.25) {
		v.count("buyers", "abandoned a tab")
		return
	}
	// An empty method keeps the payment's own.
	method := pick(v.d, "", t.named("card"), t.named("card"), t.named("declined"))
	if t.params.PaymentMethod == askBuyer {
		method = "card" // two such tries are one request
	}
	if err := mock.BuyerPays(id, method); err != nil {
		v.count("buyers", "found the tab dead")
		v.note(v.o, "the buyer cannot pay in the tab of try %d: %v", t.number, err)
		return
	}
	v.count("buyers", "paid in a tab")
	v.note(v.o, "the buyer pays in the tab of try %d with %q", t.number, method)
	if v.d.chance(0.5) {
		time.Sleep(v.d.between(10*time.Millisecond, 10*time.Second))
		v.pay(t, payonce.Intent{}) // the browser comes back to the shop
	}
}

// endHold captures a hold, cancels it, does both at once, or lets it lapse. It returns the last call.
func (v visit) endHold(held *call) *call {
	v.pause()
	switch v.d.below(10) {
	case 0:
		v.count("shop", "left a hold to lapse")
		return &call{err: payonce.ErrPending}
	case 1, 2:
		v.cancel()
		return &call{err: journal.ErrCancelled}
	case 3:
		v.beside("a cancel", func(v visit) { v.cancel() })
	case 4:
		time.Sleep(v.d.between(6*day, 8*day)) // around its lapse at Stripe
	}
	amount := pick(v.d, held.amount, held.amount, held.amount/2)
	return v.persist(func(v visit, _ payonce.Intent) *call {
		return v.do(&call{verb: "Capture", reference: v.o.reference, asked: amount, account: held.account},
			func(ctx context.Context, j *journal.Journal) (any, error) {
				return j.Capture(ctx, v.o.reference, amount)
			})
	})
}

// refunds gives back all of a payment, or one or two parts. Each has an amount of its own, which names it in the ledger.
func (v visit) refunds(paid *call) {
	var each sync.WaitGroup
	defer each.Wait()
	for i, amount := range pick(v.d, []int64{paid.amount}, []int64{100}, []int64{100, 200}) {
		params := payonce.RefundParams{PaymentID: paid.id, Amount: amount, Reference: fmt.Sprintf("%s-refund-%d", v.o.reference, i+1)}
		refund := func(v visit, failed payonce.Intent) *call {
			return v.do(&call{verb: "Refund", reference: params.Reference, asked: amount, account: pick(v.d, v.accounts...)},
				func(ctx context.Context, j *journal.Journal) (any, error) { return j.RefundAgain(ctx, params, failed) })
		}
		v := v.fork()
		each.Go(func() {
			v.pause()
			if v.persist(refund); v.d.chance(0.3) {
				// The shop repeats it much later, in case it has failed since.
				time.Sleep(v.d.between(time.Hour, 5*day))
				if last := refund(v, payonce.Intent{}); last.outcome() == payonce.Declined {
					refund(v, payonce.IntentOf(last.err))
				}
			}
		})
	}
}

// persist makes a call, perhaps twice at once, and perhaps again if it does not succeed.
func (v visit) persist(f func(v visit, failed payonce.Intent) *call) *call {
	if v.d.chance(0.15) {
		v.beside("a double click", func(v visit) { f(v, payonce.Intent{}) })
	}
	last := f(v, payonce.Intent{})
	for round := 0; round < 3 && last.err != nil && v.d.chance(0.6); round++ {
		v.pause()
		failed := payonce.Intent{}
		if last.outcome() != payonce.Unknown {
			failed = payonce.IntentOf(last.err)
		}
		last = f(v, failed)
	}
	return last
}

func (v visit) cancel() *call {
	return v.do(&call{verb: "Cancel", reference: v.o.reference, account: pick(v.d, v.accounts...)},
		func(ctx context.Context, j *journal.Journal) (any, error) { return nil, j.Cancel(ctx, v.o.reference) })
}

// do makes a call on some replica, and records it for the judge.
func (v visit) do(c *call, f func(context.Context, *journal.Journal) (any, error)) *call {
	r := v.anyReplica(v.d)
	ctx := context.WithValue(r.ctx, orderKey{}, v.o)
	if patience := v.d.between(20*time.Millisecond, 20*time.Second); v.d.chance(0.1) {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, patience)
		defer stop()
	}
	v.note(v.o, "%s begins %s", r.name, request{c})
	c.from = v.now()
	result, err := f(ctx, r.journals[c.account])
	c.until, c.err = v.now(), err
	c.id, c.amount, c.currency = resultOf(result)
	if p, _ := result.(*payonce.Payment); p != nil {
		c.status = p.Status
	}
	if !r.alive() {
		c.err = errDead
	}
	v.note(v.o, "%s ends %s", r.name, c)
	v.count("calls of "+c.verb, c.gist())
	v.mu.Lock()
	defer v.mu.Unlock()
	v.o.calls = append(v.o.calls, c)
	return c
}

// pause is the time that a person takes: mostly seconds, and at times days.
func (v visit) pause() {
	time.Sleep(v.d.between(200*time.Millisecond, pick(v.d, 10*time.Second, time.Minute, 10*time.Minute, 3*day)))
}

func (v visit) fork() visit { return visit{v.world, v.o, v.d.fork()} }

// aside runs f after a while, and does not wait for it.
func (v visit) aside(least, most time.Duration, f func(visit)) {
	v = v.fork()
	v.trouble.Go(func() {
		time.Sleep(v.d.between(least, most))
		f(v)
	})
}

// beside races f with the caller's next call.
func (v visit) beside(what string, f func(visit)) {
	v.count("races", "with "+what)
	v.aside(10*time.Microsecond, 2*time.Second, f)
}
