package payonce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
)

var errSecondWrite = errors.New("not sent: the context from Track belongs to a different write, " +
	"whose outcome is unknown; track only the payment, and give other writes another context")

type operationKey struct{}

// Track returns a context for one write through a transport from
// [NewTransport], and the Operation that tells its outcome. The intent's key
// replaces any that the SDK sets, and is not sent once the provider may have
// forgotten it. A zero intent means a new one.
//
// The intent binds to the first write that the provider deduplicates, and to
// repeats of that write. No other request gets it. While that write's outcome
// is Unknown, a different one under the context is refused: following up the
// first would send the second again, under a new key.
func Track(ctx context.Context, intent Intent) (context.Context, *Operation) {
	op := &Operation{intent: intent, doubt: !intent.IsZero()}
	if intent.IsZero() {
		op.intent = NewIntent()
	}
	op.result = op.untracked()
	return context.WithValue(ctx, operationKey{}, op), op
}

// Operation is the truth about one tracked write, by the provider's rules.
// The SDK's error is not: a decline may come as nil, or as the SDK's own type.
// Its methods are safe for concurrent use.
type Operation struct {
	intent Intent

	mu      sync.Mutex
	bound   bool
	content digest // content, path and ownKey are those of the first write
	path    string
	ownKey  string
	running int    // round trips in flight
	doubt   bool   // a request under the key may have run
	ran     bool   // one of this operation's own may have
	strayed bool   // a write without the key may have moved money under the context
	result  *Error // nil once the write has succeeded
}

// Intent returns the operation's intent.
func (op *Operation) Intent() Intent { return op.intent }

// Outcome returns the outcome of the write so far. It is [Unknown] before the
// write and while it runs.
func (op *Operation) Outcome() Outcome {
	op.mu.Lock()
	defer op.mu.Unlock()
	return op.outcome()
}

func (op *Operation) outcome() Outcome {
	switch {
	case op.result == nil:
		return Succeeded
	case op.running > 0:
		return Unknown
	}
	return op.result.Outcome
}

// Err returns nil if the write succeeded, and otherwise an [*Error] with its
// outcome. If the transport saw no such write, or another write under the
// context may have moved money, it is Unknown and matches [ErrUntracked].
func (op *Operation) Err() error {
	op.mu.Lock()
	defer op.mu.Unlock()
	switch {
	case op.result == nil:
		return nil
	case op.strayed:
		e := op.untracked()
		e.Err = fmt.Errorf("%w: another write was sent under it", ErrUntracked)
		return e
	case op.running > 0:
		return &Error{Intent: op.intent, Err: errors.New("the write is still running"), MayHaveExecuted: true}
	}
	return op.result
}

func (op *Operation) untracked() *Error {
	return &Error{Intent: op.intent, Err: ErrUntracked, MayHaveExecuted: true}
}

func operationOf(req *http.Request) *Operation {
	op, _ := req.Context().Value(operationKey{}).(*Operation)
	return op
}

// bind reports whether w is the operation's write: the first, or one with the
// same content or own key. It returns an error if w must not be sent at all.
func (op *Operation) bind(w *write) (bool, *Error) {
	content := w.digest(w.body)
	op.mu.Lock()
	defer op.mu.Unlock()
	if !op.bound {
		op.bound, op.content, op.path, op.ownKey = true, content, w.req.URL.Path, w.ownKey
	}
	switch {
	case content == op.content || w.ownKey != "" && w.ownKey == op.ownKey && w.req.URL.Path == op.path:
		return true, nil
	case op.outcome() == Unknown:
		return false, &Error{Intent: op.intent, Err: errSecondWrite}
	}
	op.strayed = true
	return false, nil
}

func (op *Operation) begin(*write) (Intent, bool) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.running++
	return op.intent, op.doubt || op.running > 1
}

func (op *Operation) end(_ *write, _ Intent, m Meaning, e *Error) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.running--
	verdict := m.verdict() != Unknown
	if !verdict {
		if op.doubt || op.running > 0 {
			e.Outcome = Unknown
		}
		op.ran = op.ran || e.MayHaveExecuted
		e.MayHaveExecuted = op.ran
	}
	op.doubt = op.doubt || verdict || e.Outcome == Unknown
	// Only success is for good: some providers run a declined key again.
	if op.result != nil {
		op.result = e
	}
}

// sawUnkeyed notes a write without a key. An SDK that could not get its token
// has not reached the payment.
func (op *Operation) sawUnkeyed(token, failed bool) {
	op.mu.Lock()
	defer op.mu.Unlock()
	switch {
	case !token:
		op.strayed = true
	case op.bound:
	case failed:
		op.result = &Error{Intent: op.intent, Err: errors.New("the SDK's request for a token failed")}
	default:
		op.result = op.untracked()
	}
}
