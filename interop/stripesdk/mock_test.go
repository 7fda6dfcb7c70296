// Package stripesdk_test has Stripe's own SDK drive the mock's Stripe, so that the
// mock is judged by a client that nobody here wrote.
package stripesdk_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85"
	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/payonce/payonce/mockserver"
)

type shop struct {
	*stripe.Client
	t   *testing.T
	srv *mockserver.Server
}

func newShop(t *testing.T) shop {
	srv := mockserver.Start(t, mockserver.StripeDialect())
	backends := stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: new(srv.URL), HTTPClient: srv.Client(), EnableTelemetry: new(false),
		LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
	return shop{stripe.NewClient("sk_test_shop", stripe.WithBackends(backends)), t, srv}
}

func (s shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// refusal returns err as Stripe's error with a status and a code.
func (s shop) refusal(err error, status int, code stripe.ErrorCode) *stripe.Error {
	s.t.Helper()
	e, ok := errors.AsType[*stripe.Error](err)
	if !ok || e.HTTPStatusCode != status || e.Code != code {
		s.t.Fatalf("got %v, want %d %s", err, status, code)
	}
	return e
}

func order(reference string) *stripe.PaymentIntentCreateParams {
	return &stripe.PaymentIntentCreateParams{
		Amount: new(int64(4200)), Currency: new("eur"), Metadata: map[string]string{"reference": reference},
		AutomaticPaymentMethods: &stripe.PaymentIntentCreateAutomaticPaymentMethodsParams{Enabled: new(true), AllowRedirects: new("never")},
	}
}

func with(method string) *stripe.PaymentIntentConfirmParams {
	return &stripe.PaymentIntentConfirmParams{PaymentMethod: &method}
}

// pay creates a PaymentIntent and confirms it.
func (s shop) pay(create *stripe.PaymentIntentCreateParams, confirm *stripe.PaymentIntentConfirmParams) (*stripe.PaymentIntent, error) {
	s.t.Helper()
	intent, err := s.V1PaymentIntents.Create(s.t.Context(), create)
	s.must(err)
	return s.V1PaymentIntents.Confirm(s.t.Context(), intent.ID, confirm)
}

func (s shop) read(id string) *stripe.PaymentIntent {
	s.t.Helper()
	intent, err := s.V1PaymentIntents.Retrieve(s.t.Context(), id, &stripe.PaymentIntentRetrieveParams{Expand: []*string{new("latest_charge")}})
	s.must(err)
	return intent
}

func TestAPaymentSurvivesALostReply(t *testing.T) {
	s := newShop(t)
	s.srv.Script(mockserver.None, mockserver.DropAfter)
	intent, err := s.pay(order("주문-1"), with("pm_card_visa"))
	s.must(err)
	equal(t, "replayed", intent.LastResponse.Header.Get("Idempotent-Replayed"), "true")
	intent = s.read(intent.ID)
	equal(t, "status", intent.Status, stripe.PaymentIntentStatusSucceeded)
	equal(t, "reference", intent.Metadata["reference"], "주문-1")
	equal(t, "captured", intent.LatestCharge.AmountCaptured, 4200)
	equal(t, "the charge's intent", intent.LatestCharge.PaymentIntent.ID, intent.ID)
	equal(t, "charges", len(s.srv.Charges()), 1)
}

func TestAStoredErrorIsNotResent(t *testing.T) {
	s := newShop(t)
	s.srv.Script(mockserver.None, mockserver.ErrorAfter)
	_, err := s.pay(order("a"), with("pm_card_visa"))
	equal(t, "type", s.refusal(err, 500, "").Type, stripe.ErrorTypeAPI)
	equal(t, "requests", s.srv.Stats().Requests, 2)
}

func TestRefusals(t *testing.T) {
	s := newShop(t)
	_, err := s.pay(order("a"), with("pm_card_visa_chargeDeclinedInsufficientFunds"))
	e := s.refusal(err, 402, stripe.ErrorCodeCardDeclined)
	equal(t, "decline code", e.DeclineCode, stripe.DeclineCodeInsufficientFunds)
	equal(t, "status", e.PaymentIntent.Status, stripe.PaymentIntentStatusRequiresPaymentMethod)
	equal(t, "last error", s.read(e.PaymentIntent.ID).LastPaymentError.DeclineCode, e.DeclineCode)
	equal(t, "charge", s.read(e.PaymentIntent.ID).LatestCharge.Status, stripe.ChargeStatusFailed)

	_, err = s.pay(order("b"), with("pm_missing"))
	_ = s.refusal(err, 400, stripe.ErrorCodeResourceMissing)

	first, second := order("c"), order("c")
	first.IdempotencyKey, second.IdempotencyKey, second.Description = new("k"), new("k"), new("changed")
	_, err = s.V1PaymentIntents.Create(t.Context(), first)
	s.must(err)
	_, err = s.V1PaymentIntents.Create(t.Context(), second)
	equal(t, "type", s.refusal(err, 400, "").Type, stripe.ErrorTypeIdempotency)

	account, err := s.V1Accounts.Retrieve(t.Context(), nil)
	s.must(err)
	equal(t, "object", account.Object, "account")
	s.srv.RevokeKey("sk_test_shop")
	_, err = s.V1Accounts.Retrieve(t.Context(), nil)
	_ = s.refusal(err, 401, "")
}

func TestChallenges(t *testing.T) {
	s := newShop(t)
	confirm := with("pm_card_authenticationRequired")
	confirm.ReturnURL = new("https://shop.test/done")
	intent, err := s.pay(order("a"), confirm)
	s.must(err)
	equal(t, "action", intent.NextAction.Type, stripe.PaymentIntentNextActionTypeRedirectToURL)
	equal(t, "return URL", intent.NextAction.RedirectToURL.ReturnURL, *confirm.ReturnURL)
	s.must(s.srv.BuyerFails(intent.ID))
	equal(t, "last error", s.read(intent.ID).LastPaymentError.Code, stripe.ErrorCodePaymentIntentAuthenticationFailure)
	s.must(s.srv.BuyerPays(intent.ClientSecret, ""))
	_, err = s.V1PaymentIntents.Cancel(t.Context(), intent.ID, nil)
	equal(t, "status", s.refusal(err, 400, stripe.ErrorCodePaymentIntentUnexpectedState).PaymentIntent.Status, stripe.PaymentIntentStatusSucceeded)

	confirm = with("pm_card_authenticationRequired")
	confirm.OffSession = new(true)
	_, err = s.pay(order("b"), confirm)
	intent, err = s.V1PaymentIntents.Cancel(t.Context(), s.refusal(err, 402, stripe.ErrorCodeAuthenticationRequired).PaymentIntent.ID, nil)
	s.must(err)
	equal(t, "status", intent.Status, stripe.PaymentIntentStatusCanceled)
	equal(t, "charges", len(s.srv.Charges()), 1)
}

func TestAHoldIsCapturedInPartAndRefunded(t *testing.T) {
	s := newShop(t)
	create := order("a")
	create.CaptureMethod = new("manual")
	intent, err := s.pay(create, with("pm_card_pendingRefund"))
	s.must(err)
	charge := s.read(intent.ID).LatestCharge
	equal(t, "capturable", intent.AmountCapturable, 4200)
	equal(t, "days to capture", (charge.PaymentMethodDetails.Card.CaptureBefore-charge.Created)/86400, 7)
	intent, err = s.V1PaymentIntents.Capture(t.Context(), intent.ID, &stripe.PaymentIntentCaptureParams{AmountToCapture: new(int64(3000))})
	s.must(err)
	equal(t, "received", intent.AmountReceived, 3000)

	refund, err := s.V1Refunds.Create(t.Context(), &stripe.RefundCreateParams{Charge: &charge.ID})
	s.must(err)
	equal(t, "status", refund.Status, stripe.RefundStatusPending)
	_, err = s.V1Refunds.Create(t.Context(), &stripe.RefundCreateParams{PaymentIntent: &intent.ID})
	_ = s.refusal(err, 400, stripe.ErrorCodeChargeAlreadyRefunded)
	s.must(s.srv.BankFails(refund.ID))
	refund, err = s.V1Refunds.Retrieve(t.Context(), refund.ID, &stripe.RefundRetrieveParams{Expand: []*string{new("payment_intent")}})
	s.must(err)
	equal(t, "reason", refund.FailureReason, stripe.RefundFailureReasonExpiredOrCanceledCard)
	equal(t, "expanded", refund.PaymentIntent.AmountReceived, 3000)

	var listed int64
	for refund, err := range s.V1Refunds.List(t.Context(), &stripe.RefundListParams{PaymentIntent: &intent.ID}).All(t.Context()) {
		s.must(err)
		listed += refund.Amount
	}
	equal(t, "listed", listed, 3000)
}

func TestListsAndSearchesArePaged(t *testing.T) {
	s := newShop(t)
	var want []string
	for i := range 30 {
		if i == 5 {
			s.srv.Advance(time.Hour)
		}
		intent, err := s.V1PaymentIntents.Create(t.Context(), order(fmt.Sprint("o'", min(i/5, 1))))
		s.must(err)
		want = slices.Insert(want, 0, intent.ID)
	}
	var listed, found []string
	recent := &stripe.PaymentIntentListParams{CreatedRange: &stripe.RangeQueryParams{GreaterThanOrEqual: s.srv.Now().Add(-30 * time.Minute).Unix()}}
	for intent, err := range s.V1PaymentIntents.List(t.Context(), recent).All(t.Context()) {
		s.must(err)
		listed = append(listed, intent.ID)
	}
	for _, reference := range []string{`o\'1`, `o\'0`} { // the first is too new to be found
		search := stripe.SearchParams{Query: "metadata['reference']:'" + reference + "'", Limit: new(int64(2))}
		for intent, err := range s.V1PaymentIntents.Search(t.Context(), &stripe.PaymentIntentSearchParams{SearchParams: search}).All(t.Context()) {
			s.must(err)
			found = append(found, intent.ID)
		}
	}
	if !slices.Equal(listed, want[:25]) || !slices.Equal(found, want[25:]) {
		t.Errorf("listed %v and found %v, want %v and %v", listed, found, want[:25], want[25:])
	}
}

func TestWebhooksOfADebitAreAccepted(t *testing.T) {
	s := newShop(t)
	events := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		signature := r.Header.Get("Stripe-Signature")
		event, err := webhook.ConstructEvent(body, signature, "whsec_test")
		if _, forged := webhook.ConstructEvent(body, signature, "whsec_other"); err != nil || forged == nil {
			t.Errorf("the right secret gives %v, and another %v", err, forged)
			return
		}
		events <- fmt.Sprint(event.Type, " ", event.GetObjectValue("status"))
	}))
	defer receiver.Close()
	s.must(s.srv.SendWebhooks(mockserver.Webhook{URL: receiver.URL, Secret: "whsec_test"}))

	_, err := s.pay(order("a"), with("pm_usBankAccount_success"))
	s.must(err)
	s.srv.Advance(5 * 24 * time.Hour)
	s.srv.Wait()
	close(events)
	for _, want := range []string{"created requires_payment_method", "processing processing", "succeeded succeeded"} {
		equal(t, "event", <-events, "payment_intent."+want)
	}
}
