package payonce

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/transport"
)

// TransportConfig sets up [NewTransport]. Only Provider is required.
type TransportConfig struct {
	// Provider is the contract of the API that all requests go to.
	Provider Provider
	// Base sends each attempt. By default it is a large connection pool.
	Base http.RoundTripper
	// Retry, Logger and OnAttempt are as in [Config].
	Retry     RetryPolicy
	Logger    *slog.Logger
	OnAttempt func(context.Context, Attempt)
}

// NewTransport returns a RoundTripper that gives a provider's SDK, or plain
// net/http, the retries and outcomes of a [Client]. It is safe for concurrent use.
//
// A write that the provider deduplicates keeps its key or gets a new one, and
// is resent with it. A verdict, a pending result, or a refusal with no doubt
// before it reaches the caller untouched. Anything else is an [*Error] with the
// key. Use [Track] to choose the key and to learn the outcome. Such a write may
// have 32 MiB, and its reply 8 MiB. While one with neither a key nor Track is
// in doubt, an equal one is refused unsent, with the intent of the first.
//
// Other writes are sent once. Reads are retried, and large ones stream.
func NewTransport(cfg TransportConfig) (http.RoundTripper, error) {
	e := &engine.Engine{Base: cfg.Base, MaxReply: maxProviderReply, Logger: cfg.Logger, OnAttempt: forEngine(cfg.OnAttempt)}
	if err := cmp.Or(cfg.Provider.check(), cfg.Retry.configure(e, cfg.Provider)); err != nil {
		return nil, fmt.Errorf("payonce: TransportConfig.%w", err)
	}
	if e.Base == nil {
		e.Base = engine.NewPool(e.Policy.AttemptTimeout)
	}
	return &transport.Transport{Engine: e, Profile: cfg.Provider.forTransport(), Error: transportError}, nil
}

func transportError(f *transport.Failure) error {
	if f == nil {
		return nil
	}
	outcome := map[engine.Meaning]Outcome{engine.Declined: Declined, engine.NotExecuted: NotExecuted}[f.Verdict]
	return &Error{
		Outcome: outcome, Intent: Intent{f.Intent}, Attempts: f.Attempts, Err: f.Err,
		StatusCode: f.StatusCode, Code: f.Code, Message: f.Message, RequestID: f.RequestID, PaymentID: f.PaymentID,
		MayHaveExecuted: f.MayHaveExecuted, onlyRefused: f.OnlyRefused,
	}
}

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
	ctx, op := transport.Track(ctx, intent.id)
	return ctx, &Operation{op}
}

// Operation is the truth about one tracked write, by the provider's rules.
// The SDK's error is not: a decline may come as nil, or as the SDK's own type.
// Its methods are safe for concurrent use.
type Operation struct{ write *transport.Operation }

// Intent returns the operation's intent.
func (op *Operation) Intent() Intent { return Intent{op.write.Intent()} }

// Outcome returns the outcome of [Operation.Err]. It is [Unknown] before the
// write and while it runs.
func (op *Operation) Outcome() Outcome { return OutcomeOf(op.Err()) }

// Err returns nil if the write succeeded, and otherwise an [*Error] with its
// outcome. If the transport saw no such write, or another write under the
// context may have moved money, it is Unknown and matches [ErrUntracked].
func (op *Operation) Err() error { return transportError(op.write.Result()) }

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
