package engine

// state is all that decides what a step does after a reply.
type state struct {
	last Meaning
	// doubt is whether a request under the key may have run.
	doubt bool
	// lookup is whether the server can be asked about the key, and has not been since the last send.
	lookup bool
	// spent is whether the step may send no more: its attempts, time or context have ended.
	spent bool
	// lastTry marks a lookup that is made on the way out, and does not wait for a failing server.
	lastTry bool
}

type move int

const (
	stop move = iota
	// resend waits, and sends the same request again.
	resend
	// askThenResend asks the lookup, and resends only if it answers Absent.
	askThenResend
	// askThenStop asks the lookup before giving up.
	askThenStop
)

func (s state) next() move {
	switch {
	case s.last.Answered() && s.last != Pending: // a pending reply may be a stale replay
		return stop
	case !s.spent && (s.last == Processing || s.last.failing() && !s.lastTry):
		return resend
	case !s.spent && s.last == Broken && s.lookup:
		return askThenResend
	case s.doubt && s.lookup:
		return askThenStop
	}
	return stop
}
