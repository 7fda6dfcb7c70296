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
	paymentKeyPrefix = "tmock"
	sessionLifetime  = 10 * time.Minute
	depositLifetime  = 7 * 24 * time.Hour
)

// The statuses of a payment.
const (
	inProgress        = "IN_PROGRESS"
	waitingForDeposit = "WAITING_FOR_DEPOSIT"
	done              = "DONE"
	canceled          = "CANCELED"
	partialCanceled   = "PARTIAL_CANCELED"
	aborted           = "ABORTED"
	expired           = "EXPIRED"
)

// The words in a payment method's name that only this dialect knows.
const (
	virtualAccount = "virtual"
	otherCustomer  = "other_customer"
)

// decimals has the currencies that Toss takes.
var decimals = map[string]int{"KRW": 0, "JPY": 0, "USD": 2}

// A payment's ID is its paymentKey, and its Reference the orderId.
type payment struct {
	dialect.Movement
	name            string
	billed          bool
	status          string
	failure         *failure
	requested       time.Time
	approved        time.Time // zero until it is paid
	due             time.Time // zero unless a virtual account was issued
	lastTransaction string
	cancels         []*cancel
}

func (p *payment) method() wire.Method { return wire.Method(p.Method) }
func (p *payment) order() orderID      { return orderID{p.Account, p.Reference} }
func (p *payment) secret() string      { return "ps_" + p.ID }

// usesUpOrderID reports whether no other payment can have p's orderId.
// Unconfirmed: a failed payment leaves it free, and so does a virtual account that
// waits for its deposit, which can therefore charge an order a second time.
func (p *payment) usesUpOrderID() bool {
	return p != nil && (p.status == done || p.status == canceled || p.status == partialCanceled)
}

// parseAmount reads a positive amount, which Toss states in major units.
func parseAmount(field string, number json.RawMessage, currency string) (int64, error) {
	amount, ok := wire.ParseDecimal(string(number), decimals[currency])
	if !ok || amount == 0 {
		return 0, fmt.Errorf("%s must be a positive number of %s", field, currency)
	}
	return amount, nil
}

func (a *api) open(m dialect.Movement, name string) *payment {
	m.ID = a.newID(paymentKeyPrefix)
	p := &payment{Movement: m, name: name, status: inProgress, requested: a.host.Now()}
	a.payments.Put(p.ID, p)
	return p
}

// authenticate is the buyer's part of a checkout, which ends in a paymentKey. It
// accepts a used orderId, as from a tab that was opened before the order was paid.
func (a *api) authenticate(act dialect.Act) (string, error) {
	if _, ok := decimals[act.Currency]; !ok {
		return "", errors.New("the currency must be KRW, USD or JPY")
	}
	if act.Hold {
		return "", errors.New("there are no holds at Toss Payments")
	}
	if err := checkOrderID(act.Reference); err != nil {
		return "", fmt.Errorf("the reference is the orderId, and %w", err)
	}
	p := a.open(dialect.Movement{
		Origin: dialect.Origin{Account: act.Account}, Amount: act.Amount, Currency: act.Currency,
		Method: act.Method, Reference: act.Reference,
	}, act.Reference)
	a.host.At(p.requested.Add(sessionLifetime), func() {
		if p.status == inProgress {
			p.status, p.failure = expired, &failure{"EXPIRED_PAYMENT", "the payment was not confirmed in time"}
			a.announce(p)
		}
	})
	return p.ID, nil
}

type confirmRequest struct {
	PaymentKey string          `json:"paymentKey"`
	OrderID    string          `json:"orderId"`
	Amount     json.RawMessage `json:"amount"`
}

func (a *api) confirmRoute(c *dialect.Call) dialect.Route {
	req, err := wire.Decode[confirmRequest](c.Body)
	route := dialect.Route{
		Kind: dialect.Payment, Key: dialect.Key{OnChange: dialect.ReplayAndFlag},
		Order: dialect.Movement{Currency: "KRW", Reference: req.OrderID},
	}
	if p := a.payments.Get(req.PaymentKey); p != nil {
		route.Order.Currency, route.Order.Method, route.Takes = p.Currency, p.Method, p.method().Takes()
	}
	amount, badAmount := parseAmount("amount", req.Amount, route.Order.Currency)
	route.Order.Amount = amount
	route.Run = func() dialect.Reply {
		if err := cmp.Or(err, wire.Length("paymentKey", req.PaymentKey, 1, 200), checkOrderID(req.OrderID), badAmount); err != nil {
			return invalid(err)
		}
		// Neither a wrong orderId nor a wrong amount ends the session.
		switch p := a.find(c, req.PaymentKey); {
		case p == nil || p.status == expired || p.Reference != req.OrderID:
			return refusal(http.StatusNotFound, "NOT_FOUND_PAYMENT_SESSION", "the payment's session has expired or does not exist")
		case p.status != inProgress: // Unconfirmed: this is also the answer after a decline.
			return refusal(http.StatusBadRequest, "ALREADY_PROCESSED_PAYMENT", "the payment has already been processed")
		case p.Amount != amount:
			return refusal(http.StatusForbidden, "FORBIDDEN_REQUEST", "the amount is not the one that the buyer authenticated")
		case a.orders.Get(p.order()).usesUpOrderID():
			return duplicatedOrderID()
		default:
			p.Origin = c.Origin
			return a.approve(p)
		}
	}
	return route
}

type billingRequest struct {
	CustomerKey string          `json:"customerKey"`
	OrderID     string          `json:"orderId"`
	OrderName   string          `json:"orderName"`
	Amount      json.RawMessage `json:"amount"`
}

func (a *api) billingRoute(c *dialect.Call, billingKey wire.Method) dialect.Route {
	req, err := wire.Decode[billingRequest](c.Body)
	amount, badAmount := parseAmount("amount", req.Amount, "KRW")
	order := dialect.Movement{Amount: amount, Currency: "KRW", Method: string(billingKey), Reference: req.OrderID}
	run := func() dialect.Reply {
		switch err := cmp.Or(err, badAmount, checkOrderID(req.OrderID),
			wire.Length("customerKey", req.CustomerKey, 2, 300), wire.Length("orderName", req.OrderName, 1, 100)); {
		case err != nil:
			return invalid(err)
		case billingKey.Has(wire.Deleted):
			return refusal(http.StatusBadRequest, "ALREADY_REMOVED_BILLING_KEY", "the billing key has been removed")
		case billingKey.Has(otherCustomer):
			return refusal(http.StatusBadRequest, "NOT_MATCHES_CUSTOMER_KEY", "the billing key was issued for another customerKey")
		case a.orders.Get(orderID{c.Account, req.OrderID}).usesUpOrderID():
			return duplicatedOrderID()
		}
		order.Origin = c.Origin
		p := a.open(order, req.OrderName)
		p.billed = true
		return a.approve(p)
	}
	return dialect.Route{
		Kind: dialect.Payment, Key: dialect.Key{OnChange: dialect.ReplayAndFlag},
		Order: order, Takes: billingKey.Takes(), Run: run,
	}
}

func duplicatedOrderID() dialect.Reply {
	return refusal(http.StatusBadRequest, "DUPLICATED_ORDER_ID", "a payment with this orderId has been approved or cancelled")
}

// approve puts a payment to its issuer.
func (a *api) approve(p *payment) dialect.Reply {
	defer a.announce(p)
	a.payments.Put(p.ID, p)
	// Unconfirmed: a read by orderId shows a failed payment, even while a later one runs.
	a.orders.Put(p.order(), p)
	abort := func(status int, logged string, f failure) dialect.Reply {
		p.status, p.failure = aborted, &f
		return dialect.JSON(status, logged, f)
	}
	gatewayError := failure{"PROVIDER_ERROR", "a temporary error occurred"}

	switch method := p.method(); {
	case method.Decline() == dialect.InsufficientFunds:
		return abort(http.StatusForbidden, dialect.InsufficientFunds, failure{"REJECT_CARD_PAYMENT", "the card's limit or balance is too low"})
	case method.Decline() != "":
		return abort(http.StatusForbidden, dialect.CardDeclined, failure{"REJECT_CARD_COMPANY", "the card's issuer refused the payment"})
	case method.Has(wire.GatewayFailed):
		return abort(http.StatusBadRequest, dialect.CardDeclined, gatewayError)
	case method.Has(wire.GatewayCharged):
		a.pay(p)
		return dialect.JSON(http.StatusBadRequest, dialect.OutcomeUnknown, gatewayError)
	case method.Has(virtualAccount) && !p.billed:
		p.due, p.lastTransaction = a.host.Now().Add(depositLifetime).Truncate(time.Second), a.newID("txn")
		a.awaitDeposit(p)
	default:
		a.pay(p)
	}
	return a.show(p)
}

func (a *api) pay(p *payment) {
	p.status, p.approved, p.lastTransaction = done, a.host.Now(), a.newID("txn")
	a.host.Charge(p.Movement)
}

// awaitDeposit opens a virtual account until it falls due, of which no webhook tells.
// Unconfirmed: the status then stays as it is, and only virtualAccount.expired changes.
func (a *api) awaitDeposit(p *payment) {
	p.status, p.approved = waitingForDeposit, time.Time{}
	if a.host.Now().Before(p.due) {
		a.host.Await(dialect.Buyer, p.ID, p.Movement)
		a.host.At(p.due, func() { a.host.Await(dialect.Nobody, p.ID, p.Movement) })
	}
}

func (a *api) deposit(p *payment) error {
	if p.status != waitingForDeposit {
		return fmt.Errorf("the payment is %s, and takes no deposit", p.status)
	}
	if !a.host.Now().Before(p.due) {
		return errors.New("the virtual account is past its due date")
	}
	if !a.orders.Get(p.order()).usesUpOrderID() {
		a.orders.Put(p.order(), p)
	}
	a.host.Await(dialect.Nobody, p.ID, p.Movement)
	a.pay(p)
	a.announce(p)
	return nil
}

// takeBackDeposit is a bank's correction of a deposit that it reported in error.
func (a *api) takeBackDeposit(p *payment) error {
	if p.status != done || p.due.IsZero() {
		return errors.New("a bank can take back only a deposit that has not been cancelled")
	}
	a.host.Reverse(p.ID)
	a.awaitDeposit(p)
	a.announce(p)
	return nil
}
