package toss_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/mockserver"
)

type (
	shop   = providertest.Shop
	params = payonce.PaymentParams
)

var confirm, billing = providertest.TossConfirm, providertest.TossBilling

func TestConformance(t *testing.T) {
	t.Run("confirm", func(t *testing.T) { providertest.Run(t, confirm) })
	t.Run("billing", func(t *testing.T) { providertest.Run(t, billing) })
}

func TestExplore(t *testing.T) {
	t.Run("confirm", func(t *testing.T) { providertest.Explore(t, confirm) })
	t.Run("billing", func(t *testing.T) { providertest.Explore(t, billing) })
}

func TestDollarsAreSentInMajorUnits(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		s.Currency = "USD"
		paid := s.Pay(false)
		s.WantWrite("/v1/payments/confirm", fmt.Sprintf(`{"paymentKey":%q,"orderId":%q,"amount":42}`, paid.ID, paid.Reference))

		refund, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: paid.ID, Amount: 105, Reference: "단순 변심"})
		s.Must(err)
		s.WantWrite(paid.ID+"/cancel",
			`{"cancelReason":"단순 변심 [payonce `+refund.Intent.Key()+`]","cancelAmount":1.05,"refundableAmount":42,"currency":"USD"}`)
		s.WantMoved(4200, 105)
	})
}

func TestBillingSendsKoreanWhole(t *testing.T) {
	providertest.With(t, billing, func(s *shop) {
		s.URL, s.APIKey = s.URL+"/v1/", s.APIKey+":" // as the documentation shows them
		p := s.Order("a/b+c=", false)
		p.Description, p.OffSession, p.Extra = strings.Repeat("책", 100), true, map[string]any{"taxFreeAmount": 200}
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.Must(err)
		s.WantWrite("", fmt.Sprintf(`{"customerKey":"customer-1","orderId":%q,"orderName":%q,"amount":4200,"taxFreeAmount":200}`, p.Reference, p.Description))
		if charge := s.Mock.Charges()[0]; charge.PaymentMethod != p.PaymentMethod || charge.Account != billing.APIKey {
			s.T.Errorf("the server charged %+v", charge)
		}
	})
}

func TestBadParamsAreNamed(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		s.Refuses(map[string]func(*params){
			"Reference is Toss's orderId":        func(p *params) { p.Reference = "주문-1042" },
			"6 to 64":                            func(p *params) { p.Reference = "1042" },
			"Currency must be KRW":               func(p *params) { p.Currency = "EUR" },
			"not USD":                            func(p *params) { p.Currency, p.Customer = "USD", "customer-1" },
			"PaymentMethod must be a paymentKey": func(p *params) { p.PaymentMethod = "a b" },
			"AskBuyer":                           func(p *params) { p.PaymentMethod = payonce.AskBuyer },
			"ReturnURL":                          func(p *params) { p.ReturnURL = "https://shop.example/" },
			"OffSession":                         func(p *params) { p.OffSession = true },
			"Customer is Toss's customerKey":     func(p *params) { p.Customer = "김철수" },
			"Description is Toss's orderName":    func(p *params) { p.Customer, p.Description = "customer-1", strings.Repeat("책", 101) },
			`Extra["amount"]`:                    func(p *params) { p.Extra = map[string]any{"amount": 1} },
		})
		if _, err := payonce.New(payonce.Config{Provider: payonce.Toss, BaseURL: s.URL, APIKey: "test_gck_shop"}); err == nil {
			s.T.Error("a client key was taken for a secret key")
		}
	})
}

func TestAPaymentInAnotherCurrencyIsNotConfirmed(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		p := s.Order(s.Card, false)
		p.Currency, p.Amount = "USD", p.Amount*100 // the same number in a confirm
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.WantError(payonce.Unknown, err, "4200 KRW", "420000 USD")
		s.WantMoved(0, 0)
	})
}

func TestAConfirmInDoubtEndsWithItsSession(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		s.Mock.Script(mockserver.ErrorBefore)
		_, err := s.Client().CreatePayment(s.T.Context(), s.Order(s.Card, false))
		intent := s.WantError(payonce.Unknown, err, "HTTP 500").Intent
		_, err = s.Client().ResolvePayment(s.T.Context(), intent)
		s.Want(payonce.Unknown, err)
		time.Sleep(10 * time.Minute)
		_, err = s.Client().ResolvePayment(s.T.Context(), intent)
		s.WantError(payonce.NotExecuted, err, "EXPIRED")
	})
}

func TestAnUnknownPaymentKeyIsDeadOnlyIfNeverSentBefore(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		r := provider.Request{Kind: provider.Pay, Key: "k1", Created: time.Now(), Amount: 1, Currency: "KRW", PaymentMethod: "made-up", Reference: "order-1"}
		for clean, want := range map[bool]provider.State{true: provider.Dead, false: provider.Unsure} {
			r.Clean = clean
			if got := backend.Of(s.Client()).Send(s.T.Context(), r); got.State != want {
				s.T.Errorf("with Clean %v it is %v, want %v: %v", clean, got.State, want, got.Error)
			}
		}
	})
}

func TestAReadDecidesACardCompanysError(t *testing.T) {
	for _, target := range []providertest.Target{confirm, billing} {
		providertest.With(t, target, func(s *shop) {
			_, err := s.Client().CreatePayment(s.T.Context(), s.Order("gateway_charged", false))
			s.Want(payonce.Succeeded, err)
			_, err = s.Client().CreatePayment(s.T.Context(), s.Order("gateway_failed", false))
			s.WantError(payonce.Declined, err, "PROVIDER_ERROR")
			s.WantMoved(4200, 0)
		})
	}
}

func TestAnEarlierDeclineDoesNotEndTheNextCard(t *testing.T) {
	providertest.With(t, billing, func(s *shop) {
		ctx, p := s.T.Context(), s.Order(s.BadCard, false)
		_, err := s.Client().CreatePayment(ctx, p)
		s.Want(payonce.Declined, err)

		p.PaymentMethod, p.Intent = s.Card, payonce.NewIntent()
		s.Mock.Script(mockserver.Late.For(time.Hour), mockserver.Unauthorized)
		_, err = s.Client().CreatePayment(ctx, p)
		_, err = s.Client().ResolvePayment(ctx, payonce.IntentOf(err))
		s.Want(payonce.Unknown, err)
		time.Sleep(2 * time.Hour)
		_, err = s.Client().ResolvePayment(ctx, payonce.IntentOf(err))
		s.Want(payonce.Succeeded, err)
	})
}

func TestADeclinedBillingKeyIsNotTriedAgainOnceItsKeyIsForgotten(t *testing.T) {
	providertest.With(t, billing, func(s *shop) {
		p := s.Order(s.BadCard, false)
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.Want(payonce.Declined, err)
		time.Sleep(16 * 24 * time.Hour)
		if _, err = s.Client().CreatePayment(s.T.Context(), p); !errors.Is(err, payonce.ErrKeyExpired) || len(s.Writes()) != 1 {
			s.T.Errorf("got %v after %d writes, want ErrKeyExpired after 1", err, len(s.Writes()))
		}
	})
}

func TestARemovedBillingKeyIsNotExecutedOrQuoted(t *testing.T) {
	providertest.With(t, billing, func(s *shop) {
		p := s.Order("billing_key_deleted", false)
		client := s.Rewriting(func(req *http.Request, body string) string {
			return strings.Replace(body, `"message":"`, `"message":"`+req.URL.Path+" "+req.Header.Get("Authorization")+" ", 1)
		})
		_, err := client.CreatePayment(s.T.Context(), p)
		s.WantError(payonce.NotExecuted, err, "ALREADY_REMOVED_BILLING_KEY", "/v1/billing/[redacted] Basic [redacted]")
	})
}

func TestAnUnknownBillingKeyIsNotExecuted(t *testing.T) {
	providertest.With(t, billing, func(s *shop) {
		client := s.Rewriting(func(_ *http.Request, body string) string {
			return strings.Replace(body, "ALREADY_REMOVED_BILLING_KEY", "NOT_FOUND_BILLING", 1)
		})
		_, err := client.CreatePayment(s.T.Context(), s.Order("billing_key_deleted", false))
		s.WantError(payonce.NotExecuted, err, "NOT_FOUND_BILLING")
	})
}

func TestASlowBillingChargeIsAwaited(t *testing.T) {
	providertest.With(t, billing, func(s *shop) {
		started := time.Now()
		client := s.Rewriting(func(req *http.Request, body string) string {
			if req.Method == http.MethodGet && time.Since(started) < 10*time.Second {
				return strings.Replace(body, `"DONE"`, `"IN_PROGRESS"`, 1)
			}
			return body
		})
		s.Mock.Script(mockserver.StallAfter)
		_, err := client.CreatePayment(s.T.Context(), s.Order(s.Card, false))
		s.Want(payonce.Succeeded, err)
	})
}

// issue confirms a virtual account.
func issue(s *shop) *payonce.Error {
	_, err := s.Client().CreatePayment(s.T.Context(), s.Order(s.Waits, false))
	return new(s.WantError(payonce.Unknown, err, "deposit"))
}

func TestAVirtualAccountEndsUnpaid(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		ctx, closed, overdue := s.T.Context(), issue(s), issue(s)
		if a := payonce.ActionOf(closed); a.Bank != "88" || a.Account == "" || time.Until(a.Due) != 7*24*time.Hour {
			s.T.Errorf("the action is %+v", a)
		}
		_, err := s.Client().ResolvePayment(ctx, closed.Intent)
		s.Want(payonce.NotExecuted, err)
		s.Must(s.Client().VoidPayment(ctx, closed.PaymentID))
		if s.Mock.BuyerPays(closed.PaymentID, "") == nil {
			s.T.Error("a closed account took a deposit")
		}

		time.Sleep(7*24*time.Hour + time.Minute)
		_, err = s.Client().LookupPayment(ctx, overdue.Intent)
		s.Want(payonce.Unknown, err) // a last deposit may still be reported
		time.Sleep(time.Hour)
		_, err = s.Client().LookupPayment(ctx, overdue.Intent)
		s.WantError(payonce.NotExecuted, err, "fell due")
	})
}

func TestADepositBeatsTheClosingOfItsAccount(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		e := issue(s)
		s.Mock.Script(mockserver.Slow.For(time.Second))
		time.AfterFunc(time.Second/2, func() { s.Must(s.Mock.BuyerPays(e.PaymentID, "")) })
		_, err := s.Client().ResolvePayment(s.T.Context(), e.Intent)
		s.Want(payonce.Succeeded, err)
		if s.WantMoved(4200, 0); len(s.Mock.Pending()) > 0 {
			s.T.Errorf("%+v is being refunded", s.Mock.Pending())
		}
	})
}

func TestADepositIsRefundedOnlyWhenTheBankHasPaid(t *testing.T) {
	for name, settles := range map[string]bool{"settles": true, "fails": false} {
		t.Run(name, func(t *testing.T) {
			providertest.With(t, confirm, func(s *shop) {
				ctx, id := s.T.Context(), issue(s).PaymentID
				s.Must(s.Mock.BuyerPays(id, ""))
				p := payonce.RefundParams{PaymentID: id, Amount: 4200, Intent: payonce.NewIntent()}
				_, err := s.Client().CreateRefund(ctx, p)
				s.WantError(payonce.NotExecuted, err, "refundReceiveAccount")

				p.Intent, p.Extra = payonce.NewIntent(), map[string]any{
					"refundReceiveAccount": map[string]string{"bank": "88", "accountNumber": "110123", "holderName": "구매자"},
				}
				_, err = s.Client().CreateRefund(ctx, p)
				s.WantError(payonce.Unknown, err, "pending")
				act, want := s.Mock.BankFails, payonce.Declined
				if settles {
					act, want = s.Mock.BankSettles, payonce.Succeeded
				}
				s.Must(act(s.Mock.Pending()[0].ID))
				_, err = s.Client().CreateRefund(ctx, p)
				s.Want(want, err)
			})
		})
	}
}

func TestEventsNameWhatToRead(t *testing.T) {
	providertest.With(t, confirm, func(s *shop) {
		heard := s.Events("")
		e := issue(s)
		order := s.Mock.Pending()[0].Reference
		s.WantEvents(heard(), provider.Event{PaymentID: e.PaymentID, Reference: order}, provider.Event{Reference: order})

		s.Card = "refund_delayed"
		_, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1})
		heard()
		refund := s.Mock.Pending()[1].ID
		s.Must(s.Mock.BankSettles(refund))
		s.WantEvents(heard(), provider.Event{RefundID: refund, Key: payonce.IntentOf(err).Key()})

		if _, err := backend.Of(s.Client()).Event("", nil, []byte("<html>")); err == nil {
			s.T.Error("HTML was taken for an event")
		}
	})
}
