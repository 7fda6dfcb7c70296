package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stormyStripe faults 30% of requests. The mock fails the test on a second charge for a reference.
func stormyStripe(t *testing.T, retry payonce.RetryPolicy) (*mockserver.Server, *payonce.Client) {
	stripe := mockserver.Start(t, mockserver.StripeDialect())
	must(t, stripe.Randomize(1, 0.3, mockserver.Storm()))
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: stripe.URL, APIKey: "sk_test", Retry: retry})
	must(t, err)
	t.Cleanup(client.CloseIdleConnections)
	return stripe, client
}

func run(t *testing.T, j *journal.Journal) {
	var running sync.WaitGroup
	running.Go(func() { _ = j.Run(t.Context()) })
	t.Cleanup(running.Wait)
}

func TestAPoolOfOneConnectionIsEnough(t *testing.T) {
	const orders = 20
	ctx := t.Context()
	stripe, client := stormyStripe(t, payonce.RetryPolicy{})
	pool, err := pgxpool.New(ctx, testserver.Shared(t, testserver.Postgres).NewDatabase(t)+"&pool_max_conns=1")
	must(t, err)
	t.Cleanup(pool.Close)
	_, err = pool.Exec(ctx, fmt.Sprintf("CREATE TABLE orders AS SELECT 'order-' || n AS id, 0 AS paid FROM generate_series(1, %d) n", orders))
	must(t, err)
	j, closeDB, err := OpenOnPool(ctx, pool, client)
	must(t, err)
	t.Cleanup(func() { must(t, closeDB()) })
	run(t, j)

	var clicks sync.WaitGroup
	for n := range 3 * orders {
		clicks.Go(func() {
			_, err := j.Pay(ctx, payonce.PaymentParams{Reference: fmt.Sprint("order-", n%orders+1), Amount: 4200, Currency: "EUR", PaymentMethod: "pm_card_visa"})
			if err != nil {
				t.Error(err)
			}
		})
	}
	clicks.Wait()

	var paidOnce int
	must(t, pool.QueryRow(ctx, "SELECT COUNT(*) FROM orders WHERE paid = 4200").Scan(&paidOnce))
	if charges := len(stripe.Charges()); charges != orders || paidOnce != orders {
		t.Errorf("%d charges, and %d orders marked paid once; want %d of each", charges, paidOnce, orders)
	}
}

type retryAtOnce struct{}

func (retryAtOnce) NextRetry(*rivertype.JobRow) time.Time {
	return time.Now().Add(50 * time.Millisecond)
}

// failSomeCommits makes every third transaction that enqueues a shipment fail at its commit.
const failSomeCommits = `
CREATE SEQUENCE commits;
CREATE FUNCTION fail_some() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF nextval('commits') % 3 = 1 THEN RAISE 'the commit failed'; END IF;
	RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER fail_some AFTER INSERT ON river_job INITIALLY DEFERRED
	FOR EACH ROW WHEN (NEW.kind = 'shipment') EXECUTE FUNCTION fail_some()`

func TestRiverRenewsAndShipsEachOrderOnce(t *testing.T) {
	ctx := t.Context()
	// Without the client's own retries, each fault leaves a payment in doubt for River or Run.
	stripe, client := stormyStripe(t, payonce.RetryPolicy{MaxAttempts: 1})
	db := testserver.Shared(t, testserver.Postgres).OpenDatabase(t)
	quiet := slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(riverdatabasesql.New(db), &rivermigrate.Config{Logger: quiet})
	must(t, err)
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	must(t, err)
	_, err = db.Exec(failSomeCommits)
	must(t, err)

	var j *journal.Journal
	var jobs *river.Client[*sql.Tx]
	for range 2 { // replicas
		workers := river.NewWorkers()
		river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[Shipment]) error { return nil }))
		j, jobs, err = OpenWithRiver(ctx, db, client, &river.Config{
			Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 8}}, Logger: quiet,
			RetryPolicy: retryAtOnce{}, MaxAttempts: 1000, FetchCooldown: 10 * time.Millisecond, FetchPollInterval: 50 * time.Millisecond,
		})
		must(t, err)
		must(t, jobs.Start(ctx))
		stopped := jobs.Stopped()
		t.Cleanup(func() { <-stopped })
		run(t, j)
	}

	renew := func(subscription, card string) (reference string) {
		for range 2 { // the scheduler enqueues each renewal twice
			_, err := jobs.Insert(ctx, Renewal{Subscription: subscription, Month: "2027-01", Customer: "cus_1", Card: card, Cents: 900}, nil)
			must(t, err)
		}
		return subscription + "/2027-01"
	}
	var want []string
	for n := range 20 {
		want = append(want, renew(fmt.Sprintf("sub-%02d", n), "pm_card_visa"))
	}
	renew("declined", "pm_card_chargeDeclined")
	must(t, j.Cancel(ctx, "cancelled/2027-01"))
	renew("cancelled", "pm_card_visa")
	debit := renew("sub-debit", "pm_usBankAccount_processing")

	awaitQuiet(t, db, j)
	expectJobs(t, db, "kind = 'renewal' AND state = 'cancelled'", "args->>'Subscription'", "cancelled", "cancelled", "declined", "declined")
	expectJobs(t, db, "kind = 'shipment'", "args->>'Order'", want...)

	// The debit clears after its jobs have ended, and a webhook tells of it.
	must(t, stripe.SendWebhooks(mockserver.Webhook{Handler: j.Webhook("whsec_test"), Secret: "whsec_test"}))
	pending, err := j.Get(ctx, debit)
	must(t, err)
	must(t, stripe.BankSettles(pending.Attempts[len(pending.Attempts)-1].PaymentID))
	await(t, "the debit is not paid", func() bool { order, _ := j.Get(ctx, debit); return order.State == journal.Paid })
	awaitQuiet(t, db, j)
	want = append(want, debit)
	expectJobs(t, db, "kind = 'shipment'", "args->>'Order'", want...)

	var charged []string
	for _, charge := range stripe.Charges() {
		charged = append(charged, charge.Reference)
	}
	if slices.Sort(charged); !slices.Equal(charged, want) {
		t.Errorf("charged %q, want %q", charged, want)
	}
	var commits, retried int
	must(t, db.QueryRow("SELECT (SELECT last_value FROM commits), COUNT(*) FROM river_job WHERE attempt > 1").Scan(&commits, &retried))
	if commits <= len(want) || retried == 0 {
		t.Errorf("the faults had no effect: %d commits for %d shipments, and %d jobs retried", commits, len(want), retried)
	}
}

func TestARenewalThatAnOutageEndedIsStillCollected(t *testing.T) {
	ctx := t.Context()
	stripe, client := stormyStripe(t, payonce.RetryPolicy{MaxAttempts: 1})
	j, err := journal.Open(ctx, testserver.Shared(t, testserver.Postgres).OpenDatabase(t), client)
	must(t, err)
	worker, job := renewer{journal: j}, &river.Job[Renewal]{Args: Renewal{Subscription: "sub", Month: "2027-01", Card: "pm_card_visa", Cents: 900}}

	stripe.Script(mockserver.None, mockserver.DropBefore)
	if worker.Work(ctx, job) == nil {
		t.Fatal("the job ended though its request was lost")
	}
	stripe.ClearFaults()
	await(t, "the payment is not abandoned", func() bool {
		must(t, j.Recover(ctx, journal.Recovery{ // as Run does after five minutes
			Finish: func(context.Context, journal.Entry) bool { return false },
			Report: func(context.Context, journal.Entry) error { return nil },
		}))
		order, _ := j.Get(ctx, "sub/2027-01")
		return order.State == journal.NotExecuted
	})

	must(t, worker.Work(ctx, job))
	must(t, worker.Work(ctx, job))
	if charges := len(stripe.Charges()); charges != 1 {
		t.Errorf("%d charges, want 1", charges)
	}
}

func await(t *testing.T, otherwise string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(otherwise)
		}
	}
}

// awaitQuiet waits until every job has ended and OnSettled has heard every result.
func awaitQuiet(t *testing.T, db *sql.DB, j *journal.Journal) {
	t.Helper()
	await(t, "jobs are still open", func() bool {
		var open int
		must(t, db.QueryRow("SELECT COUNT(*) FROM river_job WHERE finalized_at IS NULL").Scan(&open))
		stats, err := j.Stats(t.Context())
		must(t, err)
		return open+stats.Untold.Count == 0
	})
}

func expectJobs(t *testing.T, db *sql.DB, where, column string, want ...string) {
	t.Helper()
	var got string
	must(t, db.QueryRow("SELECT COALESCE(STRING_AGG("+column+", ' ' ORDER BY "+column+"), '') FROM river_job WHERE "+where).Scan(&got))
	if "["+got+"]" != fmt.Sprint(want) {
		t.Errorf("the jobs with %s are [%s], want %s", where, got, want)
	}
}
