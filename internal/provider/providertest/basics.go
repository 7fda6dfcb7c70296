package providertest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

type rule struct {
	name  string
	check func(*Shop)
}

// Basics runs the rules that need nothing of the server but its API, so a
// sandbox will do. The faults are made on the client's side. with gives each rule a shop.
func Basics(t *testing.T, with func(*testing.T, func(*Shop))) {
	for _, rule := range []rule{
		{"an intent pays once", paysOnce},
		{"calls at once pay once", paysOnceInParallel},
		{"a changed amount is not paid", refusesAnotherAmount},
		{"a decline is final", declines},
		{"lost replies cost nothing", survivesLostReplies},
		{"a proxy's refusal hides no charge", survivesAResendingProxy},
		{"a resolved intent stays dead", staysDead},
		{"an intent refunds once", refundsOnce},
		{"a refund's intent is no payment's", tellsKindsApart},
		{"a hold is captured once", capturesOnce},
		{"a voided hold cannot be captured", voids},
		{"a wrong API key moves nothing", refusesAWrongKey},
	} {
		t.Run(rule.name, func(t *testing.T) { with(t, rule.check) })
	}
}

func paysOnce(s *Shop) {
	ctx, p := s.T.Context(), s.Order(s.Card, false)
	paid, err := s.Client().CreatePayment(ctx, p)
	s.Want(payonce.Succeeded, err)
	same := func(got *payonce.Payment, err error) {
		s.T.Helper()
		s.Want(payonce.Succeeded, err)
		if got.ID == "" || got.ID != paid.ID || got.Amount != amount || got.Currency != s.Currency || got.Status != "succeeded" {
			s.T.Errorf("got %+v, want the payment %q of %d %s", got, paid.ID, amount, s.Currency)
		}
	}
	same(paid, nil)
	if paid.Reference != p.Reference || paid.Intent.Key() != p.Intent.Key() {
		s.T.Errorf("the payment has reference %q and key %q", paid.Reference, paid.Intent.Key())
	}
	same(s.Client().CreatePayment(ctx, p))
	if s.FindsBare {
		same(s.Client().LookupPayment(ctx, p.Intent))
	}
	p.Intent = s.stored(paid.Intent)
	same(s.Client().CreatePayment(ctx, p))
	same(s.Client().LookupPayment(ctx, p.Intent))
	same(s.Client().ResolvePayment(ctx, p.Intent))
	same(s.Client().GetPayment(ctx, " "+paid.ID+" "))
	s.WantMoved(amount, 0)
}

// stored returns an intent as it comes back from a text column.
func (s *Shop) stored(intent payonce.Intent) (read payonce.Intent) {
	s.T.Helper()
	if err := read.Scan(intent.String()); err != nil || read != intent {
		s.T.Fatalf("the intent %q was read back as %q: %v", intent, read, err)
	}
	return read
}

func paysOnceInParallel(s *Shop) {
	client, p := s.Client(), s.Order(s.Card, false)
	var calls sync.WaitGroup
	errs := make([]error, 4)
	for i := range errs {
		calls.Go(func() { _, errs[i] = client.CreatePayment(s.T.Context(), p) })
	}
	calls.Wait()
	s.Want(payonce.Succeeded, errors.Join(errs...))
	s.WantMoved(amount, 0)
}

func refusesAnotherAmount(s *Shop) {
	if s.Mock != nil {
		defer func() {
			if len(s.Mock.Violations()) > 0 { // unless the driver saw it before sending
				s.Mock.Expect(mockserver.KeyReused)
			}
		}()
	}
	p := s.Order(s.Card, false)
	_, err := s.Client().CreatePayment(s.T.Context(), p)
	s.Want(payonce.Succeeded, err)
	p.Amount *= 100
	_, err = s.Client().CreatePayment(s.T.Context(), p)
	if s.Want(payonce.Unknown, err); !errors.Is(err, payonce.ErrKeyReused) {
		s.T.Errorf("got %v, want ErrKeyReused", err)
	}
	s.WantMoved(amount, 0)
}

func declines(s *Shop) {
	if s.BadCard == "" {
		s.T.Skip("no payment method is known to be declined")
	}
	p := s.Order(s.BadCard, false)
	for range 2 {
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.Want(payonce.Declined, err)
		text := fmt.Sprintf("%v %#v", err, err)
		if e, _ := errors.AsType[*payonce.Error](err); e.Code == "" || strings.Contains(text, s.APIKey) || strings.Contains(text, "_secret_") {
			s.T.Errorf("want a code and no secret in %s", text)
		}
	}
	if s.Mock != nil && s.Blocks && len(s.Mock.Pending()) > 0 {
		s.T.Errorf("%+v can still be paid", s.Mock.Pending())
	}
	s.WantMoved(0, 0)
}

// damaging returns a client whose every write is delivered, and answered by
// damage the first time that it is sent.
func (s *Shop) damaging(damage func() (*http.Response, error)) *payonce.Client {
	var seen sync.Map
	return s.clientOver(roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := s.Transport.RoundTrip(req)
		keyed := req.Header.Get(s.keyHeader()) != ""
		if _, again := seen.LoadOrStore(req.Method+req.URL.Path, true); err != nil || !keyed || again {
			return resp, err
		}
		resp.Body.Close()
		return damage()
	}))
}

func (s *Shop) keyHeader() string {
	if s.Provider.KeyHeader == "" {
		return "Idempotency-Key"
	}
	return s.Provider.KeyHeader
}

func survivesLostReplies(s *Shop) {
	client := s.damaging(func() (*http.Response, error) { return nil, io.ErrUnexpectedEOF })
	paid, err := client.CreatePayment(s.T.Context(), s.Order(s.Card, false))
	s.Want(payonce.Succeeded, err)
	_, err = client.CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: paid.ID, Amount: 1000})
	s.Want(payonce.Succeeded, err)
	s.WantMoved(amount, 1000)
}

func survivesAResendingProxy(s *Shop) {
	var charged int64
	for _, status := range []int{http.StatusUnauthorized, http.StatusNotFound, 499} {
		client := s.damaging(func() (*http.Response, error) {
			return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}, nil
		})
		p := s.Order(s.Card, false)
		p.Intent = payonce.Intent{}
		_, err := client.CreatePayment(s.T.Context(), p)
		// A driver of several steps meets the proxy before any money can move.
		if payonce.OutcomeOf(err) != payonce.NotExecuted {
			s.Want(payonce.Succeeded, err)
			charged += amount
		} else if _, err := s.Client().LookupPayment(s.T.Context(), payonce.IntentOf(err)); err == nil {
			s.T.Fatalf("after HTTP %d a payment was reported as not executed, and the server has it", status)
		}
	}
	s.WantMoved(charged, 0)
}

func staysDead(s *Shop) {
	ctx, p := s.T.Context(), s.Order(s.Card, false)
	_, err := s.Client().LookupPayment(ctx, p.Intent)
	s.Want(payonce.Unknown, err)
	_, err = s.Client().ResolvePayment(ctx, p.Intent)
	if !s.Blocks {
		s.Want(payonce.Unknown, err) // it must not claim a block that the provider lacks
		return
	}
	s.Want(payonce.NotExecuted, err)
	for _, call := range []func() (*payonce.Payment, error){
		func() (*payonce.Payment, error) { return s.Client().CreatePayment(ctx, p) },
		func() (*payonce.Payment, error) { return s.Client().LookupPayment(ctx, p.Intent) },
		func() (*payonce.Payment, error) { return s.Client().ResolvePayment(ctx, p.Intent) },
	} {
		_, err = call()
		s.Want(payonce.NotExecuted, err)
	}
	s.WantMoved(0, 0)
}

func refundsOnce(s *Shop) {
	ctx, paid := s.T.Context(), s.Pay(false)
	p := payonce.RefundParams{PaymentID: paid.ID, Amount: 1000, Reference: "반품-1", Intent: payonce.NewIntent()}
	first, err := s.Client().CreateRefund(ctx, p)
	s.Want(payonce.Succeeded, err)
	same := func(got *payonce.Refund, err error) {
		s.T.Helper()
		s.Want(payonce.Succeeded, err)
		if got.ID == "" || got.ID != first.ID || got.PaymentID != paid.ID || got.Amount != 1000 || got.Currency != s.Currency {
			s.T.Errorf("got %+v, want the refund %q of 1000 %s of %q", got, first.ID, s.Currency, paid.ID)
		}
	}
	same(s.Client().CreateRefund(ctx, p))
	same(s.Client().LookupRefund(ctx, s.stored(first.Intent)))
	same(s.Client().ResolveRefund(ctx, first.Intent))

	_, err = s.Client().CreateRefund(ctx, payonce.RefundParams{PaymentID: paid.ID, Amount: amount, Intent: payonce.NewIntent()})
	s.Want(payonce.NotExecuted, err) // more than is left
	_, err = s.Client().CreateRefund(ctx, payonce.RefundParams{PaymentID: paid.ID, Amount: amount - 1000})
	s.Want(payonce.Succeeded, err)
	_, err = s.Client().GetPayment(ctx, paid.ID)
	s.Want(payonce.Succeeded, err)
	s.WantMoved(amount, amount)
}

func tellsKindsApart(s *Shop) {
	ctx, p := s.T.Context(), s.Order(s.Card, false)
	paid, err := s.Client().CreatePayment(ctx, p)
	s.Want(payonce.Succeeded, err)
	bare := payonce.NewIntent()
	refund, err := s.Client().CreateRefund(ctx, payonce.RefundParams{PaymentID: paid.ID, Amount: 1000, Intent: bare})
	s.Want(payonce.Succeeded, err)
	named := func(err error, always bool, kind string) {
		s.T.Helper()
		if s.Want(payonce.Unknown, err); (always || s.Blocks) && !strings.Contains(err.Error(), "belongs to a "+kind) {
			s.T.Errorf("%q does not say that the intent is a %s's", err, kind)
		}
	}
	for i, intent := range []payonce.Intent{refund.Intent, bare} {
		_, err = s.Client().ResolvePayment(ctx, intent)
		named(err, i == 0, "refund")
		_, err = s.Client().LookupPayment(ctx, intent)
		s.Want(payonce.Unknown, err)
	}
	for i, intent := range []payonce.Intent{paid.Intent, p.Intent} {
		_, err = s.Client().ResolveRefund(ctx, intent)
		named(err, i == 0, "payment")
	}
}

// hold returns nil where the provider has no holds, once that has been seen to be said.
func (s *Shop) hold() *payonce.Payment {
	if s.Holds {
		held := s.Pay(true)
		_, err := s.Client().GetPayment(s.T.Context(), held.ID)
		if held.Status != "held" || held.Amount != amount || !errors.Is(err, payonce.ErrPending) {
			s.T.Errorf("the hold is %+v, and reads as %v", held, err)
		}
		s.WantMoved(0, 0)
		return held
	}
	p := payonce.PaymentParams{Amount: amount, Currency: s.Currency, PaymentMethod: s.Card, Customer: s.Customer, Reference: "order-1042"}
	_, err := s.Client().AuthorizePayment(s.T.Context(), p)
	if s.Want(payonce.NotExecuted, err); !errors.Is(err, errors.ErrUnsupported) {
		s.T.Errorf("got %v, want errors.ErrUnsupported", err)
	}
	return nil
}

func capturesOnce(s *Shop) {
	ctx, held := s.T.Context(), s.hold()
	if held == nil {
		return
	}
	_, err := s.Client().CapturePayment(ctx, payonce.CaptureParams{PaymentID: held.ID, Amount: 2 * amount})
	s.Want(payonce.NotExecuted, err)
	p := payonce.CaptureParams{PaymentID: held.ID, Amount: 3000, Intent: payonce.NewIntent()}
	for range 2 {
		paid, err := s.Client().CapturePayment(ctx, p)
		if s.Want(payonce.Succeeded, err); paid.ID != held.ID || paid.Amount != 3000 || paid.Status != "succeeded" {
			s.T.Errorf("the capture gave %+v", paid)
		}
	}
	s.Want(payonce.Unknown, s.Client().VoidPayment(ctx, held.ID))
	_, err = s.Client().CreateRefund(ctx, payonce.RefundParams{PaymentID: held.ID, Amount: 3000})
	s.Want(payonce.Succeeded, err)
	s.WantMoved(3000, 3000)
}

func voids(s *Shop) {
	ctx, held := s.T.Context(), s.hold()
	if held == nil {
		return
	}
	for range 2 {
		s.Want(payonce.Succeeded, s.Client().VoidPayment(ctx, held.ID))
	}
	_, err := s.Client().CapturePayment(ctx, payonce.CaptureParams{PaymentID: held.ID, Intent: payonce.NewIntent()})
	s.Want(payonce.NotExecuted, err)
	_, err = s.Client().LookupPayment(ctx, held.Intent)
	s.Want(payonce.NotExecuted, err)
	s.WantMoved(0, 0)
}

func refusesAWrongKey(s *Shop) {
	p, wrong := s.Order(s.Card, false), *s
	if wrong.APIKey += "wrong"; s.Mock != nil {
		s.Mock.RevokeKey(wrong.APIKey)
	}
	_, err := wrong.Client().CreatePayment(s.T.Context(), p)
	s.Want(payonce.Unknown, err) // the intent may have been sent before
	p.Intent = payonce.Intent{}
	_, err = wrong.Client().CreatePayment(s.T.Context(), p)
	if s.Want(payonce.NotExecuted, err); strings.Contains(err.Error(), wrong.APIKey) {
		s.T.Errorf("%q shows the API key", err)
	}
	s.WantMoved(0, 0)
}
