package engine

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

// A download holds back at most this much of its reply, so that a small reply
// that is cut short can be fetched again.
const downloadPrefix = 256 << 10

var errTimeout = errors.New("no whole reply in the time allowed")

// exchange is one request and its reply: the timeout, the bounded read, and
// the evidence of whether the request left this machine.
type exchange struct {
	engine *Engine
	ctx    context.Context // ends with the exchange
	cancel context.CancelCauseFunc
	tls    bool

	trace                  httptrace.ClientTrace
	connsAsked, connsGiven atomic.Int32
	body                   sealableBody
}

func (e *Engine) newExchange(ctx context.Context) *exchange {
	x := &exchange{engine: e}
	x.trace.GetConn = func(string) { x.connsAsked.Add(1) }
	x.trace.GotConn = func(httptrace.GotConnInfo) { x.connsGiven.Add(1) }
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	return x
}

// send makes the exchange for one attempt of step, and has the step read the reply.
func send[T any](x *exchange, req *http.Request, step Step[T], timeout time.Duration, before Evidence) *Answer[T] {
	started, answer := time.Now(), new(Answer[T])
	r := &answer.Reply
	timer := time.AfterFunc(timeout, func() { x.cancel(errTimeout) })
	defer func() {
		timer.Stop()
		if r.stream == nil {
			x.cancel(nil)
		}
	}()

	resp, err := x.engine.roundTrip(x.prepare(req))
	r.resent, r.Before = x.connsGiven.Load() > 1, before
	if r.resent {
		r.Before.Doubt, r.Before.Ran = true, true
	}
	if err != nil {
		r.unsent = !r.resent && (unprocessed(err) || x.body.seal() && x.connecting())
		r.Meaning, r.Err, r.took = failure(err, r.unsent), x.cause(err), time.Since(started)
		return answer
	}
	r.response = resp
	if err := x.receive(r, step.Download); err != nil {
		r.Err = fmt.Errorf("reading the reply: %w", x.cause(err))
	}
	r.took = time.Since(started)
	r.Meaning, answer.Value = step.Read(r)
	return answer
}

// prepare returns a copy of req that is traced, and whose body net/http cannot
// rewind. It would otherwise resend a write unseen whenever a connection dies,
// and hide the doubt.
func (x *exchange) prepare(req *http.Request) *http.Request {
	x.tls = req.URL.Scheme == "https"
	req = req.WithContext(httptrace.WithClientTrace(context.WithValue(x.ctx, exchangeKey{}, x), &x.trace))
	if req.GetBody = nil; req.Body == nil {
		return req
	}
	// An http.Transport's trace is evidence enough, and it sends a body that it
	// knows to be in memory in one write with the headers.
	if _, plain := x.engine.Base.(*http.Transport); !plain {
		x.body.ReadCloser, req.Body = req.Body, &x.body
	}
	return req
}

// declareEmpty states the length of an empty body. net/http would take it for
// one of unknown length and send it chunked, which some servers refuse.
func declareEmpty(req *http.Request) {
	req.TransferEncoding = []string{"identity"}
	// net/http drops Content-Length from the map only under that spelling.
	req.Header["content-length"] = []string{"0"}
}

// roundTrip sends req with the jar's cookies, by which a balancer may keep a key on one server.
func (e *Engine) roundTrip(req *http.Request) (*http.Response, error) {
	if e.Jar == nil {
		return e.Base.RoundTrip(req)
	}
	req.Header = req.Header.Clone()
	for _, cookie := range e.Jar.Cookies(req.URL) {
		req.AddCookie(cookie)
	}
	resp, err := e.Base.RoundTrip(req)
	if err == nil {
		e.Jar.SetCookies(req.URL, resp.Cookies())
	}
	return resp, err
}

// unprocessedText is how net/http reports the two ways in which an HTTP/2
// server promises that it did not process a request. It exports neither.
var unprocessedText = regexp.MustCompile(`^http2: Transport: cannot retry err \[(stream error: stream ID \d+; ` +
	`REFUSED_STREAM; received from peer|http2: Transport received Server's graceful shutdown GOAWAY)\] after`)

func unprocessed(err error) bool {
	return err != nil && (unprocessedText.MatchString(err.Error()) || unprocessed(errors.Unwrap(err)))
}

// failure tells what it means that no reply came.
func failure(err error, unsent bool) Meaning {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lasting := untrusted || isNotTLS(err)
	switch {
	case unsent && lasting:
		return Refused
	case unsent:
		return Busy
	case lasting:
		return Doubt
	default:
		return Retry
	}
}

// connecting reports whether the request has asked for a connection and got
// none. With a body that was never read, that proves that nothing was sent.
func (x *exchange) connecting() bool { return x.connsAsked.Load() > 0 && x.connsGiven.Load() == 0 }

// served reports whether x has ended, or has a connection for each time that it asked.
func (x *exchange) served() bool {
	return x.ctx.Err() != nil || x.connsGiven.Load() >= x.connsAsked.Load()
}

func isNotTLS(err error) bool {
	record, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok && string(record.RecordHeader[:]) == "HTTP/"
}

// cause keeps this exchange's own timeouts from looking like the end of the caller's context.
func (x *exchange) cause(err error) error {
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return errors.New(err.Error())
	}
	return err
}

// receive reads the reply's body, up to the limit after decompression.
func (x *exchange) receive(r *Reply, download bool) error {
	resp := r.response
	if resp.Body == nil { // http.Client forgives a RoundTripper this, so some rely on it
		resp.Body = http.NoBody
	}
	download, limit := download && resp.StatusCode < 300, x.engine.MaxReply
	if download {
		limit = downloadPrefix
	}
	// What is neither JSON nor of a known length may be a live stream, whose reader must not wait.
	live := download && resp.ContentLength < 0 && !strings.Contains(resp.Header.Get("Content-Type"), "json")
	tooLong := live || resp.ContentLength > limit

	var body []byte
	var err error
	if !tooLong {
		body, err = ReadUpTo(resp.Body, resp.ContentLength, limit)
		tooLong = int64(len(body)) > limit
	}
	if err == nil && tooLong && download {
		r.stream = &downloadBody{io.MultiReader(bytes.NewReader(body), resp.Body), resp.Body, x.cancel}
		return nil
	}
	resp.Body.Close()
	if err == nil && tooLong {
		err = fmt.Errorf("it is over the limit of %d MiB", limit>>20)
	}
	if err == nil {
		r.Body = body
	}
	return err
}

// ReadUpTo reads r to its end, or to one byte past limit. size is the length expected, if known.
func ReadUpTo(r io.Reader, size, limit int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
	_, err := buf.ReadFrom(io.LimitReader(r, limit+1))
	return buf.Bytes(), err
}

// downloadBody ends its exchange when it is closed.
type downloadBody struct {
	io.Reader
	source io.Closer
	cancel context.CancelCauseFunc
}

func (b *downloadBody) Close() error {
	defer b.cancel(nil)
	return b.source.Close()
}

// sealableBody is a request body that can prove that it was never read and never will be.
type sealableBody struct {
	io.ReadCloser
	state atomic.Int32
}

const (
	bodyUnread = iota
	bodyRead
	bodySealed
)

func (b *sealableBody) Read(p []byte) (int, error) {
	if !b.state.CompareAndSwap(bodyUnread, bodyRead) && b.state.Load() == bodySealed {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.ReadCloser.Read(p)
}

func (b *sealableBody) seal() (unread bool) { return b.state.CompareAndSwap(bodyUnread, bodySealed) }
