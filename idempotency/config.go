package idempotency

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"
)

// Config configures a [Middleware]. Store and Scope are required.
type Config struct {
	// Store keeps the records. All replicas of a service must share it.
	Store Store

	// Scope returns the account that an authenticated request acts for. Keys
	// of different accounts never meet. Name the account, not the credential,
	// or rotating an API key would make every key new. A request whose scope
	// is empty gets 401.
	Scope func(*http.Request) string

	// KeyOptional lets a request without an Idempotency-Key header through,
	// unprotected. By default it gets 400.
	KeyOptional bool

	// Resumable declares that the handler is safe to run again for a key whose
	// earlier run was cut off, or is only paused and may yet go on. That holds
	// if all that it does is deduplicated by [Key.ID]. By default such a key
	// answers 500 outcome_unknown until [Middleware.Settle] is called.
	Resumable bool

	// ShouldStore reports whether a reply with this status is stored. If not,
	// the key is freed and a repeat runs the handler again. By default every
	// reply is stored, since a handler can fail after it has charged. It is
	// not asked about a panic, which is always stored.
	ShouldStore func(status int) bool

	// Fingerprint returns what must be equal for two requests to count as the
	// same. Only its hash is stored. By default it is the query and the body:
	// JSON and forms by value, anything else byte for byte.
	Fingerprint func(r *http.Request, body []byte) []byte

	// Retention is how long a reply is replayed. The default is 24 hours.
	Retention time.Duration

	// Lease is how long a silent owner is presumed alive. It is renewed every
	// third of that while the handler runs. The default is 30 seconds.
	Lease time.Duration

	// StoreTimeout limits each call to the store. The default is 2 seconds.
	StoreTimeout time.Duration

	// BodyTimeout limits the wait for a request's body. The default is 5
	// seconds. It needs a ResponseWriter that supports read deadlines, as
	// those of net/http do; see [http.NewResponseController].
	BodyTimeout time.Duration

	// MaxRequestBytes limits a request's body, and MaxReplyBytes the headers
	// and body of a stored reply. Both default to 1 MiB.
	MaxRequestBytes, MaxReplyBytes int

	// Logger is told of panics, store failures and keys that need settling.
	// The default is [slog.Default].
	Logger *slog.Logger
}

// New returns a Middleware, or an error that names the field at fault.
func New(cfg Config) (*Middleware, error) {
	cfg.Retention = cmp.Or(cfg.Retention, 24*time.Hour)
	cfg.Lease = cmp.Or(cfg.Lease, 30*time.Second)
	cfg.StoreTimeout = cmp.Or(cfg.StoreTimeout, 2*time.Second)
	cfg.BodyTimeout = cmp.Or(cfg.BodyTimeout, 5*time.Second)
	cfg.MaxRequestBytes = cmp.Or(cfg.MaxRequestBytes, 1<<20)
	cfg.MaxReplyBytes = cmp.Or(cfg.MaxReplyBytes, 1<<20)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.ShouldStore == nil {
		cfg.ShouldStore = func(int) bool { return true }
	}
	if cfg.Fingerprint == nil {
		cfg.Fingerprint = canonicalRequest
	}
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("idempotency: %w", err)
	}
	return &Middleware{cfg: cfg}, nil
}

func (cfg *Config) validate() error {
	switch {
	case cfg.Store == nil:
		return errors.New("Config.Store is required")
	case cfg.Scope == nil:
		return errors.New("Config.Scope is required: without it one account could get another's reply")
	case cfg.MaxRequestBytes < 0:
		return errors.New("Config.MaxRequestBytes is negative")
	case cfg.MaxReplyBytes < 0:
		return errors.New("Config.MaxReplyBytes is negative")
	}
	// The floor also catches a count of seconds given without its unit.
	for name, d := range map[string]time.Duration{
		"Retention": cfg.Retention, "Lease": cfg.Lease, "StoreTimeout": cfg.StoreTimeout, "BodyTimeout": cfg.BodyTimeout,
	} {
		if d < time.Millisecond {
			return fmt.Errorf("%s is %v; it must be at least 1ms", "Config."+name, d)
		}
	}
	return nil
}
