package providers

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// OpenShop puts stripe-go under the journal. shop.Do(ctx, order.ID, order) then
// charges an order at most once, and returns the PaymentIntent's id.
func OpenShop(ctx context.Context, db *sql.DB, sc *stripe.Client, options ...journal.Option) (*journal.Registered[Order, string], error) {
	j, err := journal.Open(ctx, db, nil, options...)
	if err != nil {
		return nil, err
	}
	return journal.Register(j, journal.Operation[Order, string]{
		Name:  "stripe",
		Terms: func(o Order) string { return fmt.Sprint(o.Amount, " KRW") },
		Send: func(ctx context.Context, intent payonce.Intent, o Order) (string, error) {
			pi, err := PayStripe(ctx, sc, intent, o)
			return pi.ID, err // stripe-go's result is never nil
		},
	})
}
