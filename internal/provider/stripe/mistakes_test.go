package stripe_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// intercept lets answer reply in the mock's place. With status 0 the request goes on.
func intercept(s *providertest.Shop, answer func(req *http.Request, body string) (status int, reply string)) {
	next := s.Transport
	s.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		var body []byte
		if req = req.Clone(req.Context()); req.Body != nil {
			body, _ = io.ReadAll(req.Body)
			req.Body = io.NopCloser(strings.NewReader(string(body)))
		}
		if status, reply := answer(req, string(body)); status != 0 {
			return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply))}, nil
		}
		return next.RoundTrip(req)
	})
}

const refusal = `{"error":{"type":"invalid_request_error","message":"No."}}`

func wantUnknown(s *providertest.Shop, err error, cause string) {
	s.T.Helper()
	if s.Want(payonce.Unknown, err); !strings.Contains(err.Error(), cause) {
		s.T.Errorf("%q does not say %q", err, cause)
	}
}

func TestAnIntentThatPaidUnderAnSDKIsNotCalledUnpaid(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		p := s.Order(visa, false)
		s.Raw("/v1/payment_intents", p.Intent.Key(), "amount=4200&currency=eur&confirm=true&payment_method="+visa)
		_, err := s.Client().CreatePayment(t.Context(), p)
		wantUnknown(s, err, "different request")

		intercept(s, func(req *http.Request, _ string) (int, string) {
			if req.URL.Path != "/v1/events" {
				return 0, ""
			}
			return http.StatusOK, fmt.Sprintf(`{"has_more":false,"data":[{"id":"evt_1","request":{"idempotency_key":%q},"data":{"object":{"id":"pi_1"}}}]}`, p.Intent.Key())
		})
		for _, pause := range []time.Duration{time.Minute, 29 * 24 * time.Hour} {
			time.Sleep(pause)
			_, err = s.Client().ResolvePayment(t.Context(), p.Intent)
			wantUnknown(s, err, "Track")
		}
		s.WantMoved(4200, 0)
	})
}

func TestAnIntentWithTooEarlyATimeIsFound(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		ordered := time.Now()
		time.Sleep(30 * time.Hour)
		key := s.Pay(false).Intent.Key()
		time.Sleep(2 * time.Hour)
		intent, err := payonce.IntentFromKey(key, ordered)
		must(t, err)
		_, err = s.Client().ResolvePayment(t.Context(), intent)
		s.Want(payonce.Succeeded, err)
	})
}

func TestARefundsIntentIsNotDeadForAnotherPayment(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		p, other := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}, s.Pay(false).ID
		_, err := s.Client().CreateRefund(t.Context(), p)
		must(t, err)
		time.Sleep(25 * time.Hour)
		for _, p.PaymentID = range []string{"pi_missing", other} {
			_, err = s.Client().CreateRefund(t.Context(), p)
			wantUnknown(s, err, "different request")
		}
		s.WantMoved(2*4200, 1000)
	})
}

func TestAClientSecretIsNoID(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		const secret = "pi_1_secret_abc"
		_, get := s.Client().GetPayment(t.Context(), secret)
		_, refund := s.Client().CreateRefund(t.Context(), payonce.RefundParams{PaymentID: secret, Amount: 1})
		for _, err := range []error{get, refund, s.Client().VoidPayment(t.Context(), secret)} {
			if text := fmt.Sprintf("%v %#v", err, err); strings.Contains(text, secret) || !strings.Contains(text, "client secret") {
				t.Error(text)
			}
		}
	})
}

func TestAnUnconfirmedPaymentReadsAsPending(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		s.Raw("/v1/payment_intents", "", "amount=4200&currency=eur")
		if _, err := s.Client().GetPayment(t.Context(), "pi_1"); !errors.Is(err, payonce.ErrPending) {
			t.Error(err)
		}
	})
}

func TestDoubtEndsOnARestrictedAccount(t *testing.T) {
	for name, refuses := range map[string]func(*http.Request, string) int{
		"no refunds": func(req *http.Request, _ string) int {
			return map[string]int{"/v1/refunds": http.StatusForbidden}[req.URL.Path]
		},
		"no search": func(req *http.Request, _ string) int {
			return map[string]int{"/v1/payment_intents/search": http.StatusBadRequest}[req.URL.Path]
		},
		"no dollars": func(_ *http.Request, body string) int {
			return map[bool]int{true: http.StatusBadRequest}[strings.Contains(body, "currency=usd")]
		},
	} {
		onStripe(t, name, func(t *testing.T, s *providertest.Shop) {
			intercept(s, func(req *http.Request, body string) (int, string) {
				if req.URL.Path == "/v1/account" {
					return http.StatusOK, `{"object":"account","id":"acct_1","default_currency":"brl"}`
				}
				return refuses(req, body), refusal
			})
			p := s.Order(visa, false)
			for _, pause := range []time.Duration{0, month} {
				time.Sleep(pause)
				_, err := s.Client().ResolvePayment(t.Context(), p.Intent)
				s.Want(payonce.NotExecuted, err)
				_, err = s.Client().CreatePayment(t.Context(), p)
				s.Want(payonce.NotExecuted, err)
			}
			s.WantMoved(0, 0)
		})
	}
}

func TestAListThatRunsOutOfTimeGoesOnInTheNextCall(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		intent := payonce.NewIntent()
		time.Sleep(time.Hour)
		for range 1000 {
			s.Raw("/v1/payment_intents", "", "amount=4200&currency=eur")
		}
		time.Sleep(month)
		intercept(s, func(req *http.Request, _ string) (int, string) {
			if req.URL.Query().Has("starting_after") {
				time.Sleep(15 * time.Second)
			}
			return 0, ""
		})
		client := s.Client()
		for _, want := range []payonce.Outcome{payonce.Unknown, payonce.NotExecuted} {
			_, err := client.ResolvePayment(t.Context(), intent)
			s.Want(want, err)
		}
	})
}
