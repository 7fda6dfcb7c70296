package idempotency_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/payonce/payonce/idempotency"
)

func TestOneMountNeverGetsTheReplyOfAnother(t *testing.T) {
	prefixes := []string{"", "/cards", "/wallets"}
	for _, used := range prefixes {
		s := newService(t, idempotency.Config{}, nil)
		post := func(prefix string) answer {
			r, w := httptest.NewRequest(key.Method, prefix+key.Path, strings.NewReader(payload)), httptest.NewRecorder()
			r.Header = newRequest().Header
			http.StripPrefix(prefix, s).ServeHTTP(w, r)
			return answer{w, t}
		}
		post(used).want(200, first, "run 1")
		for _, prefix := range prefixes {
			if prefix != used {
				post(prefix).want(422, unstored, "another path")
			} else if got := post(prefix).want(200, replayed, "run 1").Header(); len(got) > 2 {
				t.Errorf("the replay has headers %v", got)
			}
		}
		s.wantRuns(1)
	}
}

// Otherwise every payload would look empty, and a changed amount would get the old reply.
func TestAChunkedBodyThatWasReadOutsideIsRefused(t *testing.T) {
	s := newService(t, idempotency.Config{}, nil)
	s.post(header("Content-Type", "application/json"), func(r *http.Request) {
		r.ContentLength = -1
		_, _ = io.Copy(io.Discard, r.Body)
	}).want(411, unstored, "length_required")
	s.wantRuns(0)
}
