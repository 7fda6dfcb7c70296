package journal_test

import (
	"database/sql"
	"maps"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/internal/desk"
)

// The database's own plan for each query that the journal runs must follow an index.
func TestNoQueryReadsTheWholeTable(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) {
			d = d.withMishaps()
			c := newCheckout(t, d, stripe)
			fill(t, c.db, d.Dialect, rows{count: 10_000, state: "succeeded", createdAt: "n + 1"})
			explain, fullScan := "EXPLAIN QUERY PLAN ", regexp.MustCompile(`SCAN payonce_journal\b|autoindex\w+ \(operation=\?\)`)
			switch d.Dialect {
			case journal.PostgreSQL:
				execute(t, c.db, "ANALYZE payonce_journal")
				explain, fullScan = "EXPLAIN ", regexp.MustCompile(`Seq Scan on payonce_journal\b`)
			case journal.MySQL:
				execute(t, c.db, "ANALYZE TABLE payonce_journal")
				explain, fullScan = "EXPLAIN ", regexp.MustCompile(`payonce_journal (ALL|index) `)
			}

			id := c.pending(order("order", challengeCard))
			must(t, c.server.BuyerPays(id, ""))
			c.post(webhookSecret, succeededEvent(id, "order"))
			_, _ = c.refund("refund", id, payonce.Succeeded)
			c.run()()
			c.unsettled()
			_, err := c.Stats(t.Context())
			must(t, err)
			since := time.Now().Add(-time.Hour)
			_, err = desk.Of(c.Journal).Totals(t.Context(), since)
			must(t, err)
			for _, f := range []journal.Filter{{From: since}, {Search: id}, {Operation: journal.Refunds}, {Operation: journal.Payments, From: since},
				{States: []journal.State{journal.Refunded, journal.Pending, journal.Duplicate}}} {
				c.list(f)
			}

			checked := 0
			for query, named := range maps.Clone(d.mishaps.queries) {
				_, condition, ok := strings.Cut(query, " FROM payonce_journal WHERE ")
				if !ok {
					continue
				}
				var args []any
				for _, arg := range named {
					args = append(args, arg.Value)
				}
				if plan := strings.Join(cells(t, c.db, explain+query, args...), " "); fullScan.MatchString(plan) {
					t.Errorf("%s\nis run as: %s", condition, plan)
				}
				checked++
			}
			equal(t, "many queries were checked", checked > 30, true)
		})
	})
}

// cells returns every value of a query's rows.
func cells(t *testing.T, db *sql.DB, query string, args ...any) (all []string) {
	t.Helper()
	rows, err := db.Query(query, args...)
	must(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	must(t, err)
	values := make([]any, len(columns))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for rows.Next() {
		must(t, rows.Scan(values...))
		for _, value := range values {
			all = append(all, value.(*sql.NullString).String)
		}
	}
	must(t, rows.Err())
	return all
}
