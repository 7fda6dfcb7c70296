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
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// These tests run the real client against the mock on virtual time, so a time
// that they assert on is the client's behaviour and not the machine's speed.

const ms = time.Millisecond

// A payer takes one payment with a payment method.
type payer func(ctx context.Context, method string) error

// A way is one of the ways to pay that share the pacing.
type way struct {
	name     string
	requests int // a payment, when nothing fails
	dialect  []mockserver.Option
	open     func(url string, base http.RoundTripper) (payer, error)
}

var (
	onStripe = []mockserver.Option{mockserver.StripeDialect()}

	ownContract = way{"own contract", 1, nil, typed(payonce.Provider{})}
	stripe      = way{"Stripe", 2, onStripe, typed(payonce.Stripe)}
	transport   = way{"transport", 1, onStripe, openTransport}
)

func typed(provider payonce.Provider) func(string, http.RoundTripper) (payer, error) {
	return func(url string, base http.RoundTripper) (payer, error) {
		client, err := payonce.New(payonce.Config{Provider: provider, BaseURL: url, APIKey: "sk_test", HTTPClient: &http.Client{Transport: base}})
		return func(ctx context.Context, method string) error {
			_, err := client.CreatePayment(ctx, payonce.PaymentParams{Amount: 1000, Currency: "KRW", PaymentMethod: method})
			return err
		}, err
	}
}

func openTransport(url string, base http.RoundTripper) (payer, error) {
	rt, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe, Base: base})
	return func(ctx context.Context, method string) error {
		ctx, op := payonce.Track(ctx, payonce.Intent{})
		form := strings.NewReader("amount=1000&currency=krw&confirm=true&payment_method=" + method)
		req := httptest.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/payment_intents", form)
		req.Header = http.Header{"Authorization": {"Bearer sk_test"}, "Content-Type": {"application/x-www-form-urlencoded"}}
		resp, err := rt.RoundTrip(req)
		if err == nil {
			resp.Body.Close()
		}
		return op.Wrap(err)
	}, err
}

// run runs test in a bubble of its own.
func run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

func eachWay(t *testing.T, test func(*testing.T, way)) {
	for _, way := range []way{ownContract, stripe, transport} {
		run(t, way.name, func(t *testing.T) { test(t, way) })
	}
}

// A world is the mock behind a front that may delay or throttle each request.
type world struct {
	t    *testing.T
	way  way
	mock *mockserver.Server
	// front returns whether to serve the request, or else answer 429.
	front      func(*http.Request) bool
	retryAfter string
	requests   atomic.Int64
	held       sync.WaitGroup
}

func (way way) world(t *testing.T, front func(*http.Request) bool) *world {
	w := &world{t: t, way: way, mock: mockserver.Start(t, append(way.dialect, mockserver.InMemory())...), front: front}
	t.Cleanup(w.held.Wait)
	return w
}

// RoundTrip lets a sender leave while the front still holds its request.
func (w *world) RoundTrip(req *http.Request) (*http.Response, error) {
	w.requests.Add(1)
	served := make(chan bool, 1)
	w.held.Go(func() { served <- w.front(req) })
	select {
	case <-req.Context().Done():
		return nil, req.Context().Err()
	case ok := <-served:
		if ok {
			return w.mock.Client().Transport.RoundTrip(req)
		}
	}
	refusal := httptest.NewRecorder()
	refusal.Header().Set("Retry-After", w.retryAfter)
	http.Error(refusal, `{"code":"rate_limited"}`, http.StatusTooManyRequests)
	return refusal.Result(), nil
}

func (w *world) client() payer {
	pay, err := w.way.open(w.mock.URL, w)
	if err != nil {
		w.t.Fatal(err)
	}
	return pay
}

// cost returns the requests since the last call, as a multiple of those that the payments need.
func (w *world) cost(payments int) float64 {
	return float64(w.requests.Swap(0)) / float64(payments*w.way.requests)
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

func (l *load) pay(client payer) {
	start := time.Now()
	err := client(l.ctx, "pm_card")
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.took = append(l.took, time.Since(start)); err != nil && !l.t.Failed() {
		l.t.Error(err)
	}
}

// work starts workers, spread over clients, that share n payments.
func (l *load) work(n, workers int, clients ...payer) *load {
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
func (l *load) arrive(n, perSecond int, client payer) *load {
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
	if t.Logf("%s: %v, want at most %v", what, got, limit); got > limit {
		t.Fail()
	}
}

// queue serves one request in each gap, in order, even for senders who have left.
type queue struct {
	gap  time.Duration
	mu   sync.Mutex
	free time.Time
}

// occupy adds work to the queue, and returns how long it is until that is done.
func (q *queue) occupy(work time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.free = time.Now().Add(max(time.Until(q.free), 0) + work)
	return time.Until(q.free)
}

func (q *queue) serve(*http.Request) bool {
	time.Sleep(q.occupy(q.gap))
	return true
}

func (w *world) randomize(rate float64, faults mockserver.Mix) {
	if err := w.mock.Randomize(1, rate, faults); err != nil {
		w.t.Fatal(err)
	}
}
