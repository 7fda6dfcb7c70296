package journal_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestRecoverFinishesOrAbandons(t *testing.T) {
	for _, test := range []struct {
		name     string
		recovery journal.Recovery
		age      time.Duration
		unsent   payonce.Outcome // of a request that never reached the server
	}{
		{"default, recent", journal.Recovery{}, time.Minute, payonce.Succeeded},
		{"default, long ago", journal.Recovery{}, 6 * time.Minute, payonce.NotExecuted},
		{"finish, key forgotten", always(true), 25 * time.Hour, payonce.Succeeded},
		{"abandon, recent", always(false), 0, payonce.NotExecuted},
	} {
		t.Run(test.name, func(t *testing.T) {
			inEachShop(t, func(t *testing.T, s *shop) {
				s.leaveInDoubt(order("charged", "pm_card"), mockserver.DropAfter)
				s.leaveInDoubt(order("declined", "pm_declined"), mockserver.DropAfter)
				s.leaveInDoubt(order("unsent", "pm_card"), mockserver.DropBefore)
				time.Sleep(test.age)

				want := map[string]payonce.Outcome{"charged": payonce.Succeeded, "declined": payonce.Declined, "unsent": test.unsent}
				entries := s.recovered(test.recovery)
				equal(t, "reports", len(entries), 3)
				paid := 0
				for _, e := range entries {
					equal(t, e.Reference, e.Outcome, want[e.Reference])
					equal(t, "terms", e.Terms, "50000 KRW")
					wantOutcome(t, e.Err, e.Outcome)
					if e.Outcome == payonce.Succeeded {
						paid++
						equal(t, "payment", e.Result.(*payonce.Payment).ID, s.paid(order(e.Reference, "pm_card")).ID)
					}
				}
				equal(t, "charges", len(s.server.Charges()), paid)
				time.Sleep(time.Minute)
				equal(t, "reports of a second run", len(s.recovered(test.recovery)), 0)
			})
		})
	}
}

func TestAForgottenKeyIsNeverResentAndIsSettledByHand(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		intent := s.leaveInDoubt(order("order", "pm_card"), mockserver.DropAfter)
		time.Sleep(25 * time.Hour)
		s.sendsNothing(func() {
			equal(t, "reports", len(s.recovered(journal.Recovery{}))+len(s.recovered(always(true))), 0)
			wantError(t, s.unpaid(order("order", "pm_card"), payonce.Unknown), payonce.ErrKeyExpired)
		})
		entry := only(t, s.unsettled(), payonce.Unknown)
		equal(t, "intent", entry.Intent, intent)

		found := &payonce.Payment{ID: s.server.Charges()[0].ID, Amount: 50_000, Currency: "KRW"}
		for _, wrong := range []any{nil, (*payonce.Payment)(nil), "pay_1", &payonce.Payment{ID: "pay_1", Amount: 1, Currency: "KRW"}} {
			wantText(t, s.Settle(t.Context(), entry, payonce.Succeeded, wrong), "result")
		}
		wantText(t, s.Settle(t.Context(), entry, payonce.Declined, found), "result")
		wantText(t, s.Settle(t.Context(), entry, payonce.Unknown, nil), "outcome")
		wantText(t, s.Settle(t.Context(), journal.Entry{Operation: journal.Payments, Reference: "order"}, payonce.Declined, nil), "intent")
		must(t, s.Settle(t.Context(), entry, payonce.Succeeded, found))
		wantText(t, s.Settle(t.Context(), entry, payonce.NotExecuted, nil), "already settled")

		equal(t, "unsettled", len(s.unsettled()), 0)
		only(t, s.recovered(journal.Recovery{}), payonce.Succeeded)
		equal(t, "payment", s.paid(order("order", "pm_card")).ID, found.ID)
		s.wantCharges("pm_card")
	}, mockserver.CoreOnly())
}

// A core-only server reports a decline as a 500, which only a person can read.
func TestSettlingAsDeclinedFreesTheOrder(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		_ = s.unpaid(order("order", "pm_declined"), payonce.Unknown)
		equal(t, "reports", len(s.recovered(always(false))), 0)
		entry := only(t, s.unsettled(), payonce.Unknown)
		wantText(t, entry.Err, "HTTP 500")
		must(t, s.Settle(t.Context(), entry, payonce.Declined, nil))
		_ = s.unpaid(order("order", "pm_declined"), payonce.Declined)
		s.paid(order("order", "pm_card"))
		equal(t, "reports", len(s.recovered(journal.Recovery{})), 0)
	}, mockserver.CoreOnly())
}

func TestAChargeOverridesAMistakeMadeByHand(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.afterNextReply(func() {
			execute(t, s.db, "UPDATE payonce_journal SET lease_until = 0")
			must(t, s.Settle(t.Context(), only(t, s.unsettled(), payonce.Unknown), payonce.NotExecuted, nil))
		})
		s.paid(order("order", "pm_card"))
		s.sendsNothing(func() { s.paid(order("order", "pm_other")) })
	}, mockserver.CoreOnly()) // any other server would show Settle the charge
}

func TestRecoverLeavesRunningCallsAlone(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.server.Sustain(mockserver.Unavailable.For(22 * time.Second)) // longer than two leases
		var running sync.WaitGroup
		running.Go(func() { s.paid(order("order", "pm_card")) })
		time.Sleep(time.Second)
		s.server.ClearFaults()
		entry := journal.Entry{Operation: journal.Payments, Reference: "order"}
		must(t, s.db.QueryRow("SELECT intent FROM payonce_journal").Scan(&entry.Intent))
		for range 20 {
			equal(t, "entries", len(s.recovered(always(false)))+len(s.unsettled()), 0)
			wantText(t, s.Settle(t.Context(), entry, payonce.NotExecuted, nil), "working on it")
			time.Sleep(time.Second)
		}
		equal(t, "requests", len(s.server.Requests()), 1)
		running.Wait()
	})
}

func TestRecoverIsBoundedAndSafeOnEveryReplica(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		const orders, concurrency = 20, 3
		for i := range orders {
			s.server.Script(mockserver.ErrorBefore)
			_ = s.unpaid(order(fmt.Sprint(i), "pm_card"), payonce.Unknown)
		}
		var mu sync.Mutex
		reports := map[string]int{}
		var replicas sync.WaitGroup
		for _, j := range []*journal.Journal{s.Journal, s.replica()} {
			var busy, peak int
			count := func(e journal.Entry, change int) {
				mu.Lock()
				defer mu.Unlock()
				busy += change
				peak = max(peak, busy)
				reports[e.Reference] += max(change, 0)
			}
			recovery := always(false)
			recovery.Concurrency = concurrency
			recovery.Report = func(_ context.Context, e journal.Entry) error {
				count(e, 1)
				time.Sleep(25 * time.Second) // longer than a lease
				count(e, -1)
				return nil
			}
			replicas.Go(func() {
				if err := j.Recover(t.Context(), recovery); err != nil || peak != concurrency {
					t.Errorf("%d reports at once, error %v", peak, err)
				}
			})
		}
		replicas.Wait()
		for i := range orders {
			equal(t, "reports of an order", reports[fmt.Sprint(i)], 1)
		}
	})
}

func TestAFailedReportIsRepeatedAndHoldsUpNoOther(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		for _, reference := range []string{"a", "b", "c"} {
			s.leaveInDoubt(order(reference, "pm_card"), mockserver.DropAfter)
		}
		errWarehouse := errors.New("the warehouse is closed")
		wantError(t, s.Recover(t.Context(), journal.Recovery{Concurrency: 1, Report: func(_ context.Context, e journal.Entry) error {
			if e.Reference == "b" {
				return errWarehouse
			}
			return nil
		}}), errWarehouse)
		equal(t, "repeated", only(t, s.recovered(journal.Recovery{}), payonce.Succeeded).Reference, "b")
	})
}

func TestReportCanWriteToTheSameDatabase(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		const orders = 20
		execute(t, s.db, "CREATE TABLE shipments (n INTEGER)")
		for i := range orders {
			s.leaveInDoubt(order(fmt.Sprint(i), "pm_card"), mockserver.ErrorAfter)
		}
		must(t, s.Recover(t.Context(), journal.Recovery{Report: func(ctx context.Context, _ journal.Entry) error {
			_, err := s.db.ExecContext(ctx, "INSERT INTO shipments VALUES (1)")
			return err
		}}))
		var shipped int
		must(t, s.db.QueryRow("SELECT COUNT(*) FROM shipments").Scan(&shipped))
		equal(t, "shipments", shipped, orders)
	})
}

func TestRecoverReturnsWhatStoppedIt(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		recovery := journal.Recovery{Report: func(context.Context, journal.Entry) error { return errors.New("reported") }}
		wantText(t, s.Recover(t.Context(), journal.Recovery{}), "Report")
		wantText(t, s.Recover(t.Context(), journal.Recovery{Report: recovery.Report, Concurrency: -1}), "Concurrency")

		s.leaveInDoubt(order("order", "pm_card"), mockserver.DropBefore)
		s.server.Sustain(mockserver.StallBefore, mockserver.StallBefore.OnLookups())
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			synctest.Wait()
			cancel()
		}()
		wantError(t, s.Recover(ctx, recovery), context.Canceled)
		only(t, s.unsettled(), payonce.Unknown)

		s.breakDatabase()
		wantText(t, s.Recover(t.Context(), recovery), "reading the journal")
		_, err := s.Unsettled(t.Context())
		wantText(t, err, "reading the journal")
	})
}
