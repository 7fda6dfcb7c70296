package stripe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

// The metadata by which the driver knows its own objects. The names are stored
// at Stripe, so they must never change.
const (
	metaKey       = "payonce_key"     // the intent's key
	metaCapture   = "payonce_capture" // the key of the intent that captured a hold
	metaRole      = "payonce_role"
	metaReference = "reference"

	roleAskBuyer = "ask_buyer" // the secret is given out, and the buyer confirms
	roleBlocker  = "blocker"   // it exists only to use up a key
)

type paymentIntent struct {
	ID, Object, Status, Currency string
	Amount, Created              int64
	Received                     int64  `json:"amount_received"`
	CaptureMethod                string `json:"capture_method"`
	ClientSecret                 string `json:"client_secret"`
	Metadata                     map[string]string
	LastError                    *failure `json:"last_payment_error"`
	// NextAction has a "type", and an object of that name.
	NextAction map[string]json.RawMessage `json:"next_action"`
}

type refund struct {
	ID, Object, Status, Currency string
	Amount, Created              int64
	PaymentIntent                string `json:"payment_intent"`
	FailureReason                string `json:"failure_reason"`
	Metadata                     map[string]string
}

type failure struct {
	Type, Code, Message, Param string
	DeclineCode                string `json:"decline_code"`
}

// apiError is the body of a reply that is not a 2xx.
type apiError struct {
	failure
	Intent paymentIntent `json:"payment_intent"`
}

func decodeError(body []byte) apiError {
	var envelope struct{ Error apiError }
	provider.DecodeFields(body, &envelope)
	return envelope.Error
}

// intent returns the PaymentIntent inside e, which failed with e if it does not say otherwise.
func (e apiError) intent() paymentIntent {
	pi := e.Intent
	if pi.LastError == nil && e.Type == "card_error" {
		pi.LastError = &e.failure
	}
	return pi
}

// code returns the most exact code: a decline has a general one and the bank's reason.
func (f failure) code() string { return cmp.Or(f.DeclineCode, f.Code) }

func (f failure) fromStripe() bool {
	return slices.Contains([]string{"card_error", "invalid_request_error", "api_error", "idempotency_error"}, f.Type)
}

// needsBuyer reports whether the card itself is fine, and the buyer has yet to pass a challenge.
func (f failure) needsBuyer() bool {
	return f.Code == "authentication_required" || f.DeclineCode == "authentication_required" ||
		f.Code == "payment_intent_authentication_failure"
}

func replayed(h http.Header) bool { return h.Get("Idempotent-Replayed") == "true" }

func (pi paymentIntent) mayPay() bool {
	return slices.Contains([]string{"succeeded", "processing", "requires_action", "requires_capture"}, pi.Status)
}

var errCancelled = errors.New("the payment is cancelled")

// result says where pi stands.
func (pi paymentIntent) result() provider.Result {
	res := provider.Result{Handle: pi.ID, Record: record(pi.Amount, pi.Currency, pi.Created, pi.Metadata)}
	res.PaymentID = pi.ID
	if pi.LastError != nil {
		res.Code, res.Message = pi.LastError.code(), pi.LastError.Message
	}
	unpaid := pi.Status == "requires_payment_method" || pi.Status == "requires_confirmation"
	switch {
	case pi.Metadata[metaRole] == roleBlocker:
		return provider.Result{State: provider.Dead}
	// Stripe may complete a charge that answered 500, whatever became of its PaymentIntent.
	case pi.Status == "succeeded", pi.Status == "canceled" && pi.Received > 0:
		res.State, res.Amount = provider.Succeeded, fromStripe(cmp.Or(pi.Received, pi.Amount), res.Currency)
	case pi.Status == "canceled" && pi.LastError != nil && !pi.LastError.needsBuyer():
		res.State = provider.Declined
	case pi.Status == "canceled":
		res.State, res.Err = provider.Dead, errCancelled
	case pi.Status == "requires_capture":
		res.State = provider.Held
	case pi.Status == "processing":
		res.State = provider.Running
	case pi.Status == "requires_action",
		unpaid && (pi.Metadata[metaRole] == roleAskBuyer || pi.LastError != nil && pi.LastError.needsBuyer()):
		res.State, res.Action = provider.Waiting, pi.action()
	case unpaid && pi.LastError != nil:
		res.State, res.Action = provider.Failed, pi.action()
	case unpaid:
		res.State = provider.Ready
	default:
		res.State, res.Err = provider.Running, fmt.Errorf("its status is %.40q", pi.Status)
	}
	return res
}

func (pi paymentIntent) action() *provider.Action {
	var kind string
	var details struct {
		URL          string
		Instructions string `json:"hosted_instructions_url"`
		Voucher      string `json:"hosted_voucher_url"`
		Verification string `json:"hosted_verification_url"`
		ExpiresAt    int64  `json:"expires_at"`
		ExpiresAfter int64  `json:"expires_after"`
	}
	provider.DecodeFields(pi.NextAction["type"], &kind)
	provider.DecodeFields(pi.NextAction[kind], &details)
	return &provider.Action{
		ClientSecret: pi.ClientSecret, Due: unixTime(cmp.Or(details.ExpiresAt, details.ExpiresAfter)),
		URL: cmp.Or(details.URL, details.Instructions, details.Voucher, details.Verification),
	}
}

// result says where re stands.
func (re refund) result() provider.Result {
	res := provider.Result{Handle: re.ID, Record: record(re.Amount, re.Currency, re.Created, re.Metadata)}
	res.RefundID, res.PaymentID = re.ID, re.PaymentIntent
	switch re.Status {
	case "succeeded":
		res.State = provider.Succeeded
	case "failed", "canceled":
		res.State, res.Code = provider.Declined, cmp.Or(re.FailureReason, re.Status)
	default:
		res.State, res.Err = provider.Running, fmt.Errorf("its status is %.40q", re.Status)
	}
	return res
}

func record(amount int64, currency string, created int64, metadata map[string]string) provider.Record {
	currency = strings.ToUpper(currency)
	own := maps.Clone(metadata)
	maps.DeleteFunc(own, func(name, _ string) bool { return reserved(name) })
	if len(own) == 0 {
		own = nil
	}
	return provider.Record{
		Amount: fromStripe(amount, currency), Currency: currency, Reference: metadata[metaReference],
		Metadata: own, CreatedAt: unixTime(created),
	}
}

func reserved(metadataKey string) bool {
	return metadataKey == metaReference || strings.HasPrefix(metadataKey, "payonce_")
}

func unixTime(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}
