// Package payonce takes a payment in one call, and never charges twice.
//
// Each payment is an [Intent] with one idempotency key. A [Client] sends the
// same key and bytes until the server gives a verdict or time runs out, and
// then says whether money moved: see [OutcomeOf]. [NewTransport] puts the same
// loop under another provider's SDK.
//
// A key protects one intent. To protect an order across double clicks, crashes
// and replicas, use package journal.
package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// Config sets up a [Client]. Only BaseURL and APIKey are required.
type Config struct {
	// BaseURL is where the API lives. It may have a path prefix.
	BaseURL string
	// APIKey is sent as a bearer token.
	APIKey string
	// AllowInsecureHTTP lets the API key travel over plain http beyond loopback.
	AllowInsecureHTTP bool
	// HTTPClient lends its Transport and Jar, and its Timeout caps each attempt.
	// It is never changed, and redirects are never followed. By default the
	// client has a large connection pool of its own.
	HTTPClient *http.Client
	// Retry bounds each call.
	Retry RetryPolicy
	// KeyRetention is how long the server is sure to keep a key. An intent in or
	// past the last tenth of it is sent only if the lookup has never seen it.
	// The default, 10 minutes, is the shortest seen in the wild.
	KeyRetention time.Duration
	// Declined recognises a decline that the server reports some other way than
	// with 402 or the status "failed". It must accept only replies that prove
	// that no money moved. It sees whole replies, and may be called concurrently.
	Declined func(status int, body []byte) bool
	// Logger gets a record of each attempt, and a warning with the intent when
	// an outcome is Unknown. Nil logs nothing.
	Logger *slog.Logger
	// OnAttempt is called after each attempt, on the caller's goroutine.
	OnAttempt func(context.Context, Attempt)
}

// Client calls one payments API. It is safe for concurrent use. Make one and
// share it: its calls reuse connections and sit out an outage together.
//
// In every method a nil error means that money moved. Otherwise the result is
// nil and the error is an [*Error].
type Client struct {
	engine   engine
	declined func(status int, body []byte) bool
	// apiKey is a func so that printing a Client does not show it.
	apiKey            func() string
	payments, refunds endpoint
	reads             gate
}

// New checks cfg and returns a client. It opens no connection.
func New(cfg Config) (*Client, error) {
	c, err := newClient(cfg)
	if err != nil {
		return nil, fmt.Errorf("payonce: Config.%w", err)
	}
	return c, nil
}

func newClient(cfg Config) (*Client, error) {
	base, err := parseBaseURL(cfg.BaseURL, cfg.AllowInsecureHTTP)
	if err != nil {
		return nil, fmt.Errorf("BaseURL %w", err)
	}
	apiKey := strings.TrimSpace(cfg.APIKey)
	if apiKey == "" || !isVisibleASCII(apiKey) {
		return nil, errors.New(`APIKey is required, in visible ASCII, without spaces or "Bearer"`)
	}
	policy, err := cfg.Retry.withDefaults()
	if err != nil {
		return nil, err
	}
	retention := cmp.Or(cfg.KeyRetention, 10*time.Minute)
	if retention < minSetting {
		return nil, fmt.Errorf("KeyRetention must be at least 1ms, not %v", retention)
	}
	c := &Client{
		engine: engine{
			policy: policy, retention: retention, retentionSetting: "Config.KeyRetention",
			maxReply: 1 << 20, logger: cfg.Logger, onAttempt: cfg.OnAttempt,
		},
		declined: cfg.Declined,
		apiKey:   func() string { return apiKey },
		payments: endpoint{url: under(base, "payments")},
		refunds:  endpoint{url: under(base, "refunds"), refunds: true},
	}
	if h := cfg.HTTPClient; h != nil {
		c.engine.base, c.engine.jar = cmp.Or(h.Transport, http.DefaultTransport), h.Jar
		if h.Timeout > 0 {
			c.engine.policy.AttemptTimeout = min(policy.AttemptTimeout, h.Timeout)
		}
	} else {
		c.engine.base = newPool(policy.AttemptTimeout)
	}
	return c, nil
}

// CloseIdleConnections closes the pooled connections that no call is using.
func (c *Client) CloseIdleConnections() { c.engine.closeIdleConnections() }

// parseBaseURL never quotes the URL, which may hold a password.
func parseBaseURL(raw string, allowInsecure bool) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, errors.New("must be an http or https URL, such as https://api.example.com/v1")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("must not have a user, query or fragment")
	case u.Scheme == "http" && !allowInsecure && !isLoopback(u.Hostname()):
		return nil, errors.New("would send the API key unencrypted: use https, or set AllowInsecureHTTP")
	}
	u.Path, u.RawPath, u.ForceQuery = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/"), false
	return u, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// under returns base with segments added to its path, each as text.
func under(base *url.URL, segments ...string) *url.URL {
	u := *base
	u.RawPath = base.EscapedPath()
	for _, segment := range segments {
		escaped := url.PathEscape(segment)
		if segment == "." || segment == ".." {
			escaped = strings.Repeat("%2E", len(segment))
		}
		u.Path += "/" + segment
		u.RawPath += "/" + escaped
	}
	if u.RawPath == u.Path {
		u.RawPath = "" // spares every request a check that the two agree
	}
	return &u
}
