package mockserver

import (
	"bytes"
	"slices"
	"time"
)

// An Entry is a line of the ledger: a charge or a refund that moved money.
type Entry struct {
	ID            string    `json:"id"`
	PaymentID     string    `json:"paymentId"` // for a charge, the same as ID
	Amount        int64     `json:"amount"`
	Currency      string    `json:"currency"` // in upper case
	PaymentMethod string    `json:"paymentMethod,omitempty"`
	Reference     string    `json:"reference"`
	Key           string    `json:"key"`
	Account       string    `json:"-"`       // the API key
	Request       int       `json:"request"` // the Number of the request that caused it
	Time          time.Time `json:"time"`
}

// A Request is a line of the log. It appears when the request arrives, and the
// fields from Done on are filled in when its fate is known.
type Request struct {
	Number     int       `json:"number"` // from 1, in order of arrival
	Time       time.Time `json:"time"`
	Method     string    `json:"method"`
	Path       string    `json:"path"`
	Account    string    `json:"-"`             // the API key
	Key        string    `json:"key,omitempty"` // from the header or a lookup's path
	Reference  string    `json:"reference,omitempty"`
	Body       []byte    `json:"-"`
	MovesMoney bool      `json:"movesMoney"` // whether it asks for a payment or a refund
	Fault      Fault     `json:"fault"`      // None if it met none

	Done bool `json:"done"`
	// Status is the server's own answer, which Fault may have kept from the
	// client. It is 0 if the request was thrown away.
	Status   int    `json:"status"`
	Code     string `json:"code,omitempty"` // the error code in the full contract
	Replayed bool   `json:"replayed"`
	EntryID  string `json:"entryId,omitempty"` // the charge or refund that it caused
}

// Stats are totals since the server started or was reset. Unlike the lists, they
// are not cut short by [MemoryLimit].
type Stats struct {
	Requests   int `json:"requests"`
	Charges    int `json:"charges"`
	Refunds    int `json:"refunds"`
	Violations int `json:"violations"`
	Scripted   int `json:"scripted"` // faults still waiting in the script
}

// Charges returns the payments that moved money, oldest first.
func (s *Server) Charges() []Entry {
	w := s.current()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(w.older.charges, w.newer.charges)
}

// Refunds returns the refunds that moved money, oldest first.
func (s *Server) Refunds() []Entry {
	w := s.current()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(w.older.refunds, w.newer.refunds)
}

// Requests returns a copy of the log, oldest first.
func (s *Server) Requests() []Request {
	w := s.current()
	w.mu.Lock()
	defer w.mu.Unlock()
	requests := make([]Request, len(w.log))
	for i, r := range w.log {
		requests[i] = r.clone()
	}
	return requests
}

// Stats returns the server's totals.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	stats := s.world.stats
	stats.Scripted = len(s.plan.money.script) + len(s.plan.lookups.script)
	return stats
}

func (r *Request) clone() Request {
	clone := *r
	clone.Body = bytes.Clone(r.Body)
	return clone
}

// size estimates the memory that r holds.
func (r *Request) size() int {
	return 320 + len(r.Method) + len(r.Path) + len(r.Account) + len(r.Key) + len(r.Reference) + cap(r.Body)
}
