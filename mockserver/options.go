package mockserver

import (
	"cmp"
	"net/http"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/contract"
	"github.com/payonce/payonce/mockserver/internal/dialect/stripe"
)

const (
	defaultRetention   = 24 * time.Hour
	defaultMemoryLimit = 256 << 20
)

// An Option changes a [Server] from its defaults.
type Option func(*config)

type config struct {
	newDialect       func(dialect.Host) dialect.Dialect
	coreOnly         bool
	conflictOnRepeat bool
	inMemory         bool
	upstream         http.Handler
	retention        time.Duration // zero leaves it to the dialect
	memoryLimit      int
	onRequest        func(Request)

	// Explore sets these.
	latency    time.Duration     // before each request arrives
	nextFault  func(*call) fault // replaces the plan
	refuseDial func() bool
	invite     func(paymentID string)
}

func newConfig(options []Option) config {
	cfg := config{newDialect: contract.New}
	for _, option := range options {
		option(&cfg)
	}
	cfg.retention = max(cfg.retention, 0)
	cfg.memoryLimit = cmp.Or(max(cfg.memoryLimit, 0), defaultMemoryLimit)
	return cfg
}

// canBeAsked reports whether a client can find out what became of any request. The
// mock cannot tell that of an upstream.
func (c config) canBeAsked() bool { return !c.coreOnly && c.upstream == nil }

// speak returns the option of a dialect.
func speak(newDialect func(dialect.Host) dialect.Dialect) Option {
	return func(c *config) { c.newDialect, c.coreOnly = newDialect, false }
}

// StripeDialect makes the server a Stripe of its own, with PaymentIntents, charges,
// refunds, lists, search and webhooks. Keys are optional, and scoped by account
// alone. The reference is metadata[reference] or metadata[order_id].
//
// A new object or metadata value is missing from searches for an hour, a hold lapses
// after seven days, and the bank takes four days unless a test acts for it. Stripe's
// minimum amounts are not enforced.
//
// The name of a payment method decides what it does, so Stripe's test methods work,
// as in pm_card_chargeDeclinedLostCard. Besides the words of the package's
// documentation, it can contain:
//
//   - threeDSecure2Required, authenticationRequired, challenge: 3-D Secure, which off
//     session is a 402 authentication_required.
//   - usBankAccount, sepa: a debit. With processing it waits for a test's act.
//   - pendingRefund, refundFail, dispute: its refunds wait for the bank, fail after
//     succeeding, or are refused.
//   - missing, spent: Stripe refuses it with a 400.
//
// With an [Upstream], money moves on POST /v1/charges, /v1/refunds,
// /v1/payment_intents with confirm=true, and /v1/payment_intents/{id}/confirm.
func StripeDialect() Option { return speak(stripe.New) }

// CoreOnly makes the server offer only the contract's core, POST /payments. It
// marks no replay, sends no error code, answers a changed request with the old
// reply, reports every failure (a decline too) as a stored 500, and answers every
// other route with 404. Of CoreOnly and the dialects, the last one given applies.
func CoreOnly() Option {
	return func(c *config) { c.newDialect, c.coreOnly = contract.NewCore, true }
}

// ConflictOnRepeat makes the server answer every repeat of a key, finished or
// not, with an empty 409.
func ConflictOnRepeat() Option {
	return func(c *config) { c.conflictOnRepeat = true }
}

// KeyRetention sets how long a key is kept before it is new again. The default,
// used unless d is positive, is 24 hours, or the provider's own time.
func KeyRetention(d time.Duration) Option {
	return func(c *config) { c.retention = d }
}

// MemoryLimit sets roughly how many bytes the server may hold. Past it the oldest
// requests, ledger entries, payments and keys are forgotten, and only
// [Server.Stats] still counts them. The default, used unless bytes is positive,
// is 256 MiB, which keeps at least the last 30,000 ordinary payments of the
// project's own contract, and about half as many of a provider's.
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
