package payonce

import (
	"context"
	"log/slog"
	"net/http"
	"time"
)

// engine is what the calls of one Client or one Transport share.
type engine struct {
	base   http.RoundTripper
	jar    http.CookieJar
	policy RetryPolicy
	// providersTimeout is whether policy.AttemptTimeout is a provider's advice, not the user's choice.
	providersTimeout bool
	retention        time.Duration
	// retentionSetting names the field that retention came from, for errors.
	retentionSetting string
	maxReply         int64
	logger           *slog.Logger
	onAttempt        func(context.Context, Attempt)
}

func (e *engine) closeIdleConnections() {
	(&http.Client{Transport: e.base}).CloseIdleConnections()
}
