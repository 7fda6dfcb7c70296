package engine

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// schedule holds the waits of one call. "Processing" comes from a healthy
// server with an answer on its way, so those waits grow more slowly than a
// failure's, and failures before it no longer count.
type schedule struct {
	failing, processing *backoff.ExponentialBackOff
}

func (p Policy) newSchedule() *schedule {
	return &schedule{
		failing:    p.exponential(p.InitialBackoff, 2, 0.5),
		processing: p.exponential(2*p.InitialBackoff, 1.1, 0.2),
	}
}

func (p Policy) exponential(first time.Duration, growth, jitter float64) *backoff.ExponentialBackOff {
	// backoff adds its jitter after its cap, so the cap leaves room for it.
	limit := time.Duration(float64(p.MaxBackoff)/(1+jitter)) - 1
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(first, limit)),
		backoff.WithMaxInterval(limit),
		backoff.WithMultiplier(growth),
		backoff.WithRandomizationFactor(jitter),
		backoff.WithMaxElapsedTime(0),
	)
}

// next returns the wait after a reply. It is never below floor, and has
// jitter above it so that clients told the same time do not return together.
func (s *schedule) next(m Meaning, floor time.Duration) time.Duration {
	waits := s.failing
	if m == Processing {
		s.failing.Reset()
		waits = s.processing
	}
	return max(waits.NextBackOff(), floor+rand.N(min(floor/5, time.Second)+1))
}

// RetryAfter reads Retry-After as seconds or a date. A date is measured from
// the server's own clock where it shows it.
func RetryAfter(h http.Header) (wait time.Duration, ok bool) {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0, false
	}
	const longest = 48 * time.Hour // more than any call can wait, and far from overflow
	if seconds, err := strconv.ParseFloat(value, 64); (err == nil || seconds > 0) && seconds >= 0 {
		return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second)), true
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(at.Sub(now), 0), longest), true
}
