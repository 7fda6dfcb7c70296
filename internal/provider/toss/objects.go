package toss

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

// depositLag is how long after its due date a deposit may still be reported.
const depositLag = time.Hour

// payment is Toss's Payment object. Its amounts are in major units.
type payment struct {
	PaymentKey, OrderID, Type, Status, Currency string
	TotalAmount, BalanceAmount                  json.Number
	RequestedAt, ApprovedAt                     string
	Discount                                    struct{ Amount json.Number }
	Failure                                     failure
	Cancels                                     []cancel
	VirtualAccount                              *struct {
		AccountNumber, BankCode, DueDate, RefundStatus string
		Expired                                        bool
	}
}

type cancel struct {
	TransactionKey, CancelReason, CancelStatus, CanceledAt string
	CancelAmount                                           json.Number
}

func (p *payment) valid() bool { return p.PaymentKey != "" && p.Status != "" }

func (p *payment) currency() string { return cmp.Or(p.Currency, "KRW") }

// minorUnits returns 0 for an amount that is missing or not exact.
func (p *payment) minorUnits(amount json.Number) int64 {
	units, _ := provider.ParseDecimal(amount.String(), p.currency())
	return units
}

// costs reports whether the payment is for amount, before or after a card company's discount.
func (p *payment) costs(amount int64) bool {
	total := p.minorUnits(p.TotalAmount)
	return amount == total || amount == total+p.minorUnits(p.Discount.Amount)
}

func (p *payment) result() provider.Result {
	res := provider.Result{Record: provider.Record{
		PaymentID: p.PaymentKey, Amount: p.minorUnits(p.TotalAmount), Currency: p.currency(),
		Reference: p.OrderID, CreatedAt: provider.ParseTime(p.RequestedAt),
	}}
	switch account := p.VirtualAccount; {
	case p.Status == "READY", p.Status == "IN_PROGRESS":
		res.State = provider.Ready
	case p.Status == "ABORTED":
		res.State, res.Code, res.Message = provider.Declined, cmp.Or(p.Failure.Code, p.Status), p.Failure.Message
	case p.Status == "EXPIRED":
		res.State, res.Code, res.Message = provider.Dead, cmp.Or(p.Failure.Code, p.Status), p.Failure.Message
	case p.Status == "CANCELED" && account != nil && p.ApprovedAt == "":
		res.State, res.Err = provider.Dead, errors.New("the virtual account was closed before any deposit")
	case p.Status == "DONE", p.Status == "CANCELED", p.Status == "PARTIAL_CANCELED":
		res.State = provider.Succeeded
	case p.Status == "WAITING_FOR_DEPOSIT" && account != nil:
		due := provider.ParseTime(account.DueDate)
		if account.Expired && time.Since(due) > depositLag {
			res.State, res.Err = provider.Dead, errors.New("the virtual account fell due without a deposit")
		} else {
			res.State, res.Action = provider.Waiting, &provider.Action{Bank: account.BankCode, Account: account.AccountNumber, Due: due}
		}
	default:
		res.Err = fmt.Errorf("the payment's status is %.40q, which payonce does not know", p.Status)
	}
	return res
}

// awaitsRefund reports whether p is a deposit whose cancels have not all reached the buyer's bank.
func (p *payment) awaitsRefund() bool {
	return p.VirtualAccount != nil && p.VirtualAccount.RefundStatus != "COMPLETED"
}

func (p *payment) statement() provider.Statement {
	s := provider.Statement{Payment: p.result()}
	for _, c := range p.Cancels {
		refund := provider.Result{State: provider.Running, Record: provider.Record{
			RefundID: c.TransactionKey, Amount: p.minorUnits(c.CancelAmount), Currency: p.currency(),
			Reference: c.CancelReason, CreatedAt: provider.ParseTime(c.CanceledAt),
		}}
		// A deposit has one refundStatus for all its cancels, whose own status says nothing of the money.
		bounced := p.awaitsRefund() && (p.VirtualAccount.RefundStatus == "FAILED" || p.VirtualAccount.RefundStatus == "PARTIAL_FAILED")
		switch {
		case c.CancelStatus == "ABORTED", bounced && len(p.Cancels) == 1:
			refund.State, refund.Code = provider.Declined, "REFUND_FAILED"
		case bounced:
			refund.Err = errors.New("one of the deposit's refunds has failed, and Toss does not say which")
		case cmp.Or(c.CancelStatus, "DONE") == "DONE" && !p.awaitsRefund():
			refund.State = provider.Succeeded
		}
		s.Refunds = append(s.Refunds, refund)
	}
	return s
}
