package portone

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/payonce/payonce/internal/provider"
)

// payment is the latest transaction under a paymentId. Amounts are in minor units.
type payment struct {
	ID, TransactionID, Status, Currency string
	RequestedAt, PaidAt, CustomData     string
	Amount                              struct{ Total int64 }
	Failure                             struct{ Reason, PgCode, PgMessage string }
	Cancellations                       []cancellation
}

type cancellation struct {
	ID, Status, Reason, RequestedAt string
	TotalAmount                     int64
}

// writeReply is the reply to a payment, which shows no more than this, or to a cancel.
type writeReply struct {
	Payment      struct{ PaidAt string }
	Cancellation cancellation
}

// customData is what a payment carries for payonce. Every release must write and read this form.
type customData struct {
	Key       string            `json:"payonceKey"`
	Reference string            `json:"reference,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"`
}

func (p *payment) customData() (data customData) {
	provider.DecodeFields([]byte(p.CustomData), &data)
	return data
}

func (p *payment) result() provider.Result {
	data := p.customData()
	res := provider.Result{Record: provider.Record{
		PaymentID: p.ID, Amount: p.Amount.Total, Currency: p.Currency,
		Reference: data.Reference, Metadata: data.Metadata, CreatedAt: provider.ParseTime(p.RequestedAt),
	}}
	switch p.Status {
	case "PAID", "PARTIAL_CANCELLED", "CANCELLED":
		if res.State = provider.Succeeded; p.Status == "CANCELLED" && p.PaidAt == "" && !slices.ContainsFunc(p.Cancellations, cancellation.ours) {
			res.State, res.Err = provider.Dead, errors.New("the payment was cancelled before it was paid")
		}
	case "FAILED":
		res.State, res.Code, res.Message = provider.Declined, cmp.Or(p.Failure.PgCode, p.Status), cmp.Or(p.Failure.PgMessage, p.Failure.Reason)
	case "READY":
		res.State, res.Brief = provider.Running, provider.Recent(res.CreatedAt)
	case "PAY_PENDING", "VIRTUAL_ACCOUNT_ISSUED":
		res.State = provider.Running
	default:
		res.Err = fmt.Errorf("the payment's status is %.40q, which payonce does not know", p.Status)
	}
	return res
}

func (p *payment) statement() provider.Statement {
	s := provider.Statement{Payment: p.result()}
	for _, c := range p.Cancellations {
		s.Refunds = append(s.Refunds, c.result(p.Currency))
	}
	return s
}

// ours reports whether payonce made the cancellation, as it does only of what was paid.
func (c cancellation) ours() bool {
	_, key := provider.SplitNote(c.Reason)
	return key != ""
}

func (c cancellation) result(currency string) provider.Result {
	res := provider.Result{State: provider.Running, Record: provider.Record{
		RefundID: c.ID, Amount: c.TotalAmount, Currency: currency, Reference: c.Reason, CreatedAt: provider.ParseTime(c.RequestedAt),
	}}
	switch c.Status {
	case "SUCCEEDED":
		res.State = provider.Succeeded
	case "FAILED":
		res.State, res.Code = provider.Declined, c.Status
	}
	return res
}
