package payonce_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jarcoal/httpmock"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	apiKey = "sk_test_8f3a61c2"
	// scriptedURL is served by httpmock alone: no socket can have port 0.
	scriptedURL = "http://127.0.0.1:0/api/v1"

	paidBody = `{"paymentId":"pay_1","status":"succeeded","amount":50000,"currency":"KRW"}`
	// In a scripted body, $KEY stands for the request's key.
	paidAnswer = `{"paymentId":"pay_1","status":"succeeded","amount":50000,"currency":"KRW","idempotencyKey":"$KEY"}`
)

var order = payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042"}

func withIntent(p payonce.PaymentParams, intent payonce.Intent) payonce.PaymentParams {
	p.Intent = intent
	return p
}

// respond answers with a status, a body, and headers as pairs of name and value.
func respond(status int, body string, header ...string) httpmock.Responder {
	return func(req *http.Request) (*http.Response, error) {
		key := req.Header.Get("Idempotency-Key")
		if key == "" {
			key = path.Base(strings.TrimSuffix(req.URL.Path, "/resolve"))
		}
		resp := httpmock.NewStringResponse(status, strings.ReplaceAll(body, "$KEY", key))
		for i := 0; i < len(header); i += 2 {
			resp.Header.Set(header[i], header[i+1])
		}
		return resp, nil
	}
}

func stored(status int, body string) httpmock.Responder {
	return respond(status, body, "Idempotent-Replayed", "false")
}

func answer(status int, code string) httpmock.Responder {
	return respond(status, `{"error":"text","code":"`+code+`","idempotencyKey":"$KEY"}`)
}

// streaming answers with a body that next produces.
func streaming(status int, next func(context.Context, []byte) (int, error)) httpmock.Responder {
	return func(req *http.Request) (*http.Response, error) {
		body := readerFunc(func(p []byte) (int, error) { return next(req.Context(), p) })
		return &http.Response{StatusCode: status, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(body)}, nil
	}
}

func cutShort(status int) httpmock.Responder {
	return streaming(status, func(_ context.Context, p []byte) (int, error) { return copy(p, `{"code":`), io.ErrUnexpectedEOF })
}

func stalledBody(status int) httpmock.Responder {
	return streaming(status, func(ctx context.Context, _ []byte) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

var (
	paid       = respond(200, paidBody)
	keyUnknown = answer(404, "key_unknown")
	noRoute    = respond(404, "404 page not found")
	reset      = httpmock.NewErrorResponder(errors.New("connection reset by peer"))
)

func silent(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

type steps = []httpmock.Responder

// script answers writes and lookups in turn, repeats its last answer, and records what it received.
type script struct {
	writes, lookups steps

	mu            sync.Mutex
	sent, queried []received
}

type received struct {
	at               time.Time
	method, uri, key string
	body             string
}

func (s *script) transport() http.RoundTripper {
	mock := httpmock.NewMockTransport()
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		mock.RegisterRegexpResponder(method, anyURL, s.serve)
	}
	return mock
}

var anyURL = regexp.MustCompile("")

func (s *script) serve(req *http.Request) (*http.Response, error) {
	got := received{at: time.Now(), method: req.Method, uri: req.URL.RequestURI(), key: req.Header.Get("Idempotency-Key")}
	if req.Body != nil {
		body, _ := io.ReadAll(req.Body)
		got.body = string(body)
	}
	log, answers := &s.sent, s.writes
	if req.Method == http.MethodGet || strings.HasSuffix(req.URL.Path, "/resolve") {
		log, answers = &s.queried, s.lookups
	}
	if len(answers) == 0 {
		answers = steps{noRoute}
	}
	s.mu.Lock()
	*log = append(*log, got)
	next := answers[min(len(*log), len(answers))-1]
	s.mu.Unlock()
	return next(req)
}

func (s *script) client(t *testing.T, cfg payonce.Config) *payonce.Client {
	cfg.BaseURL, cfg.HTTPClient = scriptedURL, &http.Client{Transport: s.transport()}
	return newClient(t, cfg)
}

// wantSent checks that n writes arrived, all with one key and one body.
func (s *script) wantSent(t *testing.T, n int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sent) != n {
		t.Errorf("the server received %d writes, want %d", len(s.sent), n)
	}
	for _, got := range s.sent {
		if first := s.sent[0]; got.key == "" || got.key != first.key || got.body != first.body {
			t.Errorf("sent key %q with %s, after key %q with %s", got.key, got.body, first.key, first.body)
		}
	}
}

func newClient(t testing.TB, cfg payonce.Config) *payonce.Client {
	t.Helper()
	if cfg.APIKey == "" {
		cfg.APIKey = apiKey
	}
	client, err := payonce.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// wantOutcome checks a call's outcome, and the shape that every result has.
func wantOutcome[T any](t *testing.T, want payonce.Outcome, result *T, err error) {
	t.Helper()
	if got := payonce.OutcomeOf(err); got != want {
		t.Fatalf("the outcome is %v, want %v; error: %v", got, want, err)
	}
	if (result == nil) == (err == nil) {
		t.Fatalf("got result %+v with error %v", result, err)
	}
	if err != nil && !errors.As(err, new(*payonce.Error)) {
		t.Fatalf("the error is a %T", err)
	}
}

// checked is wantOutcome for a test that goes on to look at the error.
func checked[T any](t *testing.T, want payonce.Outcome, result *T, err error) *payonce.Error {
	t.Helper()
	wantOutcome(t, want, result, err)
	e, _ := errors.AsType[*payonce.Error](err)
	return e
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q does not mention %q", err, part)
		}
	}
}
