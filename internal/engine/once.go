package engine

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

// unprocessedTries bounds the deliveries of a write that an HTTP/2 server keeps turning away.
const unprocessedTries = 5

// Once sends a write that no key protects, and gives its reply the whole call's
// time. It is sent again only on an HTTP/2 server's promise that it was not processed.
func (c *Call) Once(req *http.Request) *Reply {
	reopen := req.GetBody
	if req.Body == nil {
		reopen = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("")), nil }
		req.Body, _ = reopen()
		declareEmpty(req)
	}
	step := Step[struct{}]{Download: true, Read: func(r *Reply) (Meaning, struct{}) {
		if r.Status()/100 == 3 && r.Header().Get("Location") != "" {
			r.Err = errors.New("a write is never redirected")
		}
		return Pending, struct{}{}
	}}
	for {
		c.Attempts++
		r := &send(c.engine.newExchange(c.ctx), req, step, c.engine.Policy.MaxElapsed, c.Evidence).Reply
		if !r.unsent || !unprocessed(r.Err) || reopen == nil || c.Attempts == unprocessedTries {
			return r
		}
		var err error
		if req.Body, err = reopen(); err != nil {
			return r
		}
	}
}
