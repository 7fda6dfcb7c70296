package main

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

func newTestControl(t *testing.T) *control {
	mock := mockserver.New()
	t.Cleanup(mock.Close)
	c, err := newControl(mock, randomFaults{Rate: new(0.0)}, log.New(io.Discard, "", 0))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func serve(h http.Handler, method, path, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, "/", strings.NewReader(body))
	r.Method, r.URL = method, &url.URL{Path: path}
	r.Header.Set("Authorization", "Bearer sk_test")
	r.Header.Set("Idempotency-Key", "k1")
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// wantUntouched requires that no fault is planned and that the clock has not moved.
func wantUntouched(t *testing.T, c *control) {
	t.Helper()
	ahead, scripted := c.mock.Now().Sub(time.Now()), c.mock.Stats().Scripted //nolint:staticcheck // The mock's clock must be read first.
	if ahead > time.Millisecond || scripted != 0 {
		t.Fatalf("the clock is %v ahead, and %d faults are scripted", ahead, scripted)
	}
	serve(c, "POST", "/payments", `{"amount":1,"currency":"KRW","paymentMethod":"pm_card"}`)
	if got := c.mock.Requests()[0]; got.Fault != mockserver.None {
		t.Fatalf("a payment met a fault: %v", got)
	}
}

var badControlRequests = []struct{ path, body, want string }{
	{"faults", ``, "such as"},
	{"faults", `{}`, "sustain"},
	{"faults", `["503"]`, "such as"},
	{"faults", `{"scripts":["503"]}`, "scripts"},
	{"faults", `{"script":["503","drop"]}`, "want one of drop-before"},
	{"faults", `{"script":["503"]} {"script":["502"]}`, "text follows"},
	{"faults", `{"script":["503"],"sustain":["502"],"random":{"rate":2}}`, "between 0 and 1"},
	{"faults", `{"random":{"seed":1}}`, "rate"},
	{"faults", `{"random":{"rate":1,"mix":{"502":-1}}}`, "negative"},
	{"faults", `{"script":[` + strings.Repeat(`"503",`, maxScripted) + `"503"]}`, "at most 10000"},
	{"faults", `{"script":[` + strings.Repeat(" ", maxControlBody) + `]}`, "too large"},
	{"faults", strings.Repeat("[", 20_000), "depth"},
	{"clock", `{"advance":"-1h"}`, "positive"},
	{"clock", `{"advance":3600}`, "25h"},
	{"clock", `{"advance":"1000000h"}`, "100 years"},
	{"buyer/pays", `{"id":"pi_1"}`, "provider's dialect"},
	{"buyer/fails", `{"id":"pi_1","paymentMethod":"pm_card"}`, "paymentMethod"},
	{"buyer/approves", `{"amount":1}`, "API key"},
	{"webhooks", `{"url":"http://shop.invalid/","secret":"s"}`, "loopback"},
	{"keys/rotate", `{"apiKey":"sk_test"}`, "newKey"},
}

func TestControlRefusesBadInputAndChangesNothing(t *testing.T) {
	for _, tc := range badControlRequests {
		c := newTestControl(t)
		if w := serve(c, "POST", "/_mock/"+tc.path, tc.body); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), tc.want) {
			t.Errorf("%.60s: got %d %s, want 400 with %q", tc.body, w.Code, w.Body, tc.want)
		}
		wantUntouched(t, c)
	}
}

func TestControlTakesInputAsPeopleTypeIt(t *testing.T) {
	for _, path := range []string{"/_mock/faults/", "//_mock/faults", "/_MOCK/Faults"} {
		w := serve(newTestControl(t), "POST", path, `{"Script":[" Drop-After ","SLOW:2s",503]}`+"\n")
		wantIn(t, w.Body.String(), `"scripted":3`)
	}
	for _, path := range []string{"/_mock", "/_mock/fault", "/_mock/reset"} {
		w := serve(newTestControl(t), "GET", path, "")
		if w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "POST   /_mock/reset") {
			t.Errorf("GET %s: got %d %s, want a list of the routes", path, w.Code, w.Body)
		}
	}
}

func TestControlRefusesOtherWebPages(t *testing.T) {
	c := newTestControl(t)
	r, w := httptest.NewRequest(http.MethodPost, "/_mock/faults", strings.NewReader(`{"sustain":["503"]}`)), httptest.NewRecorder()
	r.Header.Set("Sec-Fetch-Site", "cross-site")
	if c.ServeHTTP(w, r); w.Code != http.StatusForbidden {
		t.Errorf("got %d", w.Code)
	}
	wantUntouched(t, c)
}

func FuzzControl(f *testing.F) {
	for _, tc := range badControlRequests {
		if len(tc.body) < 1000 {
			f.Add("POST", tc.path, tc.body)
		}
	}
	f.Add("POST", "faults", `{"script":["slow:2s",429],"sustain":["503@lookups"],"random":{"rate":0.3,"seed":1,"mix":{"502":2}}}`)
	f.Add("POST", "clock", `{"advance":"25h"}`)
	f.Add("DELETE", "faults", "")
	f.Add("GET", "../ledger", "")
	f.Fuzz(func(t *testing.T, method, path, body string) {
		c := newTestControl(t)
		w := serve(c, method, "/_mock/"+path, body)
		switch {
		case w.Code >= 500 || c.mock.Stats().Requests != 0:
			t.Fatalf("got %d %s, and the mock saw %v", w.Code, w.Body, c.mock.Requests())
		case (w.Code == http.StatusOK || w.Code == http.StatusBadRequest) && !json.Valid(w.Body.Bytes()):
			t.Fatalf("got %d %q, which is not JSON", w.Code, w.Body)
		case w.Code != http.StatusOK:
			wantUntouched(t, c)
		}
	})
}

func TestControlPlaysTheBuyerAndTheBank(t *testing.T) {
	events := make(chan string, 10)
	shop := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var event struct{ Type string }
		_ = json.NewDecoder(r.Body).Decode(&event)
		events <- event.Type
	}))
	defer shop.Close()
	mock := mockserver.New(mockserver.StripeDialect())
	defer mock.Close()
	c, err := newControl(mock, randomFaults{Rate: new(0.0)}, log.New(io.Discard, "", 0))
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ method, path, body, want string }{
		{"POST", "/v1/payment_intents", "amount=500&currency=usd&confirm=true&payment_method=pm_card_threeDSecure2Required", "requires_action"},
		{"POST", "/_mock/webhooks", `{"url":"` + shop.URL + `","secret":"whsec_test"}`, `"charges":0`},
		{"POST", "/_mock/faults", `{"script":["drop-before@webhooks"]}`, `"scripted":1`},
		{"POST", "/_mock/buyer/fails", `{"id":"pi_1"}`, `"scripted":0`},
		{"POST", "/_mock/buyer/pays", `{"id":"pi_1","paymentMethod":"pm_usBankAccount_processing"}`, `"charges":0`},
		{"GET", "/_mock/pending", "", `{"pending":[{"id":"pi_1","reference":"","waitsFor":"bank"}]}`},
		{"POST", "/_mock/bank/settles", `{"id":"pi_1"}`, `"charges":1`},
		{"POST", "/_mock/bank/fails", `{"id":"pi_1"}`, "its status is succeeded"},
		{"POST", "/_mock/keys/rotate", `{"apiKey":"sk_test","newKey":"sk_new"}`, `"charges":1`},
		{"POST", "/_mock/keys/revoke", `{"apiKey":"sk_test"}`, `"charges":1`},
		{"GET", "/v1/account", "", "revoked"},
		{"POST", "/_mock/wait", "", `"charges":1`},
	} {
		wantIn(t, serve(c, step.method, step.path, step.body).Body.String(), step.want)
	}
	if len(events) != 2 || <-events != "payment_intent.processing" || <-events != "payment_intent.succeeded" {
		t.Error("the shop did not get just the events that were not dropped")
	}
}
