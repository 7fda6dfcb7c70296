package providertest

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/stripe"
	"github.com/payonce/payonce/mockserver"
)

// amount is that of every order, and above each provider's minimum.
const amount = 4200

// Server is a provider's API that the suite may charge: the mock, or a sandbox.
type Server struct {
	URL       string
	Transport http.RoundTripper
	// Approve has the buyer approve a purchase, and returns its id. Only a target that is Approved needs it.
	Approve func(mockserver.Purchase) (string, error)
	// Mock, if set, has the ledger that every outcome is held to.
	Mock *mockserver.Server
}

// Shop is a merchant's account at a server.
type Shop struct {
	T *testing.T
	Target
	Server
	retry payonce.RetryPolicy
}

// OnMock returns a shop on a new mock in memory, for a synctest bubble.
func OnMock(t *testing.T, target Target) *Shop {
	return shopAt(t, target, mockserver.Start(t, append([]mockserver.Option{mockserver.InMemory()}, target.Dialect...)...))
}

func shopAt(t *testing.T, target Target, srv *mockserver.Server) *Shop {
	return &Shop{T: t, Target: target, Server: Server{URL: srv.URL, Transport: srv.Client().Transport, Approve: srv.BuyerApproves, Mock: srv}}
}

// With runs a test with a shop on a new mock, on virtual time.
func With(t *testing.T, target Target, test func(*Shop)) {
	synctest.Test(t, func(t *testing.T) { test(OnMock(t, target)) })
}

// Client returns a client that knows nothing of earlier ones, as in a new process.
func (s *Shop) Client() *payonce.Client { return s.clientOver(s.Transport) }

func (s *Shop) clientOver(rt http.RoundTripper) *payonce.Client {
	s.T.Helper()
	client, err := payonce.New(payonce.Config{Provider: s.Provider, BaseURL: s.URL, APIKey: s.APIKey, Retry: s.retry, HTTPClient: &http.Client{Transport: rt}})
	if err != nil {
		s.T.Fatal(err)
	}
	return client
}

// Order returns the params of a new order, with an intent.
func (s *Shop) Order(card string, hold bool) payonce.PaymentParams {
	s.T.Helper()
	p := payonce.PaymentParams{
		Amount: amount, Currency: s.Currency, PaymentMethod: card, Customer: s.Customer,
		Reference: "order-" + rand.Text(), Description: "책 한 권 & a pen", Intent: payonce.NewIntent(),
	}
	if s.Approved {
		var err error
		p.PaymentMethod, err = s.Approve(mockserver.Purchase{
			APIKey: s.APIKey, Reference: p.Reference, Amount: p.Amount, Currency: p.Currency, PaymentMethod: card, Hold: hold,
		})
		if err != nil {
			s.T.Fatal(err)
		}
	}
	return p
}

// Pay makes a payment, or a hold, that must succeed.
func (s *Shop) Pay(hold bool) *payonce.Payment {
	s.T.Helper()
	pay := s.Client().CreatePayment
	if hold {
		pay = s.Client().AuthorizePayment
	}
	payment, err := pay(s.T.Context(), s.Order(s.Card, hold))
	s.Want(payonce.Succeeded, err)
	return payment
}

// Raw posts a form to Stripe under a key, as a shop's older code would, and ignores the reply.
func (s *Shop) Raw(path, key, form string) {
	s.T.Helper()
	req, _ := http.NewRequest(http.MethodPost, s.URL+path, strings.NewReader(form))
	req.Header = http.Header{
		"Authorization": {"Bearer " + s.APIKey}, "Content-Type": {"application/x-www-form-urlencoded"},
		"Idempotency-Key": {cmp.Or(key, rand.Text())}, "Stripe-Version": {stripe.Version},
	}
	resp, err := s.Transport.RoundTrip(req)
	if err != nil {
		s.T.Fatal(err)
	}
	resp.Body.Close()
}

// Want ends the test unless err has the given outcome.
func (s *Shop) Want(outcome payonce.Outcome, err error) {
	s.T.Helper()
	if got := payonce.OutcomeOf(err); got != outcome {
		s.T.Fatalf("the outcome is %v, want %v; error: %v%s", got, outcome, err, s.log())
	}
}

// WantMoved holds the mock's ledger, if there is one, to these totals.
func (s *Shop) WantMoved(charged, refunded int64) {
	s.T.Helper()
	if s.Mock == nil {
		return
	}
	if c, r := total(s.Mock.Charges()), total(s.Mock.Refunds()); c != charged || r != refunded {
		s.T.Fatalf("the server charged %d and refunded %d, want %d and %d%s", c, r, charged, refunded, s.log())
	}
}

func total(entries []mockserver.Entry) (sum int64) {
	for _, e := range entries {
		sum += e.Amount
	}
	return sum
}

// log returns the mock's last requests, to follow a failure.
func (s *Shop) log() (text string) {
	if s.Mock != nil {
		requests := s.Mock.Requests()
		for _, r := range requests[max(0, len(requests)-30):] {
			text += "\n\t" + r.String()
		}
	}
	return text
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
