package mockserver_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/payonce/payonce/mockserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble runs a test against an in-memory server on virtual time.
func inBubble(t *testing.T, test func(*testing.T, *mockserver.Server, caller), options ...mockserver.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		srv := mockserver.Start(t, append(options, mockserver.InMemory())...)
		test(t, srv, callerOf(srv))
	})
}

// caller speaks plain HTTP, so that these tests owe nothing to the SDK.
type caller struct {
	client           *http.Client
	url, auth, media string
	keyHeader        string // if not Idempotency-Key
}

func callerOf(srv *mockserver.Server) caller {
	return caller{client: srv.Client(), url: srv.URL, auth: "Bearer sk_test", media: "application/json"}
}

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

func (c caller) send(method, path, key, body string) answer {
	req, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return answer{err: err}
	}
	req.GetBody = nil // or net/http resends by itself
	req.Header.Set("Authorization", c.auth)
	req.Header.Set("Content-Type", c.media)
	if key != "" {
		req.Header.Set(cmp.Or(c.keyHeader, "Idempotency-Key"), key)
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return answer{err: err}
	}
	defer resp.Body.Close()
	read, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(read), err}
}

func (c caller) post(path, key, body string) answer { return c.send(http.MethodPost, path, key, body) }
func (c caller) get(path string) answer             { return c.send(http.MethodGet, path, "", "") }
func (c caller) pay(key, reference string) answer {
	return c.post("/payments", key, paymentBody(50_000, "pm_card", reference))
}
func (c caller) lookup(key string) answer { return c.get("/payments/keys/" + key) }
func (c caller) resolve(key string) answer {
	return c.post("/payments/keys/"+key+"/resolve", "", "")
}

func paymentBody(amount int, method, reference string) string {
	return fmt.Sprintf(`{"amount":%d,"currency":"KRW","paymentMethod":%q,"reference":%q}`, amount, method, reference)
}

// want checks the status, and that the body is JSON holding each fragment.
func (a answer) want(t *testing.T, status int, fragments ...string) answer {
	t.Helper()
	if a.err != nil || a.status != status || !json.Valid([]byte(a.body)) {
		t.Fatalf("got %d %.300s (error %v), want JSON with status %d", a.status, a.body, a.err, status)
	}
	wantText(t, a.body, fragments...)
	return a
}

func (a answer) wantReplayed(t *testing.T, want string) answer {
	t.Helper()
	if got := a.header.Get("Idempotent-Replayed"); got != want {
		t.Errorf("Idempotent-Replayed = %q, want %q", got, want)
	}
	return a
}

func wantText(t *testing.T, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			t.Errorf("want %s in:\n%s", fragment, text)
		}
	}
}

func wantCharges(t *testing.T, srv *mockserver.Server, want int) {
	t.Helper()
	if got := srv.Charges(); len(got) != want {
		t.Fatalf("%d charges, want %d: %+v", len(got), want, got)
	}
}
