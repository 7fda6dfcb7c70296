package journal_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

var doubts = map[mockserver.Fault]bool{ // whether it charges
	mockserver.ErrorBefore: false, mockserver.DropBefore: false, mockserver.ErrorAfter: true, mockserver.DropAfter: true,
}

func TestRunSettlesEveryDoubtAfterDowntime(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		for _, downtime := range []time.Duration{10 * time.Minute, 2 * day} {
			for fault := range doubts {
				c.payInDoubt(order(fmt.Sprint(fault, downtime), "pm_card"), fault)
			}
			time.Sleep(downtime)
			c.runFor(time.Second)
			for fault, charged := range doubts {
				c.wantTold(fmt.Sprint(fault, downtime), map[bool]journal.State{true: journal.Paid, false: journal.NotExecuted}[charged])
			}
		}
		equal(t, "charges", len(c.server.Charges()), 4)
	})
}

func TestRunFinishesAPaymentForFiveMinutes(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		for fault := range doubts {
			c.payInDoubt(order(string(fault), "pm_card"), fault)
			c.runFor(5 * time.Second)
			c.wantTold(string(fault), journal.Paid)
		}
		c.payInDoubt(order("too late", "pm_card"), mockserver.DropBefore)
		c.disconnect()
		c.runFor(5 * time.Minute)
		c.intercept = nil
		c.runFor(10 * time.Minute)
		c.wantTold("too late", journal.NotExecuted)
		equal(t, "charges", len(c.server.Charges()), 4)
	})
}

func TestAttemptsThatNothingCanSettleBackOffAndHoldUpNobody(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		const stuck = 70 // more than there are workers
		var slow atomic.Bool
		var sends atomic.Int64
		op, err := journal.Register(c.Journal, journal.Operation[int, int]{Name: "stuck",
			Send: func(context.Context, payonce.Intent, int) (int, error) { return 0, errors.New("down") },
			Resolve: func(ctx context.Context, _ payonce.Intent, _ int) (int, error) {
				if sends.Add(1); slow.Load() {
					<-ctx.Done()
				}
				return 0, errors.New("down")
			}})
		must(t, err)
		for i := range stuck {
			_, _ = op.Do(t.Context(), fmt.Sprint(i), 1)
		}
		time.Sleep(time.Hour)
		for range 20 { // as a scheduler would, every second
			must(t, c.Recover(t.Context(), journal.Recovery{}))
			time.Sleep(time.Second)
		}
		equal(t, "requests in 20 passes", sends.Load(), 4*stuck)

		slow.Store(true)
		time.Sleep(time.Minute)
		c.server.Script(mockserver.ErrorAfter, mockserver.Unauthorized.OnLookups())
		defer c.run()()
		time.Sleep(time.Second)
		_ = c.unpaid(order("order", "pm_card"), payonce.Unknown)
		time.Sleep(time.Second)
		c.wantTold("order", journal.Paid)
	})
}

func TestRunOnSeveralReplicasTellsEachResultOnce(t *testing.T) {
	inEachCheckout(t, ownAPI, func(_ *testing.T, c *checkout) {
		const orders = 30
		for i := range orders {
			c.server.Script(mockserver.ErrorAfter, mockserver.Unauthorized.OnLookups())
			_ = c.unpaid(order(fmt.Sprint(i), "pm_card"), payonce.Unknown)
		}
		stop := c.run(c.replica(), c.replica())
		time.Sleep(time.Minute)
		stop()
		for i := range orders {
			c.wantTold(fmt.Sprint(i), journal.Paid)
		}
	})
}

func TestRunOutlivesABrokenDatabaseOnOneConnection(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.db.SetMaxOpenConns(1)
		var log bytes.Buffer
		c.reopen(ownAPI.key, journal.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		c.afterNextReply(c.breakDatabase)
		c.paid(order("order", "pm_card"))
		stop := c.run()
		time.Sleep(20 * time.Second)
		c.mendDatabase()
		time.Sleep(20 * time.Second)
		stop()
		c.wantTold("order", journal.Paid)
		equal(t, "a warning", strings.Contains(log.String(), `level=WARN msg="payonce journal: background work failed"`), true)

		withoutHook, err := journal.Open(t.Context(), c.db, c.client)
		must(t, err)
		wantText(t, withoutHook.Run(t.Context()), "OnSettled")
	})
}

func TestASecondSuccessIsADuplicate(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.server.Expect(mockserver.DoubleCharge)
		for _, reference := range []string{"paid again", "cancelled", "left alone"} {
			c.leaveInDoubt(order(reference, "pm_card"), mockserver.DropAfter)
			// A person wrongly frees the order, while the server is down.
			c.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if strings.Contains(r.URL.Path, "/keys/") {
					return nil, errors.New("down")
				}
				return next.RoundTrip(r)
			}
			must(t, c.Settle(t.Context(), c.recorded(reference, journal.InDoubt).Attempts[0], payonce.NotExecuted, nil))
		}
		second := c.paid(order("paid again", "pm_other"))
		must(t, c.Cancel(t.Context(), "cancelled"))
		c.intercept = nil
		c.runFor(2 * time.Hour)

		c.wantTold("paid again", journal.NotExecuted, journal.Paid, journal.Duplicate)
		c.wantTold("cancelled", journal.NotExecuted, journal.Cancelled, journal.Duplicate)
		c.wantTold("left alone", journal.NotExecuted, journal.Paid)
		equal(t, "the order's payment", c.recorded("paid again", journal.Paid).Payment.ID, second.ID)
		duplicate := c.recorded("cancelled", journal.Duplicate).Attempts[0]
		equal(t, "its outcome", duplicate.Outcome, payonce.Unknown)
		_, _ = c.refund("give it back", duplicate.PaymentID, payonce.Succeeded)
	})
}
