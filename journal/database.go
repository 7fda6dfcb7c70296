package journal

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// databaseTimeout bounds one statement or transaction, and the wait for a contended lock.
	databaseTimeout = 15 * time.Second
	// defaultConnections is how many the journal uses at once of a pool that has no limit.
	defaultConnections = 16
)

// database runs statements. Any of them may run twice, or commit and then
// report an error, and every caller is written to allow for that.
type database struct {
	db      *sql.DB
	dialect Dialect
	// turns bounds the statements in flight. SQLite has one writer, so more
	// than one turn would only leave goroutines to poll for its lock.
	turns chan struct{}
}

func newDatabase(db *sql.DB, dialect Dialect) *database {
	turns := cmp.Or(db.Stats().MaxOpenConnections, defaultConnections)
	if dialect == SQLite {
		turns = 1
	}
	return &database{db, dialect, make(chan struct{}, turns)}
}

// bind turns each ? of a statement into the dialect's placeholder.
func (d *database) bind(statement string) string {
	if d.dialect != PostgreSQL {
		return statement
	}
	var b strings.Builder
	for n, part := range strings.Split(statement, "?") {
		if n > 0 {
			b.WriteString("$" + strconv.Itoa(n))
		}
		b.WriteString(part)
	}
	return b.String()
}

// insertNew returns an INSERT that does nothing if the row would break a unique index.
func (d *database) insertNew(into string) string {
	if d.dialect == MySQL {
		// ON DUPLICATE KEY UPDATE would count a duplicate as written under clientFoundRows.
		return "INSERT IGNORE INTO " + into
	}
	return d.bind("INSERT INTO " + into + " ON CONFLICT DO NOTHING")
}

func query[Row any](ctx context.Context, d *database, scan func(*sql.Rows) (Row, error), statement string, args ...any) ([]Row, error) {
	var found []Row
	err := d.run(ctx, func(ctx context.Context) error {
		found = nil
		rows, err := d.db.QueryContext(ctx, d.bind(statement), args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			row, err := scan(rows)
			if err != nil {
				return err
			}
			found = append(found, row)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("reading the journal: %w", err)
	}
	return found, nil
}

// row reads the one row of a statement.
func (d *database) row(ctx context.Context, statement string, args []any, dest ...any) error {
	return d.run(ctx, func(ctx context.Context) error {
		return d.db.QueryRowContext(ctx, d.bind(statement), args...).Scan(dest...)
	})
}

func (d *database) exec(ctx context.Context, statement string, args ...any) error {
	return d.run(ctx, func(ctx context.Context) error {
		_, err := d.db.ExecContext(ctx, statement, args...)
		return err
	})
}

// transact commits what f does, unless it fails.
func (d *database) transact(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit, and otherwise f's error says more
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type insideHookKey struct{}

// run gives f a turn and a time limit, and repeats it for as long as it loses
// to other connections.
func (d *database) run(ctx context.Context, f func(context.Context) error) error {
	if ctx.Value(insideHookKey{}) != nil {
		return errors.New("OnSettled must not call the journal, which would wait for OnSettled's own transaction")
	}
	return d.persist(ctx, func() error {
		select {
		case d.turns <- struct{}{}:
			defer func() { <-d.turns }()
		case <-ctx.Done():
			return ctx.Err()
		}
		ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
		defer cancel()
		return f(ctx)
	})
}

func (d *database) persist(ctx context.Context, f func() error) error {
	var deadline time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		err := f()
		if err == nil || !d.contended(err) {
			return explain(err)
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(databaseTimeout)
		} else if time.Now().After(deadline) {
			return err
		}
		if ended := sleep(ctx, pause/2+rand.N(pause)); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}

// contended reports whether the database undid a statement because of another
// connection. It cannot name the drivers' error types without linking them.
func (d *database) contended(err error) bool {
	switch d.dialect {
	case PostgreSQL:
		// A serialization failure, or a deadlock.
		return hasSQLState(err, "40001", "40P01")
	case MySQL:
		// A deadlock, or MariaDB's serialization failure.
		return strings.HasPrefix(err.Error(), "Error 1213") || strings.HasPrefix(err.Error(), "Error 1020")
	default:
		// The second and third come from connections that share a cache.
		return slices.ContainsFunc([]string{"database is locked", "table is locked", "schema is locked"},
			func(text string) bool { return strings.Contains(err.Error(), text) })
	}
}

func hasSQLState(err error, states ...string) bool {
	var coded interface{ SQLState() string }
	return errors.As(err, &coded) && slices.Contains(states, coded.SQLState())
}

// explain adds the cure to the errors of a prepared statement that is on another connection.
func explain(err error) error {
	if hasSQLState(err, "42P05", "26000") {
		return fmt.Errorf("%w; behind a pooler in transaction mode, such as PgBouncer, "+
			"add default_query_exec_mode=exec to pgx's DSN", err)
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
