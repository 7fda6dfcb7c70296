package payonce_test

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/payonce/payonce"
)

// acme is a provider as a user would write one.
var acme = payonce.Provider{
	KeyHeader: "Idempotency-Key", MaxKeyLength: 40, KeyRetention: time.Hour,
	Deduplicates: func(req *http.Request) bool { return req.Method == http.MethodPost && req.URL.Path != "/token" },
	Read: func(resp *http.Response, body []byte) payonce.Meaning {
		if string(body) == "refused by the bank" {
			return payonce.MeansDeclined
		}
		return map[int]payonce.Meaning{
			200: payonce.MeansSucceeded, 202: payonce.MeansPending, 401: payonce.MeansRefused, 402: payonce.MeansDeclined,
			409: payonce.MeansProcessing, 422: payonce.MeansKeyReused, 429: payonce.MeansBusy, 503: payonce.MeansRetry,
		}[resp.StatusCode]
	},
}

const acmeURL = "http://127.0.0.1:0"

func through(t *testing.T, cfg payonce.TransportConfig) *http.Client {
	if cfg.Provider.Read == nil {
		cfg.Provider = acme
	}
	rt, err := payonce.NewTransport(cfg)
	if err != nil {
		t.Fatal(err)
	}
	client := &http.Client{Transport: rt}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func (s *script) through(t *testing.T) *http.Client {
	return through(t, payonce.TransportConfig{Base: s.transport(), Retry: quick})
}

type page struct {
	status int
	body   string
}

func fetch(ctx context.Context, client *http.Client, method, url, body string, header ...string) (*page, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header[header[i]] = []string{header[i+1]}
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return &page{resp.StatusCode, string(text)}, err
}

func post(ctx context.Context, client *http.Client, url, body string, header ...string) (*page, error) {
	return fetch(ctx, client, http.MethodPost, url, body, header...)
}

func noConnection(req *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(req.Context()).GetConn("")
	return nil, errors.New("connection refused")
}

func TestTransportConfigNamesTheField(t *testing.T) {
	for want, change := range map[string]func(*payonce.TransportConfig){
		"Provider is required":  func(c *payonce.TransportConfig) { c.Provider = payonce.Provider{} },
		"Provider.KeyHeader":    func(c *payonce.TransportConfig) { c.Provider.KeyHeader = "Key:" },
		"Provider.KeyRetention": func(c *payonce.TransportConfig) { c.Provider.KeyRetention = 0 },
		"Provider.Deduplicates": func(c *payonce.TransportConfig) { c.Provider.Deduplicates = nil },
		"Provider.Read":         func(c *payonce.TransportConfig) { c.Provider.Read = nil },
		"MaxKeyLength":          func(c *payonce.TransportConfig) { c.Provider.MaxKeyLength = 32 },
		"Retry.MaxElapsed":      func(c *payonce.TransportConfig) { c.Retry.MaxElapsed = -1 },
	} {
		cfg := payonce.TransportConfig{Provider: acme}
		change(&cfg)
		_, err := payonce.NewTransport(cfg)
		wantText(t, err, want)
	}
}

func TestWhatPassesThroughTheTransport(t *testing.T) {
	for name, tc := range map[string]struct {
		replies steps
		want    payonce.Outcome
		passes  int // the status that the caller sees, or 0 for an *Error
		sent    int
	}{
		"success after faults":  {steps{reset, respond(409, ""), respond(200, "as is")}, payonce.Succeeded, 200, 3},
		"success cut short":     {steps{cutShort(200), respond(200, "as is")}, payonce.Succeeded, 200, 2},
		"decline after doubt":   {steps{reset, respond(402, "as is")}, payonce.Declined, 402, 2},
		"decline cut short":     {steps{cutShort(402), respond(402, "as is")}, payonce.Declined, 402, 2},
		"pending":               {steps{respond(202, "as is")}, payonce.Unknown, 202, 1},
		"refusal":               {steps{respond(429, ""), respond(401, "as is")}, payonce.NotExecuted, 401, 2},
		"throttled to the end":  {steps{respond(429, "as is")}, payonce.NotExecuted, 429, 3},
		"refusal after doubt":   {steps{reset, respond(401, "")}, payonce.Unknown, 0, 2},
		"throttled after doubt": {steps{respond(503, ""), respond(429, "")}, payonce.Unknown, 0, 3},
		"500":                   {steps{respond(500, "")}, payonce.Unknown, 0, 1},
		"redirect":              {steps{respond(307, "", "Location", "/other")}, payonce.Unknown, 0, 1},
		"key reused":            {steps{respond(422, "")}, payonce.Unknown, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := &script{writes: tc.replies}
			ctx, op := payonce.Track(t.Context(), payonce.Intent{})
			got, err := post(ctx, s.through(t), acmeURL+"/charges", "amount=1")
			s.wantSent(t, tc.sent)
			if op.Outcome() != tc.want || op.Intent().Key() != s.sent[0].key {
				t.Errorf("the operation ended as %v", op.Err())
			}
			if tc.passes == 0 {
				if e := checked(t, tc.want, got, err); e.Intent != op.Intent() || !e.MayHaveExecuted {
					t.Errorf("got %#v", e)
				}
			} else if err != nil || *got != (page{tc.passes, "as is"}) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestProvidersLongTimeoutLeavesTimeToAskAgain(t *testing.T) {
	patient := acme
	patient.AttemptTimeout, patient.MaxElapsed = time.Minute, 3*time.Minute
	for _, tc := range []struct {
		deadline, ownTimeout, resentAfter time.Duration
		sent                              int
	}{{30 * time.Second, 0, 10 * time.Second, 2}, {time.Hour, 0, time.Minute, 2}, {30 * time.Second, time.Minute, 0, 1}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			s := &script{writes: steps{silent, paid}}
			cfg := payonce.TransportConfig{Provider: patient, Base: s.transport(), Retry: payonce.RetryPolicy{AttemptTimeout: tc.ownTimeout}}
			_, err := post(ctx, through(t, cfg), acmeURL, "amount=1")
			s.wantSent(t, tc.sent)
			if got := s.sent[len(s.sent)-1].at.Sub(s.sent[0].at).Truncate(time.Second); got != tc.resentAfter {
				t.Errorf("%+v: resent after %v: %v", tc, got, err)
			}
		})
	}
}

func TestDeclineInsideA200(t *testing.T) {
	s := &script{writes: steps{respond(200, "refused by the bank")}}
	ctx, op := payonce.Track(t.Context(), payonce.Intent{})
	if _, err := post(ctx, s.through(t), acmeURL, "amount=1"); err != nil || op.Outcome() != payonce.Declined {
		t.Errorf("got %v, and the operation ended as %v", err, op.Err())
	}
}

func TestTransportKeys(t *testing.T) {
	quoting := acme
	quoting.QuoteKey = true
	s := &script{writes: steps{paid}}
	client := through(t, payonce.TransportConfig{Provider: quoting, Base: s.transport()})
	intent, _ := payonce.IntentFromKey(`a"b`, time.Now())
	tracked, _ := payonce.Track(t.Context(), intent)
	for i, tc := range []struct {
		ctx    context.Context
		header []string
		want   string
	}{
		{t.Context(), []string{"Idempotency-Key", `"own"`}, `"own"`},
		{t.Context(), []string{"idempotency-key", "own"}, "own"},
		{tracked, []string{"Idempotency-Key", "sdk"}, `"a\"b"`},
		{t.Context(), nil, ""},
		{t.Context(), nil, ""},
	} {
		if _, err := post(tc.ctx, client, acmeURL, "amount=1", tc.header...); err != nil || s.sent[i].key != cmp.Or(tc.want, s.sent[i].key) {
			t.Errorf("sent key %s, want %s: %v", s.sent[i].key, tc.want, err)
		}
	}
	if a, b := s.sent[3].key, s.sent[4].key; a == b || len(a) != 38 {
		t.Errorf("two equal payments got keys %s and %s", a, b)
	}
}

func TestWriteWithoutDeduplicationTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		got, err := post(t.Context(), (&script{writes: steps{silent}}).through(t), acmeURL+"/token", "grant")
		if wantOutcome(t, payonce.Unknown, got, err); time.Since(start) != 25*time.Second {
			t.Errorf("took %v", time.Since(start))
		}
	})
}

func TestWriteWithoutDeduplicationIsSentOnce(t *testing.T) {
	for _, tc := range []struct {
		reply  httpmock.Responder
		passes bool
	}{{respond(503, ""), true}, {respond(429, ""), true}, {reset, false}, {respond(307, "", "Location", "/token"), false}} {
		s := &script{writes: steps{tc.reply}}
		got, err := post(t.Context(), s.through(t), acmeURL+"/token", "grant")
		if !tc.passes {
			wantOutcome(t, payonce.Unknown, got, err)
		}
		if len(s.sent) != 1 || s.sent[0].key != "" || s.sent[0].body != "grant" || (err == nil) != tc.passes {
			t.Errorf("sent %+v: %v", s.sent, err)
		}
	}
}

type closeCounter struct {
	io.Reader
	closes atomic.Int64
}

func (c *closeCounter) Close() error { c.closes.Add(1); return nil }

func TestRoundTripperContract(t *testing.T) {
	for name, tc := range map[string]struct {
		method string
		body   io.Reader
		length int64
		want   string
	}{
		"write":            {http.MethodPost, strings.NewReader("amount=1"), 0, ""},
		"read with a body": {http.MethodGet, strings.NewReader("amount=1"), 8, ""},
		"endless":          {http.MethodPost, readerFunc(func(p []byte) (int, error) { return len(p), nil }), 0, "limit of 32 MiB"},
		"declared huge":    {http.MethodPost, strings.NewReader(""), 1 << 40, "limit of 32 MiB"},
		"short":            {http.MethodPost, strings.NewReader("amount=1"), 9, "ContentLength"},
		"unreadable":       {http.MethodPost, readerFunc(func([]byte) (int, error) { return 0, errors.New("disk") }), 0, "disk"},
	} {
		t.Run(name, func(t *testing.T) {
			var replies []*closeCounter
			base := roundTripFunc(func(req *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(req.Body); string(body) != "amount=1" {
					t.Errorf("sent %q", body)
				}
				replies = append(replies, &closeCounter{Reader: strings.NewReader("")})
				return &http.Response{StatusCode: []int{503, 200}[len(replies)-1], Body: replies[len(replies)-1]}, nil
			})
			body := &closeCounter{Reader: tc.body}
			req := httptest.NewRequestWithContext(t.Context(), tc.method, acmeURL+"/charges", nil)
			req.Body, req.ContentLength = body, tc.length
			req.Header.Set("Accept-Encoding", "br")
			before := req.Clone(req.Context())

			resp, err := through(t, payonce.TransportConfig{Base: base, Retry: quick}).Transport.RoundTrip(req)
			if tc.want != "" {
				wantText(t, checked(t, payonce.NotExecuted, resp, err), tc.want)
			} else if err != nil || resp.Request != req || len(replies) != 2 {
				t.Fatalf("%d replies: %v", len(replies), err)
			}
			if !reflect.DeepEqual(req, before) {
				t.Errorf("the request became %+v", req)
			}
			for _, body := range append(replies, body) {
				if body.closes.Load() != 1 {
					t.Errorf("a body was closed %d times", body.closes.Load())
				}
			}
		})
	}
}

func TestBodilessPostIsNotResentUnseen(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		for _, path := range []string{"/capture", "/token"} {
			var deliveries atomic.Int64
			srv := serve(func(_ http.ResponseWriter, r *http.Request) {
				if r.ProtoMajor == 1 && (r.Header.Get("Content-Length") != "0" || r.TransferEncoding != nil) {
					t.Errorf("got headers %v and encoding %v", r.Header, r.TransferEncoding)
				}
				if deliveries.Add(1) == 2 { // on the connection that the first left open
					panic(http.ErrAbortHandler)
				}
			})
			client := through(t, payonce.TransportConfig{Base: srv.Client().Transport, Retry: payonce.RetryPolicy{MaxAttempts: 1}})
			for _, want := range []payonce.Outcome{payonce.Succeeded, payonce.Unknown} {
				got, err := post(t.Context(), client, srv.URL+path, "", "Idempotency-Key", want.String())
				wantOutcome(t, want, got, err)
			}
			if deliveries.Load() != 2 {
				t.Errorf("%s: %d deliveries", path, deliveries.Load())
			}
		}
	})
}

func TestProviderReadsACompressedReply(t *testing.T) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		zip := gzip.NewWriter(w)
		defer zip.Close()
		_, _ = io.WriteString(zip, "refused by the bank")
	}))
	defer srv.Close()
	ctx, op := payonce.Track(t.Context(), payonce.Intent{})
	if _, err := post(ctx, through(t, payonce.TransportConfig{}), srv.URL, "amount=1", "Accept-Encoding", "gzip"); op.Outcome() != payonce.Declined {
		t.Errorf("got %v, and the operation ended as %v", err, op.Err())
	}
}

func TestReadsAreRetried(t *testing.T) {
	cutJSON := func(req *http.Request) (*http.Response, error) {
		resp, err := cutShort(200)(req)
		resp.Header.Set("Content-Type", "application/json")
		return resp, err
	}
	for _, tc := range []struct {
		replies steps
		want    *page
	}{
		{steps{reset, cutJSON, respond(200, "ok")}, &page{200, "ok"}},
		{steps{respond(429, ""), reset, respond(404, "none")}, &page{404, "none"}},
		{steps{respond(503, "down")}, &page{503, "down"}},
		{steps{noConnection}, nil},
	} {
		s := &script{lookups: tc.replies}
		got, err := fetch(t.Context(), s.through(t), http.MethodGet, acmeURL, "")
		if tc.want == nil {
			wantOutcome(t, payonce.Unknown, got, err)
		}
		if !reflect.DeepEqual(got, tc.want) || len(s.queried) != 3 || s.queried[0].key != "" {
			t.Errorf("got %v after %+v, want %v: %v", got, s.queried, tc.want, err)
		}
	}
}

func TestDownloadsStreamPastEveryLimit(t *testing.T) {
	const size = 64 << 20
	for kind, length := range map[string]int64{"application/json": -1, "text/csv": -1, "application/pdf": size} {
		synctest.Test(t, func(t *testing.T) {
			var produced int64
			var exchange context.Context
			base := roundTripFunc(func(req *http.Request) (*http.Response, error) {
				exchange = req.Context()
				body := io.LimitReader(readerFunc(func(p []byte) (int, error) { produced += int64(len(p)); return len(p), exchange.Err() }), size)
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {kind}}, ContentLength: length, Body: io.NopCloser(body)}, nil
			})
			resp, err := through(t, payonce.TransportConfig{Base: base}).Get(acmeURL)
			if err != nil || produced > 1<<20 {
				t.Fatalf("%s: held back %d bytes: %v", kind, produced, err)
			}
			time.Sleep(time.Hour)
			n, err := io.Copy(io.Discard, resp.Body)
			if resp.Body.Close(); n != size || err != nil || exchange.Err() == nil {
				t.Errorf("%s: read %d bytes: %v; after Close: %v", kind, n, err, exchange.Err())
			}
		})
	}
}

func TestThrottledHostDoesNotHoldUpAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := through(t, payonce.TransportConfig{Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if req.URL.Hostname() == "127.0.0.2" {
				return respond(429, "")(req)
			}
			return paid(req)
		})})
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() { _, _ = post(t.Context(), client, "http://127.0.0.2:0", "amount=1") })
		}
		time.Sleep(time.Second)
		start := time.Now()
		if _, err := post(t.Context(), client, acmeURL, "amount=1"); err != nil || time.Since(start) != 0 {
			t.Errorf("took %v: %v", time.Since(start), err)
		}
		calls.Wait()
	})
}

func TestTransportErrorsShowTheCodeAndNoSecret(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":{"code":"bad_` + apiKey + `","message":"No such payment method: pm_card"}}`: "bad_[redacted]",
		`{"error":{"type":"api_error"}}`: "api_error",
		`{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"ORDER_EXPIRED"},{"issue":"OTHER"}]}`: "ORDER_EXPIRED",
		`{"name":"INTERNAL_SERVER_ERROR"}`: "INTERNAL_SERVER_ERROR",
		`{"type":"PG_PROVIDER"}`:           "PG_PROVIDER",
	} {
		s := &script{writes: steps{respond(500, body)}}
		got, err := post(t.Context(), s.through(t), acmeURL, "payment_method=pm_card", "Authorization", "Bearer "+apiKey)
		if e := checked(t, payonce.Unknown, got, err); e.Code != want || e.Message != "" {
			t.Errorf("got %#v, want code %s", e, want)
		}
	}
}
