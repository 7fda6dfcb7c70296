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

var (
	tossBilling = api{"toss-billing", toss.provider, toss.key, toss.dialect}
	providers   = []api{ownAPI, stripe, toss, tossBilling, portOne, payPal}
)

// atEach runs a test at each provider. The databases take turns.
func atEach(t *testing.T, apis []api, test func(*testing.T, *checkout)) {
	for i, a := range apis {
		dialect := engines[i%len(engines)].dialect
		t.Run(a.name+","+string(dialect), func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t, dialect)
			synctest.Test(t, func(t *testing.T) { test(t, newCheckout(t, d, a)) })
		})
	}
}

// purchase returns the params that pay an order with a card at this provider.
func (a api) purchase(s *shop, reference, card string) payonce.PaymentParams {
	s.t.Helper()
	params := order(reference, card)
	switch a.name {
	case payPal.name:
		params.Currency = "USD"
		fallthrough
	case toss.name:
		var err error
		params.PaymentMethod, err = s.server.BuyerApproves(mockserver.Purchase{
			APIKey: a.key, Reference: reference, Amount: params.Amount, Currency: params.Currency, PaymentMethod: card})
		must(s.t, err)
	case tossBilling.name:
		params.Customer, params.Description = "customer-1", "A gift"
	case portOne.name:
		params.Description = "A gift"
	}
	return params
}

func (c *checkout) purchase(reference, card string) payonce.PaymentParams {
	return c.api.purchase(c.shop, reference, card)
}

func TestEachProviderPaysDeclinesAndRefunds(t *testing.T) {
	atEach(t, providers, func(t *testing.T, c *checkout) {
		if c.api.name != ownAPI.name {
			c.receiveWebhooks()
		}
		defer c.run()()
		_ = c.unpaid(c.purchase("order-1", "pm_declined"), payonce.Declined)
		time.Sleep(time.Minute)
		params := c.purchase("order-1", "pm_card")
		for range 2 {
			_, _ = c.refund("refund-1", c.paid(params).ID, payonce.Succeeded)
		}
		time.Sleep(time.Minute)
		c.wantTold("order-1", journal.Declined, journal.Paid)
		c.wantTold("refund-1", journal.Refunded)
		wantOutcome(t, c.recorded("order-1", journal.Paid).Attempts[0].Err, payonce.Declined)
		equal(t, "charges and refunds", fmt.Sprint(len(c.server.Charges()), len(c.server.Refunds())), "1 1")
	})
}

func TestEachProvidersDoubtEndsWithoutAPerson(t *testing.T) {
	atEach(t, []api{toss, tossBilling, portOne, payPal}, func(t *testing.T, c *checkout) {
		for fault := range doubts {
			c.payInDoubt(c.purchase("order-"+string(fault), "pm_card"), fault)
		}
		time.Sleep(10 * time.Minute)
		c.sendsNothing(func() { c.runFor(2 * day) })
		for fault, charged := range doubts {
			c.wantTold("order-"+string(fault), map[bool]journal.State{true: journal.Paid, false: journal.NotExecuted}[charged])
		}
		equal(t, "charges", len(c.server.Charges()), 2)
	})
}

func TestWhereNothingCanBeBlockedAbsenceTakesAnHour(t *testing.T) {
	atEach(t, []api{tossBilling, portOne}, func(t *testing.T, c *checkout) {
		other := c.via(stripe)
		c.payInDoubt(c.purchase("order-1", "pm_card"), mockserver.DropBefore)
		c.payInDoubt(c.purchase("order-2", "pm_card"), mockserver.Late.For(50*time.Minute))
		time.Sleep(10 * time.Minute)
		c.runFor(45 * time.Minute)
		wantError(t, other.unpaid(order("order-1", "pm_card"), payonce.Unknown), journal.ErrUnsettled)
		wantError(t, c.Cancel(t.Context(), "order-1"), journal.ErrUnsettled)
		c.wantTold("order-1")
		c.runFor(10 * time.Minute)
		c.wantTold("order-1", journal.NotExecuted)
		c.wantTold("order-2", journal.Paid)
		other.paid(order("order-1", "pm_card"))
	})
}

func TestAnApprovedOrderInDoubtWaitsUntilItLapses(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		c.payInDoubt(c.purchase("order-1", "pm_card"), mockserver.DropBefore)
		time.Sleep(10 * time.Minute)
		c.runFor(5 * time.Hour)
		wantError(t, c.unpaid(c.purchase("order-1", "pm_other"), payonce.Unknown), journal.ErrUnsettled)
		c.runFor(2 * time.Hour)
		c.wantTold("order-1", journal.NotExecuted)
		c.wantCharges()
	})
}

func TestRunFinishesAPayPalOrderThatTheBuyerApprovesAgain(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		id := c.pending(c.purchase("order-1", "pm_challenge"))
		c.runFor(10 * time.Minute)
		c.wantTold("order-1")
		must(t, c.server.BuyerPays(id, "pm_card"))
		c.runFor(30 * time.Minute)
		c.wantTold("order-1", journal.Paid)
	})
}

func TestAPayPalOrderThatIsTriedTwiceIsOnePayment(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		c.receiveWebhooks()
		params := c.purchase("order-1", "pm_declined")
		declined := c.unpaid(params, payonce.Declined)
		must(t, c.server.BuyerPays(params.PaymentMethod, "pm_card"))
		_, err := c.PayAgain(t.Context(), params, declined.Intent)
		must(t, err)
		c.runFor(time.Hour)
		c.wantTold("order-1", journal.Declined, journal.Paid)
		equal(t, "the first attempt", c.recorded("order-1", journal.Paid).Attempts[0].Err.(*payonce.Error).Code, declined.Code) //nolint:errorlint // it is documented
	})
}

func TestAPayPalHoldIsCapturedOrVoided(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		c.receiveWebhooks()
		for _, reference := range []string{"captured", "voided"} {
			id, err := c.server.BuyerApproves(mockserver.Purchase{APIKey: payPal.key, Reference: reference, Amount: 50_000, Currency: "USD", Hold: true})
			must(t, err)
			c.held(payonce.PaymentParams{Amount: 50_000, Currency: "USD", PaymentMethod: id, Reference: reference})
		}
		payment, err := c.Capture(t.Context(), "captured", 30_000)
		must(t, err)
		must(t, c.Cancel(t.Context(), "voided"))
		_, _ = c.refund("refund", payment.ID, payonce.Succeeded)
		c.runFor(40 * day)
		c.wantTold("captured", journal.Held, journal.Paid)
		c.wantTold("voided", journal.Held, journal.Reversed, journal.Cancelled)
	})
}

func TestADepositWaitsUntilItsDueDate(t *testing.T) {
	inEachCheckout(t, toss, func(t *testing.T, c *checkout) {
		params := c.purchase("order-1", "pm_virtual")
		id := c.pending(params)
		c.pending(c.purchase("order-2", "pm_virtual"))
		time.Sleep(2 * day)
		c.runFor(time.Minute)
		equal(t, "an account is shown", payonce.ActionOf(c.unpaid(params, payonce.Unknown)).Account != "", true)
		must(t, c.server.BuyerPays(id, ""))
		c.paid(params)
		c.wantTold("order-2")

		// The money goes back to a bank account that the buyer names.
		account := map[string]any{"bank": "88", "accountNumber": "1234567890", "holderName": "구매자"}
		_, err := c.Refund(t.Context(), payonce.RefundParams{PaymentID: id, Amount: 10_000, Reference: "refund",
			Extra: map[string]any{"refundReceiveAccount": account}})
		wantError(t, err, payonce.ErrPending)
		time.Sleep(5 * day)
		c.runFor(time.Hour)
		c.wantTold("order-2", journal.NotExecuted)
	})
}

func TestAStaleTabPaysNothingWithAnotherOrdersID(t *testing.T) {
	atEach(t, []api{toss, payPal}, func(t *testing.T, c *checkout) {
		params := c.purchase("order-1", "pm_card")
		stale := params
		stale.Reference = "order-2"
		_ = c.unpaid(stale, payonce.NotExecuted)
		c.wantCharges()
		c.paid(params) // its own order can still use it
		wantText(t, c.unpaid(stale, payonce.NotExecuted), "another reference")

		c.paid(c.purchase("order-2", "pm_card"))
		c.wantTold("order-1", journal.Paid)
		equal(t, "orders charged", c.server.Charges()[0].Reference+c.server.Charges()[1].Reference, "order-1order-2")
	})
}

func TestAnOrderIsPaidOnceThroughAllProviders(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		backup := c.via(ownAPI)
		first := c.paid(order("paid", "pm_card"))
		equal(t, "payment", backup.paid(order("paid", "pm_card")).ID, first.ID)
		c.payInDoubt(order("won", "pm_card"), mockserver.DropAfter)
		backup.paid(order("won", "pm_card"))
		backup.wantCharges()

		c.payInDoubt(order("late", "pm_card"), mockserver.Late.For(time.Hour))
		c.disconnect()
		wantError(t, backup.unpaid(order("late", "pm_card"), payonce.Unknown), journal.ErrUnsettled)
		_ = c.unpaid(order("down", "pm_card"), payonce.NotExecuted)
		second := backup.paid(order("down", "pm_card"))
		c.intercept = nil
		backup.paid(order("late", "pm_card"))
		challenge := c.pending(order("challenge", challengeCard))
		backup.paid(order("challenge", "pm_card"))
		equal(t, "an old tab can pay", c.server.BuyerPays(challenge, "") == nil, false)

		// Each refund is asked of the journal that did not pay.
		_, _ = backup.refund("first", first.ID, payonce.Succeeded)
		_, _ = c.refund("second", second.ID, payonce.Succeeded)
		c.runFor(2 * time.Hour)
		equal(t, "charges and refunds", fmt.Sprint(len(c.server.Charges()), len(backup.server.Charges()),
			len(c.server.Refunds()), len(backup.server.Refunds())), "2 3 1 1")
		equal(t, "Via", c.recorded("late", journal.Paid).Attempts[1].Via, ownAPI.name)

		_, err := c.Via(ownAPI.name, c.client)
		wantText(t, err, "is taken")
		_, err = c.Via("", c.client)
		wantText(t, err, "is required")
	})
}

func TestARegisteredOperationCanPayTheSameOrders(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		var calls int
		failure := errors.New("lost")
		points, err := journal.Register(c.Journal, journal.Operation[int64, *payonce.Payment]{Name: "points", PaysOrders: true,
			Terms: func(amount int64) string { return fmt.Sprint(amount, " KRW") },
			Send: func(_ context.Context, _ payonce.Intent, amount int64) (*payonce.Payment, error) {
				calls++
				return &payonce.Payment{ID: "points-1", Amount: amount, Currency: "KRW"}, failure
			}})
		must(t, err)
		byCard := c.paid(order("by card", "pm_card"))
		payment, err := points.Do(t.Context(), "by card", 50_000)
		must(t, err)
		equal(t, "payment and calls", fmt.Sprint(payment.ID, calls), fmt.Sprint(byCard.ID, 0))

		_, _ = points.Do(t.Context(), "by points", 50_000)
		wantError(t, c.unpaid(order("by points", "pm_card"), payonce.Unknown), journal.ErrUnsettled)
		failure = nil
		c.runFor(time.Second)
		equal(t, "payment", c.paid(order("by points", "pm_card")).ID, "points-1")
		c.wantTold("by points", journal.Paid)
		c.wantCharges("pm_card")
	})
}
