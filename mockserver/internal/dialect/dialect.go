// Package dialect is the seam between the mock server and the APIs that it speaks.
//
// The server owns the network, faults, clock, idempotency keys, ledger and webhook
// delivery. A dialect, in a folder below this one, owns one API's routes, objects
// and words. The server runs a dialect's code under one lock, so a dialect needs
// none of its own and must never block.
package dialect

import (
	"errors"
	"net/http"
	"net/url"
	"time"
)

// A Dialect is one API, with the state of all its accounts. The server makes a new
// one at each reset.
type Dialect interface {
	// Route says what a request asks for, when it arrives. It changes nothing, since
	// the request may yet be dropped, delayed or replayed.
	Route(c *Call) Route
	// Refuse puts a refusal by the server itself into the API's words. Status and
	// code are those of the project's own contract; code is empty if there is none.
	Refuse(c *Call, status int, code, message string) Reply
	// Act does what a buyer or a bank does outside the API. Only [BuyerApproves]
	// returns an id. An act that fails changes nothing.
	Act(a Act) (id string, err error)
	// Sign returns the headers that prove a webhook sent at a given time, or an error
	// if the secret is malformed or the API has no webhooks.
	Sign(secret string, e Event, at time.Time) (http.Header, error)
}

// A Call is one request.
type Call struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte

	// Origin is set once Route has returned, so only Run and Refuse can use it.
	Origin
}

// An Origin names the request that began something. An object that can move money
// later keeps it for the ledger.
type Origin struct {
	Account string // the first API key of the account, whichever key was sent
	Key     string // the idempotency key, if any
	Request int    // its number in the log
}

// A Kind says what a request can do, and so which faults can hit it.
type Kind int

// The kinds. Faults aimed at lookups hit the first, and other faults the rest.
const (
	Lookup  Kind = iota // a read, or a write that is no part of a payment, such as for a token
	Step                // a part of a payment that moves no money: create, hold, void
	Payment             // may charge; without a key it is a violation
	Refund              // may refund; without a key it is a violation
)

// A Route is what a request asks for.
type Route struct {
	Kind Kind
	// APIKey is whose request it is. If it is empty or revoked the answer is 401.
	APIKey string
	// Key is the zero value unless the request is to run once for its key.
	Key Key
	// AboutKey is the key that a lookup asks about, for the log.
	AboutKey string
	// Order is what the request says of the money. The log shows its Reference and
	// Explore reads a refund's PaymentID; the rest serves an upstream's ledger.
	Order Movement
	// Holds says that a Payment only asks for a hold, whatever an upstream answers.
	Holds bool
	// Takes is how long the work lasts, during which repeats of its key are refused.
	Takes time.Duration

	// Reject, if it has a status, is the answer. The key is left unused.
	Reject Reply
	// Run does the work. Nil means that there is no such route.
	Run func() Reply
	// Local makes the dialect answer even if the server has an upstream.
	Local bool
}

// A Key is an idempotency key and the rules that it is kept by. A repeat gets the
// stored reply, or the refusal [Processing] while the first request runs.
type Key struct {
	Value     string
	Scope     string        // within the account, such as a path
	Retention time.Duration // unless a test sets another; zero means 24 hours
	OnChange  OnChange
	// Mark, if set, adds headers to a reply that was stored or replayed.
	Mark func(h http.Header, replayed bool)
}

// OnChange is what becomes of a repeat with another path, query or body.
type OnChange int

// The ways to treat a changed repeat.
const (
	Replay        OnChange = iota // it gets the stored reply
	ReplayAndFlag                 // the same, and it is a violation
	RefuseAndFlag                 // it gets the refusal [KeyReused], and is a violation
)

// An Event is a webhook.
type Event struct {
	ID   string
	Body []byte
}

// A Verb is something that a buyer or a bank does.
type Verb int

// The verbs.
const (
	// BuyerApproves goes through the provider's checkout for a new order, which the
	// shop has yet to confirm or capture.
	BuyerApproves Verb = iota
	// BuyerPays does all that ID waits for from the buyer: passes a challenge, enters
	// Method in a payment form, approves an order, or makes a deposit.
	BuyerPays
	// BuyerFails fails a challenge.
	BuyerFails
	// BankSettles completes a debit or a refund that is pending.
	BankSettles
	// BankFails fails one, or takes back a refund or a deposit that had succeeded.
	BankFails
)

// An Act is a verb and what it is done to.
type Act struct {
	Verb   Verb
	ID     string // of a payment or a refund, in any account
	Method string // may be empty

	// These are the new order of BuyerApproves.
	Account   string
	Reference string
	Amount    int64  // in ISO 4217 minor units
	Currency  string // in upper case
	Hold      bool
}

// ErrNoSuchObject is the error of an act on an id that the dialect does not know.
var ErrNoSuchObject = errors.New("there is no such payment or refund")
