// Package ietf holds the rules of the IETF's Idempotency-Key draft, for the transport.
package ietf

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Profile assumes the shortest retention seen in the wild, since the draft leaves it to the server.
var Profile = provider.Profile{
	KeyHeader: "Idempotency-Key", QuoteKey: true, MaxKeyLength: 255, KeyRetention: 10 * time.Minute,
	Deduplicates: provider.WritesTo(`/`, http.MethodPost, http.MethodPatch),
	Read:         provider.ReadWith(regexp.MustCompile(`/`), readSuccess, readFailure),
}

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var r struct{ Status string }
	provider.DecodeFields(body, &r)
	switch {
	case len(body) == 0 && resp.StatusCode == http.StatusOK, len(body) > 0 && !json.Valid(body):
		return engine.Retry
	case resp.StatusCode == http.StatusAccepted, r.Status == "":
		return engine.Pending
	}
	return provider.StateMeaning(strings.ToLower(r.Status), []string{"succeeded", "completed", "paid"}, []string{"failed", "declined"})
}

// mayBeDone matches a refusal that might mean "this was paid before". The draft
// has no codes to go by, and a wrong match only leaves the outcome Unknown.
var mayBeDone = regexp.MustCompile(`(?i)already|duplicate|previously|fully_refunded`)

func readFailure(resp *http.Response, body []byte) engine.Meaning {
	own := json.Valid(body)
	switch resp.StatusCode {
	case http.StatusConflict:
		return engine.Processing
	case http.StatusUnprocessableEntity:
		return engine.KeyReused
	case http.StatusPaymentRequired:
		// After a request that may have run, a gateway's 402 would hide the charge.
		if own && (!provider.MayHaveRun(resp.Request.Context()) || resp.Header.Get("Idempotent-Replayed") != "") {
			return engine.Declined
		}
	}
	meaning := engine.StatusMeaning(resp.StatusCode, own)
	if meaning == engine.Refused && mayBeDone.Match(body) {
		return engine.Pending
	}
	return meaning
}
