package journal_test

// These tests change the mock's replies into ones that real providers give and the mock does not.

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// refuseWrites answers in the provider's place to the writes whose path ends with suffix, and counts them.
func (s *shop) refuseWrites(suffix string, status int, body string) (count *int) {
	count = new(int)
	s.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, suffix) {
			return next.RoundTrip(r)
		}
		*count++
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	return count
}

// rewrite replaces text in every reply, from the time that when first returns true.
func (s *shop) rewrite(from, to string, when func(*http.Request) bool) {
	var started bool
	s.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if started = started || when(r); err == nil && started {
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), from, to))), -1
		}
		return resp, err
	}
}

func atOnce(*http.Request) bool { return true }

func TestAPayPalOrderThatChangesAroundItsCaptureIsNeitherShippedNorPaidAgain(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		c.rewrite(`"500.00"`, `"770.00"`, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/capture") })
		wantError(t, c.unpaid(c.purchase("at once", "pm_card"), payonce.Unknown), journal.ErrAlreadyPaid)

		c.payInDoubt(c.purchase("late", "pm_card"), mockserver.Late.For(time.Hour))
		c.rewrite(`"500.00"`, `"770.00"`, atOnce)
		wantError(t, c.unpaid(c.purchase("late", "pm_other"), payonce.Unknown), journal.ErrUnsettled)
		c.runFor(3 * time.Hour)

		c.intercept = nil
		for _, reference := range []string{"at once", "late"} {
			wantError(t, c.unpaid(c.purchase(reference, "pm_other"), payonce.Unknown), journal.ErrAlreadyPaid)
			c.wantTold(reference, journal.Duplicate)
			equal(t, "amount", c.recorded(reference, journal.Duplicate).Attempts[0].Amount, 77_000)
		}
		equal(t, "charges", len(c.server.Charges()), 2)
	})
}

func TestAPayPalOrderNeedsNoLabel(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		c.rewrite(`"custom_id"`, `"other"`, atOnce)
		params := c.purchase("order-1", "pm_card")
		c.paid(params)
		params.Reference = "order-2" // from a stale tab
		_ = c.unpaid(params, payonce.NotExecuted)
		_, err := c.client.CreatePayment(t.Context(), params)
		wantOutcome(t, err, payonce.NotExecuted)
		time.Sleep(time.Hour)
		params.Intent = payonce.NewIntent()
		_, err = c.client.CreatePayment(t.Context(), params)
		wantText(t, err, "completed before")
	})
}

// PayPal can be told to capture an order as soon as its buyer approves it.
func TestAnUnapprovedPayPalOrderCanStillBePaidInAnOldTab(t *testing.T) {
	inEachCheckout(t, payPal, func(t *testing.T, c *checkout) {
		other, params := c.via(stripe), c.purchase("order-1", "pm_card")
		c.rewrite(`"APPROVED"`, `"CREATED"`, atOnce)
		c.pending(params)
		wantError(t, other.unpaid(order("order-1", "pm_card"), payonce.Unknown), journal.ErrUnsettled)
		wantError(t, c.Cancel(t.Context(), "order-1"), journal.ErrUnsettled)

		c.intercept = nil
		_, err := c.client.CreatePayment(t.Context(), params) // in PayPal's place
		must(t, err)
		c.runFor(day)
		c.wantTold("order-1", journal.Paid)
		other.wantCharges()
	})
}

func TestAProvidersOwnRefusalLeavesNothingOpen(t *testing.T) {
	for _, tc := range []struct {
		api          api
		suffix, body string
		status       int
	}{
		{payPal, "/capture", `{"details":[{"issue":"THE_CAUSE"}]}`, 422},
		{toss, "/confirm", `{"code":"THE_CAUSE"}`, 403},
		{portOne, "/billing-key", `{"type":"THE_CAUSE"}`, 400},
	} {
		atEach(t, []api{tc.api}, func(t *testing.T, c *checkout) {
			c.refuseWrites(tc.suffix, tc.status, tc.body)
			equal(t, "code", c.unpaid(c.purchase("order-1", "pm_card"), payonce.NotExecuted).Code, "THE_CAUSE")
			c.via(stripe).paid(order("order-1", "pm_card"))
		})
	}
}

func TestARefundThatIsAlwaysRefusedEnds(t *testing.T) {
	for _, tc := range []struct {
		api          api
		suffix, body string
		status       int
	}{
		{payPal, "/refund", `{"details":[{"issue":"REFUND_NOT_ALLOWED"}]}`, 422},
		{toss, "/cancel", `{"code":"NOT_CANCELABLE_AMOUNT"}`, 403},
		{portOne, "/cancel", `{"type":"PG_PROVIDER"}`, 502},
	} {
		atEach(t, []api{tc.api}, func(t *testing.T, c *checkout) {
			id := c.paid(c.purchase("order-1", "pm_card")).ID
			c.cutOffAt(mockserver.DropBefore, func() { _, _ = c.refund("refund", id, payonce.Unknown) })
			sent := c.refuseWrites(tc.suffix, tc.status, tc.body)
			c.runFor(5 * time.Hour)
			c.wantTold("refund", journal.NotExecuted)
			_, err := c.refund("refund", id, payonce.NotExecuted)
			wantText(t, err, fmt.Sprint("HTTP ", tc.status))
			equal(t, "requests refused", *sent, 2)
		})
	}
}

func TestARefundGetsPastAnErrorThatItsKeyReplays(t *testing.T) {
	inEachCheckout(t, toss, func(t *testing.T, c *checkout) {
		id := c.paid(c.purchase("order-1", "pm_card")).ID
		c.refuseWrites("/cancel", 400, `{"code":"PROVIDER_ERROR"}`)
		_, first := c.refund("refund", id, payonce.Unknown)
		c.intercept = nil
		c.runFor(2 * time.Hour)
		c.wantTold("refund", journal.Refunded)
		equal(t, "it has a new key", c.server.Refunds()[0].Key != payonce.IntentOf(first).Key(), true)
	})
}

func TestAnIDThatWasNeverCheckedStaysItsOwnOrders(t *testing.T) {
	atEach(t, []api{toss, payPal}, func(_ *testing.T, c *checkout) {
		params := c.purchase("order-1", "pm_card")
		stale := params
		stale.Reference = "order-2"
		c.disconnect()
		_ = c.unpaid(stale, payonce.NotExecuted)
		c.intercept = nil
		c.paid(params)
	})
}

func TestAStaleTabClosesNoVirtualAccount(t *testing.T) {
	inEachCheckout(t, toss, func(t *testing.T, c *checkout) {
		id := c.pending(c.purchase("order-1", "pm_virtual"))
		stale := c.purchase("order-2", "pm_card")
		stale.Reference = "order-1"
		wantText(t, c.unpaid(stale, payonce.Unknown), "another order")
		must(t, c.server.BuyerPays(id, ""))
	})
}

func TestARefusedCaptureCanBeCorrected(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.held(order("order", "pm_card"))
		c.refuseWrites("/capture", 400, `{"error":{"type":"invalid_request_error","code":"amount_too_small"}}`)
		_, err := c.Capture(t.Context(), "order", 30)
		wantOutcome(t, err, payonce.NotExecuted)
		c.intercept = nil
		_, err = c.Capture(t.Context(), "order", 3000)
		must(t, err)
		equal(t, "captured", c.server.Charges()[0].Amount, 3000)
	})
}

func TestTheEndOfAChallengeSparesADebitThatHasStarted(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.pending(order("order", payonce.AskBuyer))
		must(t, c.server.BuyerPays(id, debit))
		time.Sleep(25 * time.Hour)
		cancels := c.refuseWrites("/cancel", 400, "")
		c.runFor(time.Minute)
		equal(t, "cancels", *cancels, 0)
	})
}

func TestACartCanGoBackToAnEarlierAmount(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		first, second := order("order", payonce.AskBuyer), order("order", payonce.AskBuyer)
		second.Amount++
		c.pending(first)
		c.pending(second)
		_, err := c.PayAgain(t.Context(), first, c.unpaid(first, payonce.Unknown).Intent)
		equal(t, "there is an action", payonce.ActionOf(err) != nil, true)
	})
}

func TestA401IsNoProofOnceTheKeyHasWorked(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.paid(order("earlier", "pm_card"))
		c.server.Script(mockserver.Resent(401))
		c.server.Sustain(mockserver.Unauthorized.OnLookups())
		_, _ = c.Pay(t.Context(), order("order", "pm_card"))
		c.reopen(ownAPI.key)
		wantError(t, c.Cancel(t.Context(), "order"), journal.ErrUnsettled)
		wantError(t, c.via(stripe).unpaid(order("order", "pm_card"), payonce.Unknown), journal.ErrUnsettled)
	})
}

func TestTwoServersThatTakeOneKeyAreTwoAccounts(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.via(ownAPI).payInDoubt(order("order", "pm_card"), mockserver.DropAfter)
		c.reopen(ownAPI.key) // a replica without the Via
		c.runFor(time.Minute)
		equal(t, "charges on the other server", len(c.server.Charges()), 0)
	})
}

func TestAPersonCannotNameAPaymentThatTheProviderContradicts(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		challenge, other := c.pending(order("order", challengeCard)), c.paid(order("other", "pm_card")).ID
		entry := c.recorded("order", journal.Pending).Attempts[0]
		for id, want := range map[string]string{challenge: "as waiting", other: `for "other"`, challenge + "_secret_1": "client secret"} {
			wantText(t, c.Settle(t.Context(), entry, payonce.Succeeded, &payonce.Payment{ID: id, Amount: 50_000, Currency: "KRW"}), want)
		}
		c.wantTold("order")
	})
}

func TestAnOperationThatComesToPayOrdersKeepsWhatItHasPaid(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		var sends int
		op := journal.Operation[int64, *payonce.Payment]{Name: "sdk",
			Terms: func(amount int64) string { return fmt.Sprint(amount, " KRW") },
			Send: func(_ context.Context, _ payonce.Intent, amount int64) (*payonce.Payment, error) {
				sends++
				return &payonce.Payment{ID: "sdk-1", Amount: amount, Currency: "KRW"}, nil
			}}
		for _, want := range []payonce.Outcome{payonce.Succeeded, payonce.Unknown} {
			registered, err := journal.Register(c.Journal, op)
			must(t, err)
			_, err = registered.Do(t.Context(), "order", 50_000)
			wantOutcome(t, err, want)
			if !op.PaysOrders {
				op.PaysOrders = true
				c.reopen(ownAPI.key)
			}
		}
		wantError(t, c.unpaid(order("order", "pm_card"), payonce.Unknown), journal.ErrAlreadyPaid)
		wantError(t, c.Cancel(t.Context(), "order"), journal.ErrAlreadyPaid)
		equal(t, "sends", sends, 1)
	})
}

func TestAStaleReadDoesNotReopenAFailure(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		params := order("order", payonce.AskBuyer)
		id := c.pending(params)
		must(t, c.server.BuyerPays(id, debit))
		c.afterNextReply(func() { // it says "processing", and is overtaken
			must(t, c.server.BankFails(id))
			must(t, c.Settle(t.Context(), c.recorded("order", journal.Pending).Attempts[0], payonce.NotExecuted, nil))
		})
		_ = c.unpaid(params, payonce.NotExecuted)
		c.runFor(time.Hour)
		c.wantTold("order", journal.NotExecuted)
	})
}
