package payonce

import (
	"encoding/json"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// These profiles follow each provider's published documentation, which
// docs/providers.md cites; none has been run against a live API. They report
// Succeeded only when the reply shows that money moved. Any other finished
// write, such as a new customer or a hold on a card, reaches the caller
// untouched and stays Unknown. To change a setting, copy the value.
var (
	// Stripe protects every POST to Stripe's API.
	Stripe = Provider{
		KeyHeader: "Idempotency-Key", MaxKeyLength: 255, KeyRetention: 24 * time.Hour,
		AttemptTimeout: 30 * time.Second, MaxElapsed: 80 * time.Second,
		Deduplicates: writesTo(`/v[12]/`, http.MethodPost),
		Read:         readWith(stripePayments, stripeResult, stripeFailure),
	}

	// PayPal protects the calls of Orders v2, Payments v2 and Payouts that take
	// a PayPal-Request-Id. Its retention is that of Orders, the shortest. An
	// order's reply shows its captures only with "Prefer: return=representation".
	PayPal = Provider{
		KeyHeader: "PayPal-Request-Id", MaxKeyLength: 108, KeyRetention: 6 * time.Hour,
		AttemptTimeout: 30 * time.Second, MaxElapsed: 80 * time.Second,
		Deduplicates: writesTo(payPalPayments.String()+
			`|/v2/payments/authorizations/[^/]+/(reauthorize|void)$|/v1/payments/payouts$`, http.MethodPost),
		Read: readWith(payPalPayments, payPalResult, payPalFailure),
	}

	// Toss protects every POST to version 1 of the Toss Payments API. Toss keeps
	// keys per secret key, so an intent is not protected across a rotation.
	Toss = Provider{
		KeyHeader: "Idempotency-Key", MaxKeyLength: 300, KeyRetention: 15 * 24 * time.Hour,
		AttemptTimeout: 65 * time.Second, MaxElapsed: 140 * time.Second,
		Deduplicates: writesTo(`/v1/`, http.MethodPost),
		Read:         readWith(tossPayments, tossResult, tossFailure),
	}

	// PortOne protects every write to version 2 of PortOne's API. PortOne reports
	// a decline like any other gateway failure, so a decline is Unknown.
	PortOne = Provider{
		KeyHeader: "Idempotency-Key", QuoteKey: true, MinKeyLength: 16, MaxKeyLength: 256, KeyRetention: 3 * time.Hour,
		AttemptTimeout: 65 * time.Second, MaxElapsed: 140 * time.Second,
		Deduplicates: writesTo(`/`, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete),
		Read:         readWith(portOnePayments, portOneResult, portOneFailure),
	}

	// IETF protects every POST and PATCH to a server that follows the IETF's
	// Idempotency-Key draft. The draft leaves retention to the server and says
	// nothing of payments: set KeyRetention, and replace Read if the server
	// reports a payment's state other than in a top-level "status".
	IETF = Provider{
		KeyHeader: "Idempotency-Key", QuoteKey: true, MaxKeyLength: 255, KeyRetention: 10 * time.Minute,
		Deduplicates: writesTo(`/`, http.MethodPost, http.MethodPatch),
		Read:         readWith(regexp.MustCompile(`/`), ietfResult, ietfFailure),
	}
)

// The calls whose reply can show that money moved, as matched against routeOf.
var (
	stripePayments = regexp.MustCompile(`/v1/(payment_intents(/[^/]+/(confirm|capture))?|charges(/[^/]+/capture)?|` +
		`invoices/[^/]+/pay|((charges|application_fees)/[^/]+/)?refunds|transfers(/[^/]+/reversals)?|payouts|topups)$`)
	payPalPayments = regexp.MustCompile(`/v2/(checkout/orders(/[^/]+/(capture|authorize))?|` +
		`payments/(authorizations/[^/]+/capture|captures/[^/]+/refund))$`)
	tossPayments    = regexp.MustCompile(`/v1/(payments/(confirm|key-in|[^/]+/cancel)|billing/[^/]+|brandpay/payments(/confirm)?)$`)
	portOnePayments = regexp.MustCompile(`/payments/[^/]+/(billing-key|instant|cancel)$`)
)

// SDKs fetch a token under the payment's context, and it must not take the payment's key.
var tokenRoute = regexp.MustCompile(`/oauth2?/|/(access[-_])?token$|/token/refresh$|/login/api-secret$`)

// routeOf keeps the path escaped, so that a slash in an id stays inside its segment.
func routeOf(req *http.Request) string {
	return strings.ToLower(path.Clean("/" + req.URL.EscapedPath()))
}

// writesTo matches pattern anywhere in the route, since a gateway may add a prefix.
func writesTo(pattern string, methods ...string) func(*http.Request) bool {
	routes := regexp.MustCompile(pattern)
	return func(req *http.Request) bool {
		route := routeOf(req)
		return slices.Contains(methods, req.Method) && routes.MatchString(route) && !tokenRoute.MatchString(route)
	}
}

// readWith builds a Provider.Read. result reads a 2xx to one of the payment
// calls, and failure reads any whole reply that is not a 2xx.
func readWith(payments *regexp.Regexp, result, failure func(*http.Response, []byte) Meaning) func(*http.Response, []byte) Meaning {
	return func(resp *http.Response, body []byte) Meaning {
		switch status := resp.StatusCode; {
		case status/100 == 4 && status != http.StatusTooManyRequests && body == nil:
			return MeansRetry // the part that was lost may have said "already paid"
		case status/100 != 2:
			return failure(resp, body)
		case payments.MatchString(routeOf(resp.Request)):
			return result(resp, body)
		case len(body) == 0 || json.Valid(body):
			return MeansPending
		}
		return MeansRetry
	}
}
