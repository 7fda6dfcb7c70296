package mockserver

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

type reply = dialect.Reply

// proxyPage is what a proxy in front of the server would answer.
func proxyPage(status int) reply {
	return reply{
		Status: status,
		Header: http.Header{"Content-Type": {"text/html"}},
		Body:   fmt.Appendf(nil, "<html><body><h1>%d %s</h1></body></html>\n", status, http.StatusText(status)),
	}
}

func (c *call) send(rw http.ResponseWriter, answer reply) { c.sendPart(rw, answer, len(answer.Body)) }

// sendHalf promises the whole body and sends half of it. An empty body has no
// half, so nothing is sent.
func (c *call) sendHalf(rw http.ResponseWriter, answer reply) {
	if len(answer.Body) > 0 {
		c.sendPart(rw, answer, len(answer.Body)/2)
		_ = http.NewResponseController(rw).Flush() // the client may have left
	}
}

func (c *call) sendPart(rw http.ResponseWriter, answer reply, n int) {
	header := rw.Header()
	if len(answer.Body) > 0 {
		header.Set("Content-Type", "application/json")
	}
	header.Set("Request-Id", "req_"+strconv.Itoa(c.logged.Number))
	maps.Copy(header, answer.Header)
	header.Set("Date", c.world.now().UTC().Format(http.TimeFormat))
	header.Set("Content-Length", strconv.Itoa(len(answer.Body)))
	rw.WriteHeader(answer.Status)
	_, _ = rw.Write(answer.Body[:n]) // the client may have left
}

// recorder is a ResponseWriter that keeps a reply of up to maxBody bytes.
type recorder struct {
	reply
	overflowed bool
}

func newRecorder() *recorder { return &recorder{reply: reply{Header: http.Header{}}} }

func (r *recorder) Header() http.Header { return r.reply.Header }

func (r *recorder) WriteHeader(status int) {
	if r.Status == 0 && status >= http.StatusOK {
		r.Status = status
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.overflowed = r.overflowed || len(r.Body)+len(p) > maxBody; r.overflowed {
		return 0, bytes.ErrTooLarge
	}
	r.Body = append(r.Body, p...)
	return len(p), nil
}

// sizeOf estimates the memory that a reply holds.
func sizeOf(answer reply) int {
	size := cap(answer.Body)
	for name, values := range answer.Header {
		for _, value := range values {
			size += 64 + len(name) + len(value)
		}
	}
	return size
}

// record has h answer r, and returns why there is no whole reply.
func (r *recorder) record(h http.Handler, request *http.Request) (err error) {
	defer func() {
		if cause := recover(); r.overflowed {
			err = errors.New("its reply is larger than 1 MiB")
		} else if cause != nil {
			err = fmt.Errorf("%.200v", cause)
		}
	}()
	h.ServeHTTP(r, request)
	r.WriteHeader(http.StatusOK)
	return nil
}
