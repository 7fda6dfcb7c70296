package console_test

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
)

var databases = []struct {
	name string
	open func(testing.TB) *sql.DB
}{
	{"sqlite", func(t testing.TB) *sql.DB {
		db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
		must(t, err)
		t.Cleanup(func() { db.Close() })
		return db
	}},
	{"postgresql", func(t testing.TB) *sql.DB { return testserver.Start(t, testserver.Postgres).OpenDatabase(t) }},
	{"mariadb", func(t testing.TB) *sql.DB { return testserver.Start(t, testserver.MariaDB).OpenDatabase(t) }},
}

// filled returns the console of a journal with so many thousands of rows, all
// from the last 29 days. Of each thousand, 30 are refunds, 50 declined, 10
// pending, 10 voided holds and 1 in doubt. One row in 10,000 is a duplicate.
func filled(t testing.TB, name string, db *sql.DB, thousands int) http.Handler {
	j, err := journal.Open(t.Context(), db, nil)
	must(t, err)
	analyze := map[string]string{"postgresql": "VACUUM ANALYZE payonce_journal", "mariadb": "ANALYZE TABLE payonce_journal"}[name]
	named, bigint := func(prefix string) string { return "CONCAT('" + prefix + "', n)" }, "BIGINT"
	if name == "mariadb" {
		bigint = "SIGNED"
	}
	step := 29 * 24 * time.Hour.Milliseconds() / int64(thousands*1000)
	_, err = db.Exec(fmt.Sprintf(`INSERT INTO payonce_journal (operation, kind, state, reference, idempotency_key, payment_id, created_at, changed_at,
			attempt, revision, sends, pending, lease_until, intent, terms, fingerprint, request, result, provider, amount, currency, reported)
		WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers WHERE i < 999)
		SELECT CASE WHEN i < 30 THEN 'refund' ELSE 'payment' END, CASE WHEN i < 30 THEN 'refund' ELSE 'pay' END,
			CASE WHEN i < 30 THEN 'succeeded' WHEN i < 80 THEN 'declined' WHEN i < 90 THEN 'waiting' WHEN i < 100 THEN 'reversed'
				WHEN i = 100 THEN 'doubt' WHEN n %% 10000 = 101 THEN 'duplicate' ELSE 'succeeded' END,
			%s, %s, %s, %d - n * %d, %[4]d - n * %[5]d, 1, 2, 1, 0, 0, '%s', '1250 USD', '%032d', '%090d', '{"id":"%0200d"}', 'stripe', 1250, 'USD', 1
		FROM (SELECT b.i AS i, CAST(a.i AS %s) * 1000 + b.i AS n FROM numbers a, numbers b WHERE a.i < %d) AS made ORDER BY n DESC`,
		named("order-"), named("key-"), named("pi_"), time.Now().UnixMilli(), step, payonce.NewIntent(), 0, 0, 0, bigint, thousands))
	must(t, err)
	if analyze != "" {
		_, err = db.Exec(analyze)
		must(t, err)
	}
	h, err := console.New(j, console.Config{Authorize: as(operator, true)})
	must(t, err)
	return h
}

func exportLink(days int) string {
	now := time.Now().UTC()
	return "?view=csv&from=" + now.AddDate(0, 0, -days).Format(time.DateOnly) + "&to=" + now.Format(time.DateOnly)
}

func TestEachDatabaseGivesTheSamePages(t *testing.T) {
	for _, d := range databases {
		t.Run(d.name, func(t *testing.T) {
			s := &shop{t: t, console: filled(t, d.name, d.open(t), 1)}
			s.get("?days=30").says(http.StatusOK, "In doubt 1", "Pending 10", "paid 898 refunded 30", "declined 50", "reversed 10").lists("order-101", "order-100")
			s.get("?q=pi_500").says(http.StatusOK, "order-500 paid 12.50 USD")
			if lines := strings.Count(s.get(exportLink(30)).html, "\n"); lines != 1001 {
				t.Errorf("the export has %d lines, want a heading and 1,000 rows", lines)
			}
		})
	}
}

// discard is a reply that keeps only its status.
type discard struct{ *httptest.ResponseRecorder }

func (discard) Write(p []byte) (int, error) { return io.Discard.Write(p) }

func BenchmarkPagesAtAMillionRows(b *testing.B) {
	for _, d := range databases {
		b.Run(d.name, func(b *testing.B) {
			h := filled(b, d.name, d.open(b), 1000)
			for _, page := range [][2]string{
				{"overview", ""},
				{"overview-of-every-row", "?days=30"},
				{"list-paid", "?view=list&state=paid"},
				{"list-refunded", "?view=list&state=refunded"},
				{"search", "?q=pi_500500"},
				{"search-in-vain", "?q=nothing"},
				{"order", view("order", "order-500500")},
				{"cancel", view("cancel", "order-500100")},
				{"settle", view("settle", "order-500100")},
				{"export-of-every-row", exportLink(30)},
			} {
				b.Run(page[0], func(b *testing.B) {
					for b.Loop() {
						w := discard{httptest.NewRecorder()}
						if h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+page[1], nil)); w.Code >= http.StatusBadRequest {
							b.Fatalf("status %d", w.Code)
						}
					}
				})
			}
		})
	}
}
