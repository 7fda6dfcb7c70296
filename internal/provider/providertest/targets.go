// Package providertest is the conformance suite that every driver passes. It
// uses only the public API, as a merchant would.
package providertest

import (
	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// Target is one way to pay at one provider, and what can be expected of it.
type Target struct {
	Provider payonce.Provider
	// Dialect makes the mock speak as the provider. It is empty for our own contract.
	Dialect          []mockserver.Option
	APIKey, Currency string
	// Customer, if set, goes with every payment.
	Customer string
	// Card pays, and BadCard is declined. Waits, if set, ends pending until the buyer or the bank acts.
	Card, BadCard, Waits string

	// Approved says that the buyer first approves the payment at the provider,
	// and that the id which this gives is the payment method.
	Approved bool
	Holds    bool
	// Blocks says that a resolve always ends in a verdict on a payment.
	Blocks bool
	// FindsBare says that a payment can be found from the intent as NewIntent made it.
	FindsBare bool
	// HidesDeclines says that only the reply to a request, and no read, shows that it was declined.
	HidesDeclines bool
}

// The targets, set up for the mock.
var (
	Wire = Target{APIKey: "sk_test_shop", Currency: "KRW", Card: "pm_card", BadCard: "pm_declined", Blocks: true, FindsBare: true}

	Stripe = Target{
		Provider: payonce.Stripe, Dialect: dialect(mockserver.StripeDialect()), APIKey: "sk_test_shop", Currency: "EUR",
		Card: "pm_card_visa", BadCard: "pm_card_chargeDeclined", Waits: "pm_card_threeDSecure2Required",
		Holds: true, Blocks: true, FindsBare: true,
	}

	TossConfirm = Target{
		Provider: payonce.Toss, Dialect: dialect(mockserver.TossDialect()), APIKey: "test_sk_shop", Currency: "KRW",
		Card: "card", BadCard: "declined", Waits: "virtual", Approved: true,
	}

	TossBilling = Target{
		Provider: payonce.Toss, Dialect: dialect(mockserver.TossDialect()), APIKey: "test_sk_shop", Currency: "KRW",
		Customer: "customer-1", Card: "billing_key", BadCard: "billing_key_declined", HidesDeclines: true,
	}

	PortOne = Target{
		Provider: payonce.PortOne, Dialect: dialect(mockserver.PortOneDialect()), APIKey: "secret_shop", Currency: "KRW",
		Card: "billing_key", BadCard: "billing_key_declined", Waits: "billing_key_pending", FindsBare: true,
	}

	PayPal = Target{
		Provider: payonce.PayPal, Dialect: dialect(mockserver.PayPalDialect()), APIKey: "shop:secret", Currency: "USD",
		Card: "wallet", BadCard: "wallet_denied", Waits: "wallet_pending", Approved: true, Holds: true,
	}
)

func dialect(o mockserver.Option) []mockserver.Option { return []mockserver.Option{o} }
