package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const payload = `{"amount":50000,"currency":"KRW"}`

// key is that of the requests which service.post makes.
var key = idempotency.Key{Scope: "alice", Method: "POST", Path: "/payments", Value: "k1"}

// A service is one replica: the middleware around a handler whose runs are counted.
type service struct {
	*idempotency.Middleware
	http.Handler
	t    testing.TB
	runs atomic.Int64
}

// newService fills in a store, a scope and a logger. A nil handler answers "run N".
func newService(t testing.TB, cfg idempotency.Config, handler http.HandlerFunc) *service {
	t.Helper()
	if cfg.Store == nil {
		cfg.Store = &idempotency.MemoryStore{}
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	cfg.Scope = func(r *http.Request) string { return r.Header.Get("Account") }
	m, err := idempotency.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	s := &service{Middleware: m, t: t}
	s.Handler = m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := s.runs.Add(1); handler == nil {
			fmt.Fprint(w, "run ", n)
		} else {
			handler(w, r)
		}
	}))
	return s
}

type edit func(*http.Request)

func header(name string, values ...string) edit {
	return func(r *http.Request) { r.Header[name] = values }
}

func withKey(values ...string) edit { return header("Idempotency-Key", values...) }

func withBody(body string) edit {
	return func(r *http.Request) {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
	}
}

func newRequest(edits ...edit) *http.Request {
	r, _ := http.NewRequest(key.Method, key.Path, strings.NewReader(payload))
	r.Header = http.Header{"Account": {key.Scope}, "Idempotency-Key": {key.Value}}
	for _, edit := range edits {
		edit(r)
	}
	return r
}

type answer struct {
	*httptest.ResponseRecorder
	t testing.TB
}

func (s *service) post(edits ...edit) answer {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, newRequest(edits...))
	return answer{w, s.t}
}

// start posts in the background.
func (s *service) start() <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- s.post() }()
	return done
}

// The values of Idempotent-Replayed.
const (
	unstored = ""
	first    = "false"
	replayed = "true"
)

func (a answer) want(status int, mark, text string) answer {
	a.t.Helper()
	if got := a.Header().Get("Idempotent-Replayed"); a.Code != status || got != mark || !strings.Contains(a.Body.String(), text) {
		a.t.Errorf("got %d, replayed %q, %.200q; want %d, replayed %q, with %.200q", a.Code, got, a.Body, status, mark, text)
	}
	return a
}

func (s *service) wantRuns(n int64) {
	s.t.Helper()
	if got := s.runs.Load(); got != n {
		s.t.Errorf("the handler ran %d times; want %d", got, n)
	}
}

func (s *service) wantState(want idempotency.State) {
	s.t.Helper()
	if got, err := s.State(s.t.Context(), key); got != want || err != nil {
		s.t.Errorf("the key is %v, %v; want %v", got, err, want)
	}
}

func takes(d time.Duration, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(d)
		fmt.Fprint(w, text)
	}
}

// A link is one replica's connection to a store.
type link struct {
	idempotency.Store
	down   atomic.Bool // calls fail at once
	silent atomic.Bool // calls take effect, but get no answer
}

func through[T any](ctx context.Context, l *link, call func() (T, error)) (T, error) {
	var zero T
	if l.down.Load() {
		return zero, errors.New("connection refused")
	}
	result, err := call()
	if l.silent.Load() {
		<-ctx.Done()
		return zero, ctx.Err()
	}
	return result, err
}

func (l *link) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Record, error) {
	return through(ctx, l, func() (idempotency.Record, error) { return l.Store.Claim(ctx, c) })
}

func (l *link) Finish(ctx context.Context, c idempotency.Claim, reply []byte, retention time.Duration) (bool, error) {
	return through(ctx, l, func() (bool, error) { return l.Store.Finish(ctx, c, reply, retention) })
}

func (l *link) Release(ctx context.Context, c idempotency.Claim) (bool, error) {
	return through(ctx, l, func() (bool, error) { return l.Store.Release(ctx, c) })
}

func (l *link) Get(ctx context.Context, id string) (idempotency.Record, error) {
	return through(ctx, l, func() (idempotency.Record, error) { return l.Store.Get(ctx, id) })
}
