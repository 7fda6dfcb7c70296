package payonce

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

// A download holds back at most this much of its reply, so that a small reply
// that is cut short can be fetched again.
const downloadPrefix = 256 << 10

var errTimeout = errors.New("no whole reply in the time allowed")

// reply is the result of one exchange, and what was read from it.
type reply struct {
	resp *http.Response // nil if none came
	body []byte         // nil unless whole
	rest io.ReadCloser  // a download's body, in place of body
	err  error          // why there is no reply, or why it cannot be used

	meaning                  Meaning
	code, message, paymentID string
	record                   *record
	// keyUnknown is a lookup's answer that no request with the key has run so far.
	keyUnknown bool
	// resendIfKeyUnknown marks a failure that is safe to resend only on that answer.
	resendIfKeyUnknown bool
	// maybeFromGateway marks a decline that may be about this request alone, not its key.
	maybeFromGateway bool
}

// afterDoubt reads r again, knowing that an earlier request under its key may have run.
func (r *reply) afterDoubt() {
	if r.maybeFromGateway {
		r.meaning = MeansRefused
		if r.err != nil {
			r.meaning = MeansRetry
		}
	}
}

func (r *reply) status() int {
	if r.resp == nil {
		return 0
	}
	return r.resp.StatusCode
}

func (r *reply) header() http.Header {
	if r.resp == nil {
		return nil
	}
	return r.resp.Header
}

func (r *reply) is2xx() bool { return r.status()/100 == 2 }

// exchange is one request and its reply: the timeout, the bounded read, and
// the evidence of whether the request left this machine.
type exchange struct {
	*engine
	ctx    context.Context // ends with the exchange
	cancel context.CancelCauseFunc
	// download lets a successful reply stream past the timeout and the size limit.
	download bool
	tls      bool

	trace                  httptrace.ClientTrace
	connsAsked, connsGiven atomic.Int32
	body                   sealableBody
}

func (e *engine) newExchange(ctx context.Context) *exchange {
	x := &exchange{engine: e}
	x.trace.GetConn = func(string) { x.connsAsked.Add(1) }
	x.trace.GotConn = func(httptrace.GotConnInfo) { x.connsGiven.Add(1) }
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	return x
}

// do sends req and has read give the reply its meaning. body is that of a write
// with a key, and nil for any other request.
func (x *exchange) do(req *http.Request, body []byte, timeout time.Duration, read func(*reply)) *reply {
	timer := time.AfterFunc(timeout, func() { x.cancel(errTimeout) })
	r := new(reply)
	defer func() {
		timer.Stop()
		if r.rest == nil {
			x.cancel(nil)
		}
	}()

	x.tls = req.URL.Scheme == "https"
	req = req.WithContext(httptrace.WithClientTrace(context.WithValue(x.ctx, exchangeKey{}, x), &x.trace))
	if body != nil {
		x.body.reader.Reset(body)
		if _, plain := x.base.(*http.Transport); plain {
			// Its trace is evidence enough, and it sends a bytes.Reader in one write with the headers.
			sendOnce(req, io.NopCloser(&x.body.reader), int64(len(body)))
		} else {
			sendOnce(req, &x.body, int64(len(body)))
		}
	} else if req.GetBody != nil {
		req.Body, _ = req.GetBody() // the transport's own, which cannot fail
	}
	resp, err := x.roundTrip(req)
	if err != nil {
		r.meaning, r.err = x.failure(err), x.cause(err)
		return r
	}
	r.resp = resp
	if err := x.receive(r); err != nil {
		r.err = fmt.Errorf("reading the reply: %w", x.cause(err))
	}
	read(r)
	return r
}

// roundTrip sends req with the jar's cookies, by which a balancer may keep a key on one server.
func (e *engine) roundTrip(req *http.Request) (*http.Response, error) {
	if e.jar == nil {
		return e.base.RoundTrip(req)
	}
	req.Header = req.Header.Clone()
	for _, cookie := range e.jar.Cookies(req.URL) {
		req.AddCookie(cookie)
	}
	resp, err := e.base.RoundTrip(req)
	if err == nil {
		e.jar.SetCookies(req.URL, resp.Cookies())
	}
	return resp, err
}

// sendOnce gives req a body that net/http cannot rewind. It would otherwise
// resend a write unseen whenever a connection dies, and hide the doubt.
func sendOnce(req *http.Request, body io.ReadCloser, length int64) {
	req.Body, req.GetBody, req.ContentLength, req.TransferEncoding = body, nil, length, nil
	if length == 0 {
		// net/http takes an empty body for one of unknown length, and would send
		// it chunked, which some servers refuse. It drops Content-Length from
		// the map only under that spelling.
		req.TransferEncoding = []string{"identity"}
		req.Header = req.Header.Clone()
		req.Header["content-length"] = []string{"0"}
	}
}

// failure tells what it means that no reply came. No error value proves that
// nothing was sent; only the trace and the unread body together do.
func (x *exchange) failure(err error) Meaning {
	unsent := x.body.seal() && x.connecting()
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lasting := untrusted || isNotTLS(err)
	switch {
	case unsent && lasting:
		return MeansRefused
	case unsent:
		return MeansBusy
	case lasting:
		return MeansDoubt
	default:
		return MeansRetry
	}
}

func (x *exchange) connecting() bool { return x.connsAsked.Load() > 0 && x.connsGiven.Load() == 0 }

// resent reports whether the RoundTripper sent the request again by itself, so
// that the reply says nothing of its first delivery.
func (x *exchange) resent() bool { return x.connsGiven.Load() > 1 }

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
func (x *exchange) receive(r *reply) error {
	resp := r.resp
	if resp.Body == nil { // http.Client forgives a RoundTripper this, so some rely on it
		resp.Body = http.NoBody
	}
	download, limit := x.download && resp.StatusCode < 300, x.maxReply
	if download {
		limit = downloadPrefix
	}
	// What is neither JSON nor of a known length may be a live stream, whose reader must not wait.
	live := download && resp.ContentLength < 0 && !strings.Contains(resp.Header.Get("Content-Type"), "json")
	tooLong := live || resp.ContentLength > limit

	var body []byte
	var err error
	if !tooLong {
		body, err = readUpTo(resp.Body, resp.ContentLength, limit)
		tooLong = int64(len(body)) > limit
	}
	if err == nil && tooLong && download {
		r.rest = &downloadBody{io.MultiReader(bytes.NewReader(body), resp.Body), resp.Body, x.cancel}
		return nil
	}
	resp.Body.Close()
	if err == nil && tooLong {
		err = fmt.Errorf("it is over the limit of %d MiB", limit>>20)
	}
	if err == nil {
		r.body = body
	}
	return err
}

// readUpTo reads r to its end, or to one byte past limit. size is the length expected, if known.
func readUpTo(r io.Reader, size, limit int64) ([]byte, error) {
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
	reader bytes.Reader
	state  atomic.Int32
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
	return b.reader.Read(p)
}

func (b *sealableBody) Close() error { return nil }

func (b *sealableBody) seal() (unread bool) { return b.state.CompareAndSwap(bodyUnread, bodySealed) }
