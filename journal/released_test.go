package journal_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// restore loads what the first release wrote to this kind of database.
func restore(t *testing.T, d database) {
	dump, err := os.ReadFile("testdata/version1/" + string(d.Dialect) + ".sql")
	must(t, err)
	runScript(t, d.open(t), string(dump))
}

// firstReleasesStates is what the rows of testdata/version1 mean.
const firstReleasesStates = `payment abandoned 1: not executed
payment by hand 1: not executed
payment crashed 1: in doubt
payment declined 1: declined
payment declined, unreported 1: declined
payment open 1: in doubt
payment paid 1: paid
payment paid, unreported 1: paid
payment second card 1: declined
payment second card 2: paid
payment unsent 1: refused
payment 주문 🎁  1: paid
refund open 1: in doubt
refund refunded 1: refunded
refund refused 1: not executed
sdk.charge crashed 1: in doubt
sdk.charge open 1: in doubt
sdk.charge paid 1: paid
sdk.charge untracked 1: in doubt`

func wantFirstReleasesRows(t *testing.T, j *journal.Journal) {
	t.Helper()
	missing := map[string]bool{}
	for line := range strings.SplitSeq(firstReleasesStates, "\n") {
		missing[line] = true
	}
	for e, err := range j.List(t.Context(), journal.Filter{}) {
		must(t, err)
		line := fmt.Sprintf("%s %s %d: %s", e.Operation, e.Reference, e.Attempt, e.State)
		equal(t, line+" is expected", missing[line], true)
		delete(missing, line)
	}
	equal(t, fmt.Sprint("rows missing ", missing), len(missing), 0)
}

func TestTheFirstReleasesJournalOpensWholeAndGetsSettled(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) {
			restore(t, d)
			time.Sleep(time.Hour)
			c := newCheckout(t, d, ownAPI)
			wantFirstReleasesRows(t, c.Journal)
			c.sendsNothing(func() {
				equal(t, "payment", c.paid(order("paid", "pm_card")).ID, "pay_1")
				equal(t, "code", c.unpaid(order("declined", "pm_declined"), payonce.Declined).Code, "card_declined")
				equal(t, "code", c.unpaid(order("abandoned", "pm_card"), payonce.NotExecuted).Code, "abandoned")
			})
			equal(t, "found by id", len(c.list(journal.Filter{Search: "pay_1"})), 4)

			// This server is new, so it is given the payment that the open refund is for, and one of the open orders.
			_, err := c.client.CreatePayment(t.Context(), order("paid", "pm_card"))
			must(t, err)
			charged := order("crashed", "pm_card")
			charged.Intent = c.recorded("crashed", journal.InDoubt).Attempts[0].Intent
			_, err = c.client.CreatePayment(t.Context(), charged)
			must(t, err)
			c.runFor(time.Second)
			c.wantTold("crashed", journal.Paid)
			c.wantTold("paid, unreported", journal.Paid)
			c.wantTold("declined, unreported", journal.Declined)
			c.wantTold("by hand", journal.NotExecuted)
			for _, reported := range []string{"paid", "declined", "second card", "refunded"} {
				c.wantTold(reported)
			}
			c.recorded("open", journal.NotExecuted)
			equal(t, "refunds", len(c.server.Refunds()), 1)
			c.paid(order("unsent", "pm_card"))

			resolve := func(context.Context, payonce.Intent, charge) (string, error) { return "pi_found", nil }
			_, err = journal.Register(c.Journal, journal.Operation[charge, string]{Name: "sdk.charge", Send: resolve, Resolve: resolve})
			must(t, err)
			c.runFor(time.Minute)
			wantError(t, only(t, c.unsettled(), payonce.Unknown).Err, payonce.ErrUntracked)
		})
	})
}

func TestReplicasMigrateTogether(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		restore(t, d)
		journals, errs := make([]*journal.Journal, 8), make([]error, 8)
		var replicas sync.WaitGroup
		for i := range errs {
			db := d.open(t)
			replicas.Go(func() { journals[i], errs[i] = journal.Open(t.Context(), db, nil) })
		}
		replicas.Wait()
		must(t, errors.Join(errs...))
		wantFirstReleasesRows(t, journals[0])
	})
}

// A replica of the first release refuses an order with a state that it does
// not know, and its Recover reads only rows with pending = 1.
func TestReplicasOfTheFirstReleaseMayKeepRunning(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		own := c.via(ownAPI)
		c.pending(order("pending", challengeCard))
		c.held(order("held", "pm_card"))
		must(t, c.Cancel(t.Context(), "cancelled"))
		c.payInDoubt(order("in doubt", "pm_card"), mockserver.DropAfter)
		var touchable int
		must(t, c.db.QueryRow("SELECT COUNT(*) FROM payonce_journal WHERE pending = 1 OR "+
			"state IN ('open', 'unsent', 'untracked', 'declined', 'abandoned', 'succeeded')").Scan(&touchable))
		equal(t, "rows that it would act on", touchable, 0)

		// It goes on adding rows of its own.
		rows, err := os.ReadFile("testdata/version1.sql")
		must(t, err)
		runScript(t, c.db, string(rows))
		equal(t, "payment", c.paid(order("paid", "pm_card")).ID, "pay_1")
		c.runFor(time.Minute)
		c.wantTold("open", journal.Paid)
		c.wantTold("declined", journal.Declined)
		own.wantCharges("pm_card")
	})
}

func TestATeamWithItsOwnMigrationsIsToldWhatToApply(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		restore(t, d)
		admin, app := d.open(t), d
		tables := []string{"payonce_journal", "payonce_journal_schema"}
		grant := func() {
			for _, table := range tables {
				execute(t, admin, "GRANT SELECT, INSERT, UPDATE ON "+table+" TO "+map[journal.Dialect]string{
					journal.PostgreSQL: "app", journal.MySQL: "app@'127.0.0.1'"}[d.Dialect])
			}
		}
		_, address, _ := strings.Cut(d.DSN, "@")
		switch d.Dialect {
		case journal.PostgreSQL:
			execute(t, admin, "DO $$ BEGIN CREATE ROLE app LOGIN PASSWORD 'app'; EXCEPTION WHEN duplicate_object THEN END $$")
			app.DSN = "postgres://app:app@" + address
		case journal.MySQL:
			execute(t, admin, "CREATE USER IF NOT EXISTS app@'127.0.0.1' IDENTIFIED BY 'app'")
			app.DSN = "app:app@" + address
		default:
			grant = func() { app = d } // SQLite has no roles
			app.DSN += "&_pragma=query_only(1)"
		}
		if d.Dialect != journal.SQLite {
			grant()
		}
		script := "schema/" + string(d.Dialect) + ".2.sql"
		_, err := journal.Open(t.Context(), app.open(t), nil)
		wantText(t, err, "if you run your own migrations, apply journal/"+script)

		migration, err := os.ReadFile(script)
		must(t, err)
		runScript(t, admin, string(migration))
		tables = append(tables, "payonce_journal_notes")
		grant()
		j, err := journal.Open(t.Context(), app.open(t), nil)
		must(t, err)
		wantFirstReleasesRows(t, j)
	})
}
