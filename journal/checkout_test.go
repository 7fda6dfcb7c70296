package journal_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

const (
	day           = 24 * time.Hour
	challengeCard = "pm_card_threeDSecure2Required"
	debit         = "pm_usBankAccount_processing"
)

// api is a provider, and the mock's dialect for it.
type api struct {
	name     string
	provider payonce.Provider
	key      string
	dialect  []mockserver.Option
}

var (
	ownAPI  = api{"payonce", payonce.Provider{}, "sk_test", nil}
	coreAPI = api{"core", payonce.Provider{}, "sk_test", []mockserver.Option{mockserver.CoreOnly()}}
	stripe  = api{"stripe", payonce.Stripe, "sk_test", []mockserver.Option{mockserver.StripeDialect()}}
	toss    = api{"toss", payonce.Toss, "test_sk", []mockserver.Option{mockserver.TossDialect()}}
	portOne = api{"portone", payonce.PortOne, "secret", []mockserver.Option{mockserver.PortOneDialect()}}
	payPal  = api{"paypal", payonce.PayPal, "client:secret", []mockserver.Option{mockserver.PayPalDialect()}}
)

// checkout is a shop whose OnSettled writes each result to a table of its own.
type checkout struct {
	*shop
	api api
	// inHook, if set, runs in OnSettled after that write.
	inHook atomic.Pointer[func(context.Context, journal.Entry) error]
}

// inEachCheckout runs a test on each real database, in virtual time.
func inEachCheckout(t *testing.T, a api, test func(*testing.T, *checkout)) {
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) { test(t, newCheckout(t, d, a)) })
	})
}

func newCheckout(t *testing.T, d database, a api) *checkout {
	c := &checkout{api: a, shop: &shop{t: t, database: d, db: d.open(t), server: a.start(t)}}
	execute(t, c.db, "CREATE TABLE told (reference VARCHAR(255), n BIGINT, state VARCHAR(32))")
	var count atomic.Int64
	c.options = []journal.Option{journal.OnSettled(func(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
		_, err := tx.ExecContext(ctx, d.bind("INSERT INTO told VALUES (?, ?, ?)"), e.Reference, count.Add(1), string(e.State))
		if f := c.inHook.Load(); f != nil && err == nil {
			return (*f)(ctx, e)
		}
		return err
	})}
	c.reopen(a.key)
	return c
}

func (d database) bind(statement string) string {
	for n := 1; d.Dialect == journal.PostgreSQL && strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", fmt.Sprint("$", n), 1)
	}
	return statement
}

func (a api) start(t *testing.T) *mockserver.Server {
	return mockserver.Start(t, append(slices.Clip(a.dialect), mockserver.InMemory())...)
}

func (a api) newClient(t *testing.T, server *mockserver.Server, through http.RoundTripper, key string) *payonce.Client {
	client, err := payonce.New(payonce.Config{Provider: a.provider, BaseURL: server.URL, APIKey: key, HTTPClient: &http.Client{Transport: through}})
	must(t, err)
	return client
}

// reopen restarts the shop with an API key.
func (c *checkout) reopen(key string, options ...journal.Option) {
	c.t.Helper()
	c.client = c.api.newClient(c.t, c.server, c.shop, key)
	var err error
	c.Journal, err = journal.Open(c.t.Context(), c.db, c.client, append(slices.Clip(c.options), options...)...)
	must(c.t, err)
}

// via adds another provider, on a server of its own, to the same orders.
func (c *checkout) via(a api) *shop {
	c.t.Helper()
	s := &shop{t: c.t, database: c.database, db: c.db, server: a.start(c.t)}
	s.client = a.newClient(c.t, s.server, s, a.key)
	var err error
	s.Journal, err = c.Via(a.name, s.client)
	must(c.t, err)
	return s
}

func (c *checkout) setHook(f func(context.Context, journal.Entry) error) {
	c.inHook.Store(&f)
	if f == nil {
		c.inHook.Store(nil)
	}
}

// told returns the states that OnSettled has committed for each reference, in order.
func (c *checkout) told() map[string][]journal.State {
	c.t.Helper()
	rows, err := c.db.Query("SELECT reference, state FROM told ORDER BY n")
	must(c.t, err)
	defer rows.Close()
	told := map[string][]journal.State{}
	for rows.Next() {
		var reference string
		var state journal.State
		must(c.t, rows.Scan(&reference, &state))
		told[reference] = append(told[reference], state)
	}
	must(c.t, rows.Err())
	return told
}

func (c *checkout) wantTold(reference string, want ...journal.State) {
	c.t.Helper()
	if got := c.told()[reference]; !slices.Equal(got, want) {
		o, _ := c.Get(c.t.Context(), reference)
		c.t.Fatalf("OnSettled got %q for %q, want %q: %+v", got, reference, want, o.Attempts)
	}
}

// run starts Run on the shop and on these replicas, until stop or the end of the test.
func (s *shop) run(replicas ...*journal.Journal) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	for _, j := range append(replicas, s.Journal) {
		running.Go(func() { wantError(s.t, j.Run(ctx), context.Canceled) })
	}
	stop = func() {
		synctest.Wait()
		cancel()
		running.Wait()
	}
	s.t.Cleanup(running.Wait)
	return stop
}

// runFor lets time pass under Run. It skips the stretches in which nothing is
// due, since polling a real database through days of virtual time is slow.
func (s *shop) runFor(d time.Duration) {
	s.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		stop := s.run()
		for idle := false; !idle && time.Now().Before(end); {
			time.Sleep(min(15*time.Second, time.Until(end)))
			synctest.Wait()
			idle = s.untilDue() > time.Minute
		}
		stop()
		time.Sleep(min(s.untilDue(), time.Until(end)))
	}
}

func (s *shop) untilDue() time.Duration {
	var due sql.NullInt64
	must(s.t, s.db.QueryRow(s.database.bind("SELECT MIN(t) FROM (SELECT MIN(due_at) AS t FROM payonce_journal WHERE due_at > 0 "+
		"UNION ALL SELECT MIN(tell_at) FROM payonce_journal WHERE tell_at >= ?) AS times"), time.Now().UnixMilli()).Scan(&due))
	if !due.Valid {
		return 365 * day
	}
	return time.Until(time.UnixMilli(due.Int64))
}

// pending pays an order that must end up waiting, and returns the provider's id.
func (s *shop) pending(params payonce.PaymentParams) string {
	s.t.Helper()
	err := s.unpaid(params, payonce.Unknown)
	wantError(s.t, err, payonce.ErrPending)
	s.recorded(params.Reference, journal.Pending)
	return err.PaymentID
}

func (s *shop) held(params payonce.PaymentParams) *payonce.Payment {
	s.t.Helper()
	payment, err := s.Authorize(s.t.Context(), params)
	must(s.t, err)
	equal(s.t, "status", payment.Status, "held")
	return payment
}

func (s *shop) refund(reference, paymentID string, want payonce.Outcome) (*payonce.Refund, error) {
	s.t.Helper()
	refund, err := s.Refund(s.t.Context(), payonce.RefundParams{PaymentID: paymentID, Amount: 10_000, Reference: reference})
	wantOutcome(s.t, err, want)
	return refund, err
}

// cutOffAt runs f. Its request that moves money meets the fault, and then the provider is out of reach.
func (s *shop) cutOffAt(fault mockserver.Fault, f func()) {
	s.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodPost || strings.HasSuffix(r.URL.Path, "/token") || r.URL.Path == "/v1/payment_intents" {
			return next.RoundTrip(r)
		}
		s.server.Script(fault)
		defer s.disconnect()
		return next.RoundTrip(r)
	}
	defer func() { s.intercept = nil }()
	f()
}

func (s *shop) payInDoubt(params payonce.PaymentParams, fault mockserver.Fault) {
	s.t.Helper()
	s.cutOffAt(fault, func() { _ = s.unpaid(params, payonce.Unknown) })
	s.recorded(params.Reference, journal.InDoubt)
}

// wantNotStored fails the test if any column of the journal holds the text.
func (s *shop) wantNotStored(text string) {
	s.t.Helper()
	for _, stored := range cells(s.t, s.db, "SELECT * FROM payonce_journal") {
		if strings.Contains(stored, text) {
			s.t.Fatalf("the journal holds %q: %s", text, stored)
		}
	}
}
