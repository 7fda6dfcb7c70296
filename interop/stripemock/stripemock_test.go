// Package stripemock_test holds every request of the Stripe driver to Stripe's own
// specification, as stripe-mock applies it.
package stripemock_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stripe/stripe-mock/embedded"
	"github.com/stripe/stripe-mock/server"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider/providertest"
)

// recorder keeps the requests of some shops. stripe-mock keeps no state, so their replies come from our own mock.
type recorder struct {
	mu       sync.Mutex
	next     http.RoundTripper
	requests []*http.Request
}

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req = req.Clone(req.Context()); req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		req.Body.Close()
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	kept := httptest.NewRequest(req.Method, req.URL.RequestURI(), bytes.NewReader(body))
	kept.Header = req.Header.Clone()
	r.mu.Lock()
	r.requests = append(r.requests, kept)
	next := r.next
	r.mu.Unlock()
	return next.RoundTrip(req)
}

// with runs a rule on a shop whose requests r keeps.
func (r *recorder) with(t *testing.T, rule func(*providertest.Shop)) {
	synctest.Test(t, func(t *testing.T) {
		s := providertest.OnMock(t, providertest.Stripe)
		r.next, s.Transport = s.Transport, r
		rule(s)
	})
}

var objectID = regexp.MustCompile(`/(pi|re)_\w+`)

// judge shows the requests to stripe-mock, and returns their routes and its refusals.
func (r *recorder) judge(stub *server.StubServer) (routes, refusals []string) {
	for _, req := range r.requests {
		route := req.Method + " " + objectID.ReplaceAllString(req.URL.Path, "/{id}")
		routes = append(routes, route)
		verdict := httptest.NewRecorder()
		if stub.HandleRequest(verdict, req); verdict.Code != http.StatusOK || req.Header.Get("Stripe-Version") == "" {
			refusals = append(refusals, route+": "+verdict.Body.String())
		}
	}
	slices.Sort(routes)
	return slices.Compact(routes), refusals
}

func newStub(t *testing.T) *server.StubServer {
	spec, err := server.LoadSpec(embedded.OpenAPISpec, "")
	must(t, err)
	fixtures, err := server.LoadFixtures(embedded.OpenAPIFixtures, "")
	must(t, err)
	const strictVersion, verbose = true, false
	stub, err := server.NewStubServer(fixtures, spec, strictVersion, verbose)
	must(t, err)
	return stub
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStripeMockAcceptsEveryRequest(t *testing.T) {
	r, stub := new(recorder), newStub(t)
	providertest.Basics(t, r.with)
	r.with(t, sendEveryField)
	r.with(t, turnPages)
	r.with(t, readEvents)

	routes, refusals := r.judge(stub)
	for _, refusal := range refusals {
		t.Error(refusal)
	}
	want := []string{
		"GET /v1/account", "GET /v1/events", "GET /v1/payment_intents", "GET /v1/payment_intents/search", "GET /v1/payment_intents/{id}",
		"GET /v1/refunds", "GET /v1/refunds/{id}", "POST /v1/payment_intents", "POST /v1/payment_intents/{id}",
		"POST /v1/payment_intents/{id}/cancel", "POST /v1/payment_intents/{id}/capture",
		"POST /v1/payment_intents/{id}/confirm", "POST /v1/refunds",
	}
	if !slices.Equal(routes, want) {
		t.Errorf("the requests went to\n%q, want\n%q", routes, want)
	}

	t.Run("and refuses a field that Stripe lacks", func(t *testing.T) {
		r := new(recorder)
		r.with(t, func(s *providertest.Shop) {
			p := s.Order(s.Card, false)
			p.Extra = map[string]any{"colour": "red"}
			_, _ = s.Client().CreatePayment(s.T.Context(), p)
		})
		if _, refusals := r.judge(stub); len(refusals) == 0 || !strings.Contains(refusals[0], "validation") {
			t.Errorf("stripe-mock said %q", refusals)
		}
	})
}

func sendEveryField(s *providertest.Shop) {
	ctx, p := s.T.Context(), s.Order(s.Card, true)
	p.Customer, p.OffSession, p.ReturnURL, p.Metadata = "cus_1", true, "https://shop.example/paid", map[string]string{"cart": "7"}
	p.Extra = map[string]any{
		"statement_descriptor_suffix": "BOOKS", "error_on_requires_action": true, "excluded_payment_method_types": []string{"klarna"},
		"shipping":     map[string]any{"name": "Shop", "address": map[string]any{"line1": "1 Main Street"}},
		"mandate_data": map[string]any{"customer_acceptance": map[string]any{"type": "offline"}},
	}
	held, err := s.Client().AuthorizePayment(ctx, p)
	s.Want(payonce.Succeeded, err)
	_, err = s.Client().CapturePayment(ctx, payonce.CaptureParams{PaymentID: held.ID})
	s.Want(payonce.Succeeded, err)
	_, err = backend.Of(s.Client()).Account(ctx)
	must(s.T, err)
}

func turnPages(s *providertest.Shop) {
	ctx, first := s.T.Context(), s.Order(s.Card, false)
	_, err := s.Client().CreatePayment(ctx, first)
	s.Want(payonce.Succeeded, err)
	time.Sleep(time.Second)
	for client, i := s.Client(), 0; i < 101; i++ {
		_, err = client.CreatePayment(ctx, s.Order(payonce.AskBuyer, false))
		s.Want(payonce.Unknown, err)
	}
	_, err = s.Client().LookupPayment(ctx, first.Intent)
	s.Want(payonce.Succeeded, err)
}

// readEvents resolves an old intent beside a payment that the driver did not make.
func readEvents(s *providertest.Shop) {
	intent := payonce.NewIntent()
	s.Raw("/v1/payment_intents", "", "amount=4200&currency=eur")
	time.Sleep(48 * time.Hour)
	_, err := s.Client().ResolvePayment(s.T.Context(), intent)
	s.Want(payonce.NotExecuted, err)
}
