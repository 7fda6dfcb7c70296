package mockserver

import (
	"fmt"
	"slices"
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
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.violations)
}

// violate records a violation. The caller holds w.mu.
func (w *world) violate(kind ViolationKind, c *call, message string) {
	w.stats.Violations++
	if w.violationsOf[kind]++; w.violationsOf[kind] <= maxViolations {
		w.violations = append(w.violations, Violation{Kind: kind, Message: message, Request: c.logged.Number})
	}
}

// checkRepeat records a violation if entry repeats an earlier charge or refund.
// The caller holds w.mu.
func (w *world) checkRepeat(c *call, entry Entry) {
	kind, verb := DoubleCharge, "charged"
	id := reference{account: entry.Account, text: entry.Reference}
	if c.route.kind == refundRoute {
		kind, verb = DoubleRefund, "refunded"
		id.refundOf, id.amount = entry.PaymentID, entry.Amount
	}
	first, seen := w.older.references[id]
	if !seen {
		first, seen = w.newer.references[id]
	}
	switch {
	case seen:
		w.violate(kind, c, fmt.Sprintf("reference %.80q was %s twice (%s and %s)", entry.Reference, verb, first, entry.ID))
	case c.record != nil && c.record.entryID != "":
		w.violate(kind, c, fmt.Sprintf("key %.80q was %s again after it expired (%s and %s)", entry.Key, verb, c.record.entryID, entry.ID))
	}
	if !seen && entry.Reference != "" {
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
	keys := map[string]bool{culprit.Key: true}
	for _, r := range log {
		if r.Reference == culprit.Reference && r.Reference != "" {
			keys[r.Key] = true
		}
	}
	return slices.DeleteFunc(log, func(r Request) bool { return r.Account != culprit.Account || !keys[r.Key] })
}
