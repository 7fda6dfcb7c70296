// Package mockserver is a payments server for tests. It keeps idempotency keys,
// injects faults and counts the money that moves, so a test can show that a
// checkout charges once whatever the network does.
//
// [Start] runs one for a test, [New] returns one as an http.Handler, and
// [Explore] searches a checkout for double charges.
//
// Every API key is accepted and is an account of its own. A payment method whose
// name contains "declined" or "insufficient", such as "pm_declined", is declined;
// any other, such as "pm_card", succeeds. One whose name contains "slow" takes a
// second to do either.
//
// The server speaks the project's own contract, unless it is given a provider's
// dialect such as [StripeDialect]. There a test can also act as the buyer and the
// bank, and receive webhooks.
package mockserver

import (
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// A Server is a mock payments server. It is safe for concurrent use.
type Server struct {
	// URL is the base URL. It is empty if the server came from [New] without
	// [InMemory].
	URL string

	config
	transport *http.Transport
	client    *http.Client
	http      *http.Server   // nil unless the server listens
	serving   sync.WaitGroup // the accept loop and its connections

	mu       sync.Mutex
	world    *world
	expected []ViolationKind
}

// New returns a server that listens on no socket: serve it as an http.Handler,
// over HTTP/1.1 or HTTP/2, or pass [InMemory]. Call [Server.Close] when done.
func New(options ...Option) *Server {
	s := &Server{config: newConfig(options), transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	s.client = &http.Client{Transport: s.transport}
	s.world = newWorld(&s.config)
	if s.inMemory {
		listener := newPipeListener(s.refuseDial)
		s.transport.DialContext = listener.dial
		s.listen(listener, memoryURL)
	}
	return s
}

// Start runs a server on a free loopback port, or [InMemory], until the test
// ends. It then fails the test, with a timeline, for each [Violation] that was
// not announced with [Server.Expect].
func Start(t testing.TB, options ...Option) *Server {
	t.Helper()
	s := New(options...)
	if !s.inMemory {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatalf("mockserver: %v", err)
		}
		s.listen(listener, "http://"+listener.Addr().String())
	}
	t.Cleanup(func() {
		t.Helper()
		s.Close()
		for _, complaint := range s.complaints() {
			t.Error("mockserver: " + complaint)
		}
	})
	return s
}

func (s *Server) listen(listener net.Listener, url string) {
	s.URL = url
	s.http = &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 2 * bodyTimeout,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.serving.Add(1)
			case http.StateHijacked, http.StateClosed:
				s.serving.Done()
			}
		},
	}
	s.serving.Go(func() { _ = s.http.Serve(listener) }) // returns only when closed
}

// Client returns an HTTP client that reaches the server. Its Transport is an
// *http.Transport, whose DialContext serves clients that take a dialer instead.
func (s *Server) Client() *http.Client { return s.client }

// Close ends stalls, makes slow and late requests finish now, stops listening
// and waits for all of that. The ledger and the log can still be read.
func (s *Server) Close() {
	w := s.current()
	w.close()
	// The side that closes first keeps its port in TIME_WAIT. Thousands of server
	// ports in that state make each new Listen slow.
	s.transport.CloseIdleConnections()
	if s.http != nil {
		_ = s.http.Close() // can only repeat the listener's error from closing
		s.serving.Wait()
	}
	w.wait()
}

// Wait blocks until every request that has arrived has been executed or thrown
// away, slow and late ones included, and the webhooks that are due have been sent.
// It does not wait for stalled replies.
func (s *Server) Wait() { s.current().wait() }

// Now returns the time on the server's clock.
func (s *Server) Now() time.Time { return s.current().now() }

// Advance moves the server's clock forward: keys expire, holds lapse, and slow, late
// and stalled requests and webhooks whose time has come go on. A negative d does
// nothing. The client's clock does not move; inside a synctest bubble, time.Sleep
// moves both.
func (s *Server) Advance(d time.Duration) {
	w := s.current()
	w.advance(d)
	w.ring()
}

// Reset returns the server to its first state: no keys, payments, faults, log,
// violations, webhooks or rotated API keys, and the real time. Requests in progress
// leave no trace.
func (s *Server) Reset() {
	s.mu.Lock()
	old := s.world
	s.world = newWorld(&s.config)
	s.mu.Unlock()
	old.close()
	old.wait()
}

// Expect announces violations that a test causes on purpose. A server from
// [Start] then fails the test only if one of these kinds does not occur, or
// another does.
func (s *Server) Expect(kinds ...ViolationKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = append(s.expected, kinds...)
}

func (s *Server) expects(kind ViolationKind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.expected, kind)
}

// complaints describes the first unexpected violation of each kind, and each
// expected kind that did not occur.
func (s *Server) complaints() []string {
	var complaints []string
	var seen []ViolationKind
	for _, v := range s.Violations() {
		if slices.Contains(seen, v.Kind) {
			continue
		}
		seen = append(seen, v.Kind)
		if !s.expects(v.Kind) {
			complaints = append(complaints, v.String()+"\n"+timeline(v.related(s.Requests()), nil))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kind := range s.expected {
		if !slices.Contains(seen, kind) {
			complaints = append(complaints, "the test expected a "+string(kind)+" violation, but there was none")
		}
	}
	return complaints
}

func (s *Server) current() *world {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.world
}
