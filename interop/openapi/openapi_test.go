// Package openapi_test holds the mock's real replies to docs/openapi.yaml.
package openapi_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/payonce/payonce/mockserver"
)

// A referee sends requests to the mock and judges both sides by the document.
type referee struct {
	t      *testing.T
	srv    *mockserver.Server
	doc    *openapi3.T
	router routers.Router
	seen   map[string]bool // by replyName
}

func newReferee(t *testing.T) *referee {
	doc, err := openapi3.NewLoader().LoadFromFile("../../docs/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	doc.Servers = nil                    // Match on paths alone.
	router, err := legacy.NewRouter(doc) // It validates the document.
	if err != nil {
		t.Fatal(err)
	}
	srv := mockserver.New(mockserver.InMemory())
	t.Cleanup(srv.Close)
	return &referee{t: t, srv: srv, doc: doc, router: router, seen: map[string]bool{}}
}

func replyName(operation, status, code string) string {
	return strings.TrimSpace(operation + " " + status + " " + code)
}

func (r *referee) request(method, path, key, body string) *http.Request {
	req, err := http.NewRequest(method, r.srv.URL+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer sk_test")
	req.Header.Set("Content-Type", "application/json")
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	return req
}

// expect sends req, and requires a reply with that status and code that fits the document.
func (r *referee) expect(req *http.Request, status int, code string) {
	r.t.Helper()
	resp, err := r.srv.Client().Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	var said struct{ Code string }
	if err := json.Unmarshal(body, &said); err != nil || resp.StatusCode != status || said.Code != code {
		r.t.Fatalf("%s %s: got %d %s, want %d %s", req.Method, req.URL.Path, resp.StatusCode, body, status, code)
	}
	if err := r.judge(req, status, resp.Header, body); err != nil {
		r.t.Errorf("%s %s: %d %s: %v", req.Method, req.URL.Path, status, body, err)
	}
}

func (r *referee) judge(req *http.Request, status int, header http.Header, body []byte) error {
	route, params, err := r.router.FindRoute(req)
	if err != nil {
		return err
	}
	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route, Options: options}
	if status == http.StatusOK {
		req.Body, _ = req.GetBody() // Over a string, it cannot fail.
		if err := openapi3filter.ValidateRequest(r.t.Context(), input); err != nil {
			return err
		}
	}
	if err := openapi3filter.ValidateResponse(r.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Options: options,
	}); err != nil {
		return err
	}

	// The schemas are open, so that servers can add to them. The mock must not.
	documented := route.Operation.Responses.Status(status).Value
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return err
	}
	for name := range fields {
		if len(properties(documented, name)) == 0 {
			return fmt.Errorf("the field %q is not documented", name)
		}
	}
	for _, name := range []string{"Idempotent-Replayed", "Retry-After"} {
		if header.Get(name) != "" && documented.Headers[name] == nil {
			return fmt.Errorf("the header %s is not documented", name)
		}
	}
	if header.Get("Request-Id") == "" {
		return errors.New("no Request-Id")
	}
	r.seen[replyName(route.Operation.OperationID, strconv.Itoa(status), "")] = true
	r.seen[replyName(route.Operation.OperationID, strconv.Itoa(status), strings.Trim(string(fields["code"]), `"`))] = true
	return nil
}

// properties returns each schema that a response gives for one field.
func properties(response *openapi3.Response, name string) (found []*openapi3.Schema) {
	for queue := (openapi3.SchemaRefs{response.Content.Get("application/json").Schema}); len(queue) > 0; queue = queue[1:] {
		schema := queue[0].Value
		if property := schema.Properties[name]; property != nil {
			found = append(found, property.Value)
		}
		queue = slices.Concat(queue, schema.AllOf, schema.OneOf)
	}
	return found
}

// unseen lists the documented statuses and codes that the mock has not sent.
func (r *referee) unseen() (names []string) {
	for _, path := range r.doc.Paths.Map() {
		for _, operation := range path.Operations() {
			for status, response := range operation.Responses.Map() {
				names = append(names, replyName(operation.OperationID, status, ""))
				for _, schema := range properties(response.Value, "code") {
					for _, code := range schema.Enum {
						names = append(names, replyName(operation.OperationID, status, fmt.Sprint(code)))
					}
				}
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return r.seen[name] })
}

func payment(method string) string {
	return `{"amount":50000,"currency":"KRW","paymentMethod":"` + method + `","reference":"주문-1","metadata":{"cart":"7"}}`
}

const refund = `{"paymentId":"pay_1","amount":100,"reference":"return-1"}`

// stored expects one answer from a write, its repeat, its lookup and its resolve.
func (r *referee) stored(path, key, body string, status int, code string) {
	r.t.Helper()
	r.expect(r.request("POST", path, key, body), status, code)
	r.everyRoute(path, key, body, status, code)
}

func (r *referee) everyRoute(path, key, body string, status int, code string) {
	r.t.Helper()
	r.expect(r.request("POST", path, key, body), status, code)
	r.expect(r.request("GET", path+"/keys/"+key, "", ""), status, code)
	r.expect(r.request("POST", path+"/keys/"+key+"/resolve", "", ""), status, code)
}

// outages meets one route with the refusals that any route can give.
func (r *referee) outages(method, path, body string) {
	r.t.Helper()
	anonymous := r.request(method, path, "outage", body)
	anonymous.Header.Del("Authorization")
	r.expect(anonymous, 401, "unauthorized")
	for _, outage := range []struct {
		fault  mockserver.Fault
		status int
		code   string
	}{
		{mockserver.Unauthorized, 401, "unauthorized"},
		{mockserver.RateLimited.For(2 * time.Second), 429, "rate_limited"},
		{mockserver.Unavailable.For(2 * time.Second), 503, "not_executed"},
		{mockserver.ErrorBefore, 500, "outcome_unknown"},
	} {
		r.srv.Sustain(outage.fault, outage.fault.OnLookups())
		r.expect(r.request(method, path, "outage", body), outage.status, outage.code)
	}
	r.srv.ClearFaults()
}

// keyedEndpoint goes through what payments and refunds have in common.
func (r *referee) keyedEndpoint(path, body string) {
	r.stored(path, "good", body, 200, "")
	r.stored(path, "bad", `{"amount":-1}`, 400, "invalid_request")
	r.everyRoute(path, strings.Repeat("k", 256), body, 400, "key_invalid")
	r.expect(r.request("POST", path, "", body), 400, "key_missing")
	r.expect(r.request("POST", path, "deep", strings.Repeat("[", 65)), 400, "invalid_request")
	r.expect(r.request("POST", path, "good", `{"amount":1}`), 422, "key_reused")
	r.expect(r.request("GET", path+"/keys/late", "", ""), 404, "key_unknown")
	r.expect(r.request("POST", path+"/keys/late/resolve", "", ""), 410, "abandoned")
	r.everyRoute(path, "late", body, 410, "abandoned")

	r.srv.Script(mockserver.Slow)
	first := make(chan struct{})
	go func() {
		defer close(first)
		if resp, err := r.srv.Client().Do(r.request("POST", path, "slow", body)); err == nil {
			resp.Body.Close()
		}
	}()
	synctest.Wait()
	r.everyRoute(path, "slow", body, 409, "processing")
	<-first

	compressed := r.request("POST", path, "gzip", body)
	compressed.Header.Set("Content-Encoding", "gzip")
	r.expect(compressed, 415, "unsupported_encoding")
	// These two announce a body and hold it back, as a client that waits for the answer would.
	for size, want := range map[int64]struct {
		status int
		code   string
	}{2 << 20: {413, "request_too_large"}, 100: {408, "request_timeout"}} {
		req := r.request("POST", path, "held", "")
		silence, end := io.Pipe()
		req.Body, req.GetBody, req.ContentLength = silence, nil, size
		r.expect(req, want.status, want.code)
		end.Close()
	}

	r.outages("POST", path, body)
	r.outages("GET", path+"/keys/good", "")
	r.outages("POST", path+"/keys/good/resolve", "")
}

func TestMockGivesEveryDocumentedReplyAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReferee(t)
		r.keyedEndpoint("/payments", payment("pm_card"))
		r.keyedEndpoint("/refunds", refund)
		r.stored("/payments", "declined", payment("pm_declined"), 402, "card_declined")
		r.stored("/payments", "insufficient", payment("pm_insufficient"), 402, "insufficient_funds")
		r.stored("/refunds", "unknown", `{"paymentId":"pay_0","amount":1}`, 404, "not_found")
		r.stored("/refunds", "too-much", `{"paymentId":"pay_1","amount":50001}`, 400, "invalid_request")
		r.expect(r.request("GET", "/payments/pay_1", "", ""), 200, "")
		r.expect(r.request("GET", "/payments/pay_0", "", ""), 404, "not_found")
		r.outages("GET", "/payments/pay_1", "")
		if unseen := r.unseen(); len(unseen) > 0 {
			t.Errorf("documented, but never sent: %q", unseen)
		}
		t.Logf("%d replies judged", r.srv.Stats().Requests)
	})
}

func TestWrongRepliesAreRejected(t *testing.T) {
	const good = `{"paymentId":"pay_1","status":"succeeded","amount":1,"currency":"KRW","idempotencyKey":"k","createdAt":"2026-01-02T03:04:05Z"}`
	r := newReferee(t)
	for _, tc := range []struct {
		status         int
		replayed, body string
		want           string // in the error
	}{
		{200, "true", good, ""},
		{200, "", good, "Idempotent-Replayed"},
		{200, "true", strings.Replace(good, `"paymentId":"pay_1",`, "", 1), "paymentId"},
		{200, "true", strings.Replace(good, `"amount":1`, `"amount":"1"`, 1), "integer"},
		{200, "true", strings.Replace(good, `{`, `{"paymentMethod":"pm_card",`, 1), "not documented"},
		{409, "", `{"error":"x","code":"key_reused"}`, "allowed values"},
		{409, "true", `{"error":"x","code":"processing"}`, "not documented"},
		{410, "", `{"error":"x","code":"abandoned"}`, "idempotencyKey"},
		{418, "", `{"error":"x","code":"teapot"}`, "status is not supported"},
	} {
		header := http.Header{"Content-Type": {"application/json"}, "Request-Id": {"req_1"}}
		if tc.replayed != "" {
			header.Set("Idempotent-Replayed", tc.replayed)
		}
		err := r.judge(r.request("POST", "/payments", "k", payment("pm_card")), tc.status, header, []byte(tc.body))
		if (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%d %s: got %v, want an error with %q", tc.status, tc.body, err, tc.want)
		}
	}
}
