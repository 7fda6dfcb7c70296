package journal_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

var refusals = []int{401, 404, 429, 499, 503}

// refuseAfterDelivery makes a proxy deliver the next write but skip, and refuse that and everything after it.
func (s *shop) refuseAfterDelivery(status, skip int) {
	for range skip {
		s.server.Script(mockserver.None)
	}
	s.server.Script(mockserver.Resent(status))
	s.server.Sustain(mockserver.RateLimited, mockserver.Unavailable.OnLookups())
}

func TestARefusalThatHidesAChargeNeverLeadsToASecond(t *testing.T) {
	for _, a := range []api{ownAPI, coreAPI, stripe} {
		t.Run(a.name, func(t *testing.T) {
			inEachCheckout(t, a, func(t *testing.T, c *checkout) {
				if a.name == "core" {
					c.server.Expect(mockserver.KeyReused) // the other card goes out under the first one's key
				}
				orders := 0
				for _, status := range refusals {
					for _, card := range []string{"pm_card", "pm_other"} {
						orders++
						reference := fmt.Sprint(status, card)
						c.refuseAfterDelivery(status, map[string]int{"stripe": 1}[a.name])
						_, err := c.Pay(t.Context(), order(reference, "pm_card"))
						c.server.ClearFaults()
						equal(t, "the first call failed", err != nil, true)
						equal(t, "charges after it", len(c.server.Charges()), orders)

						if _, err = c.Pay(t.Context(), order(reference, card)); a.name == "core" && status != 401 && status != 429 && err != nil {
							wantError(t, err, journal.ErrUnsettled) // this API defines no such refusal, so it is in doubt
							_, err = c.Pay(t.Context(), order(reference, "pm_card"))
						}
						must(t, err)
						equal(t, "charges", len(c.server.Charges()), orders)
						c.wantTold(reference, journal.Paid)
					}
				}
			})
		})
	}
}

func TestRunFindsTheChargeBehindARefusal(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.refuseAfterDelivery(429, 0)
		_, _ = c.Pay(t.Context(), order("delivered", "pm_card"))
		_, _ = c.Pay(t.Context(), order("refused", "pm_card"))
		c.server.ClearFaults()
		c.recorded("delivered", journal.Refused)
		c.sendsNothing(func() { c.runFor(time.Minute) })
		c.wantTold("delivered", journal.Paid)
		c.wantTold("refused", journal.NotExecuted)
		c.paid(order("refused", "pm_card")) // it needs no PayAgain
	})
}

// The last request found no connection, but an earlier one had left.
func TestARefusalAndThenNoConnectionKeepsTheKey(t *testing.T) {
	inEachCheckout(t, coreAPI, func(t *testing.T, c *checkout) {
		c.server.Script(mockserver.Resent(429))
		c.afterNextReply(c.disconnect)
		_, err := c.Pay(t.Context(), order("order", "pm_card"))
		c.intercept = nil
		equal(t, "intent", c.paid(order("order", "pm_card")).Intent.Key(), payonce.IntentOf(err).Key())
		c.wantCharges("pm_card")
	})
}

// disconnect makes every connection fail until intercept is cleared.
func (s *shop) disconnect() {
	refusing := &http.Transport{DialContext: refuseConnection}
	s.intercept = func(r *http.Request, _ http.RoundTripper) (*http.Response, error) { return refusing.RoundTrip(r) }
}

func TestARegisteredOperationKeepsARefusedKey(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.server.Expect(mockserver.KeyReused)
		charges, err := journal.Register(s.Journal, chargeOperation(s.stripeClient(), s.server.URL))
		must(t, err)
		orders := 0
		for _, status := range []int{400, 401, 404, 429} {
			for _, card := range []string{"pm_card", "pm_other"} {
				orders++
				reference := fmt.Sprint(status, card)
				s.server.Script(mockserver.Resent(status))
				s.server.Sustain(mockserver.RateLimited)
				_, err := charges.Do(t.Context(), reference, charge{reference, "pm_card", 50_000})
				s.server.ClearFaults()
				equal(t, "the first call failed", err != nil, true)
				id, err := charges.Do(t.Context(), reference, charge{reference, card, 50_000})
				must(t, err)
				equal(t, "charges", len(s.server.Charges()), orders)
				equal(t, "result", id, s.server.Charges()[orders-1].ID)
			}
		}
	}, mockserver.StripeDialect())
}

func TestAnotherCardFollowsOneThatTheProviderRejects(t *testing.T) {
	inEachShop(t, func(_ *testing.T, s *shop) {
		s.server.Expect(mockserver.KeyReused)
		do := s.useStripe(s.stripeClient())
		for _, card := range []string{"pm_missing", "pm_spent"} {
			_, _ = do(card, card, payonce.NotExecuted)
			_, _ = do(card, "pm_card", payonce.Succeeded)
		}
		s.wantCharges("pm_card", "pm_card")
	}, mockserver.StripeDialect())
}

func TestAnOperationsUnknownIsNeverTakenForARefusal(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		keys := map[string]bool{}
		op, err := journal.Register(s.Journal, journal.Operation[int, int]{Name: "op",
			Send: func(_ context.Context, intent payonce.Intent, _ int) (int, error) {
				keys[intent.Key()] = true
				return 0, &payonce.Error{Outcome: payonce.Unknown, Intent: intent}
			}})
		must(t, err)
		for _, request := range []int{1, 1, 2} {
			_, err = op.Do(t.Context(), "order", request)
			wantOutcome(t, err, payonce.Unknown)
		}
		equal(t, "keys", len(keys), 1)
	})
}

func TestASecondWriteUnderOneIntentIsUnknown(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		sdk := s.stripeClient()
		definition := chargeOperation(sdk, s.server.URL)
		definition.Send = func(ctx context.Context, intent payonce.Intent, c charge) (string, error) {
			ctx, _ = payonce.Track(ctx, intent)
			_, _ = createPaymentIntent(ctx, sdk, s.server.URL, c)
			c.Amount++
			return createPaymentIntent(ctx, sdk, s.server.URL, c) // the transport refuses it
		}
		charges, err := journal.Register(s.Journal, definition)
		must(t, err)
		s.server.Script(mockserver.ErrorAfter)
		for range 2 {
			_, err = charges.Do(t.Context(), "order", charge{"order", "pm_card", 50_000})
			wantOutcome(t, err, payonce.Unknown)
		}
		s.wantCharges("pm_card")
	}, mockserver.StripeDialect())
}

func TestAnOperationWhoseReadFailsCanBeTriedAgain(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		sdk := s.stripeClient()
		definition := chargeOperation(sdk, s.server.URL)
		definition.Send = func(ctx context.Context, intent payonce.Intent, c charge) (id string, _ error) {
			ctx, op := payonce.Track(ctx, intent)
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.server.URL+"/v1/payment_intents", nil)
			must(t, err)
			req.Header.Set("Authorization", "Bearer sk_test")
			if resp, err := sdk.Do(req); err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
				id, _ = createPaymentIntent(ctx, sdk, s.server.URL, c)
			}
			return id, op.Err()
		}
		charges, err := journal.Register(s.Journal, definition)
		must(t, err)
		s.server.Sustain(mockserver.Unavailable.OnLookups())
		_, err = charges.Do(t.Context(), "order", charge{"order", "pm_card", 50_000})
		wantOutcome(t, err, payonce.NotExecuted)
		s.server.ClearFaults()
		_, err = charges.Do(t.Context(), "order", charge{"order", "pm_other", 50_000})
		must(t, err)
		s.wantCharges("pm_other")
	}, mockserver.StripeDialect())
}

func TestCancelTakesNoRefusalOnTrustWhileTheKeyCanBeMended(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.refuseAfterDelivery(429, 0)
		_, _ = c.Pay(t.Context(), order("order", "pm_card"))
		c.server.Sustain(mockserver.Unauthorized.OnLookups())
		wantError(t, c.Cancel(t.Context(), "order"), journal.ErrUnsettled)
		c.server.ClearFaults()
		wantError(t, c.Cancel(t.Context(), "order"), journal.ErrAlreadyPaid)
		c.wantTold("order", journal.Paid)
	})
}

func TestARequestThatAServerFailureEndedNeedsNoPayAgain(t *testing.T) {
	inEachCheckout(t, stripe, func(_ *testing.T, c *checkout) {
		c.server.Script(mockserver.None, mockserver.ErrorBefore)
		_ = c.unpaid(order("at once", "pm_card"), payonce.NotExecuted)
		c.paid(order("at once", "pm_card"))

		// A call that finds its attempt dead goes on by itself, and the shop hears of no failure.
		c.payInDoubt(order("later", "pm_card"), mockserver.ErrorBefore)
		c.paid(order("later", "pm_card"))
		c.wantTold("later", journal.Paid)
		c.wantCharges("pm_card", "pm_card")
	})
}
