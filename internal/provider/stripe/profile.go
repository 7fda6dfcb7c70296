// Package stripe holds the rules of Stripe's v1 API: how its replies read under
// the transport, and the driver for PaymentIntents and refunds.
package stripe

import (
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Profile protects every POST.
var Profile = provider.Profile{
	Name: "stripe", BaseURL: "https://api.stripe.com", New: newDriver,
	KeyHeader: "Idempotency-Key", MaxKeyLength: 255, KeyRetention: 24 * time.Hour,
	AttemptTimeout: 30 * time.Second, MaxElapsed: 80 * time.Second,
	Deduplicates: provider.WritesTo(`/v[12]/`, http.MethodPost),
	Read:         provider.ReadWith(moves, readSuccess, readFailure),
	Describe:     describe,
	KeyTime:      keyTime,
}

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/v1/(payment_intents(/[^/]+/(confirm|capture))?|charges(/[^/]+/capture)?|` +
	`invoices/[^/]+/pay|((charges|application_fees)/[^/]+/)?refunds|transfers(/[^/]+/reversals)?|payouts|topups)$`)

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var r struct {
		Object, Status string
		Captured       *bool
		OutOfBand      bool `json:"paid_out_of_band"`
	}
	provider.DecodeFields(body, &r)
	switch {
	case r.Object == "":
		return engine.Retry
	case r.Object == "transfer", r.Object == "transfer_reversal", r.Object == "fee_refund":
		return engine.Succeeded // these have no status: they exist once the money has moved
	case r.Status == "succeeded" && r.Captured != nil && !*r.Captured,
		r.Object == "invoice" && (r.OutOfBand || asksOutOfBand(resp.Request)):
		return engine.Pending
	case r.Object == "payment_intent" && r.Status != "succeeded" && describe(body).State == provider.Failed:
		return engine.Declined
	}
	return provider.StateMeaning(r.Status, []string{"succeeded", "paid"}, []string{"failed"})
}

// asksOutOfBand reports whether req only marks an invoice as paid. Newer API versions do not show that in the reply.
func asksOutOfBand(req *http.Request) bool {
	if req.GetBody == nil {
		return false
	}
	body, _ := req.GetBody() // the transport's own, which cannot fail
	encoded, _ := io.ReadAll(body)
	form, _ := url.ParseQuery(string(encoded))
	marked, _ := strconv.ParseBool(form.Get("paid_out_of_band"))
	return marked
}

// Refusals that say that the work is done or under way, perhaps under another key.
var workMayBeDone = []string{
	"charge_already_captured", "charge_already_refunded", "invoice_payment_intent_requires_action",
	"token_in_use", "token_already_used", "payment_intent_action_required",
}

func readFailure(resp *http.Response, body []byte) engine.Meaning {
	e, status := decodeError(body), resp.StatusCode
	if status/100 == 4 && status != http.StatusTooManyRequests {
		switch {
		case e.Code == "idempotency_key_in_use":
			return engine.Processing
		case e.Type == "idempotency_error":
			return engine.KeyReused
		case e.Code == "terminal_reader_timeout":
			return engine.Doubt // the reader may have got the payment all the same
		case e.needsBuyer(), e.Intent.mayPay(), slices.Contains(workMayBeDone, e.Code):
			return engine.Pending
		case status == http.StatusPaymentRequired && e.Type == "card_error":
			return engine.Declined
		case e.Code == "payment_intent_unexpected_state" && e.Intent.Status == "",
			// An invoice that is paid, or whose payment is clearing, is refused with no code.
			status == http.StatusBadRequest && e.Code == "" && e.Param == "" && paysInvoice.MatchString(provider.Route(resp.Request)):
			return engine.Pending
		}
	}

	meaning := engine.StatusMeaning(status, e.fromStripe())
	if status == http.StatusFailedDependency {
		meaning = engine.Doubt // it failed outside Stripe, after the request began
	}
	switch hint, stored := resp.Header.Get("Stripe-Should-Retry"), replayed(resp.Header); {
	case hint == "true" && meaning != engine.Busy:
		return engine.Retry
	case stored && meaning == engine.Refused:
		return engine.NotExecuted
	case !stored && hint != "false":
		return meaning
	case meaning == engine.Busy, meaning == engine.Refused:
		return engine.Refused
	}
	return engine.Doubt
}

var paysInvoice = regexp.MustCompile(`/v1/invoices/[^/]+/pay$`)

func describe(body []byte) provider.Result {
	var pi paymentIntent
	if provider.DecodeFields(body, &pi); pi.Object != "payment_intent" {
		pi = decodeError(body).intent()
	}
	if pi.Status == "" {
		return provider.Result{}
	}
	return pi.result()
}

// stripe-go makes a key of the time in nanoseconds and six random characters.
var sdkKey = regexp.MustCompile(`^(\d{18,19})_[\w-]{6}$`)

func keyTime(key string) time.Time {
	match := sdkKey.FindStringSubmatch(key)
	if match == nil {
		return time.Time{}
	}
	nanos, _ := strconv.ParseInt(match[1], 10, 64)
	return time.Unix(0, nanos)
}
