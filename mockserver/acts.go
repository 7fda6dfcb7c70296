package mockserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// A Purchase is an order that a buyer takes through a provider's own checkout.
type Purchase struct {
	APIKey        string `json:"apiKey"` // of the shop
	Reference     string `json:"reference"`
	Amount        int64  `json:"amount"` // in ISO 4217 minor units
	Currency      string `json:"currency"`
	PaymentMethod string `json:"paymentMethod"` // if empty, one that succeeds
	Hold          bool   `json:"hold"`          // it is to be authorized, and captured later
}

// BuyerApproves makes what a shop gets back from a provider's checkout, and returns
// its id: a paymentKey to confirm on Toss, or an approved order on PayPal. No money
// moves.
func (s *Server) BuyerApproves(p Purchase) (id string, err error) {
	if p.APIKey == "" || p.Amount < 1 {
		return "", errors.New("mockserver: a purchase needs the shop's API key and a positive amount")
	}
	return s.current().act(dialect.Act{
		Verb: dialect.BuyerApproves, Account: p.APIKey, Reference: p.Reference, Amount: p.Amount,
		Currency: strings.ToUpper(strings.TrimSpace(p.Currency)), Method: p.PaymentMethod, Hold: p.Hold,
	})
}

// BuyerPays does what a payment waits for from its buyer: it passes a challenge,
// pays in a form (perhaps in an old browser tab), approves an order or makes a
// deposit. On Stripe, id may also be the client secret. With an empty paymentMethod
// the buyer keeps the payment's own, or else picks one that succeeds.
//
// Like the other acts, it returns an error and changes nothing if it is too late.
// A decline is no error: the payment shows it.
func (s *Server) BuyerPays(id, paymentMethod string) error {
	return s.actOn(id, dialect.BuyerPays, paymentMethod)
}

// BuyerFails fails a payment's challenge. The buyer may still try again.
func (s *Server) BuyerFails(id string) error { return s.actOn(id, dialect.BuyerFails, "") }

// BankSettles completes a pending debit or refund, which then enters the ledger.
func (s *Server) BankSettles(id string) error { return s.actOn(id, dialect.BankSettles, "") }

// BankFails fails a pending debit or refund. It can also take back a refund or a
// deposit that had succeeded, which then leaves the ledger.
func (s *Server) BankFails(id string) error { return s.actOn(id, dialect.BankFails, "") }

func (s *Server) actOn(id string, verb dialect.Verb, method string) error {
	_, err := s.current().act(dialect.Act{Verb: verb, ID: strings.TrimSpace(id), Method: method})
	return err
}

func (w *world) act(a dialect.Act) (id string, err error) {
	w.lock()
	defer w.unlock()
	a.Account = cmp.Or(w.accounts[a.Account], a.Account)
	if id, err = w.api.Act(a); err != nil {
		return "", fmt.Errorf("mockserver: %w", err)
	}
	w.grow(objectSize + len(a.Account) + len(a.Reference) + len(a.Method) + len(a.Currency))
	return id, nil
}

// A Pending is a payment or a refund that waits for someone other than the shop.
type Pending struct {
	ID        string `json:"id"`
	Reference string `json:"reference"`
	WaitsFor  string `json:"waitsFor"` // "buyer" or "bank"
}

// A wait is a Pending, and the request that began it or else the last one before it.
type wait struct {
	Pending
	party   dialect.Party
	request int
}

// Pending returns what a buyer or a bank can act on now, oldest first.
func (s *Server) Pending() []Pending {
	var pending []Pending
	for _, waiting := range s.current().waits() {
		pending = append(pending, waiting.Pending)
	}
	return pending
}

func (w *world) waits() []wait {
	w.lock()
	waits := slices.AppendSeq(slices.Collect(maps.Values(w.older.waits)), maps.Values(w.newer.waits))
	w.unlock()
	slices.SortFunc(waits, func(a, b wait) int { return cmp.Or(a.request-b.request, strings.Compare(a.ID, b.ID)) })
	return waits
}

// await is [dialect.Host.Await]. The caller holds w.mu.
func (w *world) await(who dialect.Party, id string, of dialect.Movement) {
	delete(w.older.waits, id)
	if who == dialect.Nobody {
		delete(w.newer.waits, id)
		return
	}
	waitsFor := dialect.Buyer
	if who == dialect.Bank {
		waitsFor = who
	}
	w.newer.waits[id] = wait{Pending{ID: id, Reference: of.Reference, WaitsFor: string(waitsFor)}, who, cmp.Or(of.Request, w.stats.Requests)}
}

// RotateKey gives the account of one API key another. Both work until one is
// revoked, and the log and the ledger name the account by its first key.
func (s *Server) RotateKey(oldKey, newKey string) {
	w := s.current()
	w.lock()
	defer w.unlock()
	w.accounts[newKey] = cmp.Or(w.accounts[oldKey], oldKey)
	delete(w.revoked, newKey)
}

// RevokeKey makes the server answer an API key with 401. The account and its other
// keys stay.
func (s *Server) RevokeKey(apiKey string) {
	w := s.current()
	w.lock()
	defer w.unlock()
	w.revoked[apiKey] = true
}
