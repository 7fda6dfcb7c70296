// Package paypalsdk_test has plutov/paypal, an SDK written against the real API,
// drive the mock's PayPal.
package paypalsdk_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plutov/paypal/v4"

	"github.com/payonce/payonce/mockserver"
)

type shop struct {
	*paypal.Client
	t   *testing.T
	srv *mockserver.Server
}

func open(t *testing.T, options ...mockserver.Option) shop {
	srv := mockserver.Start(t, append(options, mockserver.PayPalDialect())...)
	client, err := paypal.NewClient("client", "secret", srv.URL)
	must(t, err)
	client.SetHTTPClient(srv.Client())
	client.SetReturnRepresentation()
	return shop{client, t, srv}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// issueOf returns the issue that the SDK read from an error reply.
func issueOf(err error) string {
	if refused, ok := errors.AsType[*paypal.ErrorResponse](err); ok && len(refused.Details) > 0 {
		return refused.Details[0].Issue
	}
	return ""
}

func dollars(value string) *paypal.Money { return &paypal.Money{Currency: "USD", Value: value} }

func (s shop) create(intent string) (orderID string) {
	units := []paypal.PurchaseUnitRequest{{InvoiceID: "order-1", Amount: &paypal.PurchaseUnitAmount{Currency: "USD", Value: "72.00"}}}
	order, err := s.CreateOrder(s.t.Context(), intent, units, nil, &paypal.ApplicationContext{ReturnURL: "https://shop.example/back"})
	must(s.t, err)
	if !slices.ContainsFunc(order.Links, func(l paypal.Link) bool { return l.Rel == "approve" }) {
		s.t.Fatalf("the order has no link for the buyer: %v", order.Links)
	}
	return order.ID
}

func (s shop) approved(intent, method string) (orderID string) {
	orderID = s.create(intent)
	must(s.t, s.srv.BuyerPays(orderID, method))
	return orderID
}

func (s shop) capture(orderID, key string) (paypal.CaptureAmount, error) {
	order, err := s.CaptureOrderWithPaypalRequestId(s.t.Context(), orderID, paypal.CaptureOrderRequest{}, key, nil)
	if err != nil {
		return paypal.CaptureAmount{}, err
	}
	return order.PurchaseUnits[0].Payments.Captures[0], nil
}

// call sends a request for which the SDK has no method, or no field in its result.
func (s shop) call(method, path string, result any) {
	req, err := s.NewRequest(s.t.Context(), method, s.APIBase+path, nil)
	must(s.t, err)
	must(s.t, s.SendWithAuth(req, result))
}

func (s shop) hold() (authorizationID string) {
	orderID := s.approved(paypal.OrderIntentAuthorize, "")
	s.srv.Expect(mockserver.MissingKey) // the SDK cannot send one here
	authorized, err := s.AuthorizeOrder(s.t.Context(), orderID, paypal.AuthorizeOrderRequest{})
	must(s.t, err)
	equal(s.t, "the order", authorized.Status, paypal.OrderStatusCompleted)
	var order struct {
		Units []struct {
			Payments struct{ Authorizations []paypal.Authorization }
		} `json:"purchase_units"`
	}
	s.call(http.MethodGet, "/v2/checkout/orders/"+orderID, &order)
	return order.Units[0].Payments.Authorizations[0].ID
}

func TestCaptureAndRefund(t *testing.T) {
	s, ctx := open(t), t.Context()
	id := s.create(paypal.OrderIntentCapture)
	_, err := s.capture(id, "key")
	equal(t, "an early capture", issueOf(err), "ORDER_NOT_APPROVED")
	must(t, s.srv.BuyerPays(id, ""))
	order, err := s.GetOrder(ctx, id)
	must(t, err)
	equal(t, "the order", order.Status, paypal.OrderStatusApproved)
	equal(t, "its amount", order.PurchaseUnits[0].Amount.Value, "72.00")

	s.srv.Script(mockserver.ErrorAfter)
	_, err = s.capture(id, "key")
	equal(t, "that the fault was felt", err != nil, true)
	capture, err := s.capture(id, "key")
	must(t, err)
	_, err = s.capture(id, "other")
	equal(t, "a second capture", issueOf(err), "ORDER_ALREADY_CAPTURED")
	equal(t, "the number of charges", len(s.srv.Charges()), 1)
	equal(t, "the charge", s.srv.Charges()[0].ID, capture.ID)

	for range 2 {
		refund, err := s.RefundCaptureWithPaypalRequestId(ctx, capture.ID, paypal.RefundCaptureRequest{Amount: dollars("20.50")}, "refund")
		must(t, err)
		equal(t, "the refund", refund.Status+" "+refund.Amount.Value, "COMPLETED 20.50")
	}
	equal(t, "the number of refunds", len(s.srv.Refunds()), 1)
	equal(t, "the refunded amount", s.srv.Refunds()[0].Amount, 2050)
	details, err := s.CapturedDetail(ctx, capture.ID)
	must(t, err)
	equal(t, "the capture", details.Status+" "+details.InvoiceID, "PARTIALLY_REFUNDED order-1")
}

func TestBuyerReturnsToPayPal(t *testing.T) {
	for method, issue := range map[string]string{"declined": "INSTRUMENT_DECLINED", "challenge": "PAYER_ACTION_REQUIRED"} {
		s := open(t)
		id := s.approved(paypal.OrderIntentCapture, method)
		_, err := s.capture(id, "first")
		equal(t, "the refusal", issueOf(err), issue)
		equal(t, "the number of charges", len(s.srv.Charges()), 0)
		must(t, s.srv.BuyerPays(id, ""))
		capture, err := s.capture(id, "second")
		must(t, err)
		equal(t, "the capture", capture.Status, "COMPLETED")
	}
}

func TestCompletedOrderWithoutMoney(t *testing.T) {
	s := open(t)
	for method, status := range map[string]string{"denied": "DECLINED", "pending": "PENDING"} {
		capture, err := s.capture(s.approved(paypal.OrderIntentCapture, method), "key")
		must(t, err)
		equal(t, "the capture", capture.Status, status)
	}
	equal(t, "the number of charges", len(s.srv.Charges()), 0)
}

func TestRefundThatFails(t *testing.T) {
	s := open(t)
	capture, err := s.capture(s.approved(paypal.OrderIntentCapture, "refund_delayed"), "key")
	must(t, err)
	refund, err := s.RefundCaptureWithPaypalRequestId(t.Context(), capture.ID, paypal.RefundCaptureRequest{}, "key")
	must(t, err)
	equal(t, "the refund", refund.Status, "PENDING")
	must(t, s.srv.BankFails(refund.ID))
	s.call(http.MethodGet, "/v2/payments/refunds/"+refund.ID, refund)
	equal(t, "the refund", refund.Status, "FAILED")
	equal(t, "the number of refunds", len(s.srv.Refunds()), 0)
}

func TestHolds(t *testing.T) {
	s, ctx := open(t), t.Context()
	voided, err := s.VoidAuthorization(ctx, s.hold())
	must(t, err)
	equal(t, "the voided hold", voided.Status, "VOIDED")

	id := s.hold()
	hold, err := s.GetAuthorization(ctx, id)
	must(t, err)
	equal(t, "the hold's lifetime", hold.ExpirationTime.Sub(*hold.CreateTime), 29*24*time.Hour)
	equal(t, "the number of charges", len(s.srv.Charges()), 0)
	capture, err := s.CaptureAuthorizationWithPaypalRequestId(ctx, id, &paypal.PaymentCaptureRequest{Amount: dollars("24.00"), FinalCapture: true}, "key")
	must(t, err)
	equal(t, "the capture", capture.Status, "COMPLETED")
	equal(t, "the charged amount", s.srv.Charges()[0].Amount, 2400)
	_, err = s.VoidAuthorization(ctx, id)
	equal(t, "a late void", issueOf(err), "PREVIOUSLY_CAPTURED")
}

// The SDK has to renew its token on the way, by what the mock said of its lifetime.
func TestOrdersAndHoldsLapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, mockserver.InMemory())
		orderID, holdID := s.approved(paypal.OrderIntentCapture, ""), s.hold()
		time.Sleep(29 * 24 * time.Hour)
		_, err := s.capture(orderID, "key")
		equal(t, "the order's capture", issueOf(err), "INVALID_RESOURCE_ID")
		_, err = s.CaptureAuthorizationWithPaypalRequestId(t.Context(), holdID, &paypal.PaymentCaptureRequest{}, "key")
		equal(t, "the hold's capture", issueOf(err), "AUTHORIZATION_EXPIRED")
	})
}

func TestWebhooks(t *testing.T) {
	s := open(t)
	var got []string
	receive := func(_ http.ResponseWriter, r *http.Request) {
		for _, webhookID := range []string{"ours", "another"} {
			verdict, err := s.VerifyWebhookSignature(r.Context(), r, webhookID)
			if err != nil {
				t.Error(err)
				return
			}
			got = append(got, verdict.VerificationStatus)
		}
		var event paypal.AnyEvent
		body, err := io.ReadAll(r.Body)
		if err := errors.Join(err, json.Unmarshal(body, &event)); err != nil {
			t.Error(err)
		}
		got = append(got, event.EventType)
	}
	id := s.approved(paypal.OrderIntentCapture, "pending")
	_, err := s.capture(id, "key")
	must(t, err)
	must(t, s.srv.SendWebhooks(mockserver.Webhook{Secret: "ours", Handler: http.HandlerFunc(receive)}))
	must(t, s.srv.BankSettles(id))
	s.srv.Wait()
	if want := []string{"SUCCESS", "FAILURE", paypal.EventPaymentCaptureCompleted}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
