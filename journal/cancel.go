package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// Cancel makes sure that no money ever moves for an order. It ends the open
// attempt, voids a hold, and bars the reference for good, even one that it has
// never seen. After a nil error, Pay and Authorize return [ErrCancelled].
//
// It fails with [ErrAlreadyPaid] if the order is paid, and with [ErrUnsettled]
// if it is being debited or cannot be blocked. Then call it again later:
// meanwhile [Journal.Run] does not send that attempt, but Pay would.
func (j *Journal) Cancel(ctx context.Context, reference string) error {
	if err := checkName("Reference", reference); err != nil {
		return unknown(&attempt{}, err)
	}
	o, started := order{Payments, reference}, time.Now()
	for range maxRounds {
		h, err := j.store.history(ctx, o)
		if err == nil {
			err = j.cancelStep(ctx, o, h, started)
		}
		if _, typed := errors.AsType[*payonce.Error](err); err == nil || typed {
			return err
		} else if !errors.Is(err, errLookAgain) {
			return unknown(&attempt{}, err)
		}
	}
	return unknown(&attempt{}, errRestless)
}

func (b *books) cancelStep(ctx context.Context, o order, h history, started time.Time) error {
	if h.last(isPaid) != nil || h.last(isDuplicate) != nil {
		return h.refuse(errors.New("this call cancels it: refund the payment instead"))
	}
	if h.last(isCancelled) != nil {
		return nil
	}
	current := h.last(isOpen)
	// Voiding a hold ends its capture too, so the provider decides between the two.
	a := h.last(isHeld)
	if a == nil {
		a = current
	}
	switch {
	case a == nil:
		if err := b.checkOwnReferences(ctx, o); err != nil {
			return err
		}
		return b.bar(ctx, o, h, slices.Clone(h))
	case a.state == untracked:
		return unsettled(a, a.err())
	case current != nil && current.leased():
		return wait(ctx, started, current)
	}
	r, err := b.routeOf(ctx, h, a)
	if err != nil {
		return unsettled(a, unknown(a, err))
	}
	h, f, err := b.work(ctx, h, h, a.number, task{route: r, verb: void, successorFollows: true})
	if err != nil {
		return err
	}
	switch a = h.at(a.number); {
	case f.letsRefusalStand(a):
		next := slices.Clone(h)
		next.letRefusalStand(next.at(a.number))
		return b.bar(ctx, o, h, next)
	case !a.state.open() && a.state != held:
		return errLookAgain
	case f.State == provider.Succeeded:
		return &payonce.Error{Intent: a.intent, PaymentID: f.PaymentID, Err: ErrAlreadyPaid}
	case f.err == nil:
		return unsettled(a, a.err())
	}
	return unsettled(a, f.err)
}

// bar adds the row that no attempt may follow.
func (b *books) bar(ctx context.Context, o order, stored, next history) error {
	next = next.with(attempt{order: o, kind: cancelKind, intent: payonce.NewIntent()})
	a := next.at(len(next))
	next.enter(a, cancelled)
	if len(next) > 1 {
		a.terms = next.at(len(next) - 1).terms
	}
	// Without a signature the shop itself has cancelled, and needs no report of it.
	a.reported = !a.sign(ctx)
	_, err := b.commit(ctx, stored, next, true)
	return err
}
