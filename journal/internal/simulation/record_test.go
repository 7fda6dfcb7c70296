package simulation

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// A record is all that the judge knows of an order and its refunds. Times count from the world's beginning.
type record struct {
	moved   []movement      // what happened, by the mock
	calls   []*call         // what the shop asked, and what it got back
	told    []told          // the shop's own table
	entries []journal.Entry // the journal at the end
}

const forever = time.Duration(math.MaxInt64)

type kind string

const (
	charge kind = "charge"
	hold   kind = "hold"
	refund kind = "refund"
)

// A movement is money that was charged, held or refunded.
type movement struct {
	kind               kind
	reference, id, key string
	try                int // 0 if the ledger does not show it
	amount             int64
	currency           string
	// until is when a hold ended or a refund failed.
	from, until time.Duration
}

func (m movement) String() string {
	text := fmt.Sprintf("%s %s for %s", m.kind, m.id, m.reference)
	if m.kind != hold {
		text += fmt.Sprintf(" of %d %s", m.amount, m.currency)
	}
	if m.try != 0 {
		text += fmt.Sprintf(" by try %d", m.try)
	}
	if text += " at " + clock(m.from); m.until != forever {
		text += " until " + clock(m.until)
	}
	return text
}

// A call is one Pay, Authorize, Capture, Refund or Cancel.
type call struct {
	verb, reference string
	try             int // 0 unless it is a Pay or an Authorize
	method          string
	asked           int64
	account         *account
	from, until     time.Duration

	err                  error // errDead if nobody heard the answer
	id, currency, status string
	amount               int64
}

func (c *call) outcome() payonce.Outcome { return payonce.OutcomeOf(c.err) }

// gist names the answer.
func (c *call) gist() string {
	for _, known := range []struct {
		err  error
		name string
	}{
		{errDead, "crashed"}, {journal.ErrCancelled, "cancelled"}, {journal.ErrAlreadyPaid, "already paid"},
		{journal.ErrUnsettled, "unsettled"}, {payonce.ErrPending, "pending"},
	} {
		if errors.Is(c.err, known.err) {
			return known.name
		}
	}
	return c.outcome().String()
}

// request shows a call without its answer.
type request struct{ *call }

func (r request) String() string {
	if r.try != 0 {
		return fmt.Sprintf("%s(try %d: %s at %s)", r.verb, r.try, r.method, r.account.name)
	}
	return fmt.Sprintf("%s(%s, %d)", r.verb, r.reference, r.asked)
}

func (c *call) String() string {
	if c.err != nil {
		return fmt.Sprintf("%s = %s: %v", request{c}, c.gist(), c.err)
	}
	return fmt.Sprintf("%s = nil %s %s %d %s", request{c}, c.id, c.status, c.amount, c.currency)
}

// told is a row that OnSettled committed.
type told struct {
	reference, kind   string
	attempt           int
	state             journal.State
	key, id, currency string
	amount            int64
	at                time.Duration
}

func (t told) String() string {
	return fmt.Sprintf("%s attempt %d (%s) is %s %s", t.reference, t.attempt, t.kind, t.state, t.id)
}
