package paypal_test

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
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

var target = providertest.PayPal

func TestConformance(t *testing.T) { providertest.Run(t, target) }

func TestExplore(t *testing.T) { providertest.Explore(t, target) }

func TestAmountsAreConvertedExactly(t *testing.T) {
	for currency, value := range map[string]string{"USD": "30.00", "JPY": "3000", "HUF": "30"} {
		t.Run(currency, func(t *testing.T) {
			providertest.With(t, target, func(s *shop) {
				s.Currency = currency
				ctx, id, money := s.T.Context(), s.Pay(true).ID, `{"currency_code":"`+currency+`","value":"`+value+`"}`
				_, err := s.Client().CapturePayment(ctx, payonce.CaptureParams{PaymentID: id, Amount: 3000})
				s.Must(err)
				s.WantWrite("/capture", `{"final_capture":true,"amount":`+money+`}`)
				if currency == "HUF" {
					_, err = s.Client().CreateRefund(ctx, payonce.RefundParams{PaymentID: id, Amount: 150})
					s.WantError(payonce.NotExecuted, err, "RefundParams.Amount", "whole HUF")
				}
				refund, err := s.Client().CreateRefund(ctx, payonce.RefundParams{PaymentID: id, Amount: 3000, Reference: "반품"})
				s.Must(err)
				s.WantWrite("/refund", `{"custom_id":"반품 [payonce `+refund.Intent.Key()+`]","amount":`+money+`}`)
				s.WantMoved(3000, 3000)
			})
		})
	}
}

func TestBadParamsAreNamed(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		s.Refuses(map[string]func(*params){
			"whole TWD":             func(p *params) { p.Currency, p.Amount = "TWD", 4250 },
			"PaymentMethod must be": func(p *params) { p.PaymentMethod = "https://www.paypal.example/checkoutnow?token=5O190127TN364715T" },
			"AskBuyer":              func(p *params) { p.PaymentMethod = payonce.AskBuyer },
			"Customer":              func(p *params) { p.Customer = "c1" },
			"ReturnURL":             func(p *params) { p.ReturnURL = "https://shop.example/" },
			"OffSession":            func(p *params) { p.OffSession = true },
		})
		if _, err := payonce.New(payonce.Config{Provider: payonce.PayPal, BaseURL: s.URL, APIKey: "secret"}); err == nil {
			s.T.Error("a key without a client id was taken")
		}
	})
}

func TestAnOrderIsComparedBeforeMoneyMoves(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		same := func(_ *http.Request, body string) string { return body }
		replace := func(pattern, with string) func(*http.Request, string) string {
			return func(_ *http.Request, body string) string {
				return regexp.MustCompile(pattern).ReplaceAllString(body, with)
			}
		}
		for _, c := range []struct {
			says    string
			change  func(*params)
			rewrite func(*http.Request, string) string
		}{
			{"4200 USD", func(p *params) { p.Amount *= 3 }, same},
			{"4200 EUR", func(p *params) { p.Currency = "EUR" }, same},
			{"intent is", func(*params) {}, replace(`"CAPTURE"`, `"AUTHORIZE"`)},
			{"custom_id", func(p *params) { p.Reference += "-other" }, same},
			{"several purchase units", func(*params) {}, replace(`("purchase_units":\[)(.*?)\]`, `$1$2,$2]`)},
		} {
			p := s.Order(s.Card, false)
			c.change(&p)
			_, err := s.Rewriting(c.rewrite).CreatePayment(s.T.Context(), p)
			s.WantError(payonce.Unknown, err, c.says)
		}
		if len(s.Writes()) > 0 {
			s.T.Errorf("the server got %v", s.Writes())
		}
		_, err := s.Rewriting(replace(`custom_id`, `invoice_id`)).CreatePayment(s.T.Context(), s.Order(s.Card, false))
		s.Want(payonce.Succeeded, err)
	})
}

func TestADeclineIsFinalOnlyIfNoOtherCopyCanArrive(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		ctx, p := s.T.Context(), s.Order("wallet_declined", false)
		p.Intent = payonce.Intent{}
		_, err := s.Client().CreatePayment(ctx, p)
		s.WantError(payonce.Declined, err, "INSTRUMENT_DECLINED")

		s.Mock.Script(mockserver.Late.For(time.Minute))
		_, err = s.Client().CreatePayment(ctx, p)
		if s.WantError(payonce.Unknown, err, "INSTRUMENT_DECLINED", "another try"); payonce.ActionOf(err) == nil {
			s.T.Fatal("the buyer has nowhere to go")
		}
		s.Must(s.Mock.BuyerPays(p.PaymentMethod, "wallet"))
		time.Sleep(2 * time.Minute)
		_, err = s.Client().ResolvePayment(ctx, payonce.IntentOf(err))
		s.Want(payonce.Succeeded, err)
	})
}

func TestAChallengeSendsTheBuyerBack(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		p := s.Order("challenge", false)
		for range 2 {
			_, err := s.Client().CreatePayment(s.T.Context(), p)
			if action := payonce.ActionOf(err); action == nil || !strings.Contains(action.URL, p.PaymentMethod) {
				s.T.Fatalf("got %v with the action %+v", err, action)
			}
		}
		s.Must(s.Mock.BuyerPays(p.PaymentMethod, "wallet"))
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.Want(payonce.Succeeded, err)
	})
}

func TestALapsedOrderProvesNothingOfAnEarlierCall(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		p := s.Order(s.Card, false)
		time.Sleep(7 * time.Hour)
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.WantError(payonce.Unknown, err, "key_unknown")
		p.Intent = payonce.Intent{}
		_, err = s.Client().CreatePayment(s.T.Context(), p)
		s.WantError(payonce.NotExecuted, err, "lapsed")
	})
}

func TestAHoldEnds(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		ctx, lapsing := s.T.Context(), s.Pay(true)
		_, err := s.Client().AuthorizePayment(ctx, s.Order(s.BadCard, true))
		s.WantError(payonce.Declined, err, "DENIED")

		_, err = s.Client().AuthorizePayment(ctx, s.Order(s.Waits, true))
		reviewed := s.WantError(payonce.Unknown, err, "pending").PaymentID
		_, err = s.Client().CapturePayment(ctx, payonce.CaptureParams{PaymentID: reviewed})
		s.WantError(payonce.NotExecuted, err, "reviewing")
		if s.Must(s.Client().VoidPayment(ctx, reviewed)); len(s.Mock.Pending()) > 0 {
			s.T.Errorf("%+v was not voided", s.Mock.Pending())
		}

		s.Mock.Sustain(mockserver.Unavailable)
		s.WantError(payonce.Unknown, s.Client().VoidPayment(ctx, lapsing.ID), "503")
		s.Mock.ClearFaults()
		time.Sleep(30 * 24 * time.Hour)
		_, err = s.Client().CapturePayment(ctx, payonce.CaptureParams{PaymentID: lapsing.ID, Intent: payonce.NewIntent()})
		s.WantError(payonce.NotExecuted, err, "lapsed")
		s.WantMoved(0, 0)
	})
}

func TestARefundListedWithoutItsNoteRunsOnce(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		client := s.Rewriting(func(_ *http.Request, body string) string { return strings.ReplaceAll(body, "[payonce ", "") })
		ctx, p := s.T.Context(), payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
		_, err := client.CreateRefund(ctx, p)
		s.Must(err)
		replayed, err := client.CreateRefund(ctx, p)
		s.Must(err)

		time.Sleep(50 * 24 * time.Hour)
		if _, err = client.CreateRefund(ctx, p); !errors.Is(err, payonce.ErrKeyExpired) {
			s.T.Errorf("got %v, want ErrKeyExpired", err)
		}
		_, err = client.LookupRefund(ctx, replayed.Intent)
		s.Must(err)
		s.WantMoved(4200, 1000)
	})
}

func wantTokens(s *shop, want int) {
	s.T.Helper()
	if got := len(slices.DeleteFunc(s.Mock.Requests(), func(r mockserver.Request) bool { return r.Path != "/v1/oauth2/token" })); got != want {
		s.T.Fatalf("%d tokens were asked for, want %d", got, want)
	}
}

// payMany makes 20 payments at once, while a request for a token takes a moment.
func payMany(s *shop, client *payonce.Client, want payonce.Outcome) {
	s.T.Helper()
	s.Mock.Sustain(mockserver.Slow.For(10 * time.Millisecond).OnLookups())
	var calls sync.WaitGroup
	errs := make([]error, 20)
	for i := range errs {
		p := s.Order(s.Card, false)
		calls.Go(func() { _, errs[i] = client.CreatePayment(s.T.Context(), p) })
	}
	calls.Wait()
	for _, err := range errs {
		s.Want(want, err)
	}
}

func TestCallsShareATokenAndRenewIt(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		client := s.Client()
		payMany(s, client, payonce.Succeeded)
		payMany(s, client, payonce.Succeeded)
		wantTokens(s, 1)

		time.Sleep(9*time.Hour - time.Minute)
		payMany(s, client, payonce.Succeeded)
		wantTokens(s, 2)
		if slices.ContainsFunc(s.Mock.Requests(), func(r mockserver.Request) bool { return r.Status == http.StatusUnauthorized }) {
			s.T.Error("a token was used past its time")
		}

		s.Mock.Advance(10 * time.Hour) // the client learns of it from a 401
		payMany(s, client, payonce.Succeeded)
		wantTokens(s, 3)

		s.Mock.Script(mockserver.Unauthorized) // between the read and the capture
		_, err := client.CreatePayment(s.T.Context(), s.Order(s.Card, false))
		s.Must(err)
		wantTokens(s, 4)
		s.WantMoved(81*4200, 0)

		s.Mock.RevokeKey(s.APIKey)
		payMany(s, client, payonce.Unknown)
	})
}

func TestACallThatGivesUpLeavesTheTokenToTheNext(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		client, first, second := s.Client(), s.Order(s.Card, false), s.Order(s.Card, false)
		s.Mock.Script(mockserver.StallBefore.OnLookups())
		ctx, cancel := context.WithCancel(s.T.Context())
		time.AfterFunc(20*time.Millisecond, cancel)
		var calls sync.WaitGroup
		calls.Go(func() { _, _ = client.CreatePayment(ctx, first) })
		time.Sleep(10 * time.Millisecond)
		_, err := client.CreatePayment(s.T.Context(), second)
		calls.Wait()
		s.Must(err)
		s.WantMoved(4200, 0)
	})
}

func TestATokenIsNeverQuoted(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		client := s.Rewriting(func(req *http.Request, body string) string {
			return strings.Replace(body, `"description":"`, `"description":"`+req.Header.Get("Authorization")+" ", 1)
		})
		_, err := client.CreatePayment(s.T.Context(), s.Order("wallet_declined", false))
		s.WantError(payonce.Unknown, err, "Bearer [redacted]")
	})
}

func TestTheAccountIsAClientIDThatPayPalAccepts(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		if id, err := backend.Of(s.Client()).Account(s.T.Context()); id != "shop" || err != nil {
			s.T.Errorf("got %q, %v", id, err)
		}
		s.Mock.RevokeKey(s.APIKey)
		if id, err := backend.Of(s.Client()).Account(s.T.Context()); id != "" || err == nil {
			s.T.Errorf("with a revoked key, got %q, %v", id, err)
		}
	})
}

func TestEventsNameWhatToRead(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		heard := s.Events("")
		paid := s.Pay(false)
		refund, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: paid.ID, Amount: 1})
		s.Must(err)
		s.WantEvents(heard(), provider.Event{PaymentID: paid.ID}, provider.Event{PaymentID: paid.ID, Reference: paid.Reference},
			provider.Event{RefundID: refund.ID, Key: refund.Intent.Key()})
	})
}
