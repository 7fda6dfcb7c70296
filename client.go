// Package payonce takes a payment in one call, and never charges twice.
//
// Each payment is an [Intent] with one idempotency key. A [Client] sends the
// same key and bytes until the server gives a verdict or time runs out, and
// then says whether money moved: see [OutcomeOf]. It speaks to Stripe, Toss
// Payments, PortOne, PayPal or a server with payonce's own contract.
// [NewTransport] puts the same loop under a provider's own SDK.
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

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/provider/wire"
)

// Config sets up a [Client]. It needs an APIKey, and a Provider or a BaseURL.
type Config struct {
	// Provider is [Stripe], [Toss], [PortOne] or [PayPal]. Zero means a server
	// with payonce's own contract.
	Provider Provider
	// BaseURL is where the API lives. It may have a path prefix. The default is
	// the provider's live API.
	BaseURL string
	// APIKey is the account's secret key. For PayPal it is "clientID:secret".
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
	// The default is the provider's, or else 10 minutes, the shortest seen in the wild.
	KeyRetention time.Duration
	// Declined recognises a decline that a server with payonce's own contract
	// reports some other way than with a stored 402 or the status "failed". It
	// must accept only replies that prove that no money moved. It sees whole
	// replies, and may be called concurrently.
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
// In every method a nil error means that it did what its name says. Otherwise
// the result is nil and the error is an [*Error].
type Client struct {
	core provider.Client
	name string // the provider's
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
	p := cfg.Provider
	profile := p.rules()
	switch typed := profile.New != nil; {
	case !typed && !p.isZero():
		return nil, errors.New("Provider must be Stripe, Toss, PortOne or PayPal: any other works only with NewTransport")
	case typed && cfg.Declined != nil:
		return nil, errors.New("Declined is only for payonce's own contract: a Provider knows its declines")
	}
	base, err := parseBaseURL(cmp.Or(strings.TrimSpace(cfg.BaseURL), profile.BaseURL), cfg.AllowInsecureHTTP)
	if err != nil {
		return nil, fmt.Errorf("BaseURL %w", err)
	}
	apiKey := strings.TrimSpace(cfg.APIKey)
	if apiKey == "" || !isVisibleASCII(apiKey) {
		return nil, errors.New(`APIKey is required, in visible ASCII, without spaces or "Bearer"`)
	}
	api := provider.API{BaseURL: base, Key: func() string { return apiKey }}
	if api.Retention = cmp.Or(cfg.KeyRetention, p.KeyRetention, 10*time.Minute); api.Retention < minSetting {
		return nil, fmt.Errorf("KeyRetention must be at least 1ms, not %v", api.Retention)
	}
	e := &engine.Engine{MaxReply: 1 << 20, Logger: cfg.Logger, OnAttempt: forEngine(cfg.OnAttempt)}
	if err := cfg.Retry.configure(e, p); err != nil {
		return nil, err
	}
	if h := cfg.HTTPClient; h != nil {
		e.Base, e.Jar = cmp.Or(h.Transport, http.DefaultTransport), h.Jar
		if h.Timeout > 0 {
			e.Policy.AttemptTimeout = min(e.Policy.AttemptTimeout, h.Timeout)
		}
	} else {
		e.Base = engine.NewPool(e.Policy.AttemptTimeout)
	}

	c := &Client{core: provider.Client{Engine: e, API: api, Askable: profile.New != nil}, name: cmp.Or(profile.Name, wire.Name)}
	if profile.New == nil {
		c.core.Driver = wire.New(api, cfg.Declined)
		return c, nil
	}
	e.MaxReply = maxProviderReply
	if c.core.Driver, err = profile.New(api); err != nil {
		return nil, err
	}
	return c, nil
}

// CloseIdleConnections closes the pooled connections that no call is using.
func (c *Client) CloseIdleConnections() { c.core.Engine.CloseIdleConnections() }

// parseBaseURL never quotes the URL, which may hold a password.
func parseBaseURL(raw string, allowInsecure bool) (*url.URL, error) {
	u, err := url.Parse(raw)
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
