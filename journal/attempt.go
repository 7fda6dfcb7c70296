package journal

import (
	"slices"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// order identifies what may succeed at most once.
type order struct{ operation, reference string }

// cancelKind is the kind of the row that Cancel adds.
const cancelKind provider.Kind = "cancel"

// attempt is one row: one request of one order. Its times are Unix milliseconds.
//
// An order cannot be charged twice because its attempts are numbered, the
// number is in the primary key, and attempt n+1 is inserted only once n is
// dead, or carries n's key. Leases merely keep calls out of each other's way.
type attempt struct {
	order
	number   int   // from 1
	revision int64 // a write applies only to the revision it was based on; 0 before the first
	state    state

	kind        provider.Kind
	intent      payonce.Intent
	terms       string // what the order is for
	fingerprint string // of the terms and the means of payment
	request     string // JSON
	amount      int64
	currency    string

	via        string // the name of the account, or of the registered operation
	provider   string // empty for a registered operation
	account    string // the provider's id of the account, if it was known
	credential string // a digest of the API key; empty if the attempt has no account yet
	claim      string // a digest of the payment id that the caller chose, unique in the table

	paymentID, refundID string
	value               string  // JSON, if the state has a value
	failure             failure // otherwise the reply that says most; also that of a reversal
	settledBy, reason   string

	createdAt, changedAt int64
	sentAt               int64 // of the last send; it changes with every one
	leaseUntil           int64 // until when a call is taken to be at work
	dueAt                int64 // when to ask the provider next; 0 for never

	untold   string // the results that OnSettled has yet to commit, as states joined by commas
	reported bool   // a caller or Recovery.Report has had the last of them
	tellAt   int64  // when to tell them; 0 if there are none

	detail
}

// detail is the part of a row that no query needs. It is stored as JSON.
type detail struct {
	Handle string `json:"handle,omitempty"`
	// ActBy is the due date that the buyer was given.
	ActBy int64 `json:"actBy,omitempty"`
	// ChoseID says that the caller named the payment, as with a PayPal order.
	ChoseID bool `json:"choseId,omitempty"`
	// Retriable lets the same request make a new attempt without PayAgain.
	Retriable bool `json:"retriable,omitempty"`
	// Unwanted makes Run block the attempt rather than finish it.
	Unwanted bool `json:"unwanted,omitempty"`
	// Futile says that resending a refund only repeats the provider's answer, so Run waits for its absence to count.
	Futile bool `json:"futile,omitempty"`
	// Watched makes Run read the attempt again after it has failed, since that may not be the last word.
	Watched bool `json:"watched,omitempty"`
	// Hinted says that the provider has news that nobody has read yet.
	Hinted bool `json:"hinted,omitempty"`
	// HeardAt runs ahead of the clock with each webhook, to limit the reads that a flood causes.
	HeardAt int64 `json:"heardAt,omitempty"`
	// Checks and TellFailures count the rounds of the two backoffs.
	Checks       int `json:"checks,omitempty"`
	TellFailures int `json:"tellFailures,omitempty"`
	// Stuck says why the last check could not ask the provider.
	Stuck string `json:"stuck,omitempty"`
}

func (a *attempt) leased() bool { return a.leaseUntil > now() }

// sameMoney reports whether two attempts are known to be about one payment, or one refund.
func (a *attempt) sameMoney(other *attempt) bool {
	ours, theirs := a.paymentID, other.paymentID
	if a.kind == provider.Refund {
		ours, theirs = a.refundID, other.refundID
	}
	return ours != "" && ours == theirs && a.provider == other.provider && a.via == other.via
}

func (a *attempt) untoldResults() (results []state) {
	for s := range strings.FieldsFuncSeq(a.untold, func(r rune) bool { return r == ',' }) {
		results = append(results, state(s))
	}
	return results
}

func (a *attempt) setUntold(results []state) {
	a.untold = ""
	for _, s := range results {
		a.untold = strings.TrimPrefix(a.untold+","+string(s), ",")
	}
	if a.untold == "" {
		a.tellAt = 0
	}
}

// history is an order's attempts, oldest first. Only the last can be open.
type history []attempt

func (h history) at(number int) *attempt { return &h[number-1] }

// last returns the newest attempt that matches, or nil.
func (h history) last(matches func(*attempt) bool) *attempt {
	for i := range slices.Backward(h) {
		if matches(&h[i]) {
			return &h[i]
		}
	}
	return nil
}

// with returns a copy of h that ends with a, as a new attempt.
func (h history) with(a attempt) history {
	a.number, a.revision, a.createdAt, a.changedAt = len(h)+1, 0, now(), now()
	return append(slices.Clip(h), a)
}

func isOpen(a *attempt) bool      { return a.state.open() }
func isHeld(a *attempt) bool      { return a.state == held }
func isPaid(a *attempt) bool      { return a.state == succeeded }
func isDuplicate(a *attempt) bool { return a.state == duplicate }
func isCancelled(a *attempt) bool { return a.state == cancelled }

// failure is the stored form of an error.
type failure struct {
	StatusCode int    `json:"status,omitempty"`
	Code       string `json:"code,omitempty"`
	Message    string `json:"message,omitempty"`
	PaymentID  string `json:"paymentId,omitempty"`
	Cause      string `json:"cause,omitempty"`
}

func failureOf(e *payonce.Error) failure {
	const limit = 1024
	f := failure{StatusCode: e.StatusCode, Code: clip(e.Code, limit), Message: clip(e.Message, limit), PaymentID: clip(e.PaymentID, limit)}
	if e.Err != nil {
		f.Cause = clip(e.Err.Error(), limit)
	}
	return f
}

// clip returns as much of s as every database stores in limit bytes.
func clip(s string, limit int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s[:min(len(s), limit)], "\x00", ""), "")
}

// outcome returns what a's state means to a program that knows only the four outcomes.
func (a *attempt) outcome() payonce.Outcome {
	switch {
	case a.state == succeeded:
		return payonce.Succeeded
	case a.state == declined, a.state == reversed && a.kind == provider.Refund:
		return payonce.Declined
	// A refusal counts only if its call had the time to ask about the key.
	case a.state.oneOf(abandoned, replaced, reversed, cancelled), a.state == refused && a.reported:
		return payonce.NotExecuted
	}
	return payonce.Unknown
}
