package engine

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"time"
)

// Reply is the result of one attempt, and what was read from it.
type Reply struct {
	// Body is nil unless it is whole.
	Body []byte
	// Err says why no reply came, or why it cannot be used.
	Err error
	// Before is the call's evidence up to this reply. It includes the first
	// delivery of a request that the RoundTripper resent by itself.
	Before Evidence

	Meaning Meaning
	// Code, Message and PaymentID are the server's words, which may still hold secrets.
	Code, Message, PaymentID string

	response *http.Response // nil if none came
	stream   io.ReadCloser  // a download's body, in place of Body
	took     time.Duration
	unsent   bool // the server is proved not to have got the request
	resent   bool // the RoundTripper sent it more than once
	stop     error
}

// Status returns 0 if no reply came.
func (r *Reply) Status() int {
	if r.response == nil {
		return 0
	}
	return r.response.StatusCode
}

// OK reports whether the status is 2xx.
func (r *Reply) OK() bool { return r.Status()/100 == 2 }

// TurnedAway reports whether r refuses one copy of a request without having judged it.
func (r *Reply) TurnedAway() bool {
	status := r.Status()
	return status == http.StatusUnauthorized || status == http.StatusNotFound || status == http.StatusTooManyRequests
}

// Header returns nil if no reply came.
func (r *Reply) Header() http.Header {
	if r.response == nil {
		return nil
	}
	return r.response.Header
}

// RequestID returns the server's name for the request, if it gave one.
func (r *Reply) RequestID() string {
	h := r.Header()
	return cmp.Or(h.Get("Request-Id"), h.Get("X-Request-Id"), h.Get("Paypal-Debug-Id"))
}

// Response returns the reply with a body that can be read from its start. A reply must have come.
func (r *Reply) Response() *http.Response {
	r.response.Body = r.stream
	if r.stream == nil {
		r.response.Body = io.NopCloser(bytes.NewReader(r.Body))
	}
	return r.response
}
