package journal_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestAChallengeIsPendingUntilTheBuyerPassesIt(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		for reference, card := range map[string]string{"challenge": challengeCard, "form": payonce.AskBuyer} {
			first := c.unpaid(order(reference, card), payonce.Unknown)
			secret := payonce.ActionOf(first).ClientSecret
			c.runFor(time.Hour)
			c.sendsNothing(func() {
				again := c.unpaid(order(reference, card), payonce.Unknown)
				equal(t, "secret", payonce.ActionOf(again).ClientSecret, secret)
				equal(t, "the secret is in the text", strings.Contains(again.Error(), secret), false)
			})
			equal(t, "id", c.recorded(reference, journal.Pending).Attempts[0].PaymentID, first.PaymentID)
			c.wantNotStored(secret)
			c.wantTold(reference)

			must(t, c.server.BuyerPays(secret, ""))
			equal(t, "payment", c.paid(order(reference, card)).ID, first.PaymentID)
			c.wantTold(reference, journal.Paid)
		}
		equal(t, "charges", len(c.server.Charges()), 2)
	})
}

func TestOneFailedTryDoesNotEndAChallenge(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.pending(order("order", challengeCard))
		must(t, c.server.BuyerFails(id))
		c.runFor(2 * time.Hour)
		c.pending(order("order", challengeCard))
		must(t, c.server.BuyerPays(id, "pm_card"))
		c.runFor(time.Hour) // and no webhook comes
		c.wantTold("order", journal.Paid)
	})
}

func TestRunCancelsAChallengeWhoseTimeIsOver(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		for _, timeout := range []time.Duration{day, 10 * time.Minute} {
			if timeout != day {
				c.reopen(stripe.key, journal.WithChallengeTimeout(timeout))
			}
			reference := timeout.String()
			id := c.pending(order(reference, challengeCard))
			c.runFor(timeout - time.Second)
			c.recorded(reference, journal.Pending)
			c.runFor(2 * time.Second)
			c.wantTold(reference, journal.NotExecuted)
			equal(t, "an old tab can pay", c.server.BuyerPays(id, "") == nil, false)
		}
	})
}

func TestAnotherCardFirstEndsTheChallenge(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.pending(order("lost", challengeCard))
		c.paid(order("lost", "pm_card"))
		equal(t, "an old tab can pay", c.server.BuyerPays(id, "") == nil, false)

		id = c.pending(order("won", challengeCard))
		must(t, c.server.BuyerPays(id, ""))
		equal(t, "payment", c.paid(order("won", "pm_card")).ID, id)

		c.runFor(time.Minute)
		c.wantTold("lost", journal.Paid)
		c.wantTold("won", journal.Paid)
		c.wantCharges("pm_card", challengeCard)
	})
}

func TestARunningDebitIsLeftToTheBank(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		good, bad := c.pending(order("good", debit)), c.pending(order("bad", debit))
		wantError(t, c.unpaid(order("good", "pm_card"), payonce.Unknown), journal.ErrUnsettled)
		wantError(t, c.Cancel(t.Context(), "good"), journal.ErrUnsettled)
		c.runFor(day + time.Hour)
		c.recorded("bad", journal.Pending)
		must(t, c.server.BankSettles(good))
		must(t, c.server.BankFails(bad))
		c.runFor(2 * time.Hour)
		c.wantTold("good", journal.Paid)
		c.wantTold("bad", journal.Declined)
		equal(t, "the failed debit can be paid", c.server.BuyerPays(bad, "pm_card") == nil, false)
	})
}

func TestSettlingAChallengeAsDeclinedEndsItAtTheProvider(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.pending(order("order", challengeCard))
		must(t, c.server.BuyerFails(id))
		must(t, c.Settle(t.Context(), c.recorded("order", journal.Pending).Attempts[0], payonce.Declined, nil))
		c.wantTold("order", journal.NotExecuted) // the provider's word for it
		equal(t, "a second try works", c.server.BuyerPays(id, "pm_second") == nil, false)
		c.paid(order("order", "pm_card"))
		c.wantCharges("pm_card")
	})
}

func TestARegisteredOperationsChallengeIsPending(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		do := s.useStripe(s.stripeClient())
		_, err := do("order", challengeCard, payonce.Unknown)
		e, _ := errors.AsType[*payonce.Error](err)
		equal(t, "id", e.PaymentID, s.server.Pending()[0].ID)
		s.wantNotStored(payonce.ActionOf(err).ClientSecret)

		for entry, err := range s.List(t.Context(), journal.Filter{}) {
			must(t, err)
			equal(t, "state", entry.State, journal.Pending)
			wantText(t, s.Settle(t.Context(), entry, payonce.Declined, nil), "cancel it at the provider")
		}
		must(t, s.server.BuyerPays(e.PaymentID, ""))
		_, _ = do("order", "pm_card", payonce.Unknown)
		s.wantCharges(challengeCard)
	}, mockserver.StripeDialect())
}

func TestAnSDKsErrorTextIsNeitherStoredNorShown(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		errSDK := errors.New(`{"client_secret":"pi_1_secret_abc"}`)
		definition := chargeOperation(s.stripeClient(), s.server.URL)
		send := definition.Send
		definition.Send = func(ctx context.Context, intent payonce.Intent, c charge) (string, error) {
			id, err := send(ctx, intent, c)
			if c.Order == "bare" {
				return "", errSDK
			}
			return id, errors.Join(err, errSDK)
		}
		charges, err := journal.Register(s.Journal, definition)
		must(t, err)
		for reference, want := range map[string]payonce.Outcome{"joined": payonce.Declined, "bare": payonce.Unknown} {
			_, err := charges.Do(t.Context(), reference, charge{reference, "pm_declined", 50_000})
			wantOutcome(t, err, want)
			wantError(t, err, errSDK)
			text := err.Error()
			equal(t, "secrets, outcomes and keys in "+text, fmt.Sprint(strings.Count(text, "_secret_"),
				strings.Count(text, "payonce:"), strings.Count(text, payonce.IntentOf(err).Key())), "0 1 1")
		}
		s.wantNotStored("_secret_")
	}, mockserver.StripeDialect())
}
