package payonce_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/engine"
)

var quick = payonce.RetryPolicy{MaxAttempts: 3, InitialBackoff: time.Millisecond}

type serveFunc func(http.HandlerFunc) *httptest.Server

// eachProtocol runs test over TLS on real sockets, with HTTP/1.1 and with HTTP/2.
func eachProtocol(t *testing.T, test func(t *testing.T, serve serveFunc)) {
	for major, name := range map[int]string{1: "HTTP1", 2: "HTTP2"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(h http.HandlerFunc) *httptest.Server {
				srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.ProtoMajor != major {
						t.Errorf("the request used %s", r.Proto)
					}
					if strings.Contains(r.URL.Path, "/keys/") {
						http.NotFound(w, r)
						return
					}
					h(w, r)
				}))
				srv.EnableHTTP2, srv.Config.ErrorLog = major == 2, log.New(io.Discard, "", 0)
				srv.StartTLS()
				t.Cleanup(srv.Close)
				return srv
			})
		})
	}
}

// clientOf uses the default pool, trusting srv's certificate.
func clientOf(t *testing.T, srv *httptest.Server, policy payonce.RetryPolicy) *payonce.Client {
	client := newClient(t, payonce.Config{BaseURL: srv.URL, Retry: policy})
	payonce.PoolOf(client).TLSClientConfig = srv.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	return client
}

// burst makes n payments that are all in flight together.
func burst(t *testing.T, client *payonce.Client, n int, together *sync.WaitGroup) {
	together.Add(n)
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if _, err := client.CreatePayment(t.Context(), order); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestDyingConnectionsCauseNoHiddenResend(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		var warm atomic.Bool
		var together sync.WaitGroup
		var deliveries atomic.Int64
		srv := serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			switch {
			case !warm.Load():
				together.Done()
				together.Wait()
				_, _ = io.WriteString(w, paidBody)
			case deliveries.Add(1) == 1:
				panic(http.ErrAbortHandler)
			default:
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
		client := clientOf(t, srv, quick)
		burst(t, client, 8, &together)
		warm.Store(true)

		payment, err := client.CreatePayment(t.Context(), order)
		if e := checked(t, payonce.Unknown, payment, err); e.Attempts != 2 || deliveries.Load() != 2 {
			t.Errorf("%d deliveries: %v", deliveries.Load(), err)
		}
	})
}

func TestDeliveredThenRefusedIsUnknown(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		var srv *httptest.Server
		var deliveries atomic.Int64
		srv = serve(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.ReadAll(r.Body); deliveries.Add(1) == 1 {
				_, _ = io.WriteString(w, paidBody)
				return
			}
			srv.Listener.Close()
			srv.CloseClientConnections()
		})
		client := clientOf(t, srv, quick)
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)

		payment, err = client.CreatePayment(t.Context(), order)
		wantText(t, checked(t, payonce.Unknown, payment, err), "refused")
		payment, err = client.CreatePayment(t.Context(), order)
		if e := checked(t, payonce.NotExecuted, payment, err); e.Attempts != 3 || deliveries.Load() != 2 {
			t.Errorf("%d deliveries: %v", deliveries.Load(), err)
		}
	})
}

// serveFrames speaks just enough HTTP/2 to answer each request's headers with
// one frame, and counts those requests.
func serveFrames(t *testing.T, frame func(stream uint32) (kind byte, on uint32, payload []byte)) (url string, base *http.Transport, requests *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	write := func(conn net.Conn, kind byte, stream uint32, payload []byte) {
		head := binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, 0}, stream)
		_, _ = conn.Write(append(head, payload...))
	}
	requests = new(atomic.Int64)
	converse := func(conn net.Conn) {
		defer conn.Close()
		const headers, settings, prefaceLength = 1, 4, 24
		_, _ = io.CopyN(io.Discard, conn, prefaceLength)
		write(conn, settings, 0, nil)
		for head := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, head); err != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head)>>8))
			if head[3] == headers {
				requests.Add(1)
				kind, on, payload := frame(binary.BigEndian.Uint32(head[5:]))
				write(conn, kind, on, payload)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go converse(conn)
		}
	}()
	base = &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(func() { listener.Close(); base.CloseIdleConnections() })
	return "http://" + listener.Addr().String(), base, requests
}

func TestHTTP2ErrorsCauseNoHiddenResend(t *testing.T) {
	const rstStream, goAway = 3, 7
	for name, frame := range map[string]func(uint32) (byte, uint32, []byte){
		"PROTOCOL_ERROR": func(stream uint32) (byte, uint32, []byte) { return rstStream, stream, []byte{0, 0, 0, 1} },
		"REFUSED_STREAM": func(stream uint32) (byte, uint32, []byte) { return rstStream, stream, []byte{0, 0, 0, 7} },
		"GOAWAY":         func(uint32) (byte, uint32, []byte) { return goAway, 0, make([]byte, 8) },
	} {
		for _, body := range []string{"amount=1", ""} {
			t.Run(name+"/"+body, func(t *testing.T) {
				url, base, requests := serveFrames(t, frame)
				resp, err := post(t.Context(), through(t, payonce.TransportConfig{Base: base, Retry: quick}), url+"/charges", body)
				want := payonce.NotExecuted // the server's promise that it did not process the request
				if name == "PROTOCOL_ERROR" {
					want = payonce.Unknown
				}
				if e := checked(t, want, resp, err); e.Attempts != 3 || requests.Load() != 3 {
					t.Errorf("%d deliveries: %v", requests.Load(), err)
				}

				// A write without a key is sent again only on that promise.
				requests.Store(0)
				resp, err = post(t.Context(), through(t, payonce.TransportConfig{Base: base}), url+"/token", body)
				if wantOutcome(t, payonce.Unknown, resp, err); (requests.Load() > 1) != (want == payonce.NotExecuted) {
					t.Errorf("a write without a key had %d deliveries: %v", requests.Load(), err)
				}
			})
		}
	}
}

func TestDeadHTTP2ConnectionCostsOneAttempt(t *testing.T) {
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, paidBody) }))
	srv.EnableHTTP2 = true
	srv.StartTLS()
	defer srv.Close()

	client := clientOf(t, srv, payonce.RetryPolicy{MaxAttempts: 2, AttemptTimeout: 2 * time.Second})
	var first atomic.Pointer[mutableConn]
	payonce.PoolOf(client).DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if mutable := (&mutableConn{Conn: conn}); err == nil && first.CompareAndSwap(nil, mutable) {
			return mutable, nil
		}
		return conn, err
	}
	for range 2 {
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)
		first.Load().muted.Store(true)
	}
}

// mutableConn loses what is written to it once muted, like a route that has gone.
type mutableConn struct {
	net.Conn
	muted atomic.Bool
}

func (c *mutableConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestFailedHandshakeIsNotResent(t *testing.T) {
	unreached := func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }
	plain := httptest.NewServer(http.HandlerFunc(unreached))
	defer plain.Close()
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		for url, want := range map[string]string{serve(unreached).URL: "certificate", "https://" + plain.Listener.Addr().String(): "TLS"} {
			payment, err := newClient(t, payonce.Config{BaseURL: url}).CreatePayment(t.Context(), order)
			e := checked(t, payonce.NotExecuted, payment, err)
			if wantText(t, err, want); e.Attempts != 1 {
				t.Error(err)
			}
		}
	})
}

func TestNotSentNeedsAllItsEvidence(t *testing.T) {
	refused := errors.New("connection refused")
	var kept io.Reader
	for name, tc := range map[string]struct {
		want payonce.Outcome
		play func(*httptrace.ClientTrace, *http.Request) (*http.Response, error)
	}{
		"asked, none given": {payonce.NotExecuted, func(trace *httptrace.ClientTrace, req *http.Request) (*http.Response, error) {
			trace.GetConn("")
			kept = req.Body
			return nil, refused
		}},
		"no trace": {payonce.Unknown, func(*httptrace.ClientTrace, *http.Request) (*http.Response, error) { return nil, refused }},
		"body copied": {payonce.Unknown, func(trace *httptrace.ClientTrace, req *http.Request) (*http.Response, error) {
			_, _ = io.Copy(io.Discard, req.Body)
			trace.GetConn("")
			return nil, refused
		}},
		"resent by itself": {payonce.Unknown, func(trace *httptrace.ClientTrace, req *http.Request) (*http.Response, error) {
			trace.GotConn(httptrace.GotConnInfo{})
			trace.GotConn(httptrace.GotConnInfo{})
			return respond(401, "")(req)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			client := newClient(t, payonce.Config{BaseURL: scriptedURL, Retry: payonce.RetryPolicy{MaxAttempts: 1}, HTTPClient: &http.Client{
				Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
					if req.Method == http.MethodGet {
						return noRoute(req)
					}
					return tc.play(httptrace.ContextClientTrace(req.Context()), req)
				}),
			}})
			payment, err := client.CreatePayment(t.Context(), order)
			wantOutcome(t, tc.want, payment, err)
		})
	}
	if late, err := io.ReadAll(kept); len(late) > 0 || err == nil {
		t.Errorf("a body reported as not sent could still be read: %q", late)
	}
}

// The journal frees an order whose calls all deny having executed, so this must not.
func TestHiddenResendMayHaveExecutedWhateverTheReply(t *testing.T) {
	for _, reply := range (steps{respond(401, ""), respond(429, ""), respond(503, `{"code":"not_executed"}`), respond(402, "<h1>Hosting suspended</h1>")}) {
		for _, intent := range []payonce.Intent{{}, payonce.NewIntent()} {
			s := &script{writes: steps{func(req *http.Request) (*http.Response, error) {
				for range 2 {
					httptrace.ContextClientTrace(req.Context()).GotConn(httptrace.GotConnInfo{})
				}
				return reply(req)
			}}}
			payment, err := s.client(t, payonce.Config{Retry: quick}).CreatePayment(t.Context(), withIntent(order, intent))
			if !checked(t, payonce.Unknown, payment, err).MayHaveExecuted {
				t.Errorf("with intent %q, denied having executed: %v", intent, err)
			}
		}
	}
}

func TestPoolSurvivesBurstsAndFailedCalls(t *testing.T) {
	var together sync.WaitGroup
	var failing atomic.Bool
	var peers sync.Map
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peers.Store(r.RemoteAddr, true); failing.Load() {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		together.Done()
		together.Wait()
		_, _ = io.WriteString(w, paidBody)
	}))
	defer srv.Close()
	client := newClient(t, payonce.Config{BaseURL: srv.URL, Retry: quick})
	for range 3 {
		burst(t, client, 64, &together)
		failing.Store(true)
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.NotExecuted, payment, err)
		failing.Store(false)
	}
	conns := 0
	for range peers.Range {
		conns++
	}
	if conns > 70 { // net/http may drop a connection whose writer is slow to finish
		t.Errorf("three bursts of 64 used %d connections", conns)
	}
}

func TestPoolBoundsHandshakesAndNotCalls(t *testing.T) {
	const calls = engine.MaxHandshakes + 30
	var together sync.WaitGroup
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			together.Done()
			together.Wait()
			_, _ = io.WriteString(w, paidBody)
		}
	}))
	// No hello is answered until the bound is reached, so a pool without one runs far past it.
	var waiting atomic.Int64
	full := make(chan struct{})
	reached := sync.OnceFunc(func() { close(full) })
	srv.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if waiting.Add(1) >= engine.MaxHandshakes {
			reached()
		}
		<-full
		return nil, nil
	}}
	srv.Config.ErrorLog = log.New(io.Discard, "", 0)
	srv.StartTLS()
	defer srv.Close()

	client := clientOf(t, srv, payonce.RetryPolicy{AttemptTimeout: time.Minute, MaxElapsed: time.Minute})
	var dialled atomic.Int64
	pool := payonce.PoolOf(client)
	dial := pool.DialContext
	pool.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err == nil && dialled.Add(1) > engine.MaxHandshakes && waiting.Load() < engine.MaxHandshakes {
			t.Error("dialled past the bound before any hello was answered")
		}
		return conn, err
	}
	burst(t, client, calls, &together)
}

func TestHostileRepliesAreRefusedInBoundedMemory(t *testing.T) {
	block := bytes.Repeat([]byte(" "), 1<<20)
	var member bytes.Buffer
	zip := gzip.NewWriter(&member)
	_, _ = zip.Write(block)
	zip.Close()
	repeat := func(w io.Writer, chunk []byte, n int) {
		for ; n != 0; n-- {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}
	nested := strings.Repeat("[", 500_000) + strings.Repeat("]", 500_000)
	for name, tc := range map[string]struct {
		want    string
		timeout time.Duration
		serve   http.HandlerFunc
	}{
		"1 GB": {want: "limit of 1 MiB", serve: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1073741824")
			repeat(w, block, 1024)
		}},
		"gzip bomb": {want: "limit of 1 MiB", serve: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			repeat(w, member.Bytes(), 1024)
		}},
		"endless": {want: "limit of 1 MiB", serve: func(w http.ResponseWriter, _ *http.Request) { repeat(w, block, -1) }},
		"nested":  {want: "not a payment", serve: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, nested) }},
		"slow": {want: "time allowed", timeout: 100 * time.Millisecond, serve: func(w http.ResponseWriter, r *http.Request) {
			for tick := time.Tick(10 * time.Millisecond); r.Context().Err() == nil; <-tick {
				_, _ = w.Write(block[:1])
				_ = http.NewResponseController(w).Flush()
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, serve serveFunc) {
				client := clientOf(t, serve(tc.serve), payonce.RetryPolicy{MaxAttempts: 1, AttemptTimeout: tc.timeout})
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				payment, err := client.CreatePayment(t.Context(), withIntent(order, payonce.NewIntent()))
				runtime.ReadMemStats(&after)
				wantText(t, checked(t, payonce.Unknown, payment, err), tc.want)
				if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 32 {
					t.Errorf("client and server together allocated %d MiB", used)
				}
			})
		})
	}
}
