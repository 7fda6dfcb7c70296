package payonce

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// RetryPolicy bounds one call. A zero field takes its default. Durations run
// from 1 ms to 24 h.
type RetryPolicy struct {
	// MaxAttempts limits the requests of a call; 1 turns resending off. By
	// default only time limits them.
	MaxAttempts int
	// MaxElapsed limits the whole call, as does the context's deadline. The
	// default, 25 s, stays inside the 30 s processing lock of common servers.
	MaxElapsed time.Duration
	// AttemptTimeout limits one request, to the end of its reply. The default is 10 s.
	AttemptTimeout time.Duration
	// InitialBackoff is the mean first wait. The default is 50 ms. Waits double
	// after failures, and grow gently while the server says "processing".
	InitialBackoff time.Duration
	// MaxBackoff caps a wait, jitter included, unless Retry-After asks for more.
	// The default is 2 s.
	MaxBackoff time.Duration
}

// Attempt describes one request of a call, after its reply or failure.
type Attempt struct {
	// Number counts from 1.
	Number int
	// Key is the intent's idempotency key, if the call has one.
	Key string
	// StatusCode is 0 if no reply came.
	StatusCode int
	// Err says why no reply came, or why the reply could not be used.
	Err error
	// Wait is the pause before the next attempt, and 0 if none is planned.
	Wait time.Duration
	// RequestID is the server's name for the request, if it gave one.
	RequestID string
}

const (
	defaultAttemptTimeout = 10 * time.Second

	minSetting = time.Millisecond
	maxSetting = 24 * time.Hour
)

func (p RetryPolicy) withDefaults() (RetryPolicy, error) {
	if p.MaxAttempts < 0 {
		return p, fmt.Errorf("Retry.MaxAttempts must not be negative, but is %d", p.MaxAttempts)
	}
	p.MaxElapsed = cmp.Or(p.MaxElapsed, 25*time.Second)
	p.AttemptTimeout = cmp.Or(p.AttemptTimeout, defaultAttemptTimeout)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(2*time.Second, min(p.InitialBackoff, maxSetting)))
	p.InitialBackoff = cmp.Or(p.InitialBackoff, min(50*time.Millisecond, p.MaxBackoff))
	for _, field := range []struct {
		name  string
		value time.Duration
	}{
		{"Retry.MaxElapsed", p.MaxElapsed}, {"Retry.AttemptTimeout", p.AttemptTimeout},
		{"Retry.MaxBackoff", p.MaxBackoff}, {"Retry.InitialBackoff", p.InitialBackoff},
	} {
		if field.value < minSetting || field.value > maxSetting {
			return p, fmt.Errorf("%s must be from 1ms to 24h, not %v", field.name, field.value)
		}
	}
	if p.InitialBackoff > p.MaxBackoff {
		return p, fmt.Errorf("Retry.InitialBackoff (%v) must not exceed Retry.MaxBackoff (%v)", p.InitialBackoff, p.MaxBackoff)
	}
	return p, nil
}

// schedule holds the waits of one call. "Processing" comes from a healthy
// server with an answer on its way, so those waits grow more slowly than a
// failure's, and failures before it no longer count.
type schedule struct {
	failing, processing *backoff.ExponentialBackOff
}

func (p RetryPolicy) newSchedule() *schedule {
	return &schedule{
		failing:    p.exponential(p.InitialBackoff, 2, 0.5),
		processing: p.exponential(2*p.InitialBackoff, 1.1, 0.2),
	}
}

func (p RetryPolicy) exponential(first time.Duration, growth, jitter float64) *backoff.ExponentialBackOff {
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
	if m == MeansProcessing {
		s.failing.Reset()
		waits = s.processing
	}
	return max(waits.NextBackOff(), floor+rand.N(min(floor/5, time.Second)+1))
}

// retryAfter reads Retry-After as seconds or a date. A date is measured from
// the server's own clock where it shows it.
func retryAfter(h http.Header) (wait time.Duration, ok bool) {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0, false
	}
	const longest = 2 * maxSetting // more than any call can wait, and far from overflow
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
