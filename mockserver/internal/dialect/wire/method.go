package wire

import (
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// A Method is a test payment method or billing key. The words in its name decide
// what becomes of a payment, and one without any of them pays.
type Method string

// The words that more than one dialect knows.
const (
	Pending        = "pending"         // the payment waits for the bank
	GatewayCharged = "gateway_charged" // the reply is a gateway's error, but the money moved
	GatewayFailed  = "gateway_failed"  // the same reply, and no money moved
	Deleted        = "deleted"         // the billing key no longer exists
	RefundDelayed  = "refund_delayed"  // it pays, and its refunds wait for the bank
	RefundRefused  = "refund_refused"  // it pays, and its refunds fail at once
)

// Has reports whether the method's name contains word, in any case.
func (m Method) Has(word string) bool { return strings.Contains(strings.ToLower(string(m)), word) }

// Decline returns the log's code for the method's decline, or "" if it has none.
func (m Method) Decline() string { return dialect.DeclineOf(string(m)) }

// Takes returns how long a payment with the method lasts.
func (m Method) Takes() time.Duration {
	if m.Has("slow") {
		return time.Second
	}
	return 0
}
