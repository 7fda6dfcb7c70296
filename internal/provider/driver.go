// Package provider is the seam between the public client and a payments API.
// A [Driver] holds what is particular to one API: it builds requests and reads
// replies, while package engine sends, waits and keeps the doubt. [Client] adds
// the rules that all drivers share. Each folder below is one provider.
package provider

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
)

// Driver speaks one provider's API. It is safe for concurrent use. Its methods
// run as many steps of the call as they need, and must not keep the request.
//
// A success counts only for this order, amount and currency ([Request.Differs]),
// and a replayed reply may be stale, so a read decides.
type Driver interface {
	// Check returns why the provider would refuse a whole request, naming the
	// field. It sends nothing. paymentID is set where the caller chose the
	// payment, so that the payment method is its id and no secret.
	Check(*Request) (paymentID string, err error)

	// Send moves the money at most once for the key, however old it is. Where a
	// refusal leaves the key alive it returns Unsure, and [Client] follows that up.
	Send(*engine.Call, *Request) Result
	// Look changes nothing. If the request is too bare, Err says what it needs.
	Look(*engine.Call, *Request) Result
	// Block looks, and then makes sure that no money can move any more, as far as
	// the provider allows. What it cannot end, it reports as Look would.
	Block(*engine.Call, *Request) Result

	// Account returns an id of the account that outlasts its API keys, or "" if there is none to be had.
	Account(*engine.Call) (string, error)
	// Event checks a webhook's signature, if the provider has a shared secret, and says what it is about.
	Event(secret string, header http.Header, body []byte) (Event, error)
}

// API is where a driver sends, and as whom.
type API struct {
	BaseURL *url.URL
	// Key is a func so that printing a client does not show it.
	Key func() string
	// Retention is how long the server is sure to keep an idempotency key.
	Retention time.Duration
}

// NewRequest returns a request for the base URL with segments added to its path, each as text.
func (a API) NewRequest(method, authorization string, segments ...string) *http.Request {
	u := *a.BaseURL
	u.RawPath = u.EscapedPath()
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
	return &http.Request{Method: method, URL: &u, Header: http.Header{
		"Authorization": {authorization},
		"Accept":        {"application/json"},
		"User-Agent":    {"payonce-go"},
	}}
}

// Expired returns the guard for a step that moves money under r's key.
func (a API) Expired(r *Request) func() error {
	return Expiry(r.Created, a.Retention, "Config.KeyRetention")
}

// Do runs a step whose reader makes the result, and completes that with [Finish].
func Do(c *engine.Call, step engine.Step[Result]) Result {
	answer := engine.Do(c, step)
	return Finish(c, &answer.Reply, answer.Value)
}

// Finish completes res with what the step's last reply said. With the zero
// Result it describes a step that failed.
func Finish(c *engine.Call, r *engine.Reply, res Result) Result {
	if r.Meaning == engine.KeyReused {
		res.State = Mismatch
	}
	res.StatusCode, res.RequestID = r.Status(), r.RequestID()
	if res.Code == "" && res.Message == "" {
		res.Code, res.Message = r.Code, r.Message
	}
	if res.PaymentID == "" {
		res.PaymentID = r.PaymentID
	}
	if res.Err == nil && !r.Meaning.Answered() {
		res.Err = c.Cause(r)
	}
	return res
}

// Failure describes a step that failed, as an error.
func Failure(c *engine.Call, r *engine.Reply) error {
	if cause := c.Cause(r); cause != nil {
		return cause
	}
	return fmt.Errorf("HTTP %d %q", r.Status(), c.Redact(r.Code))
}

// WrongKind is the result of following up an intent that proves to be of another kind than the call is for.
func WrongKind(actual Kind) Result {
	advice := "a payment: follow it up with LookupPayment or ResolvePayment"
	switch actual {
	case Refund:
		advice = "a refund: follow it up with LookupRefund or ResolveRefund"
	case Capture:
		advice = "a capture: follow it up with CapturePayment or GetPayment"
	}
	return Result{Err: errors.New("the intent belongs to " + advice)}
}

// PlainText returns a body that is neither JSON nor HTML, such as a proxy's error, and "" for any other.
func PlainText(body []byte) string {
	body = bytes.TrimSpace(body)
	if len(body) == 0 || bytes.ContainsAny(body[:1], "<{[") {
		return ""
	}
	return string(body)
}
