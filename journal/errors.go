package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce"
)

// err returns the error of an attempt that has not succeeded.
func (a *attempt) err() *payonce.Error {
	f := a.failure
	e := &payonce.Error{Outcome: a.outcome(), Intent: a.intent,
		StatusCode: f.StatusCode, Code: f.Code, Message: f.Message, PaymentID: f.PaymentID}
	switch {
	case a.state == untracked:
		e.Err = payonce.ErrUntracked
	case a.state == cancelled:
		e.Err = ErrCancelled
	case a.state.oneOf(duplicate, captured):
		return &payonce.Error{Intent: a.intent, PaymentID: a.paymentID, Err: ErrAlreadyPaid}
	case a.state == held:
		return &payonce.Error{Intent: a.intent, PaymentID: a.paymentID,
			Err: worded{"the money is held until it is captured or the order is cancelled", payonce.ErrPending}}
	case a.state == waiting:
		e.PaymentID, e.Err = a.paymentID, worded{"the payment waits for the buyer", payonce.ErrPending}
	case a.state == running:
		e.PaymentID, e.Err = a.paymentID, worded{"it waits for the provider or a bank", payonce.ErrPending}
	case f.Cause != "":
		e.Err = errors.New(f.Cause)
	case a.state.oneOf(abandoned, reversed) && f.StatusCode/100 == 2 && f.Code == "" && f.Message == "":
		e.StatusCode, e.Err = 0, errors.New("it was cancelled at the provider, or has lapsed")
	case f == failure{}:
		e.Err = errors.New("no reply was recorded")
	}
	return e
}

// worded gives an error other words, and leaves it reachable by errors.Is and errors.As.
type worded struct {
	text string
	err  error
}

func (w worded) Error() string { return w.text }
func (w worded) Unwrap() error { return w.err }

// refuse is history.refuse for a caller that has not read the order.
func (c *call) refuse(ctx context.Context, invalid error) error {
	h, err := c.store.history(ctx, c.wanted.order)
	if err != nil {
		return unknown(&attempt{}, fmt.Errorf("%w; %w", invalid, err))
	}
	return h.refuse(invalid)
}

// refuse returns the error for a request that is not sent, whose outcome still
// depends on what earlier calls did for the order.
func (h history) refuse(cause error) *payonce.Error {
	if paid := h.last(func(a *attempt) bool { return isPaid(a) || isDuplicate(a) }); paid != nil {
		e := unknown(paid, fmt.Errorf("%w (%s), but %w", ErrAlreadyPaid, paid.terms, cause))
		e.PaymentID = paid.paymentID
		return e
	}
	if current := h.last(func(a *attempt) bool { return isOpen(a) && a.outcome() == payonce.Unknown || isHeld(a) }); current != nil {
		return unknown(current, cause)
	}
	return &payonce.Error{Outcome: payonce.NotExecuted, Err: cause}
}

func unknown(a *attempt, cause error) *payonce.Error {
	return &payonce.Error{Outcome: payonce.Unknown, Intent: a.intent, Err: cause}
}

// unsettled says that a, whose latest error is e, kept a call from sending.
func unsettled(a *attempt, e *payonce.Error) *payonce.Error {
	blocked := &payonce.Error{Intent: a.intent, StatusCode: e.StatusCode, Code: e.Code, Message: e.Message,
		RequestID: e.RequestID, PaymentID: e.PaymentID, Err: ErrUnsettled}
	switch {
	case errors.Is(e, payonce.ErrPending):
		// The action is left out: it is for another request than the caller's.
		blocked.Err = fmt.Errorf("%w: %w", ErrUnsettled, worded{e.Err.Error(), payonce.ErrPending})
	case e.Err != nil:
		blocked.Err = fmt.Errorf("%w: %w", ErrUnsettled, e.Err)
	}
	return blocked
}
