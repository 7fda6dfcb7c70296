package payonce_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func TestARefusalFromAResendingProxyHidesNoCharge(t *testing.T) {
	for _, status := range []int{400, 401, 402, 403, 404, 413, 429, 499, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			onMock(t, func(t *testing.T, srv *mockserver.Server, _ *payonce.Client) {
				srv.Sustain(mockserver.Resent(status))
				srv.Script(mockserver.DropBefore.OnLookups(), mockserver.Unavailable.OnLookups())
				client := mockClient(t, srv, payonce.Config{Retry: payonce.RetryPolicy{MaxAttempts: 4}})
				payment, err := client.CreatePayment(t.Context(), order)
				if wantOutcome(t, payonce.Succeeded, payment, err); len(srv.Charges()) != 1 {
					t.Errorf("charges: %+v", srv.Charges())
				}
			})
		})
	}
}

func TestARefusedKeyIsBlockedBeforeItIsCalledNotExecuted(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		srv.Script(mockserver.Unauthorized)
		payment, err := client.CreatePayment(t.Context(), order)
		e := checked(t, payonce.NotExecuted, payment, err)
		if e.StatusCode != http.StatusUnauthorized || e.Attempts != 1 {
			t.Errorf("the error should show the refusal: %#v", e)
		}
		payment, err = client.CreatePayment(t.Context(), withIntent(order, e.Intent)) // as a proxy's late copy would
		if wantOutcome(t, payonce.NotExecuted, payment, err); len(srv.Charges()) != 0 {
			t.Errorf("charges: %+v", srv.Charges())
		}
	})
}

func TestAnySignOfARefusedKeyWins(t *testing.T) {
	for name, tc := range map[string]struct {
		refusal int
		lookups steps
		want    payonce.Outcome
	}{
		"running":                   {401, steps{answer(409, "processing")}, payonce.Unknown},
		"running, and then no word": {401, steps{answer(409, "processing"), respond(401, "")}, payonce.Unknown},
		"declined":                  {401, steps{answer(402, "card_declined")}, payonce.Declined},
		"cannot be asked":           {401, steps{noRoute}, payonce.NotExecuted},
		"undefined status, dead":    {499, steps{keyUnknown, answer(410, "abandoned")}, payonce.NotExecuted},
		"undefined status, no word": {499, steps{noRoute}, payonce.Unknown},
		"402, running":              {402, steps{answer(409, "processing"), respond(401, "")}, payonce.Unknown},
		"402, dead":                 {402, steps{answer(410, "abandoned")}, payonce.Declined},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &script{writes: steps{respond(tc.refusal, "{}")}, lookups: tc.lookups}
				payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
				if e := checked(t, tc.want, payment, err); e.MayHaveExecuted != (tc.want == payonce.Unknown) {
					t.Errorf("got %#v", e)
				}
			})
		})
	}
}

func TestAGatewaysDeclineAfterALostReplyIsCheckedWithTheLookup(t *testing.T) {
	onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, withLookups payonce.Outcome) {
		srv.Script(mockserver.DropAfter, mockserver.Resent(402))
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, withLookups, payment, err)
	})
}

func TestResolvingALateRefundAsAPaymentBlocksIt(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)
		srv.Script(mockserver.Late.For(time.Minute))
		once := mockClient(t, srv, payonce.Config{Retry: payonce.RetryPolicy{MaxAttempts: 1}})
		refund, err := once.CreateRefund(t.Context(), payonce.RefundParams{PaymentID: payment.ID, Amount: 100})
		payment, err = client.ResolvePayment(t.Context(), checked(t, payonce.Unknown, refund, err).Intent)
		wantOutcome(t, payonce.NotExecuted, payment, err)
		if srv.Wait(); len(srv.Refunds()) != 0 {
			t.Errorf("refunds: %+v", srv.Refunds())
		}
	})
}

func TestOurOwnContractRefusesWhatItCannotCarry(t *testing.T) {
	for field, change := range map[string]func(*payonce.PaymentParams){
		"Customer":   func(p *payonce.PaymentParams) { p.Customer = "cus_1" },
		"ReturnURL":  func(p *payonce.PaymentParams) { p.ReturnURL = "app://paid" },
		"OffSession": func(p *payonce.PaymentParams) { p.OffSession = true },
		"Extra":      func(p *payonce.PaymentParams) { p.Extra = map[string]any{"a": 1} },
		"AskBuyer":   func(p *payonce.PaymentParams) { p.PaymentMethod = payonce.AskBuyer },
	} {
		s, p := &script{writes: steps{paid}}, order
		change(&p)
		payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), p)
		wantText(t, checked(t, payonce.NotExecuted, payment, err), field)
		if s.wantSent(t, 0); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v is not errors.ErrUnsupported", err)
		}
	}
}

func TestNewParamsAreChecked(t *testing.T) {
	loop, deep := map[string]any{}, map[string]any{"a": 1}
	loop["self"] = loop
	for range 8 {
		deep = map[string]any{"a": deep}
	}
	long := string(make([]byte, 40<<10))
	for want, change := range map[string]func(*payonce.PaymentParams){
		"Customer must have":    func(p *payonce.PaymentParams) { p.Customer = long },
		"Description must have": func(p *payonce.PaymentParams) { p.Description = long },
		"ReturnURL must be":     func(p *payonce.PaymentParams) { p.ReturnURL = "shop.example/paid" },
		"Extra must be fit":     func(p *payonce.PaymentParams) { p.Extra = loop },
		"Extra must nest":       func(p *payonce.PaymentParams) { p.Extra = deep },
		"Extra must have":       func(p *payonce.PaymentParams) { p.Extra = map[string]any{"a": long} },
	} {
		p := order
		change(&p)
		_, err := p.Normalize()
		wantText(t, err, "PaymentParams."+want)
	}
}

func TestProviderInConfigIsChecked(t *testing.T) {
	for want, cfg := range map[string]payonce.Config{
		"only with NewTransport": {Provider: payonce.IETF, BaseURL: scriptedURL, APIKey: apiKey},
		"Config.Declined":        {Provider: payonce.Stripe, BaseURL: scriptedURL, APIKey: apiKey, Declined: declinedInKorean},
		"publishable key":        {Provider: payonce.Stripe, BaseURL: scriptedURL, APIKey: "pk_test_1"},
	} {
		_, err := payonce.New(cfg)
		wantText(t, err, want)
	}
}
