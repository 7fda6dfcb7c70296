// Package postgres holds recipes for a shop on PostgreSQL: the journal on a
// pgxpool, and River for renewals and shipping. Copy what you need.
package postgres

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// OpenOnPool keeps the journal in the database of a shop that uses pgxpool. The
// journal borrows the pool's connections, and holds none while it waits for the provider.
// Call closeDB before you close the pool.
func OpenOnPool(ctx context.Context, pool *pgxpool.Pool, client *payonce.Client) (j *journal.Journal, closeDB func() error, err error) {
	db := stdlib.OpenDBFromPool(pool)
	if j, err = journal.Open(ctx, db, client, journal.OnSettled(markPaid)); err != nil {
		db.Close()
		return nil, nil, err
	}
	return j, db.Close, nil
}

// markPaid must write through tx. A write through the pool would commit apart from the result.
func markPaid(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
	if e.State != journal.Paid {
		return nil
	}
	_, err := tx.ExecContext(ctx, "UPDATE orders SET paid = paid + $1 WHERE id = $2", e.Amount, e.Reference)
	return err
}
