// Package wiretest lets the tests of a dialect call it with plain net/http.
package wiretest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/payonce/payonce/mockserver"
)

// A Shop is a client of one server. Its methods fail the test on any surprise.
type Shop struct {
	*mockserver.Server
	T             *testing.T
	Header        http.Header // sent with each request
	keyHeader     string
	eventsMu      sync.Mutex
	eventsPending []Reply
}

// Run calls test in a synctest bubble, with a shop on a new server.
func Run(t *testing.T, keyHeader string, test func(*Shop), options ...mockserver.Option) {
	synctest.Test(t, func(t *testing.T) {
		test(&Shop{Server: mockserver.Start(t, append(options, mockserver.InMemory())...), T: t, Header: http.Header{}, keyHeader: keyHeader})
	})
}

// A Reply is an answer or a webhook. Its Status is 0 if the network failed.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	t      *testing.T
}

// Get reads a path.
func (s *Shop) Get(path string) Reply { return s.send(http.MethodGet, path, "", "") }

// Post writes to a path, under key unless that is empty.
func (s *Shop) Post(path, key, body string) Reply { return s.send(http.MethodPost, path, key, body) }

func (s *Shop) send(method, path, key, body string) Reply {
	req, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	s.Must(err)
	req.GetBody = nil // or net/http would itself resend a request that has a key
	maps.Copy(req.Header, s.Header)
	if key != "" {
		req.Header.Set(s.keyHeader, key)
	}
	resp, err := s.Client().Do(req)
	if err != nil {
		return Reply{t: s.T}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return Reply{t: s.T}
	}
	return Reply{resp.StatusCode, resp.Header, text, s.T}
}

// Field returns as text what the JSON body has at a path such as "cancels.0.amount",
// or "" if that is missing or null.
func (r Reply) Field(path string) string {
	value := json.RawMessage(r.Body)
	for name := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if i, err := strconv.Atoi(name); err == nil && json.Unmarshal(value, &list) == nil && i < len(list) {
			value = list[i]
		} else if json.Unmarshal(value, &object) == nil {
			value = object[name]
		} else {
			return ""
		}
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// Want checks the status, and fields given as "path=text".
func (r Reply) Want(status int, fields ...string) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("status %d, want %d: %s", r.Status, status, r.Body)
	}
	for _, field := range fields {
		if path, want, _ := strings.Cut(field, "="); r.Field(path) != want {
			r.t.Fatalf("%s is %q, want %q: %s", path, r.Field(path), want, r.Body)
		}
	}
	return r
}

// Must checks that err is nil.
func (s *Shop) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Refused checks that err gives a reason.
func (s *Shop) Refused(err error, reason string) {
	s.T.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		s.T.Fatalf("got the error %v, want one with %q", err, reason)
	}
}

// WantLedger checks the charges and then the refunds, as in "order-1 +100 KRW" and "why -40 KRW".
func (s *Shop) WantLedger(want ...string) {
	s.T.Helper()
	var got []string
	for _, e := range s.Charges() {
		got = append(got, fmt.Sprintf("%s +%d %s", e.Reference, e.Amount, e.Currency))
	}
	for _, e := range s.Refunds() {
		got = append(got, fmt.Sprintf("%s -%d %s", e.Reference, e.Amount, e.Currency))
	}
	s.same("the ledger", got, want)
}

// WantPending checks what waits, as in "id buyer".
func (s *Shop) WantPending(want ...string) {
	s.T.Helper()
	var got []string
	for _, p := range s.Pending() {
		got = append(got, p.ID+" "+p.WaitsFor)
	}
	s.same("what waits", got, want)
}

// WantViolation checks that the server has seen one violation, which it then forgives.
func (s *Shop) WantViolation(kind mockserver.ViolationKind) {
	s.T.Helper()
	s.Expect(kind)
	if got := s.Violations(); len(got) != 1 || got[0].Kind != kind {
		s.T.Fatalf("the violations are %v, want one %s", got, kind)
	}
}

// Listen starts collecting webhooks for [Shop.WantEvents].
func (s *Shop) Listen(secret string) {
	s.Must(s.SendWebhooks(mockserver.Webhook{Secret: secret, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // it is in memory
		s.eventsMu.Lock()
		defer s.eventsMu.Unlock()
		s.eventsPending = append(s.eventsPending, Reply{http.StatusOK, r.Header, body, s.T})
	})}))
}

// WantEvents returns the webhooks since its last call, after checking one field of each.
func (s *Shop) WantEvents(field string, want ...string) []Reply {
	s.T.Helper()
	s.Wait()
	s.eventsMu.Lock()
	defer s.eventsMu.Unlock()
	events := s.eventsPending
	s.eventsPending = nil
	var got []string
	for _, e := range events {
		got = append(got, e.Field(field))
	}
	s.same("the webhooks' "+field, got, want)
	return events
}

func (s *Shop) same(what string, got, want []string) {
	s.T.Helper()
	if !slices.Equal(got, want) {
		s.T.Fatalf("%s: got %q, want %q", what, got, want)
	}
}
