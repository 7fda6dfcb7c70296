package simulation

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"modernc.org/sqlite"
)

// A disk is an SQLite database in memory. It serves one world after another, and
// keeps its statements prepared, since parsing them would cost more than running them.
type disk struct {
	conn       driver.Conn
	statements map[string]driver.Stmt
	used       bool
}

func openDisk(t *testing.T) *disk {
	conn, err := new(sqlite.Driver).Open(":memory:")
	if err != nil {
		t.Fatal(err)
	}
	d := &disk{conn: conn, statements: map[string]driver.Stmt{}}
	t.Cleanup(func() {
		for _, s := range d.statements {
			s.Close()
		}
		conn.Close()
	})
	return d
}

// reset returns the disk, with no rows, as the database of a new world.
func (d *disk) reset(t *testing.T) *database {
	script := "CREATE TABLE told (reference, attempt, kind, state, key, id, amount, currency, at)"
	if d.used {
		script = "DELETE FROM told; DELETE FROM payonce_journal; DELETE FROM payonce_journal_notes"
	}
	if _, err := d.exec(script, nil); err != nil {
		t.Fatal(err)
	}
	d.used = true
	return &database{d, make(chan struct{}, 1)}
}

func (d *disk) prepare(text string) (s driver.Stmt, err error) {
	if s = d.statements[text]; s == nil {
		if s, err = d.conn.Prepare(text); err == nil {
			d.statements[text] = s
		}
	}
	return s, err
}

func (d *disk) exec(text string, args []driver.NamedValue) (driver.Result, error) {
	s, err := d.prepare(text)
	if err != nil {
		return nil, err
	}
	return s.(driver.StmtExecContext).ExecContext(context.Background(), args)
}

// query reads all rows at once, so that the disk is free again.
func (d *disk) query(text string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := d.prepare(text)
	if err != nil {
		return nil, err
	}
	source, err := s.(driver.StmtQueryContext).QueryContext(context.Background(), args)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	all := &rows{columns: source.Columns()}
	for {
		row := make([]driver.Value, len(all.columns))
		if err := source.Next(row); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all.rest = append(all.rest, row)
	}
}

type rows struct {
	columns []string
	rest    [][]driver.Value
}

func (r *rows) Columns() []string { return r.columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(row []driver.Value) error {
	if len(r.rest) == 0 {
		return io.EOF
	}
	copy(row, r.rest[0])
	r.rest = r.rest[1:]
	return nil
}

// A database is a disk that replicas share. A statement or a transaction holds its lock.
type database struct {
	*disk
	lock chan struct{}
}

// connector gives a replica connections that can fail, and at which it can crash.
type connector struct{ r *replica }

func (c connector) Connect(context.Context) (driver.Conn, error) { return &connection{r: c.r}, nil }
func (connector) Driver() driver.Driver                          { return new(sqlite.Driver) }

type connection struct {
	r     *replica
	inTx  bool
	order *order // of the transaction
}

// steps names the points on either side of a kind of statement.
type steps struct{ before, after string }

var (
	aroundRead   = steps{"before a read", "after a read"}
	aroundWrite  = steps{"before a write", "after a write"}
	aroundInTx   = steps{"before a statement in a transaction", "after a statement in a transaction"}
	aroundCommit = steps{"before a commit", "after a commit"}

	errDatabase = errors.New("the connection to the database broke")
)

// run does a statement about o, which may be nil, with all that can go wrong around it.
func (c *connection) run(o *order, around steps, statement func() error) error {
	r := c.r
	if err := r.step(o, around.before, !c.inTx); err != nil {
		return err
	}
	fails, tooLate := false, false
	if o != nil && !r.calm.Load() {
		fails, tooLate = o.databaseDice.chance(o.flakiness), o.databaseDice.chance(0.5)
	}
	if fails && !tooLate {
		return c.fail(o, around.before)
	}
	if err := c.locked(o, statement); err != nil {
		return err
	}
	if fails {
		return c.fail(o, around.after)
	}
	return r.step(o, around.after, !c.inTx)
}

func (c *connection) fail(o *order, where string) error {
	c.r.count("database faults", where)
	c.r.note(o, "%s gets a database error %s", c.r.name, where)
	return errDatabase
}

func (c *connection) locked(o *order, statement func() error) error {
	if c.inTx {
		return statement()
	}
	if o != nil {
		// While a statement is on its way, other replicas can get in between.
		sleep(c.r.ctx, o.databaseDice.between(100*time.Microsecond, 10*time.Millisecond))
	}
	c.r.database.lock <- struct{}{}
	defer func() {
		if !c.inTx {
			<-c.r.database.lock
		}
	}()
	if !c.r.alive() {
		return errDead
	}
	return statement()
}

// subject returns the order that a statement is for, or nil.
func (c *connection) subject(ctx context.Context, args []driver.NamedValue) *order {
	for _, arg := range args {
		if text, ok := arg.Value.(string); ok && strings.HasPrefix(text, orderPrefix) {
			return c.r.orderIn([]byte(text))
		}
	}
	return orderOf(ctx)
}

func (c *connection) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (found driver.Rows, err error) {
	err = c.run(c.subject(ctx, args), aroundRead, func() (err error) {
		found, err = c.r.database.query(text, args)
		return err
	})
	return found, err
}

func (c *connection) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (result driver.Result, err error) {
	around := aroundWrite
	if c.order = c.subject(ctx, args); c.inTx {
		around = aroundInTx
	}
	err = c.run(c.order, around, func() (err error) {
		result, err = c.r.database.exec(text, args)
		return err
	})
	return result, err
}

func (c *connection) Begin() (driver.Tx, error) {
	c.order = nil
	return c, c.locked(nil, func() error {
		_, err := c.r.database.exec("BEGIN", nil)
		c.inTx = err == nil
		return err
	})
}

func (c *connection) Commit() error {
	defer c.Rollback() //nolint:errcheck // it does nothing after a commit, and otherwise the commit's error says more
	return c.run(c.order, aroundCommit, func() error { return c.endTx("COMMIT") })
}

func (c *connection) Rollback() error { return c.endTx("ROLLBACK") }

func (c *connection) endTx(statement string) error {
	if !c.inTx {
		return nil
	}
	_, err := c.r.database.exec(statement, nil)
	c.inTx = false
	<-c.r.database.lock
	return err
}

func (*connection) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (*connection) Close() error                        { return nil }
