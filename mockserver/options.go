package mockserver

import (
	"cmp"
	"net/http"
	"time"
)

const (
	defaultRetention   = 24 * time.Hour
	defaultMemoryLimit = 256 << 20
)

// An Option changes a [Server] from its defaults.
type Option func(*config)

type config struct {
	dialect          dialect
	conflictOnRepeat bool
	inMemory         bool
	upstream         http.Handler
	retention        time.Duration
	memoryLimit      int
	onRequest        func(Request)

	// Explore sets these.
	latency    time.Duration     // before each request arrives
	nextFault  func(*call) fault // replaces the plan
	refuseDial func() bool
}

func newConfig(options []Option) config {
	cfg := config{dialect: fullDialect{}}
	for _, option := range options {
		option(&cfg)
	}
	cfg.retention = cmp.Or(max(cfg.retention, 0), defaultRetention)
	cfg.memoryLimit = cmp.Or(max(cfg.memoryLimit, 0), defaultMemoryLimit)
	return cfg
}

// CoreOnly makes the server offer only the contract's core, POST /payments. It
// marks no replay, sends no error code, answers a changed request with the old
// reply, reports every failure (a decline too) as a stored 500, and answers every
// other route with 404. Of CoreOnly and [StripeDialect], the last one given applies.
func CoreOnly() Option {
	return func(c *config) { c.dialect = coreDialect{} }
}

// ConflictOnRepeat makes the server answer every repeat of a key, finished or
// not, with an empty 409.
func ConflictOnRepeat() Option {
	return func(c *config) { c.conflictOnRepeat = true }
}

// KeyRetention sets how long a key is kept before it is new again. The default,
// used unless d is positive, is 24 hours.
func KeyRetention(d time.Duration) Option {
	return func(c *config) { c.retention = d }
}

// MemoryLimit sets roughly how many bytes the server may hold. Past it the oldest
// requests, ledger entries, payments and keys are forgotten, and only
// [Server.Stats] still counts them. The default, used unless bytes is positive,
// is 256 MiB, which keeps at least the last 30,000 ordinary payments.
func MemoryLimit(bytes int) Option {
	return func(c *config) { c.memoryLimit = bytes }
}

// OnRequest calls f once for each request, when its fate is known and before its
// reply is sent. Calls can be concurrent, and must not close, reset or wait for
// the server.
func OnRequest(f func(Request)) Option {
	return func(c *config) { c.onRequest = f }
}

// InMemory serves over an in-memory network, which works inside a
// testing/synctest bubble. Only [Server.Client] reaches the server: URL names a
// loopback port on which nothing can listen.
func InMemory() Option {
	return func(c *config) { c.inMemory = true }
}
