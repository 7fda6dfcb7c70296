package stripe_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/mockserver"
)

const (
	visa      = "pm_card_visa"
	challenge = "pm_card_threeDSecure2Required"
	debit     = "pm_usBankAccount_processing"
	month     = 31 * 24 * time.Hour
)

func TestConformance(t *testing.T) { providertest.Run(t, providertest.Stripe) }

func TestExplore(t *testing.T) { providertest.Explore(t, providertest.Stripe) }

// onStripe runs a subtest on a mock of its own, in virtual time.
func onStripe(t *testing.T, name string, test func(*testing.T, *providertest.Shop)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, providertest.OnMock(t, providertest.Stripe)) })
	})
}

// pending returns the error of a payment that waits.
func pending(s *providertest.Shop, err error) *payonce.Error {
	s.T.Helper()
	e, _ := errors.AsType[*payonce.Error](err)
	if s.Want(payonce.Unknown, err); !errors.Is(err, payonce.ErrPending) || !strings.HasPrefix(e.PaymentID, "pi_") {
		s.T.Fatalf("got %v, want ErrPending and an id", err)
	}
	return e
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// form returns the body of the nth request that the mock received.
func form(s *providertest.Shop, n int) url.Values {
	values, err := url.ParseQuery(string(s.Mock.Requests()[n].Body))
	must(s.T, err)
	return values
}

// buyerWaits are the ways in which a payment comes to wait for its buyer.
var buyerWaits = map[string]func(*providertest.Shop) payonce.PaymentParams{
	"challenge":    func(s *providertest.Shop) payonce.PaymentParams { return s.Order(challenge, false) },
	"browser form": func(s *providertest.Shop) payonce.PaymentParams { return s.Order(payonce.AskBuyer, false) },
	"off session": func(s *providertest.Shop) payonce.PaymentParams {
		p := s.Order("pm_card_authenticationRequired", false)
		p.Customer, p.OffSession = "cus_1", true
		return p
	},
}

func TestABuyerCanPayWhatIsPending(t *testing.T) {
	for name, order := range buyerWaits {
		onStripe(t, name, func(t *testing.T, s *providertest.Shop) {
			p := order(s)
			_, err := s.Client().CreatePayment(t.Context(), p)
			e, secret := pending(s, err), payonce.ActionOf(err).ClientSecret
			if secret == "" || strings.Contains(fmt.Sprintf("%v %+v %#v", err, *e, *e), secret) {
				t.Fatalf("the secret %q is missing, or shows in %#v", secret, *e)
			}
			// Calling again, even days later, gives the same action and cancels nothing.
			time.Sleep(48 * time.Hour)
			for _, p.Intent = range []payonce.Intent{p.Intent, e.Intent} {
				_, err = s.Client().CreatePayment(t.Context(), p)
				if _ = pending(s, err); payonce.ActionOf(err).ClientSecret != secret {
					t.Errorf("the action became %+v", payonce.ActionOf(err))
				}
			}
			s.WantMoved(0, 0)

			must(t, s.Mock.BuyerPays(secret, ""))
			paid, err := s.Client().CreatePayment(t.Context(), p)
			if s.Want(payonce.Succeeded, err); paid.ID != e.PaymentID {
				t.Errorf("%s was paid, and %s was pending", paid.ID, e.PaymentID)
			}
			s.WantMoved(p.Amount, 0)
		})
	}
}

func TestAnOldTabCannotPayWhatWasResolved(t *testing.T) {
	for name, order := range buyerWaits {
		onStripe(t, name, func(t *testing.T, s *providertest.Shop) {
			p := order(s)
			_, err := s.Client().CreatePayment(t.Context(), p)
			secret := payonce.ActionOf(err).ClientSecret
			_, err = s.Client().ResolvePayment(t.Context(), p.Intent)
			s.Want(payonce.NotExecuted, err)
			if s.Mock.BuyerPays(secret, visa) == nil {
				t.Error("the old tab could pay")
			}
			_, err = s.Client().CreatePayment(t.Context(), p)
			s.Want(payonce.NotExecuted, err)
			s.WantMoved(0, 0)
		})
	}
}

func TestOneFailedTryDoesNotEndAChallenge(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		p := s.Order(challenge, false)
		_, err := s.Client().CreatePayment(t.Context(), p)
		id := pending(s, err).PaymentID
		must(t, s.Mock.BuyerFails(id))
		_, err = s.Client().CreatePayment(t.Context(), p)
		_ = pending(s, err)
		_, err = s.Client().GetPayment(t.Context(), id)
		_ = pending(s, err)

		must(t, s.Mock.BuyerPays(id, visa))
		_, err = s.Client().ResolvePayment(t.Context(), p.Intent)
		s.Want(payonce.Succeeded, err)
		s.WantMoved(p.Amount, 0)
	})
}

func TestADebitIsPendingUntilTheBankAnswers(t *testing.T) {
	for want, act := range map[payonce.Outcome]func(*mockserver.Server, string) error{
		payonce.Succeeded: (*mockserver.Server).BankSettles,
		payonce.Declined:  (*mockserver.Server).BankFails,
	} {
		onStripe(t, want.String(), func(t *testing.T, s *providertest.Shop) {
			p := s.Order(debit, false)
			_, err := s.Client().CreatePayment(t.Context(), p)
			id := pending(s, err).PaymentID
			_, err = s.Client().ResolvePayment(t.Context(), p.Intent)
			if _ = pending(s, err); payonce.ActionOf(err) != nil || !strings.Contains(err.Error(), "bank") {
				t.Errorf("got %v, with the action %+v", err, payonce.ActionOf(err))
			}
			must(t, act(s.Mock, id))
			_, err = s.Client().CreatePayment(t.Context(), p)
			if s.Want(want, err); len(s.Mock.Pending()) > 0 {
				t.Errorf("%+v can still be paid", s.Mock.Pending())
			}
		})
	}
}

func TestRefusalsNameTheCauseAndLeaveNothingOpen(t *testing.T) {
	for method, want := range map[string]struct {
		outcome    payonce.Outcome
		code, text string
	}{
		"pm_card_chargeDeclined":                  {payonce.Declined, "generic_decline", "declined"},
		"pm_card_chargeDeclinedInsufficientFunds": {payonce.Declined, "insufficient_funds", "insufficient funds"},
		"pm_card_chargeDeclinedExpiredCard":       {payonce.Declined, "expired_card", "expired"},
		"pm_missing":                              {payonce.NotExecuted, "resource_missing", "No such PaymentMethod"},
		"pm_spent":                                {payonce.NotExecuted, "", "previously used"},
	} {
		onStripe(t, method, func(t *testing.T, s *providertest.Shop) {
			p := s.Order(method, false)
			_, err := s.Client().CreatePayment(t.Context(), p)
			e, _ := errors.AsType[*payonce.Error](err)
			if s.Want(want.outcome, err); e.Code != want.code || !strings.Contains(e.Message, want.text) || strings.Contains(err.Error(), method) {
				t.Errorf("got %v, want the code %q, %q, and no payment method", err, want.code, want.text)
			}
			_, err = s.Client().CreatePayment(t.Context(), p)
			s.Want(want.outcome, err)
			time.Sleep(month) // a cancelled PaymentIntent no longer shows its decline
			_, err = s.Client().CreatePayment(t.Context(), p)
			s.Want(payonce.NotExecuted, err)
			if s.WantMoved(0, 0); len(s.Mock.Pending()) > 0 {
				t.Errorf("%+v can still be paid", s.Mock.Pending())
			}
		})
	}
}

func TestCurrenciesConvertExactly(t *testing.T) {
	for currency, sent := range map[string]string{"EUR": "4200", "KRW": "4200", "KWD": "4200", "ISK": "420000", "UGX": "420000", "MGA": "42"} {
		onStripe(t, currency, func(t *testing.T, s *providertest.Shop) {
			s.Currency = currency
			held := s.Pay(true)
			if got := form(s, 0).Get("amount"); got != sent || held.Amount != 4200 {
				t.Errorf("sent %s, want %s; read back %d", got, sent, held.Amount)
			}
			paid, err := s.Client().CapturePayment(t.Context(), payonce.CaptureParams{PaymentID: held.ID, Amount: 3000})
			must(t, err)
			refund, err := s.Client().CreateRefund(t.Context(), payonce.RefundParams{PaymentID: held.ID, Amount: 1000})
			if must(t, err); paid.Amount != 3000 || refund.Amount != 1000 {
				t.Errorf("captured %d and refunded %d", paid.Amount, refund.Amount)
			}
			s.WantMoved(3000, 1000)
		})
	}
}

func TestWhatStripeWouldRefuseIsNotSent(t *testing.T) {
	for want, change := range map[string]func(*payonce.PaymentParams){
		"whole MGA":              func(p *payonce.PaymentParams) { p.Currency, p.Amount = "MGA", 4250 },
		"more than Stripe takes": func(p *payonce.PaymentParams) { p.Amount = 1 << 50 },
		"Description":            func(p *payonce.PaymentParams) { p.Description = strings.Repeat("x", 1001) },
		`"payonce_key"`:          func(p *payonce.PaymentParams) { p.Metadata = map[string]string{"payonce_key": "x"} },
		"square brackets":        func(p *payonce.PaymentParams) { p.Metadata = map[string]string{"a][b": "x"} },
		`Extra["confirm"]`:       func(p *payonce.PaymentParams) { p.Extra = map[string]any{"confirm": true} },
		"nest maps":              func(p *payonce.PaymentParams) { p.Extra = map[string]any{"metadata[payonce_key]": "x"} },
		"AskBuyer":               func(p *payonce.PaymentParams) { p.PaymentMethod, p.OffSession = payonce.AskBuyer, true },
	} {
		onStripe(t, want, func(t *testing.T, s *providertest.Shop) {
			p := s.Order(visa, false)
			p.Intent = payonce.Intent{}
			change(&p)
			_, err := s.Client().CreatePayment(t.Context(), p)
			if s.Want(payonce.NotExecuted, err); !strings.Contains(err.Error(), want) || len(s.Mock.Requests()) > 0 {
				t.Errorf("got %v after %d requests", err, len(s.Mock.Requests()))
			}
		})
	}
}

func TestParamsReachStripeAsText(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		p := s.Order(visa, false)
		p.Reference, p.Customer, p.ReturnURL = "주문&amount=1", "cus_1", "https://shop.example/paid?a=1&b=2"
		p.Metadata = map[string]string{"note": "a=b&c"}
		p.Extra = map[string]any{"shipping": map[string]any{"name": "Kim", "address": map[string]string{"line1": "1 & 2"}}}
		paid, err := s.Client().CreatePayment(t.Context(), p)
		must(t, err)
		create, confirm := form(s, 0), form(s, 1)
		for field, want := range map[string]string{
			"amount": "4200", "customer": "cus_1", "description": p.Description, "confirm": "", "metadata[note]": "a=b&c",
			"metadata[reference]": p.Reference, "metadata[payonce_key]": p.Intent.Key(), "shipping[address][line1]": "1 & 2",
		} {
			if got := create.Get(field); got != want {
				t.Errorf("%s is %q, want %q", field, got, want)
			}
		}
		if confirm.Get("return_url") != p.ReturnURL || len(s.Mock.Requests()) != 2 || len(paid.Metadata) != 1 || paid.Reference != p.Reference {
			t.Errorf("confirmed with %v in %d requests, and got %+v", confirm, len(s.Mock.Requests()), paid)
		}
	})
}

func TestARefundCarriesExtra(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Extra: map[string]any{"charge": "ch_other"}}
		_, err := s.Client().CreateRefund(t.Context(), p)
		if s.Want(payonce.NotExecuted, err); !strings.Contains(err.Error(), `RefundParams.Extra["charge"]`) {
			t.Errorf("%q does not name the field", err)
		}
		p.Extra = map[string]any{"reason": "duplicate"}
		_, err = s.Client().CreateRefund(t.Context(), p)
		if must(t, err); form(s, 3).Get("reason") != "duplicate" {
			t.Errorf("sent %v", form(s, 3))
		}
	})
}

func TestARefundIsFollowedToItsEnd(t *testing.T) {
	onStripe(t, "pending", func(t *testing.T, s *providertest.Shop) {
		s.Card = "pm_card_pendingRefund"
		p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
		_, err := s.Client().CreateRefund(t.Context(), p)
		_ = pending(s, err)
		must(t, s.Mock.BankSettles(s.Mock.Pending()[0].ID))
		_, err = s.Client().CreateRefund(t.Context(), p)
		s.Want(payonce.Succeeded, err)
		s.WantMoved(4200, 1000)
	})
	onStripe(t, "fails later", func(t *testing.T, s *providertest.Shop) {
		p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
		refund, err := s.Client().CreateRefund(t.Context(), p)
		must(t, err)
		must(t, s.Mock.BankFails(refund.ID))
		for _, pause := range []time.Duration{0, month} { // the first is answered by a stale replay
			time.Sleep(pause)
			_, err = s.Client().CreateRefund(t.Context(), p)
			s.Want(payonce.Declined, err)
		}
		s.WantMoved(4200, 0)
	})
	onStripe(t, "stored 500", func(t *testing.T, s *providertest.Shop) {
		p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
		s.Mock.Script(mockserver.ErrorBefore)
		_, err := s.Client().CreateRefund(t.Context(), p)
		s.Want(payonce.Unknown, err)
		time.Sleep(49 * time.Hour)
		_, err = s.Client().CreateRefund(t.Context(), p)
		s.Want(payonce.NotExecuted, err)
		s.WantMoved(4200, 0)
	})
}

func TestAHoldThatLapsedCannotBeCaptured(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		held := s.Pay(true)
		time.Sleep(8 * 24 * time.Hour)
		_, err := s.Client().CapturePayment(t.Context(), payonce.CaptureParams{PaymentID: held.ID})
		s.Want(payonce.NotExecuted, err)
		s.WantMoved(0, 0)
	})
}
