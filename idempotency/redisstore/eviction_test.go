package redisstore_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/redisstore"
	"github.com/payonce/payonce/internal/testserver"
)

// A service is the middleware around a handler whose runs are counted.
type service struct {
	handler http.Handler
	runs    int
	log     strings.Builder
}

func newService(t *testing.T, client redis.Cmdable, resumable bool) *service {
	s := &service{}
	once, err := idempotency.New(idempotency.Config{
		Store: redisstore.New(client), Scope: func(*http.Request) string { return "shop" }, Resumable: resumable,
		Lease:        20 * time.Millisecond, // so that background retries end with the test
		StoreTimeout: time.Minute, Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	s.handler = once.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.runs++ }))
	return s
}

func (s *service) post(key int) int {
	r, w := httptest.NewRequest(http.MethodPost, "/payments", nil), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", fmt.Sprint("key-", key))
	s.handler.ServeHTTP(w, r)
	return w.Code
}

// managed starts a Redis that allows INFO but not CONFIG, as hosted ones do.
func managed(t *testing.T, maxmemory, policy string) *redis.Client {
	return connect(t, testserver.Start(t, testserver.Redis, "--maxmemory", maxmemory, "--maxmemory-policy", policy, "--rename-command", "CONFIG", ""))
}

func TestRecordsSurviveVolatileEviction(t *testing.T) {
	for _, policy := range []string{"volatile-lru", "volatile-ttl"} {
		t.Run(policy, func(t *testing.T) {
			client := managed(t, "6mb", policy)
			s := newService(t, client, false)
			for key := range 200 {
				s.post(key)
			}
			for i := range 2000 {
				client.Set(t.Context(), fmt.Sprint("cache:", i), strings.Repeat("x", 10_000), 48*time.Hour)
			}
			if strings.Contains(client.Info(t.Context(), "stats").Val(), "evicted_keys:0\r") {
				t.Fatal("Redis evicted nothing")
			}
			for key := range 200 {
				if status := s.post(key); status != http.StatusOK {
					t.Fatalf("a repeat got %d", status)
				}
			}
			if s.runs != 200 {
				t.Errorf("200 keys ran %d times", s.runs)
			}
		})
	}
}

func TestAServerThatMayEvictAnyKey(t *testing.T) {
	client := managed(t, "64mb", "allkeys-lru")
	s := newService(t, client, false)
	if status := s.post(1); status != http.StatusServiceUnavailable || s.runs != 0 || !strings.Contains(s.log.String(), "allkeys-lru") {
		t.Errorf("got %d after %d runs, and the log says %q", status, s.runs, &s.log)
	}
	if status := newService(t, client, true).post(1); status != http.StatusOK {
		t.Errorf("a resumable handler got %d", status)
	}
	if status := s.post(1); status != http.StatusOK || s.runs != 0 {
		t.Errorf("a stored key got %d after %d runs", status, s.runs)
	}
	if status := newService(t, managed(t, "0", "allkeys-lru"), false).post(1); status != http.StatusOK {
		t.Errorf("with no memory limit, got %d", status)
	}
}

func TestAUserWhoMayNotCallInfoIsServed(t *testing.T) {
	client := connect(t, testserver.Start(t, testserver.Redis))
	if err := client.Do(t.Context(), "ACL", "SETUSER", "default", "-@dangerous").Err(); err != nil {
		t.Fatal(err)
	}
	if s := newService(t, client, false); s.post(1) != http.StatusOK {
		t.Errorf("refused: %s", &s.log)
	}
}

func TestARingIsRefused(t *testing.T) {
	options := connect(t, testserver.Shared(t, testserver.Redis)).Options()
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": options.Addr}, Password: options.Password, DB: options.DB})
	defer ring.Close()
	s := newService(t, ring, false)
	if status := s.post(1); status != http.StatusServiceUnavailable || s.runs != 0 || !strings.Contains(s.log.String(), "redis.Ring") {
		t.Errorf("got %d after %d runs, and the log says %q", status, s.runs, &s.log)
	}
}

func TestExpiredRecordsLeaveRedis(t *testing.T) {
	client, ctx := connect(t, testserver.Shared(t, testserver.Redis)), t.Context()
	store := redisstore.New(client)
	finish := func(id, owner string, retention time.Duration) {
		t.Helper()
		if ok, err := store.Finish(ctx, idempotency.Claim{ID: id, Owner: owner}, []byte("reply"), retention); !ok {
			t.Fatalf("storing %s: %v", id, err)
		}
	}
	for i := range 600 {
		finish(fmt.Sprint(i), "first", 10*time.Millisecond)
	}
	time.Sleep(20 * time.Millisecond)
	finish("598", "second", time.Hour) // two keys are used again after they have expired
	if _, err := store.Claim(ctx, idempotency.Claim{ID: "599", Owner: "second"}); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); client.DBSize(ctx).Val() != 3 || client.ZCard(ctx, "payonce:idempotency-expiry").Val() != 1; time.Sleep(20 * time.Millisecond) {
		if _, err := store.Get(ctx, "other"); err != nil || time.Now().After(deadline) {
			t.Fatalf("Redis still has %d keys: %v", client.DBSize(ctx).Val(), err)
		}
	}
	for _, id := range []string{"598", "599"} {
		if ttl := client.TTL(ctx, "payonce:idempotency:"+id).Val(); ttl != -1 {
			t.Errorf("the live record %s has the TTL %v", id, ttl)
		}
	}
}
