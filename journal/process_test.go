package journal_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

const childVariable = "JOURNAL_TEST_CHILD"

// plan is the work of a child process. It prints "reference payment-id" for
// each order that it learns is paid, and "reference -" for one that is not.
type plan struct {
	Database database
	URL      string
	Orders   int // to pay; with none, it recovers one entry
	Card     string
	Abandon  bool
	Hook     bool   // it has OnSettled, which ships, and runs Run until the order has been shipped
	HaltAt   string // where it prints "halted" and waits to be killed
}

// The steps at which a child is killed.
const (
	beforeWrite = "before the write"
	afterWrite  = "after the write"
	inFlight    = "in flight"
	afterReply  = "after the reply"
	inReport    = "while reporting"
	inHook      = "in OnSettled"
	afterPay    = "after Pay"
)

func (p plan) reach(step string) {
	if p.HaltAt == step {
		fmt.Println("halted")
		select {}
	}
}

func (p plan) RoundTrip(r *http.Request) (*http.Response, error) {
	p.reach(afterWrite)
	defer p.reach(afterReply)
	return http.DefaultTransport.RoundTrip(r)
}

func runChild(encoded string) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		log.Fatal("the parent has gone")
	}()
	var p plan
	check(json.Unmarshal([]byte(encoded), &p))
	ctx := context.Background()
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 32
	client, err := payonce.New(payonce.Config{BaseURL: p.URL, APIKey: "sk_test", HTTPClient: &http.Client{Transport: p},
		Retry: payonce.RetryPolicy{MaxAttempts: 3, InitialBackoff: 2 * time.Millisecond, MaxBackoff: 20 * time.Millisecond}})
	check(err)
	db, err := sql.Open(p.Database.Driver, p.Database.DSN)
	check(err)
	db.SetMaxIdleConns(32)
	lease := journal.WithLease(300 * time.Millisecond)
	if p.Hook {
		j, err := journal.Open(ctx, db, client, lease, journal.OnSettled(p.ship))
		check(err)
		check(p.payOrRun(ctx, j))
		return
	}
	j, err := journal.Open(ctx, db, client, lease)
	check(err)

	var reported atomic.Bool
	recovery := always(!p.Abandon)
	recovery.Report = func(_ context.Context, e journal.Entry) error {
		p.reach(inReport)
		if payment, ok := e.Result.(*payonce.Payment); ok {
			fmt.Println(e.Reference, payment.ID)
		} else if p.Orders == 0 {
			fmt.Println(e.Reference, "-")
		}
		reported.Store(true)
		return nil
	}
	var next, done atomic.Int64
	for range 8 {
		go func() {
			for n := next.Add(1); n <= int64(p.Orders); n = next.Add(1) {
				p.reach(beforeWrite)
				params := order(fmt.Sprint("order-", n), p.Card)
				fmt.Println(params.Reference, payUntilPaid(ctx, j, params).ID)
				done.Add(1)
			}
		}()
	}
	for done.Load() < int64(p.Orders) || p.Orders == 0 && !reported.Load() {
		if p.Orders != 1 {
			// On a starved machine, SQLite's lock can be out of reach for a whole pass.
			if err := j.Recover(ctx, recovery); err != nil && !strings.Contains(err.Error(), "database is locked") {
				log.Fatal(err)
			}
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (p plan) ship(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
	_, err := tx.ExecContext(ctx, p.Database.bind("INSERT INTO shipments VALUES (?)"), e.Reference+" "+string(e.State)+" "+e.PaymentID)
	p.reach(inHook)
	return err
}

// payOrRun pays one order or, with none, runs Run until nothing is open or untold.
func (p plan) payOrRun(ctx context.Context, j *journal.Journal) error {
	if p.Orders > 0 {
		defer p.reach(afterPay)
		_, err := j.Pay(ctx, order("order-1", p.Card))
		return err
	}
	go func() { log.Fatal(j.Run(ctx)) }()
	for ; ; time.Sleep(20 * time.Millisecond) {
		if stats, err := j.Stats(ctx); err != nil || stats == (journal.Stats{}) {
			return err
		}
	}
}

// payUntilPaid is a buyer who never gives up.
func payUntilPaid(ctx context.Context, j *journal.Journal, params payonce.PaymentParams) *payonce.Payment {
	var failed payonce.Intent
	for ; ; time.Sleep(5 * time.Millisecond) {
		payment, err := j.PayAgain(ctx, params, failed)
		if err == nil {
			return payment
		}
		if e, _ := errors.AsType[*payonce.Error](err); e.Code == "abandoned" {
			failed = e.Intent
		}
	}
}

type child struct {
	*exec.Cmd
	output *bufio.Reader
}

func startChild(t *testing.T, p plan) child {
	encoded, err := json.Marshal(p)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	return child{cmd, bufio.NewReader(stdout)}
}

// finish waits for the child to succeed and returns its output.
func (c child) finish(t *testing.T) string {
	output, err := io.ReadAll(c.output)
	if err := errors.Join(err, c.Wait()); err != nil {
		t.Error(err)
	}
	return strings.TrimSpace(string(output))
}

// crash runs a child up to a step and kills it with SIGKILL.
func crash(t *testing.T, server *mockserver.Server, p plan, step string) {
	if step == inFlight {
		server.Script(mockserver.Slow.For(time.Hour))
		defer server.Wait()
		defer server.Advance(time.Hour)
	}
	p.HaltAt = step
	c := startChild(t, p)
	if step == inFlight {
		for deadline := time.Now().Add(time.Minute); len(server.Requests()) == 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	} else {
		line, _ := c.output.ReadString('\n')
		equal(t, "the child's output", line, "halted\n")
	}
	must(t, c.Process.Kill())
	wantText(t, c.Wait(), "killed")
}

func TestAKilledProcessChargesOnce(t *testing.T) {
	restarts := map[string]plan{"pay": {Orders: 1}, "finish": {}, "abandon": {Abandon: true}}
	for _, step := range []string{beforeWrite, afterWrite, inFlight, afterReply} {
		for name, restart := range restarts {
			if step == beforeWrite && name != "pay" {
				continue // there is nothing to recover
			}
			t.Run(step+", then "+name, func(t *testing.T) {
				t.Parallel()
				onEachDatabase(t, func(t *testing.T, d database) {
					server := mockserver.Start(t)
					p := plan{Database: d, URL: server.URL, Orders: 1, Card: "pm_card"}
					crash(t, server, p, step)
					charged := step == inFlight || step == afterReply
					equal(t, "charged before the restart", len(server.Charges()) == 1, charged)

					p.Orders, p.Abandon = restart.Orders, restart.Abandon
					output := startChild(t, p).finish(t)
					if p.Abandon && !charged {
						equal(t, "charges", len(server.Charges()), 0)
						equal(t, "result", output, "order-1 -")
						return
					}
					equal(t, "charges", len(server.Charges()), 1)
					equal(t, "result", output, "order-1 "+server.Charges()[0].ID)
				})
			})
		}
	}
}

func TestAProcessKilledWhileReportingLosesNoResult(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		server := mockserver.Start(t)
		p := plan{Database: d, URL: server.URL, Orders: 1, Card: "pm_card"}
		crash(t, server, p, afterReply)
		p.Orders = 0
		crash(t, server, p, inReport)
		equal(t, "result", startChild(t, p).finish(t), "order-1 "+server.Charges()[0].ID)
		equal(t, "charges", len(server.Charges()), 1)
	})
}

// No job is delivered again: only Run can find what the dead process left.
func TestAKilledProcessShipsOnce(t *testing.T) {
	for _, step := range []string{afterWrite, inFlight, afterReply, inHook, afterPay} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			onEachDatabase(t, func(t *testing.T, d database) {
				server, db := mockserver.Start(t), d.open(t)
				execute(t, db, "CREATE TABLE shipments (line VARCHAR(255))")
				p := plan{Database: d, URL: server.URL, Orders: 1, Card: "pm_card", Hook: true}
				crash(t, server, p, step)
				if p.Orders = 0; step != afterPay {
					crash(t, server, p, inHook) // the restart dies too
				}
				startChild(t, p).finish(t)
				equal(t, "charges", len(server.Charges()), 1)
				var count int
				var line string
				must(t, db.QueryRow("SELECT COUNT(*), MIN(line) FROM shipments").Scan(&count, &line))
				equal(t, "shipments", fmt.Sprint(count, " ", line), "1 order-1 paid "+server.Charges()[0].ID)
			})
		})
	}
}

// Four processes open a new database together and pay the same orders with two
// cards, while each also runs Recover and abandons whatever it can.
func TestFourProcessesPayTheSameOrders(t *testing.T) {
	const orders = 100
	onEachDatabase(t, func(t *testing.T, d database) {
		server := mockserver.Start(t)
		const brief = 20 * time.Millisecond
		must(t, server.Randomize(1, 0.3, mockserver.Mix{
			mockserver.DropBefore: 1, mockserver.DropAfter: 1, mockserver.CutBody: 1, mockserver.GarbleBody: 1,
			mockserver.Slow.For(brief): 1, mockserver.Late.For(brief): 1, mockserver.GatewayTimeout.For(brief): 1,
			mockserver.Unauthorized: 1, mockserver.RateLimited: 1, mockserver.Unavailable: 1, mockserver.BadGateway: 1,
			mockserver.ErrorBefore: 1, mockserver.ErrorAfter: 1,
			mockserver.DropAfter.OnLookups(): 1, mockserver.Unavailable.OnLookups(): 1,
		}))
		var outputs [4]string
		var children sync.WaitGroup
		for i := range outputs {
			c := startChild(t, plan{Database: d, URL: server.URL, Orders: orders, Card: fmt.Sprint("pm_card_", i%2), Abandon: true})
			children.Go(func() { outputs[i] = c.finish(t) })
		}
		children.Wait()
		server.Wait()

		ledger := map[string]string{}
		for _, charge := range server.Charges() {
			ledger[charge.Reference] = charge.ID
		}
		equal(t, "charges", len(server.Charges()), orders)
		equal(t, "orders charged", len(ledger), orders)
		for _, output := range outputs {
			seen := map[string]bool{}
			for line := range strings.SplitSeq(output, "\n") {
				reference, id, _ := strings.Cut(line, " ")
				equal(t, "the payment of "+reference, id, ledger[reference])
				seen[reference] = true
			}
			equal(t, "orders that a process saw paid", len(seen), orders)
		}
		t.Logf("%d requests", server.Stats().Requests)
	})
}
