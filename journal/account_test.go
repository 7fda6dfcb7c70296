package journal_test

import (
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestAnotherAccountsKeyLeavesAnAttemptAlone(t *testing.T) {
	atEach(t, providers, func(t *testing.T, c *checkout) {
		paid := c.paid(c.purchase("order-0", "pm_card"))
		params := c.purchase("order-1", "pm_card")
		c.payInDoubt(params, mockserver.DropAfter)

		c.reopen("other_" + c.api.key)
		c.sendsNothing(func() {
			wantText(t, c.unpaid(params, payonce.Unknown), "another API key")
			wantError(t, c.unpaid(c.purchase("order-1", "pm_other"), payonce.Unknown), journal.ErrUnsettled)
			wantError(t, c.Cancel(t.Context(), "order-1"), journal.ErrUnsettled)
			_, _ = c.refund("refund", paid.ID, payonce.NotExecuted)
			time.Sleep(2 * time.Hour)
			c.runFor(time.Minute)
		})
		next := c.recorded("order-1", journal.InDoubt).Attempts[0].Next
		equal(t, next, strings.Contains(next, "may need a person"), true)

		c.reopen(c.api.key)
		c.runFor(5 * time.Minute)
		c.wantTold("order-1", journal.Paid)
		equal(t, "charges", len(c.server.Charges()), 2)
	})
}

func TestARotatedKeyNeedsNoManualStep(t *testing.T) {
	atEach(t, providers, func(_ *testing.T, c *checkout) {
		paid := c.paid(c.purchase("order-0", "pm_card"))
		key := c.api.key
		// The second key pays nothing, so the journal must tie it to the first by itself.
		for _, reference := range []string{"order-1", "order-2"} {
			c.payInDoubt(c.purchase(reference, "pm_card"), mockserver.DropBefore)
			c.server.RotateKey(key, key+"2")
			c.server.RevokeKey(key)
			key += "2"
			c.api.key = key
			c.reopen(key)
		}
		time.Sleep(2 * day)
		c.runFor(time.Minute)
		c.wantTold("order-1", journal.NotExecuted)
		c.wantTold("order-2", journal.NotExecuted)
		_, _ = c.refund("refund", paid.ID, payonce.Succeeded)
	})
}

func TestAnAttemptThatMetOnly401sHasNoAccount(t *testing.T) {
	atEach(t, append(providers, coreAPI), func(t *testing.T, c *checkout) {
		c.server.RevokeKey("wrong_" + c.api.key)
		c.reopen("wrong_" + c.api.key)
		params := c.purchase("order-1", "pm_card")
		_ = c.unpaid(params, payonce.NotExecuted)
		_ = c.unpaid(c.purchase("order-2", "pm_card"), payonce.NotExecuted)
		must(t, c.Cancel(t.Context(), "order-2"))
		c.reopen(c.api.key)
		c.paid(params)
	})
}
