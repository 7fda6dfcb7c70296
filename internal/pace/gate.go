// Package pace decides when a request may go to a server that is failing,
// limiting its rate, or slow. It sends nothing and knows no provider.
//
// Pacing only ever delays a request or spares an optional one, so no outcome depends on it.
package pace

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// outageAfter is how many calls in a row must fail their first attempt.
	// Counting calls rather than attempts keeps one bad request from closing the gate.
	outageAfter = 8

	firstProbeGap, longestProbeGap = 25 * time.Millisecond, 250 * time.Millisecond
	// releaseGap is how often the calls in flight grow by one after an outage.
	releaseGap = 5 * time.Millisecond
	// swampedAfter is how late a reply must be to show that an outage's backlog is piling up in the server.
	swampedAfter = time.Second
)

var (
	errOutage  = errors.New("the server has been failing for all calls, and did not recover in time")
	errLimited = errors.New("the server limits the rate of requests, and this one's turn did not come in time")
)

// Reply is what an attempt shows of the server's health.
type Reply int

const (
	// Healthy is any reply from a server that is doing its work, a decline too.
	Healthy Reply = iota
	// Throttled is a 429.
	Throttled
	// Failed is an error of the server or the network that may pass.
	Failed
)

// Request is one request's place at a gate, over all its attempts.
type Request struct {
	// Bulk makes it yield to other requests under a rate limit.
	Bulk bool
	// Started says that its call has already sent something. It goes ahead of new calls.
	Started bool

	attempts  int
	throttled bool      // by an earlier attempt
	sent      time.Time // when the latest attempt was let through
	probe     bool      // whether that was during an outage
	paced     bool      // or at a learnt rate
}

// Gate paces the requests to one endpoint. It is safe for concurrent use, and
// its zero value is ready. It holds requests in one queue, for two reasons.
//
// In an outage it is closed, and lets one request through now and then as a
// probe. The first healthy reply opens it. Each healthy reply then releases one
// request, so that the server sets the pace, and the clock releases a few more,
// so that the pace rises. If replies then come late, the server is swamped: the
// pace stops rising and new calls join the queue, where no attempt can time out.
//
// Under a rate limit it spaces requests out, at a rate learnt from the 429s.
type Gate struct {
	mu    sync.Mutex
	queue queue
	timer *time.Timer // runs release while requests are held

	failures int           // calls whose first attempt failed since the last healthy reply
	next     time.Time     // when the next probe, or the next of an outage's backlog, is due
	probeGap time.Duration // between that probe and the one after
	backlog  bool          // an outage has left requests in the queue
	swamped  bool          // and the latest healthy reply was late
	usual    Latency       // of healthy replies at other times

	limit limit
}

func (g *Gate) closed() bool { return g.failures >= outageAfter }

// Wait returns nil when r may be sent, or why it could not be by the time given.
func (g *Gate) Wait(ctx context.Context, r *Request, until time.Time) error {
	g.mu.Lock()
	if now := time.Now(); !g.closed() && !g.swamped && !g.limit.holds(now, r) {
		g.pass(r, now)
		g.mu.Unlock()
		return nil
	}
	w := g.queue.join(r)
	g.release()
	g.mu.Unlock()

	select {
	case <-w.turn:
		return ctx.Err()
	case <-ctx.Done():
	case <-time.After(time.Until(until)):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	w.leave()
	g.release()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case g.closed(), !g.limit.holds(time.Now(), r):
		return errOutage
	}
	return errLimited
}

// Observe notes how the attempt went that Wait last let through for r.
func (g *Gate) Observe(r *Request, reply Reply) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, wasClosed := time.Now(), g.closed()
	if reply == Throttled {
		g.limit.throttled(now, r)
		r.throttled = true
	} else {
		g.limit.accepted(now, r, g.queue.first(anyone) != nil)
	}
	if reply == Healthy {
		g.failures = 0
		if took := now.Sub(r.sent); g.backlog {
			g.swamped = took > g.usual.Patience()+swampedAfter
		} else {
			g.usual.Add(took)
		}
		if w := g.firstUnlimited(now); w != nil {
			g.admit(w, now)
		}
	} else if r.attempts == 1 && !wasClosed {
		g.failures++
	}
	if g.closed() != wasClosed {
		g.next, g.probeGap, g.backlog = now, firstProbeGap, true
		g.release()
	}
}

// firstUnlimited returns the next request that only an outage has held, or nil.
func (g *Gate) firstUnlimited(now time.Time) *waiter {
	return g.queue.first(func(r *Request) bool { return !g.limit.holds(now, r) })
}

func (g *Gate) pass(r *Request, now time.Time) {
	r.attempts++
	r.sent, r.probe = now, g.closed()
	g.limit.send(now, r)
}

func (g *Gate) admit(w *waiter, now time.Time) {
	w.leave()
	g.pass(w.Request, now)
	close(w.turn)
}

// upNext returns the request that goes next, if any, and when.
func (g *Gate) upNext(now time.Time) (w *waiter, due time.Time) {
	if g.closed() {
		// The newest call probes: if only some requests fail, it is the likeliest to be healthy.
		return g.queue.newest(), g.next
	}
	if w = g.firstUnlimited(now); w != nil {
		return w, g.next
	}
	if w = g.queue.first(anyone); w != nil {
		due = g.limit.due(w.Bulk)
	}
	return w, due
}

// release lets through the requests that are due, and sets the timer for the rest. g.mu is held.
func (g *Gate) release() {
	if g.timer != nil {
		g.timer.Stop()
	}
	now := time.Now()
	for w, due := g.upNext(now); w != nil; w, due = g.upNext(now) {
		if now.Before(due) {
			g.timer = time.AfterFunc(due.Sub(now), func() {
				g.mu.Lock()
				defer g.mu.Unlock()
				g.release()
			})
			return
		}
		switch g.admit(w, now); {
		case g.closed():
			g.next, g.probeGap = now.Add(g.probeGap), min(2*g.probeGap, longestProbeGap)
		case g.swamped:
			g.next = now.Add(longestProbeGap)
		default:
			g.next = now.Add(releaseGap)
		}
	}
	g.backlog, g.swamped = g.closed(), false
}
