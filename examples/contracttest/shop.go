// Package shop is a merchant's checkout. Its tests show how to hold your own
// code to the payment contract with package mockserver.
package shop

import (
	"context"

	"github.com/payonce/payonce"
)

// An Order is a row of the shop's database.
type Order struct {
	ID     string
	Amount int64 // in KRW
	Card   string
	Intent payonce.Intent // made with the order, and stored before it is first paid
}

// NewOrder returns an order that is ready to store.
func NewOrder(id string, amount int64, card string) Order {
	return Order{ID: id, Amount: amount, Card: card, Intent: payonce.NewIntent()}
}

// A Status is what the shop does next with an order.
type Status string

// The statuses.
const (
	Ship   Status = "ship"
	Cancel Status = "cancel"
	Retry  Status = "retry"  // call Checkout again later
	Review Status = "review" // money moved, but not what the order now asks for
)

// Checkout takes the payment for an order. It is safe to call again.
func Checkout(ctx context.Context, client *payonce.Client, order Order) Status {
	payment, err := client.CreatePayment(ctx, payonce.PaymentParams{
		Amount: order.Amount, Currency: "KRW", PaymentMethod: order.Card, Reference: order.ID, Intent: order.Intent,
	})
	if payonce.OutcomeOf(err) == payonce.Unknown {
		payment, err = client.ResolvePayment(ctx, order.Intent)
	}
	switch payonce.OutcomeOf(err) {
	case payonce.Succeeded:
		// Resolving finds whatever the intent paid, which may be an earlier version of the order.
		if payment.Amount != order.Amount || payment.Currency != "KRW" {
			return Review
		}
		return Ship
	case payonce.Declined, payonce.NotExecuted:
		return Cancel
	default:
		return Retry
	}
}
