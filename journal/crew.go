package journal

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// crew runs a bounded number of jobs, and never two for one attempt.
type crew struct {
	running sync.WaitGroup
	slots   chan struct{}
	// missed, if set, rings when a job ends during which its attempt came up again.
	missed *alarm

	mu   sync.Mutex
	busy map[job]bool // true once the attempt has come up again
}

type job struct {
	order
	number int
}

func newCrew(width int) *crew { return &crew{slots: make(chan struct{}, width), busy: map[job]bool{}} }

// start waits for a free worker, unless ctx ends first.
func (c *crew) start(ctx context.Context, o order, number int, f func()) {
	key := job{o, number}
	c.mu.Lock()
	_, busy := c.busy[key]
	c.busy[key] = busy
	c.mu.Unlock()
	if busy {
		return
	}
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return
	}
	c.running.Go(func() {
		defer func() { <-c.slots }()
		f()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.busy[key] && c.missed != nil {
			c.missed.ringBefore(now() + 1)
		}
		delete(c.busy, key)
	})
}

// alarm wakes Run early when this process plans something sooner than Run has.
type alarm struct {
	at   atomic.Int64 // when Run wakes anyway
	bell chan struct{}
}

func newAlarm() *alarm { return &alarm{bell: make(chan struct{}, 1)} }

// ringBefore makes Run plan again if t is set and comes before its next pass.
func (a *alarm) ringBefore(t int64) {
	if t != 0 && t < a.at.Load() {
		select {
		case a.bell <- struct{}{}:
		default:
		}
	}
}

func (a *alarm) sleepUntil(ctx context.Context, t int64) {
	a.at.Store(t)
	select {
	case <-time.After(time.Until(time.UnixMilli(t))):
	case <-a.bell:
	case <-ctx.Done():
	}
}
