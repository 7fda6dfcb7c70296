package journal_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
)

func runScript(t testing.TB, db *sql.DB, script string) {
	t.Helper()
	for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
		execute(t, db, statement)
	}
}

func TestReplicasOpenANewDatabaseTogether(t *testing.T) {
	for range 3 {
		onEachDatabase(t, func(t *testing.T, d database) {
			errs := make([]error, 8)
			var replicas sync.WaitGroup
			for i := range errs {
				db := d.open(t)
				replicas.Go(func() { _, errs[i] = journal.Open(t.Context(), db, nil) })
			}
			replicas.Wait()
			must(t, errors.Join(errs...))
		})
	}
}

func TestANewerSchemaIsRefused(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.paid(order("order", "pm_card"))
		execute(t, s.db, "UPDATE payonce_journal SET state = 'from the future'")
		execute(t, s.db, "INSERT INTO payonce_journal_schema VALUES (3)")
		_, err := journal.Open(t.Context(), s.db, s.client)
		wantText(t, err, "schema version 3")
		wantText(t, s.unpaid(order("order", "pm_other"), payonce.Unknown), "from the future")
	})
}

// testdata/version1.sql holds rows as the first release wrote them. It must
// never change.
func TestVersionOneRowsUnderATeamsOwnMigration(t *testing.T) {
	rows, err := os.ReadFile("testdata/version1.sql")
	must(t, err)
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) {
			schema, err := journal.Schema(d.Dialect)
			must(t, err)
			runScript(t, d.open(t), schema+string(rows))
			s := newShop(t, d)
			s.sendsNothing(func() {
				payment := s.paid(order("paid", "pm_card"))
				equal(t, "payment", fmt.Sprintln(payment.ID, payment.Amount, payment.Currency, payment.Status, payment.Reference,
					payment.Metadata, payment.CreatedAt.Unix(), payment.Intent.Key()), "pay_1 50000 KRW succeeded paid map[a:b] 946684800 key-1\n")
				refund, err := s.Refund(t.Context(), payonce.RefundParams{PaymentID: "pay_1", Amount: 500, Reference: "paid"})
				must(t, err)
				equal(t, "refund", refund.ID+" "+refund.PaymentID, "re_1 pay_1")
				equal(t, "code", s.unpaid(order("declined", "pm_card"), payonce.Declined).Code, "card_declined")
			})
			entry := only(t, s.recovered(journal.Recovery{}), payonce.Succeeded)
			equal(t, "metadata", entry.Result.(*payonce.Payment).Metadata["a"], "b")
			equal(t, "key", s.server.Charges()[0].Key, "key-3")
			s.wantCharges("pm_card")
		})
	})
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	_, err := journal.Open(t.Context(), nil, nil)
	wantText(t, err, "db is nil")
	_, err = journal.Schema("oracle")
	wantText(t, err, "postgresql")

	memory := database{Dialect: journal.SQLite, Driver: "sqlite", DSN: ":memory:"}.open(t)
	_, err = journal.Open(t.Context(), memory, nil, journal.WithLease(10))
	wantText(t, err, "WithLease(10ns)")
	_, err = journal.Open(t.Context(), memory, nil)
	wantText(t, err, "SetMaxOpenConns(1)")
	memory.SetMaxOpenConns(1)
	_, err = journal.Open(t.Context(), memory, nil)
	must(t, err)
	memory.Close()
	_, err = journal.Open(t.Context(), memory, nil)
	wantText(t, err, "closed")

	manual := newDatabase(t, journal.MySQL)
	manual.DSN += "?autocommit=0"
	_, err = journal.Open(t.Context(), manual.open(t), nil)
	wantText(t, err, "autocommit")
}

func TestConnectionSettingsDoNotChangeTheResult(t *testing.T) {
	for _, test := range []struct {
		dialect  journal.Dialect
		settings string
	}{
		{journal.SQLite, "&_pragma=journal_mode(WAL)&_pragma=busy_timeout(5000)"},
		{journal.PostgreSQL, "&default_transaction_isolation=serializable"},
		{journal.PostgreSQL, "&default_query_exec_mode=simple_protocol"},
		{journal.MySQL, "?clientFoundRows=true&interpolateParams=true&sql_mode=''"},
	} {
		t.Run(string(test.dialect)+test.settings, func(t *testing.T) {
			d := newDatabase(t, test.dialect)
			d.DSN += test.settings
			synctest.Test(t, func(t *testing.T) {
				s := newShop(t, d)
				var callers sync.WaitGroup
				for i := range 24 {
					callers.Go(func() { s.paid(order(fmt.Sprint(`주문 '\`, i%4), fmt.Sprint("pm_card_", i%3))) })
				}
				callers.Wait()
				equal(t, "charges", len(s.server.Charges()), 4)
			})
		})
	}
}

func TestSQLiteWaitsForTheMerchantsOwnTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, newDatabase(t, journal.SQLite))
		tx, err := s.db.Begin()
		must(t, err)
		_, err = tx.Exec("CREATE TABLE orders (id TEXT)")
		must(t, err)
		s.sendsNothing(func() { wantText(t, s.unpaid(order("order", "pm_card"), payonce.Unknown), "locked") })
		time.AfterFunc(5*time.Second, func() { must(t, tx.Commit()) })
		s.paid(order("order", "pm_card"))
	})
}

func TestADatabaseServerThatCrashesAfterTheCharge(t *testing.T) {
	for _, engine := range engines[1:] {
		t.Run(string(engine.dialect), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, engine.server)
			s := newShop(t, database{Dialect: engine.dialect, Driver: engine.server.Driver, DSN: server.NewDatabase(t)})
			s.db.SetMaxIdleConns(0)
			s.afterNextReply(server.Stop)
			payment := s.paid(order("order", "pm_card"))
			s.sendsNothing(func() {
				_ = s.unpaid(order("order", "pm_other"), payonce.Unknown)
				_ = s.unpaid(order("new", "pm_card"), payonce.Unknown)
			})
			server.Restart(t)
			equal(t, "payment", s.paid(order("order", "pm_card")).ID, payment.ID)
			s.wantCharges("pm_card")
		})
	}
}

func TestNoDatabaseDriverIsLinked(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	must(t, err)
	for _, driver := range []string{"modernc.org", "jackc", "go-sql-driver", "redis"} {
		equal(t, "imports "+driver, strings.Contains(string(imports), driver), false)
	}
}
