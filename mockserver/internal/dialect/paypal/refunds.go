package paypal

import (
	"cmp"
	"fmt"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

type refund struct {
	payment
	note string
}

// refunded is how much of a capture cannot be refunded again.
// Unconfirmed: a pending refund counts, so a capture can read REFUNDED before it is.
func (c *capture) refunded() (amount int64) {
	for _, r := range c.refunds {
		if r.status != failed {
			amount += r.Amount
		}
	}
	return amount
}

type refundRequest struct {
	labels
	Amount *money `json:"amount"`
	Note   string `json:"note_to_payer"`
}

func (a *api) refundRoute(call *dialect.Call, id string) dialect.Route {
	req, err := wire.Decode[refundRequest](call.Body)
	order := dialect.Movement{PaymentID: id, Reference: cmp.Or(req.InvoiceID, wire.RefundReference(req.CustomID))}
	run := with(call, a.captures, id, func(c *capture) dialect.Reply {
		if err != nil {
			return malformed(err)
		}
		if err := cmp.Or(req.check(), wire.Length("note_to_payer", req.Note, 0, 255)); err != nil {
			return invalid("INVALID_STRING_LENGTH", err)
		}
		amount, broken := amountOr(req.Amount, c.Amount-c.refunded(), c.Currency, "REFUND_CAPTURE_CURRENCY_MISMATCH")
		if broken := cmp.Or(broken, c.checkRefund(amount)); broken != nil {
			return broken.reply()
		}
		r := &refund{a.newPayment(call.Origin, "R", c.unit, amount, req.labels), req.Note}
		r.PaymentID, r.Reference, r.Method = c.ID, order.Reference, ""
		c.refunds = append(c.refunds, r)
		a.refunds.Put(r.ID, r)
		switch method := c.unit.order.method; {
		case method.Has(wire.RefundRefused):
			a.setRefund(r, failed)
			return created(call, r, dialect.CardDeclined)
		case method.Has(wire.RefundDelayed):
			a.setRefund(r, pending)
		default:
			a.setRefund(r, completed)
		}
		return created(call, r, "")
	})
	return dialect.Route{Kind: dialect.Refund, Order: order, Run: run}
}

// checkRefund returns why amount cannot be refunded, or nil.
func (c *capture) checkRefund(amount int64) *issue {
	switch rest := c.Amount - c.refunded(); {
	case c.status == pending:
		return &issue{"PENDING_CAPTURE", "the capture is pending"}
	case c.status != completed:
		return &issue{"REFUND_NOT_ALLOWED", "the capture is " + c.status}
	case rest == 0:
		return &issue{"CAPTURE_FULLY_REFUNDED", "the capture has been refunded in full"}
	case amount > rest:
		return &issue{"REFUND_AMOUNT_EXCEEDED", "the amount is more than remains of the capture"}
	case len(c.refunds) == maxParts:
		return &issue{"MAX_NUMBER_OF_REFUNDS_EXCEEDED", fmt.Sprintf("a capture can have %d refunds", maxParts)}
	}
	return nil
}

func (a *api) setRefund(r *refund, status string) {
	eventType := "PAYMENT.REFUND." + status
	switch {
	case status == completed:
		a.host.Refund(r.Movement)
		eventType = "PAYMENT.CAPTURE.REFUNDED"
	case r.status == completed:
		a.host.Reverse(r.ID)
	}
	a.become(&r.payment, status)
	announce(a, eventType, "refund", r)
}

// endRefund is the bank's word on a refund. Unconfirmed: one can fail after it has completed.
func (a *api) endRefund(r *refund, ok bool) error {
	switch {
	case ok && r.status == pending:
		a.setRefund(r, completed)
	case !ok && r.status != failed:
		a.setRefund(r, failed)
	default:
		return notPending("refund", r.status)
	}
	return nil
}
