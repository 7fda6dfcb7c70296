package portone_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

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

var target = providertest.PortOne

func TestConformance(t *testing.T) { providertest.Run(t, target) }

func TestExplore(t *testing.T) { providertest.Explore(t, target) }

// The id and the custom data are stored, so they must never change.
func TestWhatIsSent(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		intent, err := payonce.IntentFromKey("abc", time.Now())
		s.Must(err)
		paid, err := s.Client().CreatePayment(s.T.Context(), params{
			Amount: 1999, Currency: "usd", PaymentMethod: "billing-key-1", Reference: "주문-1", Description: "월간 이용권", Intent: intent,
			Customer: "c1", Metadata: map[string]string{"색": "빨강"}, Extra: map[string]any{"amount": map[string]int{"taxFree": 99}},
		})
		s.Must(err)
		const id = "ba7816bf8f01cfea414140de5dae2223" // the first half of the key's SHA-256
		s.WantWrite("/payments/"+id+"/billing-key", fmt.Sprintf(
			`{"billingKey":"billing-key-1","orderName":"월간 이용권","amount":{"total":1999,"taxFree":99},"currency":"USD","customer":{"id":"c1"},"customData":%q}`,
			`{"payonceKey":"abc","reference":"주문-1","metadata":{"색":"빨강"}}`))
		if paid.ID != id || paid.Reference != "주문-1" || paid.Metadata["색"] != "빨강" || paid.Replayed {
			s.T.Errorf("the payment is %+v", paid)
		}

		refund, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: id, Amount: 500, Reference: "단순 변심"})
		s.Must(err)
		s.WantWrite(id+"/cancel", `{"reason":"단순 변심 [payonce `+refund.Intent.Key()+`]","amount":500,"currentCancellableAmount":1999}`)
	})
}

func TestANewIntentTakesOneRequest(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		client := s.Client()
		for i := range 3 {
			p := s.Order(s.Card, false)
			p.Intent = payonce.Intent{}
			paid, err := client.CreatePayment(s.T.Context(), p)
			// One read, before the first, shows that the API key works.
			if s.Must(err); len(s.Mock.Requests()) != i+2 || paid.ID != s.Mock.Charges()[i].ID || paid.Amount != p.Amount {
				s.T.Errorf("got %+v after %v", paid, s.Mock.Requests())
			}
		}
	})
}

func TestBadParamsAreNamed(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		s.Refuses(map[string]func(*params){
			"Description or Reference": func(p *params) { p.Description, p.Reference = "", "" },
			"AskBuyer":                 func(p *params) { p.PaymentMethod = payonce.AskBuyer },
			"ReturnURL":                func(p *params) { p.ReturnURL = "https://shop.example/" },
			`Extra["storeId"]`:         func(p *params) { p.Extra = map[string]any{"storeId": "store-2"} },
			`Extra["customData"]`:      func(p *params) { p.Extra = map[string]any{"customData": "x"} },
			`Extra["amount"]["total"]`: func(p *params) { p.Extra = map[string]any{"amount": map[string]int{"total": 1}} },
		})
	})
}

func TestAReadDecidesAGatewaysError(t *testing.T) {
	for key, want := range map[string]payonce.Outcome{
		"gateway_charged": payonce.Succeeded, "gateway_late": payonce.Succeeded,
		"gateway_failed": payonce.Declined, "declined": payonce.Declined, "deleted": payonce.NotExecuted,
	} {
		t.Run(key, func(t *testing.T) {
			providertest.With(t, target, func(s *shop) {
				p := s.Order(key, false)
				_, err := s.Client().CreatePayment(s.T.Context(), p)
				if s.Want(want, err); key == "declined" {
					s.WantError(want, err, "3095", "승인 거절")
				}
				if charged := len(s.Mock.Charges()) == 1; len(s.Writes()) != 1 || charged != (want == payonce.Succeeded) {
					s.T.Errorf("the server got %v, and charged %v", s.Writes(), s.Mock.Charges())
				}
			})
		})
	}
}

func TestADeclineIsNotTriedAgainOnceItsKeyIsForgotten(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		p := s.Order(s.BadCard, false)
		for range 2 {
			_, err := s.Client().CreatePayment(s.T.Context(), p)
			s.Want(payonce.Declined, err)
			time.Sleep(4 * time.Hour)
		}
		if len(s.Writes()) != 1 {
			s.T.Errorf("the server got %v", s.Writes())
		}
	})
}

// attempt is a request as the journal makes it, for an order whose first attempt has the key "1".
func attempt(key, billingKey, earlierHandle string) provider.Request {
	return provider.Request{
		Kind: provider.Pay, Key: key, Created: time.Now(), Amount: 4200, Currency: "KRW", PaymentMethod: billingKey,
		Reference: "order-1", FirstKey: "1", EarlierHandle: earlierHandle,
	}
}

func wantState(s *shop, want provider.State, got backend.Report) backend.Report {
	s.T.Helper()
	if got.State != want {
		s.T.Fatalf("it is %v, want %v: %v", got.State, want, got.Error)
	}
	return got
}

func TestAnEarlierFailureDoesNotEndTheNextAttempt(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		ctx, client := s.T.Context(), backend.Of(s.Client())
		first := wantState(s, provider.Declined, client.Send(ctx, attempt("1", s.BadCard, "")))

		// Its key tells the failure from this attempt's, and so does its transactionId alone.
		wantState(s, provider.Absent, client.Block(ctx, attempt("2", s.Card, "")))
		renamed := backend.Of(s.Rewriting(func(_ *http.Request, body string) string {
			return strings.Replace(body, `payonceKey\":\"1`, `payonceKey\":\"2`, 1)
		}))
		wantState(s, provider.Declined, renamed.Block(ctx, attempt("2", s.Card, "")))
		wantState(s, provider.Absent, renamed.Block(ctx, attempt("2", s.Card, first.Handle)))

		second := wantState(s, provider.Declined, client.Send(ctx, attempt("2", s.BadCard, first.Handle)))
		paid := wantState(s, provider.Succeeded, client.Send(ctx, attempt("3", s.Card, second.Handle)))
		if paid.PaymentID != first.PaymentID || !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(paid.PaymentID) {
			s.T.Errorf("the order has the ids %q and %q", first.PaymentID, paid.PaymentID)
		}
	})
}

func TestAnOrderIsPaidOnceWhateverTheKey(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		ctx, client := s.T.Context(), backend.Of(s.Client())
		wantState(s, provider.Succeeded, client.Send(ctx, attempt("1", s.Card, "")))
		next := attempt("2", "another_key", "")
		next.Clean = true
		wantState(s, provider.Succeeded, client.Send(ctx, next))
		next.Key, next.Amount = "3", 9000
		wantState(s, provider.Mismatch, client.Send(ctx, next))
		wantState(s, provider.Dead, client.Block(ctx, next))
		s.WantMoved(4200, 0)
	})
}

func TestAPaymentThatStaysReadyIsPending(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		paid := s.Pay(false)
		time.Sleep(24 * time.Hour)
		client := s.Rewriting(func(_ *http.Request, body string) string { return strings.Replace(body, `"PAID"`, `"READY"`, 1) })
		if _, err := client.ResolvePayment(s.T.Context(), paid.Intent); !errors.Is(err, payonce.ErrPending) {
			s.T.Errorf("got %v, want ErrPending", err)
		}
	})
}

const secret = "whsec_c2VjcmV0"

func TestEventsNameWhatToRead(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		heard := s.Events(secret)
		s.Mock.Script(mockserver.DropAfter)
		paid := s.Pay(false)
		refund, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: paid.ID, Amount: 1})
		s.Must(err)
		s.WantEvents(heard(), provider.Event{PaymentID: paid.ID}, provider.Event{PaymentID: paid.ID, RefundID: refund.ID})
	})
}

func TestEventsAreSigned(t *testing.T) {
	providertest.With(t, target, func(s *shop) {
		const body = `{"data":{"paymentId":"p1"}}`
		signer, err := standardwebhooks.NewWebhook(secret)
		s.Must(err)
		signature, err := signer.Sign("e1", time.Now(), []byte(body))
		s.Must(err)
		header := http.Header{"Webhook-Id": {"e1"}, "Webhook-Timestamp": {strconv.FormatInt(time.Now().Unix(), 10)}, "Webhook-Signature": {signature}}
		accepts := func(secret, body string) bool {
			_, err := backend.Of(s.Client()).Event(secret, header, []byte(body))
			return err == nil
		}
		if !accepts(" "+secret+"\n", body) || accepts("", body) || accepts("whsec_b3RoZXI=", body) || accepts(secret, body+" ") {
			s.T.Error("want only the right secret and body to pass")
		}
		if time.Sleep(6 * time.Minute); accepts(secret, body) {
			s.T.Error("an old signature passed")
		}
	})
}
