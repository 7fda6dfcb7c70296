package journal_test

import (
	"database/sql"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func journalInMemory(t *testing.T, client *payonce.Client) *journal.Journal {
	db, err := sql.Open("sqlite", ":memory:")
	must(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	j, err := journal.Open(t.Context(), db, client)
	must(t, err)
	return j
}

func TestARefundOfAnUnrecordedPaymentFindsItsAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		toss, payPal := providertest.OnMock(t, providertest.TossBilling), providertest.OnMock(t, providertest.PayPal)
		j := journalInMemory(t, toss.Client())
		_, err := j.Via("paypal", payPal.Client())
		must(t, err)
		payment := payPal.Pay(false)

		_, err = j.Refund(t.Context(), payonce.RefundParams{PaymentID: payment.ID, Amount: 100, Reference: "refund-1"})
		must(t, err)
		_, err = j.Refund(t.Context(), payonce.RefundParams{PaymentID: "nobodys", Amount: 100, Reference: "refund-2"})
		wantOutcome(t, err, payonce.NotExecuted)
		payPal.WantMoved(payment.Amount, 100)
	})
}

// At PortOne, a read of an order's declined attempt shows the payment of the next one.
func TestADeclineDoesNotTakeALaterAttemptsPayment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := providertest.OnMock(t, providertest.PortOne), t.Context()
		j := journalInMemory(t, s.Client())
		must(t, s.Mock.SendWebhooks(mockserver.Webhook{Handler: j.Webhook("whsec_c2VjcmV0"), Secret: "whsec_c2VjcmV0"}))

		params := payonce.PaymentParams{Amount: 4200, Currency: "KRW", PaymentMethod: s.BadCard, Reference: "order-1"}
		_, err := j.Pay(ctx, params)
		wantOutcome(t, err, payonce.Declined)
		time.Sleep(time.Minute)

		// The webhook comes while the call still waits for its reply.
		s.Mock.Script(mockserver.StallAfter.For(time.Second))
		params.PaymentMethod = s.Card
		_, err = j.Pay(ctx, params)
		must(t, err)

		got, err := j.Get(ctx, params.Reference)
		must(t, err)
		equal(t, "the first attempt", got.Attempts[0].State, journal.Declined)
		equal(t, "the second attempt", got.Attempts[1].State, journal.Paid)
	})
}
