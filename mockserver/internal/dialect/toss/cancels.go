package toss

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const (
	cancelInterval = time.Second // between two cancels of one payment
	maxCancels     = 100         // of one payment; the mock's own limit
)

// What has become of a cancel's money, as virtualAccount.refundStatus spells it.
const (
	refundNone      = "NONE" // there was none to return
	refundPending   = "PENDING"
	refundCompleted = "COMPLETED"
	refundFailed    = "FAILED"
)

// A cancel's ID is its transactionKey.
type cancel struct {
	dialect.Movement
	payment      *payment
	reason       string
	at           time.Time
	balanceAfter int64
	refund       string
}

// status is the cancelStatus. On a virtual account it says nothing of the money.
func (c *cancel) status() string {
	switch {
	case c.payment.due.IsZero() && c.refund == refundPending:
		return inProgress
	case c.payment.due.IsZero() && c.refund == refundFailed:
		return aborted
	}
	return done
}

// balance is what can still be cancelled.
// Unconfirmed: a deposit whose refund failed stays cancelled.
func (p *payment) balance() int64 {
	balance := p.Amount
	for _, c := range p.cancels {
		if c.status() != aborted {
			balance -= c.Amount
		}
	}
	return balance
}

// refundStatus is one value for all the cancels of a virtual account.
func (p *payment) refundStatus() string {
	status := refundNone
	for _, c := range p.cancels {
		switch {
		case c.refund == refundPending:
			return refundPending
		case c.refund == refundFailed && c.Amount < p.Amount:
			status = "PARTIAL_FAILED"
		case status == refundNone:
			status = c.refund
		}
	}
	return status
}

type cancelRequest struct {
	Reason     string          `json:"cancelReason"`
	Amount     json.RawMessage `json:"cancelAmount"`
	Refundable json.RawMessage `json:"refundableAmount"`
	Account    struct {
		Bank   string `json:"bank"`
		Number string `json:"accountNumber"`
		Holder string `json:"holderName"`
	} `json:"refundReceiveAccount"`
}

func given(number json.RawMessage) bool { return len(number) > 0 && string(number) != "null" }

func (a *api) cancelRoute(c *dialect.Call, paymentKey string) dialect.Route {
	req, err := wire.Decode[cancelRequest](c.Body)
	route := dialect.Route{Kind: dialect.Refund, Order: dialect.Movement{PaymentID: paymentKey, Reference: wire.RefundReference(req.Reason)}}
	route.Order.Amount, _ = wire.ParseDecimal(string(req.Amount), 0) // only an upstream's ledger reads it
	// Closing an unpaid account refunds nothing.
	if p := a.payments.Get(paymentKey); p != nil && p.approved.IsZero() {
		route.Kind = dialect.Step
	}
	// A repeat may rightly state a balance that it has read since.
	if !given(req.Refundable) {
		route.Key.OnChange = dialect.ReplayAndFlag
	}
	route.Run = func() dialect.Reply {
		if err := cmp.Or(err, wire.Length("cancelReason", req.Reason, 1, 200)); err != nil {
			return invalid(err)
		}
		p := a.find(c, paymentKey)
		if p == nil {
			return a.show(nil)
		}
		amount, refused := a.checkCancel(p, req)
		if refused.Status != 0 {
			return refused
		}
		return a.cancel(p, req.Reason, dialect.Movement{
			Origin: c.Origin, ID: a.newID("txn"), PaymentID: p.ID, Amount: amount, Currency: p.Currency, Reference: route.Order.Reference,
		})
	}
	return route
}

// checkCancel returns the amount to cancel, or a refusal.
func (a *api) checkCancel(p *payment, req cancelRequest) (int64, dialect.Reply) {
	balance := p.balance()
	amount := balance
	if given(req.Amount) {
		var err error
		if amount, err = parseAmount("cancelAmount", req.Amount, p.Currency); err != nil {
			return 0, invalid(err)
		}
	}
	believed, _ := wire.ParseDecimal(string(req.Refundable), decimals[p.Currency]) // if malformed, it does not match
	deposited := !p.due.IsZero() && !p.approved.IsZero()

	var refused dialect.Reply
	switch {
	case p.status == canceled:
		refused = refusal(http.StatusBadRequest, "ALREADY_CANCELED_PAYMENT", "the payment has already been cancelled")
	case p.status != done && p.status != partialCanceled && p.status != waitingForDeposit:
		refused = refusal(http.StatusForbidden, "NOT_CANCELABLE_PAYMENT", "a payment that is "+p.status+" cannot be cancelled")
	case given(req.Refundable) && believed != balance:
		refused = refusal(http.StatusBadRequest, "NOT_MATCHES_REFUNDABLE_AMOUNT", "refundableAmount is not the payment's balance")
	case amount > balance || balance == 0:
		refused = refusal(http.StatusForbidden, "NOT_CANCELABLE_AMOUNT", "the amount is more than the payment's balance")
	case p.status == waitingForDeposit && amount < balance:
		refused = refusal(http.StatusForbidden, "NOT_ALLOWED_PARTIAL_REFUND_WAITING_DEPOSIT", "an unpaid account can only be cancelled whole")
	case deposited && (req.Account.Bank == "" || req.Account.Number == "" || req.Account.Holder == ""):
		refused = refusal(http.StatusBadRequest, "INVALID_REFUND_ACCOUNT_NUMBER", "refunding a deposit needs refundReceiveAccount, with bank, accountNumber and holderName")
	case !p.approved.IsZero() && p.method().Has(wire.RefundRefused):
		refused = refusal(http.StatusBadRequest, "REFUND_REJECTED", "the refund was refused")
		refused.Code = dialect.CardDeclined
	case len(p.cancels) == maxCancels:
		refused = refusal(http.StatusForbidden, "EXCEED_CANCEL_LIMIT", fmt.Sprintf("a payment can have %d cancels", maxCancels))
	case len(p.cancels) > 0 && a.host.Now().Sub(p.cancels[len(p.cancels)-1].at) < cancelInterval:
		refused = refusal(http.StatusForbidden, "FORBIDDEN_CONSECUTIVE_REQUEST", "the payment was cancelled less than a second ago")
		// Unconfirmed: the key stays free, so a late copy of this request can still refund.
		refused.Code, refused.NotStored = dialect.RateLimited, true
	}
	return amount, refused
}

func (a *api) cancel(p *payment, reason string, m dialect.Movement) dialect.Reply {
	c := &cancel{Movement: m, payment: p, reason: reason, at: a.host.Now(), balanceAfter: p.balance() - m.Amount}
	switch {
	case p.status == waitingForDeposit:
		c.refund = refundNone
		a.host.Await(dialect.Nobody, p.ID, p.Movement)
	case !p.due.IsZero() || p.method().Has(wire.RefundDelayed):
		c.refund = refundPending
		a.host.Await(dialect.Bank, c.ID, c.Movement)
	default:
		c.refund = refundCompleted
		a.host.Refund(c.Movement)
	}
	// After a partial cancel the status stays partial, even when nothing is left.
	p.status = partialCanceled
	if c.Amount == p.Amount {
		p.status = canceled
	}
	p.cancels, p.lastTransaction = append(p.cancels, c), c.ID
	a.cancels.Put(c.ID, c)
	a.announce(p)

	body := p.body(a.host.Now())
	if body.VirtualAccount != nil {
		body.VirtualAccount.RefundStatus = refundNone // as Toss has been seen to answer; only a read shows more
	}
	return dialect.JSON(http.StatusOK, "", body)
}

// endRefund is the bank's word on a refund. Only a deposit's refund can fail after
// it has succeeded, and no webhook tells how that one ended.
func (a *api) endRefund(c *cancel, succeeded bool) error {
	p := c.payment
	switch {
	case c.refund == refundPending && succeeded:
		c.refund = refundCompleted
		a.host.Refund(c.Movement)
	case c.refund == refundPending:
		c.refund = refundFailed
	case c.refund == refundCompleted && !succeeded && !p.due.IsZero():
		c.refund = refundFailed
		a.host.Reverse(c.ID)
	default:
		return errors.New("the cancel is final, and does not wait for the bank")
	}
	a.host.Await(dialect.Nobody, c.ID, c.Movement)
	if p.due.IsZero() {
		if p.balance() == p.Amount {
			p.status = done
		}
		emit(a, p.Account, func(createdAt string) event[cancelBody] {
			return event[cancelBody]{"CANCEL_STATUS_CHANGED", createdAt, c.body()}
		})
	}
	return nil
}
