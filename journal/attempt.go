package journal

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// order identifies what may succeed at most once.
type order struct{ operation, reference string }

// attempt is one row: one intent of one order.
//
// An order cannot be charged twice because its attempts are numbered, the
// number is in the primary key, and attempt n+1 is inserted only after n has
// failed for good. Leases merely keep calls out of each other's way.
type attempt struct {
	order
	number   int   // from 1
	revision int64 // a write applies only to the revision it was based on; 0 before the first

	state state
	// sends counts the calls that may have executed this intent. A call adds
	// one before it sends, and takes it back only if it surely did not execute.
	sends      int
	pending    bool  // nobody has been told the result yet
	leaseUntil int64 // Unix milliseconds until which a call is taken to be at work

	intent      payonce.Intent
	terms       string // what the order is for
	fingerprint string // of the terms and the means of payment
	request     string // JSON
	result      string // JSON: the operation's result once it has succeeded, else its failure
}

type state string

const (
	open      state = "open"      // may have executed
	untracked state = "untracked" // may have executed without its key: only a person can settle it
	succeeded state = "succeeded"
	declined  state = "declined"
	abandoned state = "abandoned" // the server will never execute this intent
	unsent    state = "unsent"    // no call executed it, so the next attempt takes over the row
)

var outcomes = map[state]payonce.Outcome{
	open: payonce.Unknown, untracked: payonce.Unknown,
	succeeded: payonce.Succeeded, declined: payonce.Declined,
	abandoned: payonce.NotExecuted, unsent: payonce.NotExecuted,
}

// verdicts are the states that end an attempt for good.
var verdicts = map[payonce.Outcome]state{
	payonce.Succeeded: succeeded, payonce.Declined: declined, payonce.NotExecuted: abandoned,
}

func (a attempt) inDoubt() bool { return outcomes[a.state] == payonce.Unknown }
func (a attempt) failed() bool  { return a.state == declined || a.state == abandoned }
func (a attempt) leased() bool  { return a.leaseUntil > time.Now().UnixMilli() }

// history is an order's attempts, oldest first. Only the last can be in doubt.
type history []attempt

// last returns the newest attempt that matches.
func (h history) last(matches func(attempt) bool) (attempt, bool) {
	for _, a := range slices.Backward(h) {
		if matches(a) {
			return a, true
		}
	}
	return attempt{}, false
}

func (h history) paid() (attempt, bool) {
	return h.last(func(a attempt) bool { return a.state == succeeded })
}

func (h history) numbered(number int) (attempt, bool) {
	return h.last(func(a attempt) bool { return a.number == number })
}

// failure is the stored form of an error.
type failure struct {
	StatusCode int    `json:"status,omitempty"`
	Code       string `json:"code,omitempty"`
	Message    string `json:"message,omitempty"`
	PaymentID  string `json:"paymentId,omitempty"`
	Cause      string `json:"cause,omitempty"`
}

func encodeFailure(e *payonce.Error) string {
	clip := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), 1024)], "") }
	f := failure{StatusCode: e.StatusCode, Code: clip(e.Code), Message: clip(e.Message), PaymentID: clip(e.PaymentID)}
	if e.Err != nil {
		f.Cause = clip(e.Err.Error())
	}
	encoded, _ := json.Marshal(f) // strings and a number always encode
	return string(encoded)
}

// err returns the error of an attempt that has not succeeded.
func (a attempt) err() *payonce.Error {
	var f failure
	if json.Unmarshal([]byte(a.result), &f) != nil {
		f.Cause = "no reply was recorded"
	}
	e := &payonce.Error{Outcome: outcomes[a.state], Intent: a.intent,
		StatusCode: f.StatusCode, Code: f.Code, Message: f.Message, PaymentID: f.PaymentID}
	if a.state == untracked {
		e.Err = payonce.ErrUntracked
	} else if f.Cause != "" {
		e.Err = errors.New(f.Cause)
	}
	return e
}
