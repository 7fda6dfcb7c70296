package payonce

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	codeAbandoned  = "abandoned"
	codeKeyUnknown = "key_unknown"
	replayHeader   = "Idempotent-Replayed"
)

var (
	errNotARecord = errors.New("the reply is not a payment or refund")
	errNotAnswer  = errors.New("the reply does not name this key: the server may not offer lookup and resolve")
)

// record is a payment or a refund as the server shows it.
type record struct {
	PaymentID string            `json:"paymentId"`
	RefundID  string            `json:"refundId"`
	Status    string            `json:"status"`
	Amount    int64             `json:"amount"`
	Currency  string            `json:"currency"`
	Reference string            `json:"reference"`
	Key       string            `json:"idempotencyKey"`
	Metadata  map[string]string `json:"metadata"`
	CreatedAt time.Time         `json:"createdAt"`

	intent   Intent
	replayed bool
}

func (q *query) read(r *reply) {
	switch {
	case q.order != nil:
		q.readWrite(r)
	case q.id != "":
		q.readByID(r)
	default:
		q.readAnswer(r)
	}
}

// hideMessage drops what the server says about a payment whose method this call
// does not know, and so could not remove.
func (q *query) hideMessage(r *reply) {
	if q.order == nil && !q.endpoint.refunds {
		r.message = ""
	}
}

// readWrite is the table in docs/outcomes.md.
func (q *query) readWrite(r *reply) {
	if r.is2xx() {
		if q.decode(r) {
			q.judge(r)
		}
		return
	}
	readProblem(r)
	status := r.status()
	replayed, stored := replayMark(r.resp.Header)
	r.meaning = statusMeaning(status)
	switch {
	case status == http.StatusUnprocessableEntity && r.code == "key_reused":
		r.meaning = MeansKeyReused
	case status == http.StatusUnprocessableEntity && r.err != nil:
		r.meaning = MeansRetry // the part that was lost may have said key_reused
	case q.declined(r):
		r.meaning = MeansDeclined
	case r.meaning == MeansDeclined:
		// Hosts answer 402 for an unpaid bill of their own, but not in the API's JSON.
		r.maybeFromGateway = !stored && !json.Valid(r.body)
	case r.saysProcessing():
		r.meaning = MeansProcessing
	case status == http.StatusServiceUnavailable && r.code == "not_executed":
		r.meaning = MeansBusy
	case r.meaning == MeansRetry && stored:
		r.meaning = MeansDoubt
	case r.meaning == MeansDoubt && status >= 500:
		if _, invited := retryAfter(r.resp.Header); invited {
			r.meaning = MeansRetry
		} else {
			r.resendIfKeyUnknown = !replayed // what was replayed once will be again
		}
	case r.meaning == MeansRefused && (stored || r.saysAbandoned()):
		r.meaning = MeansNotExecuted
	}
}

// readAnswer reads the reply to a lookup or a resolve, which counts only if it names the key.
func (q *query) readAnswer(r *reply) {
	if r.is2xx() {
		if !q.decode(r) {
			return
		}
		if r.record.Key != q.intent.key {
			r.meaning, r.err = MeansDoubt, errNotAnswer
			return
		}
		q.judge(r)
		return
	}
	status := r.status()
	if named := readProblem(r) == q.intent.key; !named {
		readFailure(r)
		if r.code == codeKeyUnknown {
			r.code = ""
		}
		if r.err == nil && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) {
			r.err = errNotAnswer
		}
		return
	}
	q.hideMessage(r)
	switch {
	case status == http.StatusNotFound && r.code == codeKeyUnknown:
		r.meaning, r.keyUnknown = MeansDoubt, true
	case status == http.StatusPaymentRequired || q.declined(r):
		r.meaning = MeansDeclined
	case r.saysProcessing():
		r.meaning = MeansProcessing
	case r.saysAbandoned(),
		status == http.StatusBadRequest && r.code == "invalid_request",
		status == http.StatusNotFound && r.code == "not_found" && q.endpoint.refunds:
		r.meaning = MeansNotExecuted
	default:
		readFailure(r)
	}
}

func (r *reply) saysProcessing() bool {
	return r.status() == http.StatusConflict && (r.code == "" || r.code == "processing")
}

func (r *reply) saysAbandoned() bool { return r.status() == http.StatusGone && r.code == codeAbandoned }

func (q *query) readByID(r *reply) {
	switch {
	case !r.is2xx():
		readProblem(r)
		readFailure(r)
	case !q.decode(r):
	case r.record.PaymentID != q.id:
		r.meaning, r.err = MeansDoubt, errors.New("the reply is about another payment")
	default:
		q.judge(r)
	}
}

// readFailure reads a failed read, which is never a verdict.
func readFailure(r *reply) {
	r.paymentID, r.meaning = "", statusMeaning(r.status())
	switch {
	case r.err != nil:
		r.meaning = MeansRetry
	case !r.meaning.resend():
		r.meaning = MeansRefused
	}
}

// decode sets r.record from a 2xx, or marks the reply as one to ask for again.
func (q *query) decode(r *reply) bool {
	r.meaning = MeansRetry
	if r.err != nil {
		return false
	}
	rec := new(record)
	err := json.Unmarshal(r.body, rec)
	if err != nil {
		// Metadata or a date in an odd form is no reason to doubt a payment.
		*rec = record{}
		err = json.Unmarshal(r.body, &struct {
			*record
			Metadata  json.RawMessage `json:"metadata"`
			CreatedAt json.RawMessage `json:"createdAt"`
		}{record: rec})
	}
	if err != nil || rec.Status == "" || rec.PaymentID == "" || q.endpoint.refunds && rec.RefundID == "" {
		r.err = errNotARecord
		return false
	}
	rec.Status, rec.Currency = strings.ToLower(rec.Status), strings.ToUpper(rec.Currency)
	rec.intent = q.intent
	rec.replayed, _ = replayMark(r.resp.Header)
	r.record = rec
	return true
}

// judge gives a decoded record its meaning.
func (q *query) judge(r *reply) {
	rec := r.record
	if o := q.order; o != nil {
		if !o.matches(rec) || cmp.Or(rec.Key, q.intent.key) != q.intent.key {
			r.meaning = MeansKeyReused
			return
		}
		rec.Reference = o.Reference
	}
	r.paymentID = rec.PaymentID
	switch {
	case rec.Status == "succeeded":
		r.meaning = MeansSucceeded
	case rec.Status == "failed" || q.declined(r):
		r.meaning = MeansDeclined
		readProblem(r)
		q.hideMessage(r)
	default:
		r.meaning, r.err = MeansPending, fmt.Errorf("its status is %.40q", redact(rec.Status, q.secrets()))
	}
}

func (o *order) matches(r *record) bool {
	return r.Amount == o.Amount &&
		cmp.Or(o.Currency, r.Currency) == r.Currency &&
		cmp.Or(o.PaymentID, r.PaymentID) == r.PaymentID &&
		cmp.Or(r.Reference, o.Reference) == o.Reference
}

func (q *query) declined(r *reply) bool {
	return q.client.declined != nil && r.err == nil && q.client.declined(r.status(), r.body)
}

// replayMark reports whether a reply is a repeat, and whether the server stored it at all.
func replayMark(h http.Header) (replayed, stored bool) {
	mark := h.Get(replayHeader)
	replayed = strings.EqualFold(mark, "true")
	return replayed, replayed || strings.EqualFold(mark, "false")
}

// readProblem takes the code and message from an error body of any common
// shape, and returns the key that it names.
func readProblem(r *reply) (key string) {
	type problem struct {
		Code, Message, Detail, Title, PaymentID, IdempotencyKey string
		Error                                                   json.RawMessage
	}
	body := bytes.TrimSpace(r.body)
	if len(body) == 0 || body[0] == '<' {
		return ""
	}
	if body[0] != '{' && body[0] != '[' {
		r.message = string(body)
		return ""
	}
	// Unmarshal skips a field of another type, such as a numeric code, and fills the rest.
	var outer, inner problem
	var text string
	_ = json.Unmarshal(body, &outer)
	_ = json.Unmarshal(outer.Error, &inner)
	_ = json.Unmarshal(outer.Error, &text)
	r.code = strings.TrimSpace(cmp.Or(outer.Code, inner.Code))
	r.message = cmp.Or(inner.Message, outer.Message, text, outer.Detail, outer.Title)
	r.paymentID = cmp.Or(outer.PaymentID, inner.PaymentID)
	return cmp.Or(outer.IdempotencyKey, inner.IdempotencyKey)
}
