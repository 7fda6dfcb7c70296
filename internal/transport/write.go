package transport

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// maxBody bounds a request's body, which is held in memory to be resent.
const maxBody = 32 << 20

// write is a request that the provider deduplicates, as the caller made it.
type write struct {
	// Request has no Body, and its GetBody gives Body.
	Request *http.Request
	Body    []byte
	// Key is the idempotency key that it came with, if any.
	Key string
}

// digest identifies a write.
type digest [sha256.Size]byte

// content returns what w asks for.
func (w *write) content() digest { return w.hash("body", w.Body) }

// identity is the same for a write and its repeats: by its key if it has one, and else by its content.
func (w *write) identity() digest {
	if w.Key != "" {
		return w.hash("key", []byte(w.Key))
	}
	return w.content()
}

func (w *write) hash(by string, content []byte) (sum digest) {
	h := sha256.New()
	fmt.Fprintf(h, "%s %q %s:", w.Request.Method, w.Request.URL, by)
	h.Write(content)
	h.Sum(sum[:0])
	return sum
}

// takeBody reads and closes req's body, and sets GetBody to give it again. The result is never nil.
func takeBody(req *http.Request) ([]byte, error) {
	source := cmp.Or[io.ReadCloser](req.Body, http.NoBody)
	defer source.Close()
	var body []byte
	var err error
	if req.ContentLength <= maxBody {
		body, err = engine.ReadUpTo(source, req.ContentLength, maxBody)
	}
	req.Body, req.GetBody = nil, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	switch size := int64(len(body)); {
	case err != nil:
		return []byte{}, fmt.Errorf("reading the request's body: %w", err)
	case max(size, req.ContentLength) > maxBody:
		return []byte{}, fmt.Errorf("the request's body is over the limit of %d MiB", maxBody>>20)
	case req.ContentLength > 0 && size != req.ContentLength:
		return []byte{}, fmt.Errorf("the request's body has %d bytes, and its ContentLength is %d", size, req.ContentLength)
	}
	return body, nil
}

// takeHeader removes a header however its name is spelled, and returns its value.
func takeHeader(h http.Header, name string) (value string) {
	for spelling, values := range h {
		if strings.EqualFold(spelling, name) {
			if len(values) > 0 {
				value = cmp.Or(strings.TrimSpace(values[0]), value)
			}
			delete(h, spelling)
		}
	}
	return value
}

// credentials returns the secrets in req's Authorization header.
func credentials(req *http.Request) []string {
	header := req.Header.Get("Authorization")
	user, password, _ := req.BasicAuth()
	return []string{header[strings.LastIndex(header, " ")+1:], user, password}
}

// readProblem sets the most exact code in a failed reply, and the text of a
// proxy's error. A provider's own message is left out: it may quote a payment
// method, which the transport cannot recognise.
func readProblem(r *engine.Reply) {
	if r.OK() {
		return
	}
	var e struct {
		Code, Name, Type string
		Error            struct{ Code, Type string }
		Details          [1]struct{ Issue string }
	}
	provider.DecodeFields(r.Body, &e)
	r.Code = cmp.Or(e.Code, e.Error.Code, e.Details[0].Issue, e.Name, e.Type, e.Error.Type)
	if r.Status() >= 500 {
		r.Message = provider.PlainText(r.Body)
	}
}
