package journal_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestOnSettledCommitsOnceForEachResult(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		var entries []journal.Entry
		c.setHook(func(_ context.Context, e journal.Entry) error { entries = append(entries, e); return nil })
		var payment *payonce.Payment
		for range 2 {
			_ = c.unpaid(order("order", "pm_declined"), payonce.Declined)
		}
		for range 2 {
			payment = c.paid(order("order", "pm_card"))
			_, _ = c.refund("order", payment.ID, payonce.Succeeded)
		}
		c.runFor(40 * day)
		c.wantTold("order", journal.Declined, journal.Paid, journal.Refunded)

		wantOutcome(t, entries[0].Err, payonce.Declined)
		paid, refunded := entries[1], entries[2]
		equal(t, "entry", fmt.Sprintln(paid.Operation, paid.Attempt, paid.Kind, paid.Amount, paid.Currency, paid.Provider, paid.Outcome, paid.Err),
			"payment 2 pay 50000 KRW stripe succeeded <nil>\n")
		equal(t, "ids", paid.PaymentID+paid.Result.(*payonce.Payment).ID, payment.ID+payment.ID)
		equal(t, "refund", fmt.Sprintln(refunded.Operation, refunded.Amount, refunded.Currency, refunded.PaymentID, refunded.RefundID),
			fmt.Sprintln("refund 10000 KRW", payment.ID, c.server.Refunds()[0].ID))
	})
}

func TestAFailedOnSettledIsUndoneAndRepeated(t *testing.T) {
	inEachCheckout(t, stripe, func(_ *testing.T, c *checkout) {
		for name, hook := range map[string]func(context.Context, journal.Entry) error{
			"error":   func(context.Context, journal.Entry) error { return errors.New("the warehouse is closed") },
			"panic":   func(context.Context, journal.Entry) error { panic("a bug") },
			"timeout": func(ctx context.Context, _ journal.Entry) error { <-ctx.Done(); return nil },
			"calls the journal": func(ctx context.Context, e journal.Entry) error {
				_, err := c.Get(ctx, e.Reference)
				return err
			},
		} {
			c.setHook(hook)
			c.paid(order(name, "pm_card"))
			c.runFor(time.Minute)
			c.recorded(name, journal.Paid)
			c.wantTold(name)
			c.setHook(nil)
			c.runFor(11 * time.Minute)
			c.wantTold(name, journal.Paid)
		}
	})
}

func TestResultsThatWaitedComeInOrderWithoutStaleFailures(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.setHook(func(context.Context, journal.Entry) error { return errors.New("down") })
		_ = c.unpaid(order("order", "pm_declined"), payonce.Declined)
		c.held(order("order", "pm_card"))
		_, err := c.Capture(t.Context(), "order", 0)
		must(t, err)
		_ = c.unpaid(order("declined", "pm_declined"), payonce.Declined)
		time.Sleep(time.Minute)
		wantText(t, c.Recover(t.Context(), journal.Recovery{}), "OnSettled: down")

		c.setHook(nil)
		time.Sleep(time.Minute)
		must(t, c.Recover(t.Context(), journal.Recovery{}))
		c.wantTold("order", journal.Held, journal.Paid)
		c.wantTold("declined", journal.Declined)
	})
}

func TestAReplicaWithoutOnSettledUsesUpNoResult(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		old := *c.shop
		old.options = nil
		old.Journal = old.replica()
		old.paid(order("returned", "pm_card"))
		old.leaveInDoubt(order("reported", "pm_card"), mockserver.DropAfter)
		only(t, old.recovered(journal.Recovery{}), payonce.Succeeded)
		c.runFor(time.Second)
		c.wantTold("returned", journal.Paid)
		c.wantTold("reported", journal.Paid)
	})
}

func TestANewOnSettledIsSparedWhatTheShopAlreadyHad(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		execute(t, c.db, "DELETE FROM payonce_journal_notes") // as if no replica had had the hook
		hook := c.options
		c.options = nil
		c.reopen(stripe.key)
		refund, _ := c.refund("refund", c.paid(order("shipped", "pm_card")).ID, payonce.Succeeded)
		c.payInDoubt(order("open", "pm_card"), mockserver.DropAfter)

		c.reopen(stripe.key, hook...)
		must(t, c.server.BankFails(refund.ID))
		c.runFor(2 * time.Hour)
		c.wantTold("shipped")
		c.wantTold("open", journal.Paid)
		c.wantTold("refund", journal.Reversed)
	})
}

func TestAReplicaWhoseClockIsBehindTellsItsResults(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		synctest.Test(t, func(t *testing.T) {
			c := newCheckout(t, d, ownAPI)
			execute(t, c.db, fmt.Sprintf("UPDATE payonce_journal_notes SET note = '%d'", time.Now().Add(time.Minute).UnixMilli()))
			c.reopen(ownAPI.key)
			c.paid(order("order", "pm_card"))
			c.wantTold("order", journal.Paid)
		})
	})
}
