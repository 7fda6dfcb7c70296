package engine

import (
	"context"
	"errors"
	"time"

	"github.com/payonce/payonce/internal/pace"
)

const (
	// longestGap separates the lookups beside one attempt.
	longestGap = time.Second
	// timeToResend must be left for an attempt to be cut short.
	timeToResend = 2 * time.Second
	// quickCuts is how many attempts of a Quick step may be cut short.
	quickCuts = 3
)

var (
	errAnsweredByLookup = errors.New("no reply came, so the lookup was asked instead")
	errNeverArrived     = errors.New("no reply came, and the request seems lost on its way")
)

// watcher asks the lookup once an attempt's reply is late by the server's own
// recent latency, and ends the attempt if the answer makes it pointless. It runs
// on a goroutine of its own, so it copies what it needs and never touches the call.
type watcher[T any] struct {
	attempt  *exchange
	lookup   func() Step[T] // nil for a step that is only Quick
	subject  Subject
	doubt    bool
	resend   bool
	mayCut   bool
	patience time.Duration
	latency  *pace.Latency
	budget   *pace.Budget
	started  time.Time
	lastSend time.Time
	deadline time.Time

	timer  *time.Timer
	done   chan struct{}
	answer *Answer[T]
	// panicked is raised again on the caller's goroutine, where it can be recovered.
	panicked any
}

// watch starts to watch x. If nothing could be done about silence it returns nil, which can be stopped too.
func (l *loop[T]) watch(x *exchange) *watcher[T] {
	c := l.call
	latency := l.endpoint.latency(l.step.Quick)
	patience, mayCut := latency.Patience(), l.mayCutShort()
	if l.step.Lookup == nil {
		if !l.step.Quick || l.attempts > quickCuts || l.attempts == c.engine.Policy.MaxAttempts {
			return nil
		}
		// Each attempt gets four times as long as the last, in case the server is merely slow.
		patience, mayCut = patience<<(2*(l.attempts-1)), true
	}
	w := &watcher[T]{
		attempt: x, lookup: l.step.Lookup, subject: c.subject, doubt: c.Doubt, resend: l.attempts > 1, mayCut: mayCut,
		patience: patience, latency: latency, budget: &l.endpoint.budget,
		started: time.Now(), lastSend: c.lastSend, deadline: c.deadline, done: make(chan struct{}),
	}
	w.timer = time.AfterFunc(min(w.patience, time.Until(c.lastSend)), func() {
		defer close(w.done)
		defer func() { w.panicked = recover() }()
		w.answer = w.askWhileSilent()
	})
	return w
}

// stop returns the answer that ended the attempt, if any. The exchange must have ended.
func (w *watcher[T]) stop() *Answer[T] {
	if w == nil {
		return nil
	}
	// A resend may be answered from the server's store, so only a slow one shows
	// the latency. Without it, every first attempt to a slow server might be cut short.
	endedByItself := errors.Is(context.Cause(w.attempt.ctx), context.Canceled)
	if took := time.Since(w.started); w.resend && endedByItself && took > w.latency.Patience() {
		w.latency.Add(took)
	}
	if w.timer.Stop() {
		return nil
	}
	if <-w.done; w.panicked != nil {
		panic(w.panicked)
	}
	return w.answer
}

// askWhileSilent asks at growing intervals for as long as the budget allows.
// The question just before the call's time ends is asked whatever the budget.
func (w *watcher[T]) askWhileSilent() *Answer[T] {
	x, gap := w.attempt, w.patience
	// One Absent may only mean that the lookup overtook the request.
	lostIfAbsent := gap >= pace.FirstPatience
	for {
		// While a first request waits for a connection there is nothing to ask
		// about, and a lookup would only add to the queue.
		if (w.doubt || !x.connecting()) && (time.Until(w.lastSend) <= 0 || w.budget.Spend()) {
			answer := w.ask()
			switch m := answer.Meaning; {
			case m.Answered():
				x.cancel(errAnsweredByLookup)
				return answer
			case m == Absent && (lostIfAbsent || w.lookup == nil) && w.mayCut && time.Until(w.lastSend) > timeToResend:
				x.cancel(errNeverArrived) // the key makes a resend safe
				return nil
			case m == Refused:
				return nil // the server has no lookup, or none for us
			}
			lostIfAbsent = answer.Meaning == Absent
		}
		left := time.Until(w.lastSend)
		if left <= 0 {
			return nil
		}
		select {
		case <-x.ctx.Done():
			return nil
		case <-time.After(min(gap, longestGap, left)):
		}
		gap = min(2*gap, longestGap)
	}
}

func (w *watcher[T]) ask() *Answer[T] {
	if w.lookup == nil {
		return &Answer[T]{Reply: Reply{Meaning: Absent}}
	}
	e, step := w.attempt.engine, w.lookup()
	timeout := min(e.Policy.AttemptTimeout, time.Until(w.deadline))
	answer := send(e.newExchange(w.attempt.ctx), step.Request, step, timeout, Evidence{Doubt: true})
	e.logLookup(w.attempt.ctx, w.subject, &answer.Reply)
	return answer
}
