package journal_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// rows describes attempts for fill. createdAt and dueAt are SQL, in which n is the row's number.
type rows struct {
	first, count     int // count is in whole thousands
	state            string
	createdAt, dueAt string
}

// fill adds rows like those of Stripe orders. Their references are what scattered gives their numbers.
func fill(t testing.TB, db *sql.DB, dialect journal.Dialect, r rows) {
	integer, text := "BIGINT", func(prefix string) string { return "'" + prefix + "' || (n * 2654435761 % 4294967296)" }
	if dialect == journal.MySQL {
		integer, text = "SIGNED", func(prefix string) string { return "CONCAT('" + prefix + "', n * 2654435761 % 4294967296)" }
	}
	execute(t, db, fmt.Sprintf(`INSERT INTO payonce_journal (operation, reference, attempt, revision, state, sends, pending, lease_until,
			intent, terms, fingerprint, request, result, kind, provider, amount, currency, created_at, changed_at, due_at, idempotency_key, payment_id)
		WITH RECURSIVE digits (d) AS (SELECT 0 UNION ALL SELECT d + 1 FROM digits WHERE d < 999)
		SELECT 'payment', %s, 1, 2, '%s', 1, 0, 0, '%s', '50000 KRW', '%032d', '{"amount":50000,"reference":"%070d"}', '{"ID":"%0240d"}',
			'pay', 'stripe', 50000, 'KRW', %s, %[7]s, %s, %s, %s
		FROM (SELECT CAST(a.d AS %s) * 1000 + b.d + %d AS n FROM digits a, digits b WHERE a.d < %d) AS numbers`,
		text("order-"), r.state, payonce.NewIntent(), 0, 0, 0, r.createdAt, cmp.Or(r.dueAt, "0"),
		text(strings.Repeat("k", 26)), text("pi_filled_"), integer, r.first, r.count/1000))
}

// scattered spreads new orders over the whole index, which is its worst case.
func scattered(n int) string { return fmt.Sprint("order-", uint32(n)*2654435761) }

// durable returns an empty database that flushes each commit to disk.
func durable(b *testing.B, name string) database {
	switch name {
	case "postgresql":
		return database{Dialect: journal.PostgreSQL, Driver: "pgx", DSN: testserver.Start(b, testserver.Postgres, "--fsync=on").NewDatabase(b)}
	case "mariadb":
		return database{Dialect: journal.MySQL, Driver: "mysql", DSN: testserver.Start(b, testserver.MariaDB, "--innodb-flush-log-at-trx-commit=1",
			"--innodb-buffer-pool-size=2G", "--innodb-log-file-size=512M").NewDatabase(b)}
	}
	return database{Dialect: journal.SQLite, Driver: "sqlite", DSN: b.TempDir() + "/shop.db?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)"}
}

// bench is a journal on a durable database, with our own contract and Stripe on loopback.
type bench struct {
	*journal.Journal
	database
	db     *sql.DB
	server *mockserver.Server
	client *payonce.Client
	stripe *shop
	told   chan string
	orders int
}

func newBench(b *testing.B, name string) *bench {
	x := &bench{database: durable(b, name), server: mockserver.Start(b), told: make(chan string, 1), orders: 2_000_000}
	x.db = x.open(b)
	x.db.SetMaxIdleConns(16)
	execute(b, x.db, "CREATE TABLE floor_orders (reference VARCHAR(255) PRIMARY KEY, intent TEXT, payment TEXT)")
	execute(b, x.db, "CREATE TABLE shipments (reference VARCHAR(255))")
	var err error
	x.client, err = payonce.New(payonce.Config{BaseURL: x.server.URL, APIKey: "sk_test"})
	must(b, err)
	b.Cleanup(x.client.CloseIdleConnections)
	x.Journal, err = journal.Open(b.Context(), x.db, x.client, journal.OnSettled(func(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
		select {
		case x.told <- e.Reference:
		default:
		}
		return x.ship(ctx, tx, e.Reference)
	}))
	must(b, err)

	x.stripe = &shop{server: mockserver.Start(b, mockserver.StripeDialect())}
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: x.stripe.server.URL, APIKey: "sk_test"})
	must(b, err)
	b.Cleanup(client.CloseIdleConnections)
	x.stripe.Journal, err = x.Via("stripe", client)
	must(b, err)
	return x
}

func (x *bench) forgetTold() {
	select {
	case <-x.told:
	default:
	}
}

func (x *bench) ship(ctx context.Context, tx *sql.Tx, reference string) error {
	_, err := tx.ExecContext(ctx, x.bind("INSERT INTO shipments VALUES (?)"), reference)
	return err
}

func (x *bench) newOrder(card string) payonce.PaymentParams {
	x.orders++
	return order(scattered(x.orders), card)
}

// floor is the least that a payment needs: a commit of its key, the call, and a commit of the result with the shipment.
func (x *bench) floor(b *testing.B) {
	ctx, params := b.Context(), x.newOrder("pm_card")
	params.Intent = payonce.NewIntent()
	_, err := x.db.ExecContext(ctx, x.bind("INSERT INTO floor_orders VALUES (?, ?, '')"), params.Reference, params.Intent)
	must(b, err)
	payment, err := x.client.CreatePayment(ctx, params)
	must(b, err)
	tx, err := x.db.BeginTx(ctx, nil)
	must(b, err)
	_, err = tx.ExecContext(ctx, x.bind("UPDATE floor_orders SET payment = ? WHERE reference = ?"), payment.ID, params.Reference)
	must(b, cmp.Or(err, x.ship(ctx, tx, params.Reference), tx.Commit()))
}

// BenchmarkJournal times each call beside 10,000 and 1,000,000 orders, of which a tenth are open and not yet due.
func BenchmarkJournal(b *testing.B) {
	for _, name := range []string{"sqlite", "postgresql", "mariadb"} {
		b.Run(name, func(b *testing.B) {
			x, filled := newBench(b, name), 0
			createdAt, dueAt := fmt.Sprint(time.Now().Add(-30*day).UnixMilli(), " + n * 1000"), fmt.Sprint(time.Now().Add(day).UnixMilli(), " + n")
			for _, size := range []int{10_000, 1_000_000} {
				b.Run(fmt.Sprint("rows=", size), func(b *testing.B) {
					for ; filled < size; filled += 10_000 {
						fill(b, x.db, x.Dialect, rows{filled, 9_000, "succeeded", createdAt, ""})
						fill(b, x.db, x.Dialect, rows{filled + 9_000, 1_000, "waiting", createdAt, dueAt})
					}
					if x.Dialect == journal.PostgreSQL {
						execute(b, x.db, "VACUUM ANALYZE payonce_journal") // as autovacuum would have
					}
					x.benchmarkWrites(b)
					x.benchmarkReads(b)
				})
			}
		})
	}
}

func (x *bench) benchmarkWrites(b *testing.B) {
	// Pay takes turns with the floor, so that both meet the same disk and load.
	b.Run("pay", func(b *testing.B) {
		var floor time.Duration
		for b.Loop() {
			b.StopTimer()
			start := time.Now()
			x.floor(b)
			floor += time.Since(start)
			b.StartTimer()
			_, err := x.Pay(b.Context(), x.newOrder("pm_card"))
			must(b, err)
		}
		b.ReportMetric(float64(b.Elapsed())/float64(floor), "x-floor")
	})
	// Run settles and tells one lost reply.
	b.Run("run", func(b *testing.B) {
		ctx, stop := context.WithCancel(b.Context())
		stopped := make(chan error)
		go func() { stopped <- x.Run(ctx) }()
		for b.Loop() {
			b.StopTimer()
			params := x.newOrder("pm_card")
			x.forgetTold()
			x.server.Script(mockserver.ErrorAfter, mockserver.Unauthorized.OnLookups())
			_, err := x.Pay(ctx, params)
			wantOutcome(b, err, payonce.Unknown)
			b.StartTimer()
			equal(b, "told", <-x.told, params.Reference)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
		stop()
		wantError(b, <-stopped, context.Canceled)
	})
	b.Run("cancel", func(b *testing.B) {
		for b.Loop() {
			must(b, x.Cancel(b.Context(), x.newOrder("").Reference))
		}
	})
	b.Run("webhook", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			params := x.newOrder(challengeCard)
			_, err := x.stripe.Pay(b.Context(), params)
			secret := payonce.ActionOf(err).ClientSecret
			must(b, x.stripe.server.BuyerPays(secret, ""))
			id, _, _ := strings.Cut(secret, "_secret_")
			x.forgetTold()
			b.StartTimer()
			equal(b, "status", x.stripe.post(webhookSecret, succeededEvent(id, params.Reference)), http.StatusOK)
			equal(b, "told", <-x.told, params.Reference)
		}
	})
}

func (x *bench) benchmarkReads(b *testing.B) {
	b.Run("idle", func(b *testing.B) {
		for b.Loop() {
			must(b, x.Recover(b.Context(), journal.Recovery{}))
		}
	})
	b.Run("get", func(b *testing.B) {
		for n := 0; b.Loop(); n++ {
			_, err := x.Get(b.Context(), scattered(n%10_000))
			must(b, err)
		}
	})
	b.Run("stats", func(b *testing.B) {
		for b.Loop() {
			_, err := x.Stats(b.Context())
			must(b, err)
		}
	})
	// Each list stops at 100 entries.
	for _, list := range []struct {
		name   string
		filter journal.Filter
	}{
		{"all", journal.Filter{}},
		{"pending", journal.Filter{States: []journal.State{journal.Pending}}},
		{"period", journal.Filter{Operation: journal.Payments, From: time.Now().Add(-30*day + time.Hour)}},
		{"refunds", journal.Filter{Operation: journal.Refunds}},
		{"refunded", journal.Filter{States: []journal.State{journal.Refunded}}},
		{"search", journal.Filter{Search: scattered(5000)}},
	} {
		b.Run("list-"+list.name, func(b *testing.B) {
			for b.Loop() {
				count := 0
				for _, err := range x.List(b.Context(), list.filter) {
					if must(b, err); count == 99 {
						break
					}
					count++
				}
			}
		})
	}
}

// BenchmarkBacklog times what follows an upgrade or downtime, for each of 20,000 rows: Open migrates
// them from schema version 1, and Recover then settles and tells them all.
func BenchmarkBacklog(b *testing.B) {
	const count = 20_000
	for _, name := range []string{"sqlite", "postgresql", "mariadb"} {
		b.Run(name, func(b *testing.B) {
			var migrating, settling time.Duration
			for b.Loop() {
				d, ctx := durable(b, name), b.Context()
				db := d.open(b)
				db.SetMaxIdleConns(16)
				script, err := os.ReadFile("schema/" + string(d.Dialect) + ".sql")
				must(b, err)
				runScript(b, db, string(script))
				execute(b, db, fmt.Sprintf(`INSERT INTO payonce_journal
					WITH RECURSIVE digits (d) AS (SELECT 0 UNION ALL SELECT d + 1 FROM digits WHERE d < 999)
					SELECT 'op', CONCAT('order-', a.d * 1000 + b.d), 1, 1, 'open', 1, 1, 0, CONCAT('v1.946684800000000000.key-', a.d * 1000 + b.d),
						'1', '1', '1', '' FROM digits a, digits b WHERE a.d < %d`, count/1000))

				start := time.Now()
				var told atomic.Int64
				j, err := journal.Open(ctx, db, nil, journal.OnSettled(func(context.Context, *sql.Tx, journal.Entry) error { told.Add(1); return nil }))
				must(b, err)
				migrating += time.Since(start)
				found := func(context.Context, payonce.Intent, int) (int, error) { return 1, nil }
				_, err = journal.Register(j, journal.Operation[int, int]{Name: "op", Send: found, Resolve: found})
				must(b, err)
				start = time.Now()
				must(b, j.Recover(ctx, journal.Recovery{}))
				settling += time.Since(start)
				equal(b, "told", told.Load(), count)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(migrating.Microseconds())/float64(b.N*count), "migrate-µs/row")
			b.ReportMetric(float64(settling.Microseconds())/float64(b.N*count), "settle-µs/row")
		})
	}
}
