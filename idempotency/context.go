package idempotency

import "context"

type executionKey struct{}

func executionFrom(ctx context.Context) *execution {
	x, _ := ctx.Value(executionKey{}).(*execution)
	return x
}

// KeyFrom returns the key of the request that ctx belongs to. It reports false
// for a request that the middleware does not protect.
func KeyFrom(ctx context.Context) (Key, bool) {
	if x := executionFrom(ctx); x != nil {
		return x.key, true
	}
	return Key{}, false
}

// NothingHappened tells the middleware that this run of the handler had no
// effect, as in a passing outage. The handler's reply, usually 503
// not_executed, is sent but not stored, and the key is free again.
func NothingHappened(ctx context.Context) {
	if x := executionFrom(ctx); x != nil {
		x.nothingHappened.Store(true)
	}
}

// StillRunning tells the middleware that the work goes on elsewhere. The
// handler's reply, usually 409 processing, is sent but not stored, and the key
// stays bound to its payload. With Config.Resumable the next repeat runs the
// handler again. Without, repeats get 409 until the lease runs out, and then
// the key waits for [Middleware.Settle].
func StillRunning(ctx context.Context) {
	if x := executionFrom(ctx); x != nil {
		x.stillRunning.Store(true)
	}
}
