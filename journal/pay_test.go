package journal_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func TestAPaidOrderReturnsItsPaymentForGood(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		params := order("주문-1 🎁", "pm_card")
		params.Metadata = map[string]string{"note": "'; DROP TABLE x; -- \x00 🎁"}
		want := *s.paid(params)
		equal(t, "Replayed", want.Replayed, false)
		want.Replayed = true

		time.Sleep(25 * time.Hour)
		s.Journal = s.replica()
		s.sendsNothing(func() {
			untidy := order(params.Reference, "pm_other")
			untidy.Currency = " krw"
			for _, again := range []payonce.PaymentParams{params, untidy} {
				if got := *s.paid(again); !reflect.DeepEqual(got, want) {
					t.Errorf("got %+v, want %+v", got, want)
				}
			}
		})
		s.wantCharges("pm_card")
		equal(t, "reports", len(s.recovered(journal.Recovery{})), 0)
	})
}

func TestReferencesAreComparedExactly(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		long := strings.Repeat("x", 254)
		references := []string{"order", "ORDER", "order ", " order", "ordér", "orde\u0301r", "1", "01", "1.0", "?", "$1", `'\`, "🎁", "🎈", long + "a", long + "b"}
		for range 2 {
			for _, reference := range references {
				equal(t, "reference", s.paid(order(reference, "pm_card")).Reference, reference)
			}
		}
		equal(t, "charges", len(s.server.Charges()), len(references))
	})
}

func TestOtherTermsForAPaidOrderNeverLookUnpaid(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		payment := s.paid(order("order", "pm_card"))
		for want, change := range map[string]func(*payonce.PaymentParams){
			"60000 KRW":     func(p *payonce.PaymentParams) { p.Amount = 60_000 },
			"50000 USD":     func(p *payonce.PaymentParams) { p.Currency = "USD" },
			"Amount":        func(p *payonce.PaymentParams) { p.Amount = 0 },
			"PaymentMethod": func(p *payonce.PaymentParams) { p.PaymentMethod = "" },
		} {
			params := order("order", "pm_card")
			change(&params)
			err := s.unpaid(params, payonce.Unknown)
			wantError(t, err, journal.ErrAlreadyPaid)
			wantText(t, err, "50000 KRW")
			wantText(t, err, want)
			equal(t, "PaymentID", err.PaymentID, payment.ID)
		}
		equal(t, "requests sent", s.sent(), 1)
	})
}

func TestInvalidParamsSendNothingAndDescribeTheOrder(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.leaveInDoubt(order("in doubt", "pm_card"), mockserver.DropAfter)
		s.sendsNothing(func() {
			for _, reference := range []string{"", "  ", strings.Repeat("x", 256), "a\x00", "\xff"} {
				wantText(t, s.unpaid(order(reference, "pm_card"), payonce.NotExecuted), "Reference")
			}
			wantText(t, s.unpaid(order("new", ""), payonce.NotExecuted), "PaymentMethod")
			wantText(t, s.unpaid(order("in doubt", ""), payonce.Unknown), "PaymentMethod")

			params := order("new", "pm_card")
			params.Intent = payonce.NewIntent()
			wantText(t, s.unpaid(params, payonce.Unknown), "Intent")
			_, err := s.Refund(t.Context(), payonce.RefundParams{PaymentID: "pay_1", Amount: 1, Reference: "r", Intent: params.Intent})
			wantText(t, err, "Intent")

			cancelled, cancel := context.WithCancel(t.Context())
			cancel()
			_, err = s.Pay(cancelled, order("in doubt", "pm_card"))
			wantOutcome(t, err, payonce.Unknown)
			wantError(t, err, context.Canceled)
		})
		s.paid(order("new", "pm_card"))
	})
}

func TestTheIntentIsCommittedFirstAndNothingIsHeldInFlight(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		other := s.database.open(t)
		s.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			var intent payonce.Intent
			must(t, other.QueryRow("SELECT intent FROM payonce_journal").Scan(&intent))
			equal(t, "stored key", intent.Key(), r.Header.Get("Idempotency-Key"))
			equal(t, "connections in use", s.db.Stats().InUse, 0)
			return next.RoundTrip(r)
		}
		s.paid(order("order", "pm_card"))
	})
}

func TestAResendUsesTheStoredRequest(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		params := order("order", "pm_card")
		params.Metadata = map[string]string{"delivery": "1"}
		intent := s.leaveInDoubt(params, mockserver.DropBefore)
		params.Metadata = map[string]string{"delivery": "2"}
		payment := s.paid(params)
		equal(t, "intent", payment.Intent, intent)
		equal(t, "metadata", payment.Metadata["delivery"], "1")
		s.wantCharges("pm_card")
	})
}

func TestADatabaseThatFailsBeforeTheSend(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.breakDatabase()
		wantText(t, s.unpaid(order("order", "pm_card"), payonce.Unknown), "journal")
		_ = s.unpaid(order("order", ""), payonce.Unknown)
		equal(t, "requests", len(s.server.Requests()), 0)
	})
}

func TestADatabaseThatFailsAfterTheReply(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.afterNextReply(s.breakDatabase)
		payment := s.paid(order("paid", "pm_card"))
		s.mendDatabase()
		equal(t, "payment found later", s.paid(order("paid", "pm_card")).ID, payment.ID)

		// Nothing shows that another call has not paid this order meanwhile.
		s.afterNextReply(s.breakDatabase)
		_ = s.unpaid(order("declined", "pm_declined"), payonce.Unknown)
		s.mendDatabase()
		_ = s.unpaid(order("declined", "pm_declined"), payonce.Declined)
		s.wantCharges("pm_card")
	})
}

func TestAResultIsRecordedAfterTheCallerHasGone(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.server.Sustain(mockserver.RateLimited)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(3*time.Second, cancel)
		_, err := s.Pay(ctx, order("order", "pm_card"))
		wantOutcome(t, err, payonce.Unknown) // there was no time left to resolve the key
		wantError(t, err, context.Canceled)
		s.recorded("order", journal.Refused)
		_ = s.unpaid(order("order", ""), payonce.Unknown)
		equal(t, "unsettled", len(s.unsettled()), 0)
	})
}

func TestARefusedFirstSendDoesNotLockTheOrder(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.server.Sustain(mockserver.Unauthorized)
		for range 3 {
			equal(t, "status", s.unpaid(order("401", "pm_card"), payonce.NotExecuted).StatusCode, 401)
		}
		s.server.ClearFaults()
		var rows int
		must(t, s.db.QueryRow("SELECT COUNT(*) FROM payonce_journal").Scan(&rows))
		equal(t, "rows", rows, 1)

		refusing := &http.Transport{DialContext: refuseConnection}
		s.intercept = func(r *http.Request, _ http.RoundTripper) (*http.Response, error) { return refusing.RoundTrip(r) }
		_ = s.unpaid(order("refused", "pm_card"), payonce.NotExecuted)
		s.intercept = nil

		time.Sleep(25 * time.Hour)
		s.paid(order("401", "pm_other"))
		s.paid(order("refused", "pm_card"))
		s.wantCharges("pm_other", "pm_card")
	}, mockserver.CoreOnly())
}

func refuseConnection(context.Context, string, string) (net.Conn, error) {
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

func TestARefusalDoesNotClearAnEarlierDoubt(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.leaveInDoubt(order("order", "pm_card"), mockserver.DropAfter)
		s.server.Sustain(mockserver.Unauthorized)
		for range 3 {
			equal(t, "MayHaveExecuted", s.unpaid(order("order", "pm_card"), payonce.Unknown).MayHaveExecuted, false)
		}
		s.server.ClearFaults()
		s.paid(order("order", "pm_card"))
		s.wantCharges("pm_card")
	}, mockserver.CoreOnly())
}

func TestARefusalIsUnknownWhileAnotherSendIsInFlight(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.server.Script(mockserver.Slow.For(8*time.Second), mockserver.Unauthorized)
		var first sync.WaitGroup
		first.Go(func() { s.paid(order("order", "pm_card")) })
		synctest.Wait()
		equal(t, "status", s.unpaid(order("order", "pm_card"), payonce.Unknown).StatusCode, 401)
		equal(t, "unsettled", len(s.unsettled()), 0)
		first.Wait()
		s.sendsNothing(func() { s.paid(order("order", "pm_card")) })
	}, mockserver.CoreOnly())
}

func TestConcurrentCallersAllGetTheOnePayment(t *testing.T) {
	for _, delay := range []time.Duration{time.Millisecond, 7 * time.Second} {
		t.Run(delay.String(), func(t *testing.T) {
			inEachShop(t, func(t *testing.T, s *shop) {
				s.server.Sustain(mockserver.Slow.For(delay))
				replicas := []*journal.Journal{s.Journal, s.replica(), s.replica()}
				ids := make([]string, 12)
				var callers sync.WaitGroup
				for i := range ids {
					callers.Go(func() {
						payment, err := replicas[i%3].Pay(t.Context(), order("order", fmt.Sprint("pm_card_", i%2)))
						if err != nil {
							t.Error(err)
							return
						}
						ids[i] = payment.ID
					})
				}
				callers.Wait()
				equal(t, "charges", len(s.server.Charges()), 1)
				for _, id := range ids {
					equal(t, "payment", id, s.server.Charges()[0].ID)
				}
			})
		})
	}
}

func TestADeclineStandsUntilAnotherCardOrPayAgain(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		first := s.unpaid(order("order", "pm_declined"), payonce.Declined)
		_ = s.unpaid(order("order", "pm_insufficient"), payonce.Declined)
		time.Sleep(25 * time.Hour)
		s.sendsNothing(func() {
			redelivered := order("order", "pm_declined")
			redelivered.Metadata = map[string]string{"delivery": "2"}
			again := s.unpaid(redelivered, payonce.Declined)
			equal(t, "intent", again.Intent, first.Intent)
			equal(t, "reply", fmt.Sprint(again.StatusCode, again.Code, again.Message, again.PaymentID),
				fmt.Sprint(402, "card_declined", first.Message, first.PaymentID))
		})

		for range 3 {
			_, err := s.PayAgain(t.Context(), order("order", "pm_declined"), first.Intent)
			wantOutcome(t, err, payonce.Declined)
			equal(t, "same intent", payonce.IntentOf(err) == first.Intent, false)
			equal(t, "requests sent", s.sent(), 3)
		}

		payment := s.paid(order("order", "pm_card"))
		equal(t, "the first job's result", s.paid(order("order", "pm_declined")).ID, payment.ID)
		s.wantCharges("pm_card")
	})
}

func TestPayAgainTakesTheFailureLastSeen(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		params := order("order", "pm_declined")
		first := s.unpaid(params, payonce.Declined)
		s.server.Script(mockserver.Unauthorized)
		_, err := s.PayAgain(t.Context(), params, first.Intent)
		wantOutcome(t, err, payonce.NotExecuted)
		s.sendsNothing(func() { equal(t, "a redelivery's intent", s.unpaid(params, payonce.Declined).Intent, first.Intent) })

		for range 2 {
			_, again := s.PayAgain(t.Context(), params, payonce.IntentOf(err))
			wantOutcome(t, again, payonce.Declined)
			equal(t, "requests sent", s.sent(), 3)
		}
	})
}

func TestAnAbandonedRequestIsNotChargedByARedelivery(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.leaveInDoubt(order("order", "pm_card"), mockserver.DropBefore)
		entry := only(t, s.recovered(always(false)), payonce.NotExecuted)
		s.sendsNothing(func() {
			equal(t, "code", s.unpaid(order("order", "pm_card"), payonce.NotExecuted).Code, "abandoned")
		})
		for range 2 {
			_, err := s.PayAgain(t.Context(), order("order", "pm_card"), entry.Intent)
			must(t, err)
		}
		s.wantCharges("pm_card")
	})
}

func TestAnotherCardWhileTheFirstIsInDoubt(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		won := s.leaveInDoubt(order("won", "pm_first"), mockserver.DropAfter)
		s.sendsNothing(func() { equal(t, "intent", s.paid(order("won", "pm_second")).Intent, won) })

		// The first card's requests arrive after the second card has paid.
		s.leaveInDoubt(order("late", "pm_first"), mockserver.Late.For(time.Minute))
		s.paid(order("late", "pm_second"))
		s.server.Wait()

		s.leaveInDoubt(order("dearer", "pm_first"), mockserver.DropAfter)
		dearer := order("dearer", "pm_first")
		dearer.Amount++
		wantError(t, s.unpaid(dearer, payonce.Unknown), journal.ErrAlreadyPaid)
		s.wantCharges("pm_first", "pm_second", "pm_first")

		// The abandoned card is not reported, or a paid order would be cancelled.
		time.Sleep(time.Minute)
		equal(t, "reported", only(t, s.recovered(journal.Recovery{}), payonce.Succeeded).Reference, "dearer")
	})
}

func TestAnotherCardIsNotSentIfTheServerCannotSettleTheFirst(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		first := s.leaveInDoubt(order("order", "pm_first"), mockserver.DropAfter)
		s.sendsNothing(func() {
			err := s.unpaid(order("order", "pm_second"), payonce.Unknown)
			wantError(t, err, journal.ErrUnsettled)
			equal(t, "intent", err.Intent, first)
		})
		s.wantCharges("pm_first")
	}, mockserver.CoreOnly())
}

func TestAnOldDeclineIsNotTheOutcomeWhileANewCardIsInDoubt(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		_ = s.unpaid(order("order", "pm_declined"), payonce.Declined)
		s.leaveInDoubt(order("order", "pm_card"), mockserver.DropBefore)
		wantError(t, s.unpaid(order("order", "pm_declined"), payonce.Unknown), journal.ErrUnsettled)
		s.paid(order("order", "pm_card")) // it was not abandoned
	})
}

func TestACallThatLostItsLeaseReportsTheOrder(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.afterNextReply(func() {
			execute(t, s.db, "UPDATE payonce_journal SET lease_until = 0")
			s.paid(order("order", "pm_card"))
		})
		s.paid(order("order", "pm_declined"))
		s.wantCharges("pm_card")
	})
}

func TestAResolvedPaymentMustMatchTheRequest(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		foreign := order("another order", "pm_card")
		foreign.Intent = s.leaveInDoubt(order("order", "pm_first"), mockserver.DropBefore)
		s.server.Reset()
		_, err := s.client.CreatePayment(t.Context(), foreign)
		must(t, err)
		s.sendsNothing(func() { wantError(t, s.unpaid(order("order", "pm_second"), payonce.Unknown), payonce.ErrKeyReused) })
	})
}
