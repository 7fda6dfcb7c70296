package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// databaseTimeout bounds one statement, and the wait for a contended lock.
const databaseTimeout = 15 * time.Second

// store reads and writes attempts. Each write is one statement that commits by
// itself, so no transaction is ever open while a request is in flight.
type store struct {
	db      *sql.DB
	dialect Dialect
	// turn queues statements on SQLite, which has one writer and would
	// otherwise leave this process's goroutines to poll for its lock.
	turn chan struct{}

	insertSQL, updateSQL, renewSQL, historySQL, pendingSQL string
}

func newStore(db *sql.DB, dialect Dialect) *store {
	const (
		columns = "revision, state, sends, pending, lease_until, intent, terms, fingerprint, request, result"
		into    = "INTO payonce_journal (" + columns + ", operation, reference, attempt) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
		where   = " WHERE operation = ? AND reference = ? AND attempt = ?"
	)
	s := &store{
		db: db, dialect: dialect,
		insertSQL:  "INSERT " + into + " ON CONFLICT DO NOTHING",
		updateSQL:  "UPDATE payonce_journal SET " + strings.ReplaceAll(columns, ",", " = ?,") + " = ?" + where + " AND revision = ?",
		renewSQL:   "UPDATE payonce_journal SET lease_until = ?" + where + " AND intent = ?",
		historySQL: "SELECT " + columns + ", attempt FROM payonce_journal WHERE operation = ? AND reference = ? ORDER BY attempt",
		pendingSQL: "SELECT operation, reference, attempt, intent FROM payonce_journal WHERE pending = 1 AND lease_until <= ?",
	}
	switch dialect {
	case SQLite:
		s.turn = make(chan struct{}, 1)
	case MySQL:
		// ON DUPLICATE KEY UPDATE would count a duplicate as written under clientFoundRows.
		s.insertSQL = "INSERT IGNORE " + into
	case PostgreSQL:
		for _, query := range []*string{&s.insertSQL, &s.updateSQL, &s.renewSQL, &s.historySQL, &s.pendingSQL} {
			for n := 1; strings.Contains(*query, "?"); n++ {
				*query = strings.Replace(*query, "?", fmt.Sprint("$", n), 1)
			}
		}
	}
	return s
}

// save writes a as the next revision of its row, or as a new row if it has no
// revision yet. It reports false if somebody else wrote first.
func (s *store) save(ctx context.Context, a *attempt) (bool, error) {
	pending := 0
	if a.pending {
		pending = 1
	}
	query, args := s.insertSQL, []any{a.revision + 1, string(a.state), a.sends, pending, a.leaseUntil, a.intent,
		a.terms, a.fingerprint, a.request, a.result, a.operation, a.reference, a.number}
	if a.revision > 0 {
		query, args = s.updateSQL, append(args, a.revision)
	}
	saved, err := s.exec(ctx, query, args...)
	if err != nil {
		return false, fmt.Errorf("writing to the journal: %w", err)
	}
	if saved {
		a.revision++
	}
	return saved, nil
}

// renew moves the end of a's lease without making a new revision.
func (s *store) renew(ctx context.Context, a attempt, until int64) error {
	_, err := s.exec(ctx, s.renewSQL, until, a.operation, a.reference, a.number, a.intent)
	return err
}

// history returns all the attempts of an order, as they stood at one moment.
func (s *store) history(ctx context.Context, o order) (history, error) {
	return query(ctx, s, func(rows *sql.Rows) (attempt, error) {
		a := attempt{order: o}
		err := rows.Scan(&a.revision, &a.state, &a.sends, &a.pending, &a.leaseUntil, &a.intent,
			&a.terms, &a.fingerprint, &a.request, &a.result, &a.number)
		if _, known := outcomes[a.state]; err == nil && !known {
			err = fmt.Errorf("state %q is not known to this release", a.state)
		}
		return a, err
	}, s.historySQL, o.operation, o.reference)
}

// leftover locates a pending attempt that no call is working on.
type leftover struct {
	order
	number int
	intent payonce.Intent
}

// leftovers returns the newest first, so that those that nothing can settle do
// not hold up the rest.
func (s *store) leftovers(ctx context.Context) ([]leftover, error) {
	found, err := query(ctx, s, func(rows *sql.Rows) (l leftover, err error) {
		err = rows.Scan(&l.operation, &l.reference, &l.number, &l.intent)
		return l, err
	}, s.pendingSQL, time.Now().UnixMilli())
	slices.SortFunc(found, func(a, b leftover) int { return b.intent.CreatedAt().Compare(a.intent.CreatedAt()) })
	return found, err
}

func query[Row any](ctx context.Context, s *store, scan func(*sql.Rows) (Row, error), statement string, args ...any) ([]Row, error) {
	var found []Row
	err := s.run(ctx, func(ctx context.Context) error {
		found = nil
		rows, err := s.db.QueryContext(ctx, statement, args...)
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

func (s *store) value(ctx context.Context, query string, dest any) error {
	return s.run(ctx, func(ctx context.Context) error { return s.db.QueryRowContext(ctx, query).Scan(dest) })
}

// exec reports whether the statement changed a row.
func (s *store) exec(ctx context.Context, statement string, args ...any) (bool, error) {
	var changed int64
	err := s.run(ctx, func(ctx context.Context) error {
		result, err := s.db.ExecContext(ctx, statement, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	return changed > 0, err
}

// run repeats a statement for as long as it loses to other connections. It
// repeats it after no other error, since the statement may have committed.
func (s *store) run(ctx context.Context, statement func(context.Context) error) error {
	var deadline time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		err := s.runOnce(ctx, statement)
		if err == nil || !s.contended(err) {
			return err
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

func (s *store) runOnce(ctx context.Context, statement func(context.Context) error) error {
	if s.turn != nil {
		select {
		case s.turn <- struct{}{}:
			defer func() { <-s.turn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return statement(ctx)
}

// contended reports whether the database undid a statement because of another
// connection. It cannot name the drivers' error types without linking them.
func (s *store) contended(err error) bool {
	switch s.dialect {
	case PostgreSQL:
		// A serialization failure, a deadlock, and the three ways in which
		// CREATE ... IF NOT EXISTS loses a race.
		var coded interface{ SQLState() string }
		return errors.As(err, &coded) && slices.Contains([]string{"40001", "40P01", "23505", "42P07", "42710"}, coded.SQLState())
	case MySQL:
		return strings.HasPrefix(err.Error(), "Error 1213") // a deadlock
	default:
		return strings.Contains(err.Error(), "database is locked")
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
