// Package portone holds the rules of PortOne's V2 API: how its replies read
// under the transport, and the driver for billing keys and cancels.
package portone

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

const (
	keyHeader                  = "Idempotency-Key"
	minKeyLength, maxKeyLength = 16, 256
)

// Profile protects every write.
var Profile = provider.Profile{
	Name: "portone", BaseURL: "https://api.portone.io", New: newDriver,
	KeyHeader: keyHeader, QuoteKey: true, MinKeyLength: minKeyLength, MaxKeyLength: maxKeyLength, KeyRetention: 3 * time.Hour,
	AttemptTimeout: 65 * time.Second, MaxElapsed: 140 * time.Second,
	Deduplicates: provider.WritesTo(`/`, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete),
	Read:         provider.ReadWith(moves, readSuccess, failures.ReadFailure),
}

// moves matches the routes whose reply can show that money moved.
var moves = regexp.MustCompile(`/payments/[^/]+/(billing-key|instant|cancel)$`)

func readSuccess(resp *http.Response, body []byte) engine.Meaning {
	var r writeReply
	provider.DecodeFields(body, &r)
	switch {
	case r.Cancellation.Status != "":
		return r.Cancellation.result("").State.Meaning()
	case r.Payment.PaidAt == "":
		return engine.Retry
	case strings.HasSuffix(provider.Route(resp.Request), "/instant"):
		// A virtual account gets a paidAt when it is issued: only the request tells it from a card.
		var sent struct{ Method struct{ Card *struct{} } }
		if provider.DecodeRequest(resp, &sent); sent.Method.Card == nil {
			return engine.Pending
		}
	}
	return engine.Succeeded
}

const codeStaleBalance = "CANCELLABLE_AMOUNT_CONSISTENCY_BROKEN"

// workMayBeDone matches the codes that say that the work is done or under way, perhaps under another key.
var workMayBeDone = regexp.MustCompile(`ALREADY_(PAID|PAID_OR_WAITING|CANCELLED|EXISTS|PROCESSED|ISSUED)$|` +
	`^(CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT|` + codeStaleBalance + `)$`)

var failures = provider.Errors{
	Decode: decodeError, Meaning: failureMeaning, Missing: "PAYMENT_NOT_FOUND",
	Lasting: []string{
		"BILLING_KEY_ALREADY_DELETED", "MAX_TRANSACTION_COUNT_REACHED", "SUM_OF_PARTS_EXCEEDS_TOTAL_AMOUNT",
		"SUM_OF_PARTS_EXCEEDS_CANCEL_AMOUNT", "CANCEL_TAX_AMOUNT_EXCEEDS_CANCELLABLE_TAX_AMOUNT",
		"CANCEL_TAX_FREE_AMOUNT_EXCEEDS_CANCELLABLE_TAX_FREE_AMOUNT", "BILLING_KEY_NOT_FOUND", "CHANNEL_NOT_FOUND",
	},
}

func decodeError(body []byte) (code, message string) {
	var r struct{ Type, Message, PgCode, PgMessage string }
	provider.DecodeFields(body, &r)
	return r.Type, strings.TrimSpace(r.Message + " " + r.PgCode + " " + r.PgMessage)
}

func failureMeaning(status int, code string) engine.Meaning {
	switch {
	case code == "IDEMPOTENCY_OUTSTANDING_REQUEST":
		return engine.Processing
	case code == "PG_PROVIDER":
		return engine.Doubt // a decline or a gateway's timeout, and a resend only replays it
	case workMayBeDone.MatchString(code):
		return engine.Pending
	case strings.HasPrefix(code, "IDEMPOTENCY_"), status == http.StatusUnprocessableEntity:
		return engine.KeyReused // undocumented, but what the draft that PortOne follows prescribes
	case status == http.StatusConflict && code != "":
		return engine.Refused
	}
	return engine.StatusMeaning(status, code != "")
}
