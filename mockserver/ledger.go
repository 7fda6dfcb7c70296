package mockserver

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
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
	Account       string    `json:"-"`       // the first API key of the account
	Request       int       `json:"request"` // the Number of the request that began it
	Time          time.Time `json:"time"`
}

// A Request is a line of the log. It appears when the request arrives, and the
// fields from Done on are filled in when its fate is known.
type Request struct {
	Number     int       `json:"number"` // from 1, in order of arrival
	Time       time.Time `json:"time"`
	Method     string    `json:"method"`
	Path       string    `json:"path"`
	Account    string    `json:"-"`             // the first API key of the account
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
	w.lock()
	defer w.unlock()
	return slices.Concat(w.older.charges, w.newer.charges)
}

// Refunds returns the refunds that moved money, oldest first.
func (s *Server) Refunds() []Entry {
	w := s.current()
	w.lock()
	defer w.unlock()
	return slices.Concat(w.older.refunds, w.newer.refunds)
}

// Requests returns a copy of the log, oldest first.
func (s *Server) Requests() []Request {
	w := s.current()
	w.lock()
	defer w.unlock()
	requests := make([]Request, len(w.log))
	for i, r := range w.log {
		requests[i] = r.clone()
	}
	return requests
}

// Stats returns the server's totals.
func (s *Server) Stats() Stats {
	w := s.current()
	w.lock()
	defer w.unlock()
	stats := w.stats
	for _, lane := range w.plan {
		stats.Scripted += len(lane.script)
	}
	return stats
}

// post writes to the ledger that money moved. The caller holds w.mu.
func (w *world) post(kind dialect.Kind, m dialect.Movement) {
	entry := Entry{
		ID: m.ID, PaymentID: m.ID, Amount: m.Amount, Currency: strings.ToUpper(m.Currency), PaymentMethod: m.Method,
		Reference: m.Reference, Key: m.Key, Account: m.Account, Request: m.Request, Time: w.instant,
	}
	if kind == dialect.Refund {
		entry.PaymentID = m.PaymentID
		w.newer.refunds = append(w.newer.refunds, entry)
		w.stats.Refunds++
	} else {
		w.newer.charges = append(w.newer.charges, entry)
		w.stats.Charges++
	}
	w.checkRepeat(kind, entry)
	delete(w.older.reversed, m.ID)
	delete(w.newer.reversed, m.ID)
	if w.running != nil {
		w.running.entryID = m.ID
	}
	w.grow(400 + len(m.ID) + len(m.Currency) + len(m.Method) + len(m.Reference) + len(m.Key) + len(m.Account))
}

// reverse takes an entry out of the ledger. The caller holds w.mu.
func (w *world) reverse(id string) {
	remove := func(entries *[]Entry, count *int) bool {
		for i, e := range slices.Backward(*entries) {
			if e.ID == id {
				*entries = slices.Delete(*entries, i, i+1)
				*count--
				return true
			}
		}
		return false
	}
	for _, b := range []*book{w.newer, w.older} {
		if remove(&b.refunds, &w.stats.Refunds) || remove(&b.charges, &w.stats.Charges) {
			w.newer.reversed[id] = true
			return
		}
	}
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
