package dialect

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// The codes of the project's own contract, in which the server states its refusals
// and keeps its log.
const (
	Unauthorized   = "unauthorized"    // 401
	NotFound       = "not_found"       // 404
	Processing     = "processing"      // 409: the key's first request is still running
	Abandoned      = "abandoned"       // 410: Host.Inquire has blocked the key
	KeyReused      = "key_reused"      // 422
	RateLimited    = "rate_limited"    // 429
	OutcomeUnknown = "outcome_unknown" // 500 or 502
	NotExecuted    = "not_executed"    // 503

	InvalidRequest    = "invalid_request"
	CardDeclined      = "card_declined" // a dialect gives one of these two to every decline
	InsufficientFunds = "insufficient_funds"
)

// A Reply is a whole answer, held in memory so that a fault can damage it.
type Reply struct {
	Status int
	Header http.Header // the Content-Type is JSON unless it says otherwise
	Body   []byte
	Code   string // for the log

	// NotStored leaves the key free. If a fault's 500 is not stored and the work was
	// done, the work's own reply is stored in its place.
	NotStored bool
	// Again, if set, answers repeats of the key in place of this reply.
	Again func() Reply
}

// JSON returns a reply with a JSON body.
func JSON[Body any](status int, code string, body Body) Reply {
	encoded, err := json.Marshal(body)
	if err != nil { // the clock has been advanced past the year 9999
		return Reply{Status: http.StatusInternalServerError, Code: OutcomeUnknown, Body: fmt.Appendf(nil, `{"error":%q}`, err)}
	}
	return Reply{Status: status, Code: code, Body: encoded}
}
