package mockserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// upstreamTimeout keeps a hung upstream from piling up requests.
const upstreamTimeout = 5 * time.Minute

// Upstream puts the server's keys, faults and ledger in front of h, which answers
// in place of the built-in payments. For a server at a URL, see [Proxy].
//
// In the mock's own dialect every POST is taken to be a refund if its path mentions
// "refund" or "cancel", a hold or its end if it mentions "authorize" or "void", and
// otherwise a charge. It enters the ledger when h answers 2xx with no status that
// says otherwise, such as "failed" or "pending", or once a later reply shows that it
// succeeded. A refund leaves the ledger when a later reply shows that it failed.
//
// Whatever h answers is stored for the key, except a 503 with the code
// "not_executed". The mock answers lookups itself, and passes other requests through.
// A panic, or a reply of more than 1 MiB, becomes a 502.
func Upstream(h http.Handler) Option {
	return func(c *config) { c.upstream = h }
}

// Proxy returns a handler for [Upstream] that forwards to an http or https URL,
// which may have a path prefix. If no connection can be made, the client gets a
// 503 and its key stays free.
func Proxy(baseURL string) (http.Handler, error) {
	target, err := url.Parse(strings.TrimSpace(baseURL))
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("mockserver: the upstream must be a URL such as http://127.0.0.1:12111")
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		// net/http resends by itself on a reused connection, which the ledger would miss.
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
		ModifyResponse: func(resp *http.Response) error {
			resp.Body = abortOnError{resp.Body}
			return nil
		},
		ErrorHandler: func(rw http.ResponseWriter, _ *http.Request, err error) {
			status, code := http.StatusBadGateway, dialect.OutcomeUnknown
			if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
				status, code = http.StatusServiceUnavailable, dialect.NotExecuted
			}
			rw.WriteHeader(status)
			_ = json.NewEncoder(rw).Encode(map[string]string{"error": "the upstream failed: " + err.Error(), "code": code})
		},
	}, nil
}

// abortOnError keeps half of an upstream's reply from being stored as a whole one.
type abortOnError struct{ io.ReadCloser }

func (b abortOnError) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.Close()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

// forward has the upstream answer the request, and posts what it charged.
func (c *call) forward() reply {
	w := c.world
	ctx, cancel := context.WithTimeout(w.ctx, upstreamTimeout) // work goes on when the client leaves
	defer cancel()
	r := c.request.Clone(ctx)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(c.Body)), int64(len(c.Body)), nil
	r.Header.Del("Accept-Encoding") // the ledger has to read the reply
	rec := newRecorder()
	failure := rec.record(w.cfg.upstream, r)
	said := readUpstream(rec.Body)

	w.lock()
	defer w.unlock()
	return c.doing(func() reply {
		if rec.Status/100 == 2 {
			c.account(said)
		}
		switch {
		case failure != nil:
			return c.refuse(http.StatusBadGateway, dialect.OutcomeUnknown, "the upstream failed: "+failure.Error())
		case rec.Status == http.StatusServiceUnavailable && said.Code == dialect.NotExecuted:
			return c.refuse(rec.Status, said.Code, "the upstream is unavailable; nothing was executed")
		}
		rec.Header().Del("Idempotent-Replayed")
		return rec.reply
	})
}
