package simulation

import (
	"github.com/payonce/payonce/internal/provider/providertest"
)

// A scenario is the ways in which a shop's buyers can pay.
type scenario struct {
	name string
	ways []way
	// staleTabs makes buyers submit the payment ids of other orders.
	staleTabs bool
	// mustSee are events that even the first world has to count.
	mustSee []event
}

// A way is one way to pay at one provider.
type way struct {
	providertest.Target
	// account names the provider's mock. Two ways may share one.
	account string
	// methods are the mock's payment methods. One that is listed twice is twice as likely.
	methods []string
}

var (
	stripe = way{providertest.Stripe, "stripe", []string{
		"pm_card_visa", "pm_card_visa", "pm_card_visa", "pm_card_visa", "pm_card_visa", "pm_card_slow", "pm_card_pendingRefund",
		"pm_card_chargeDeclined", "pm_card_chargeDeclinedInsufficientFunds", "pm_missing",
		"pm_card_threeDSecure2Required", "pm_card_threeDSecure2Required", "pm_card_threeDSecure2Required_declined",
		"pm_usBankAccount_success", askBuyer,
	}}
	tossConfirm = way{providertest.TossConfirm, "toss", []string{
		"card", "card", "card", "card", "slow", "declined", "insufficient", "gateway_charged", "gateway_failed",
		"virtual", "virtual", "refund_delayed", "refund_refused",
	}}
	tossBilling = way{providertest.TossBilling, "toss", []string{
		"key", "key", "key", "key", "slow", "declined", "insufficient", "gateway_charged", "gateway_failed",
		"deleted", "refund_delayed", "refund_refused",
	}}
	portOne = way{providertest.PortOne, "portone", []string{
		"key", "key", "key", "key", "slow", "declined", "insufficient", "gateway_charged", "gateway_failed", "gateway_late",
		"pending", "deleted", "refund_delayed", "refund_refused",
	}}
	payPal = way{providertest.PayPal, "paypal", []string{
		"wallet", "wallet", "wallet", "wallet", "wallet", "slow", "declined", "denied", "challenge", "challenge",
		"pending", "refund_delayed", "refund_refused",
	}}
)

var scenarios = []scenario{
	{name: "stripe", ways: []way{stripe}, mustSee: also(
		event{"buyers", "paid in a tab"},
		event{"told", "hold held"}, event{"told", "hold reversed"}, event{"told", "capture paid"}, event{"webhooks", "answered 200"})},
	{name: "toss-confirm", ways: []way{tossConfirm}, mustSee: also(event{"calls of Pay", "pending"}, event{"webhooks", "answered 200"})},
	{name: "toss-billing", ways: []way{tossBilling}, mustSee: also()},
	{name: "portone", ways: []way{portOne}, mustSee: also(event{"webhooks", "answered 200"})},
	{name: "paypal", ways: []way{payPal}, mustSee: also(event{"told", "capture paid"}, event{"webhooks", "answered 200"})},
	{name: "fallback", ways: []way{stripe, tossConfirm, tossBilling, portOne, payPal}, mustSee: also(event{"buyers", "changed provider"})},
	{name: "stale-tab", ways: []way{tossConfirm, payPal}, staleTabs: true, mustSee: also(event{"buyers", "submitted another order's id"})},
}

// also adds the events that every scenario has.
func also(events ...event) []event {
	return append(events,
		event{"told", "pay paid"}, event{"told", "pay declined"}, event{"told", "refund refunded"}, event{"told", "cancel cancelled"},
		event{"network faults", "drop-after"}, event{"network faults", "500-after"}, event{"network faults", "late"},
		event{"calls of Pay", "crashed"}, event{"buyers", "changed payment method"})
}
