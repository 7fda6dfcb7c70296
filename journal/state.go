package journal

import (
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/provider"
)

// state is where an attempt stands. Its text is stored. The first release
// knows only succeeded, declined and abandoned of these, and refuses to act on
// an order that has any other.
type state string

const (
	// The open states. An order gets no new key while an attempt is in one.
	doubt     state = "doubt"   // a request may have run, or may yet
	refused   state = "refused" // every request met the API's own refusal, which a proxy can belie
	waiting   state = "waiting" // for the buyer
	running   state = "running" // the provider or a bank is at work
	untracked state = "keyless" // it may have run without its key: only a person can settle it

	held      state = "held"
	captured  state = "captured" // a hold whose capture, a later attempt, succeeded
	succeeded state = "succeeded"
	duplicate state = "duplicate" // it succeeded for an order that was paid or cancelled
	reversed  state = "reversed"  // a hold that ended, or a refund that failed after succeeding
	declined  state = "declined"
	abandoned state = "abandoned" // it never ran and never can
	replaced  state = "replaced"  // its key went on with another request
	cancelled state = "cancelled" // no attempt, but the bar that Cancel puts after the last
)

// transitions is the whole state machine: for each state, where the provider's
// answers lead. An answer that is not listed changes nothing. A few conditions
// are added by [history.next]. The only other moves are these: a send takes
// refused to doubt before it goes out, and the end of a capture or of its hold
// ends the other.
var transitions = map[state]map[provider.State]state{
	doubt:     withVerdicts(moves{provider.Refused: refused, provider.Waiting: waiting, provider.Running: running}),
	refused:   withVerdicts(moves{provider.Waiting: waiting, provider.Running: running, provider.Failed: doubt, provider.Mismatch: doubt}),
	waiting:   withVerdicts(moves{provider.Ready: doubt, provider.Running: running}),
	running:   withVerdicts(moves{provider.Absent: doubt, provider.Ready: doubt, provider.Failed: doubt, provider.Waiting: waiting}),
	untracked: withVerdicts(moves{}),
	held:      {provider.Succeeded: succeeded, provider.Declined: reversed, provider.Dead: reversed},
	succeeded: {provider.Declined: reversed},
	duplicate: {provider.Declined: reversed},
	// Money that moved is recorded, whatever was recorded before.
	reversed:  {provider.Succeeded: succeeded},
	declined:  {provider.Succeeded: succeeded, provider.Held: held, provider.Running: running},
	abandoned: {provider.Succeeded: succeeded, provider.Held: held, provider.Running: running},
	replaced:  withVerdicts(moves{}),
}

type moves = map[provider.State]state

func withVerdicts(m moves) moves {
	m[provider.Held], m[provider.Succeeded], m[provider.Declined], m[provider.Dead] = held, succeeded, declined, abandoned
	return m
}

func (s state) oneOf(states ...state) bool { return slices.Contains(states, s) }

func (s state) open() bool   { return s.oneOf(doubt, refused, waiting, running, untracked) }
func (s state) failed() bool { return s.oneOf(declined, abandoned) }

// hasValue reports whether an attempt in this state holds a payment or a refund.
func (s state) hasValue() bool { return s.oneOf(held, captured, succeeded, duplicate, reversed) }

// isResult reports whether the shop is told when an attempt enters this state.
func (s state) isResult() bool {
	return s.oneOf(held, succeeded, duplicate, reversed, declined, abandoned, cancelled)
}

// next returns the state that an answer about a leads to.
func (h history) next(a *attempt, answer provider.State) state {
	to, listed := transitions[a.state][answer]
	switch {
	case !listed:
	case to == running && a.provider == ownContract && a.state.open():
		return doubt // there only a resend or a resolve tells more
	case to == reversed && a.state != held && a.kind != provider.Refund,
		a.state == reversed && a.kind == provider.Refund:
		// Only a refund can fail after succeeding, and then it stays failed.
	case to.oneOf(held, running) && a.state.failed() && (a.number < len(h) || a.provider == ownContract):
		// The order has gone on, and this attempt has moved no money so far.
	case to == succeeded && a.state == held && h.last(isOpen) != nil:
		// It is the capture in doubt that moved the money, and that will record it.
	default:
		return to
	}
	return a.state
}

// enter puts a, which is one of h, in a new state, with all that follows for the order.
func (h history) enter(a *attempt, to state) {
	if to == succeeded {
		to = h.classifySuccess(a)
	}
	from := a.state
	a.state, a.changedAt, a.Checks, a.Stuck = to, now(), 0, ""
	if to.isResult() {
		a.untold = strings.TrimPrefix(a.untold+","+string(to), ",")
		// A caller who was told of the refusal knows that the attempt failed.
		a.reported = a.reported && from == refused && to.failed()
		a.tellAt, a.TellFailures = a.changedAt, 0
	}
	hold, other := h.last(isHeld), h.last(isOpen)
	switch {
	case a.kind == provider.Capture && hold != nil && to.oneOf(succeeded, duplicate):
		h.enter(hold, captured)
	case a.kind == provider.Capture && hold != nil && to.failed():
		hold.Hinted = true // it may have lapsed
	case to == reversed && other != nil && other.kind == provider.Capture:
		other.failure, other.Watched = failure{Cause: "the hold ended first"}, true
		h.enter(other, abandoned)
	case to == succeeded && other != nil:
		other.Unwanted, other.Hinted = true, true
	}
}

// classifySuccess tells an order's payment from a second one, and from the
// first one seen again under another attempt.
func (h history) classifySuccess(a *attempt) state {
	switch {
	case h.recordedBeside(a):
		a.failure = failure{Cause: "another attempt of the order has recorded this payment"}
		return abandoned
	case h.last(isPaid) != nil || h.last(isCancelled) != nil:
		return duplicate
	}
	return succeeded
}

// recordedBeside reports whether another attempt has recorded the success of a's payment or refund.
func (h history) recordedBeside(a *attempt) bool {
	return h.last(func(other *attempt) bool {
		return other != a && other.state.oneOf(succeeded, duplicate) && other.sameMoney(a)
	}) != nil
}

// dropStaleFailures forgets untold failures that no longer describe the order.
func (h history) dropStaleFailures() {
	paid := h.last(isPaid) != nil
	for i := range h {
		a := &h[i]
		results := slices.DeleteFunc(a.untoldResults(), func(s state) bool {
			return s.failed() && (paid || a.number < len(h) || s != a.state)
		})
		a.setUntold(results)
	}
}
