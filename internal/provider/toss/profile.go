// Package toss holds the rules of Toss Payments.
package toss

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Profile is for version 1 of the API.
var Profile = provider.Profile{
	Name: "toss", BaseURL: "https://api.tosspayments.com",
	KeyHeader: "Idempotency-Key", MaxKeyLength: 300, KeyRetention: 15 * 24 * time.Hour,
	AttemptTimeout: 65 * time.Second, MaxElapsed: 140 * time.Second,
	Deduplicates: provider.WritesTo(`/v1/`, http.MethodPost),
	Read:         provider.ReadWith(moves, readSuccess, readFailure),
}

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/v1/(payments/(confirm|key-in|[^/]+/cancel)|billing/[^/]+|brandpay/payments(/confirm)?)$`)

var (
	tossDecline = regexp.MustCompile(`^(REJECT_|EXCEED_MAX_(DAILY|MONTHLY|ONE|PAYMENT|AUTH|AMOUNT)|` +
		`INVALID_(REJECT_CARD|STOPPED_CARD|CARD_(LOST_OR_STOLEN|EXPIRATION|NUMBER)|PASSWORD)$|FDS_ERROR$|REFUND_REJECTED$)`)

	// Toss reports a failure at the bank or card company with a 400.
	tossUpstreamFailure = regexp.MustCompile(`^FAILED_|_ERROR$|TIMEOUT`)
)

// A refusal because the work is done, perhaps under another key, is not "no money moved".
var alreadyDone = regexp.MustCompile(`(?i)already|duplicate|previously|fully_refunded`)

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var r struct {
		PaymentKey, OrderID, Status string
		TotalAmount                 float64
		Discount                    *struct{}
		Cancels                     []struct {
			CancelStatus string
			CancelAmount float64
		}
	}
	provider.DecodeFields(body, &r)
	if r.PaymentKey == "" {
		return engine.Retry
	}
	if strings.HasSuffix(provider.Route(resp.Request), "/cancel") {
		var sent struct{ CancelAmount json.Number }
		provider.DecodeRequest(resp, &sent)
		amount, err := sent.CancelAmount.Float64()
		shown := err != nil // a cancel of all that remains names no amount
		for _, c := range r.Cancels {
			if cmp.Or(c.CancelStatus, "DONE") != "DONE" {
				return engine.Pending
			}
			shown = shown || c.CancelAmount == amount
		}
		if !shown && len(r.Cancels) > 0 {
			return engine.KeyReused
		}
		return provider.StateMeaning(r.Status, []string{"CANCELED", "PARTIAL_CANCELED"}, nil)
	}

	// Toss does not compare payloads: a reused key gets another order's payment.
	var sent struct {
		OrderID string
		Amount  json.Number // sent as a number or as text
	}
	provider.DecodeRequest(resp, &sent)
	amount, err := sent.Amount.Float64()
	if sent.OrderID != "" && sent.OrderID != r.OrderID || err == nil && amount != r.TotalAmount && r.Discount == nil {
		return engine.KeyReused
	}
	return provider.StateMeaning(r.Status, []string{"DONE"}, []string{"ABORTED", "EXPIRED"})
}

func readFailure(resp *http.Response, body []byte) engine.Meaning {
	var r struct {
		Code  string
		Error struct{ Code string } // the envelope of newer API versions
	}
	provider.DecodeFields(body, &r)
	switch code := cmp.Or(r.Code, r.Error.Code); {
	case resp.StatusCode/100 != 4:
		return engine.StatusMeaning(resp.StatusCode, true)
	case code == "IDEMPOTENT_REQUEST_PROCESSING", code == "ALREADY_PROCESSING_REQUEST":
		return engine.Processing
	case code == "FORBIDDEN_CONSECUTIVE_REQUEST":
		return engine.Retry
	case alreadyDone.MatchString(code):
		return engine.Pending
	case tossDecline.MatchString(code):
		return engine.Declined
	case tossUpstreamFailure.MatchString(code):
		return engine.Doubt
	default:
		return engine.StatusMeaning(resp.StatusCode, true)
	}
}
