package engine

import (
	"errors"
	"time"
)

// silence is how long an attempt may go unanswered before something is done about it.
const silence = 2 * time.Second

var (
	errAnsweredByLookup = errors.New("no reply came, so the lookup was asked instead")
	errNeverArrived     = errors.New("no reply came, and the request seems lost on its way")
)

// watcher asks the lookup beside a silent attempt, and ends the attempt if the
// answer makes it pointless. It runs on a goroutine of its own, so it holds
// copies of what it needs and never touches the call.
type watcher[T any] struct {
	attempt  *exchange
	lookup   func() Step[T] // nil for a step that is only Quick
	subject  Subject
	doubt    bool
	mayCut   bool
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
	if l.step.Lookup == nil && (!l.step.Quick || !l.mayCutShort()) {
		return nil
	}
	w := &watcher[T]{
		attempt: x, lookup: l.step.Lookup, subject: c.subject, doubt: c.Doubt, mayCut: l.mayCutShort(),
		lastSend: c.lastSend, deadline: c.deadline, done: make(chan struct{}),
	}
	w.timer = time.AfterFunc(min(silence, time.Until(c.lastSend)), func() {
		defer close(w.done)
		defer func() { w.panicked = recover() }()
		w.answer = w.askWhileSilent()
	})
	return w
}

// stop returns the answer that ended the attempt, if any. The exchange must have ended.
func (w *watcher[T]) stop() *Answer[T] {
	if w == nil || w.timer.Stop() {
		return nil
	}
	if <-w.done; w.panicked != nil {
		panic(w.panicked)
	}
	return w.answer
}

func (w *watcher[T]) askWhileSilent() *Answer[T] {
	x := w.attempt
	for {
		// While a first request waits for a connection there is nothing to ask
		// about, and a lookup would only add to the queue.
		if w.doubt || !x.connecting() {
			answer := w.ask()
			switch m := answer.Meaning; {
			case m.Answered():
				x.cancel(errAnsweredByLookup)
				return answer
			case m == Absent && w.mayCut && time.Until(w.lastSend) > silence:
				x.cancel(errNeverArrived) // the key makes a resend safe
				return nil
			case m == Refused:
				return nil // the server has no lookup, or none for us
			}
		}
		left := time.Until(w.lastSend)
		if left <= 0 {
			return nil
		}
		select {
		case <-x.ctx.Done():
			return nil
		case <-time.After(min(silence/2, left)):
		}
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
