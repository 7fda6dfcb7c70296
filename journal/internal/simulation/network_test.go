package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"syscall"
	"testing/iotest"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// The faults that the mock does not have.
const (
	// refused is a connection that cannot be made.
	refused mockserver.Fault = "refused"
	// overtaken is a proxy that tires of waiting for a request, resends it, and
	// passes on that copy's refusal. The first copy runs only afterwards.
	overtaken mockserver.Fault = "overtaken"
	// straggler is a request that is late by ten minutes or more.
	straggler mockserver.Fault = "straggler"
)

// faults is every fault of the mock's, with those that leave most doubt twice.
var faults = append(mockserver.Faults(), refused, refused, overtaken,
	mockserver.DropAfter, mockserver.Late, mockserver.ErrorBefore, mockserver.ErrorAfter,
	mockserver.Resent(401), mockserver.Resent(404), mockserver.Resent(429), mockserver.Resent(499), mockserver.Resent(503))

// maxDelay is how long a request can be on its way where nothing can block it.
// The journal's promise ends at an hour after the send, and a freeze adds to the delay.
const maxDelay = 55 * time.Minute

// network carries a replica's requests to a mock, by calling its handler.
type network struct {
	r *replica
	a *account
}

func (n network) RoundTrip(req *http.Request) (*http.Response, error) {
	r := n.r
	o, names := n.ownerOf(req)
	if err := r.step(o, "before a request", true); err != nil {
		return nil, err
	}
	fault := n.faultFor(o, req)
	trace := httptrace.ContextClientTrace(req.Context())
	if trace != nil && trace.GetConn != nil {
		trace.GetConn(req.URL.Host)
	}
	if fault == refused {
		r.note(o, "%s: %s %s finds the connection refused", r.name, req.Method, req.URL.Path)
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	if trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
	var body []byte
	if req.Body != nil {
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
		req.Body.Close()
	}
	if named := r.orderIn(body); named != nil {
		o = named
		r.learn(o, names)
	}
	r.count("traffic", "requests")

	// From here on the request arrives, whatever becomes of its sender.
	client, leave := context.WithCancel(req.Context())
	defer leave()
	defer context.AfterFunc(r.ctx, leave)()
	sent := req.Clone(client)
	sent.Body = io.NopCloser(bytes.NewReader(body))
	sent.Header.Set(mockserver.FaultHeader, string(fault))
	arrived := make(chan *http.Response, 1)
	there, back := o.networkDice.between(5*time.Millisecond, 200*time.Millisecond), o.networkDice.between(5*time.Millisecond, 200*time.Millisecond)
	time.AfterFunc(there, func() {
		if fault == overtaken {
			first := sent.Clone(client)
			first.Body = io.NopCloser(bytes.NewReader(body))
			first.Header.Set(mockserver.FaultHeader, string(mockserver.Late.For(100*there)))
			n.serve(o, first, names)
			sent.Header.Set(mockserver.FaultHeader, string(pick(o.networkDice, mockserver.Unauthorized, mockserver.RateLimited, mockserver.Unavailable)))
		}
		resp := n.serve(o, sent, names)
		time.Sleep(back)
		arrived <- resp
	})
	select {
	case <-client.Done():
		if !r.alive() {
			r.note(o, "%s has died with a request on its way", r.name)
		}
		return nil, cmp.Or(req.Context().Err(), errDead)
	case resp := <-arrived:
		if err := r.step(o, "after a request", true); err != nil {
			return nil, err
		}
		if resp == nil {
			return nil, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
		}
		resp.Request = req
		return resp, nil
	}
}

// serve returns the mock's reply, or nil if it broke the connection first.
func (n network) serve(o *order, req *http.Request, names []string) (resp *http.Response) {
	rec, arrival := httptest.NewRecorder(), n.r.now()
	rec.Code = 0
	defer func() {
		cause := recover()
		if err, _ := cause.(error); cause != nil && !errors.Is(err, http.ErrAbortHandler) {
			panic(cause)
		}
		reply := rec.Body.Bytes()
		if named := n.r.orderIn(reply); named != nil && req.URL.RawQuery == "" && orderOf(req.Context()) == nil {
			o = named
			n.r.learn(o, names)
		}
		n.r.note(o, "%s: %s", n.r.name, exchange{req, rec.Code, reply, n.r.now() - arrival})
		if rec.Code == 0 {
			return
		}
		var body io.Reader = rec.Body
		if cause != nil {
			body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		resp = &http.Response{StatusCode: rec.Code, Header: rec.Header(), Body: io.NopCloser(body), ContentLength: -1}
		if cause == nil {
			resp.ContentLength = int64(len(reply))
		}
	}()
	n.a.mock.ServeHTTP(rec, req)
	return nil
}

// faultFor picks what goes wrong with a request.
func (n network) faultFor(o *order, req *http.Request) mockserver.Fault {
	d := o.networkDice.fork()
	fault := n.a.outageFault(req)
	if fault == "" {
		fault = o.nextFault(d, req, n.r.now())
	}
	if fault == "" || n.r.calm.Load() {
		return mockserver.None
	}
	n.r.count("network faults", string(fault))
	switch fault {
	case mockserver.Late, straggler:
		least, most := 50*time.Millisecond, maxDelay
		if fault == straggler {
			least = 10 * time.Minute
		}
		// Stripe can block a payment, so there it may take any time.
		if path := req.URL.Path; n.a.blocks && !strings.Contains(path, "refund") && !strings.Contains(path, "capture") {
			most = 2 * day
		}
		return mockserver.Late.For(d.between(least, most).Round(time.Millisecond))
	case mockserver.Slow, mockserver.GatewayTimeout:
		return fault.For(d.between(100*time.Millisecond, 5*time.Minute).Round(time.Millisecond))
	case mockserver.RateLimited, mockserver.Unavailable:
		if d.chance(0.3) {
			return fault.For(pick(d, time.Second, 2*time.Second, 30*time.Second))
		}
	}
	return fault
}

// ownerOf returns the order that a request is most likely for, and the ids in its
// path and key. The answer chooses only a stream of faults and a timeline.
func (n network) ownerOf(req *http.Request) (*order, []string) {
	names := slices.DeleteFunc(strings.Split(req.URL.Path, "/"), func(part string) bool {
		return len(part) < 4 || !strings.ContainsAny(part, "0123456789") || part == "oauth2"
	})
	if key := keyOf(req); key != "" {
		names = append(names, key[:min(len(key), 36)])
	}
	if o := orderOf(req.Context()); o != nil {
		n.r.learn(o, names)
		return o, names
	}
	n.r.mu.Lock()
	defer n.r.mu.Unlock()
	for _, name := range names {
		if o := n.r.owners[name]; o != nil {
			return o, names
		}
	}
	return n.r.lastOrder.Load(), names
}

func (w *world) learn(o *order, names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		w.owners[name] = o
	}
}

func keyOf(req *http.Request) string {
	return strings.Trim(cmp.Or(req.Header.Get("Idempotency-Key"), req.Header.Get("Paypal-Request-Id")), `"`)
}
