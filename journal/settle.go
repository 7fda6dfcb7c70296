package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/journal/internal/desk"
)

var errBusy = errors.New("a call is working on it")

// Settle records what a person has found out about an entry from
// [Journal.Unsettled], [Journal.Get] or [Journal.List]. The result is what
// [Entry.Result] would hold: required for Succeeded, and otherwise nil. The shop
// is told as of any other result.
//
// A success is recorded even over a failure, unless the provider contradicts it. Before it records a failure, Settle
// blocks the attempt where the provider can, and fails if that shows it to be
// paid or still payable, or if a call is working on it. Otherwise the outcome is
// taken on trust: calling a charged attempt NotExecuted lets the order be charged again.
func (j *Journal) Settle(ctx context.Context, entry Entry, outcome payonce.Outcome, result any) error {
	if err := j.settle(ctx, entry, outcome, result); err != nil {
		return fmt.Errorf("journal: settling %s %q: %w", entry.Operation, entry.Reference, err)
	}
	return nil
}

func (b *books) settle(ctx context.Context, entry Entry, outcome payonce.Outcome, result any) error {
	verdict, ok := map[payonce.Outcome]provider.State{
		payonce.Succeeded: provider.Succeeded, payonce.Declined: provider.Declined, payonce.NotExecuted: provider.Dead,
	}[outcome]
	if !ok {
		return errors.New("the outcome must be Succeeded, Declined or NotExecuted")
	}
	if (outcome == payonce.Succeeded) != (result != nil) {
		return errors.New("a result goes with Succeeded, and with no other outcome")
	}
	o := order{entry.Operation, entry.Reference}
	if !o.builtIn() && b.operation(o.operation) == nil {
		return errors.New("this journal does not have that operation")
	}
	h, err := b.store.history(ctx, o)
	if err != nil {
		return err
	}
	a := h.last(func(a *attempt) bool { return a.intent.Key() == entry.Intent.Key() })
	if a == nil {
		return errors.New("no attempt has that intent")
	}
	f := finding{Result: provider.Result{State: verdict}, value: result, err: &payonce.Error{Message: "settled by hand"}}
	var blocked bool
	if outcome == payonce.Succeeded {
		err = b.accept(a, result)
		if p, ok := result.(*payonce.Payment); err == nil && ok {
			if a.kind == provider.Hold && p.Status == string(held) {
				f.State = provider.Held
			}
			err = b.checkPayment(ctx, h, a, p.ID, f.State)
		}
	} else {
		blocked, err = b.blockToSettle(ctx, h, a, outcome)
	}
	if err != nil {
		return err
	}
	var written attempt
	_, err = b.change(ctx, o, nil, true, func(order *history) error {
		h := *order
		a := h.at(a.number)
		before := a.state
		switch {
		case before == written.state && a.changedAt == written.changedAt:
			return nil // the write went through, although its reply did not say so
		case blocked && before.failed():
			a.tellAt = min(a.tellAt, now())
		case result == nil && a.leased():
			return errBusy
		default:
			if err := h.record(a, f); err != nil {
				return err
			}
			if a.state == before {
				return fmt.Errorf("it is already settled: %v", a.publicState())
			}
			a.Watched, a.leaseUntil = result == nil, 0
			b.schedule(a, true)
		}
		a.sign(ctx)
		written = *a
		return nil
	})
	return err
}

// blockToSettle keeps a person from calling failed what the provider knows to
// be paid or payable. It reports whether the provider has ended the attempt.
func (b *books) blockToSettle(ctx context.Context, h history, a *attempt, outcome payonce.Outcome) (blocked bool, _ error) {
	switch {
	case !a.state.open():
		return false, fmt.Errorf("it is already settled: %v", a.publicState())
	case a.leased():
		return false, errBusy
	}
	pending := a.state.oneOf(waiting, running)
	r, err := b.routeOf(ctx, h, a)
	if err != nil || !r.can(end) || a.state == untracked {
		if pending && outcome == payonce.Declined {
			return false, errors.New("it is pending, and a declined try does not end it: cancel it at the provider, then settle it as NotExecuted")
		}
		return false, nil
	}
	h, f, err := b.work(ctx, h, h, a.number, task{route: r, verb: end, limit: sideLimit, successorFollows: true})
	if errors.Is(err, errLookAgain) {
		return false, errBusy
	} else if err != nil {
		return false, err
	}
	switch a = h.at(a.number); {
	case a.state.failed():
		return true, nil
	case !a.state.open():
		return false, fmt.Errorf("the provider has settled it: %v", a.publicState())
	case a.state.oneOf(waiting, running), f.State == provider.Ready, f.State == provider.Failed:
		return false, fmt.Errorf("it can still be paid, and could not be blocked: %w", cmp.Or(f.err, a.err()))
	}
	return false, nil
}

// checkPayment refuses a payment that a person names, if its provider shows it
// to be in another state or another order's. What cannot be read is taken on trust.
func (b *books) checkPayment(ctx context.Context, h history, a *attempt, id string, claimed provider.State) error {
	if stripeSecret.MatchString(id) {
		return errors.New("that is a client secret, not a payment's id")
	}
	if a.provider == "" || a.provider == ownContract {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sideLimit)
	defer cancel()
	var found backend.Report
	if acc, err := b.accountOf(ctx, h, a); err == nil {
		found = acc.Look(ctx, provider.Request{Kind: provider.Pay, PaymentID: id})
	}
	switch terms := paymentTerms(found.Amount, found.Currency); {
	case found.State == provider.Unsure, found.State == provider.Absent:
		return nil
	case terms != a.terms || cmp.Or(found.Reference, a.reference) != a.reference:
		return fmt.Errorf("the provider has that payment as %s for %q", terms, found.Reference)
	case found.State != claimed && found.State != provider.Dead: // a charge may outlive its cancelled payment
		return fmt.Errorf("the provider shows that payment as %v", found.State)
	}
	return nil
}

// accept checks a result that a person supplies.
func (b *books) accept(a *attempt, result any) error {
	if !a.builtIn() {
		return b.operation(a.operation).accept(result)
	}
	if a.operation == Refunds {
		request, err := decode[clientRequest](a.request)
		if r, _ := result.(*payonce.Refund); err == nil && (r == nil || r.ID == "" || r.Amount != a.amount ||
			r.PaymentID != request.PaymentID || cmp.Or(r.Reference, a.reference) != a.reference) {
			err = fmt.Errorf("the result must be a *payonce.Refund with an ID, for %s and this reference", a.terms)
		}
		return err
	}
	if p, _ := result.(*payonce.Payment); p == nil || p.ID == "" || paymentTerms(p.Amount, p.Currency) != a.terms ||
		cmp.Or(p.Reference, a.reference) != a.reference {
		return fmt.Errorf("the result must be a *payonce.Payment with an ID, for %s and this reference", a.terms)
	}
	return nil
}

// sign records who is acting by hand, and reports whether anybody is.
func (a *attempt) sign(ctx context.Context) bool {
	s := desk.SignatureOf(ctx)
	a.settledBy, a.reason = clip(s.Operator, maxNameBytes), clip(s.Reason, 1000)
	return s != desk.Signature{}
}
