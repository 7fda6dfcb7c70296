package provider

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
)

// Step is a request whose replies are read into a [Result].
type Step = engine.Step[Result]

// Errors describes the failures of a JSON API that cannot block a request. Its
// driver reads with [Get], writes with [Post], and moves money with [Errors.Move].
type Errors struct {
	// Decode returns the code and the message in a body. The code is empty if the reply is not the API's.
	Decode func(body []byte) (code, message string)
	// Meaning says what a failed write means. Pending stands for "the work may be done".
	Meaning func(status int, code string) engine.Meaning
	// Missing is the code of a read whose object does not exist.
	Missing string
	// Lasting are the codes of refusals that every copy of the request would meet too.
	Lasting []string
}

// ReadFailure reads a failed write for the transport.
func (e *Errors) ReadFailure(resp *http.Response, body []byte) engine.Meaning {
	code, _ := e.Decode(body)
	return e.Meaning(resp.StatusCode, code)
}

// Note copies the API's words into a reply that does not hold what was asked for.
func (e *Errors) Note(r *engine.Reply) {
	r.Code, r.Message = e.Decode(r.Body)
	switch {
	case r.OK() && r.Err == nil:
		r.Err = errors.New("the reply is not the object that was asked for")
	case r.Message == "" && r.Status() >= 500:
		r.Message = PlainText(r.Body)
	}
}

// Get returns the read of one object, which is reports to be the one asked for.
// The step's value is nil unless the reply shows it.
func Get[T any](e *Errors, req *http.Request, is func(*T) bool) engine.Step[*T] {
	return engine.Step[*T]{Request: req, Quick: true, Read: func(r *engine.Reply) (engine.Meaning, *T) {
		object := new(T)
		if DecodeFields(r.Body, object); r.OK() && is(object) {
			return engine.Succeeded, object
		}
		switch e.Note(r); {
		case r.Status() == http.StatusNotFound && r.Code == e.Missing:
			return engine.Absent, nil
		case r.Status() >= 500:
			return engine.Retry, nil
		}
		return engine.ReadFailure(r), nil
	}}
}

// Judged turns a read into a step that tells what became of a request.
func Judged[T any](read engine.Step[*T], judge func(*T) Result) Step {
	return Step{Request: read.Request, Quick: read.Quick, Read: func(r *engine.Reply) (engine.Meaning, Result) {
		meaning, object := read.Read(r)
		switch res := judgeRead(meaning, object, judge); {
		case object == nil:
			return meaning, res
		case res.State == Running && res.Brief:
			return engine.Processing, res
		default:
			return res.State.Meaning(), res
		}
	}}
}

// Read runs a read, and returns the object, or nil, beside what judge makes of it.
func Read[T any](c *engine.Call, read engine.Step[*T], judge func(*T) Result) (Result, *T) {
	answer := engine.Do(c, read)
	return Finish(c, &answer.Reply, judgeRead(answer.Meaning, answer.Value, judge)), answer.Value
}

func judgeRead[T any](meaning engine.Meaning, object *T, judge func(*T) Result) (res Result) {
	if object != nil {
		res = judge(object)
		res.Replayed = true
	} else if meaning == engine.Absent {
		res.State, res.Code, res.Message = Absent, CodeKeyUnknown, "the provider has no such payment"
	}
	return res
}

// Post returns a write of fields, which hold only what JSON can. judge reads a
// successful reply, and returns the zero Result if that does not show enough.
func Post[T any](e *Errors, req *http.Request, fields map[string]any, judge func(*T) Result) Step {
	body, _ := json.Marshal(fields)
	req.Header["Content-Type"] = []string{"application/json"}
	return Step{Request: req, Body: body, Endpoint: "writes", Read: func(r *engine.Reply) (engine.Meaning, Result) {
		if r.Err != nil {
			return engine.Retry, Result{}
		}
		if r.OK() {
			object := new(T)
			DecodeFields(r.Body, object)
			if res := judge(object); res.State.telling() {
				return res.State.Meaning(), res
			}
			e.Note(r)
			return engine.Broken, Result{}
		}
		e.Note(r)
		switch meaning := e.Meaning(r.Status(), r.Code); meaning {
		case engine.Declined:
			return meaning, Result{State: Declined}
		case engine.Pending, engine.KeyReused:
			return engine.Doubt, Result{} // only a read tells whose work it was
		default:
			return meaning, Result{}
		}
	}}
}

// Moved is how a write that moves money ended.
type Moved struct {
	// Result is Unsure, with the write's failure, unless the write or a read told more.
	Result
	// Sent is the last reply to the write itself.
	Sent engine.Reply
	// Unrun says that the write failed, and that a read after it showed nothing run.
	Unrun bool
}

// Move sends a write that moves money. Unless its reply shows what became of
// the request, read decides: a refusal may be that of a second copy.
func (e *Errors) Move(c *engine.Call, write Step, read func() Step) (m Moved) {
	readReply := write.Read
	write.Moves, write.Lookup = true, read
	write.Read = func(r *engine.Reply) (engine.Meaning, Result) {
		meaning, res := readReply(r)
		m.Sent = *r // only a lookup's reader runs on another goroutine
		return meaning, res
	}
	if m.Result = Do(c, write); m.State == Unsure && m.StatusCode != 0 && !c.Over() {
		found := Do(c, read())
		if m.Unrun = found.State == Absent || found.State == Ready; found.State.telling() {
			m.Result, c.Ran = found, true
		}
	}
	status := m.Sent.Status()
	meaning, answered := e.Meaning(status, m.Sent.Code), m.Unrun && m.Sent.Code != "" && !m.Sent.TurnedAway()
	switch {
	case m.Unrun && slices.Contains(e.Lasting, m.Sent.Code),
		// The provider has judged the request itself, and no earlier one is on its way.
		answered && meaning == engine.Refused && !m.Sent.Before.Doubt && !c.TurnedAway:
		m.State, m.Retriable = Dead, true
	case answered:
		m.Futile = meaning == engine.Doubt || status/100 == 4 && meaning != engine.Processing
	case m.State == Declined || m.State == Dead:
		m.ServerFailed = m.Sent.Status() >= 500
	}
	return m
}

// ErrNotJSON is the error for a webhook that cannot be a provider's.
var ErrNotJSON = errors.New("the webhook's body is not JSON")

// ParseTime reads a time in RFC 3339, and returns the zero time for other text.
func ParseTime(text string) time.Time {
	at, _ := time.Parse(time.RFC3339, text)
	return at
}

// Recent reports whether a charge that was requested at this time may still be with the card company.
func Recent(requested time.Time) bool { return time.Since(requested) < 2*time.Minute }

// WithoutSuffix returns a with a version, such as "/v1", taken off the end of
// its base URL. Providers document their address both with and without it.
func (a API) WithoutSuffix(version string) API {
	base := *a.BaseURL
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, version), strings.TrimSuffix(base.RawPath, version)
	a.BaseURL = &base
	return a
}
