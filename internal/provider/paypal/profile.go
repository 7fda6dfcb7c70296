// Package paypal holds the rules of PayPal's Orders v2 and Payments v2: how their
// replies read under the transport, and the driver for orders, holds and refunds.
package paypal

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

const (
	keyHeader    = "PayPal-Request-Id"
	maxKeyLength = 108
)

// Profile has the retention of Orders, the shortest of PayPal's APIs.
var Profile = provider.Profile{
	Name: "paypal", BaseURL: "https://api-m.paypal.com", New: newDriver,
	KeyHeader: keyHeader, MaxKeyLength: maxKeyLength, KeyRetention: 6 * time.Hour,
	AttemptTimeout: 30 * time.Second, MaxElapsed: 80 * time.Second,
	Deduplicates: provider.WritesTo(moves.String()+
		`|/v2/payments/authorizations/[^/]+/(reauthorize|void)$|/v1/payments/payouts$`, http.MethodPost),
	Read: provider.ReadWith(moves, readSuccess, failures.ReadFailure),
}

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/v2/(checkout/orders(/[^/]+/(capture|authorize))?|` +
	`payments/(authorizations/[^/]+/capture|captures/[^/]+/refund))$`)

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var o order
	if provider.DecodeFields(body, &o); o.ID == "" {
		return engine.Retry
	}
	if !strings.Contains(provider.Route(resp.Request), "/v2/checkout/orders") {
		return provider.StateMeaning(o.Status, movedStatuses, failedStatuses)
	}

	// An order is COMPLETED even if its capture was declined or is pending, so
	// only its payments count, and only when they all agree.
	var meanings []engine.Meaning
	for _, unit := range o.Units {
		payments := unit.Payments.Captures
		if len(payments) == 0 {
			payments = unit.Payments.Authorizations
		}
		if len(payments) == 0 {
			return engine.Pending
		}
		for _, p := range payments {
			meanings = append(meanings, provider.StateMeaning(p.Status, movedStatuses, failedStatuses))
		}
	}
	if meanings = slices.Compact(meanings); len(meanings) == 1 {
		return meanings[0]
	}
	return engine.Pending
}

const codeNeedsBuyer = "PAYER_ACTION_REQUIRED"

var failures = provider.Errors{
	Decode: decodeError, Meaning: failureMeaning, Missing: "INVALID_RESOURCE_ID",
	Lasting: []string{"AUTHORIZATION_EXPIRED", "REFUND_TIME_LIMIT_EXCEEDED", "PARTIAL_REFUND_NOT_ALLOWED", "MAX_NUMBER_OF_REFUNDS_EXCEEDED"},
}

type apiError struct {
	Name, Message string
	Details       []struct{ Issue, Description string }
	Links         links
	// The OAuth server has a form of its own.
	Error            string
	ErrorDescription string `json:"error_description"`
}

func decodeError(body []byte) (code, message string) {
	var e apiError
	if provider.DecodeFields(body, &e); len(e.Details) > 0 {
		code, message = e.Details[0].Issue, e.Details[0].Description
	}
	return cmp.Or(code, e.Name, e.Error), cmp.Or(message, e.Message, e.ErrorDescription)
}

func failureMeaning(status int, issue string) engine.Meaning {
	if status/100 == 5 {
		return engine.Retry // PayPal documents every 5xx as safe to send again
	}
	switch issue {
	case "PREVIOUS_REQUEST_IN_PROGRESS", "ORDER_COMPLETION_IN_PROGRESS":
		return engine.Processing
	case "DUPLICATE_REQUEST_ID":
		return engine.KeyReused
	case "INSTRUMENT_DECLINED", "TRANSACTION_REFUSED", "PAYER_CANNOT_PAY", "CARD_EXPIRED", "COMPLIANCE_VIOLATION",
		"PAYMENT_SOURCE_DECLINED_BY_PROCESSOR", "PAYMENT_DENIED",
		"DECLINED_DUE_TO_RELATED_TXN", "REDIRECT_PAYER_FOR_ALTERNATE_FUNDING", "MAX_NUMBER_OF_PAYMENT_ATTEMPTS_EXCEEDED",
		"PAYER_ACCOUNT_LOCKED_OR_CLOSED", "PAYER_ACCOUNT_RESTRICTED", "PAYEE_BLOCKED_TRANSACTION", "TRANSACTION_BLOCKED_BY_PAYEE":
		return engine.Declined
	case "ORDER_ALREADY_CAPTURED", "ORDER_ALREADY_AUTHORIZED", "ORDER_ALREADY_COMPLETED", "ORDER_COMPLETED_OR_VOIDED",
		"AUTHORIZATION_ALREADY_CAPTURED", "MAX_CAPTURE_COUNT_EXCEEDED", "MAX_CAPTURE_AMOUNT_EXCEEDED", "PREVIOUSLY_CAPTURED", "PREVIOUSLY_VOIDED",
		"MAX_AUTHORIZATION_COUNT_EXCEEDED", "AUTHORIZATION_AMOUNT_EXCEEDED",
		"CAPTURE_FULLY_REFUNDED", "REFUND_AMOUNT_EXCEEDED", "DUPLICATE_INVOICE_ID", "DUPLICATE_TRANSACTION":
		return engine.Pending // the work may be done, perhaps under another key
	}
	return engine.StatusMeaning(status, issue != "")
}
