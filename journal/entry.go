package journal

import (
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// State is where an attempt or an order stands.
type State string

// The states. [OnSettled] gets all but InDoubt, Refused, Pending and Captured.
const (
	// InDoubt means that money may have moved. It is also the state while a call is running.
	InDoubt State = "in doubt"
	// Refused means that every request met a refusal, such as a 401 or a 429.
	// Its key is kept until the provider says that it is dead.
	Refused State = "refused"
	// Pending means that the attempt waits for the buyer or a bank.
	Pending State = "pending"
	// Held means that the money is reserved until it is captured, voided or lapses.
	Held State = "held"
	// Captured is a hold whose capture succeeded. The capture is the attempt that is Paid.
	Captured State = "captured"
	// Paid is an order's one payment, or a registered operation's success. Ship on this alone.
	Paid State = "paid"
	// Refunded is a refund that succeeded.
	Refunded State = "refunded"
	// Duplicate means that money moved for an order that was already paid or
	// cancelled, or in another amount than was asked for. Do not ship it: refund it.
	Duplicate State = "duplicate"
	// Reversed means that a hold was voided or lapsed, or that a refund failed after it had succeeded.
	Reversed State = "reversed"
	// Declined means that the provider tried and was refused.
	Declined State = "declined"
	// NotExecuted means that the attempt never ran and never can.
	NotExecuted State = "not executed"
	// Cancelled is the entry that [Journal.Cancel] adds.
	Cancelled State = "cancelled"
)

var publicStates = map[state]State{
	doubt: InDoubt, untracked: InDoubt, refused: Refused, waiting: Pending, running: Pending,
	held: Held, captured: Captured, succeeded: Paid, duplicate: Duplicate, reversed: Reversed,
	declined: Declined, abandoned: NotExecuted, replaced: NotExecuted, cancelled: Cancelled,
}

func (a *attempt) publicState() State {
	s, known := publicStates[a.state]
	switch {
	case !known:
		return InDoubt
	case s == Paid && a.operation == Refunds:
		return Refunded
	}
	return s
}

// Entry is one attempt of one order. It holds no secret and no payment method.
type Entry struct {
	Operation string // Payments, Refunds, or the name of a registered operation
	Reference string
	Attempt   int    // from 1
	Kind      string // "pay", "hold", "capture", "refund" or "cancel"
	Terms     string // what the order is for, as in "50000 KRW"
	// Amount is in minor units. It is 0 for a cancel, and for a registered
	// operation with references of its own.
	Amount   int64
	Currency string
	Intent   payonce.Intent // its key, and when it was first sent

	State State
	// Outcome is Succeeded for Paid and Refunded alone.
	Outcome payonce.Outcome
	// Result is a *payonce.Payment, a *payonce.Refund, or the Result of a
	// registered operation. It is set for Paid, Refunded, Held, Captured,
	// Duplicate and Reversed.
	Result any
	// Err is set unless the outcome is Succeeded: a *payonce.Error with what the provider said.
	Err error

	// Via is the name given to [Journal.Via], or that of a registered operation.
	Via string
	// Provider is "stripe", "toss", "portone", "paypal", or "payonce" for our own
	// contract. Account is the provider's id of the account, where it gives one.
	Provider, Account   string
	PaymentID, RefundID string

	// ChangedAt is when the attempt entered its state.
	CreatedAt, ChangedAt time.Time
	// Next says in plain words what happens next, if anything, and NextAt when.
	// NextAt is zero if that is up to a person.
	Next   string
	NextAt time.Time
	// SettledBy and Reason are set by an operator's action in the console.
	SettledBy, Reason string
}

// entry leaves Result nil if it cannot be read, and then says why.
func (b *books) entry(a attempt) (e Entry, err error) {
	e = Entry{
		Operation: a.operation, Reference: a.reference, Attempt: a.number, Kind: string(a.kind), Terms: a.terms,
		Amount: a.amount, Currency: a.currency, Intent: a.intent, State: a.publicState(), Outcome: a.outcome(),
		Via: a.via, Provider: a.provider, Account: a.account, PaymentID: a.paymentID, RefundID: a.refundID,
		CreatedAt: time.UnixMilli(a.createdAt), ChangedAt: time.UnixMilli(a.changedAt),
		SettledBy: a.settledBy, Reason: a.reason,
	}
	var nextAt int64
	if e.Next, nextAt = b.next(&a); nextAt != 0 {
		e.NextAt = time.UnixMilli(nextAt)
	}
	if a.state != succeeded {
		e.Err = a.err()
	}
	if a.state.hasValue() {
		if e.Result, err = b.decodeValue(&a); err != nil {
			e.Result = nil
		}
	}
	return e, err
}

// entryAs returns the entry for one of a's results, which may be older than its state.
func (b *books) entryAs(a attempt, result state) (Entry, error) {
	if a.state != result {
		a.state, a.dueAt = result, 0
	}
	a.untold = ""
	return b.entry(a)
}

// next says what is planned for a, and when.
func (b *books) next(a *attempt) (string, int64) {
	at := max(a.dueAt, now())
	switch v := b.plan(a, at, a.finishes(at)); {
	case a.state == untracked:
		return "A person must settle it, since it may have been sent without its key.", 0
	case a.leased():
		return "A call is working on it.", a.leaseUntil
	case hasUntold(a) && (!a.reported || b.hookSince > 0 && !b.predatesHook(a)):
		return "The shop is told of the result.", a.tellAt
	case a.dueAt == 0:
		return "", 0
	case a.Stuck != "":
		return "It may need a person, since " + a.Stuck + ". It is tried again.", a.dueAt
	case v == send:
		return "The request is sent again under the same key.", a.dueAt
	case v != look:
		return "It is blocked at the provider, unless it has gone through.", a.dueAt
	case a.state == waiting:
		return "The provider is read again. If the buyer has not acted by " +
			time.UnixMilli(b.challengeEnd(a)).UTC().Format("2 January 15:04 MST") + ", it is cancelled.", a.dueAt
	case a.state == held:
		return "The provider is read again, in case the hold has lapsed.", a.dueAt
	case a.kind == provider.Refund && a.state.hasValue():
		return "The provider is read again, in case the refund has failed.", a.dueAt
	}
	return "The provider is read again.", a.dueAt
}
