// Package journal gives one order at most one charge, across double clicks,
// crashes, replicas and late redeliveries, and follows it to its end.
//
// An idempotency key protects one call. The journal commits each order's key
// and request to the merchant's own database before anything is sent, so every
// later call for that order, in any process, continues the same payment.
// [Journal.Pay] starts it, [Journal.Run] settles whatever stays open, and
// [OnSettled] tells the shop in the transaction that records the result.
//
// Errors from paying and refunding are [*payonce.Error] values whose outcome
// describes the order, not the call: NotExecuted and Declined mean that no
// request ever made for the reference has moved money.
package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/payonce/payonce"
)

var (
	// ErrAlreadyPaid means that money has moved under this reference, but not
	// on the terms asked for, or that a paid order cannot be cancelled. Its
	// outcome is Unknown, so that the order is neither shipped nor cancelled.
	// Calling again will not change it.
	ErrAlreadyPaid = errors.New("this reference is already paid")

	// ErrUnsettled means that nothing was sent, because another attempt under
	// this reference may move money and could not be settled. Its outcome is Unknown.
	ErrUnsettled = errors.New("nothing was sent, because another attempt under this reference is unsettled")

	// ErrCancelled means that [Journal.Cancel] has barred the reference. Its
	// outcome is NotExecuted.
	ErrCancelled = errors.New("this order is cancelled")

	// ErrNotFound means that the journal has no attempt under the reference.
	ErrNotFound = errors.New("the journal has no such order")
)

// Journal records orders in a database. It is safe for concurrent use, starts
// nothing that outlives a call, and needs no closing.
type Journal struct {
	*books
	// payer makes this journal's new payments. It is nil if Open had no client.
	payer *account
}

// books is what a journal shares with those that [Journal.Via] makes of it.
type books struct {
	settings
	store *store
	// hookSince is when the database was first opened with OnSettled, or 0.
	// Results that had reached the shop before then are not told again.
	hookSince int64

	accounts   sync.Map // name to *account; Open's client has the name ""
	operations sync.Map // name to *operation

	dueAlarm, freshAlarm, tellAlarm *alarm
}

// An Option changes a default of [Open].
type Option func(*settings)

type settings struct {
	lease, challengeTimeout time.Duration
	hook                    func(context.Context, *sql.Tx, Entry) error
	log                     *slog.Logger
}

// OnSettled sets the function that tells the shop of results. It runs in the
// transaction that records one, so its writes commit exactly once for each
// result, whether Pay, Run, a webhook or a person found it. Ship an order only
// when [Entry.State] is [Paid].
//
// If f fails, its writes are undone, the result is recorded and returned all
// the same, and [Journal.Run] calls f again. The results of one reference come
// in order, and a failure is left out once the order has a newer attempt.
//
// f has 15 seconds. It must reach the database through tx alone, must not
// commit it, and must not call the journal.
func OnSettled(f func(ctx context.Context, tx *sql.Tx, e Entry) error) Option {
	return func(s *settings) { s.hook = f }
}

// WithLease sets how long a call may give no sign of life before other calls
// take it for crashed and take over. A running call renews its lease, however
// long it takes. The default is 10 seconds and the least is 100 milliseconds;
// it should exceed the difference between replicas' clocks.
func WithLease(d time.Duration) Option { return func(s *settings) { s.lease = d } }

// WithChallengeTimeout sets how long a payment may wait for its buyer before
// [Journal.Run] cancels it. The default is 24 hours. A deposit with a later due
// date waits until that date.
func WithChallengeTimeout(d time.Duration) Option {
	return func(s *settings) { s.challengeTimeout = d }
}

// WithLogger logs each new state that an attempt reaches at level Info, and what
// needs a look at Warn. By default nothing is logged.
func WithLogger(log *slog.Logger) Option { return func(s *settings) { s.log = log } }

// Open returns the journal kept in db, which is SQLite, PostgreSQL, MySQL or
// MariaDB, and creates or migrates its tables. Replicas may all call it at once.
// The client may be nil if only [Journal.Via] and [Register] are used.
func Open(ctx context.Context, db *sql.DB, client *payonce.Client, options ...Option) (*Journal, error) {
	j := &Journal{books: &books{
		settings: settings{lease: 10 * time.Second, challengeTimeout: 24 * time.Hour},
		dueAlarm: newAlarm(), freshAlarm: newAlarm(), tellAlarm: newAlarm(),
	}}
	for _, option := range options {
		option(&j.settings)
	}
	if j.log == nil {
		j.log = slog.New(slog.DiscardHandler)
	}
	if err := j.open(ctx, db); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	if client != nil {
		j.payer = newAccount("", client)
		j.accounts.Store("", j.payer)
	}
	return j, nil
}

func (b *books) open(ctx context.Context, db *sql.DB) (err error) {
	switch {
	case db == nil:
		return errors.New("db is nil")
	case b.lease < 100*time.Millisecond:
		return fmt.Errorf("WithLease(%v) is shorter than 100ms", b.lease)
	case b.challengeTimeout <= 0:
		return fmt.Errorf("WithChallengeTimeout(%v) is not positive", b.challengeTimeout)
	}
	if b.store, err = openStore(ctx, db); err != nil {
		return err
	}
	if b.hook != nil {
		if err := b.store.addNote(ctx, hookNote, strconv.FormatInt(now(), 10)); err != nil {
			return err
		}
	}
	since, err := b.store.note(ctx, hookNote)
	if err == nil && since != "" {
		b.hookSince, err = strconv.ParseInt(since, 10, 64)
	}
	return err
}

// Via returns a journal of the same orders that pays through another provider
// or account. An order is paid at most once through all of them together, and
// a capture or a refund goes to the account that was paid, whichever is called.
//
// Call it once for each name at start-up, on every replica, so that any
// [Journal.Run] can follow the attempts. The name is stored: keep it.
func (j *Journal) Via(name string, c *payonce.Client) (*Journal, error) {
	if err := checkName("the name for Via", name); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	if c == nil {
		return nil, errors.New("journal: the client for Via is nil")
	}
	payer := newAccount(name, c)
	if _, taken := j.accounts.LoadOrStore(name, payer); taken {
		return nil, fmt.Errorf("journal: the name %q for Via is taken", name)
	}
	return &Journal{j.books, payer}, nil
}

// now returns the time as rows hold it: in Unix milliseconds.
func now() int64 { return time.Now().UnixMilli() }

func after(t int64, d time.Duration) int64 { return t + d.Milliseconds() }

func (b *books) leaseEnd() int64 { return after(now(), b.lease) }
