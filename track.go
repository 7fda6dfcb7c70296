package payonce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/writes"
)

var (
	errSecondWrite = errors.New("not sent: the context from Track belongs to a different write, " +
		"whose outcome is unknown; track only the payment, and give other writes another context")
	errTwoKeys = errors.New("not sent: the request has a key of its own, and Operation.Intent has already " +
		"handed out another; pass the one that counts to Track, or call Intent after the write")
)

type operationKey struct{}

// Track returns a context for one write through a transport from
// [NewTransport], and the Operation that tells its outcome. The intent's key
// replaces any that the SDK sets, and is not sent once the provider may have
// forgotten it. A zero intent means the key that the caller set on the request,
// or else a new one.
//
// The intent binds to the first write that the provider deduplicates, and to
// repeats of that write. No other request gets it. While that write's outcome
// is Unknown, a different one under the context is refused: following up the
// first would send the second again, under a new key.
func Track(ctx context.Context, intent Intent) (context.Context, *Operation) {
	op := &Operation{intent: intent, supplied: !intent.IsZero(), doubt: !intent.IsZero()}
	if !op.supplied {
		op.intent = NewIntent()
	}
	op.result = op.untracked()
	return context.WithValue(ctx, operationKey{}, op), op
}

// Operation is the truth about one tracked write, by the provider's rules.
// The SDK's error is not: a decline may come as nil, or as the SDK's own type.
// Its methods are safe for concurrent use.
type Operation struct {
	mu       sync.Mutex
	intent   Intent
	supplied bool // the intent was passed to Track
	shown    bool // Intent has returned it
	foreign  bool // it is the key that the caller set on the request
	first    *firstWrite
	running  int    // round trips in flight
	doubt    bool   // a request under the key may have run
	ran      bool   // one of this operation's own may have
	strayed  bool   // a write without the key may have moved money under the context
	result   *Error // nil once the write has succeeded
}

// firstWrite is what tells a repeat of the operation's write from another write.
type firstWrite struct {
	content   writes.Digest
	path, key string
}

// Intent returns the operation's intent.
func (op *Operation) Intent() Intent {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.shown = true
	return op.intent
}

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

// Wrap returns [Operation.Err] with the SDK's own error inside, where
// [errors.As] finds it. The SDK's text is left out, since it may hold a client
// secret. If the write succeeded, Wrap returns sdkErr.
func (op *Operation) Wrap(sdkErr error) error {
	err := op.Err()
	switch {
	case err == nil:
		return sdkErr
	case sdkErr == nil:
		return err
	}
	return &wrappedError{err, sdkErr}
}

type wrappedError struct{ shown, hidden error }

func (e *wrappedError) Error() string   { return e.shown.Error() }
func (e *wrappedError) Unwrap() []error { return []error{e.shown, e.hidden} }

func (op *Operation) untracked() *Error {
	return &Error{Intent: op.intent, Err: ErrUntracked, MayHaveExecuted: true}
}

// operationOf returns nil for a request that is not tracked. The transport's methods below accept that.
func operationOf(req *http.Request) *Operation {
	op, _ := req.Context().Value(operationKey{}).(*Operation)
	return op
}

// begin takes w for the operation's write if it is the first, or has the first's
// content or key. It returns an error if w must not be sent at all.
func (op *Operation) begin(w *writes.Write, profile *provider.Profile) (sending, *Error) {
	if op == nil {
		return sending{}, nil
	}
	this := firstWrite{w.Content(), w.Request.URL.Path, w.Key}
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.first == nil {
		if refusal := op.adoptKey(w.Key, profile); refusal != nil {
			op.result = refusal
			return sending{}, refusal
		}
		op.first = &this
	}
	switch first := op.first; {
	case this.content == first.content, this.key != "" && this.key == first.key && this.path == first.path:
		op.running++
		return sending{intent: op.intent, tracked: true, doubt: op.doubt || op.running > 1, ran: op.ran, foreign: op.foreign}, nil
	case op.outcome() == Unknown:
		return sending{}, &Error{Intent: op.intent, Err: errSecondWrite, MayHaveExecuted: op.ran}
	}
	op.strayed = true
	return sending{}, nil
}

// adoptKey makes a key that the caller set on the request the intent, if Track
// got none. It may be all that ties two deliveries of a job together. A key that
// the SDK has made since Track was called ties nothing.
func (op *Operation) adoptKey(key string, profile *provider.Profile) *Error {
	switch {
	case op.supplied, key == "", key == op.intent.key,
		profile.KeyTime != nil && !profile.KeyTime(key).Before(op.intent.CreatedAt()) && time.Until(profile.KeyTime(key)) <= 0:
		return nil
	case op.shown:
		return &Error{Intent: op.intent, Err: errTwoKeys}
	}
	op.intent.key, op.foreign = key, true
	return nil
}

// end notes how a round trip ended. It puts e in doubt if another round trip may have run.
func (op *Operation) end(m engine.Meaning, e *Error) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.running--
	if !m.Verdict() {
		if op.running > 0 || op.doubt {
			e.Outcome = Unknown
		}
		op.ran = op.ran || e.MayHaveExecuted
		e.MayHaveExecuted, e.onlyRefused = op.ran, e.onlyRefused && !op.ran && op.running == 0
	}
	op.doubt = op.doubt || m.Verdict() || op.ran
	// Only success is for good: some providers run a declined key again.
	if op.result != nil {
		op.result = e
	}
}

// sawPreparation notes a request for a token, or a failed read. An SDK whose
// last such request failed has not reached the payment.
func (op *Operation) sawPreparation(succeeded bool) {
	if op == nil {
		return
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	switch {
	case op.first != nil:
	case succeeded:
		op.result = op.untracked()
	default:
		op.result = &Error{Intent: op.intent, Err: errors.New("a read or a request for a token failed before the write"), onlyRefused: true}
	}
}

func (op *Operation) sawUnkeyedWrite() {
	if op != nil {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.strayed = true
	}
}
