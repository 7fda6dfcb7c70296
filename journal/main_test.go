package journal_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestMain(m *testing.M) {
	if plan := os.Getenv(childVariable); plan != "" {
		runChild(plan)
		return
	}
	testserver.Main(m)
}

// engines are the databases that the suite runs on. SQLite needs no server.
var engines = []struct {
	dialect journal.Dialect
	server  *testserver.Kind
}{{journal.SQLite, nil}, {journal.PostgreSQL, testserver.Postgres}, {journal.MySQL, testserver.MariaDB}}

// database is an empty database, which any process can open.
type database struct {
	Dialect     journal.Dialect
	Driver, DSN string
	// mishaps, if set, stand between the journal and the driver.
	mishaps *mishaps
}

func newDatabase(t testing.TB, dialect journal.Dialect) database {
	for _, engine := range engines {
		if engine.dialect == dialect && engine.server != nil {
			return database{Dialect: dialect, Driver: engine.server.Driver, DSN: testserver.Shared(t, engine.server).NewDatabase(t)}
		}
	}
	return database{Dialect: dialect, Driver: "sqlite", DSN: filepath.Join(t.TempDir(), "shop.db") + "?_pragma=synchronous(off)"}
}

func (d database) open(t testing.TB) *sql.DB {
	db, err := sql.Open(d.Driver, d.DSN)
	must(t, err)
	if d.mishaps != nil {
		db.Close()
		db = sql.OpenDB(unreliable{d, db.Driver()})
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func onEachDatabase(t *testing.T, test func(*testing.T, database)) {
	for _, engine := range engines {
		t.Run(string(engine.dialect), func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, engine.dialect))
		})
	}
}

// shop is a merchant with a journal, and the server that it pays through.
type shop struct {
	*journal.Journal
	t        *testing.T
	database database
	db       *sql.DB
	server   *mockserver.Server
	client   *payonce.Client
	options  []journal.Option
	// intercept, if set, stands between the client and the server.
	intercept func(*http.Request, http.RoundTripper) (*http.Response, error)
}

// inEachShop runs a test on each real database, in virtual time.
func inEachShop(t *testing.T, test func(*testing.T, *shop), options ...mockserver.Option) {
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) { test(t, newShop(t, d, options...)) })
	})
}

func newShop(t *testing.T, d database, options ...mockserver.Option) *shop {
	s := &shop{t: t, database: d, db: d.open(t), server: mockserver.Start(t, append(options, mockserver.InMemory())...)}
	var err error
	s.client, err = payonce.New(payonce.Config{BaseURL: s.server.URL, APIKey: "sk_test", HTTPClient: &http.Client{Transport: s}})
	must(t, err)
	s.Journal, err = journal.Open(t.Context(), s.db, s.client)
	must(t, err)
	return s
}

func (s *shop) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.intercept != nil {
		return s.intercept(r, s.server.Client().Transport)
	}
	return s.server.Client().Transport.RoundTrip(r)
}

// replica opens the same journal as another process would.
func (s *shop) replica() *journal.Journal {
	j, err := journal.Open(s.t.Context(), s.database.open(s.t), s.client, s.options...)
	must(s.t, err)
	return j
}

func order(reference, card string) payonce.PaymentParams {
	return payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: card, Reference: reference}
}

// pay pays and checks the outcome.
func (s *shop) pay(params payonce.PaymentParams, want payonce.Outcome) (*payonce.Payment, error) {
	s.t.Helper()
	payment, err := s.Pay(s.t.Context(), params)
	wantOutcome(s.t, err, want)
	if (payment != nil) != (want == payonce.Succeeded) {
		s.t.Fatalf("payment = %+v beside error %v", payment, err)
	}
	return payment, err
}

// paid pays an order that must succeed.
func (s *shop) paid(params payonce.PaymentParams) *payonce.Payment {
	s.t.Helper()
	payment, _ := s.pay(params, payonce.Succeeded)
	return payment
}

// unpaid pays an order that must not succeed, and returns its error.
func (s *shop) unpaid(params payonce.PaymentParams, want payonce.Outcome) *payonce.Error {
	s.t.Helper()
	_, err := s.pay(params, want)
	e, _ := errors.AsType[*payonce.Error](err)
	return e
}

// leaveInDoubt pays while every request meets the fault and lookups fail.
func (s *shop) leaveInDoubt(params payonce.PaymentParams, fault mockserver.Fault) payonce.Intent {
	s.t.Helper()
	s.server.Sustain(fault, mockserver.Unavailable.OnLookups())
	defer s.server.ClearFaults()
	return s.unpaid(params, payonce.Unknown).Intent
}

// recovered runs Recover and returns what it reported.
func (s *shop) recovered(r journal.Recovery) []journal.Entry {
	s.t.Helper()
	var mu sync.Mutex
	var entries []journal.Entry
	r.Report = func(_ context.Context, e journal.Entry) error {
		mu.Lock()
		defer mu.Unlock()
		entries = append(entries, e)
		return nil
	}
	must(s.t, s.Recover(s.t.Context(), r))
	return entries
}

func (s *shop) unsettled() []journal.Entry {
	s.t.Helper()
	entries, err := s.Unsettled(s.t.Context())
	must(s.t, err)
	return entries
}

// sent counts the requests that asked the server to move money.
func (s *shop) sent() (n int) {
	for _, r := range s.server.Requests() {
		if r.MovesMoney {
			n++
		}
	}
	return n
}

func (s *shop) wantCharges(cards ...string) {
	s.t.Helper()
	charges := s.server.Charges()
	equal(s.t, "charges", len(charges), len(cards))
	for i, card := range cards {
		equal(s.t, "card charged", charges[i].PaymentMethod, card)
	}
}

// sendsNothing fails the test if f asks the server to move money.
func (s *shop) sendsNothing(f func()) {
	s.t.Helper()
	before := s.sent()
	f()
	equal(s.t, "requests sent", s.sent()-before, 0)
}

// recorded returns an order as the journal has it, which must be in this state.
func (s *shop) recorded(reference string, want journal.State) journal.Order {
	s.t.Helper()
	o, err := s.Get(s.t.Context(), reference)
	must(s.t, err)
	if o.State != want {
		s.t.Fatalf("order %q is %s, want %s: %+v", reference, o.State, want, o.Attempts)
	}
	return o
}

// breakDatabase makes every statement of the journal fail until mendDatabase.
func (s *shop) breakDatabase() { execute(s.t, s.db, "ALTER TABLE payonce_journal RENAME TO hidden") }
func (s *shop) mendDatabase()  { execute(s.t, s.db, "ALTER TABLE hidden RENAME TO payonce_journal") }

// afterNextReply calls f once, between the server's reply and its arrival.
func (s *shop) afterNextReply(f func()) {
	s.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		s.intercept = nil
		defer f()
		return next.RoundTrip(r)
	}
}

func always(finish bool) journal.Recovery {
	return journal.Recovery{Finish: func(context.Context, journal.Entry) bool { return finish }}
}

func execute(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.Exec(statement)
	must(t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantOutcome(t testing.TB, err error, want payonce.Outcome) {
	t.Helper()
	if _, typed := errors.AsType[*payonce.Error](err); payonce.OutcomeOf(err) != want || typed != (err != nil) {
		t.Fatalf("got error %v (%T), want outcome %v", err, err, want)
	}
}

func wantError(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
}

func wantText(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

// only returns the single entry, which must have this outcome.
func only(t testing.TB, entries []journal.Entry, want payonce.Outcome) journal.Entry {
	t.Helper()
	if len(entries) != 1 || entries[0].Outcome != want {
		t.Fatalf("got entries %+v, want one with outcome %v", entries, want)
	}
	wantOutcome(t, entries[0].Err, want)
	return entries[0]
}
