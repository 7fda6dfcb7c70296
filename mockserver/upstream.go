package mockserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// upstreamTimeout keeps a hung upstream from piling up requests.
const upstreamTimeout = 5 * time.Minute

// Upstream puts the server's keys, faults and ledger in front of h, which answers
// in place of the built-in payments. For a server at a URL, see [Proxy].
//
// Every POST is taken to move money, except in [StripeDialect]: a refund if its
// path mentions "refund" or "cancel", and otherwise a charge. It enters the ledger
// when h answers 2xx with no status that says otherwise, such as "failed". Whatever
// h answers is stored for the key, except a 503 with the code "not_executed". The
// mock answers lookups itself, and passes other requests through. A panic, or a
// reply of more than 1 MiB, becomes a 502.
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
			status, code := http.StatusBadGateway, codeOutcomeUnknown
			if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
				status, code = http.StatusServiceUnavailable, codeNotExecuted
			}
			fullDialect{}.refusal(status, code, "the upstream failed: "+err.Error()).send(rw)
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

// upstreamRoute classes a request that the dialect does not know.
func upstreamRoute(r *http.Request) route {
	path := strings.ToLower(r.URL.Path)
	switch {
	case r.Method != http.MethodPost:
		return route{kind: readRoute}
	case strings.Contains(path, "refund"), strings.Contains(path, "cancel"):
		return route{kind: refundRoute, endpoint: r.URL.Path}
	}
	return route{kind: paymentRoute, endpoint: r.URL.Path}
}

// upstreamReply is what the ledger can use of an upstream's answer.
type upstreamReply struct {
	ID        string `json:"id"`
	PaymentID string `json:"paymentId"`
	RefundID  string `json:"refundId"`
	Status    string `json:"status"`
	Code      string `json:"code"`
	Amount    int64  `json:"amount"`
	Currency  string `json:"currency"`
}

// forward has the upstream answer the request, and posts what it charged.
func (c *call) forward() reply {
	rec := newRecorder(maxBody)
	failure := c.callUpstream(rec)
	var said upstreamReply
	_ = json.Unmarshal(rec.body, &said) // any field may be missing or of another type
	if c.route.movesMoney() && rec.status/100 == 2 && movedMoney(said.Status) {
		o := c.order
		o.Amount, o.Currency = cmp.Or(o.Amount, said.Amount), cmp.Or(o.Currency, strings.ToUpper(said.Currency))
		id := cmp.Or(said.RefundID, said.ID, said.PaymentID, fmt.Sprintf("req_%d", c.logged.Number))
		c.world.mu.Lock()
		c.world.post(c, id, o)
		c.world.mu.Unlock()
	}
	switch {
	case failure != "":
		return c.refusal(http.StatusBadGateway, codeOutcomeUnknown, failure)
	case rec.status == http.StatusServiceUnavailable && said.Code == codeNotExecuted:
		return c.refusal(rec.status, said.Code, "the upstream is unavailable; nothing was executed")
	}
	rec.header.Del(replayedHeader)
	return rec.reply
}

// callUpstream returns why there is no whole reply in rec, or "".
func (c *call) callUpstream(rec *recorder) (failure string) {
	defer func() {
		if cause := recover(); rec.overflowed {
			failure = "the upstream's reply is larger than 1 MiB"
		} else if cause != nil {
			failure = fmt.Sprintf("the upstream failed: %.200v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(c.request.Context(), upstreamTimeout)
	defer cancel()
	r := c.request.Clone(ctx)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(c.logged.Body)), int64(len(c.logged.Body)), nil
	r.Header.Del("Accept-Encoding") // the ledger has to read the reply
	c.world.cfg.upstream.ServeHTTP(rec, r)
	rec.WriteHeader(http.StatusOK)
	return ""
}

// movedMoney reads the status in a 2xx reply. A stateless fake gives whatever its
// fixture holds, so only a status that denies the charge counts against it.
func movedMoney(status string) bool {
	switch strings.ToLower(status) {
	case statusFailed, "declined", "requires_action":
		return false
	}
	return true
}
