// Package portone holds the rules of PortOne.
package portone

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Profile is for version 2 of the API.
var Profile = provider.Profile{
	Name: "portone", BaseURL: "https://api.portone.io",
	KeyHeader: "Idempotency-Key", QuoteKey: true, MinKeyLength: 16, MaxKeyLength: 256, KeyRetention: 3 * time.Hour,
	AttemptTimeout: 65 * time.Second, MaxElapsed: 140 * time.Second,
	Deduplicates: provider.WritesTo(`/`, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete),
	Read:         provider.ReadWith(moves, readSuccess, readFailure),
}

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/payments/[^/]+/(billing-key|instant|cancel)$`)

// A refusal because the work is done, perhaps under another key, is not "no money moved".
var alreadyDone = regexp.MustCompile(`(?i)already|duplicate|previously|fully_refunded`)

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var r struct {
		Payment      struct{ PaidAt string }
		Cancellation struct{ Status string }
	}
	provider.DecodeFields(body, &r)
	if r.Payment.PaidAt == "" {
		return provider.StateMeaning(r.Cancellation.Status, []string{"SUCCEEDED"}, []string{"FAILED"})
	}
	if strings.HasSuffix(provider.Route(resp.Request), "/instant") {
		// A virtual account gets a paidAt when it is issued: only the request tells it from a card.
		var sent struct{ Method struct{ Card *struct{} } }
		if provider.DecodeRequest(resp, &sent); sent.Method.Card == nil {
			return engine.Pending
		}
	}
	return engine.Succeeded
}

func readFailure(resp *http.Response, body []byte) engine.Meaning {
	var r struct{ Type string }
	provider.DecodeFields(body, &r)
	switch {
	case r.Type == "IDEMPOTENCY_OUTSTANDING_REQUEST":
		return engine.Processing
	case r.Type == "PG_PROVIDER":
		return engine.Doubt // a decline or a gateway's timeout, and a resend only replays it
	case r.Type == "BILLING_KEY_ALREADY_DELETED":
		return engine.Refused
	case alreadyDone.MatchString(r.Type):
		return engine.Pending
	case strings.HasPrefix(r.Type, "IDEMPOTENCY_"), resp.StatusCode == http.StatusUnprocessableEntity:
		return engine.KeyReused // undocumented, but what the draft that PortOne follows prescribes
	case resp.StatusCode == http.StatusConflict && r.Type != "":
		return engine.Refused
	}
	return engine.StatusMeaning(resp.StatusCode, true)
}
