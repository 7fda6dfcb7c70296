package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// dialect is how a call understands its server.
type dialect interface {
	// read gives a reply to the call's own request its meaning.
	read(*reply)
	// secrets lists what must stay out of errors and logs.
	secrets() []string
}

// call is one run of the loop that the Client and the Transport share. It sends
// one request until there is a verdict or no point in going on, and keeps the
// doubt that decides the outcome.
type call struct {
	*engine
	dialect
	ctx      context.Context
	req      *http.Request
	gate     *gate
	intent   Intent
	body     []byte  // nil for a request that cannot move money
	lookups  lookups // nil if the server has none
	download bool
	// doubt is whether any request under the key may have run. Reads start with it.
	doubt bool

	deadline time.Time
	lastSend time.Time // leaves time before the deadline for a reply, or for a last lookup
	schedule *schedule
	rounds   int
	attempts int
	wait     time.Duration

	last            *reply // the reply that says most so far
	sent            *reply // the reply to this round's request, if it sent one
	stop            error  // why the call ended, where last does not say
	mayHaveExecuted bool
	paymentID       string
	lookupFirst     bool // the key may be sent again only if the lookup does not know it
	lookedUp        bool // no request has been sent since the last lookup
}

// run makes the call, and returns nil if it succeeded. c.last is its last word either way.
func (c *call) run(req *http.Request) *Error {
	now := time.Now()
	c.req, c.last, c.deadline = req, &noReply, now.Add(c.policy.MaxElapsed)
	if d, ok := c.ctx.Deadline(); ok && d.Before(c.deadline) {
		c.deadline = d
	}
	c.lastSend = c.deadline.Add(-min(c.deadline.Sub(now)/10, 500*time.Millisecond))

	// The library runs the loop and sleeps. It gets a blank request and blank
	// replies, so that its http.Client cannot follow a redirect, drain a stalled
	// body or close the pool, and the result comes from c.
	loop := retryablehttp.Client{
		HTTPClient: &http.Client{Transport: c},
		RetryMax:   math.MaxInt,
		CheckRetry: func(context.Context, *http.Response, error) (bool, error) { return c.decide(), nil },
		Backoff:    func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return c.wait },
	}
	_, _ = loop.Do(&retryablehttp.Request{Request: blankRequest.WithContext(c.ctx)})

	if c.doubt && !c.last.meaning.final() && !c.lookedUp {
		c.adopt(c.lookup(c.ctx))
	}
	return c.result()
}

// These are never written to.
var (
	noReply      = reply{meaning: MeansRefused}
	blankRequest = http.Request{URL: &url.URL{}, Header: http.Header{}}
)

// RoundTrip plays one round of the loop.
func (c *call) RoundTrip(*http.Request) (*http.Response, error) {
	c.sent = nil
	if c.stop = c.admit(); c.stop == nil {
		c.rounds++
		if c.safeToSend() {
			c.send()
		}
	}
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

func (c *call) admit() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := c.gate.wait(c.ctx, c.lastSend, c.rounds > 0); err != nil {
		return c.outOfTime(err)
	}
	if !time.Now().Before(c.deadline) {
		return c.outOfTime(errors.New("no time left to send"))
	}
	return nil
}

// expired reports whether the server may have run the key and forgotten it.
func (c *call) expired() bool {
	return c.body != nil && c.doubt && c.intent.nearExpiry(c.retention)
}

// safeToSend asks the lookup where the key alone no longer prevents a second charge.
func (c *call) safeToSend() bool {
	if !c.lookupFirst && !c.expired() {
		return true
	}
	answer := c.lookup(c.ctx)
	if answer.keyUnknown {
		c.lookupFirst = false
		return true
	}
	c.last = answer
	return false
}

func (c *call) send() {
	x := c.newExchange(c.ctx)
	x.download = c.download
	c.attempts++
	c.lookedUp = false

	watch := c.watch(x)
	r := x.do(c.req, c.body, c.attemptTimeout(), c.read)
	answer := watch.stop()
	if c.doubt || x.resent() {
		r.afterDoubt()
	}
	c.sent, c.last = r, r
	if r.meaning.addsDoubt() || x.resent() {
		c.doubt, c.mayHaveExecuted = true, c.body != nil
	}
	c.paymentID = cmp.Or(r.paymentID, c.paymentID)
	if answer != nil && !r.meaning.final() {
		c.last = answer
	}
	if c.ctx.Err() == nil { // a caller that gave up says nothing about the server
		c.gate.observe(c.last.meaning, c.attempts == 1)
	}

	// A 5xx may be the start of a charge, and only the lookup can rule that out.
	if c.last.resendIfKeyUnknown {
		answer := c.lookup(c.ctx)
		c.adopt(answer)
		if answer.keyUnknown {
			r.meaning = MeansRetry
		} else if answer.meaning == MeansProcessing {
			r.meaning, c.lookupFirst = MeansProcessing, true
		}
	}
}

// attemptTimeout keeps a provider's long timeout from letting one lost reply
// use up a caller's shorter deadline, with no time left to ask again.
func (c *call) attemptTimeout() time.Duration {
	left := time.Until(c.lastSend)
	if c.providersTimeout && c.body != nil && c.mayCutShort() &&
		c.policy.AttemptTimeout > left && left > defaultAttemptTimeout {
		return max(left/3, defaultAttemptTimeout)
	}
	return c.timeout()
}

// mayCutShort reports whether this attempt may be ended early for a resend. Only
// the first may: later ones get their full time, in case the way is merely slow.
func (c *call) mayCutShort() bool { return c.attempts == 1 && c.policy.MaxAttempts != 1 }

func (c *call) timeout() time.Duration { return min(c.policy.AttemptTimeout, time.Until(c.deadline)) }

// adopt takes a lookup's answer if it says more than the replies did.
func (c *call) adopt(answer *reply) {
	if answer.meaning.final() || answer.meaning == MeansPending {
		c.last = answer
	}
}

// decide reports whether to play another round, after c.wait.
func (c *call) decide() bool {
	c.wait = 0
	if c.stop == nil && c.last.meaning.resend() && c.ctx.Err() == nil && c.rounds != c.policy.MaxAttempts {
		if c.schedule == nil {
			c.schedule = c.policy.newSchedule()
		}
		floor, _ := retryAfter(c.last.header())
		wait, left := c.schedule.next(c.last.meaning, floor), time.Until(c.lastSend)
		if wait < left {
			c.wait = wait
		} else {
			c.stop = c.outOfTime(fmt.Errorf("no time left to wait %v and try again", wait.Round(time.Millisecond)))
		}
	}
	if c.sent != nil {
		c.report(c.sent)
	}
	return c.wait > 0
}

// outOfTime adds the caller's deadline as a cause when that is the time that ran out.
func (c *call) outOfTime(err error) error {
	if d, ok := c.ctx.Deadline(); ok && d.Equal(c.deadline) && c.ctx.Err() == nil {
		return fmt.Errorf("%w: %w", err, context.DeadlineExceeded)
	}
	return err
}

func (c *call) report(r *reply) {
	if c.onAttempt == nil && c.logger == nil {
		return
	}
	a := Attempt{
		Number: c.attempts, Key: c.intent.key, StatusCode: r.status(), Wait: c.wait,
		Err: redactError(r.err, c.secrets()), RequestID: c.requestID(r),
	}
	if c.logger != nil {
		level := slog.LevelDebug
		if a.Wait > 0 {
			level = slog.LevelInfo
		}
		c.logger.LogAttrs(c.ctx, level, "payonce attempt",
			slog.Int("attempt", a.Number), slog.String("key", a.Key), slog.Int("status", a.StatusCode),
			slog.Any("error", a.Err), slog.Duration("wait", a.Wait), slog.String("request_id", a.RequestID))
	}
	if c.onAttempt != nil {
		c.onAttempt(c.ctx, a)
	}
}

func (c *call) requestID(r *reply) string {
	h := r.header()
	return redact(cmp.Or(h.Get("Request-Id"), h.Get("X-Request-Id")), c.secrets())
}

// result applies the one outcome rule: a verdict, else Unknown if in doubt, else NotExecuted.
func (c *call) result() *Error {
	r := c.last
	outcome := r.meaning.verdict()
	if outcome == Succeeded {
		return nil
	}
	secrets := c.secrets()
	e := &Error{
		Outcome: outcome, Intent: c.intent, Attempts: c.attempts,
		StatusCode: r.status(), RequestID: c.requestID(r),
		Code: redactCode(r.code, secrets), Message: redact(r.message, secrets),
		PaymentID: redact(cmp.Or(r.paymentID, c.paymentID), secrets),
	}
	if outcome != Unknown {
		return e
	}
	if !c.doubt {
		e.Outcome = NotExecuted
	}
	e.MayHaveExecuted, e.Err = c.mayHaveExecuted, c.cause()
	return e
}

// cause explains a call that ended without a verdict.
func (c *call) cause() error {
	var err error
	add := func(cause error) {
		if err == nil {
			err = cause
		} else if cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	switch m := c.last.meaning; {
	case m == MeansKeyReused:
		return ErrKeyReused
	case c.sent == nil && c.expired() && m != MeansPending && m != MeansProcessing:
		add(fmt.Errorf("%w: it was made %v ago, %s is %v, and no lookup could tell what became of it",
			ErrKeyExpired, time.Since(c.intent.CreatedAt()).Round(time.Second), c.retentionSetting, c.retention))
	}
	add(c.stop)
	failure := redactError(c.last.err, c.secrets())
	if errors.Is(c.last.err, errTimeout) && !time.Now().Before(c.deadline) {
		failure = c.outOfTime(failure)
	}
	add(failure)
	add(c.ctx.Err())
	return err
}

// warn logs a write that ended in doubt, with all that is needed to follow it up.
func (c *call) warn(e *Error) {
	if c.logger != nil && c.body != nil && e.Outcome == Unknown {
		c.logger.LogAttrs(c.ctx, slog.LevelWarn, "payonce outcome unknown",
			slog.String("intent", c.intent.String()), slog.String("error", e.Error()))
	}
}
