package mockserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// upstreamObject is what the ledger can use of an upstream's answer.
type upstreamObject struct {
	ID         string `json:"id"`
	PaymentID  string `json:"paymentId"`
	PaymentKey string `json:"paymentKey"`
	RefundID   string `json:"refundId"`
	Object     string `json:"object"`
	Status     string `json:"status"`
	Code       string `json:"code"`
	Amount     int64  `json:"amount"`
	Received   int64  `json:"amount_received"`
	Currency   string `json:"currency"`
}

func readUpstream(body []byte) (said upstreamObject) {
	_ = json.Unmarshal(body, &said) // any field may be missing or of another type
	said.ID, said.Status = cmp.Or(said.RefundID, said.ID, said.PaymentID, said.PaymentKey), strings.ToLower(said.Status)
	return said
}

func (o upstreamObject) succeeded() bool {
	switch o.Status {
	case "succeeded", "completed", "done", "paid":
		return true
	}
	return false
}

func (o upstreamObject) failed() bool {
	switch o.Status {
	case "failed", "declined", "denied", "aborted", "expired", "voided":
		return true
	}
	return false
}

// deniesMoney reports whether a 2xx reply to a request of this kind says that no
// money has moved. A stateless fake gives whatever its fixture holds, so any other
// status counts as money.
func (o upstreamObject) deniesMoney(kind dialect.Kind) bool {
	switch o.Status {
	case "pending", "processing", "in_progress", "requested", "created", "authorized", "cancelled",
		"requires_action", "requires_capture", "payer_action_required", "waiting_for_deposit":
		return true
	case "canceled": // Toss answers a refund with its payment, and Stripe with the refund
		return kind == dialect.Payment || o.Object == "refund"
	}
	return o.failed()
}

// watched is a payment or a refund at an upstream, which a later reply may settle.
type watched struct {
	dialect.Movement
	kind   dialect.Kind
	posted bool
}

// account brings the ledger up to date with an upstream's 2xx reply. The caller
// holds c.world.mu.
func (c *call) account(said upstreamObject) {
	w, kind := c.world, c.route.Kind
	known := cmp.Or(w.newer.upstream[said.ID], w.older.upstream[said.ID])
	switch {
	case !c.logged.MovesMoney && known == nil:
	case known != nil && !known.posted && known.kind == cmp.Or(kind, known.kind) && said.succeeded():
		known.Amount, known.posted = cmp.Or(said.Received, known.Amount), true
		w.post(known.kind, known.Movement)
	case c.logged.MovesMoney:
		m := c.route.Order
		m.Origin, m.ID = c.Origin, cmp.Or(said.ID, fmt.Sprintf("req_%d", c.logged.Number))
		m.Amount, m.Currency = cmp.Or(m.Amount, said.Amount), cmp.Or(m.Currency, said.Currency)
		posted := !c.route.Holds && !said.deniesMoney(kind)
		if posted {
			w.post(kind, m)
		}
		w.newer.upstream[m.ID] = &watched{m, kind, posted}
	case known.posted && known.kind == dialect.Refund && said.failed():
		known.posted = false
		w.reverse(known.ID)
	}
}
