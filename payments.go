package payonce

import (
	"context"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

// Payment is a payment that succeeded, or from [Client.AuthorizePayment] one
// that is held. Metadata, CreatedAt and Replayed are zero where the server does not show them.
type Payment struct {
	// ID is what GetPayment, CapturePayment, VoidPayment and refunds take.
	ID       string
	Amount   int64
	Currency string
	// Status is "succeeded" or "held".
	Status    string
	Reference string
	Metadata  map[string]string
	CreatedAt time.Time
	// Intent is the intent that made the payment. GetPayment leaves it zero.
	Intent Intent
	// Replayed reports that an earlier request had made the payment already.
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
// with the same intent and params: a new intent is a new charge. A payment that
// waits for the buyer or a bank is Unknown too, and matches [ErrPending].
//
// An intent that the caller supplied may have been sent before, so only the
// server's verdict can make its outcome anything but Unknown.
func (c *Client) CreatePayment(ctx context.Context, p PaymentParams) (*Payment, error) {
	return c.pay(ctx, provider.Pay, p)
}

// AuthorizePayment holds the money for a later [Client.CapturePayment], on the
// terms of [Client.CreatePayment]. A nil error means that the money is held, or
// has since been captured. To every other call, a hold is pending.
func (c *Client) AuthorizePayment(ctx context.Context, p PaymentParams) (*Payment, error) {
	return c.pay(ctx, provider.Hold, p)
}

func (c *Client) pay(ctx context.Context, kind provider.Kind, p PaymentParams) (*Payment, error) {
	valid, err := p.Normalize()
	if err != nil {
		return nil, unsent(p.Intent, err)
	}
	return c.send(ctx, p.Intent, valid.request(kind)).payment()
}

// CapturePayment takes held money, once. The payment's Amount is what was
// captured. After [Unknown], call again with the same params.
func (c *Client) CapturePayment(ctx context.Context, p CaptureParams) (*Payment, error) {
	r, err := p.request()
	if err != nil {
		return nil, unsent(p.Intent, err)
	}
	return c.send(ctx, p.Intent, r).payment()
}

// VoidPayment releases a hold, or cancels a pending payment. A nil error means
// that nothing was or can be captured. Any error is [Unknown], and it is safe to call again.
func (c *Client) VoidPayment(ctx context.Context, id string) error {
	return c.byID(ctx, c.core.Block, "void", id).voided()
}

// GetPayment reads a payment by its ID. One that failed is [Declined], and one
// that was cancelled is [NotExecuted]. One that is pending, held, missing or
// unreadable is [Unknown]. A refund does not change the answer.
func (c *Client) GetPayment(ctx context.Context, id string) (*Payment, error) {
	return c.byID(ctx, c.core.Look, "get", id).payment()
}

// LookupPayment asks what became of an intent, and changes nothing. It waits
// while the request is being processed. If nothing has run under the key, the
// outcome is [Unknown] with the code "key_unknown": a request may yet arrive.
func (c *Client) LookupPayment(ctx context.Context, intent Intent) (*Payment, error) {
	return c.follow(ctx, c.core.Look, "lookup", provider.Pay, intent).payment()
}

// ResolvePayment ends the doubt about an intent without charging. It returns
// the payment or the decline if there was one. Otherwise it blocks the intent
// for good, cancelling a challenge or a hold, and the outcome is [NotExecuted].
// What the provider cannot block stays [Unknown].
//
// An intent does not hold its amount, so compare the payment's with the order's.
func (c *Client) ResolvePayment(ctx context.Context, intent Intent) (*Payment, error) {
	return c.follow(ctx, c.core.Block, "resolve", provider.Pay, intent).payment()
}

// CreateRefund refunds at most once for p.Intent, on the terms of [Client.CreatePayment].
func (c *Client) CreateRefund(ctx context.Context, p RefundParams) (*Refund, error) {
	valid, err := p.Normalize()
	if err != nil {
		return nil, unsent(p.Intent, err)
	}
	return c.send(ctx, p.Intent, &provider.Request{
		Kind: provider.Refund, PaymentID: valid.PaymentID, Amount: valid.Amount, Reference: valid.Reference, Extra: valid.Extra,
	}).refund()
}

// LookupRefund is [Client.LookupPayment] for a refund's intent.
func (c *Client) LookupRefund(ctx context.Context, intent Intent) (*Refund, error) {
	return c.follow(ctx, c.core.Look, "lookup", provider.Refund, intent).refund()
}

// ResolveRefund is [Client.ResolvePayment] for a refund's intent.
func (c *Client) ResolveRefund(ctx context.Context, intent Intent) (*Refund, error) {
	return c.follow(ctx, c.core.Block, "resolve", provider.Refund, intent).refund()
}
