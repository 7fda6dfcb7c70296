package dialect

import "time"

// A Host is the server, as a dialect sees it. Its methods are for use while the
// server is running the dialect's code.
type Host interface {
	// Now returns the time on the server's clock.
	Now() time.Time
	// At runs f when the clock shows t, before any later request or act. While f
	// runs, Now returns t.
	At(t time.Time, f func())
	// NextID returns 1, then 2, and so on.
	NextID() int

	// Charge writes to the ledger that a buyer's money moved: not that it is held,
	// pending or being debited.
	Charge(m Movement)
	// Refund writes that money went back.
	Refund(m Movement)
	// Reverse takes the charge or refund with this ID out of the ledger, after which
	// doing it again is no violation.
	Reverse(id string)

	// Await notes who must act next on a payment or a refund. Tests list these, and
	// Explore acts on them. Call it with [Nobody] when the wait is over.
	Await(who Party, id string, of Movement)
	// Emit sends a webhook to the account's endpoints. It calls event at once, and
	// only if there are any.
	Emit(account string, event func() Event)

	// Inquire returns what became of one of an account's keys, even after it expired.
	// With block, a key that has moved no money and is not running never may.
	Inquire(account string, key Key, block bool) KeyState
	// HasUpstream reports whether another server answers in the dialect's place.
	HasUpstream() bool
	// OnForget calls f whenever the server's memory is full. [Table] uses it.
	OnForget(f func())
}

// A Movement is a charge or a refund.
type Movement struct {
	Origin
	ID        string
	PaymentID string // for a refund, the ID of its charge in the ledger
	Amount    int64  // in ISO 4217 minor units
	Currency  string
	Method    string
	Reference string // two charges with the same one are a violation
}

// A Party is someone whom a payment or a refund waits for.
type Party string

// The parties.
const (
	Nobody Party = ""
	Buyer  Party = "buyer"
	Bank   Party = "bank"
	// InvitedBuyer is a buyer who can act only if the shop has passed on a secret or
	// a link. Explore leaves such a payment alone unless the checkout says so.
	InvitedBuyer Party = "invited buyer"
)

// A KeyState is what became of a key.
type KeyState struct {
	Running   bool
	Abandoned bool  // it was blocked before it was executed
	Result    Reply // what its work answered, whatever the client got; zero if none ran
}

// A Table is a map that forgets its oldest entries when the server's memory is
// full, as the keys and the ledger do. A dialect keeps all its objects in tables.
type Table[K comparable, V any] struct{ older, newer map[K]V }

// NewTable returns an empty table.
func NewTable[K comparable, V any](h Host) *Table[K, V] {
	t := new(Table[K, V])
	h.OnForget(func() { t.older, t.newer = t.newer, nil })
	return t
}

// Get returns the value of key, or the zero value.
func (t *Table[K, V]) Get(key K) V {
	if value, ok := t.newer[key]; ok {
		return value
	}
	return t.older[key]
}

// Put sets the value of key, and makes it one of the newest.
func (t *Table[K, V]) Put(key K, value V) {
	if t.newer == nil {
		t.newer = map[K]V{}
	}
	t.newer[key] = value
}

// Delete removes key.
func (t *Table[K, V]) Delete(key K) {
	delete(t.older, key)
	delete(t.newer, key)
}
