package journal_test

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/payonce/payonce"
)

// testdata/version1 holds what the first release wrote to each database.
func TestTheFirstReleasesJournalOpens(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		dump, err := os.ReadFile("testdata/version1/" + string(d.Dialect) + ".sql")
		must(t, err)
		synctest.Test(t, func(t *testing.T) {
			runScript(t, d.open(t), string(dump))
			s := newShop(t, d)
			s.sendsNothing(func() {
				equal(t, "payment", s.paid(order("paid", "pm_card")).ID, "pay_1")
				equal(t, "code", s.unpaid(order("declined", "pm_declined"), payonce.Declined).Code, "card_declined")
			})
		})
	})
}
