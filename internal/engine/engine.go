// Package engine sends one request until it has a verdict or time runs out. It
// owns the loop, the waits, pacing, the connection pool and the evidence of
// what may have run. It knows no provider: a [Step] brings the request, and the
// function that reads its replies.
package engine

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

// DefaultAttemptTimeout is the time for one request where nobody asks for another.
const DefaultAttemptTimeout = 10 * time.Second

// Engine is what the calls of one client or one transport share. Its fields
// must not change once it is in use.
type Engine struct {
	Base   http.RoundTripper
	Jar    http.CookieJar
	Policy Policy
	// AdvisedTimeout says that Policy.AttemptTimeout is a provider's advice, not the user's choice.
	AdvisedTimeout bool
	// MaxReply bounds a reply's body after decompression.
	MaxReply  int64
	Logger    *slog.Logger
	OnAttempt func(context.Context, Attempt)

	endpoints sync.Map // of endpointKey to *endpoint
}

// Policy is a payonce.RetryPolicy with its defaults filled in.
type Policy struct {
	MaxAttempts                                            int
	MaxElapsed, AttemptTimeout, InitialBackoff, MaxBackoff time.Duration
}

// Attempt has the fields of payonce.Attempt.
type Attempt struct {
	Operation, Reference string
	Number               int
	Key                  string
	StatusCode           int
	Err                  error
	Duration, Wait       time.Duration
	RequestID            string
}

// CloseIdleConnections closes the pooled connections that no call is using.
func (e *Engine) CloseIdleConnections() { (&http.Client{Transport: e.Base}).CloseIdleConnections() }
