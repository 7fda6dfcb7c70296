package engine

import (
	"context"
	"net/http"

	"github.com/payonce/payonce/internal/pace"
)

// endpoint is what the calls have learnt about the steps with one host and one [Step.Endpoint].
type endpoint struct {
	gate pace.Gate
	// budget pays for what is done about silent attempts.
	budget pace.Budget
	// Steps that are Quick have a latency of their own, far below that of a charge.
	quickLatency, otherLatency pace.Latency
}

type endpointKey struct{ host, name string }

func (e *Engine) endpoint(host, name string) *endpoint {
	key := endpointKey{host, name}
	found, ok := e.endpoints.Load(key)
	if !ok {
		found, _ = e.endpoints.LoadOrStore(key, new(endpoint))
	}
	return found.(*endpoint)
}

func (e *endpoint) latency(quick bool) *pace.Latency {
	if quick {
		return &e.quickLatency
	}
	return &e.otherLatency
}

// health returns what r shows of its server.
func (r *Reply) health() pace.Reply {
	switch {
	case !r.Meaning.failing():
		return pace.Healthy
	case r.Status() == http.StatusTooManyRequests:
		return pace.Throttled
	}
	return pace.Failed
}

type bulkKey struct{}

// Bulk marks the calls under ctx as ones that nobody is waiting for.
func Bulk(ctx context.Context) context.Context { return context.WithValue(ctx, bulkKey{}, true) }

func isBulk(ctx context.Context) bool { return ctx.Value(bulkKey{}) != nil }
