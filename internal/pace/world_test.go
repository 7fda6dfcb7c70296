package pace_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// These tests run the real client against the mock on virtual time, so a time
// that they assert on is the client's behaviour and not the machine's speed.

// A world is the mock behind a front that may delay or throttle each request.
type world struct {
	t    *testing.T
	mock *mockserver.Server
	// front returns whether to serve the request, or else answer 429.
	front             func(*http.Request) bool
	requests, lookups atomic.Int64
}

func newWorld(t *testing.T, front func(*http.Request) bool) *world {
	return &world{t: t, mock: mockserver.Start(t, mockserver.InMemory()), front: front}
}

func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	if w.requests.Add(1); req.Method == http.MethodGet {
		w.lookups.Add(1)
	}
	if w.front(req) {
		return w.mock.Client().Transport.RoundTrip(req)
	}
	refusal := httptest.NewRecorder()
	http.Error(refusal, `{"code":"rate_limited"}`, http.StatusTooManyRequests)
	return refusal.Result(), nil
}

func (w *world) client() *payonce.Client {
	client, err := payonce.New(payonce.Config{BaseURL: w.mock.URL, APIKey: "sk_test", HTTPClient: &http.Client{Transport: w}})
	if err != nil {
		w.t.Fatal(err)
	}
	return client
}

// body returns a request's body, and leaves it to be read again.
func body(req *http.Request) string {
	if req.Body == nil {
		return ""
	}
	text, _ := io.ReadAll(req.Body)
	req.Body = io.NopCloser(strings.NewReader(string(text)))
	return string(text)
}

// A load is a set of payments that must all succeed, and how long they took.
type load struct {
	t   *testing.T
	ctx context.Context
	sync.WaitGroup

	mu   sync.Mutex
	took []time.Duration
}

func newLoad(t *testing.T) *load { return &load{t: t, ctx: t.Context()} }

func (l *load) pay(client *payonce.Client) {
	start := time.Now()
	_, err := client.CreatePayment(l.ctx, payonce.PaymentParams{Amount: 1000, Currency: "KRW", PaymentMethod: "pm_card"})
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.took = append(l.took, time.Since(start)); err != nil && !l.t.Failed() {
		l.t.Error(err)
	}
}

// work starts workers, spread over clients, that share n payments.
func (l *load) work(n, workers int, clients ...*payonce.Client) *load {
	var taken atomic.Int64
	for i := range workers {
		l.Go(func() {
			for taken.Add(1) <= int64(n) {
				l.pay(clients[i%len(clients)])
			}
		})
	}
	return l
}

// arrive starts n payments at a steady rate, and returns after the last has started.
func (l *load) arrive(n, perSecond int, client *payonce.Client) *load {
	for range n {
		l.Go(func() { l.pay(client) })
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	return l
}

// percentile waits for the payments to end.
func (l *load) percentile(p int) time.Duration {
	l.Wait()
	slices.Sort(l.took)
	return l.took[min(len(l.took)*p/100, len(l.took)-1)]
}

func atMost[T int64 | float64 | time.Duration](t *testing.T, what string, got, limit T) {
	t.Helper()
	if t.Logf("%s: %v", what, got); got > limit {
		t.Errorf("%s: %v, want at most %v", what, got, limit)
	}
}
