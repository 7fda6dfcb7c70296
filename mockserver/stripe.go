package mockserver

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// StripeDialect makes the server speak as Stripe's v1 API does: form-encoded
// requests, Stripe's error objects and headers, keys that are optional and scoped
// by account alone, and no lookups.
//
// Money moves on POST /v1/charges, /v1/refunds, /v1/payment_intents with
// confirm=true, and /v1/payment_intents/{id}/confirm. The reference is
// metadata[reference] or metadata[order_id]. The server answers the first three
// itself, with the main fields only; anything more needs an [Upstream].
func StripeDialect() Option {
	return func(c *config) { c.dialect = stripeDialect{} }
}

const (
	stripeCharges = "/v1/charges"
	stripeIntents = "/v1/payment_intents"
	stripeRefunds = "/v1/refunds"
)

type stripeDialect struct{}

func (stripeDialect) route(r *http.Request, body []byte) route {
	path := r.URL.Path
	intent, underIntents := strings.CutPrefix(path, stripeIntents+"/")
	if r.Method != http.MethodPost {
		charge, underCharges := strings.CutPrefix(path, stripeCharges+"/")
		switch {
		case r.Method == http.MethodGet && underIntents:
			return route{kind: readRoute, id: intent}
		case r.Method == http.MethodGet && underCharges:
			return route{kind: readRoute, id: charge}
		}
		return route{kind: readRoute, needsUpstream: true}
	}
	form, _ := url.ParseQuery(string(body)) // order reports a malformed form
	switch {
	case path == stripeCharges, path == stripeIntents && strings.EqualFold(form.Get("confirm"), "true"):
		return route{kind: paymentRoute, endpoint: path}
	case underIntents && strings.HasSuffix(intent, "/confirm"):
		return route{kind: paymentRoute, endpoint: path, needsUpstream: true}
	case path == stripeRefunds:
		return route{kind: refundRoute, endpoint: path}
	}
	return route{kind: otherWriteRoute, endpoint: path, needsUpstream: true}
}

func (stripeDialect) order(body []byte) (order, error) {
	form, err := url.ParseQuery(string(body))
	o := order{
		Currency:      strings.ToUpper(strings.TrimSpace(form.Get("currency"))),
		PaymentMethod: cmp.Or(form.Get("payment_method"), form.Get("source"), form.Get("customer")),
		PaymentID:     cmp.Or(form.Get("payment_intent"), form.Get("charge")),
		Reference:     cmp.Or(form.Get("metadata[reference]"), form.Get("metadata[order_id]")),
		Metadata:      map[string]string{},
	}
	o.wholeAmount = o.PaymentID != "" && !form.Has("amount")
	o.Amount, _ = strconv.ParseInt(form.Get("amount"), 10, 64) // out of range if malformed
	for field := range form {
		if name, ok := strings.CutPrefix(field, "metadata["); ok {
			o.Metadata[strings.TrimSuffix(name, "]")] = form.Get(field)
		}
	}
	if err != nil {
		return o, errors.New("the body is not form-encoded")
	}
	return o, nil
}

type stripeError struct {
	Type        string `json:"type"`
	Code        string `json:"code,omitempty"`
	DeclineCode string `json:"decline_code,omitempty"`
	Message     string `json:"message"`
}

func (e stripeError) reply(status int, code string) reply {
	return jsonReply(status, code, map[string]stripeError{"error": e})
}

func (stripeDialect) refusal(status int, code, message string) reply {
	e := stripeError{Type: "invalid_request_error", Message: message}
	switch {
	case code == codeProcessing:
		e.Code = "idempotency_key_in_use"
	case code == codeKeyReused:
		e.Type, status = "idempotency_error", http.StatusBadRequest
	case code == codeRateLimited:
		e.Code = "rate_limit"
	case code == codeNotFound:
		e.Code = "resource_missing"
	case status >= http.StatusInternalServerError:
		e.Type = "api_error"
	}
	answer := e.reply(status, code)
	if code == codeOutcomeUnknown { // stored, so a repeat would only replay it
		answer.header = http.Header{"Content-Type": {"application/json"}, "Stripe-Should-Retry": {"false"}}
	}
	return answer
}

func (stripeDialect) decline(p *payment) reply {
	e := stripeError{Type: "card_error", Code: codeCardDeclined, DeclineCode: "generic_decline", Message: declineMessage}
	if p.declineCode == codeInsufficientFunds {
		e.DeclineCode = codeInsufficientFunds
	}
	return e.reply(http.StatusPaymentRequired, p.declineCode)
}

type stripeObject struct {
	ID       string            `json:"id"`
	Object   string            `json:"object"`
	Status   string            `json:"status"`
	Amount   int64             `json:"amount"`
	Currency string            `json:"currency"`
	Metadata map[string]string `json:"metadata"`
	Created  int64             `json:"created"`
}

func stripeReply(t *transaction, object, status string) reply {
	return jsonReply(http.StatusOK, "", stripeObject{
		ID: t.id, Object: object, Status: status, Amount: t.Amount,
		Currency: strings.ToLower(t.Currency), Metadata: t.Metadata, Created: t.created.Unix(),
	})
}

func (stripeDialect) payment(p *payment) reply {
	switch {
	case p.endpoint == stripeCharges:
		return stripeReply(&p.transaction, "charge", p.status())
	case p.declineCode != "":
		return stripeReply(&p.transaction, "payment_intent", "requires_payment_method")
	}
	return stripeReply(&p.transaction, "payment_intent", statusSucceeded)
}

func (stripeDialect) refund(r *transaction) reply { return stripeReply(r, "refund", statusSucceeded) }
