package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/payonce/payonce/internal/pace"
)

// Step is one request, which is safe to send any number of times, and the way
// to read its replies into a T.
type Step[T any] struct {
	// Request has no body. The engine takes it over.
	Request *http.Request
	// Body is nil for a request without one.
	Body []byte
	// Moves says that the request can move money, so that a lost reply leaves the call in doubt.
	Moves bool
	// Endpoint names the requests to this host that share an outage and a rate limit. Reads leave it empty.
	Endpoint string
	// Read gives a reply its meaning, and may fill in its Code, Message, PaymentID
	// and Err. It also gets a reply whose body was lost, with Err set. It may
	// run on another goroutine, so it must change nothing else.
	Read func(*Reply) (Meaning, T)

	// Lookup, if set, builds the read that tells what became of this request. It
	// is asked beside a silent attempt, after a Broken reply, before an expired
	// key is sent, and before giving up in doubt. An answer takes the reply's
	// place if its meaning is [Meaning.Answered].
	Lookup func() Step[T]
	// Expired, if set, returns an error once the server may have forgotten the
	// key. While in doubt, the request is then sent only if the lookup answers Absent.
	Expired func() error
	// Quick says that the server answers this request at once, so that a first
	// attempt that is silent is taken for lost and sent again.
	Quick bool
	// Download lets a successful reply stream past the timeout and the size limit.
	Download bool
}

// Answer is the reply with which a step ended, and what Read made of it. If
// nothing was sent, its meaning is Refused and [Call.Cause] says why.
type Answer[T any] struct {
	Reply
	Value T
}

// Do runs one step of c.
func Do[T any](c *Call, step Step[T]) *Answer[T] {
	return (&loop[T]{call: c, step: step, aside: c.aside}).run()
}

// loop is one run of a step. go-retryablehttp repeats the request, rewinds its
// body and sleeps. The loop is its RoundTripper, which hides the pool from the
// library and reads each reply within the attempt's time, and its CheckRetry.
type loop[T any] struct {
	call           *Call
	step           Step[T]
	aside, lastTry bool

	endpoint  *endpoint
	place     pace.Request // at the endpoint's gate
	attempts  int
	schedule  *schedule
	wait      time.Duration
	last      *Answer[T] // the reply that says most so far
	sent      *Reply     // the reply to the latest attempt
	paymentID string
	asked     bool  // the lookup has been asked since the latest attempt
	stop      error // why no more was sent, where last does not say
}

var errAnswered = errors.New("the lookup answered")

func (l *loop[T]) run() *Answer[T] {
	l.endpoint = l.call.engine.endpoint(l.step.Request.URL.Host, l.step.Endpoint)
	l.place = pace.Request{Bulk: isBulk(l.call.ctx), Started: l.call.Attempts > 0}
	if l.admit() == nil {
		req := &retryablehttp.Request{Request: l.step.Request.WithContext(l.call.ctx)}
		if l.step.Body != nil {
			_ = req.SetBody(l.step.Body) // it fails only on a type that it does not know
			if req.TransferEncoding = nil; len(l.step.Body) == 0 {
				declareEmpty(req.Request)
			}
		}
		client := retryablehttp.Client{
			HTTPClient:   &http.Client{Transport: l, CheckRedirect: neverFollow},
			RetryMax:     math.MaxInt,
			CheckRetry:   l.checkRetry,
			Backoff:      func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return l.wait },
			PrepareRetry: func(*http.Request) error { return l.admit() },
		}
		// The result comes from l: the library drops the last reply when the context ends.
		_, _ = client.Do(req)
	}
	if l.last == nil {
		l.last = &Answer[T]{Reply: Reply{Meaning: Refused}}
	}
	if l.state(true).next() == askThenStop {
		l.ask(l.last.Meaning != Rejected) // a refusal that nobody has vouched for is worth waiting out a failing lookup
	}
	l.last.stop, l.last.PaymentID = l.stop, cmp.Or(l.last.PaymentID, l.paymentID)
	return l.last
}

func neverFollow(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func (l *loop[T]) state(spent bool) state {
	return state{
		last: l.last.Meaning, doubt: l.call.Doubt, lookup: l.step.Lookup != nil && !l.asked,
		spent: spent, lastTry: l.lastTry,
	}
}

// admit returns nil once the request may be sent.
func (l *loop[T]) admit() error {
	c := l.call
	if l.stop = c.ctx.Err(); l.stop != nil {
		return l.stop
	}
	if !l.aside {
		if err := l.endpoint.gate.Wait(c.ctx, &l.place, c.lastSend); err != nil {
			l.stop = c.outOfTime(err)
			return l.stop
		}
	}
	if c.Doubt && l.step.Expired != nil {
		if expired := l.step.Expired(); expired != nil {
			switch m := l.ask(false); {
			case m.Answered() || m == Processing:
				return errAnswered
			case m != Absent:
				l.stop = expired
				return expired
			}
		}
	}
	if !time.Now().Before(c.deadline) {
		l.stop = c.outOfTime(errors.New("no time left to send"))
	}
	return l.stop
}

// ask runs the lookup, and takes its answer if that says more than the replies did.
func (l *loop[T]) ask(lastTry bool) Meaning {
	l.asked = true
	if l.step.Lookup == nil {
		return Refused
	}
	answer := (&loop[T]{call: l.call, step: l.step.Lookup(), aside: true, lastTry: lastTry}).run()
	if answer.Meaning.Answered() || l.last == nil && answer.Meaning != Absent {
		l.last = answer
	}
	return answer.Meaning
}

// RoundTrip makes one attempt.
func (l *loop[T]) RoundTrip(req *http.Request) (*http.Response, error) {
	c := l.call
	l.attempts++
	l.asked = false
	if !l.aside {
		c.Attempts++
	}

	x := c.engine.newExchange(c.ctx)
	watch := l.watch(x)
	answer := send(x, req, l.step, l.attemptTimeout(), c.Evidence)
	found := watch.stop()

	l.last, l.sent = answer, &answer.Reply
	l.paymentID = cmp.Or(answer.PaymentID, l.paymentID)
	l.note(l.sent)
	if found != nil && !answer.Meaning.Answered() {
		l.last = found
	}
	if !l.aside && c.ctx.Err() == nil { // a caller that gave up says nothing about the server
		l.endpoint.gate.Observe(&l.place, l.last.health())
	}
	if watch != nil && l.attempts == 1 { // a resend may be answered from the server's store
		if l.endpoint.budget.Earn(); answer.Meaning.Answered() {
			l.endpoint.latency(l.step.Quick).Add(answer.took)
		}
	}
	if answer.response == nil {
		return nil, answer.Err
	}
	return answer.Response(), nil
}

// note adds a reply to the call's evidence.
func (l *loop[T]) note(r *Reply) {
	e := &l.call.Evidence
	if l.step.Moves {
		e.Left, e.Rejected = e.Left || !r.unsent, r.Meaning == Rejected
		e.Ran = e.Ran || r.Meaning.addsDoubt() || r.resent
		e.TurnedAway = e.TurnedAway || r.TurnedAway()
	} else if r.Meaning == Processing && e.Left {
		e.Ran, e.SeenRunning = true, true
	}
	e.Doubt = e.Doubt || e.Ran
}

// checkRetry decides whether another attempt follows, after l.wait.
func (l *loop[T]) checkRetry(context.Context, *http.Response, error) (bool, error) {
	c := l.call
	l.wait = 0
	if l.sent == nil { // http.Client found the request malformed
		l.stop = errors.New("the request cannot be sent")
		return false, nil
	}
	move := l.state(c.ctx.Err() != nil || l.attempts == c.engine.Policy.MaxAttempts).next()
	if move == resend || move == askThenResend && l.ask(false) == Absent {
		l.plan()
	}
	if l.aside {
		c.engine.logLookup(c.ctx, c.subject, l.sent)
	} else {
		c.report(l.sent, l.wait)
	}
	return l.wait > 0, nil
}

// plan sets the wait before the next attempt, if it fits the time left.
func (l *loop[T]) plan() {
	if l.schedule == nil {
		l.schedule = l.call.engine.Policy.newSchedule()
	}
	floor, _ := RetryAfter(l.last.Header())
	if wait := l.schedule.next(l.last.Meaning, floor); wait < time.Until(l.call.lastSend) {
		l.wait = wait
	} else {
		l.stop = l.call.outOfTime(fmt.Errorf("no time left to wait %v and try again", wait.Round(time.Millisecond)))
	}
}

// attemptTimeout keeps a provider's long timeout from letting one lost reply
// use up a caller's shorter deadline, with no time left to ask again.
func (l *loop[T]) attemptTimeout() time.Duration {
	e, left := l.call.engine, time.Until(l.call.lastSend)
	if e.AdvisedTimeout && l.step.Moves && l.mayCutShort() && e.Policy.AttemptTimeout > left && left > DefaultAttemptTimeout {
		return max(left/3, DefaultAttemptTimeout)
	}
	return l.call.timeout()
}

// mayCutShort reports whether this attempt may be ended early for a resend. Only
// the first may: later ones get their full time, in case the way is merely slow.
func (l *loop[T]) mayCutShort() bool { return l.attempts == 1 && l.call.engine.Policy.MaxAttempts != 1 }
