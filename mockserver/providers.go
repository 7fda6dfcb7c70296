package mockserver

import (
	"github.com/payonce/payonce/mockserver/internal/dialect/paypal"
	"github.com/payonce/payonce/mockserver/internal/dialect/portone"
	"github.com/payonce/payonce/mockserver/internal/dialect/toss"
)

// TossDialect makes the server a Toss Payments of its own, with confirms, billing
// keys, virtual accounts, cancels, reads and unsigned webhooks. [Server.BuyerApproves]
// gives a paymentKey, which lasts ten minutes, and any text is a billing key. A
// charge's reference is its orderId, and a refund's is its cancelReason.
//
// Besides the words of the package's documentation, the name of a payment method or
// billing key can contain:
//
//   - virtual: a confirm issues an account, which takes [Server.BuyerPays] for seven
//     days. Its refunds need a refundReceiveAccount, and wait for the bank.
//   - gateway_charged, gateway_failed: 400 PROVIDER_ERROR, with or without a charge.
//   - deleted, other_customer: the billing key is refused.
//   - refund_delayed, refund_refused: it pays, but its refunds wait for the bank or fail.
func TossDialect() Option { return speak(toss.New) }

// PortOneDialect makes the server a PortOne V2 of its own, with billing-key payments,
// cancels, reads and webhooks, whose secret is Base64. Any text is a billing key. A
// charge's reference is the "reference" in a customData of JSON, or else its
// paymentId. A refund's is its reason.
//
// A decline is 502 PG_PROVIDER, and so is the reply to a billing key whose name contains:
//
//   - gateway_charged, gateway_failed: the gateway failed, with or without a charge.
//   - gateway_late: it charged, but the payment reads READY for 30 seconds.
//   - pending: the payment is PAY_PENDING, and waits for the bank.
//
// The words deleted, refund_delayed and refund_refused work as for [TossDialect].
func PortOneDialect() Option { return speak(portone.New) }

// PayPalDialect makes the server a PayPal of its own, with tokens, orders,
// authorizations, captures, refunds and webhooks. An API key is "clientID:secret".
// [Server.BuyerPays] approves an order, again if need be, and [Server.BuyerApproves]
// makes an approved one whose custom_id is the reference. An order lapses six hours
// after it was made or approved, a token after nine, and a hold after 29 days.
//
// The ledger has a charge under its capture's id. Its reference is the purchase unit's
// invoice_id, custom_id or reference_id, and a refund's is its invoice_id or custom_id.
//
// A decline is 422 INSTRUMENT_DECLINED, after which the buyer can approve the order
// again. The name of the buyer's payment method can also contain:
//
//   - challenge: 422 PAYER_ACTION_REQUIRED, until the buyer approves again.
//   - denied: the order completes, with a DECLINED capture or a DENIED authorization.
//   - pending: its authorization and its captures wait for the bank.
//   - refund_delayed, refund_refused: its refunds are PENDING, or FAILED.
func PayPalDialect() Option { return speak(paypal.New) }
