package contract

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	maxAmount      = 1<<53 - 1
	declineMessage = "the card was declined"
)

// An order is the body of a request for a payment or a refund.
type order struct {
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentMethod string            `json:"paymentMethod"`
	PaymentID     string            `json:"paymentId"`
	Reference     string            `json:"reference"`
	Metadata      map[string]string `json:"metadata"`

	// OrderID is the reference under Toss's name, for an upstream that speaks as Toss.
	OrderID json.RawMessage `json:"orderId"`
}

// readOrder returns as much as body says, even with an error.
func readOrder(body []byte, kind dialect.Kind) (order, error) {
	var o order
	err := json.Unmarshal(body, &o)
	o.Currency = strings.ToUpper(strings.TrimSpace(o.Currency))
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return o, fmt.Errorf("%.40s cannot be %.40s", mismatch.Field, mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return o, fmt.Errorf("the body is not JSON: %w", syntax)
	}
	switch {
	case err != nil:
		return o, errors.New("the body is not a JSON object")
	case o.Amount < 1 || o.Amount > maxAmount:
		return o, fmt.Errorf("amount must be an integer from 1 to %d", int64(maxAmount))
	case kind == dialect.Refund && o.PaymentID == "":
		return o, errors.New("the id of the payment to refund is missing")
	case kind == dialect.Refund:
	case len(o.Currency) != 3 || strings.Trim(o.Currency, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "":
		return o, errors.New("currency must be three letters, such as KRW")
	case o.PaymentMethod == "":
		return o, errors.New("the payment method is missing")
	}
	return o, nil
}

func (o order) movement() dialect.Movement {
	var orderID string
	if o.OrderID != nil {
		_ = json.Unmarshal(o.OrderID, &orderID) // anything but a string is no reference
	}
	return dialect.Movement{
		PaymentID: o.PaymentID, Amount: o.Amount, Currency: o.Currency, Method: o.PaymentMethod,
		Reference: cmp.Or(o.Reference, orderID),
	}
}

// A transaction is the body of a payment or a refund.
type transaction struct {
	RefundID       string            `json:"refundId,omitempty"`
	PaymentID      string            `json:"paymentId"`
	Status         string            `json:"status"`
	Amount         int64             `json:"amount"`
	Currency       string            `json:"currency"`
	Reference      string            `json:"reference,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	IdempotencyKey string            `json:"idempotencyKey,omitempty"`
	CreatedAt      time.Time         `json:"createdAt,omitzero"`
}

type payment struct {
	transaction
	account    string
	refundable int64
}

// begin gives an order its id, in the ledger's form and in the reply's.
func (s *server) begin(c *dialect.Call, prefix string, o order) (dialect.Movement, transaction) {
	m := o.movement()
	m.Origin, m.ID = c.Origin, prefix+strconv.Itoa(s.host.NextID())
	return m, transaction{
		Status: "succeeded", Amount: o.Amount, Currency: o.Currency, Reference: o.Reference,
		IdempotencyKey: c.Key, CreatedAt: s.host.Now().UTC().Truncate(time.Millisecond),
	}
}

func (s *server) pay(c *dialect.Call, o order) dialect.Reply {
	m, t := s.begin(c, "pay_", o)
	t.PaymentID, t.Metadata = m.ID, o.Metadata
	p := &payment{transaction: t, account: c.Account}
	s.payments.Put(m.ID, p)

	if code := dialect.DeclineOf(o.PaymentMethod); code != "" {
		p.Status = "failed"
		if s.core {
			return s.refusal(http.StatusInternalServerError, code, declineMessage)
		}
		return dialect.JSON(http.StatusPaymentRequired, code, wireError{Error: declineMessage, Code: code, PaymentID: m.ID})
	}
	p.refundable = p.Amount
	s.host.Charge(m)
	if s.core {
		t = transaction{PaymentID: t.PaymentID, Status: t.Status, Amount: t.Amount, Currency: t.Currency}
	}
	return dialect.JSON(http.StatusOK, "", t)
}

func (s *server) refund(c *dialect.Call, o order) dialect.Reply {
	return s.withPayment(c, o.PaymentID, func(p *payment) dialect.Reply {
		if o.Amount > p.refundable {
			return s.refusal(http.StatusBadRequest, dialect.InvalidRequest, fmt.Sprintf("amount is more than the %d that remains of the payment", p.refundable))
		}
		o.Currency = p.Currency
		m, t := s.begin(c, "ref_", o)
		t.RefundID, t.PaymentID = m.ID, p.PaymentID
		p.refundable -= o.Amount
		s.host.Refund(m)
		return dialect.JSON(http.StatusOK, "", t)
	})
}

func (s *server) getPayment(c *dialect.Call, id string) dialect.Reply {
	return s.withPayment(c, id, func(p *payment) dialect.Reply { return dialect.JSON(http.StatusOK, "", p.transaction) })
}

// withPayment answers 404 unless the payment is the account's own.
func (s *server) withPayment(c *dialect.Call, id string, answer func(*payment) dialect.Reply) dialect.Reply {
	if p := s.payments.Get(id); p != nil && p.account == c.Account {
		return answer(p)
	}
	return s.refusal(http.StatusNotFound, dialect.NotFound, "no such payment")
}
