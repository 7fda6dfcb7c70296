package provider

import (
	"errors"
	"fmt"
)

// ErrPending is payonce.ErrPending.
var ErrPending = errors.New("pending")

// ActionOf returns the action inside an error from [Result.Waits], or nil.
func ActionOf(err error) *Action {
	if p, ok := errors.AsType[*pendingError](err); ok {
		return p.action
	}
	return nil
}

// pendingError is the cause of a pending result. It keeps the action out of the error's text and fields.
type pendingError struct {
	waitsFor string
	action   *Action
}

func (p *pendingError) Error() string { return "pending: it waits for " + p.waitsFor }

func (p *pendingError) Unwrap() error { return ErrPending }

// Waits returns the cause for a result that waits for somebody, or else nil.
func (res *Result) Waits() error {
	p := &pendingError{action: res.Action}
	switch {
	case res.State == Held:
		p.waitsFor = "the held money to be captured or voided"
	case res.State == Running:
		p.waitsFor = "the provider or a bank"
	case res.State == Ready:
		p.waitsFor = "somebody to confirm it"
	case res.State == Failed:
		p.waitsFor = "another try by the buyer, or to be resolved"
	case res.State == Waiting && res.Action != nil && res.Action.Account != "":
		p.waitsFor = "the buyer's deposit"
	case res.State == Waiting:
		p.waitsFor = "the buyer to confirm it"
	default:
		return nil
	}
	if res.Err != nil {
		return fmt.Errorf("%w: %w", p, res.Err)
	}
	return p
}
