package engine

import (
	"container/list"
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
)

var errHeldBack = errors.New("the server has been failing for all calls, and did not recover in time")

// gate makes the calls to one endpoint sit out an outage together. While it is
// closed it lets one call through now and then as a probe. The first healthy
// reply opens it. Each healthy reply then releases one call, so that the server
// sets the pace, and the clock releases a few more, so that the pace rises.
type gate struct {
	mu       sync.Mutex
	failures int           // calls whose first attempt failed since the last healthy reply
	held     list.List     // of chan struct{}: resends, then first attempts from oldest to newest
	next     time.Time     // when the next call may be let through
	probeGap time.Duration // between that call and the one after, while closed
	timer    *time.Timer   // runs release while calls are held
}

func (g *gate) closed() bool { return g.failures >= outageAfter }

// wait returns nil when the call may send, or why it could not by the time given.
func (g *gate) wait(ctx context.Context, until time.Time, resend bool) error {
	g.mu.Lock()
	if !g.closed() {
		g.mu.Unlock()
		return nil
	}
	turn := make(chan struct{})
	push := g.held.PushBack
	if resend {
		push = g.held.PushFront
	}
	place := push(turn)
	g.release()
	g.mu.Unlock()

	var err error
	select {
	case <-turn:
		return ctx.Err()
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Until(until)):
		err = errHeldBack
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held.Remove(place)
	g.release()
	return err
}

// observe notes how an attempt went.
func (g *gate) observe(m Meaning, firstAttempt bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	wasClosed := g.closed()
	if !m.failing() {
		if g.failures = 0; g.held.Len() > 0 {
			g.admit(g.held.Front())
		}
	} else if firstAttempt && !wasClosed {
		g.failures++
	}
	if g.closed() != wasClosed {
		g.next, g.probeGap = time.Now(), firstProbeGap
		g.release()
	}
}

func (g *gate) admit(place *list.Element) { close(g.held.Remove(place).(chan struct{})) }

// release lets a call through if one is due, and sets the timer for the rest. g.mu is held.
func (g *gate) release() {
	now := time.Now()
	switch {
	case g.held.Len() == 0 || now.Before(g.next):
	case g.closed():
		// The newest call probes: if only some requests fail, it is the likeliest to be healthy.
		g.admit(g.held.Back())
		g.next, g.probeGap = now.Add(g.probeGap), min(2*g.probeGap, longestProbeGap)
	default:
		g.admit(g.held.Front())
		g.next = now.Add(releaseGap)
	}
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.held.Len() > 0 {
		g.timer = time.AfterFunc(g.next.Sub(now), func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.release()
		})
	}
}
