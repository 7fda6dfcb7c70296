// Package toss holds the rules of Toss Payments' v1 API: how its replies read
// under the transport, and the driver for confirms, billing keys and cancels.
package toss

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Profile protects every POST.
var Profile = provider.Profile{
	Name: "toss", BaseURL: "https://api.tosspayments.com", New: newDriver,
	KeyHeader: keyHeader, MaxKeyLength: 300, KeyRetention: 15 * 24 * time.Hour,
	AttemptTimeout: 65 * time.Second, MaxElapsed: 140 * time.Second,
	Deduplicates: provider.WritesTo(`/v1/`, http.MethodPost),
	Read:         provider.ReadWith(moves, readSuccess, failures.ReadFailure),
	Describe:     describe,
}

const keyHeader = "Idempotency-Key"

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/v1/(payments/(confirm|key-in|[^/]+/cancel)|billing/[^/]+|brandpay/payments(/confirm)?)$`)

// sentFields is what a request says of its payment. Amounts are sent as numbers or as text.
type sentFields struct {
	OrderID              string
	Amount, CancelAmount json.Number
}

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var p payment
	var sent sentFields
	if provider.DecodeFields(body, &p); !p.valid() {
		return engine.Retry
	}
	provider.DecodeRequest(resp, &sent)
	if strings.HasSuffix(provider.Route(resp.Request), "/cancel") {
		return readCancel(&p, sent.CancelAmount)
	}
	// Toss does not compare payloads: a reused key gets another order's payment.
	if sent.OrderID != "" && sent.OrderID != p.OrderID || sent.Amount != "" && !p.costs(p.minorUnits(sent.Amount)) {
		return engine.KeyReused
	}
	switch p.Status {
	case "DONE":
		return engine.Succeeded
	case "ABORTED", "EXPIRED":
		return engine.Declined
	}
	return engine.Pending
}

// readCancel reads the reply to a cancel. One of all that remains names no amount.
func readCancel(p *payment, amount json.Number) engine.Meaning {
	refunds := p.statement().Refunds
	switch {
	case slices.ContainsFunc(refunds, func(r provider.Result) bool { return r.State != provider.Succeeded }), p.awaitsRefund():
		return engine.Pending
	case amount != "" && len(refunds) > 0 && !slices.ContainsFunc(refunds, func(r provider.Result) bool { return r.Amount == p.minorUnits(amount) }):
		return engine.KeyReused
	}
	return provider.StateMeaning(p.Status, []string{"CANCELED", "PARTIAL_CANCELED"}, nil)
}

func describe(body []byte) provider.Result {
	var p payment
	if provider.DecodeFields(body, &p); !p.valid() {
		return provider.Result{}
	}
	return p.result()
}
