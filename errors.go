package payonce

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/transport"
)

// Outcome says whether money moved.
type Outcome int

const (
	// Unknown means that money may or may not have moved. Keep the intent, and
	// send it again, look it up or resolve it. Never start a new one.
	Unknown Outcome = iota
	// Succeeded means that money moved, once.
	Succeeded
	// Declined means that the server tried and was refused. No money moved, and nobody can pay it any more.
	Declined
	// NotExecuted means that no money moved, and that no request sent so far can move any.
	NotExecuted
)

// String returns "unknown", "succeeded", "declined" or "not executed".
func (o Outcome) String() string {
	switch o {
	case Succeeded:
		return "succeeded"
	case Declined:
		return "declined"
	case NotExecuted:
		return "not executed"
	default:
		return "unknown"
	}
}

// Causes of an [Unknown] outcome that sending again will not clear. Test for them with [errors.Is].
var (
	// ErrPending means that the payment exists and waits: for the buyer (see
	// [ActionOf]), for a bank, or for the capture of a hold. Error.PaymentID names it.
	ErrPending = provider.ErrPending
	// ErrKeyReused means that the server knows the key from a different request.
	ErrKeyReused = provider.ErrKeyReused
	// ErrKeyExpired means that the intent was not sent, because the server may
	// have forgotten its key and would then charge again.
	ErrKeyExpired = provider.ErrKeyExpired
	// ErrUntracked means that money may have moved under the context from [Track]
	// without the intent's key, so sending again is not safe. The SDK went around
	// the transport, or made a write that the intent was not bound to.
	ErrUntracked = transport.ErrUntracked
)

// Error is the result of every call that did not move money for certain.
// Its text and fields never hold the API key, the payment method or a client secret.
type Error struct {
	// Outcome is what happened to the intent. It is never Succeeded.
	Outcome Outcome
	// Intent is the call's intent, to follow up with. It is zero if the call had none.
	Intent Intent
	// StatusCode, Code, Message and RequestID come from the last reply, if there was one.
	StatusCode               int
	Code, Message, RequestID string
	// PaymentID names the pending or declined payment, if the server gave it.
	PaymentID string
	// Attempts counts the requests tried, apart from the lookups made beside them.
	Attempts int
	// Err is the cause where a reply does not tell it: bad params, a network
	// failure, the context's error, or one of this package's Err values.
	Err error
	// MayHaveExecuted reports whether this call alone may have moved money,
	// whatever earlier calls with the same intent did.
	MayHaveExecuted bool

	// onlyRefused is the proof that MayHaveExecuted cannot give, since its zero value says the same.
	onlyRefused bool
}

// Error describes the outcome and its cause on one line.
func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("payonce: ")
	if e.Outcome == Unknown {
		b.WriteString("outcome ")
	}
	b.WriteString(e.Outcome.String())
	if e.StatusCode != 0 {
		fmt.Fprintf(&b, ": HTTP %d", e.StatusCode)
	}
	if e.Code != "" {
		fmt.Fprintf(&b, " %q", e.Code)
	}
	if e.Message != "" {
		fmt.Fprintf(&b, ": %q", e.Message)
	}
	if e.Err != nil {
		fmt.Fprintf(&b, ": %v", e.Err)
	}
	if !e.Intent.IsZero() {
		fmt.Fprintf(&b, " (key %s, attempts %d)", e.Intent.Key(), e.Attempts)
	}
	return b.String()
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// OutcomeOf returns [Succeeded] for nil, the outcome of the [*Error] that err
// wraps, or [Unknown] for any other error.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return Succeeded
	}
	if e, ok := errors.AsType[*Error](err); ok && e != nil {
		return e.Outcome
	}
	return Unknown
}

// IntentOf returns the intent of the [*Error] that err wraps, or the zero Intent.
func IntentOf(err error) Intent {
	if e, ok := errors.AsType[*Error](err); ok && e != nil {
		return e.Intent
	}
	return Intent{}
}

// Action is what the buyer must do for a pending payment to go on.
type Action struct {
	// ClientSecret is for Stripe's browser library. Whoever has it can pay, so
	// give it only to the buyer, and do not log or store it.
	ClientSecret string
	// URL is a page to send the buyer to, if there is one.
	URL string
	// Bank and Account say where to make a deposit.
	Bank, Account string
	// Due is when the buyer's time ends, if the provider says.
	Due time.Time
}

// ActionOf returns what the buyer must do, or nil if err does not wait for the buyer.
func ActionOf(err error) *Action {
	if action := provider.ActionOf(err); action != nil {
		return new(Action(*action))
	}
	return nil
}

// unsent reports a call that failed before it sent anything. An intent that
// the caller supplied may have been sent before, so its outcome stays Unknown.
func unsent(supplied Intent, cause error) *Error {
	if supplied.IsZero() {
		return &Error{Outcome: NotExecuted, Err: cause}
	}
	return &Error{Intent: supplied, Err: cause}
}
