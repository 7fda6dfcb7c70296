package journal

import (
	"math/rand/v2"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

const (
	day = 24 * time.Hour
	// finishFor is how long a payment in doubt is sent again before it is abandoned.
	finishFor = 5 * time.Minute
	// watchFor is how long a provider may still change its mind.
	watchFor = 31 * day
	// maxBlindChecks bounds the reads of a settled attempt that learn nothing in a row.
	maxBlindChecks = 16

	// A webhook makes the journal read an attempt at once, but only so often.
	hintInterval = 2 * time.Second
	hintBurst    = 5
)

// rereads are the ages at which a result that may not be the last word is read again.
var rereads = []time.Duration{time.Hour, day, 3 * day, 8 * day, 16 * day, watchFor}

// backoff returns when a round that follows this many others is due.
func backoff(first, limit time.Duration, rounds int) int64 {
	wait := min(first<<min(rounds, 20), limit)
	return after(now(), wait-rand.N(wait/8))
}

// schedule sets when the provider is next asked about a. answered is false if
// it has just been asked in vain.
func (b *books) schedule(a *attempt, answered bool) {
	if answered && !a.state.open() {
		a.Checks = 0
	}
	a.dueAt = b.nextCheck(a, answered)
	if a.dueAt != 0 {
		a.dueAt = max(a.dueAt, a.leaseUntil)
	}
}

func (b *books) nextCheck(a *attempt, answered bool) int64 {
	// sooner brings a check forward to a deadline that is still ahead.
	sooner := func(due, deadline int64) int64 {
		if deadline > now() {
			return min(due, deadline)
		}
		return due
	}
	switch {
	case !a.readable():
		return 0
	case a.Hinted:
		return a.hintDue()
	case a.state == doubt && a.Checks == 0:
		return now()
	case a.state == doubt:
		return sooner(sooner(backoff(2*time.Second, time.Hour, a.Checks-1), after(a.changedAt, finishFor)), a.absentAt())
	case a.state == refused && now() > after(a.changedAt, watchFor):
		return 0
	case a.state == refused:
		return sooner(backoff(15*time.Second, day, a.Checks), a.absentAt())
	case a.state == waiting:
		return sooner(backoff(15*time.Second, time.Hour, a.Checks), b.challengeEnd(a))
	case a.state == running:
		return backoff(15*time.Second, time.Hour, a.Checks)
	case !answered && a.Checks < maxBlindChecks:
		return backoff(30*time.Second, day, a.Checks)
	case a.state == held:
		return sooner(after(now(), day), after(a.changedAt, time.Hour))
	case a.state.failed() && a.Watched, a.state.hasValue() && a.provider != ownContract:
		for _, age := range rereads {
			if due := after(a.changedAt, age); due > now() && a.state != reversed {
				return due
			}
		}
	}
	return 0
}

// readable reports whether asking the provider can change a.
func (a *attempt) readable() bool {
	switch a.state {
	case untracked, captured, cancelled, replaced:
		return false
	case succeeded, duplicate:
		return a.kind == provider.Refund
	case reversed:
		return a.kind != provider.Refund
	}
	return a.state.open() || a.provider != ""
}

// hintDue returns when the news that a webhook announced may be read.
func (a *attempt) hintDue() int64 { return max(now(), after(a.HeardAt, -hintBurst*hintInterval)) }

// challengeEnd returns when the buyer's time for a waiting attempt is over.
func (b *books) challengeEnd(a *attempt) int64 {
	return max(after(a.changedAt, b.challengeTimeout), a.ActBy)
}

// plan returns what is to be done, at a time, about an attempt that nobody is
// working on. finish is whether one in doubt is still wanted.
func (b *books) plan(a *attempt, at int64, finish bool) verb {
	switch {
	case a.state.open() && a.Unwanted, a.state == waiting && at >= b.challengeEnd(a):
		return end
	case a.state == doubt && finish && !a.Futile:
		return send
	case a.state.oneOf(doubt, refused):
		return block
	case a.state.open() && a.provider == "":
		return send // a registered operation has no other way to look
	}
	return look
}

// finishes is the default for whether an attempt in doubt is sent again at a time.
func (a *attempt) finishes(at int64) bool {
	return a.kind == provider.Refund || a.kind == provider.Capture || at < after(a.changedAt, finishFor)
}
