package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/journal/internal/desk"
)

func init() { desk.Of = func(j any) desk.Desk { return operator{j.(*Journal).books} } }

// operator is the journal as the console uses it.
type operator struct{ *books }

func (o operator) Totals(ctx context.Context, since time.Time) (map[string]int, error) {
	count := func(operation string, in state) (n int, err error) {
		c := o.store.selecting(operation, in).and(where("created_at >= ?", max(since.UnixMilli(), 1)))
		if err := o.store.row(ctx, "SELECT COUNT(*) FROM payonce_journal WHERE "+c.sql, c.args, &n); err != nil {
			return 0, fmt.Errorf("journal: reading the journal: %w", err)
		}
		return n, nil
	}
	refunded, err := count(Refunds, succeeded)
	if err != nil {
		return nil, err
	}
	totals := map[string]int{string(Refunded): refunded, string(Paid): -refunded}
	// One count for each state reads only that part of the index.
	for stored, public := range publicStates {
		n, err := count("", stored)
		if err != nil {
			return nil, err
		}
		totals[string(public)] += n
	}
	return totals, nil
}

// attempts returns an order that exists.
func (o operator) attempts(ctx context.Context, operation, reference string) (history, error) {
	if checkName("", operation) != nil || checkName("", reference) != nil {
		return nil, ErrNotFound
	}
	h, err := o.store.history(ctx, order{operation, reference})
	if err == nil && len(h) == 0 {
		err = ErrNotFound
	}
	return h, err
}

func (o operator) Check(ctx context.Context, operation, reference string) error {
	h, err := o.attempts(ctx, operation, reference)
	var first error
	deadline := time.Now().Add(2 * sideLimit)
	for number := len(h); number > 0 && err == nil && time.Now().Before(deadline); number-- {
		// Our own contract never goes back on a result, and forgets its key.
		if a := h.at(number); a.readable() && (a.state.open() || a.provider != ownContract || a.Watched) {
			failed := o.lookNow(ctx, h, a, sideLimit)
			if errors.Is(failed, errLookAgain) {
				failed = errBusy
			}
			first = cmp.Or(first, failed)
			h, err = o.attempts(ctx, operation, reference)
		}
	}
	return cmp.Or(err, first)
}

func (o operator) Settle(ctx context.Context, operation, reference string, number int, outcome payonce.Outcome, id string) error {
	h, err := o.attempts(ctx, operation, reference)
	if err != nil {
		return err
	}
	if number < 1 || number > len(h) {
		return fmt.Errorf("the order has no attempt %d", number)
	}
	a := h.at(number)
	var result any
	if outcome == payonce.Succeeded {
		if result, err = o.resultWithID(a, strings.TrimSpace(id)); err != nil {
			return err
		}
	}
	return o.settle(ctx, Entry{Operation: operation, Reference: reference, Intent: a.intent}, outcome, result)
}

// resultWithID returns the result of a that an operator has named.
func (o operator) resultWithID(a *attempt, id string) (any, error) {
	switch op := o.operation(a.operation); {
	case id == "":
		return nil, errors.New("a success needs the provider's id")
	case a.operation == Refunds:
		return &payonce.Refund{ID: id, PaymentID: a.paymentID, Amount: a.amount, Currency: a.currency,
			Status: string(succeeded), Reference: a.reference, Intent: a.intent}, nil
	case a.operation == Payments:
		status := succeeded
		if a.kind == provider.Hold && a.state != held {
			status = held
		}
		return &payonce.Payment{ID: id, Amount: a.amount, Currency: a.currency, Status: string(status),
			Reference: a.reference, Intent: a.intent}, nil
	case op == nil:
		return nil, errors.New("this journal does not have that operation")
	default:
		if result, err := op.decode(encode(id)); err == nil {
			return result, nil
		}
		return op.decode(id)
	}
}
