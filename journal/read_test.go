package journal_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/internal/desk"
	"github.com/payonce/payonce/mockserver"
)

func (s *shop) list(f journal.Filter) (entries []journal.Entry) {
	s.t.Helper()
	for e, err := range s.List(s.t.Context(), f) {
		must(s.t, err)
		entries = append(entries, e)
	}
	return entries
}

func TestGetListAndStatsShowWhatIsRecorded(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		start := time.Now()
		var payment *payonce.Payment
		var refund *payonce.Refund
		for _, act := range []func(){
			func() { _ = c.unpaid(order("a", "pm_declined"), payonce.Declined) },
			func() { payment = c.paid(order("a", "pm_card")) },
			func() { refund, _ = c.refund("r", payment.ID, payonce.Succeeded) },
			func() { c.pending(order("b", challengeCard)) },
			func() { c.held(order("c", "pm_card")) },
			func() { c.payInDoubt(order("d", "pm_card"), mockserver.DropAfter) },
		} {
			next := time.Now().Add(time.Hour)
			act()
			time.Sleep(time.Until(next))
		}
		requests := len(c.server.Requests())
		for want, f := range map[string]journal.Filter{
			"a1 a2 r1 b1 c1 d1 ": {},
			"r1 ":                {Operation: journal.Refunds},
			"a2 b1 ":             {States: []journal.State{journal.Pending, journal.Paid, journal.Paid}},
			"r1 d1 ":             {States: []journal.State{journal.Refunded, journal.InDoubt}},
			"a1 a2 ":             {Search: "a"},
			"a2 r1 ":             {Search: " " + payment.ID},
			"a2 ":                {Search: payment.Intent.Key()},
			"r1 b1 ":             {From: start.Add(2 * time.Hour), To: start.Add(4 * time.Hour)},
			"":                   {Search: refund.ID, States: []journal.State{journal.Paid}},
		} {
			got := ""
			for _, e := range c.list(f) {
				got += fmt.Sprint(e.Reference, e.Attempt, " ")
			}
			equal(t, fmt.Sprintf("%+v", f), got, want)
		}
		for _, err := range c.List(t.Context(), journal.Filter{States: []journal.State{"unpaid"}}) {
			wantText(t, err, `"unpaid", which is not a state`)
		}
		equal(t, "entries for unstorable text", len(c.list(journal.Filter{Search: "\x00"}))+len(c.list(journal.Filter{Operation: "\xff"})), 0)

		o := c.recorded("a", journal.Paid)
		equal(t, "order", fmt.Sprint(o.Payment.ID, len(o.Attempts), o.Attempts[0].State), fmt.Sprint(payment.ID, 2, journal.Declined))
		for _, unknown := range []string{"r", "A", "", "\x00"} {
			_, err := c.Get(t.Context(), unknown)
			wantError(t, err, journal.ErrNotFound)
		}

		stats, err := c.Stats(t.Context())
		must(t, err)
		equal(t, "stats", stats, journal.Stats{InDoubt: journal.Backlog{Count: 1, Oldest: time.Hour},
			Held: journal.Backlog{Count: 1, Oldest: 2 * time.Hour}, Pending: journal.Backlog{Count: 1, Oldest: 3 * time.Hour}})
		totals, err := desk.Of(c.Journal).Totals(t.Context(), start.Add(time.Hour))
		must(t, err)
		equal(t, "totals", fmt.Sprint(totals["paid"], totals["refunded"], totals["declined"], totals["in doubt"]), "1 1 0 1")
		equal(t, "requests", len(c.server.Requests()), requests)
	})
}

func TestListPagesThroughAttemptsOfOneMoment(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.db.SetMaxOpenConns(1)
		fill(t, s.db, s.database.Dialect, rows{count: 1000, state: "succeeded", createdAt: "1"})
		seen := map[string]bool{}
		for e, err := range s.List(t.Context(), journal.Filter{}) {
			must(t, err)
			equal(t, "seen before", seen[e.Reference], false)
			if seen[e.Reference] = true; len(seen)%100 == 0 {
				s.recorded(e.Reference, journal.Paid) // the loop may use the database
			}
		}
		equal(t, "entries", len(seen), 1000)
	})
}

func TestTheLogHasEachChangeAndNoSecret(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		var log bytes.Buffer
		c.reopen(stripe.key, journal.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		c.pending(order("line\nbreak", challengeCard))
		c.paid(order("line\nbreak", "pm_card"))
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		equal(t, "lines", len(lines), 3)
		for i, state := range []journal.State{journal.Pending, journal.NotExecuted, journal.Paid} {
			want := fmt.Sprintf(`level=INFO msg="payonce journal: %s" operation=payment reference="line\nbreak"`, state)
			equal(t, lines[i], strings.Contains(lines[i], want) && !strings.Contains(lines[i], "pm_") && !strings.Contains(lines[i], "secret"), true)
		}
	})
}

func TestAnOperatorChecksSettlesAndCancels(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		operator, ctx := desk.Of(c.Journal), desk.Signed(t.Context(), "operator", "seen in the dashboard")
		must(t, c.server.BuyerPays(c.pending(order("checked", challengeCard)), ""))
		c.payInDoubt(order("settled", "pm_card"), mockserver.DropAfter)
		c.sendsNothing(func() {
			must(t, operator.Check(ctx, journal.Payments, "checked"))
			wantError(t, operator.Check(ctx, journal.Payments, "unknown"), journal.ErrNotFound)
			wantText(t, operator.Settle(ctx, journal.Payments, "settled", 1, payonce.Succeeded, " "), "needs the provider's id")
			wantText(t, operator.Settle(ctx, journal.Payments, "settled", 2, payonce.Succeeded, "pi_9"), "no attempt 2")
			must(t, operator.Settle(ctx, journal.Payments, "settled", 1, payonce.Succeeded, "pi_9"))
			must(t, c.Cancel(ctx, "cancelled"))
		})
		c.wantTold("checked", journal.Paid)
		for reference, state := range map[string]journal.State{"settled": journal.Paid, "cancelled": journal.Cancelled} {
			c.wantTold(reference, state)
			e := c.recorded(reference, state).Attempts[0]
			equal(t, "signature", e.SettledBy+": "+e.Reason, "operator: seen in the dashboard")
		}

		c.payInDoubt(order("charged", "pm_card"), mockserver.DropAfter)
		wantText(t, operator.Settle(ctx, journal.Payments, "charged", 1, payonce.NotExecuted, ""), "the provider has settled it: paid")
	})
}
