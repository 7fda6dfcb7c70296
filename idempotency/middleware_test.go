package idempotency_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/idempotency"
)

func TestReplayIsExact(t *testing.T) {
	s := newService(t, idempotency.Config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Odd"] = []string{"b", "a\xff"}
		w.Header().Set("Set-Cookie", "session=secret")
		w.Header().Set("Idempotent-Replayed", "forged")
		w.Header().Del("Cache-Control")
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Too-Late", "1")
		w.(http.Flusher).Flush()
		_, _ = io.Copy(w, r.Body)
	})
	inner, requests := s.Handler, 0
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests++
		w.Header().Set("Request-Id", fmt.Sprint(requests))
		w.Header().Set("Cache-Control", "public")
		inner.ServeHTTP(w, r)
	})
	const body = "\x00\xff binary"
	for i, want := range []http.Header{
		{"X-Odd": {"b", "a\xff"}, "Request-Id": {"1"}, "Idempotent-Replayed": {first}, "Set-Cookie": {"session=secret"}},
		{"X-Odd": {"b", "a\xff"}, "Request-Id": {"2"}, "Idempotent-Replayed": {replayed}},
	} {
		if got := s.post(withBody(body)); got.Code != http.StatusCreated || got.Body.String() != body || !reflect.DeepEqual(got.Header(), want) {
			t.Errorf("reply %d: got %d %q %q", i, got.Code, got.Header(), got.Body)
		}
	}
	s.wantRuns(1)
}

func TestSimultaneousDuplicatesRunOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, idempotency.Config{}, takes(time.Second, "paid"))
		var mu sync.Mutex
		var wg sync.WaitGroup
		statuses := map[int]int{}
		for range 50 {
			wg.Go(func() {
				code := s.post().Code
				mu.Lock()
				defer mu.Unlock()
				statuses[code]++
			})
		}
		synctest.Wait()
		s.wantState(idempotency.Running)
		s.post().want(409, unstored, `"processing"`)
		s.post(withBody(`{"amount":1}`)).want(422, unstored, `"key_reused"`)
		wg.Wait()
		if statuses[200] != 1 || statuses[409] != 49 {
			t.Errorf("statuses: %v", statuses)
		}
		s.post(withBody(`{"amount":1}`)).want(422, unstored, `"key_reused"`)
		s.post(withBody(` {"currency": "KRW", "amount": 5e4}`), withKey(`"k1"`, "k1")).want(200, replayed, "paid")
		s.wantRuns(1)
	})
}

func TestKeysAreScoped(t *testing.T) {
	var seen []idempotency.Key
	s := newService(t, idempotency.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		k, _ := idempotency.KeyFrom(r.Context())
		seen = append(seen, k)
	})
	for _, other := range []edit{
		withKey(`"k1"`), header("Account", "bob"), withKey("K1"),
		func(r *http.Request) { r.Method = http.MethodPatch },
		func(r *http.Request) { r.URL.Path = "/refunds" },
		func(r *http.Request) { r.URL.Path = "/paymentsk"; withKey("1")(r) },
	} {
		s.post(other).want(200, first, "")
	}
	s.post(header("Authorization", "Bearer rotated")).want(200, replayed, "")
	if s.wantRuns(6); seen[0] != key {
		t.Errorf("the handler saw %+v; want %+v", seen[0], key)
	}
}

func TestRefusalsDoNotUseTheKey(t *testing.T) {
	s := newService(t, idempotency.Config{MaxRequestBytes: 200}, nil)
	unknownLength := func(r *http.Request) { r.ContentLength = -1 }
	s.post(withKey()).want(400, unstored, `"key_missing"`)
	s.post(withKey("")).want(400, unstored, `"key_invalid"`)
	s.post(withKey(strings.Repeat("k", 256))).want(400, unstored, "1 to 255")
	s.post(withKey("k1", "k2")).want(400, unstored, "several")
	s.post(header("Account")).want(401, unstored, `"unauthorized"`)
	s.post(withBody(strings.Repeat("x", 201))).want(413, unstored, "200 bytes")
	s.post(withBody(strings.Repeat("x", 201)), unknownLength).want(413, unstored, "200 bytes")
	s.post(header("Content-Encoding", "gzip")).want(415, unstored, "Content-Encoding")
	s.post(withBody(strings.Repeat("[", 65))).want(400, unstored, "nested")
	s.post(func(r *http.Request) { r.Body = io.NopCloser(cutShort{}) }).want(400, unstored, "cut short")
	s.post(func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }).want(500, unstored, "read the request body before")
	s.post(withBody("amount=1"), asForm, unknownLength, func(r *http.Request) { _ = r.ParseForm() }).want(500, unstored, "misconfigured")
	s.wantRuns(0)
	s.post(withBody(""), withKey("empty")).want(200, first, "run 1")
	atTheLimits := strings.Repeat("[", 64) + `"\"` + strings.Repeat("[", 68) + `"` + strings.Repeat("]", 64)
	s.post(withBody(atTheLimits), unknownLength).want(200, first, "run 2")
	s.post(withBody(""), withKey("empty"), unknownLength).want(200, "true", "run 1") // as HTTP/2 may send it
}

var asForm = header("Content-Type", "application/x-www-form-urlencoded")

func TestScopeAndFingerprintMayReadTheForm(t *testing.T) {
	m, err := idempotency.New(idempotency.Config{
		Store:       &idempotency.MemoryStore{},
		Scope:       func(r *http.Request) string { return r.FormValue("shop") },
		Fingerprint: func(r *http.Request, _ []byte) []byte { return []byte(r.FormValue("amount")) },
	})
	if err != nil {
		t.Fatal(err)
	}
	s := &service{t: t, Handler: m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "charged ", r.FormValue("amount"))
	}))}
	s.post(asForm, withBody("shop=a&amount=1")).want(200, first, "charged 1")
	s.post(asForm, withBody("shop=a&amount=2")).want(422, unstored, "key_reused")
}

type cutShort struct{}

func (cutShort) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

func TestUnprotectedRequests(t *testing.T) {
	s := newService(t, idempotency.Config{KeyOptional: true}, func(w http.ResponseWriter, r *http.Request) {
		idempotency.NothingHappened(r.Context())
		idempotency.StillRunning(r.Context())
		_, ok := idempotency.KeyFrom(r.Context())
		fmt.Fprint(w, "protected: ", ok)
	})
	s.post(withKey()).want(200, unstored, "protected: false")
	s.post(func(r *http.Request) { r.Method = http.MethodGet }).want(200, unstored, "protected: false")
	s.post(withKey("")).want(400, unstored, "key_invalid")
	s.wantRuns(2)
}

func TestFailuresAreStored(t *testing.T) {
	for name, c := range map[string]struct {
		handler      http.HandlerFunc
		status       int
		text, logged string
	}{
		"503": {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "down", http.StatusServiceUnavailable) }, 503, "down", ""},
		"panic after a write": {func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			panic("boom")
		}, 500, "outcome_unknown", "boom"},
		"panic after NothingHappened": {func(_ http.ResponseWriter, r *http.Request) {
			idempotency.NothingHappened(r.Context())
			panic(http.ErrAbortHandler)
		}, 500, "outcome_unknown", "abort"},
		"bad status": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(42) }, 500, "outcome_unknown", "42"},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			s := newService(t, idempotency.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, c.handler)
			s.post().want(c.status, first, c.text)
			s.post().want(c.status, replayed, c.text)
			if s.wantRuns(1); !strings.Contains(log.String(), c.logged) {
				t.Errorf("logged %q", &log)
			}
		})
	}
}

func TestNoPolicyFreesTheKeyOfAPanic(t *testing.T) {
	s := newService(t, idempotency.Config{ShouldStore: func(int) bool { return false }}, func(http.ResponseWriter, *http.Request) { panic("after the charge") })
	s.post().want(500, first, "outcome_unknown")
	s.post().want(500, replayed, "outcome_unknown")
	s.wantRuns(1)
}

func TestAKeyCanBeFreed(t *testing.T) {
	byHandler := newService(t, idempotency.Config{}, func(w http.ResponseWriter, r *http.Request) {
		idempotency.NothingHappened(r.Context())
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	byPolicy := newService(t, idempotency.Config{ShouldStore: func(status int) bool { return status < 500 }}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	for _, s := range []*service{byHandler, byPolicy} {
		s.post().want(503, unstored, "")
		s.wantState(idempotency.Absent)
		s.post(withBody("another")).want(503, unstored, "")
		s.wantRuns(2)
	}
}

func TestCustomFingerprint(t *testing.T) {
	s := newService(t, idempotency.Config{Fingerprint: func(r *http.Request, _ []byte) []byte { return []byte(r.Header.Get("Version")) }}, nil)
	s.post().want(200, first, "run 1")
	s.post(withBody("another")).want(200, replayed, "run 1")
	s.post(header("Version", "2")).want(422, unstored, "key_reused")
}

func TestRetention(t *testing.T) {
	for setting, kept := range map[time.Duration]time.Duration{0: 24 * time.Hour, 30 * 24 * time.Hour: 30 * 24 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := newService(t, idempotency.Config{Retention: setting}, nil)
			s.post().want(200, first, "run 1")
			time.Sleep(kept - time.Second)
			s.post().want(200, replayed, "run 1")
			time.Sleep(time.Second)
			s.post(withBody("another")).want(200, first, "run 2")
		})
	}
}

func TestHangingUpDoesNotCancelTheHandler(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	s := newService(t, idempotency.Config{}, func(w http.ResponseWriter, r *http.Request) {
		hangUp()
		fmt.Fprint(w, "error: ", r.Context().Err())
	})
	s.post(func(r *http.Request) { *r = *r.WithContext(ctx) })
	s.post().want(200, replayed, "error: <nil>")
}

func TestAnOversizedReplyIsSentOnceAndNeverRerun(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"body": func(w http.ResponseWriter, _ *http.Request) {
			for i := range 101 {
				fmt.Fprint(w, i%10)
			}
		},
		"header": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Big", strings.Repeat("x", 100)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, idempotency.Config{MaxReplyBytes: 100, Resumable: true, ShouldStore: func(status int) bool { return status < 500 }}, handler)
			direct := httptest.NewRecorder()
			handler(direct, nil)
			if got := s.post().want(200, unstored, ""); got.Body.String() != direct.Body.String() || got.Header().Get("Big") != direct.Header().Get("Big") {
				t.Errorf("got %v %q", got.Header(), got.Body)
			}
			s.post().want(500, replayed, "answered 200, but the reply was over the limit of 100 bytes")
			s.wantRuns(1)
		})
	}
}

func TestAPanicInAnOversizedReplyCutsTheConnection(t *testing.T) {
	s := newService(t, idempotency.Config{MaxReplyBytes: 1}, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		panic("boom")
	})
	defer func() {
		if cause := recover(); cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it the same way
			t.Errorf("recovered %v", cause)
		}
		s.post().want(500, replayed, "outcome_unknown")
	}()
	s.post()
}

func TestWrappingTwiceIsHarmless(t *testing.T) {
	s := newService(t, idempotency.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != payload {
			idempotency.NothingHappened(r.Context())
		}
		fmt.Fprint(w, "ran")
	})
	s.Handler = s.Wrap(s.Wrap(http.StripPrefix("/pay", s.Handler)))
	s.post(withBody("another")).want(200, unstored, "ran")
	s.post().want(200, first, "ran")
	s.post().want(200, replayed, "ran")
}

func TestTwoMiddlewaresAreRefusedAndLeaveTheKeyFree(t *testing.T) {
	cfg := idempotency.Config{Store: &idempotency.MemoryStore{}}
	inner := newService(t, cfg, nil)
	newService(t, cfg, inner.ServeHTTP).post().want(500, unstored, "two idempotency middlewares")
	inner.post().want(200, first, "run 1")

	// A request that the handler makes under another key is one of its own.
	newService(t, cfg, func(_ http.ResponseWriter, r *http.Request) {
		inner.post(func(sub *http.Request) { *sub = *sub.WithContext(r.Context()) }).want(200, replayed, "run 1")
	}).post(withKey("batch")).want(200, first, "")
}

func TestConfigErrorsNameTheField(t *testing.T) {
	for field, change := range map[string]func(*idempotency.Config){
		"Store":           func(c *idempotency.Config) { c.Store = nil },
		"Scope":           func(c *idempotency.Config) { c.Scope = nil },
		"Retention":       func(c *idempotency.Config) { c.Retention = 86400 },
		"Lease":           func(c *idempotency.Config) { c.Lease = -time.Second },
		"StoreTimeout":    func(c *idempotency.Config) { c.StoreTimeout = 2 },
		"BodyTimeout":     func(c *idempotency.Config) { c.BodyTimeout = -1 },
		"MaxRequestBytes": func(c *idempotency.Config) { c.MaxRequestBytes = -1 },
		"MaxReplyBytes":   func(c *idempotency.Config) { c.MaxReplyBytes = -1 },
	} {
		cfg := idempotency.Config{Store: &idempotency.MemoryStore{}, Scope: func(*http.Request) string { return "a" }}
		change(&cfg)
		if _, err := idempotency.New(cfg); err == nil || !strings.Contains(err.Error(), "Config."+field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
