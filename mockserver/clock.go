package mockserver

import (
	"context"
	"sync"
	"time"
)

// clock is the real or virtual time, plus however far a test has advanced it.
type clock struct {
	mu       sync.Mutex
	realBase time.Time     // when it was last advanced
	base     time.Time     // what it then showed
	advanced chan struct{} // closed and replaced by each advance
}

func newClock() *clock {
	now := time.Now()
	return &clock{realBase: now, base: now, advanced: make(chan struct{})}
}

func (c *clock) read() (now time.Time, advanced <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.base.Add(time.Since(c.realBase)), c.advanced
}

func (c *clock) now() time.Time {
	now, _ := c.read()
	return now
}

func (c *clock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.base, c.realBase = c.base.Add(now.Sub(c.realBase)).Add(max(d, 0)), now
	close(c.advanced)
	c.advanced = make(chan struct{})
}

// sleepUntil returns when the clock shows end, or ctx is done.
func (c *clock) sleepUntil(ctx context.Context, end time.Time) {
	for ctx.Err() == nil {
		now, advanced := c.read()
		if !now.Before(end) {
			return
		}
		select {
		case <-time.After(end.Sub(now)):
		case <-advanced:
		case <-ctx.Done():
		}
	}
}
