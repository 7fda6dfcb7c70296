package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

var (
	errNotARecord = errors.New("the reply is not a payment or refund")
	errNoLookup   = errors.New("the reply does not name this key: the server may not offer lookup and resolve")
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
}

// reader reads the replies about one request.
type reader struct {
	*driver
	asked *provider.Request
}

func state(s provider.State) (engine.Meaning, provider.Result) {
	return s.Meaning(), provider.Result{State: s}
}

func only(m engine.Meaning) (engine.Meaning, provider.Result) { return m, provider.Result{} }

// write reads the reply to a payment or a refund.
func (rd reader) write(r *engine.Reply) (engine.Meaning, provider.Result) {
	if r.OK() {
		rec := rd.decode(r)
		if rec == nil {
			return only(engine.Retry)
		}
		return rd.judge(r, rec)
	}
	readProblem(r)
	status := r.Status()
	replayed, stored := replayMark(r.Header())
	meaning := engine.StatusMeaning(status, stored || rd.defined(r))
	switch {
	case status == http.StatusUnprocessableEntity && r.Code == "key_reused":
		return state(provider.Mismatch)
	case status == http.StatusUnprocessableEntity && r.Err != nil:
		return only(engine.Retry) // the part that was lost may have said key_reused
	case rd.isDecline(r):
		return state(provider.Declined)
	case status == http.StatusPaymentRequired:
		// Hosts answer 402 for an unpaid bill of their own, which says nothing of the key.
		if stored || !r.Before.Doubt && json.Valid(r.Body) {
			return state(provider.Declined)
		}
		if r.Err != nil {
			return only(engine.Retry)
		}
	case saysProcessing(r):
		return only(engine.Processing)
	case status == http.StatusServiceUnavailable && r.Code == "not_executed":
		return only(engine.Busy)
	case meaning == engine.Retry && stored:
		return only(engine.Doubt)
	case meaning == engine.Doubt && status >= 500:
		if _, invited := engine.RetryAfter(r.Header()); invited {
			return only(engine.Retry)
		}
		if !replayed { // what was replayed once will be again
			return only(engine.Broken)
		}
	case meaning == engine.Refused && stored, saysAbandoned(r):
		return state(provider.Dead)
	}
	return only(meaning)
}

// defined reports whether the contract lists a refusal of this kind.
func (rd reader) defined(r *engine.Reply) bool {
	return rd.unknownPayment(r) ||
		slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType}, r.Status())
}

func (rd reader) unknownPayment(r *engine.Reply) bool {
	return r.Status() == http.StatusNotFound && r.Code == "not_found" && rd.asked.Kind == provider.Refund
}

// answer reads the reply to a lookup or a resolve, which counts only if it names the key.
func (rd reader) answer(r *engine.Reply) (engine.Meaning, provider.Result) {
	if r.OK() {
		rec := rd.decode(r)
		if rec == nil {
			return only(engine.Retry)
		}
		if rec.Key != rd.asked.Key {
			r.Err = errNoLookup
			return only(engine.Refused)
		}
		return rd.judge(r, rec)
	}
	status := r.Status()
	if named := readProblem(r) == rd.asked.Key; !named {
		meaning := failedRead(r)
		if r.Code == provider.CodeKeyUnknown {
			r.Code = ""
		}
		if r.Err == nil && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) {
			r.Err = errNoLookup
		}
		return only(meaning)
	}
	if !rd.asked.Whole() && rd.asked.Kind != provider.Refund {
		r.Message = "" // it may quote the payment method, which this call could not recognise
	}
	switch {
	case status == http.StatusNotFound && r.Code == provider.CodeKeyUnknown:
		return state(provider.Absent)
	case status == http.StatusPaymentRequired || rd.isDecline(r):
		return state(provider.Declined)
	case saysProcessing(r):
		return only(engine.Processing)
	case saysAbandoned(r), status == http.StatusBadRequest && r.Code == "invalid_request", rd.unknownPayment(r):
		return state(provider.Dead)
	}
	return only(failedRead(r))
}

func (rd reader) byID(r *engine.Reply) (engine.Meaning, provider.Result) {
	if !r.OK() {
		readProblem(r)
		return only(failedRead(r))
	}
	rec := rd.decode(r)
	if rec == nil {
		return only(engine.Retry)
	}
	if rec.PaymentID != rd.asked.PaymentID {
		r.Err = errors.New("the reply is about another payment")
		return only(engine.Refused)
	}
	return rd.judge(r, rec)
}

func failedRead(r *engine.Reply) engine.Meaning {
	r.PaymentID = ""
	return engine.ReadFailure(r)
}

func saysProcessing(r *engine.Reply) bool {
	return r.Status() == http.StatusConflict && (r.Code == "" || r.Code == "processing")
}

func saysAbandoned(r *engine.Reply) bool {
	return r.Status() == http.StatusGone && r.Code == "abandoned"
}

// decode returns the record in a 2xx, or nil if the reply has to be asked for again.
func (rd reader) decode(r *engine.Reply) *record {
	if r.Err != nil {
		return nil
	}
	rec := new(record)
	err := json.Unmarshal(r.Body, rec)
	if err != nil {
		// Metadata or a date in an odd form is no reason to doubt a payment.
		*rec = record{}
		err = json.Unmarshal(r.Body, &struct {
			*record
			Metadata  json.RawMessage `json:"metadata"`
			CreatedAt json.RawMessage `json:"createdAt"`
		}{record: rec})
	}
	if err != nil || rec.Status == "" || rec.PaymentID == "" || rd.asked.Kind == provider.Refund && rec.RefundID == "" {
		r.Err = errNotARecord
		return nil
	}
	return rec
}

// judge says what a record means for the request.
func (rd reader) judge(r *engine.Reply, rec *record) (engine.Meaning, provider.Result) {
	asked := rd.asked
	res := provider.Result{Record: provider.Record{
		PaymentID: rec.PaymentID, RefundID: rec.RefundID, Amount: rec.Amount, Currency: strings.ToUpper(rec.Currency),
		Reference: cmp.Or(rec.Reference, asked.Reference), Metadata: rec.Metadata, CreatedAt: rec.CreatedAt,
	}}
	res.Replayed, _ = replayMark(r.Header())
	switch status := strings.ToLower(rec.Status); {
	case asked.Differs(res.Record), cmp.Or(asked.PaymentID, rec.PaymentID) != rec.PaymentID,
		asked.Whole() && cmp.Or(rec.Key, asked.Key) != asked.Key:
		return state(provider.Mismatch)
	case status == "succeeded":
		res.State = provider.Succeeded
	case status == "failed" || rd.isDecline(r):
		res.State = provider.Declined
		readProblem(r)
	default:
		res.State, res.Err = provider.Running, fmt.Errorf("its status is %q", status)
	}
	return res.State.Meaning(), res
}

func (rd reader) isDecline(r *engine.Reply) bool {
	return rd.declined != nil && r.Err == nil && rd.declined(r.Status(), r.Body)
}

// replayMark reports whether a reply is a repeat, and whether the server stored it at all.
func replayMark(h http.Header) (replayed, stored bool) {
	mark := h.Get("Idempotent-Replayed")
	replayed = strings.EqualFold(mark, "true")
	return replayed, replayed || strings.EqualFold(mark, "false")
}

// readProblem takes the code and message from an error body of any common
// shape, and returns the key that it names.
func readProblem(r *engine.Reply) (key string) {
	type problem struct {
		Code, Message, Detail, Title, PaymentID, IdempotencyKey string
		Error                                                   json.RawMessage
	}
	if r.Message = provider.PlainText(r.Body); r.Message != "" {
		return ""
	}
	// Unmarshal skips a field of another type, such as a numeric code, and fills the rest.
	var outer, inner problem
	var text string
	provider.DecodeFields(bytes.TrimSpace(r.Body), &outer)
	provider.DecodeFields(outer.Error, &inner)
	provider.DecodeFields(outer.Error, &text)
	r.Code = strings.TrimSpace(cmp.Or(outer.Code, inner.Code))
	r.Message = cmp.Or(inner.Message, outer.Message, text, outer.Detail, outer.Title)
	r.PaymentID = cmp.Or(outer.PaymentID, inner.PaymentID)
	return cmp.Or(outer.IdempotencyKey, inner.IdempotencyKey)
}
