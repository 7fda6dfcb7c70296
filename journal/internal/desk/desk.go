// Package desk gives the console what it needs of a journal beyond the public
// methods. Package journal fills in Of, since it imports this one.
package desk

import (
	"context"
	"time"

	"github.com/payonce/payonce"
)

// Desk is a journal as an operator uses it.
type Desk interface {
	// Totals counts the attempts created since a time, by their journal.State.
	Totals(ctx context.Context, since time.Time) (map[string]int, error)
	// Check reads the provider about an order and records what it says. It
	// never sends or blocks. An error says why nothing was learnt.
	Check(ctx context.Context, operation, reference string) error
	// Settle is Journal.Settle for the attempt with this number. Succeeded needs
	// the provider's id of the payment or refund, or a registered operation's
	// result as JSON or a bare string.
	Settle(ctx context.Context, operation, reference string, attempt int, outcome payonce.Outcome, id string) error
}

// Of returns the desk of a *journal.Journal.
var Of func(journal any) Desk

// Signature says who acted by hand, and why.
type Signature struct{ Operator, Reason string }

type signatureKey struct{}

// Signed returns a context under which settling and cancelling record who did it and why.
func Signed(ctx context.Context, operator, reason string) context.Context {
	return context.WithValue(ctx, signatureKey{}, Signature{operator, reason})
}

// SignatureOf returns what [Signed] put in ctx, or the zero Signature.
func SignatureOf(ctx context.Context) Signature {
	s, _ := ctx.Value(signatureKey{}).(Signature)
	return s
}
