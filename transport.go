package payonce

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
)

// maxWriteBody bounds a write that is held in memory to be resent.
const maxWriteBody = 32 << 20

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
// have 32 MiB, and its reply 8 MiB.
//
// Other writes are sent once. Reads are retried, and large ones stream.
func NewTransport(cfg TransportConfig) (http.RoundTripper, error) {
	p, providersTimeout := cfg.Provider, cfg.Retry.AttemptTimeout == 0
	cfg.Retry.AttemptTimeout = cmp.Or(cfg.Retry.AttemptTimeout, p.AttemptTimeout)
	cfg.Retry.MaxElapsed = cmp.Or(cfg.Retry.MaxElapsed, p.MaxElapsed)
	policy, err := cfg.Retry.withDefaults()
	if err = cmp.Or(p.check(), err); err != nil {
		return nil, fmt.Errorf("payonce: TransportConfig.%w", err)
	}
	if cfg.Base == nil {
		cfg.Base = newPool(policy.AttemptTimeout)
	}
	return &transport{provider: p, engine: engine{
		base: cfg.Base, policy: policy, providersTimeout: providersTimeout,
		retention: p.KeyRetention, retentionSetting: "Provider.KeyRetention",
		maxReply: 8 << 20, logger: cfg.Logger, onAttempt: cfg.OnAttempt,
	}}, nil
}

type transport struct {
	engine   engine
	provider Provider
	gates    sync.Map // of gateKey to *gate
	doubts   doubts
}

type gateKey struct {
	host  string
	write bool
}

// CloseIdleConnections is for [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() { t.engine.closeIdleConnections() }

func (t *transport) RoundTrip(original *http.Request) (resp *http.Response, err error) {
	req := original.Clone(original.Context())
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if req.Body == http.NoBody {
		req.Body = nil
	}
	switch method := cmp.Or(req.Method, http.MethodGet); {
	case method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions:
		resp, err = t.read(req)
	case t.provider.Deduplicates(req):
		resp, err = t.write(req)
	default:
		resp, err = t.writeOnce(req)
		if op := operationOf(req); op != nil {
			op.sawUnkeyed(tokenRoute.MatchString(routeOf(req)), err != nil || resp.StatusCode >= 400)
		}
	}
	if err != nil {
		return nil, err
	}
	resp.Request = original
	return resp, nil
}

func (t *transport) newCall(req *http.Request, body []byte) *call {
	key := gateKey{req.URL.Host, body != nil}
	g, ok := t.gates.Load(key)
	if !ok {
		g, _ = t.gates.LoadOrStore(key, new(gate))
	}
	return &call{
		engine: &t.engine, ctx: req.Context(), gate: g.(*gate), body: body,
		dialect: &providerDialect{provider: &t.provider, req: req, write: body != nil},
	}
}

func (t *transport) read(req *http.Request) (*http.Response, error) {
	body, err := takeBody(req) // some SDKs give every request a body, if only an empty one
	if err != nil {
		return nil, &Error{Err: err}
	}
	if req.ContentLength = int64(len(body)); len(body) > 0 {
		req.GetBody = reopen(body)
	}
	c := t.newCall(req, nil)
	c.download, c.doubt = true, true
	if e := c.run(req); e != nil && (c.last.resp == nil || c.last.err != nil || c.ctx.Err() != nil) {
		return nil, e
	}
	return c.last.response(), nil
}

// writeOnce sends a write that no key protects. Its one attempt has the whole call's time.
func (t *transport) writeOnce(req *http.Request) (*http.Response, error) {
	req.GetBody = nil
	if req.Body == nil {
		sendOnce(req, io.NopCloser(strings.NewReader("")), 0)
	}
	x := t.engine.newExchange(req.Context())
	x.download = true
	r := x.do(req, nil, t.engine.policy.MaxElapsed, func(*reply) {})
	if r.status()/100 == 3 && r.header().Get("Location") != "" {
		r.err = errors.New("a write is never redirected")
	}
	if r.err != nil {
		return nil, &Error{Attempts: 1, MayHaveExecuted: true, StatusCode: r.status(), Err: redactError(r.err, credentials(req))}
	}
	return r.response(), nil
}

// write sends a write that the provider deduplicates.
func (t *transport) write(req *http.Request) (*http.Response, error) {
	body, invalid := takeBody(req)
	ownKey := takeHeader(req.Header, t.provider.KeyHeader)
	takeHeader(req.Header, "Accept-Encoding") // net/http then decompresses, so that the provider can read the reply
	w := &write{req: req, body: body, ownKey: t.provider.keyOf(ownKey)}

	var keeper intentKeeper = &t.doubts
	if op := operationOf(req); op != nil {
		bound, refusal := op.bind(w)
		if refusal != nil {
			return nil, refusal
		}
		if bound {
			keeper = op
		}
	}
	req.GetBody = reopen(body) // for Provider.Read; the exchange sends without it
	c := t.newCall(req, body)
	c.intent, c.doubt = keeper.begin(w)
	if c.intent.key == w.ownKey {
		req.Header.Set(t.provider.KeyHeader, ownKey)
	} else {
		req.Header.Set(t.provider.KeyHeader, t.provider.headerValue(c.intent.key))
		invalid = cmp.Or(invalid, t.provider.checkKey(c.intent.key))
	}

	var e *Error
	if invalid != nil {
		c.last, c.stop = &noReply, invalid
		e = c.result()
	} else {
		e = c.run(req)
	}
	r := c.last
	keeper.end(w, c.intent, r.meaning, e)
	refused := !c.doubt && r.resp != nil && r.err == nil && c.ctx.Err() == nil
	if r.meaning.verdict() != Unknown || r.meaning == MeansPending || refused {
		return r.response(), nil
	}
	c.warn(e)
	return nil, e
}

// takeBody reads and closes req's body. The result is never nil.
func takeBody(req *http.Request) ([]byte, error) {
	source := req.Body
	req.Body, req.GetBody = nil, nil
	if source == nil {
		return []byte{}, nil
	}
	defer source.Close()
	var body []byte
	var err error
	if req.ContentLength <= maxWriteBody {
		body, err = readUpTo(source, req.ContentLength, maxWriteBody)
	}
	switch size := int64(len(body)); {
	case err != nil:
		return []byte{}, fmt.Errorf("reading the request's body: %w", err)
	case max(size, req.ContentLength) > maxWriteBody:
		return []byte{}, fmt.Errorf("the request's body is over the limit of %d MiB", maxWriteBody>>20)
	case req.ContentLength > 0 && size != req.ContentLength:
		return []byte{}, fmt.Errorf("the request's body has %d bytes, and its ContentLength is %d", size, req.ContentLength)
	}
	return body, nil
}

func reopen(body []byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
}

// takeHeader removes a header however its name is spelled, and returns its value.
func takeHeader(h http.Header, name string) (value string) {
	for spelling, values := range h {
		if strings.EqualFold(spelling, name) {
			if len(values) > 0 {
				value = cmp.Or(strings.TrimSpace(values[0]), value)
			}
			delete(h, spelling)
		}
	}
	return value
}

// response returns the reply for the caller to read.
func (r *reply) response() *http.Response {
	r.resp.Body = r.rest
	if r.rest == nil {
		r.resp.Body = io.NopCloser(bytes.NewReader(r.body))
	}
	return r.resp
}
