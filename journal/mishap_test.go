package journal_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// mishap is what happens to a write or a commit on its way to the database.
type mishap int

const (
	none mishap = iota
	// runsTwice is what database/sql does when a driver returns ErrBadConn after sending.
	runsTwice
	losesReply
	neverArrives
)

var errConnection = errors.New("the connection was lost")

// mishaps chooses each write's mishap.
type mishaps struct {
	sync.Mutex
	choose func() mishap
	// queries holds each query that was run, with its latest arguments.
	queries map[string][]driver.NamedValue
}

func (m *mishaps) set(choose func() mishap) {
	m.Lock()
	defer m.Unlock()
	m.choose = choose
}

func (m *mishaps) next() mishap {
	m.Lock()
	defer m.Unlock()
	if m.choose == nil {
		return none
	}
	return m.choose()
}

// withMishaps returns d with a driver that can go wrong.
func (d database) withMishaps() database {
	d.mishaps = &mishaps{queries: map[string][]driver.NamedValue{}}
	if d.Dialect == journal.MySQL {
		d.DSN += "?interpolateParams=true" // or its driver would prepare statements behind the wrapper
	}
	return d
}

type unreliable struct {
	database database
	driver   driver.Driver
}

func (u unreliable) Driver() driver.Driver { return u.driver }

func (u unreliable) Connect(context.Context) (driver.Conn, error) {
	conn, err := u.driver.Open(u.database.DSN)
	if err != nil {
		return nil, err
	}
	return &unreliableConn{fullConn: conn.(fullConn), mishaps: u.database.mishaps}, nil
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

type unreliableConn struct {
	fullConn
	mishaps *mishaps
	tx      driver.Tx
}

func (c *unreliableConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	what := none
	if c.tx == nil {
		what = c.mishaps.next()
	}
	if what == neverArrives {
		return nil, errConnection
	}
	result, err := c.fullConn.ExecContext(ctx, query, args)
	switch {
	case err == nil && what == runsTwice:
		return c.fullConn.ExecContext(ctx, query, args)
	case err == nil && what == losesReply:
		return nil, errConnection
	}
	return result, err
}

func (c *unreliableConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.mishaps.Lock()
	c.mishaps.queries[query] = args
	c.mishaps.Unlock()
	return c.fullConn.QueryContext(ctx, query, args)
}

func (c *unreliableConn) BeginTx(ctx context.Context, options driver.TxOptions) (_ driver.Tx, err error) {
	c.tx, err = c.fullConn.BeginTx(ctx, options)
	return c, err
}

func (c *unreliableConn) Commit() error {
	what := c.mishaps.next()
	if what == neverArrives {
		return errors.Join(errConnection, c.Rollback())
	}
	defer func() { c.tx = nil }()
	if err := c.tx.Commit(); err != nil || what == none {
		return err
	}
	return errConnection
}

func (c *unreliableConn) Rollback() error {
	defer func() { c.tx = nil }()
	return c.tx.Rollback()
}

// A charge is hidden by a 504, and the next call meets 429s. Each of the
// journal's writes in turn meets each mishap.
func TestNoMishapOfAWriteClearsADoubt(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) {
			d = d.withMishaps()
			c, orders := newCheckout(t, d, coreAPI), 0
			for _, what := range []mishap{runsTwice, losesReply, neverArrives} {
				for nth, writes := 1, 1; nth <= writes; nth++ {
					orders++
					params := order(scattered(orders), "pm_card")
					c.server.Script(mockserver.GatewayTimeout)
					c.server.Sustain(mockserver.RateLimited)
					_ = c.unpaid(params, payonce.Unknown)

					writes = 0
					d.mishaps.set(func() mishap {
						if writes++; writes == nth {
							return what
						}
						return none
					})
					_ = c.unpaid(params, payonce.Unknown)
					c.server.ClearFaults()
					_, _ = c.Pay(t.Context(), params)
					d.mishaps.set(nil)

					time.Sleep(time.Minute)
					must(t, c.Recover(t.Context(), journal.Recovery{}))
					c.wantTold(params.Reference, journal.Paid)
					equal(t, "charges", len(c.server.Charges()), orders)
				}
			}
		})
	})
}

func TestWritesThatAllRunTwiceEndEachCall(t *testing.T) {
	d := newDatabase(t, journal.PostgreSQL).withMishaps()
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, d, mockserver.CoreOnly())
		s.leaveInDoubt(order("order", "pm_card"), mockserver.DropBefore)
		entry := only(t, s.unsettled(), payonce.Unknown)
		writes := 0
		d.mishaps.set(func() mishap {
			if writes++; writes == 1 {
				return none // a claim that runs twice looks like another call's
			}
			return runsTwice
		})
		must(t, s.Settle(t.Context(), entry, payonce.NotExecuted, nil))
		must(t, s.Cancel(t.Context(), "unseen"))
		equal(t, "attempts", len(s.recorded("unseen", journal.Cancelled).Attempts), 1)
		wantText(t, s.unpaid(order("no end", "pm_card"), payonce.Unknown), "changed under every write")
	})
}
