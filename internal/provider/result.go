package provider

import (
	"time"

	"github.com/payonce/payonce/internal/engine"
)

// CodeKeyUnknown is the code of a lookup that found nothing run.
const CodeKeyUnknown = "key_unknown"

// MaxHandle bounds the bytes of a [Result.Handle].
const MaxHandle = 400

// State is what is known of an intent.
type State int

// Only Succeeded, Held, Declined and Dead are verdicts. In every other state money may yet move.
const (
	// Unsure means that nothing was learnt.
	Unsure State = iota
	// Refused means that a Send that was [Request.Clean] met only the API's own
	// refusals, or never left the machine. The key is not dead: a proxy may have
	// delivered a request that was seen refused. Drivers return Unsure, and
	// [Client] tells the two apart.
	Refused
	// Absent means that the provider has no trace of the intent. A request may still arrive.
	Absent
	// Ready means that the provider has the payment and nothing has run it. A
	// request on its way could, for as long as the payment exists.
	Ready
	// Waiting means that the buyer has something to do, which Result.Action says.
	Waiting
	// Failed means that a try was declined, and that whoever holds the payment's
	// secret can try again until it is blocked.
	Failed
	// Running means that the provider or a bank is at work. Nothing can block it.
	Running
	// Mismatch means that the key or the provider's id belongs to another order, amount or currency.
	Mismatch
	// Held means that the money is reserved until it is captured, voided or lapses.
	Held
	// Succeeded means that money moved. A payment stays so when it is refunded.
	Succeeded
	// Declined means that it was tried and refused, and that nobody can pay it any more.
	Declined
	// Dead means that it never moved money and never can. A hold that was voided or has lapsed is Dead.
	Dead
)

var stateNames = [...]string{"unsure", "refused", "absent", "ready", "waiting", "failed", "running",
	"mismatch", "held", "succeeded", "declined", "dead"}

func (s State) String() string { return stateNames[s] }

// Pending reports whether s is a whole answer in which the payment waits for somebody.
func (s State) Pending() bool { return s == Waiting || s == Failed || s == Running }

// telling reports whether s shows what became of a request.
func (s State) telling() bool { return s != Unsure && s != Refused && s != Absent && s != Ready }

// Meaning returns what a whole reply that shows s means to the engine.
func (s State) Meaning() engine.Meaning {
	switch s {
	case Succeeded, Held:
		return engine.Succeeded
	case Declined:
		return engine.Declined
	case Dead:
		return engine.NotExecuted
	case Mismatch:
		return engine.KeyReused
	case Waiting, Failed, Running:
		return engine.Pending
	case Absent, Ready:
		return engine.Absent
	}
	return engine.Doubt
}

// Result is what a driver found out.
type Result struct {
	State State
	// Handle is all that the driver needs, beside the key, to find the intent
	// again. Its form is the driver's own, holds no secret, fits MaxHandle,
	// and is stored: every later release must read it. A driver sets it
	// whenever it knows it, in any state. Empty keeps the request's.
	Handle string
	// Kind, if set, corrects the request's: a bare intent that was taken for a payment's may prove to be a hold's.
	Kind Kind
	Record
	// Action is set with Waiting and Failed where the buyer can act.
	Action *Action

	// StatusCode, Code, Message and RequestID come from the reply that says most.
	StatusCode               int
	Code, Message, RequestID string
	// Err is the cause where no reply tells it.
	Err error

	// Retriable goes with Dead, when the intent was ended by a refusal, a
	// server's failure or its own age, and not by anybody's wish. The same
	// request may well succeed under a new intent.
	Retriable bool
	// Brief goes with Running, when the provider should be done within moments. A read then waits.
	Brief bool
	// Shared says that the payment was found under an id that all the attempts of
	// an order have, and may be another one's.
	Shared bool
	// Found goes with Mismatch, for a payment that the caller chose and that is not
	// marked as another order's. It is that payment's state, and Record describes it.
	Found State
	// Futile says that the provider has answered the write, that a read showed
	// nothing run, and that a resend under the key would get the same answer.
	Futile bool
	// ServerFailed says that a request that moves money got a 500, after which
	// a provider may complete or undo it later.
	ServerFailed bool
}

// Record is a payment or a refund as the provider shows it.
type Record struct {
	// PaymentID is the id that reads, captures, voids and refunds take.
	PaymentID string
	// RefundID is set for a refund.
	RefundID string
	// Amount is in ISO 4217 minor units: what moved once money has, and otherwise what is asked for.
	Amount int64
	// Currency is in upper case.
	Currency string
	// Reference is empty if the provider does not show it.
	Reference string
	Metadata  map[string]string
	CreatedAt time.Time
	// Replayed says that an earlier request made it.
	Replayed bool
}

// Action has the fields of payonce.Action.
type Action struct {
	ClientSecret, URL string
	Bank, Account     string
	Due               time.Time
}

// Event is what a webhook is about. It is only a hint of what to read, and any field may be empty.
type Event struct {
	// PaymentID is as in [Record]. An event about a refund gives the payment refunded.
	PaymentID string
	RefundID  string
	// Key is the intent's key, and Reference the order's.
	Key, Reference string
}
