// Package paypal holds the rules of PayPal.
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

// Profile has the retention of Orders, the shortest of PayPal's APIs.
var Profile = provider.Profile{
	Name: "paypal", BaseURL: "https://api-m.paypal.com",
	KeyHeader: "PayPal-Request-Id", MaxKeyLength: 108, KeyRetention: 6 * time.Hour,
	AttemptTimeout: 30 * time.Second, MaxElapsed: 80 * time.Second,
	Deduplicates: provider.WritesTo(moves.String()+
		`|/v2/payments/authorizations/[^/]+/(reauthorize|void)$|/v1/payments/payouts$`, http.MethodPost),
	Read: provider.ReadWith(moves, readSuccess, readFailure),
}

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/v2/(checkout/orders(/[^/]+/(capture|authorize))?|` +
	`payments/(authorizations/[^/]+/capture|captures/[^/]+/refund))$`)

// A refusal because the work is done, perhaps under another key, is not "no money moved".
var alreadyDone = regexp.MustCompile(`(?i)already|duplicate|previously|fully_refunded`)

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	type payment struct{ Status string }
	var r struct {
		ID, Status string
		Units      []struct {
			Payments struct{ Captures, Authorizations []payment }
		} `json:"purchase_units"`
	}
	provider.DecodeFields(body, &r)
	// A repeat is answered with today's state, so a capture may since have been refunded.
	moved := []string{"COMPLETED", "PARTIALLY_REFUNDED", "REFUNDED"}
	declined := []string{"DECLINED", "DENIED", "FAILED"}
	if r.ID == "" {
		return engine.Retry
	}
	if !strings.Contains(provider.Route(resp.Request), "/v2/checkout/orders") {
		return provider.StateMeaning(r.Status, moved, declined)
	}

	// An order is COMPLETED even if its capture was declined or is pending, so
	// only its payments count, and only when they all agree.
	var meanings []engine.Meaning
	for _, unit := range r.Units {
		payments := unit.Payments.Captures
		if len(payments) == 0 {
			payments = unit.Payments.Authorizations
		}
		if len(payments) == 0 {
			return engine.Pending
		}
		for _, p := range payments {
			meanings = append(meanings, provider.StateMeaning(p.Status, moved, declined))
		}
	}
	if meanings = slices.Compact(meanings); len(meanings) == 1 {
		return meanings[0]
	}
	return engine.Pending
}

func readFailure(resp *http.Response, body []byte) engine.Meaning {
	if resp.StatusCode/100 == 5 {
		return engine.Retry // PayPal documents every 5xx as safe to send again
	}
	var r struct {
		Name    string
		Details []struct{ Issue string }
	}
	provider.DecodeFields(body, &r)
	issue := r.Name
	if len(r.Details) > 0 {
		issue = cmp.Or(r.Details[0].Issue, issue)
	}
	switch issue {
	case "PREVIOUS_REQUEST_IN_PROGRESS", "ORDER_COMPLETION_IN_PROGRESS":
		return engine.Processing
	case "DUPLICATE_REQUEST_ID":
		return engine.KeyReused
	case "INSTRUMENT_DECLINED", "TRANSACTION_REFUSED", "PAYER_CANNOT_PAY", "CARD_EXPIRED", "COMPLIANCE_VIOLATION",
		"DECLINED_DUE_TO_RELATED_TXN", "REDIRECT_PAYER_FOR_ALTERNATE_FUNDING", "MAX_NUMBER_OF_PAYMENT_ATTEMPTS_EXCEEDED",
		"PAYER_ACCOUNT_LOCKED_OR_CLOSED", "PAYER_ACCOUNT_RESTRICTED", "PAYEE_BLOCKED_TRANSACTION", "TRANSACTION_BLOCKED_BY_PAYEE":
		return engine.Declined
	case "AGREEMENT_ALREADY_CANCELLED":
		return engine.Refused
	}
	if alreadyDone.MatchString(issue) {
		return engine.Pending
	}
	return engine.StatusMeaning(resp.StatusCode, true)
}
