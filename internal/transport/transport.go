// Package transport runs the requests of somebody else's SDK on the engine. It
// stands behind payonce.NewTransport and payonce.Track, which document its rules.
package transport

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

var errTwin = errors.New("not sent: an equal write without a key is in doubt, and this may be its repeat or " +
	"another buyer's; follow up that write's intent with Track, and track writes that can be equal")

// Transport is the RoundTripper. Its fields must not change once it is in use.
type Transport struct {
	Engine  *engine.Engine
	Profile *provider.Profile
	// Error makes the error that the SDK gets.
	Error func(*Failure) error

	doubts doubts
}

// Failure is what payonce.Error will say about a request.
type Failure struct {
	// Verdict is Declined, NotExecuted, or Doubt for an unknown outcome.
	Verdict engine.Meaning
	Intent  provider.Intent

	StatusCode, Attempts                int
	Code, Message, RequestID, PaymentID string
	Err                                 error
	MayHaveExecuted, OnlyRefused        bool
}

// CloseIdleConnections is for [http.Client.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() { t.Engine.CloseIdleConnections() }

// RoundTrip sends a request as its kind allows.
func (t *Transport) RoundTrip(original *http.Request) (*http.Response, error) {
	var resp *http.Response
	var err *Failure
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
	case t.Profile.Deduplicates(req):
		resp, err = t.writeKeyed(req)
	case provider.IsTokenRequest(req):
		resp, err = t.writeOnce(req)
		operationOf(req).sawPreparation(err == nil && resp.StatusCode < 400)
	default:
		operationOf(req).sawUnkeyedWrite()
		resp, err = t.writeOnce(req)
	}
	if err != nil {
		return nil, t.Error(err)
	}
	resp.Request = original
	return resp, nil
}

func (t *Transport) newCall(req *http.Request, operation, key string, doubt bool) *engine.Call {
	return t.Engine.NewCall(req.Context(), engine.Subject{Operation: operation, Key: key}, doubt, credentials(req)...)
}

func (t *Transport) read(req *http.Request) (*http.Response, *Failure) {
	body, err := takeBody(req) // some SDKs give every request a body, if only an empty one
	if err != nil {
		return nil, &Failure{Err: err}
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
			readProblem(r)
			return engine.ReadFailure(r), struct{}{}
		},
	}).Reply
	if r.Meaning != engine.Succeeded && !usable(c, r) {
		return nil, failure(c, r)
	}
	return r.Response(), nil
}

// writeOnce sends a write that no key protects.
func (t *Transport) writeOnce(req *http.Request) (*http.Response, *Failure) {
	c := t.newCall(req, "write", "", true)
	r := c.Once(req)
	if r.Err != nil {
		e := failure(c, r)
		e.MayHaveExecuted = true
		return nil, e
	}
	return r.Response(), nil
}

// writeKeyed sends a write that the provider deduplicates.
func (t *Transport) writeKeyed(req *http.Request) (*http.Response, *Failure) {
	body, invalid := takeBody(req)
	header := takeHeader(req.Header, t.Profile.KeyHeader)
	takeHeader(req.Header, "Accept-Encoding") // net/http then decompresses, so that the provider can read the reply
	w := &write{Request: req, Body: body, Key: t.keyOf(header)}

	op := operationOf(req)
	s, refusal := op.begin(w, t.Profile)
	if refusal != nil {
		return nil, refusal
	}
	if !s.tracked {
		if s, refusal = t.beginUntracked(w); refusal != nil {
			return nil, refusal
		}
	}
	if s.intent.Key != w.Key {
		header = t.headerValue(s.intent.Key)
		invalid = cmp.Or(invalid, t.Profile.CheckKey(s.intent.Key))
	}
	req.Header.Set(t.Profile.KeyHeader, header)

	c := t.newCall(req, "write", s.intent.Key, s.doubt)
	r := &engine.Reply{Meaning: engine.Refused, Err: invalid}
	if invalid == nil {
		r = &engine.Do(c, t.writeStep(w, s)).Reply
	}
	e := t.writeError(c, r, s)
	if s.tracked {
		op.end(r.Meaning, e)
	}
	if r.Meaning.Verdict() || r.Meaning == engine.Pending {
		t.doubts.settle(s.intent.Key)
		return r.Response(), nil
	}
	if !c.Doubt && usable(c, r) {
		return r.Response(), nil
	}
	if c.Doubt && !s.tracked {
		t.doubts.add(w, s.intent, t.Profile.KeyRetention)
	}
	if e.Verdict == engine.Doubt {
		c.Warn(s.intent.String(), t.Error(e))
	}
	return nil, e
}

// sending is the key that a write goes out under, and what is known of that key's past.
type sending struct {
	intent  provider.Intent
	tracked bool
	doubt   bool // an earlier request under the key may have run
	ran     bool // such a request is known to have been sent
	foreign bool // the caller put the key on the request, and may have sent it before
}

func (t *Transport) beginUntracked(w *write) (sending, *Failure) {
	intent, inDoubt := t.doubts.find(w)
	switch {
	case w.Key == "" && inDoubt:
		return sending{}, &Failure{Intent: intent, Err: errTwin}
	case w.Key == "":
		return sending{intent: provider.NewIntent()}, nil
	case !inDoubt:
		intent = provider.Intent{Key: w.Key, Created: time.Now().UnixNano()}
	}
	return sending{intent: intent, doubt: inDoubt, ran: inDoubt, foreign: true}, nil
}

func (t *Transport) writeStep(w *write, s sending) engine.Step[struct{}] {
	return engine.Step[struct{}]{
		Request: w.Request, Body: w.Body, Moves: true, Endpoint: "writes",
		Expired: provider.Expiry(s.intent.Time(), t.Profile.KeyRetention, "Provider.KeyRetention"),
		Read: func(r *engine.Reply) (engine.Meaning, struct{}) {
			if r.Err != nil && r.OK() {
				return engine.Retry, struct{}{}
			}
			readProblem(r)
			resp := r.Response()
			if resp.Request = w.Request; s.ran || r.Before.Ran {
				resp.Request = w.Request.WithContext(provider.WithMayHaveRun(w.Request.Context()))
			}
			m := t.Profile.Read(resp, r.Body)
			if r.Err != nil && m != engine.Busy && m != engine.Doubt {
				m = engine.Retry // the caller's SDK needs the whole reply
			}
			return m, struct{}{}
		},
	}
}

// writeError returns nil for a success. Otherwise the outcome is the verdict,
// else Unknown if the key may have run, else NotExecuted.
func (t *Transport) writeError(c *engine.Call, r *engine.Reply, s sending) *Failure {
	if r.Meaning == engine.Succeeded {
		return nil
	}
	e := failure(c, r)
	e.Intent = s.intent
	var shown provider.Result
	if describe := t.Profile.Describe; describe != nil && r.Meaning.Answered() {
		shown = describe(r.Body)
		e.PaymentID = shown.PaymentID
	}
	switch r.Meaning {
	case engine.Declined, engine.NotExecuted:
		e.Verdict, e.Err = r.Meaning, nil
	case engine.KeyReused:
		e.Err, e.MayHaveExecuted = provider.ErrKeyReused, true
	case engine.Pending:
		e.Err, e.MayHaveExecuted = shown.Waits(), true
	default:
		if e.MayHaveExecuted, e.OnlyRefused = c.Ran, !c.Ran; !c.Doubt && !s.foreign {
			e.Verdict = engine.NotExecuted
		}
	}
	return e
}

// failure describes a reply, or the lack of one, as Unknown.
func failure(c *engine.Call, r *engine.Reply) *Failure {
	return &Failure{
		Attempts: c.Attempts, StatusCode: r.Status(), RequestID: c.Redact(r.RequestID()),
		Code: c.Redact(r.Code), Message: c.Redact(r.Message), Err: c.Cause(r),
	}
}

// usable reports whether r is a whole reply for a caller who still waits.
func usable(c *engine.Call, r *engine.Reply) bool {
	return r.Status() != 0 && r.Err == nil && c.Context().Err() == nil
}

func (t *Transport) headerValue(key string) string {
	if t.Profile.QuoteKey {
		return strconv.Quote(key) // for printable ASCII, the same as a structured field's string
	}
	return key
}

// keyOf undoes headerValue.
func (t *Transport) keyOf(value string) string {
	if key, err := strconv.Unquote(value); t.Profile.QuoteKey && err == nil && value[0] == '"' && key != "" {
		return key
	}
	return value
}
