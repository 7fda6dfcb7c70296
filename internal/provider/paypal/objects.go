package paypal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

// The statuses of captures and refunds. A read shows today's state, so a capture may since have been refunded.
var (
	movedStatuses  = []string{"COMPLETED", "PARTIALLY_REFUNDED", "REFUNDED"}
	failedStatuses = []string{"DECLINED", "DENIED", "FAILED", "CANCELLED"}
)

// lapseLag is how long past its expiration_time a hold that still reads CREATED is believed.
const lapseLag = time.Hour

type order struct {
	ID, Status, Intent string
	CreateTime         string `json:"create_time"`
	Units              []unit `json:"purchase_units"`
	Links              links
}

type unit struct {
	labels
	ReferenceID string `json:"reference_id"`
	Amount      money
	Payments    struct{ Authorizations, Captures, Refunds []payment }
}

// markedAs reports whether the purchase carries an order's reference.
func (u *unit) markedAs(reference string) bool {
	return reference != "" && slices.Contains([]string{u.CustomID, u.InvoiceID, u.ReferenceID}, reference)
}

// labels are the merchant's own names for a purchase or a payment.
type labels struct {
	CustomID  string `json:"custom_id"`
	InvoiceID string `json:"invoice_id"`
}

// payment is an authorization, a capture or a refund.
type payment struct {
	labels
	ID, Status     string
	Amount         money
	CreateTime     string                  `json:"create_time"`
	ExpirationTime string                  `json:"expiration_time"`
	StatusDetails  struct{ Reason string } `json:"status_details"`
}

type money struct {
	Currency string `json:"currency_code"`
	Value    string `json:"value"`
}

// minorUnits returns 0 for an amount that is missing or not exact.
func (m money) minorUnits() int64 {
	amount, _ := provider.ParseDecimal(m.Value, m.Currency)
	return amount
}

// toMoney converts the Amount of the params that are called name.
func toMoney(name string, amount int64, currency string) (money, error) {
	places := provider.Decimals(currency)
	if currency == "HUF" || currency == "TWD" {
		places = 0
	}
	scaled, exact := provider.Rescale(amount, provider.Decimals(currency), places)
	if !exact {
		return money{}, fmt.Errorf("%s.Amount must be a multiple of 100, since PayPal takes only whole %s", name, currency)
	}
	return money{currency, provider.FormatDecimal(scaled, places)}, nil
}

type links []struct{ Rel, Href string }

// action returns the page that the buyer must visit, or nil.
func (all links) action() *provider.Action {
	for _, link := range all {
		if link.Rel == "approve" || link.Rel == "payer-action" || link.Rel == "redirect" {
			return &provider.Action{URL: link.Href}
		}
	}
	return nil
}

// result reads a capture or a refund. Its Reference is the custom_id.
func (p *payment) result() provider.Result {
	res := provider.Result{State: provider.Running, Record: provider.Record{
		Amount: p.Amount.minorUnits(), Currency: p.Amount.Currency, Reference: p.CustomID, CreatedAt: provider.ParseTime(p.CreateTime),
	}}
	switch {
	case p.ID == "" || p.Status == "" || res.Amount == 0:
		res.State, res.Err = provider.Unsure, errors.New("the reply does not show the payment's status and amount")
	case slices.Contains(movedStatuses, p.Status):
		res.State = provider.Succeeded
	case slices.Contains(failedStatuses, p.Status):
		res.State, res.Code, res.Message = provider.Declined, p.Status, p.StatusDetails.Reason
	}
	return res
}

func (p *payment) refundResult() provider.Result {
	res := p.result()
	res.RefundID = p.ID
	return res
}

// holdResult reads an authorization of which nothing is captured.
func (p *payment) holdResult() provider.Result {
	res, expires := p.result(), provider.ParseTime(p.ExpirationTime)
	switch {
	case p.Status == "VOIDED", p.Status == "EXPIRED", p.Status == "CREATED" && !expires.IsZero() && time.Since(expires) > lapseLag:
		res.State, res.Err = provider.Dead, errors.New("the hold was voided, or has lapsed")
	case p.Status == "CREATED" && res.State != provider.Unsure:
		res.State = provider.Held
	}
	return res
}

// valid reports whether the order is whole. Without "Prefer: return=representation" a write shows less.
func (o *order) valid() bool {
	return o.ID != "" && o.Status != "" && len(o.Units) > 0 && o.Units[0].Amount.Value != ""
}

// hold returns the order's open authorization, or else its last, or nil.
func (o *order) hold() (last *payment) {
	for _, hold := range o.Units[0].Payments.Authorizations {
		if last = &hold; hold.holdResult().State == provider.Held {
			break
		}
	}
	return last
}

// captures returns the order's captures that are in a state.
func (o *order) captures(state provider.State) []payment {
	return slices.DeleteFunc(slices.Clone(o.Units[0].Payments.Captures), func(p payment) bool { return p.result().State != state })
}

// result says where a valid order stands. It is COMPLETED even if its capture
// was declined or is pending, so its payments decide.
func (o *order) result() (res provider.Result) {
	u, hold := &o.Units[0], o.hold()
	moved, failed := o.captures(provider.Succeeded), o.captures(provider.Declined)
	switch {
	case len(o.Units) > 1:
		return provider.Result{Err: errSeveralUnits}
	case len(moved) > 0:
		res = moved[0].result()
		for _, capture := range moved[1:] {
			res.Amount += capture.Amount.minorUnits()
		}
	case len(failed) < len(u.Payments.Captures):
		res.State = provider.Running
	case len(failed) > 0 && (hold == nil || hold.Status != "CREATED"):
		res = failed[0].result()
	case hold != nil:
		res = hold.holdResult()
	case o.Status == "APPROVED", o.Status == "SAVED":
		res.State = provider.Ready
	case o.Status == "CREATED", o.Status == codeNeedsBuyer:
		res.State, res.Action = provider.Waiting, o.Links.action()
	case o.Status == "VOIDED":
		res.State, res.Err = provider.Dead, errors.New("the order was voided")
	default:
		res.Err = fmt.Errorf("the order is %.40q, and shows no payment", o.Status)
	}
	if res.Kind = provider.Pay; o.Intent == "AUTHORIZE" || hold != nil {
		res.Kind = provider.Hold
	}
	res.PaymentID, res.Reference = o.ID, cmp.Or(u.CustomID, u.InvoiceID)
	res.Amount, res.Currency = cmp.Or(res.Amount, u.Amount.minorUnits()), cmp.Or(res.Currency, u.Amount.Currency)
	res.CreatedAt = cmp.Or(res.CreatedAt, provider.ParseTime(o.CreateTime))
	return res
}

var errSeveralUnits = errors.New("the order has several purchase units, and payonce takes only one")

func (o *order) statement() provider.Statement {
	s := provider.Statement{Payment: o.result()}
	for _, refund := range o.Units[0].Payments.Refunds {
		s.Refunds = append(s.Refunds, refund.refundResult())
	}
	return s
}
