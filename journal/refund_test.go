package journal_test

import (
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestRefundsHaveReferencesOfTheirOwn(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		payment := s.paid(order("order", "pm_card"))
		refund := func(reference string, amount int64, want payonce.Outcome) (*payonce.Refund, error) {
			t.Helper()
			r, err := s.Refund(t.Context(), payonce.RefundParams{PaymentID: payment.ID, Amount: amount, Reference: reference})
			wantOutcome(t, err, want)
			return r, err
		}
		first, _ := refund("order", 10_000, payonce.Succeeded)
		second, _ := refund("second", 10_000, payonce.Succeeded)
		time.Sleep(25 * time.Hour)
		repeated, _ := refund("order", 10_000, payonce.Succeeded)
		equal(t, "the repeat", repeated.ID, first.ID)
		equal(t, "Replayed", repeated.Replayed, true)
		equal(t, "two refunds are one", first.ID == second.ID, false)
		_, err := refund("order", 20_000, payonce.Unknown)
		wantError(t, err, journal.ErrAlreadyPaid)

		_, err = refund("too much", 40_000, payonce.NotExecuted)
		s.sendsNothing(func() { _, _ = refund("too much", 40_000, payonce.NotExecuted) })
		before := s.sent()
		_, err = s.RefundAgain(t.Context(), payonce.RefundParams{PaymentID: payment.ID, Amount: 40_000, Reference: "too much"}, payonce.IntentOf(err))
		wantOutcome(t, err, payonce.NotExecuted)
		equal(t, "requests sent", s.sent(), before+1)

		s.server.Sustain(mockserver.DropAfter, mockserver.Unavailable.OnLookups())
		_, _ = refund("lost", 5_000, payonce.Unknown)
		s.server.ClearFaults()
		entry := only(t, s.recovered(always(false)), payonce.Succeeded)
		equal(t, "operation", entry.Operation, journal.Refunds)
		equal(t, "refunds", len(s.server.Refunds()), 3)
		equal(t, "recovered refund", entry.Result.(*payonce.Refund).ID, s.server.Refunds()[2].ID)
	})
}

func TestRunAlwaysFinishesARefund(t *testing.T) {
	atEach(t, []api{ownAPI, stripe, toss, portOne, payPal}, func(t *testing.T, c *checkout) {
		id := c.paid(c.purchase("order-1", "pm_card")).ID
		for fault := range doubts {
			c.cutOffAt(fault, func() { _, _ = c.refund(string(fault), id, payonce.Unknown) })
		}
		// A stored 500 is replayed until its key expires, which takes up to 45 days.
		for _, downtime := range []time.Duration{time.Hour, 50 * day} {
			time.Sleep(downtime)
			c.runFor(time.Minute)
		}
		for fault := range doubts {
			c.wantTold(string(fault), journal.Refunded)
		}
		equal(t, "refunds", len(c.server.Refunds()), len(doubts))
	})
}

func TestARefundOfAnUnknownPaymentEnds(t *testing.T) {
	atEach(t, []api{toss, portOne, payPal}, func(_ *testing.T, c *checkout) {
		c.paid(c.purchase("order-1", "pm_card"))
		c.afterNextReply(c.breakDatabase)
		_, _ = c.refund("refund", "UNKNOWN", payonce.Unknown)
		c.mendDatabase()
		c.runFor(time.Minute)
		c.wantTold("refund")
		time.Sleep(time.Hour)
		c.runFor(time.Minute)
		c.wantTold("refund", journal.NotExecuted)
	})
}

// Stripe may still complete a refund that it answered with a 500, so an hour of absence shows nothing.
func TestARefundBehindAStored500StaysInDoubtUntilItsKeyExpires(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.paid(order("order", "pm_card")).ID
		c.cutOffAt(mockserver.ErrorBefore, func() { _, _ = c.refund("refund", id, payonce.Unknown) })
		for _, want := range [][]journal.State{nil, {journal.NotExecuted}} {
			time.Sleep(2 * time.Hour)
			must(t, c.Recover(t.Context(), always(false)))
			c.wantTold("refund", want...)
			time.Sleep(2 * day)
		}
	})
}

func TestARefundThatFailsLaterIsReversed(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.paid(order("order", "pm_card")).ID
		first, _ := c.refund("refund", id, payonce.Succeeded)
		c.runFor(20 * day)
		must(t, c.server.BankFails(first.ID))
		c.runFor(12 * day)
		c.wantTold("refund", journal.Refunded, journal.Reversed)

		_, failed := c.refund("refund", id, payonce.Declined)
		for range 2 {
			_, err := c.RefundAgain(t.Context(), payonce.RefundParams{PaymentID: id, Amount: 10_000, Reference: "refund"}, payonce.IntentOf(failed))
			must(t, err)
		}
		c.wantTold("refund", journal.Refunded, journal.Reversed, journal.Refunded)
		equal(t, "refunds", len(c.server.Refunds()), 1)

		before := len(c.server.Requests())
		c.runFor(400 * day)
		equal(t, "later reads", len(c.server.Requests())-before, 6)
	})
}
