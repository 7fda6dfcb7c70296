package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/writes"
)

var errTwin = errors.New("not sent: an equal write without a key is in doubt, and this may be its repeat or " +
	"another buyer's; follow up that write's intent with Track, and track writes that can be equal")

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
	return &transport{engine: e, provider: cfg.Provider, doubts: writes.Doubts{Retention: cfg.Provider.KeyRetention}}, nil
}

type transport struct {
	engine   *engine.Engine
	provider Provider
	doubts   writes.Doubts
}

// CloseIdleConnections is for [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() { t.engine.CloseIdleConnections() }

func (t *transport) RoundTrip(original *http.Request) (resp *http.Response, err error) {
	req := original.Clone(original.Context())
	if req.RequestURI = ""; req.Header == nil { // a reverse proxy passes on a server's request
		req.Header = http.Header{}
	}
	if req.Body == http.NoBody {
		req.Body = nil
	}
	switch method := cmp.Or(req.Method, http.MethodGet); {
	case method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions:
		resp, err = t.read(req)
		if err != nil || resp.StatusCode >= 400 {
			operationOf(req).sawPreparation(false)
		}
	case t.provider.Deduplicates(req):
		resp, err = t.write(req)
	case provider.IsTokenRequest(req):
		resp, err = t.writeOnce(req)
		operationOf(req).sawPreparation(err == nil && resp.StatusCode < 400)
	default:
		operationOf(req).sawUnkeyedWrite()
		resp, err = t.writeOnce(req)
	}
	if err != nil {
		return nil, err
	}
	resp.Request = original
	return resp, nil
}

func (t *transport) newCall(req *http.Request, operation, key string, doubt bool) *engine.Call {
	return t.engine.NewCall(req.Context(), engine.Subject{Operation: operation, Key: key}, doubt, writes.Credentials(req)...)
}

func (t *transport) read(req *http.Request) (*http.Response, error) {
	body, err := writes.TakeBody(req) // some SDKs give every request a body, if only an empty one
	if err != nil {
		return nil, &Error{Err: err}
	}
	if req.ContentLength = 0; len(body) == 0 {
		body = nil
	}
	c := t.newCall(req, "read", "", true)
	r := &engine.Do(c, engine.Step[struct{}]{Request: req, Body: body, Download: true,
		Read: func(r *engine.Reply) (engine.Meaning, struct{}) {
			if r.Err == nil && r.Status() < 300 {
				return engine.Succeeded, struct{}{}
			}
			writes.ReadProblem(r)
			return engine.ReadFailure(r), struct{}{}
		},
	}).Reply
	if r.Meaning != engine.Succeeded && !usable(c, r) {
		return nil, failure(c, r)
	}
	return r.Response(), nil
}

// writeOnce sends a write that no key protects.
func (t *transport) writeOnce(req *http.Request) (*http.Response, error) {
	c := t.newCall(req, "write", "", true)
	r := c.Once(req)
	if r.Err != nil {
		e := failure(c, r)
		e.MayHaveExecuted = true
		return nil, e
	}
	return r.Response(), nil
}

// write sends a write that the provider deduplicates.
func (t *transport) write(req *http.Request) (*http.Response, error) {
	body, invalid := writes.TakeBody(req)
	header := writes.TakeHeader(req.Header, t.provider.KeyHeader)
	writes.TakeHeader(req.Header, "Accept-Encoding") // net/http then decompresses, so that the provider can read the reply
	w := &writes.Write{Request: req, Body: body, Key: t.provider.keyOf(header)}

	op := operationOf(req)
	s, refusal := op.begin(w, t.provider.rules())
	if refusal != nil {
		return nil, refusal
	}
	if !s.tracked {
		if s, refusal = t.beginUntracked(w); refusal != nil {
			return nil, refusal
		}
	}
	if s.intent.key != w.Key {
		header = t.provider.headerValue(s.intent.key)
		invalid = cmp.Or(invalid, t.provider.checkKey(s.intent.key))
	}
	req.Header.Set(t.provider.KeyHeader, header)

	c := t.newCall(req, "write", s.intent.key, s.doubt)
	r := &engine.Reply{Meaning: engine.Refused, Err: invalid}
	if invalid == nil {
		r = &engine.Do(c, t.writeStep(w, s)).Reply
	}
	e := t.writeError(c, r, s)
	if s.tracked {
		op.end(r.Meaning, e)
	}
	if r.Meaning.Verdict() || r.Meaning == engine.Pending {
		t.doubts.Settle(s.intent.key)
		return r.Response(), nil
	}
	if !c.Doubt && usable(c, r) {
		return r.Response(), nil
	}
	if c.Doubt && !s.tracked {
		t.doubts.Add(w, writes.Doubt{Key: s.intent.key, Created: s.intent.CreatedAt()})
	}
	if e.Outcome == Unknown {
		c.Warn(s.intent.String(), e)
	}
	return nil, e
}

// sending is the key that a write goes out under, and what is known of that key's past.
type sending struct {
	intent  Intent
	tracked bool
	doubt   bool // an earlier request under the key may have run
	ran     bool // such a request is known to have been sent
	foreign bool // the caller put the key on the request, and may have sent it before
}

func (t *transport) beginUntracked(w *writes.Write) (sending, *Error) {
	earlier, inDoubt := t.doubts.Find(w)
	intent := Intent{key: earlier.Key, created: earlier.Created.UnixNano()}
	switch {
	case w.Key == "" && inDoubt:
		return sending{}, &Error{Intent: intent, Err: errTwin}
	case w.Key == "":
		return sending{intent: NewIntent()}, nil
	case !inDoubt:
		intent = Intent{key: w.Key, created: time.Now().UnixNano()}
	}
	return sending{intent: intent, doubt: inDoubt, ran: inDoubt, foreign: true}, nil
}

func (t *transport) writeStep(w *writes.Write, s sending) engine.Step[struct{}] {
	return engine.Step[struct{}]{
		Request: w.Request, Body: w.Body, Moves: true, Endpoint: "writes",
		Expired: provider.Expiry(s.intent.CreatedAt(), t.provider.KeyRetention, "Provider.KeyRetention"),
		Read: func(r *engine.Reply) (engine.Meaning, struct{}) {
			if r.Err != nil && r.OK() {
				return engine.Retry, struct{}{}
			}
			writes.ReadProblem(r)
			resp := r.Response()
			if resp.Request = w.Request; s.ran || r.Before.Ran {
				resp.Request = w.Request.WithContext(provider.WithMayHaveRun(w.Request.Context()))
			}
			m := t.provider.Read(resp, r.Body)
			if r.Err != nil && m != MeansBusy && m != MeansDoubt {
				m = MeansRetry // the caller's SDK needs the whole reply
			}
			return engine.Meaning(m), struct{}{}
		},
	}
}

// writeError returns nil for a success. Otherwise the outcome is the verdict,
// else Unknown if the key may have run, else NotExecuted.
func (t *transport) writeError(c *engine.Call, r *engine.Reply, s sending) *Error {
	if r.Meaning == engine.Succeeded {
		return nil
	}
	e := failure(c, r)
	e.Intent = s.intent
	var shown provider.Result
	if describe := t.provider.rules().Describe; describe != nil && r.Meaning.Answered() {
		shown = describe(r.Body)
		e.PaymentID = shown.PaymentID
	}
	switch r.Meaning {
	case engine.Declined:
		e.Outcome, e.Err = Declined, nil
	case engine.NotExecuted:
		e.Outcome, e.Err = NotExecuted, nil
	case engine.KeyReused:
		e.Err, e.MayHaveExecuted = ErrKeyReused, true
	case engine.Pending:
		e.Err, e.MayHaveExecuted = pending(&shown), true
	default:
		if e.MayHaveExecuted, e.onlyRefused = c.Ran, !c.Ran; !c.Doubt && !s.foreign {
			e.Outcome = NotExecuted
		}
	}
	return e
}

// failure describes a reply, or the lack of one, as Unknown.
func failure(c *engine.Call, r *engine.Reply) *Error {
	return &Error{
		Attempts: c.Attempts, StatusCode: r.Status(), RequestID: c.Redact(r.RequestID()),
		Code: c.Redact(r.Code), Message: c.Redact(r.Message), Err: c.Cause(r),
	}
}

// usable reports whether r is a whole reply for a caller who still waits.
func usable(c *engine.Call, r *engine.Reply) bool {
	return r.Status() != 0 && r.Err == nil && c.Context().Err() == nil
}
