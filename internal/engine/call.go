package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Subject names a call in logs and attempts.
type Subject struct{ Operation, Reference, Key string }

// Evidence is what a call's requests have shown so far. It is about the steps that move money.
type Evidence struct {
	// Doubt is whether any request under the key may have run, in this call or
	// an earlier one. Only a verdict outweighs it.
	Doubt bool
	// Ran is whether one of this call's own may have.
	Ran bool
	// Left is whether one of them left this machine.
	Left bool
	// Rejected is whether the last of them met a refusal that the API does not define.
	Rejected bool
	// SeenRunning is whether a later read found the server at work on one of them.
	SeenRunning bool
	// TurnedAway says that a request that moves money met a refusal which may be
	// about one copy of it, while another is on its way and no read shows it yet.
	TurnedAway bool
}

// Call is one call by the user: one or more steps that share a deadline and
// the evidence. It stays on the caller's goroutine.
type Call struct {
	Evidence
	// Attempts counts the requests tried, apart from those made aside.
	Attempts int

	engine  *Engine
	ctx     context.Context
	subject Subject
	secrets []string
	aside   bool

	deadline time.Time
	lastSend time.Time // leaves time before the deadline for a reply, or for a last lookup
}

// NewCall starts the clock of a call. doubt is whether an earlier call may have
// used the key, and secrets must stay out of its errors and logs.
func (e *Engine) NewCall(ctx context.Context, subject Subject, doubt bool, secrets ...string) *Call {
	now := time.Now()
	c := &Call{engine: e, ctx: ctx, subject: subject, secrets: secrets, deadline: now.Add(e.Policy.MaxElapsed)}
	if d, ok := ctx.Deadline(); ok && d.Before(c.deadline) {
		c.deadline = d
	}
	c.Doubt = doubt
	c.lastSend = c.deadline.Add(-min(c.deadline.Sub(now)/10, 500*time.Millisecond))
	return c
}

// Context returns the caller's context.
func (c *Call) Context() context.Context { return c.ctx }

// Deadline returns the time by which the call ends.
func (c *Call) Deadline() time.Time { return c.deadline }

// Hide keeps one more secret out of the call's errors and logs.
func (c *Call) Hide(secret string) { c.secrets = append(c.secrets, secret) }

// StepAside marks the call's remaining steps as a check on what it has sent.
// They are not counted or reported as attempts, and do not queue behind other calls.
func (c *Call) StepAside() { c.aside = true }

// Over reports whether the call's time or context has ended.
func (c *Call) Over() bool { return c.ctx.Err() != nil || !time.Now().Before(c.deadline) }

func (c *Call) timeout() time.Duration {
	return min(c.engine.Policy.AttemptTimeout, time.Until(c.deadline))
}

// outOfTime adds the caller's deadline as a cause when that is the time that ran out.
func (c *Call) outOfTime(err error) error {
	if d, ok := c.ctx.Deadline(); ok && d.Equal(c.deadline) && c.ctx.Err() == nil {
		return fmt.Errorf("%w: %w", err, context.DeadlineExceeded)
	}
	return err
}

// Cause explains a step that ended with r and without a verdict. It is nil if the reply says it all.
func (c *Call) Cause(r *Reply) error {
	failure := c.RedactError(r.Err)
	if errors.Is(r.Err, errTimeout) && !time.Now().Before(c.deadline) {
		failure = c.outOfTime(failure)
	}
	var err error
	for _, cause := range []error{r.stop, failure, c.ctx.Err()} {
		if err == nil {
			err = cause
		} else if cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	return err
}

func (c *Call) report(r *Reply, wait time.Duration) {
	e := c.engine
	if e.OnAttempt == nil && e.Logger == nil {
		return
	}
	a := Attempt{
		Operation: c.subject.Operation, Reference: c.subject.Reference, Key: c.subject.Key,
		Number: c.Attempts, StatusCode: r.Status(), Err: c.RedactError(r.Err),
		Duration: r.took, Wait: wait, RequestID: c.Redact(r.RequestID()),
	}
	level := slog.LevelDebug
	if wait > 0 {
		level = slog.LevelInfo
	}
	e.log(c.ctx, level, "payonce attempt", c.subject,
		slog.Int("attempt", a.Number), slog.Int("status", a.StatusCode), slog.Any("error", a.Err),
		slog.Duration("duration", a.Duration), slog.Duration("wait", wait), slog.String("request_id", a.RequestID))
	if e.OnAttempt != nil {
		e.OnAttempt(c.ctx, a)
	}
}

// Warn logs a write that ended in doubt, with all that is needed to follow it up.
func (c *Call) Warn(intent string, err error) {
	if c.engine.Logger != nil {
		c.engine.log(c.ctx, slog.LevelWarn, "payonce outcome unknown", c.subject,
			slog.String("intent", intent), slog.String("error", err.Error()))
	}
}

func (e *Engine) logLookup(ctx context.Context, s Subject, r *Reply) {
	e.log(ctx, slog.LevelDebug, "payonce lookup", s, slog.Int("status", r.Status()), slog.Duration("duration", r.took))
}

func (e *Engine) log(ctx context.Context, level slog.Level, message string, s Subject, attrs ...slog.Attr) {
	if e.Logger != nil && e.Logger.Enabled(ctx, level) {
		e.Logger.LogAttrs(ctx, level, message, append([]slog.Attr{
			slog.String("operation", s.Operation), slog.String("reference", s.Reference), slog.String("key", s.Key),
		}, attrs...)...)
	}
}
