package portone

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const (
	// Unconfirmed: PortOne limits the attempts under one paymentId, but not to a stated number.
	maxAttempts = 10

	// gatewayLate in a billing key's name makes it charge and answer with a gateway's
	// error, after which the payment reads READY for gatewayDelay.
	gatewayLate  = "gateway_late"
	gatewayDelay = 30 * time.Second
)

// The statuses of an attempt. A cancellation can also be failed.
const (
	ready      = "READY"
	payPending = "PAY_PENDING"
	paid       = "PAID"
	failed     = "FAILED"
)

// A payment is all that happened under one paymentId. Only its last attempt can
// have any status but failed.
type payment struct {
	paymentID
	attempts      []*attempt
	cancellations []*cancellation
}

func (p *payment) last() *attempt { return p.attempts[len(p.attempts)-1] }

// An attempt is what PortOne calls a transaction.
type attempt struct {
	id                 string
	charge             dialect.Movement // its ID is the paymentId
	request            payRequest
	status             string
	failure            *failure
	requested, changed time.Time
}

type payRequest struct {
	BillingKey wire.Method  `json:"billingKey"`
	OrderName  string       `json:"orderName"`
	Currency   string       `json:"currency"`
	CustomData string       `json:"customData"`
	Customer   customerBody `json:"customer"`
	Amount     struct {
		Total int64 `json:"total"`
	} `json:"amount"`
}

// check applies the strictest gateway's limit to the id.
func (r payRequest) check(id string) error {
	switch {
	case r.BillingKey == "":
		return errors.New("billingKey is missing")
	case r.OrderName == "":
		return errors.New("orderName is missing")
	case r.Amount.Total < 1 || r.Amount.Total > wire.MaxAmount:
		return errors.New("amount.total must be a positive integer")
	case len(r.Currency) != 3 || strings.Trim(r.Currency, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "":
		return errors.New("currency must be three capital letters, such as KRW")
	}
	return wire.Length("paymentId", id, 1, 40)
}

// reference names the order in the ledger. Without one in customData, two payments
// for an order cannot be told from two orders.
func (r payRequest) reference(id string) string {
	custom, _ := wire.Decode[struct{ Reference string }]([]byte(r.CustomData)) // it may be any text
	return cmp.Or(custom.Reference, id)
}

func (a *api) payRoute(c *dialect.Call, id string) dialect.Route {
	req, err := wire.Decode[payRequest](c.Body)
	charge := dialect.Movement{
		ID: id, Amount: req.Amount.Total, Currency: req.Currency, Method: string(req.BillingKey), Reference: req.reference(id),
	}
	run := func() dialect.Reply {
		key := paymentID{c.Account, id}
		p := cmp.Or(a.payments.Get(key), &payment{paymentID: key})
		switch err := cmp.Or(err, req.check(id)); {
		case err != nil:
			return invalid(err)
		// Unconfirmed: this is also the answer while an attempt is pending, though it may yet fail.
		case len(p.attempts) > 0 && p.last().status != failed:
			return refusal(http.StatusConflict, "ALREADY_PAID", "the payment has already been paid")
		case len(p.attempts) == maxAttempts:
			return refusal(http.StatusBadRequest, "MAX_TRANSACTION_COUNT_REACHED", fmt.Sprintf("a payment can be tried %d times", maxAttempts))
		case req.BillingKey.Has(wire.Deleted):
			return refusal(http.StatusConflict, "BILLING_KEY_ALREADY_DELETED", "the billing key has been deleted")
		}
		charge.Origin = c.Origin
		p.attempts = append(p.attempts, &attempt{id: a.newID(), charge: charge, request: req, requested: a.host.Now()})
		a.payments.Put(key, p)
		a.latest.Put(id, p)
		return a.pay(p)
	}
	return dialect.Route{
		Kind: dialect.Payment, Key: dialect.Key{OnChange: dialect.ReplayAndFlag},
		Order: charge, Takes: req.BillingKey.Takes(), Run: run,
	}
}

var declined = failure{Reason: "the card's issuer refused the payment", Code: "3095", Message: "승인 거절"}

// pay puts a payment's last attempt to the gateway.
func (a *api) pay(p *payment) dialect.Reply {
	t := p.last()
	switch method := t.request.BillingKey; {
	case method.Decline() != "":
		a.fail(p, declined)
		return gatewayReply(method.Decline(), declined)
	case method.Has(wire.GatewayFailed):
		a.fail(p, gatewayTimeout)
		return gatewayReply(dialect.CardDeclined, gatewayTimeout)
	case method.Has(wire.Pending): // Unconfirmed: the reply. A 200 is defined as paid.
		a.host.Await(dialect.Bank, p.id, t.charge)
		a.become(p, payPending, "PayPending")
	case method.Has(gatewayLate):
		a.host.Charge(t.charge)
		t.status, t.changed = ready, t.requested
		a.host.At(t.requested.Add(gatewayDelay), func() { a.become(p, paid, "Paid") })
	default:
		a.host.Charge(t.charge)
		a.become(p, paid, "Paid")
		if !method.Has(wire.GatewayCharged) {
			return dialect.JSON(http.StatusOK, "", payReply{paySummary{t.gatewayID(), t.changed.UTC()}})
		}
	}
	return gatewayReply(dialect.OutcomeUnknown, gatewayTimeout)
}

func (a *api) become(p *payment, status, event string) {
	t := p.last()
	t.status, t.changed = status, a.host.Now()
	a.announce(event, p, "")
}

func (a *api) fail(p *payment, f failure) {
	p.last().failure = &f
	a.become(p, failed, "Failed")
}

// endPayment is the bank's word on a pending payment.
func (a *api) endPayment(p *payment, ok bool) error {
	t := p.last()
	if t.status != payPending {
		return fmt.Errorf("the payment is %s, and does not wait for the bank", t.status)
	}
	a.host.Await(dialect.Nobody, p.id, t.charge)
	if ok {
		a.host.Charge(t.charge)
		a.become(p, paid, "Paid")
	} else {
		a.fail(p, declined)
	}
	return nil
}
