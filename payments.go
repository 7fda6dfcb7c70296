package payonce

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Payment is a payment that succeeded. A server that offers only the
// contract's core leaves Metadata, CreatedAt and Replayed zero.
type Payment struct {
	ID        string
	Amount    int64
	Currency  string
	Status    string
	Reference string
	Metadata  map[string]string
	CreatedAt time.Time
	// Intent is the intent that made the payment. GetPayment leaves it zero.
	Intent Intent
	// Replayed reports that the server marked its reply as a repeat of an earlier one.
	Replayed bool
}

// Refund is a refund that succeeded. Its fields are like those of [Payment].
type Refund struct {
	ID        string
	PaymentID string
	Amount    int64
	Currency  string
	Status    string
	Reference string
	CreatedAt time.Time
	Intent    Intent
	Replayed  bool
}

// CreatePayment charges at most once for p.Intent, or for a new intent if that
// is zero. It retries by itself. After an [Unknown] outcome, call again only
// with the same intent and params: a new intent is a new charge.
//
// An intent that the caller supplied may have been sent before, so only the
// server's verdict can make its outcome anything but Unknown.
func (c *Client) CreatePayment(ctx context.Context, p PaymentParams) (*Payment, error) {
	valid, err := p.Normalize()
	if err != nil {
		return nil, unsent(p.Intent, err)
	}
	return asPayment(c.create(ctx, &c.payments, p.Intent, &order{
		Amount: valid.Amount, Currency: valid.Currency, PaymentMethod: valid.PaymentMethod,
		Reference: valid.Reference, Metadata: valid.Metadata,
	}))
}

// LookupPayment asks what became of an intent, and changes nothing. It waits
// while the payment is being processed. If the server has not seen the key, the
// outcome is [Unknown] with the code "key_unknown": the request may yet arrive.
func (c *Client) LookupPayment(ctx context.Context, intent Intent) (*Payment, error) {
	return asPayment(c.follow(ctx, &c.payments, intent, http.MethodGet))
}

// ResolvePayment ends the doubt about an intent without charging. It returns
// the payment or the decline if there was one. Otherwise the server blocks the
// key for good, and the outcome is [NotExecuted].
func (c *Client) ResolvePayment(ctx context.Context, intent Intent) (*Payment, error) {
	return asPayment(c.follow(ctx, &c.payments, intent, http.MethodPost))
}

// GetPayment reads a payment by its ID. One that failed is [Declined]. One that
// is pending, missing or unreadable is [Unknown].
func (c *Client) GetPayment(ctx context.Context, id string) (*Payment, error) {
	id = strings.TrimSpace(id)
	if err := checkRequired("the payment's id", id); err != nil {
		return nil, &Error{Err: err}
	}
	q := &query{client: c, endpoint: &c.payments, id: id}
	return asPayment(q.ask(ctx, c.newRequest(http.MethodGet, under(c.payments.url, id))))
}

// CreateRefund refunds at most once for p.Intent, on the terms of [Client.CreatePayment].
func (c *Client) CreateRefund(ctx context.Context, p RefundParams) (*Refund, error) {
	valid, err := p.Normalize()
	if err != nil {
		return nil, unsent(p.Intent, err)
	}
	return asRefund(c.create(ctx, &c.refunds, p.Intent, &order{
		PaymentID: valid.PaymentID, Amount: valid.Amount, Reference: valid.Reference,
	}))
}

// LookupRefund is [Client.LookupPayment] for a refund's intent.
func (c *Client) LookupRefund(ctx context.Context, intent Intent) (*Refund, error) {
	return asRefund(c.follow(ctx, &c.refunds, intent, http.MethodGet))
}

// ResolveRefund is [Client.ResolvePayment] for a refund's intent.
func (c *Client) ResolveRefund(ctx context.Context, intent Intent) (*Refund, error) {
	return asRefund(c.follow(ctx, &c.refunds, intent, http.MethodPost))
}

func asPayment(r *record, err error) (*Payment, error) {
	if err != nil {
		return nil, err
	}
	return &Payment{
		ID: r.PaymentID, Amount: r.Amount, Currency: r.Currency, Status: r.Status, Reference: r.Reference,
		Metadata: r.Metadata, CreatedAt: r.CreatedAt, Intent: r.intent, Replayed: r.replayed,
	}, nil
}

func asRefund(r *record, err error) (*Refund, error) {
	if err != nil {
		return nil, err
	}
	return &Refund{
		ID: r.RefundID, PaymentID: r.PaymentID, Amount: r.Amount, Currency: r.Currency, Status: r.Status,
		Reference: r.Reference, CreatedAt: r.CreatedAt, Intent: r.intent, Replayed: r.replayed,
	}, nil
}
