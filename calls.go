package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/payonce/payonce/internal/provider"
)

// result is how a call of a Client ended, in the public types.
type result struct {
	provider.Result
	intent Intent
	left   bool   // a request that can move money left the machine
	err    *Error // nil if the call did what it was asked
}

// act is provider.Client's Look or Block.
type act func(ctx context.Context, operation string, r *provider.Request) provider.Ending

// send is the one path on which a Client moves money.
func (c *Client) send(ctx context.Context, supplied Intent, r *provider.Request) result {
	intent := supplied
	if r.Clean = supplied.IsZero(); r.Clean {
		intent = NewIntent()
	} else if err := checkKey(intent.id.Key); err != nil {
		return result{err: unsent(supplied, fmt.Errorf("Intent: %w", err))}
	}
	if intent.id.Kind != "" && intent.id.Kind != r.Kind {
		return result{err: unsent(supplied, fmt.Errorf("%w: it was made to %s, not to %s", ErrKeyReused, intent.id.Kind, r.Kind))}
	}
	r.Key, r.Created, r.Handle = intent.id.Key, intent.CreatedAt(), intent.id.Handle
	return c.sendRequest(ctx, r)
}

func (c *Client) sendRequest(ctx context.Context, r *provider.Request) result {
	ending := c.core.Send(ctx, r)
	res := conclude(r, &ending)
	if res.err != nil && res.err.Outcome == Unknown && !errors.Is(res.err, ErrPending) {
		ending.Call.Warn(res.intent.String(), res.err)
	}
	return res
}

// follow looks up or resolves an intent of the given kind.
func (c *Client) follow(ctx context.Context, do act, operation string, kind provider.Kind, intent Intent) result {
	if intent.IsZero() {
		return result{err: &Error{Err: errors.New("the intent is zero: pass the one that was sent, such as IntentOf(err)")}}
	}
	if known := intent.id.Kind; known == provider.Capture || known != "" && (known == provider.Refund) != (kind == provider.Refund) {
		return result{err: &Error{Intent: intent, Err: provider.WrongKind(known).Err}}
	}
	r := &provider.Request{Kind: cmp.Or(intent.id.Kind, kind), Key: intent.id.Key, Created: intent.CreatedAt(), Handle: intent.id.Handle}
	ending := do(ctx, operation, r)
	return conclude(r, &ending)
}

func (c *Client) byID(ctx context.Context, do act, operation, id string) result {
	r := &provider.Request{Kind: provider.Pay, PaymentID: strings.TrimSpace(id)}
	if err := checkRequired("the payment's id", r.PaymentID); err != nil {
		return result{err: &Error{Err: err}}
	}
	ending := do(ctx, operation, r)
	return conclude(r, &ending)
}

// conclude turns the state in which a call ended into its outcome.
func conclude(r *provider.Request, end *provider.Ending) result {
	res := result{Result: end.Result, left: end.Call.Left}
	if !r.ByID() {
		res.intent = Intent{provider.Intent{Key: r.Key, Created: r.Created.UnixNano()}}
		if end.Handle != "" {
			res.intent.id.Kind, res.intent.id.Handle = cmp.Or(end.Kind, r.Kind), end.Handle
		}
	}
	if end.State == provider.Succeeded || end.State == provider.Held && r.Kind == provider.Hold && r.Whole() {
		return res
	}
	e := &Error{
		Intent: res.intent, Attempts: end.Call.Attempts, PaymentID: end.PaymentID, Err: end.Err,
		StatusCode: end.StatusCode, Code: end.Code, Message: end.Message, RequestID: end.RequestID,
	}
	switch end.State {
	case provider.Declined:
		e.Outcome = Declined
	case provider.Dead:
		e.Outcome = NotExecuted
	case provider.Refused:
		if !end.Unchecked {
			e.Outcome = NotExecuted
		}
	case provider.Mismatch:
		switch {
		case r.Clean && !end.Call.Left && r.Kind != provider.Capture: // the payment method is another order's
			e.Outcome = NotExecuted
		case end.Err != nil:
			e.Err = fmt.Errorf("%w: %w", ErrKeyReused, end.Err)
		default:
			e.Err = ErrKeyReused
		}
	case provider.Absent, provider.Ready:
		if r.ByID() && end.State == provider.Ready {
			e.Err = end.Waits()
		} else {
			e.Code = cmp.Or(e.Code, provider.CodeKeyUnknown)
		}
	default:
		e.Err = cmp.Or(end.Waits(), end.Err)
	}
	if e.Outcome == Unknown {
		e.MayHaveExecuted = end.Call.Ran || end.Unchecked
	}
	e.onlyRefused = end.State == provider.Refused || end.State == provider.Unsure && r.Whole() && !e.MayHaveExecuted
	res.err = e
	return res
}

func (r result) payment() (*Payment, error) {
	if r.err != nil {
		return nil, r.err
	}
	return &Payment{
		ID: r.PaymentID, Amount: r.Amount, Currency: r.Currency, Status: r.State.String(), Reference: r.Reference,
		Metadata: r.Metadata, CreatedAt: r.CreatedAt, Intent: r.intent, Replayed: r.Replayed,
	}, nil
}

func (r result) refund() (*Refund, error) {
	if r.err != nil {
		return nil, r.err
	}
	return &Refund{
		ID: r.RefundID, PaymentID: r.PaymentID, Amount: r.Amount, Currency: r.Currency, Status: r.State.String(),
		Reference: r.Reference, CreatedAt: r.CreatedAt, Intent: r.intent, Replayed: r.Replayed,
	}, nil
}

// voided returns nil if nothing was or can be captured.
func (r result) voided() error {
	switch {
	case r.err == nil:
		return &Error{PaymentID: r.PaymentID, Err: errors.New("the payment has been captured: refund it instead")}
	case r.err.Outcome == Unknown:
		return r.err
	}
	return nil
}
