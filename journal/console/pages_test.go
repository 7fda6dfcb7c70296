package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
)

// duplicate makes a cancelled order whose attempt turns out to have been paid.
func (s *shop) duplicate(reference string) (paymentID string) {
	s.t.Helper()
	paymentID = s.doubt(reference, true).PaymentID
	s.outage()
	s.post(view("settle", reference), signed("outcome", "not executed")).says(http.StatusOK)
	s.stripe.ClearFaults()
	must(s.t, s.Cancel(s.t.Context(), reference))
	s.post(view("order", reference), nil)
	s.expect(reference, journal.Duplicate)
	return paymentID
}

func TestOverviewCountsAndListsWhatNeedsAttention(t *testing.T) {
	inShop(t, func(s *shop) {
		s.get("").says(http.StatusOK, "In doubt 0 none", "Nothing needs attention.")
		s.doubt("old doubt", false)
		s.pay(params("last week", goodCard), journal.Paid)
		time.Sleep(72 * time.Hour)
		s.refund("part", s.pay(params("paid", goodCard), journal.Paid).PaymentID, 250)
		s.pay(params("declined", declinedCard), journal.Declined)
		s.pay(params("challenge", challengeCard), journal.Pending)
		twice := s.duplicate("twice")
		s.doubt("new doubt", true)

		s.get("").says(http.StatusOK, "In doubt 2 oldest 3 days", "Pending 1", "Held 0", "Needs attention", "old doubt", "12.50 USD", "3 days ago", "Overdue by 3 days",
			"paid 1 refunded 1 held 0 captured 0 pending 1 in doubt 1 declined 1 not executed 0 refused 0 cancelled 1 reversed 0 duplicate 1",
		).lists("old doubt", "twice", "new doubt")
		s.get("?days=7").says(http.StatusOK, "paid 2 refunded 1", "in doubt 2")

		s.refund("some of it", twice, 1000)
		s.get("").lists("old doubt", "twice", "new doubt")
		s.refund("the rest", twice, 250)
		s.get("").lists("old doubt", "new doubt")
	})
}

func TestAFailedRefundNeedsAttention(t *testing.T) {
	inShop(t, func(s *shop) {
		id := s.pay(params("order", goodCard), journal.Paid).PaymentID
		for _, reference := range []string{"refund-1", "refund-2"} {
			s.refund(reference, id, 500)
			must(s.t, s.stripe.BankFails(s.stripe.Refunds()[0].ID))
			s.post("?view=order&operation=refund&reference="+reference, nil).says(http.StatusOK, "reversed", "did not reach the buyer")
		}
		s.get("").lists("refund-1", "refund-2")

		again := payonce.RefundParams{Reference: "refund-1", PaymentID: id, Amount: 500}
		_, err := s.Refund(s.t.Context(), again)
		_, err = s.RefundAgain(s.t.Context(), again, payonce.IntentOf(err))
		must(s.t, err)
		s.get("").lists("refund-2")
		time.Sleep(61 * 24 * time.Hour)
		s.get("").lists()
	})
}

func TestAmountsAreWrittenAsPeopleDo(t *testing.T) {
	inShop(t, func(s *shop) {
		for want, amount := range map[string]int64{"12.50 USD": 1250, "0.05 EUR": 5, "50,000 KRW": 50000, "999 JPY": 999, "1,234.560 KWD": 1234560, "123,456.00 GBP": 12345600} {
			p := params(want[len(want)-3:], goodCard)
			p.Amount, p.Currency = amount, strings.ToLower(p.Reference)
			s.pay(p, journal.Paid)
			s.get(view("order", p.Reference)).says(http.StatusOK, "paid "+want)
		}
	})
}

func TestAnOrderIsToldAttemptByAttempt(t *testing.T) {
	inShop(t, func(s *shop) {
		s.mount(console.Config{Authorize: as(operator, true), Location: time.FixedZone("KST", 9*3600)})
		s.pay(params("order", declinedCard), journal.Declined)
		s.pay(params("order", challengeCard), journal.Pending)
		s.get(view("order", "order")).says(http.StatusOK, "pending 12.50 USD", "Cancel the order",
			"1. Payment of 12.50 USD declined", "No money moved.", "1 Jan 2000, 09:00:00 KST", "Your card was declined", "Stripe",
			"2. Payment", "Next: The provider is read again.", "Due in 1", "waits for the buyer")

		s.refund("goodwill", s.pay(params("order", goodCard), journal.Paid).PaymentID, 300)
		paid := s.get(view("order", "order")).says(http.StatusOK, "paid 12.50 USD", "2. Payment of 12.50 USD not executed",
			"3. Payment of 12.50 USD paid", "Refunds", "goodwill", "3.00 USD refunded")
		if strings.Contains(paid.text(), "Cancel the order") {
			s.t.Error("a paid order offers to be cancelled")
		}
	})
}

func TestSearch(t *testing.T) {
	inShop(t, func(s *shop) {
		e := s.pay(params("order-1", goodCard), journal.Paid)
		s.pay(params("order-2 ", goodCard), journal.Paid)
		search := func(text string) page { return s.get("?q=" + url.QueryEscape(text)) }
		for _, text := range []string{"order-1", " order-1\t", e.PaymentID, e.Intent.Key() + " ", e.Intent.String()} {
			search(text).says(http.StatusOK, "order-1 paid", "The money moved.")
		}
		search("order-2 ").says(http.StatusOK, "order-2 paid")
		for _, text := range []string{"order", "ORDER-1", "%", "\x00\xff", strings.Repeat("x", 100_000)} {
			search(text).says(http.StatusOK, "Nothing matches.", "same letter case")
		}
		s.refund("refund-1", e.PaymentID, 100)
		search(e.PaymentID).lists("order-1", "refund-1")
		search(s.stripe.Refunds()[0].ID).says(http.StatusOK, "refund-1 refunded 1.00 USD")
	})
}

func TestPagesOfAListLeaveNothingOut(t *testing.T) {
	inShop(t, func(s *shop) {
		var want []string
		for n := range 130 {
			want = append(want, fmt.Sprintf("order-%03d", n))
			must(s.t, s.Cancel(s.t.Context(), want[n]))
			if n%7 == 6 { // seven share each time
				time.Sleep(time.Millisecond)
			}
		}
		var got []string
		pages := 0
		for links := []string{"?view=list&state=cancelled"}; len(links) > 0; pages++ {
			p := s.get(links[0])
			got, links = append(got, p.all(cells)...), p.all(regexp.MustCompile(`rel="next" href="([^"]*)`))
		}
		if pages != 3 || !slices.Equal(got, want) {
			s.t.Errorf("%d pages list %q", pages, got)
		}
	})
}

func TestOverviewSaysWhenItIsCutShort(t *testing.T) {
	inShop(t, func(s *shop) {
		var first []string
		for n := range 50 {
			first = append(first, s.doubt(fmt.Sprint("order-", n), false).Reference)
		}
		const cut = "There is too much for this page."
		if strings.Contains(s.get("").text(), cut) {
			s.t.Error("a full page says that it is cut short")
		}
		s.doubt("one more", false)
		s.get("").says(http.StatusOK, "In doubt 51", cut).lists(first...)
	})
}

func TestBadLinksSayWhatIsWrong(t *testing.T) {
	inShop(t, func(s *shop) {
		s.pay(params("order", goodCard), journal.Paid)
		for link, want := range map[string]string{
			"?days=2": "must be one of", "?view=list&state=lost": "is not a state", "?view=list&state=paid&since=x": "not a number",
			"?view=csv&from=2000-01-01": "first and a last day", "?view=csv&from=2000-01-02&to=2000-01-01": "before its first",
		} {
			s.get(link).says(http.StatusBadRequest, want)
		}
		for link, want := range map[string]string{
			"?view=nothing": "no such page", view("order", "other"): "no such order", "?view=order": "no such order",
			"?view=order&operation=refund": "no such order", "?view=order&operation=refund&reference=order": "no such order",
			"?view=settle&operation=payment&reference=order&attempt=2": "no such attempt",
		} {
			s.get(link).says(http.StatusNotFound, want)
		}
		s.db.Close()
		for _, link := range []string{"", "?q=order", view("order", "order"), "?view=csv&from=2000-01-01&to=2000-01-01"} {
			s.get(link).says(http.StatusInternalServerError, "database is closed")
		}
	})
}
