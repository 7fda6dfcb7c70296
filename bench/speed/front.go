package main

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// withLimit answers 429 beyond perSecond requests a second, from a bucket that holds one second's worth.
func withLimit(next http.Handler, perSecond int) http.Handler {
	bucket := rate.NewLimiter(rate.Limit(perSecond), perSecond)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if bucket.Allow() {
			next.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, `{"error":{"type":"invalid_request_error","code":"rate_limit","message":"Too many requests"}}`)
	})
}

// withDelay holds each request for as long as delay says, and then serves it even if its sender has left.
func withDelay(next http.Handler, delay func() time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		time.Sleep(delay())
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}

// pausingQueue is one worker that serves perSecond requests a second in order,
// and stops once.
type pausingQueue struct {
	PerSecond      int
	PauseAt, Pause time.Duration // PauseAt counts from the first request
}

// delays returns the func that gives each arriving request its time in the queue.
func (q pausingQueue) delays() func() time.Duration {
	var mu sync.Mutex
	var free time.Duration // when the worker will have served all so far
	start := sync.OnceValue(time.Now)
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		now := time.Since(start())
		if free = max(free, now); free >= q.PauseAt && free < q.PauseAt+q.Pause {
			free = q.PauseAt + q.Pause
		}
		free += time.Second / time.Duration(q.PerSecond)
		return free - now
	}
}
