package journal_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestAHoldLastsUntilItIsCaptured(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		hold := c.held(order("order", "pm_card"))
		c.runFor(6 * day)
		equal(t, "the repeat", c.held(order("order", "pm_other")).ID, hold.ID)
		equal(t, "payment", c.recorded("order", journal.Held).Payment.ID, hold.ID)
		wantError(t, c.unpaid(order("order", "pm_other"), payonce.Unknown), journal.ErrUnsettled)
		for _, amount := range []int64{-1, 50_001} {
			_, err := c.Capture(t.Context(), "order", amount)
			wantText(t, err, "from 1 to 50000")
		}
		_, err := c.Capture(t.Context(), "unknown", 0)
		wantError(t, err, journal.ErrNotFound)
		c.wantCharges()

		var clicks sync.WaitGroup
		for range 3 {
			clicks.Go(func() {
				payment, err := c.Capture(t.Context(), "order", 30_000)
				must(t, err)
				equal(t, "captured", payment.Amount, 30_000)
			})
		}
		clicks.Wait()
		_, err = c.Capture(t.Context(), "order", 20_000)
		wantError(t, err, journal.ErrAlreadyPaid)
		payment, err := c.Authorize(t.Context(), order("order", "pm_card"))
		must(t, err)
		equal(t, "status", payment.Status, "succeeded")

		c.runFor(40 * day)
		c.wantTold("order", journal.Held, journal.Paid)
		equal(t, "the hold", c.recorded("order", journal.Paid).Attempts[0].State, journal.Captured)
		c.wantCharges("pm_card")
		equal(t, "charged", c.server.Charges()[0].Amount, 30_000)
	})
}

func TestAHoldThatLapsesFreesTheOrder(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.held(order("by Pay", "pm_card"))
		c.held(order("by Capture", "pm_card"))
		hold := c.held(order("by Run", "pm_card"))
		time.Sleep(8 * day)
		c.paid(order("by Pay", "pm_other"))
		_, err := c.Capture(t.Context(), "by Capture", 0)
		wantOutcome(t, err, payonce.NotExecuted)
		c.runFor(time.Minute)
		c.wantTold("by Pay", journal.Held, journal.Reversed, journal.Paid)
		c.wantTold("by Capture", journal.Held, journal.NotExecuted, journal.Reversed)
		c.wantTold("by Run", journal.Held, journal.Reversed)

		_, err = c.Authorize(t.Context(), order("by Run", "pm_card"))
		wantOutcome(t, err, payonce.NotExecuted)
		_, err = c.AuthorizeAgain(t.Context(), order("by Run", "pm_card"), hold.Intent)
		must(t, err)
		c.recorded("by Run", journal.Held)
	})
}

func TestRunNeverVoidsAHoldThatWasInDoubt(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		var err error
		c.cutOffAt(mockserver.DropAfter, func() { _, err = c.Authorize(t.Context(), order("order", "pm_card")) })
		wantOutcome(t, err, payonce.Unknown)
		time.Sleep(time.Hour)
		c.runFor(time.Minute)
		c.wantTold("order", journal.Held)
		_, err = c.Capture(t.Context(), "order", 0)
		must(t, err)
	})
}

func TestRunFinishesACaptureAtAnyAge(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		faults := []mockserver.Fault{mockserver.DropBefore, mockserver.DropAfter, mockserver.ErrorBefore, mockserver.ErrorAfter}
		for _, fault := range faults {
			c.held(order(string(fault), "pm_card"))
			c.cutOffAt(fault, func() {
				_, err := c.Capture(t.Context(), string(fault), 0)
				wantOutcome(t, err, payonce.Unknown)
			})
			c.held(order(string(fault), "pm_card")) // a redelivery of the first job
		}
		time.Sleep(2 * day)
		c.runFor(time.Minute)
		for _, fault := range faults {
			c.wantTold(string(fault), journal.Held, journal.Paid)
		}
		equal(t, "charges", len(c.server.Charges()), len(faults))
	})
}

func TestACaptureMadeElsewhereIsRecordedWithItsAmount(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.setHook(func(_ context.Context, e journal.Entry) error {
			if e.State == journal.Paid && e.Amount != 20_000 {
				t.Errorf("%s is told as paid with %d", e.Reference, e.Amount)
			}
			return nil
		})
		for _, reference := range []string{"by Run", "by Capture"} {
			_, err := c.client.CapturePayment(t.Context(), payonce.CaptureParams{PaymentID: c.held(order(reference, "pm_card")).ID, Amount: 20_000})
			must(t, err)
		}
		_, err := c.Capture(t.Context(), "by Capture", 0)
		wantError(t, err, journal.ErrAlreadyPaid)
		c.runFor(2 * time.Hour)
		c.wantTold("by Run", journal.Held, journal.Paid)
		c.wantTold("by Capture", journal.Held, journal.Paid)
		wantError(t, c.unpaid(order("by Run", "pm_card"), payonce.Unknown), journal.ErrAlreadyPaid)
	})
}

func TestCancelBarsAnOrderForGood(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.server.Sustain(mockserver.RateLimited)
		_ = c.unpaid(order("not executed", "pm_card"), payonce.NotExecuted)
		c.server.ClearFaults()
		challenge := c.pending(order("challenge", challengeCard))
		hold := c.held(order("held", "pm_card"))
		c.payInDoubt(order("late", "pm_card"), mockserver.Late.For(time.Hour))

		references := []string{"unseen", "not executed", "challenge", "held", "late"}
		for _, reference := range append(references, references...) {
			must(t, c.Cancel(t.Context(), reference))
		}
		c.runFor(7 * day)
		for _, reference := range references {
			wantError(t, c.unpaid(order(reference, "pm_card"), payonce.NotExecuted), journal.ErrCancelled)
			_, err := c.Capture(t.Context(), reference, 0)
			wantError(t, err, journal.ErrCancelled)
			c.recorded(reference, journal.Cancelled)
		}
		equal(t, "an old tab can pay", c.server.BuyerPays(challenge, "") == nil, false)
		_, err := c.client.CapturePayment(t.Context(), payonce.CaptureParams{PaymentID: hold.ID})
		wantOutcome(t, err, payonce.NotExecuted)
		c.wantCharges()
		c.wantTold("unseen", journal.Cancelled)
		c.wantTold("challenge", journal.Cancelled)
		c.wantTold("held", journal.Held, journal.Reversed, journal.Cancelled)
		wantText(t, c.Cancel(t.Context(), " "), "Reference is required")
	})
}

func TestCancelFailsOnAnOrderThatIsOrMayBePaid(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.paid(order("paid", "pm_card"))
		c.payInDoubt(order("charged", "pm_card"), mockserver.DropAfter)
		must(t, c.server.BuyerPays(c.pending(order("passed", challengeCard)), ""))
		for _, reference := range []string{"paid", "charged", "passed"} {
			wantError(t, c.Cancel(t.Context(), reference), journal.ErrAlreadyPaid)
			c.wantTold(reference, journal.Paid)
		}

		// Run would otherwise finish this one.
		c.payInDoubt(order("unsent", "pm_card"), mockserver.DropBefore)
		c.disconnect()
		wantError(t, c.Cancel(t.Context(), "unsent"), journal.ErrUnsettled)
		c.intercept = nil
		c.runFor(time.Minute)
		c.wantTold("unsent", journal.NotExecuted)
		equal(t, "charges", len(c.server.Charges()), 3)
	})
}

func TestEitherCancelOrTheChargeWins(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		other, charges := c.replica(), 0
		for _, reference := range []string{"pay 1", "pay 2", "pay 3", "hold 1", "hold 2", "hold 3"} {
			take := func() (*payonce.Payment, error) { return c.Pay(t.Context(), order(reference, "pm_card")) }
			if reference[0] == 'h' {
				c.held(order(reference, "pm_card"))
				take = func() (*payonce.Payment, error) { return c.Capture(t.Context(), reference, 0) }
			}
			var cancelErr, payErr error
			var both sync.WaitGroup
			both.Go(func() { cancelErr = other.Cancel(t.Context(), reference) })
			both.Go(func() { _, payErr = take() })
			both.Wait()
			if (cancelErr == nil) == (payErr == nil) {
				t.Fatalf("%s: Cancel gave %v, and the charge %v", reference, cancelErr, payErr)
			} else if payErr == nil {
				charges++
			}
			equal(t, "charges", len(c.server.Charges()), charges)
		}
	})
}
