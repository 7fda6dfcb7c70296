package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// ErrUntracked is payonce.ErrUntracked.
var ErrUntracked = errors.New("the payment did not go through the transport as the one write of the tracked context")

var (
	errSecondWrite = errors.New("not sent: the context from Track belongs to a different write, " +
		"whose outcome is unknown; track only the payment, and give other writes another context")
	errTwoKeys = errors.New("not sent: the request has a key of its own, and Operation.Intent has already " +
		"handed out another; pass the one that counts to Track, or call Intent after the write")
)

type operationKey struct{}

// Track is payonce.Track.
func Track(ctx context.Context, intent provider.Intent) (context.Context, *Operation) {
	supplied := intent.Key != ""
	if !supplied {
		intent = provider.NewIntent()
	}
	op := &Operation{intent: intent, supplied: supplied, doubt: supplied}
	op.result = op.untracked()
	return context.WithValue(ctx, operationKey{}, op), op
}

// Operation is what is known of one tracked write. It is safe for concurrent use.
type Operation struct {
	mu       sync.Mutex
	intent   provider.Intent
	supplied bool // the intent was passed to Track
	shown    bool // Intent has returned it
	foreign  bool // it is the key that the caller set on the request
	first    *firstWrite
	running  int      // round trips in flight
	doubt    bool     // a request under the key may have run
	ran      bool     // one of this operation's own may have
	strayed  bool     // a write without the key may have moved money under the context
	result   *Failure // nil once the write has succeeded
}

// firstWrite is what tells a repeat of the operation's write from another write.
type firstWrite struct {
	content   digest
	path, key string
}

// Intent returns the operation's intent.
func (op *Operation) Intent() provider.Intent {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.shown = true
	return op.intent
}

// Result returns nil if the write succeeded, and otherwise where it stands.
func (op *Operation) Result() *Failure {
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
		return &Failure{Intent: op.intent, Err: errors.New("the write is still running"), MayHaveExecuted: true}
	}
	return op.result
}

func (op *Operation) untracked() *Failure {
	return &Failure{Intent: op.intent, Err: ErrUntracked, MayHaveExecuted: true}
}

// operationOf returns nil for a request that is not tracked. The transport's methods below accept that.
func operationOf(req *http.Request) *Operation {
	op, _ := req.Context().Value(operationKey{}).(*Operation)
	return op
}

// begin takes w for the operation's write if it is the first, or has the first's
// content or key. It returns an error if w must not be sent at all.
func (op *Operation) begin(w *write, profile *provider.Profile) (sending, *Failure) {
	if op == nil {
		return sending{}, nil
	}
	this := firstWrite{w.content(), w.Request.URL.Path, w.Key}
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
	case op.result != nil && (op.running > 0 || op.result.Verdict == engine.Doubt):
		return sending{}, &Failure{Intent: op.intent, Err: errSecondWrite, MayHaveExecuted: op.ran}
	}
	op.strayed = true
	return sending{}, nil
}

// adoptKey makes a key that the caller set on the request the intent, if Track
// got none. It may be all that ties two deliveries of a job together. A key that
// the SDK has made since Track was called ties nothing.
func (op *Operation) adoptKey(key string, profile *provider.Profile) *Failure {
	switch {
	case op.supplied, key == "", key == op.intent.Key,
		profile.KeyTime != nil && !profile.KeyTime(key).Before(op.intent.Time()) && time.Until(profile.KeyTime(key)) <= 0:
		return nil
	case op.shown:
		return &Failure{Intent: op.intent, Err: errTwoKeys}
	}
	op.intent.Key, op.foreign = key, true
	return nil
}

// end notes how a round trip ended. It puts e in doubt if another round trip may have run.
func (op *Operation) end(m engine.Meaning, e *Failure) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.running--
	if !m.Verdict() {
		if op.running > 0 || op.doubt {
			e.Verdict = engine.Doubt
		}
		op.ran = op.ran || e.MayHaveExecuted
		e.MayHaveExecuted, e.OnlyRefused = op.ran, e.OnlyRefused && !op.ran && op.running == 0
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
		op.result = &Failure{Intent: op.intent, Err: errors.New("a read or a request for a token failed before the write"), OnlyRefused: true}
	}
}

func (op *Operation) sawUnkeyedWrite() {
	if op != nil {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.strayed = true
	}
}
