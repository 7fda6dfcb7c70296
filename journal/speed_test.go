package journal_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// fill adds count rows, in whole thousands, like those of paid orders. Their
// references are those that scattered gives to the numbers from first on.
func fill(t testing.TB, db *sql.DB, dialect journal.Dialect, first, count int) {
	n := fmt.Sprintf("((CAST(a.n AS BIGINT) * 1000 + b.n + %d) * 2654435761 %% 4294967296)", first)
	reference := "'order-' || " + n
	if dialect == journal.MySQL {
		reference = "CONCAT('order-', " + strings.Replace(n, "BIGINT", "SIGNED", 1) + ")"
	}
	execute(t, db, fmt.Sprintf(`INSERT INTO payonce_journal
		WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999)
		SELECT 'payment', %s, 1, 2, 'succeeded', 1, 0, 0, '%s', '50000 KRW', '%032d', '%090d', '%0250d'
		FROM numbers a, numbers b WHERE a.n < %d ORDER BY 2`, reference, payonce.NewIntent(), 0, 0, 0, count/1000))
}

// scattered spreads new orders over the whole index, which is its worst case.
func scattered(n int) string { return fmt.Sprint("order-", uint32(n)*2654435761) }

// durable returns an empty database that flushes each commit to disk.
func durable(b *testing.B, name string) database {
	switch name {
	case "postgresql":
		return database{journal.PostgreSQL, "pgx", testserver.Start(b, testserver.Postgres, "--fsync=on").NewDatabase(b)}
	case "mariadb":
		return database{journal.MySQL, "mysql", testserver.Start(b, testserver.MariaDB, "--innodb-flush-log-at-trx-commit=1").NewDatabase(b)}
	}
	d := newDatabase(b, journal.SQLite)
	if name == "sqlite-wal" {
		d.DSN += "?_pragma=journal_mode(WAL)"
	}
	return d
}

// beside times f in turn with the floor, so that both meet the same disk and load.
func beside(b *testing.B, floor func(*testing.B), prepare, f func()) {
	var floorTime time.Duration
	for b.Loop() {
		b.StopTimer()
		start := time.Now()
		floor(b)
		floorTime += time.Since(start)
		prepare()
		b.StartTimer()
		f()
	}
	b.ReportMetric(float64(floorTime)/float64(b.N), "floor-ns/op")
	b.ReportMetric(float64(b.Elapsed())/float64(floorTime), "x-floor")
}

// BenchmarkJournal times Pay and Recover beside 10,000 and 1,000,000 settled rows.
//
// The floor is the client's own call between the INSERT and the UPDATE of a row
// in a small table of three columns. "recover" settles and reports one lost
// reply a pass, which takes three commits, and "idle" finds nothing to do.
func BenchmarkJournal(b *testing.B) {
	for _, name := range []string{"sqlite", "sqlite-wal", "postgresql", "mariadb"} {
		b.Run(name, func(b *testing.B) {
			d := durable(b, name)
			db, server, ctx := d.open(b), mockserver.Start(b), b.Context()
			client, err := payonce.New(payonce.Config{BaseURL: server.URL, APIKey: "sk_test"})
			must(b, err)
			defer client.CloseIdleConnections()
			j, err := journal.Open(ctx, db, client)
			must(b, err)
			execute(b, db, "CREATE TABLE floor_orders (reference VARCHAR(255) PRIMARY KEY, intent TEXT, payment TEXT)")
			insert, update := "INSERT INTO floor_orders VALUES (?, ?, '')", "UPDATE floor_orders SET payment = ? WHERE reference = ?"
			if d.Dialect == journal.PostgreSQL {
				insert, update = "INSERT INTO floor_orders VALUES ($1, $2, '')", "UPDATE floor_orders SET payment = $1 WHERE reference = $2"
			}

			orders := 1_000_000
			newOrder := func() payonce.PaymentParams {
				orders++
				return order(scattered(orders), "pm_card")
			}
			floor := func(b *testing.B) {
				params := newOrder()
				params.Intent = payonce.NewIntent()
				_, err := db.ExecContext(ctx, insert, params.Reference, params.Intent)
				must(b, err)
				payment, err := client.CreatePayment(ctx, params)
				must(b, err)
				_, err = db.ExecContext(ctx, update, payment.ID, params.Reference)
				must(b, err)
			}
			pay := func(b *testing.B, params payonce.PaymentParams) {
				_, err := j.Pay(ctx, params)
				must(b, err)
			}
			recoverEntries := func(b *testing.B, want int) {
				recovery, reports := always(false), 0
				recovery.Report = func(context.Context, journal.Entry) error { reports++; return nil }
				must(b, j.Recover(ctx, recovery))
				equal(b, "reports", reports, want)
			}

			filled := 0
			for _, rows := range []int{10_000, 1_000_000} {
				b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
					for ; filled < rows; filled += 10_000 {
						fill(b, db, d.Dialect, filled, 10_000)
					}
					b.Run("pay", func(b *testing.B) {
						beside(b, floor, func() {}, func() { pay(b, newOrder()) })
					})
					b.Run("repeat", func(b *testing.B) {
						params := newOrder()
						pay(b, params)
						for b.Loop() {
							pay(b, params)
						}
					})
					b.Run("recover", func(b *testing.B) {
						beside(b, floor, func() {
							server.Script(mockserver.ErrorAfter, mockserver.Unauthorized.OnLookups())
							_, err := j.Pay(ctx, newOrder())
							wantOutcome(b, err, payonce.Unknown)
						}, func() { recoverEntries(b, 1) })
					})
					b.Run("idle", func(b *testing.B) {
						for b.Loop() {
							recoverEntries(b, 0)
						}
					})
				})
			}
		})
	}
}
