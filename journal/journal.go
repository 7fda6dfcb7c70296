// Package journal gives one order at most one charge, across double clicks,
// crashes, replicas and late redeliveries.
//
// An idempotency key protects one call. The journal commits each order's key
// and request to the merchant's own database before anything is sent, so every
// later call for that order, in any process, continues the same payment.
// [Journal.Pay] and [Journal.Refund] do this for a [payonce.Client], [Register]
// does it for any other call, and [Journal.Recover] settles what crashes leave.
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
	"sync"
	"time"

	"github.com/payonce/payonce"
)

var (
	// ErrAlreadyPaid means that money has moved under this reference, but not
	// on the terms asked for: the amount or currency differs. Its outcome is
	// Unknown, so that the order is neither shipped nor cancelled. Calling again
	// will not change it.
	ErrAlreadyPaid = errors.New("this reference is already paid")

	// ErrUnsettled means that nothing was sent, because another attempt under
	// this reference may have moved money and could not be settled. Its outcome
	// is Unknown.
	ErrUnsettled = errors.New("nothing was sent, because another attempt under this reference is unsettled")
)

// Journal records orders in a database. It is safe for concurrent use, runs
// nothing in the background and needs no closing.
type Journal struct {
	settings
	store *store

	payments *Registered[paymentRequest, *payonce.Payment]
	refunds  *Registered[refundRequest, *payonce.Refund]

	operations sync.Map // name to *operation
}

// An Option changes a default of [Open].
type Option func(*settings)

type settings struct{ lease time.Duration }

// WithLease sets how long a call may give no sign of life before other calls
// take it for crashed and take over. A running call renews its lease, however
// long it takes. The default is 10 seconds and the least is 100 milliseconds;
// it should exceed the difference between replicas' clocks.
func WithLease(d time.Duration) Option { return func(s *settings) { s.lease = d } }

// Open returns the journal kept in db, which is SQLite, PostgreSQL, MySQL or
// MariaDB, and creates its tables if they are missing. Replicas may all call it
// at once. Every replica's client must use the same account on the same server.
// The client may be nil if only operations added with [Register] are used.
func Open(ctx context.Context, db *sql.DB, client *payonce.Client, options ...Option) (*Journal, error) {
	j := &Journal{settings: settings{lease: 10 * time.Second}}
	for _, option := range options {
		option(&j.settings)
	}
	if db == nil {
		return nil, errors.New("journal: db is nil")
	}
	if j.lease < 100*time.Millisecond {
		return nil, fmt.Errorf("journal: WithLease(%v) is shorter than 100ms", j.lease)
	}
	var err error
	if j.store, err = openStore(ctx, db); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	j.useClient(client)
	return j, nil
}

func (j *Journal) operation(name string) (*operation, bool) {
	found, _ := j.operations.Load(name)
	op, ok := found.(*operation)
	return op, ok
}
