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
