package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
)

const (
	// patience is how long a call waits for another that is sending the same
	// request, and may have crashed, before it sends the same key beside it.
	patience = 2 * time.Second
	// maxWait bounds all the waiting of a call whose context does not.
	maxWait = 2 * time.Minute
)

// call is one Pay, Refund or Do.
type call struct {
	*Journal
	op     *operation
	wanted attempt        // the order and request that the caller asks for
	again  payonce.Intent // a failed attempt that the caller wants repeated

	started  time.Time
	replayed bool // the result came from the journal
}

// errLookAgain means that the order has changed, or is about to.
var errLookAgain = errors.New("look again")

func (c *call) run(ctx context.Context) (any, error) {
	c.started = time.Now()
	// Most orders are new, so the first step assumes it and saves a read.
	var h history
	for {
		result, err := c.step(ctx, h)
		if !errors.Is(err, errLookAgain) {
			return result, err
		}
		if h, err = c.store.history(ctx, c.wanted.order); err != nil {
			return nil, unknown(attempt{}, err)
		}
	}
}

// step does what the order's history calls for.
func (c *call) step(ctx context.Context, h history) (any, error) {
	if paid, ok := h.paid(); ok {
		return c.replay(paid)
	}
	earlier, barred := h.last(func(a attempt) bool { return a.failed() && a.fingerprint == c.wanted.fingerprint })
	// The caller may name that failure, or a later try of the same request that was never executed.
	_, lifted := h.last(func(a attempt) bool {
		return a.intent.Key() == c.again.Key() && a.fingerprint == c.wanted.fingerprint && a.number >= earlier.number
	})
	barred = barred && !lifted

	current, inDoubt := h.last(attempt.inDoubt)
	if !inDoubt {
		if barred {
			return nil, earlier.err()
		}
		return c.send(ctx, c.next(h))
	}
	same := current.fingerprint == c.wanted.fingerprint
	switch {
	case current.state == untracked:
		return nil, unsettled(current, current.err())
	case current.leased() && (!same || !c.op.keyed || time.Since(c.started) < patience):
		return nil, c.wait(ctx, current)
	case same:
		return c.send(ctx, current)
	case barred || c.op.resolve == nil:
		// A late delivery of a failed request must not abandon its successor.
		return nil, unsettled(current, current.err())
	default:
		return c.displace(ctx, current)
	}
}

// next returns a new attempt for an order that is surely unpaid.
func (c *call) next(h history) attempt {
	a := c.wanted
	a.number, a.state, a.pending, a.intent = 1, open, true, payonce.NewIntent()
	if len(h) > 0 {
		last := h[len(h)-1]
		a.number = last.number + 1
		if last.state == unsent {
			a.number, a.revision = last.number, last.revision
		}
	}
	return a
}

func (c *call) send(ctx context.Context, a attempt) (any, error) {
	f, err := c.work(ctx, a, task{step: c.op.send, sends: true, told: []state{succeeded, declined, abandoned, unsent}})
	switch {
	case f.state == succeeded:
		return f.value, nil // true even if it could not be recorded
	case errors.Is(err, errLookAgain):
		return nil, err
	case err != nil:
		// Another call may have settled this attempt and paid with the next.
		e := unknown(a, err)
		e.MayHaveExecuted = f.err != nil && f.err.MayHaveExecuted
		return nil, e
	}
	f.err.Outcome = outcomes[f.recorded.state]
	return nil, f.err
}

// displace resolves an attempt that stands in the way of the caller's request.
func (c *call) displace(ctx context.Context, a attempt) (any, error) {
	t := task{step: c.op.resolve}
	if a.terms == c.wanted.terms {
		t.told = []state{succeeded}
	}
	f, err := c.work(ctx, a, t)
	switch {
	case f.state == succeeded && a.terms == c.wanted.terms:
		return f.value, nil
	case errors.Is(err, errLookAgain):
		return nil, err
	case err != nil:
		return nil, unknown(a, err)
	case f.recorded.inDoubt():
		return nil, unsettled(a, f.err)
	}
	return nil, errLookAgain
}

// wait gives the call that is working on a some more time.
func (c *call) wait(ctx context.Context, a attempt) error {
	waited := time.Since(c.started)
	if waited > maxWait {
		return unknown(a, fmt.Errorf("%w: another call is still working on it", ErrUnsettled))
	}
	if err := sleep(ctx, min(2*time.Millisecond+waited/4, 250*time.Millisecond)); err != nil {
		return unknown(a, fmt.Errorf("%w: waiting for another call: %w", ErrUnsettled, err))
	}
	return errLookAgain
}

func (c *call) replay(paid attempt) (any, error) {
	if paid.terms != c.wanted.terms {
		return nil, c.alreadyPaid(paid, fmt.Errorf("this call asks for %s", c.wanted.terms))
	}
	result, err := c.op.decode(paid.result)
	if err != nil {
		return nil, c.alreadyPaid(paid, err)
	}
	c.replayed = true
	return result, nil
}

func (c *call) alreadyPaid(paid attempt, cause error) error {
	e := unknown(paid, fmt.Errorf("%w (%s), but %w", ErrAlreadyPaid, paid.terms, cause))
	if result, err := c.op.decode(paid.result); err == nil {
		e.PaymentID = c.op.paymentID(result)
	}
	return e
}

// refuse returns the error for an invalid request, whose outcome still depends
// on what earlier calls did for the order.
func (c *call) refuse(ctx context.Context, invalid error) error {
	h, err := c.store.history(ctx, c.wanted.order)
	if err != nil {
		return unknown(attempt{}, fmt.Errorf("%w; %w", invalid, err))
	}
	if paid, ok := h.paid(); ok {
		return c.alreadyPaid(paid, invalid)
	}
	if current, ok := h.last(attempt.inDoubt); ok {
		return unknown(current, invalid)
	}
	return &payonce.Error{Outcome: payonce.NotExecuted, Err: invalid}
}

func unknown(a attempt, cause error) *payonce.Error {
	return &payonce.Error{Outcome: payonce.Unknown, Intent: a.intent, Err: cause}
}

// unsettled says that a, whose latest error is e, kept a call from sending.
func unsettled(a attempt, e *payonce.Error) *payonce.Error {
	blocked := *e
	blocked.Outcome, blocked.Intent, blocked.MayHaveExecuted, blocked.Err = payonce.Unknown, a.intent, false, ErrUnsettled
	if e.Err != nil {
		blocked.Err = fmt.Errorf("%w: %w", ErrUnsettled, e.Err)
	}
	return &blocked
}
