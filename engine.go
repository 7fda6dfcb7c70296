package payonce

import (
	"context"
	"log/slog"
	"net"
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

// newPool returns the connection pool used when the caller brings none.
func newPool(attemptTimeout time.Duration) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: attemptTimeout}).DialContext,
		TLSHandshakeTimeout: attemptTimeout,
		ForceAttemptHTTP2:   true,
		// net/http keeps 2, so every burst would pay for new handshakes.
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		// A dead HTTP/2 connection must be noticed within one attempt, or it swallows the next too.
		HTTP2: &http.HTTP2Config{SendPingTimeout: attemptTimeout * 2 / 5, PingTimeout: attemptTimeout * 2 / 5},
	}
}

func (e *engine) closeIdleConnections() {
	(&http.Client{Transport: e.base}).CloseIdleConnections()
}
