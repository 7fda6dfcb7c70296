package simulation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// A wrong is one of the four things that must never happen.
type wrong int

const (
	doubleCharge wrong = iota
	falseOutcome
	notToldOnce
	leftForAPerson
)

var wrongNames = [...]string{
	doubleCharge:   "orders charged or refunded twice",
	falseOutcome:   "orders with a false outcome",
	notToldOnce:    "orders with a result not told exactly once",
	leftForAPerson: "orders left for a person",
}

type finding struct {
	wrong wrong
	text  string
}

func (f finding) String() string { return f.text }

// A trial is the judging of one record. It makes no allowance for any fault.
type trial struct {
	record
	findings []finding
}

func (r record) judge() []finding {
	t := trial{record: r}
	for i, m := range r.moved {
		t.judgeMovement(m, r.moved[:i])
	}
	for _, c := range r.calls {
		t.judgeCall(c)
	}
	for i, row := range r.told {
		t.judgeTold(row, r.told[:i])
	}
	for i, e := range r.entries {
		t.judgeEnd(e, r.entries[i+1:])
	}
	return t.findings
}

func (t *trial) find(w wrong, format string, args ...any) {
	t.findings = append(t.findings, finding{w, fmt.Sprintf(format, args...)})
}

// judgeMovement wants money to move once, only when asked for, and the shop to hear of it once.
func (t *trial) judgeMovement(m movement, earlier []movement) {
	for _, other := range earlier {
		if other.kind == m.kind && other.reference == m.reference && other.from < m.until && m.from < other.until {
			t.find(doubleCharge, "both %s and %s", other, m)
		}
	}
	if !t.askedFor(m, 0, nil) {
		t.find(falseOutcome, "nobody had asked for %s", m)
	}
	times := func(state journal.State) (n int) {
		for _, row := range t.told {
			if row.reference == m.reference && row.id == m.id && row.state == state {
				n++
			}
		}
		return n
	}
	switch {
	case m.kind == charge && times(journal.Paid) != 1:
		t.find(notToldOnce, "%s was told %d times", m, times(journal.Paid))
	case m.kind == refund && m.until == forever && times(journal.Refunded) != 1:
		t.find(notToldOnce, "%s was told %d times", m, times(journal.Refunded))
	case m.kind == refund && m.until != forever && (times(journal.Refunded) > 1 || times(journal.Refunded) != times(journal.Reversed)):
		// One that failed before anybody saw it succeed is told as a decline.
		t.find(notToldOnce, "%s was told %d times, and its failure %d times", m, times(journal.Refunded), times(journal.Reversed))
	}
}

// askedFor reports whether a call, other than except, asked for m in time and had not ended before since.
func (t *trial) askedFor(m movement, since time.Duration, except *call) bool {
	return slices.ContainsFunc(t.calls, func(c *call) bool {
		if c == except || c.reference != m.reference || c.from > m.from || c.until < since {
			return false
		}
		switch m.kind {
		case hold:
			return c.verb == "Authorize"
		case refund:
			return c.verb == "Refund"
		}
		return c.asked == m.amount && (c.verb == "Capture" || c.verb == "Pay" && (m.try == 0 || m.try == c.try))
	})
}

func (t *trial) judgeCall(c *call) {
	switch outcome := c.outcome(); {
	case c.verb == "Cancel" && c.err == nil:
		t.judgeCancel(c, c.until)
	case c.err == nil && c.status == "held":
		t.judgeSuccess(c, movement{kind: hold, reference: c.reference, id: c.id}, c.until)
		if c.verb != "Authorize" {
			t.find(falseOutcome, "%s, but a hold is no payment", c)
		}
	case c.err == nil:
		m := movement{kind: charge, reference: c.reference, id: c.id, amount: c.amount, currency: c.currency}
		if c.verb == "Refund" {
			m.kind = refund
		}
		t.judgeSuccess(c, m, c.until)
		if c.amount != c.asked && c.verb != "Authorize" { // a hold may since have been captured in part
			t.find(falseOutcome, "%s, but it asked for %d", c, c.asked)
		}
	case errors.Is(c.err, journal.ErrAlreadyPaid):
		if !slices.ContainsFunc(t.moved, func(m movement) bool { return m.kind != hold && m.reference == c.reference && m.from <= c.until }) {
			t.find(falseOutcome, "%s, but no money had moved", c)
		}
	case errors.Is(c.err, journal.ErrCancelled):
		t.judgeCancel(c, c.until)
	case outcome == payonce.Declined, outcome == payonce.NotExecuted:
		t.judgeFailure(c, c.reference, c.from, c.until, c.verb == "Capture", c)
	}
}

// judgeSuccess wants the ledger to have had claimed by the time that it was claimed.
func (t *trial) judgeSuccess(claim fmt.Stringer, claimed movement, at time.Duration) {
	if !slices.ContainsFunc(t.moved, func(m movement) bool {
		return m.kind == claimed.kind && m.reference == claimed.reference && m.id == claimed.id && m.from <= at &&
			m.amount == claimed.amount && m.currency == claimed.currency
	}) {
		t.find(falseOutcome, "%s, but there was no such %s", claim, claimed.kind)
	}
}

// judgeFailure judges the claim, made at some moment between from and until,
// that no money had moved and that no request so far could move any. Only a
// call that was running then, or came later, may move money afterwards.
func (t *trial) judgeFailure(claim fmt.Stringer, reference string, from, until time.Duration, mayBeHeld bool, own *call) {
	for _, m := range t.moved {
		if m.reference != reference || m.until <= until || m.kind == hold && mayBeHeld {
			continue
		}
		if m.from < from || !t.askedFor(m, from, own) {
			t.find(falseOutcome, "%s, but there is %s", claim, m)
		}
	}
}

// judgeCancel wants no charge at any time, and no hold from then on.
func (t *trial) judgeCancel(claim fmt.Stringer, at time.Duration) {
	for _, m := range t.moved {
		if m.kind != refund && m.until > at {
			t.find(falseOutcome, "%s, but there is %s", claim, m)
		}
	}
	if !slices.ContainsFunc(t.calls, func(c *call) bool { return c.verb == "Cancel" && c.from <= at }) {
		t.find(falseOutcome, "%s, but nobody had cancelled", claim)
	}
}

func (t *trial) judgeTold(row told, earlier []told) {
	for _, before := range earlier {
		switch {
		case before.reference != row.reference || before.attempt != row.attempt:
		case before.state == row.state:
			t.find(notToldOnce, "told twice that %s", row)
		case before.state == journal.Declined, before.state == journal.NotExecuted:
			t.find(falseOutcome, "told that %s, and later that it is %s", before, row.state)
		}
	}
	claimed := movement{kind: charge, reference: row.reference, id: row.id, amount: row.amount, currency: row.currency}
	switch row.state {
	case journal.Paid:
		t.judgeSuccess(row, claimed, row.at)
	case journal.Refunded:
		claimed.kind = refund
		t.judgeSuccess(row, claimed, row.at)
	case journal.Held:
		t.judgeSuccess(row, movement{kind: hold, reference: row.reference, id: row.id}, row.at)
	case journal.Cancelled:
		t.judgeCancel(row, row.at)
	case journal.Reversed:
		for _, m := range t.moved {
			if m.id == row.id && m.until > row.at {
				t.find(falseOutcome, "told that %s, but there is %s", row, m)
			}
		}
	case journal.Declined, journal.NotExecuted:
		t.judgeFailure(row, row.reference, row.at, row.at, row.kind == "capture", nil)
		for _, m := range t.moved {
			if m.key != "" && strings.HasPrefix(m.key, row.key) && m.until > row.at {
				t.find(falseOutcome, "told that %s, but its key made %s", row, m)
			}
		}
	default:
		t.find(falseOutcome, "told that %s", row)
	}
}

// judgeEnd wants every attempt to have ended, and the shop to know how each reference's last one did.
func (t *trial) judgeEnd(e journal.Entry, later []journal.Entry) {
	switch e.State {
	case journal.InDoubt, journal.Refused, journal.Pending, journal.Held:
		t.find(leftForAPerson, "%s attempt %d is still %s: %v", e.Reference, e.Attempt, e.State, e.Err)
		return
	}
	last := !slices.ContainsFunc(later, func(l journal.Entry) bool { return l.Reference == e.Reference })
	known := slices.ContainsFunc(t.told, func(row told) bool {
		return row.reference == e.Reference && (row.attempt == e.Attempt && row.state == e.State || row.state == journal.Paid || row.state == journal.Refunded && row.attempt != e.Attempt)
	})
	if (last || e.State == journal.Reversed) && !known {
		t.find(notToldOnce, "never told that %s attempt %d is %s", e.Reference, e.Attempt, e.State)
	}
}
