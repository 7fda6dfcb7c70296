package portone

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const (
	requested = "REQUESTED"
	succeeded = "SUCCEEDED"

	maxCancellations = 100 // of one payment; the mock's own limit
)

type cancellation struct {
	dialect.Movement
	payment            *payment
	status, reason     string
	requested, changed time.Time
}

// cancelled adds up the cancellations that have a status.
func (p *payment) cancelled(status string) (amount int64) {
	for _, c := range p.cancellations {
		if c.status == status {
			amount += c.Amount
		}
	}
	return amount
}

type cancelRequest struct {
	Reason      string `json:"reason"`
	Amount      *int64 `json:"amount"`
	Cancellable *int64 `json:"currentCancellableAmount"`
}

func (a *api) cancelRoute(c *dialect.Call, id string) dialect.Route {
	req, err := wire.Decode[cancelRequest](c.Body)
	route := dialect.Route{Kind: dialect.Refund, Order: dialect.Movement{PaymentID: id, Reference: wire.RefundReference(req.Reason)}}
	if req.Amount != nil {
		route.Order.Amount = *req.Amount
	}
	// A repeat may rightly state a balance that it has read since.
	if req.Cancellable == nil {
		route.Key.OnChange = dialect.ReplayAndFlag
	}
	route.Run = a.with(c, id, func(p *payment) dialect.Reply {
		if err != nil {
			return invalid(err)
		}
		return a.cancel(c.Origin, p, req)
	})
	return route
}

func (a *api) cancel(origin dialect.Origin, p *payment, req cancelRequest) dialect.Reply {
	t := p.last()
	// Unconfirmed: a requested cancellation lowers this balance, but not yet amount.cancelled.
	balance := t.charge.Amount - p.cancelled(succeeded) - p.cancelled(requested)
	amount := balance
	if req.Amount != nil {
		amount = *req.Amount
	}
	switch {
	case req.Reason == "":
		return invalid(errors.New("reason is missing"))
	case req.Amount != nil && amount < 1:
		return invalid(errors.New("amount must be a positive integer"))
	case t.status != paid:
		return refusal(http.StatusConflict, "PAYMENT_NOT_PAID", "the payment is "+t.status)
	case p.cancelled(succeeded) == t.charge.Amount:
		return refusal(http.StatusConflict, "PAYMENT_ALREADY_CANCELLED", "the payment has been cancelled in full")
	case req.Cancellable != nil && *req.Cancellable != balance:
		return refusal(http.StatusConflict, "CANCELLABLE_AMOUNT_CONSISTENCY_BROKEN", "currentCancellableAmount is not the payment's balance")
	case amount > balance || balance == 0:
		return refusal(http.StatusConflict, "CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT", "the amount is more than the payment's balance")
	case len(p.cancellations) == maxCancellations:
		return invalid(fmt.Errorf("a payment can have %d cancellations", maxCancellations))
	}

	c := &cancellation{payment: p, status: requested, reason: req.Reason, requested: a.host.Now(), Movement: dialect.Movement{
		Origin: origin, ID: a.newID(), PaymentID: p.id, Amount: amount, Currency: t.charge.Currency, Reference: wire.RefundReference(req.Reason),
	}}
	p.cancellations = append(p.cancellations, c)
	a.cancellations.Put(c.ID, c)
	switch method := t.request.BillingKey; {
	case method.Has(wire.RefundRefused): // Unconfirmed: only a read shows that it failed.
		c.status = failed
		return gatewayReply(dialect.CardDeclined, failure{Reason: "the gateway refused the cancellation", Code: "2003", Message: "취소 실패"})
	case method.Has(wire.RefundDelayed):
		a.host.Await(dialect.Bank, c.ID, c.Movement)
		a.announce("CancelPending", p, c.ID)
	default:
		a.refund(c)
	}
	return dialect.JSON(http.StatusOK, "", cancelReply{c.body()})
}

func (a *api) refund(c *cancellation) {
	c.status, c.changed = succeeded, a.host.Now()
	a.host.Refund(c.Movement)
	event := "PartialCancelled"
	if c.payment.cancelled(succeeded) == c.payment.last().charge.Amount {
		event = "Cancelled"
	}
	a.announce(event, c.payment, c.ID)
}

// endCancellation is the bank's word on a refund. PortOne has no webhook for one
// that fails. Unconfirmed: one can fail after it has succeeded.
func (a *api) endCancellation(c *cancellation, ok bool) error {
	switch {
	case c.status == requested && ok:
		a.refund(c)
	case c.status == failed || ok:
		return fmt.Errorf("the cancellation is %s, and does not wait for the bank", c.status)
	case c.status == succeeded:
		a.host.Reverse(c.ID)
		fallthrough
	default:
		c.status = failed
	}
	a.host.Await(dialect.Nobody, c.ID, c.Movement)
	return nil
}
