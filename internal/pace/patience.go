package pace

import (
	"sync"
	"time"
)

const (
	// FirstPatience is how long a reply may take before anything is known of the server.
	FirstPatience = 2 * time.Second
	// minPatience keeps the jitter of a fast network from passing for a lost reply.
	minPatience = 100 * time.Millisecond
)

// Latency follows how long one kind of request takes, as TCP follows a round
// trip. It is safe for concurrent use, and its zero value is ready.
type Latency struct {
	mu              sync.Mutex
	known           bool
	mean, deviation time.Duration
}

// Add notes how long the server took to do the work. A refusal is no such sample.
func (l *Latency) Add(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known {
		l.known, l.mean, l.deviation = true, took, took/2
	}
	l.deviation += ((took - l.mean).Abs() - l.deviation) / 16
	l.mean += (took - l.mean) / 16
}

// Patience returns how long to wait for a reply before taking it to be late.
func (l *Latency) Patience() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known {
		return FirstPatience
	}
	return max(l.mean*3/2+4*l.deviation, minPatience)
}

// A Budget pays for one optional request for each callsPerToken calls, and one
// a second so that a quiet client has some too. It saves up to maxTokens.
const callsPerToken, maxTokens = 14, 20

// Budget limits the requests that only hasten an answer, so that they cannot
// overload a server that has paused. It is safe for concurrent use, and its
// zero value is full.
type Budget struct {
	mu    sync.Mutex
	spent float64 // as of at
	at    time.Time
}

// Earn notes a call.
func (b *Budget) Earn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(b.spent-1.0/callsPerToken, 0)
}

// Spend reports whether one optional request may be sent, and counts it if so.
func (b *Budget) Spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.spent, b.at = max(b.spent-now.Sub(b.at).Seconds(), 0), now
	if b.spent > maxTokens-1 {
		return false
	}
	b.spent++
	return true
}
