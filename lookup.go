package payonce

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"
)

// silence is how long an attempt may go unanswered before the lookup is asked beside it.
const silence = 2 * time.Second

var (
	errAnsweredByLookup = errors.New("no reply came, so the lookup was asked instead")
	errNeverArrived     = errors.New("no reply came, and the lookup has not seen the request")
)

// lookups is the read-only way to ask a server what became of a call's key.
type lookups interface {
	lookupRequest() *http.Request
	readAnswer(*reply)
}

// lookup asks once, within the call's time.
func (c *call) lookup(ctx context.Context) *reply {
	if c.lookups == nil || ctx.Err() != nil || !time.Now().Before(c.deadline) {
		return &noReply
	}
	answer := c.newExchange(ctx).do(c.lookups.lookupRequest(), nil, c.timeout(), c.lookups.readAnswer)
	c.lookedUp = true
	if answer.status() == http.StatusNotFound && answer.meaning == MeansRefused {
		c.lookups = nil // the server has none
	}
	if c.logger != nil {
		c.logger.LogAttrs(ctx, slog.LevelDebug, "payonce lookup",
			slog.String("key", c.intent.key), slog.Int("status", answer.status()))
	}
	return answer
}

// watcher asks the lookup beside a silent attempt, and ends the attempt if the
// answer makes it pointless. The call is the watcher's until stop returns.
type watcher struct {
	timer  *time.Timer
	done   chan struct{}
	answer *reply
	// panicked is raised again on the caller's goroutine, where it can be recovered.
	panicked any
}

// watch starts to watch x. It returns nil, which can be stopped too, if there is no lookup.
func (c *call) watch(x *exchange) *watcher {
	if c.lookups == nil {
		return nil
	}
	w := &watcher{done: make(chan struct{})}
	w.timer = time.AfterFunc(min(silence, time.Until(c.lastSend)), func() {
		defer close(w.done)
		defer func() { w.panicked = recover() }()
		w.answer = c.askWhileSilent(x)
	})
	return w
}

// stop returns the final answer that the lookup gave, if any. The exchange must have ended.
func (w *watcher) stop() *reply {
	if w == nil || w.timer.Stop() {
		return nil
	}
	if <-w.done; w.panicked != nil {
		panic(w.panicked)
	}
	return w.answer
}

func (c *call) askWhileSilent(x *exchange) *reply {
	defer func() { c.lookedUp = false }() // the attempt ran on after these lookups
	for c.lookups != nil {
		answer := &noReply
		if c.doubt || !x.connecting() { // else there is nothing to ask about, and a lookup would add to the queue
			answer = c.lookup(x.ctx)
		}
		left := time.Until(c.lastSend)
		switch {
		case answer.meaning.final():
			x.cancel(errAnsweredByLookup)
			return answer
		case answer.keyUnknown && c.mayCutShort() && left > silence:
			// The request seems lost on its way, and the key makes a resend safe.
			x.cancel(errNeverArrived)
			return nil
		case left <= 0:
			return nil
		}
		select {
		case <-x.ctx.Done():
			return nil
		case <-time.After(min(silence/2, left)):
		}
	}
	return nil
}
