package console_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

func (s *shop) expectEnd(charges int, told ...string) {
	s.t.Helper()
	if got := len(s.stripe.Charges()); got != charges || !slices.Equal(s.told, told) {
		s.t.Errorf("%d charges and the shop was told %q; want %d and %q", got, s.told, charges, told)
	}
}

func TestCheckLearnsOfAChargeAndNeverMakesOne(t *testing.T) {
	inShop(t, func(s *shop) {
		s.doubt("charged", true)
		s.doubt("not sent", false)
		s.outage()
		s.post(view("order", "charged"), nil).says(http.StatusConflict, "in doubt", "The check learnt nothing")
		s.stripe.ClearFaults()
		s.post(view("order", "charged"), nil).says(http.StatusOK, "paid", "The check is done")
		s.post(view("order", "not sent"), nil).says(http.StatusOK, "in doubt")
		s.expectEnd(1, "charged: paid")
	})
}

func TestCancelEndsAChallengeAndRecordsWho(t *testing.T) {
	inShop(t, func(s *shop) {
		id := s.pay(params("order", challengeCard), journal.Pending).PaymentID
		s.post(view("cancel", "order"), signed("reason", "  the buyer\n rang ")).says(http.StatusOK, "cancelled", "By hand on-call : the buyer rang")
		if e := s.expect("order", journal.Cancelled); e.SettledBy != operator || e.Reason != "the buyer rang" {
			s.t.Errorf("recorded %q and %q", e.SettledBy, e.Reason)
		}
		if s.stripe.BuyerPays(id, "") == nil {
			s.t.Error("the buyer could still pay")
		}
		if _, err := s.Pay(s.t.Context(), params("order", goodCard)); !errors.Is(err, journal.ErrCancelled) {
			s.t.Errorf("a later Pay returned %v", err)
		}
		s.expectEnd(0, "order: cancelled")
	})
}

func TestTheProviderOverrulesAnOperator(t *testing.T) {
	inShop(t, func(s *shop) {
		s.doubt("cancel", true)
		s.post(view("cancel", "cancel"), signed()).says(http.StatusConflict, "paid 12.50 USD", "Not done", "already paid")
		s.doubt("settle", true)
		s.post(view("settle", "settle"), signed("outcome", "not executed")).says(http.StatusConflict, "Not done: the provider has settled it: paid.")
		s.expectEnd(2, "cancel: paid", "settle: paid")
	})
}

func TestSettleByHand(t *testing.T) {
	inShop(t, func(s *shop) {
		id := s.doubt("charged", true).PaymentID
		s.doubt("lost", false)
		s.outage()
		longest := strings.Repeat("🫖", 250)
		form := signed("outcome", "succeeded", "id", " "+id+" ", "reason", longest)
		s.post(view("settle", "charged"), form).says(http.StatusOK, "paid", "By hand on-call : "+longest, id)
		s.post(view("settle", "charged"), form).says(http.StatusConflict, "already settled")
		s.post(view("settle", "lost"), signed("outcome", "not executed")).says(http.StatusOK, "not executed", "on-call : the buyer rang")
		s.expectEnd(1, "charged: paid", "lost: not executed")
	})
}

func TestARegisteredOperationIsSettledByHand(t *testing.T) {
	inShop(t, func(s *shop) {
		payouts, err := journal.Register(s.Journal, journal.Operation[string, string]{Name: "payout",
			Send: func(context.Context, payonce.Intent, string) (string, error) { return "", errors.New("hidden text") }})
		must(s.t, err)
		_, _ = payouts.Do(s.t.Context(), "week-1", "hidden account")
		if p := s.get("?q=week-1").says(http.StatusOK, "1. payout", "in doubt"); strings.Contains(p.html, "hidden a") || strings.Contains(p.html, "hidden t") {
			s.t.Errorf("the page shows the request or the SDK's error: %s", p.text())
		}
		const order = "&operation=payout&reference=week-1&attempt=1"
		s.post("?view=cancel"+order, signed()).says(http.StatusBadRequest, "only a payment's order")
		s.post("?view=settle"+order, signed("outcome", "succeeded", "id", "po_1")).says(http.StatusOK, "The money moved.")
		if id, err := payouts.Do(s.t.Context(), "week-1", "hidden account"); id != "po_1" || err != nil {
			s.t.Errorf("Do returned %q, %v", id, err)
		}
	})
}

func TestAnIncompleteFormChangesNothing(t *testing.T) {
	inShop(t, func(s *shop) {
		s.doubt("order", false)
		before := s.snapshot()
		for want, form := range map[string]url.Values{
			"tick the box":      signed("outcome", "declined", "confirm", ""),
			"give a reason":     signed("outcome", "declined", "reason", " \n "),
			"more than 250":     signed("outcome", "declined", "reason", strings.Repeat("x", 251)),
			"plain text":        signed("outcome", "declined", "reason", "a\x00"),
			"could not be read": signed("outcome", "declined", "reason", strings.Repeat("x", 1<<20)),
		} {
			s.post(view("cancel", "order"), form).says(http.StatusBadRequest, want)
			s.post(view("settle", "order"), form).says(http.StatusBadRequest, want)
		}
		s.post(view("settle", "order"), signed()).says(http.StatusBadRequest, "choose what")
		s.post(view("settle", "order"), signed("outcome", "declined", "id", "pi_1")).says(http.StatusBadRequest, "only with a success")
		p := s.post(view("settle", "order"), signed("outcome", "succeeded")).says(http.StatusConflict, "needs the provider's id")
		if !strings.Contains(p.html, `value="the buyer rang"`) || !strings.Contains(p.html, `value="succeeded" required checked`) {
			s.t.Error("the form lost what was typed")
		}
		s.post(view("cancel", "never seen"), signed()).says(http.StatusNotFound)
		s.expectUnchanged(before)
	})
}
