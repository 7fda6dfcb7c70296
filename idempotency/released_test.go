package idempotency_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/pgstore"
	"github.com/payonce/payonce/idempotency/redisstore"
	"github.com/payonce/payonce/internal/testserver"
)

// The files in testdata are dumps of what the first release stored, under
// leases and a retention of a hundred years. Never edit them: users hold such
// records, and every release must open them.

func releasedRedis(t *testing.T) idempotency.Store {
	options, err := redis.ParseURL(testserver.Shared(t, testserver.Redis).NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	for line := range strings.Lines(readFile(t, "testdata/version1.redis")) {
		var command []any
		for words, word := strings.NewReader(line), ""; words.Len() > 1; command = append(command, word) {
			if _, err := fmt.Fscanf(words, "%q", &word); err != nil {
				t.Fatal(err)
			}
		}
		if err := client.Do(t.Context(), command...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	return redisstore.New(client)
}

func releasedPostgres(t *testing.T) idempotency.Store {
	db := testserver.Shared(t, testserver.Postgres).OpenDatabase(t)
	if _, err := db.Exec(readFile(t, "testdata/version1.sql")); err != nil {
		t.Fatal(err)
	}
	store, err := pgstore.Open(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRecordsOfTheFirstRelease(t *testing.T) {
	form := header("Content-Type", "application/x-www-form-urlencoded")
	for name, load := range map[string]func(*testing.T) idempotency.Store{"Redis": releasedRedis, "PostgreSQL": releasedPostgres} {
		t.Run(name, func(t *testing.T) {
			store := load(t)
			s := newService(t, idempotency.Config{Store: store}, nil)

			w := answer{t: t, ResponseRecorder: newRecorderWith("X-Outer", "set outside")}
			s.ServeHTTP(w, newRequest(withKey("finished"), withBody(`{"currency": "KRW", "amount": 5e4}`)))
			w.want(http.StatusCreated, replayed, "{\"paymentId\":\"pay_1\"}\x00\xff처리")
			if h := w.Header(); !slices.Equal(h["Link"], []string{"</a>", "</b>"}) || h["X-Outer"] != nil || h["Set-Cookie"] != nil {
				t.Errorf("the replay has headers %v", h)
			}
			s.post(withKey("finished"), withBody(`{"amount":1}`)).want(422, unstored, "key_reused")
			s.post(withKey("form"), form, withBody("b=2&a=1")).want(200, replayed, "form")
			s.post(withKey("bytes"), withBody("\x00 not JSON")).want(200, replayed, "bytes")
			s.post(withKey("declined")).want(402, replayed, "declined")
			s.post(withKey("panicked")).want(500, replayed, "outcome_unknown")
			s.post(withKey("settled")).want(200, replayed, "settled by hand")
			s.post(withKey("running")).want(409, unstored, "processing")
			s.post(withKey("running-resumed")).want(409, unstored, "processing")
			s.post(withKey("orphaned")).want(500, unstored, "outcome_unknown")
			s.wantRuns(0)

			orphan := key
			orphan.Value = "orphaned"
			if err := s.Settle(t.Context(), orphan, &idempotency.Reply{Status: 200, Body: []byte("found")}); err != nil {
				t.Error(err)
			}
			s.post(withKey("orphaned")).want(200, replayed, "found")
			s.post(withKey("expired")).want(200, first, "run 1")

			orphan.Value = "orphaned-resumed"
			if rec, err := store.Get(t.Context(), orphan.ID()); rec.State != idempotency.Orphaned || !rec.Resumed {
				t.Errorf("a resumed orphan reads as %+v, %v", rec, err)
			}
			resuming := newService(t, idempotency.Config{Store: store, Resumable: true}, nil)
			resuming.post(withKey("orphaned-resumed")).want(200, first, "run 1")
			resuming.post(withKey("orphaned-resumed")).want(200, replayed, "run 1")
		})
	}
}

func newRecorderWith(name, value string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	w.Header().Set(name, value)
	return w
}
