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

// At PortOne, a read of an order's declined attempt shows the payment of the next one.
func TestADeclineDoesNotTakeALaterAttemptsPayment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := providertest.OnMock(t, providertest.PortOne), t.Context()
		db, err := sql.Open("sqlite", ":memory:")
		must(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		j, err := journal.Open(ctx, db, s.Client())
		must(t, err)
		must(t, s.Mock.SendWebhooks(mockserver.Webhook{Handler: j.Webhook("whsec_c2VjcmV0"), Secret: "whsec_c2VjcmV0"}))

		params := payonce.PaymentParams{Amount: 4200, Currency: "KRW", PaymentMethod: s.BadCard, Reference: "order-1"}
		_, err = j.Pay(ctx, params)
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
