package providers

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/plutov/paypal/v4"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func payPalAt(t *testing.T, url string) *paypal.Client {
	t.Helper()
	retry := quick
	retry.MaxAttempts = 2
	pc, err := NewPayPal(httpClient(t, payonce.PayPal, retry), "id", "secret", url)
	if err != nil {
		t.Fatal(err)
	}
	return pc
}

func TestPayPalKeepsItsOwnErrors(t *testing.T) {
	t.Parallel()
	srv := payPalProvider.start(t)
	pc := payPalAt(t, srv.URL)
	for word, issue := range map[string]string{declined: "INSTRUMENT_DECLINED", paidBefore: "ORDER_ALREADY_CAPTURED", invalid: "ORDER_NOT_APPROVED"} {
		_, err := pc.CaptureOrder(t.Context(), order(1, word).ID, paypal.CaptureOrderRequest{})
		if e, ok := errors.AsType[*paypal.ErrorResponse](err); !ok || len(e.Details) != 1 || e.Details[0].Issue != issue {
			t.Errorf("the error is %#v, want the SDK's own with %s", err, issue)
		}
	}

	ctx, op := payonce.Track(t.Context(), payonce.Intent{})
	if _, err := pc.CaptureOrder(ctx, order(2, "refused").ID, paypal.CaptureOrderRequest{}); err != nil || op.Outcome() != payonce.Declined {
		t.Errorf("a declined capture in a 201 gave the error %v and the outcome %v, want nil and Declined", err, op.Outcome())
	}
}

// A buyer who picks another card is captured with the same URL and body.
func TestPayPalDeclineDoesNotHideALaterCapture(t *testing.T) {
	t.Parallel()
	srv := payPalProvider.start(t)
	pc := payPalAt(t, srv.URL)
	ctx, op := payonce.Track(t.Context(), payonce.Intent{})
	for _, want := range []payonce.Outcome{payonce.Declined, payonce.Unknown} {
		_, err := pc.CaptureOrder(ctx, order(1, declined).ID, paypal.CaptureOrderRequest{})
		wantOutcome(t, op.Wrap(err), want)
		srv.Sustain(mockserver.DropAfter)
	}
}

func TestPayPalWithheldRefusalNamesItsCause(t *testing.T) {
	t.Parallel()
	_, err := PayPayPal(t.Context(), payPalAt(t, payPalProvider.start(t).URL), payonce.NewIntent(), order(1, invalid).ID)
	if e, ok := errors.AsType[*payonce.Error](err); !ok || e.Outcome != payonce.Unknown || e.Code != "ORDER_NOT_APPROVED" || e.MayHaveExecuted {
		t.Errorf("the error is %v, want Unknown with PayPal's issue", err)
	}
}

func TestPayPalTokenFailureCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/oauth2/token" {
			t.Errorf("%s was sent without a token", r.URL)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer srv.Close()
	_, err := PayPayPal(t.Context(), payPalAt(t, srv.URL), payonce.Intent{}, "order-1")
	wantOutcome(t, err, payonce.Unknown)
	if errors.Is(err, payonce.ErrUntracked) {
		t.Errorf("the error is %v, which would keep the journal from sending the order", err)
	}
}
