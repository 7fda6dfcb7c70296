// Package pgstore keeps idempotency records in PostgreSQL, in the table
// payonce_idempotency of the connection's current schema.
//
// Each operation is one statement, and a replay only reads. Leases run on the
// database's clock. Every reply that is stored also deletes a few expired rows,
// so the table needs no sweeper.
package pgstore

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce/idempotency"
)

//go:embed schema.sql
var schema string

// Store is an [idempotency.Store] on PostgreSQL.
type Store struct {
	db *sql.DB
}

// Open returns a store on db, which stays the caller's to close. It creates the
// table if that is missing; replicas may do so at the same time.
//
// It refuses a table that lies further down the search_path than the current
// schema: that may be another service's, or this one's from before a change.
func Open(ctx context.Context, db *sql.DB) (*Store, error) {
	// A replica that loses the race to create the table gets one of these errors.
	_, err := db.ExecContext(ctx, `DO $$ BEGIN
		IF to_regclass('payonce_idempotency') IS NULL THEN `+schema+` END IF;
		EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN NULL;
	END $$`)
	if err != nil {
		return nil, fmt.Errorf("pgstore: creating the table payonce_idempotency: %w", err)
	}
	var current, found string
	err = db.QueryRowContext(ctx, `SELECT current_schema(), nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = to_regclass('payonce_idempotency')`).Scan(&current, &found)
	if err != nil {
		return nil, fmt.Errorf("pgstore: finding the table payonce_idempotency: %w", err)
	}
	if found != current {
		return nil, fmt.Errorf("pgstore: search_path starts at schema %[1]q, but the table payonce_idempotency is in %[2]q: "+
			"put %[2]q first to use that table, or leave it out to create one in %[1]q", current, found)
	}
	return &Store{db: db}, nil
}

// In these fragments r is the row. In all statements $1 is the id, $2 the owner
// and $3 the fingerprint; in claim, $4 to $6 are Lease, Expiry and Resume.
const (
	expired   = `r.expires_at <= now()`
	held      = `(r.version = 1 AND r.lease_end IS NOT NULL AND r.owner = $2)`
	claimable = `(` + expired + ` OR ` + held + ` OR (r.version = 1 AND $6 AND r.lease_end <= now() AND r.fingerprint = $3))`
	columns   = `r.version, r.fingerprint, r.owner, r.resumed, r.lease_end > now(), r.reply`
)

// claim reads before it writes, so that a replay or a 409 takes no lock. It
// returns no row if another request wrote after the statement began.
const claim = `
WITH taken AS (
	SELECT ` + columns + ` FROM payonce_idempotency r WHERE id = $1 AND ` + claimable + ` IS NOT TRUE
), won AS (
	INSERT INTO payonce_idempotency AS r (id, version, owner, fingerprint, resumed, lease_end, expires_at)
	SELECT $1, 1, $2, $3, false, now() + make_interval(secs => $4),
		CASE WHEN $5::float8 = 0 THEN 'infinity' ELSE now() + make_interval(secs => $5) END
	WHERE NOT EXISTS (SELECT FROM taken)
	ON CONFLICT (id) DO UPDATE SET
		version = 1, owner = $2, reply = NULL, lease_end = excluded.lease_end, expires_at = excluded.expires_at,
		fingerprint = CASE WHEN ` + expired + ` THEN $3 ELSE r.fingerprint END,
		resumed = NOT ` + expired + ` AND (r.resumed OR r.owner <> $2)
	WHERE ` + claimable + `
	RETURNING ` + columns + `
)
SELECT * FROM taken UNION ALL SELECT * FROM won`

// finish deletes through a join, which costs nothing while no row has expired,
// even under a plan that was made when the table was small.
const finish = `
WITH old AS MATERIALIZED (
	SELECT id FROM payonce_idempotency r WHERE ` + expired + ` AND id <> $1
	ORDER BY expires_at LIMIT 16 FOR UPDATE SKIP LOCKED
), swept AS (
	DELETE FROM payonce_idempotency WHERE id IN (SELECT id FROM old)
)
INSERT INTO payonce_idempotency AS r (id, version, owner, fingerprint, resumed, reply, expires_at)
VALUES ($1, 1, '', $3, false, $4, now() + make_interval(secs => $5))
ON CONFLICT (id) DO UPDATE SET
	version = 1, owner = '', fingerprint = $3, resumed = false, lease_end = NULL, reply = $4, expires_at = excluded.expires_at
WHERE ` + expired + ` OR ` + held

const (
	release = `DELETE FROM payonce_idempotency r WHERE id = $1 AND NOT ` + expired + ` AND ` + held
	get     = `SELECT ` + columns + ` FROM payonce_idempotency r WHERE id = $1 AND NOT ` + expired
)

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Record, error) {
	for {
		rec, err := s.query(ctx, claim, c.ID, c.Owner, c.Fingerprint, c.Lease.Seconds(), c.Expiry.Seconds(), c.Resume)
		if err != nil || rec.State != idempotency.Absent {
			return rec, err
		}
	}
}

// Finish implements [idempotency.Store].
func (s *Store) Finish(ctx context.Context, c idempotency.Claim, reply []byte, retention time.Duration) (bool, error) {
	return s.exec(ctx, finish, c.ID, c.Owner, c.Fingerprint, reply, retention.Seconds())
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, c idempotency.Claim) (bool, error) {
	return s.exec(ctx, release, c.ID, c.Owner)
}

// Get implements [idempotency.Store].
func (s *Store) Get(ctx context.Context, id string) (idempotency.Record, error) {
	return s.query(ctx, get, id)
}

// query returns the record that a statement selects, or the zero Record.
func (s *Store) query(ctx context.Context, statement string, args ...any) (idempotency.Record, error) {
	var (
		rec     idempotency.Record
		version int
		leased  sql.NullBool
	)
	err := retryConflicts(func() error {
		return s.db.QueryRowContext(ctx, statement, args...).Scan(&version, &rec.Fingerprint, &rec.Owner, &rec.Resumed, &leased, &rec.Reply)
	})
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return idempotency.Record{}, nil
	case err != nil:
		return idempotency.Record{}, err
	case version != 1:
		return idempotency.Record{}, fmt.Errorf("pgstore: the record has format version %d; this release reads version 1", version)
	case !leased.Valid:
		rec.State = idempotency.Finished
	case leased.Bool:
		rec.State = idempotency.Running
	default:
		rec.State = idempotency.Orphaned
	}
	return rec, nil
}

// exec reports whether a statement changed a row.
func (s *Store) exec(ctx context.Context, statement string, args ...any) (bool, error) {
	var rows int64
	err := retryConflicts(func() error {
		result, err := s.db.ExecContext(ctx, statement, args...)
		if err == nil {
			rows, err = result.RowsAffected()
		}
		return err
	})
	return rows > 0, err
}

// retryConflicts repeats a statement that lost a race, which is an error on a
// database whose default isolation is above read committed.
func retryConflicts(run func() error) error {
	type stateError interface {
		error
		SQLState() string
	}
	const serializationFailure = "40001"
	for {
		err := run()
		if err == nil {
			return nil
		}
		if e, ok := errors.AsType[stateError](err); !ok || e.SQLState() != serializationFailure {
			return fmt.Errorf("pgstore: %w", err)
		}
	}
}
