package mockserver

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"strconv"
)

// A reply is a whole answer, held in memory so that a fault can damage it.
type reply struct {
	status int
	header http.Header // nil means JSON
	body   []byte
	code   string
}

// proxyPage is what a proxy in front of the server would answer.
func proxyPage(status int) reply {
	return reply{
		status: status,
		header: http.Header{"Content-Type": {"text/html"}},
		body:   fmt.Appendf(nil, "<html><body><h1>%d %s</h1></body></html>\n", status, http.StatusText(status)),
	}
}

func (a reply) send(rw http.ResponseWriter) { a.sendPart(rw, len(a.body)) }

// sendHalf promises the whole body and sends half of it. An empty body has no
// half, so nothing is sent.
func (a reply) sendHalf(rw http.ResponseWriter) {
	if len(a.body) > 0 {
		a.sendPart(rw, len(a.body)/2)
		_ = http.NewResponseController(rw).Flush() // the client may have left
	}
}

func (a reply) sendPart(rw http.ResponseWriter, n int) {
	header := rw.Header()
	if a.header == nil {
		header.Set("Content-Type", "application/json")
	}
	maps.Copy(header, a.header)
	header.Set("Content-Length", strconv.Itoa(len(a.body)))
	rw.WriteHeader(a.status)
	_, _ = rw.Write(a.body[:n]) // the client may have left
}

// recorder is a ResponseWriter that keeps a reply of up to limit bytes.
type recorder struct {
	reply
	limit      int
	overflowed bool
}

func newRecorder(limit int) *recorder {
	return &recorder{reply: reply{header: http.Header{}}, limit: limit}
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = status
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.overflowed = r.overflowed || len(r.body)+len(p) > r.limit; r.overflowed {
		return 0, bytes.ErrTooLarge
	}
	r.body = append(r.body, p...)
	return len(p), nil
}

// size estimates the memory that a holds.
func (a reply) size() int {
	size := cap(a.body)
	for name, values := range a.header {
		for _, value := range values {
			size += 64 + len(name) + len(value)
		}
	}
	return size
}
