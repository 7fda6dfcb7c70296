package mockserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The error codes of the full contract. Other dialects translate them.
const (
	codeKeyMissing        = "key_missing"
	codeKeyInvalid        = "key_invalid"
	codeKeyReused         = "key_reused"
	codeKeyUnknown        = "key_unknown"
	codeInvalidRequest    = "invalid_request"
	codeUnauthorized      = "unauthorized"
	codeCardDeclined      = "card_declined"
	codeInsufficientFunds = "insufficient_funds"
	codeNotFound          = "not_found"
	codeProcessing        = "processing"
	codeAbandoned         = "abandoned"
	codeRateLimited       = "rate_limited"
	codeOutcomeUnknown    = "outcome_unknown"
	codeNotExecuted       = "not_executed"
)

// A dialect is how one kind of server spells the contract.
type dialect interface {
	route(r *http.Request, body []byte) route
	// order reads the body of a payment or a refund.
	order(body []byte) (order, error)
	// refusal is an error reply, given as the full contract would have it.
	refusal(status int, code, message string) reply
	// decline is the reply to a payment that the issuer refused.
	decline(p *payment) reply
	payment(p *payment) reply
	refund(r *transaction) reply
}

type routeKind int

const (
	unknownRoute routeKind = iota
	paymentRoute
	refundRoute
	otherWriteRoute // has its key checked, but moves no money
	readRoute
	lookupRoute
	resolveRoute
)

// A route is what a request asks for.
type route struct {
	kind     routeKind
	endpoint string // within which keys are scoped
	key      string // of a lookup or a resolve
	id       string // of the payment named in the path

	needsUpstream bool // the built-in payments cannot answer it
}

func (r route) movesMoney() bool { return r.kind == paymentRoute || r.kind == refundRoute }
func (r route) writes() bool     { return r.movesMoney() || r.kind == otherWriteRoute }

// fullDialect is the whole contract, as docs/openapi.yaml states it.
type fullDialect struct{}

func (fullDialect) route(r *http.Request, _ []byte) route {
	// Split before unescaping, since a key may hold a slash.
	parts := strings.Split(r.URL.EscapedPath(), "/")
	for i := range parts {
		parts[i], _ = url.PathUnescape(parts[i]) // EscapedPath is always valid
	}
	n, get, post := len(parts), r.Method == http.MethodGet, r.Method == http.MethodPost
	switch {
	case post && r.URL.Path == "/payments":
		return route{kind: paymentRoute, endpoint: r.URL.Path}
	case post && r.URL.Path == "/refunds":
		return route{kind: refundRoute, endpoint: r.URL.Path}
	case get && n == 3 && parts[1] == "payments":
		return route{kind: readRoute, id: parts[2]}
	case n < 4 || parts[2] != "keys" || parts[1] != "payments" && parts[1] != "refunds":
	case get && n == 4:
		return route{kind: lookupRoute, endpoint: "/" + parts[1], key: parts[3]}
	case post && n == 5 && parts[4] == "resolve":
		return route{kind: resolveRoute, endpoint: "/" + parts[1], key: parts[3]}
	}
	return route{}
}

func (fullDialect) order(body []byte) (order, error) {
	var o order
	err := json.Unmarshal(body, &o)
	o.Currency = strings.ToUpper(strings.TrimSpace(o.Currency))
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return o, fmt.Errorf("%.40s cannot be %.40s", mismatch.Field, mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return o, fmt.Errorf("the body is not JSON: %w", syntax)
	}
	if err != nil {
		return o, errors.New("the body is not a JSON object")
	}
	return o, nil
}

// wireError is the body of an error reply.
type wireError struct {
	Error          string `json:"error"`
	Code           string `json:"code,omitempty"`
	PaymentID      string `json:"paymentId,omitempty"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// wireTransaction is the body of a payment or a refund.
type wireTransaction struct {
	RefundID       string            `json:"refundId,omitempty"`
	PaymentID      string            `json:"paymentId"`
	Status         string            `json:"status"`
	Amount         int64             `json:"amount"`
	Currency       string            `json:"currency"`
	Reference      string            `json:"reference,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	IdempotencyKey string            `json:"idempotencyKey,omitempty"`
	CreatedAt      time.Time         `json:"createdAt,omitzero"`
}

func (fullDialect) refusal(status int, code, message string) reply {
	return jsonReply(status, code, wireError{Error: message, Code: code})
}

func (fullDialect) decline(p *payment) reply {
	return jsonReply(http.StatusPaymentRequired, p.declineCode, wireError{Error: declineMessage, Code: p.declineCode, PaymentID: p.id})
}

func (fullDialect) payment(p *payment) reply {
	return jsonReply(http.StatusOK, "", wireTransaction{
		PaymentID: p.id, Status: p.status(), Amount: p.Amount, Currency: p.Currency,
		Reference: p.Reference, Metadata: p.Metadata, IdempotencyKey: p.key, CreatedAt: p.created,
	})
}

func (fullDialect) refund(r *transaction) reply {
	return jsonReply(http.StatusOK, "", wireTransaction{
		RefundID: r.id, PaymentID: r.PaymentID, Status: statusSucceeded, Amount: r.Amount, Currency: r.Currency,
		Reference: r.Reference, IdempotencyKey: r.key, CreatedAt: r.created,
	})
}

// coreDialect is the least that a server must offer.
type coreDialect struct{ fullDialect }

func (d coreDialect) route(r *http.Request, body []byte) route {
	if found := d.fullDialect.route(r, body); found.kind == paymentRoute {
		return found
	}
	return route{}
}

func (coreDialect) refusal(status int, code, message string) reply {
	switch {
	case code == codeProcessing:
		message = "처리 중"
	case code == codeInvalidRequest && status == http.StatusBadRequest:
		status = http.StatusInternalServerError
	}
	return jsonReply(status, code, wireError{Error: message})
}

func (d coreDialect) decline(p *payment) reply {
	return d.refusal(http.StatusInternalServerError, p.declineCode, declineMessage)
}

func (coreDialect) payment(p *payment) reply {
	return jsonReply(http.StatusOK, "", wireTransaction{PaymentID: p.id, Status: p.status(), Amount: p.Amount, Currency: p.Currency})
}

func jsonReply[Body any](status int, code string, body Body) reply {
	encoded, err := json.Marshal(body)
	if err != nil { // the clock has been advanced past the year 9999
		return reply{status: http.StatusInternalServerError, code: codeOutcomeUnknown, body: fmt.Appendf(nil, `{"error":%q}`, err)}
	}
	return reply{status: status, code: code, body: encoded}
}
