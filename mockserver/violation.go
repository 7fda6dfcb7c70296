package mockserver

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// maxViolations is how many violations of each kind are kept.
const maxViolations = 1000

// A ViolationKind is a way in which a client can break the contract.
type ViolationKind string

// The kinds of violation.
const (
	// DoubleCharge is a second charge for one reference, or for one key after it
	// expired.
	DoubleCharge ViolationKind = "double-charge"
	// DoubleRefund is a second refund of one amount of one payment under one
	// reference, or for one key after it expired.
	DoubleRefund ViolationKind = "double-refund"
	// MissingKey is a payment or refund sent without a valid idempotency key.
	MissingKey ViolationKind = "missing-key"
	// KeyReused is a key sent again with another request.
	KeyReused ViolationKind = "key-reused"
)

// A Violation is a fault of the client's that the server saw.
type Violation struct {
	Kind    ViolationKind `json:"kind"`
	Message string        `json:"message"`
	Request int           `json:"request"` // the Number of the request that showed it
}

// String returns the kind and the message.
func (v Violation) String() string { return string(v.Kind) + ": " + v.Message }

// Violations returns what clients did wrong, oldest first: the first 1,000 of
// each kind.
func (s *Server) Violations() []Violation {
	w := s.current()
	w.lock()
	defer w.unlock()
	return slices.Clone(w.violations)
}

// violate records a violation. The caller holds w.mu.
func (w *world) violate(kind ViolationKind, request int, message string) {
	w.stats.Violations++
	if w.violationsOf[kind]++; w.violationsOf[kind] <= maxViolations {
		w.violations = append(w.violations, Violation{Kind: kind, Message: message, Request: request})
	}
}

// reference identifies what a merchant meant to charge or refund once.
type reference struct {
	account, text string
	refundOf      string
	amount        int64 // of a refund
}

// checkRepeat records a violation if entry repeats a charge or a refund that still
// stands. The caller holds w.mu.
func (w *world) checkRepeat(kind dialect.Kind, entry Entry) {
	violation, verb := DoubleCharge, "charged"
	id := reference{account: entry.Account, text: entry.Reference}
	if kind == dialect.Refund {
		violation, verb = DoubleRefund, "refunded"
		id.refundOf, id.amount = entry.PaymentID, entry.Amount
	}
	stands := func(id string) bool { return id != "" && !w.newer.reversed[id] && !w.older.reversed[id] }
	if first := cmp.Or(w.newer.references[id], w.older.references[id]); stands(first) {
		w.violate(violation, entry.Request, fmt.Sprintf("reference %.80q was %s twice (%s and %s)", entry.Reference, verb, first, entry.ID))
		return
	}
	if c := w.running; c != nil && c.record != nil && stands(c.record.entryID) {
		w.violate(violation, entry.Request, fmt.Sprintf("key %.80q was %s again after it expired (%s and %s)", c.Key, verb, c.record.entryID, entry.ID))
	}
	if entry.Reference != "" {
		w.newer.references[id] = entry.ID
	}
}

// related picks from the log the requests that explain v: those that
// share its reference or one of that reference's keys.
func (v Violation) related(log []Request) []Request {
	at := slices.IndexFunc(log, func(r Request) bool { return r.Number == v.Request })
	if at < 0 {
		return nil
	}
	culprit := log[at]
	sameOrder := func(r Request) bool {
		return r.Number == culprit.Number || r.Reference == culprit.Reference && r.Reference != ""
	}
	keys := map[string]bool{}
	for _, r := range log {
		if sameOrder(r) && r.Key != "" {
			keys[r.Key] = true
		}
	}
	return slices.DeleteFunc(log, func(r Request) bool { return r.Account != culprit.Account || !sameOrder(r) && !keys[r.Key] })
}
