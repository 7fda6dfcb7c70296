package payonce

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/engine"
)

// RetryPolicy bounds one call. A zero field takes its default, or the
// [Provider]'s. Durations run from 1 ms to 24 h.
type RetryPolicy struct {
	// MaxAttempts limits how often a call sends each of its requests; 1 turns
	// resending off. By default only time limits them.
	MaxAttempts int
	// MaxElapsed limits the whole call, as does the context's deadline. The
	// default, 25 s, stays inside the 30 s processing lock of common servers.
	MaxElapsed time.Duration
	// AttemptTimeout limits one request, to the end of its reply. The default is 10 s.
	AttemptTimeout time.Duration
	// InitialBackoff is the mean first wait. The default is 50 ms. Waits double
	// after failures, and grow gently while the server says "processing".
	InitialBackoff time.Duration
	// MaxBackoff caps a wait, jitter included, unless Retry-After asks for more.
	// The default is 2 s.
	MaxBackoff time.Duration
}

// Attempt describes one request of a call, after its reply or failure.
type Attempt struct {
	// Operation is the call: "pay", "hold", "capture", "void", "refund", "get",
	// "lookup", "resolve" or "account", and "write" or "read" through a transport.
	Operation string
	// Reference is the order's, if the call knows it.
	Reference string
	// Number counts from 1.
	Number int
	// Key is the intent's idempotency key, if the call has one.
	Key string
	// StatusCode is 0 if no reply came.
	StatusCode int
	// Err says why no reply came, or why the reply could not be used.
	Err error
	// Duration is how long the request took, to the end of its reply.
	Duration time.Duration
	// Wait is the pause before the next attempt, and 0 if none is planned.
	Wait time.Duration
	// RequestID is the server's name for the request, if it gave one.
	RequestID string
}

// Bulk returns a context for calls that nobody is waiting for, such as a run of
// renewals. Under a rate limit they yield to the client's other calls.
func Bulk(ctx context.Context) context.Context { return engine.Bulk(ctx) }

const (
	minSetting = time.Millisecond
	maxSetting = 24 * time.Hour
)

// configure gives e the policy, with the defaults of provider or else our own.
func (p RetryPolicy) configure(e *engine.Engine, provider Provider) error {
	e.AdvisedTimeout = p.AttemptTimeout == 0
	p.AttemptTimeout, p.MaxElapsed = cmp.Or(p.AttemptTimeout, provider.AttemptTimeout), cmp.Or(p.MaxElapsed, provider.MaxElapsed)
	p, err := p.withDefaults()
	e.Policy = engine.Policy(p)
	return err
}

func forEngine(onAttempt func(context.Context, Attempt)) func(context.Context, engine.Attempt) {
	if onAttempt == nil {
		return nil
	}
	return func(ctx context.Context, a engine.Attempt) { onAttempt(ctx, Attempt(a)) }
}

func (p RetryPolicy) withDefaults() (RetryPolicy, error) {
	if p.MaxAttempts < 0 {
		return p, fmt.Errorf("Retry.MaxAttempts must not be negative, but is %d", p.MaxAttempts)
	}
	p.MaxElapsed = cmp.Or(p.MaxElapsed, 25*time.Second)
	p.AttemptTimeout = cmp.Or(p.AttemptTimeout, engine.DefaultAttemptTimeout)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(2*time.Second, min(p.InitialBackoff, maxSetting)))
	p.InitialBackoff = cmp.Or(p.InitialBackoff, min(50*time.Millisecond, p.MaxBackoff))
	for _, field := range []struct {
		name  string
		value time.Duration
	}{
		{"Retry.MaxElapsed", p.MaxElapsed}, {"Retry.AttemptTimeout", p.AttemptTimeout},
		{"Retry.MaxBackoff", p.MaxBackoff}, {"Retry.InitialBackoff", p.InitialBackoff},
	} {
		if field.value < minSetting || field.value > maxSetting {
			return p, fmt.Errorf("%s must be from 1ms to 24h, not %v", field.name, field.value)
		}
	}
	if p.InitialBackoff > p.MaxBackoff {
		return p, fmt.Errorf("Retry.InitialBackoff (%v) must not exceed Retry.MaxBackoff (%v)", p.InitialBackoff, p.MaxBackoff)
	}
	return p, nil
}
