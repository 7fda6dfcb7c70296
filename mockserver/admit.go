package mockserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	maxBody     = 1 << 20 // of a request, and of an upstream's reply
	maxDepth    = 64      // of JSON in a request
	bodyTimeout = 5 * time.Second
)

// A badBody is why a request's body, or its [FaultHeader], was refused.
type badBody struct {
	status        int
	code, message string
}

// admit reads a request, picks its fault and logs it.
func (s *Server) admit(rw http.ResponseWriter, r *http.Request) *call {
	body, bad := readBody(rw, r)
	named, err := Fault(r.Header.Get(FaultHeader)).parse()
	if err != nil && bad == nil {
		bad = &badBody{http.StatusBadRequest, dialect.InvalidRequest, err.Error()}
	}
	w := s.current()
	c := &call{world: w, request: r, started: func() {}}
	c.Call = dialect.Call{Method: r.Method, URL: r.URL, Header: r.Header, Body: body}

	w.lock()
	defer w.unlock()
	c.route = w.api.Route(&c.Call)
	// What is kept must not pin the rest of a long request line or header.
	c.route.Key.Scope = strings.Clone(c.route.Key.Scope)
	c.logged = &Request{
		Method: strings.Clone(r.Method), Path: strings.Clone(r.URL.Path),
		Account:   strings.Clone(cmp.Or(w.accounts[c.route.APIKey], c.route.APIKey)),
		Key:       strings.Clone(cmp.Or(c.route.Key.Value, c.route.AboutKey)),
		Reference: strings.Clone(c.route.Order.Reference),
		Body:      body, MovesMoney: c.route.Kind == dialect.Payment || c.route.Kind == dialect.Refund,
	}
	switch {
	case bad != nil: // a fault would hide why it is refused
		c.badBody = bad
	case r.Header.Get(FaultHeader) != "":
		c.fault = named
	case s.nextFault != nil:
		w.unlock()
		c.fault = s.nextFault(c) // as it is sent, so that the next dial meets the next fault
		time.Sleep(s.latency)
		w.lock()
	default:
		c.fault = w.plan[c.aim()].next()
	}
	c.logged.Fault = c.fault.text()
	w.arrive(c.logged)
	c.Origin = dialect.Origin{Account: c.logged.Account, Key: c.logged.Key, Request: c.logged.Number}
	return c
}

// aim returns which faults can hit the request.
func (c *call) aim() aim {
	if c.route.Kind == dialect.Lookup {
		return atLookups
	}
	return atPayments
}

// readBody returns the request's body, unless it is too large, too deep, too slow
// or compressed.
func readBody(rw http.ResponseWriter, r *http.Request) ([]byte, *badBody) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	// A ResponseWriter that cannot set deadlines leaves them to its own server.
	control := http.NewResponseController(rw)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	refuse := func(status int, code, message string) ([]byte, *badBody) {
		rw.Header().Set("Connection", "close")
		return nil, &badBody{status, code, message}
	}
	const tooLarge = "the request body is larger than 1 MiB"
	if r.ContentLength > maxBody {
		return refuse(http.StatusRequestEntityTooLarge, "request_too_large", tooLarge)
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "unsupported_encoding", "the request body must not be compressed")
	}
	body, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(http.StatusRequestEntityTooLarge, "request_too_large", tooLarge)
	}
	if err != nil {
		return refuse(http.StatusRequestTimeout, "request_timeout", fmt.Sprintf("the whole request body did not arrive within %v", bodyTimeout))
	}
	_ = control.SetReadDeadline(time.Time{})
	if tooDeep(body) {
		return refuse(http.StatusBadRequest, dialect.InvalidRequest, fmt.Sprintf("the request's JSON is nested more than %d levels deep", maxDepth))
	}
	return body, nil
}

// tooDeep reports whether body starts as JSON that passes maxDepth.
func tooDeep(body []byte) bool {
	if bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) <= maxDepth {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	for depth := 0; depth <= maxDepth; {
		token, err := decoder.Token()
		switch {
		case err != nil:
			return false
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return true
}
