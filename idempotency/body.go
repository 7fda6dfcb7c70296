package idempotency

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

const maxJSONDepth = 64

// readBody returns a request's body, or the reply that refuses it.
func (m *Middleware) readBody(w http.ResponseWriter, r *http.Request) ([]byte, *Reply) {
	// Closing the connection spares the server from reading the rest.
	refuse := func(status int, code, message string) ([]byte, *Reply) {
		refusal := problem(status, code, message)
		refusal.Header.Set("Connection", "close")
		return nil, refusal
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "unsupported_encoding", "the request body must be sent without a Content-Encoding")
	}
	if r.Body == nil {
		return nil, nil
	}

	limit := int64(m.cfg.MaxRequestBytes)
	var body []byte
	var err error
	if r.ContentLength <= limit {
		body, err = readWithin(w, http.MaxBytesReader(w, r.Body, limit), m.cfg.BodyTimeout)
	} else {
		err = &http.MaxBytesError{Limit: limit}
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(http.StatusRequestEntityTooLarge, "request_too_large", fmt.Sprintf("the request body is over the limit of %d bytes", tooLarge.Limit))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "request_timeout", fmt.Sprintf("the request body did not arrive within %v", m.cfg.BodyTimeout))
	case err != nil:
		return refuse(http.StatusBadRequest, "invalid_request", "the request body was cut short")
	case len(body) == 0 && (r.ContentLength > 0 || len(r.PostForm) > 0):
		// All payloads would look the same, and a changed one would get the old reply.
		return nil, problem(http.StatusInternalServerError, "misconfigured", "the server read the request body before its idempotency middleware could")
	case len(body) == 0 && r.ContentLength < 0 && r.Header.Get("Content-Type") != "":
		// The same mistake with a chunked body, which cannot be told from an empty one.
		return nil, problem(http.StatusLengthRequired, "length_required", "the request body is empty, or the server read it before its idempotency middleware could; send Content-Length")
	case nestedTooDeeply(body):
		return nil, problem(http.StatusBadRequest, "invalid_request", fmt.Sprintf("the request's JSON is nested more than %d levels deep", maxJSONDepth))
	}
	return body, nil
}

// withBody returns a copy of r that reads body from its start.
func withBody(r *http.Request, body []byte) *http.Request {
	fresh := *r
	fresh.Body = io.NopCloser(bytes.NewReader(body))
	return &fresh
}

// readWithin reads to the end, or interrupts the read after timeout. A
// deadline set in advance would replace the server's own, which may be shorter.
func readWithin(w http.ResponseWriter, body io.Reader, timeout time.Duration) ([]byte, error) {
	interrupted := make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		defer close(interrupted)
		_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0)) // if unsupported, the server's timeout applies
	})
	b, err := io.ReadAll(body)
	if !timer.Stop() {
		<-interrupted
		return nil, os.ErrDeadlineExceeded
	}
	return b, err
}

// nestedTooDeeply reports whether a body that opens like JSON passes maxJSONDepth.
func nestedTooDeeply(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n")
	depth := 0
	for i := 0; i < len(body) && depth <= maxJSONDepth; i++ {
		switch body[i] {
		case '"':
			i += stringLength(body[i:]) - 1
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if depth <= 0 {
			break
		}
	}
	return depth > maxJSONDepth
}
