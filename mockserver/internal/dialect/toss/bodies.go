package toss

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

var korea = time.FixedZone("KST", 9*60*60)

func timestamp(t time.Time) string { return t.In(korea).Format(time.RFC3339) }

func number(amount int64, currency string) json.Number {
	return json.Number(wire.FormatDecimal(amount, decimals[currency]))
}

// A failure is the body of an error reply, and says why a payment failed.
type failure struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

// Toss sends null for a field that has no value.
type paymentBody struct {
	MerchantID         string       `json:"mId"`
	Version            string       `json:"version"`
	PaymentKey         string       `json:"paymentKey"`
	Type               string       `json:"type"`
	OrderID            string       `json:"orderId"`
	OrderName          string       `json:"orderName"`
	Status             string       `json:"status"`
	Method             *string      `json:"method"`
	Currency           string       `json:"currency"`
	TotalAmount        json.Number  `json:"totalAmount"`
	BalanceAmount      json.Number  `json:"balanceAmount"`
	RequestedAt        string       `json:"requestedAt"`
	ApprovedAt         *string      `json:"approvedAt"`
	LastTransactionKey *string      `json:"lastTransactionKey"`
	VirtualAccount     *accountBody `json:"virtualAccount"`
	Secret             *string      `json:"secret"`
	Cancels            []cancelBody `json:"cancels"`
	Failure            *failure     `json:"failure"`
}

type accountBody struct {
	AccountType   string `json:"accountType"`
	AccountNumber string `json:"accountNumber"`
	BankCode      string `json:"bankCode"`
	CustomerName  string `json:"customerName"`
	DueDate       string `json:"dueDate"`
	Expired       bool   `json:"expired"`
	RefundStatus  string `json:"refundStatus"`
}

type cancelBody struct {
	TransactionKey   string      `json:"transactionKey"`
	CancelReason     string      `json:"cancelReason"`
	CancelAmount     json.Number `json:"cancelAmount"`
	RefundableAmount json.Number `json:"refundableAmount"`
	CanceledAt       string      `json:"canceledAt"`
	CancelStatus     string      `json:"cancelStatus"`
}

type event[Data any] struct {
	EventType string `json:"eventType"`
	CreatedAt string `json:"createdAt"`
	Data      Data   `json:"data"`
}

// A depositEvent is the webhook of a virtual account. It has no type and no paymentKey.
type depositEvent struct {
	CreatedAt      string `json:"createdAt"`
	Secret         string `json:"secret"`
	Status         string `json:"status"`
	TransactionKey string `json:"transactionKey"`
	OrderID        string `json:"orderId"`
}

func (p *payment) body(now time.Time) paymentBody {
	body := paymentBody{
		MerchantID: fmt.Sprintf("mock%08x", crc32.ChecksumIEEE([]byte(p.Account))), Version: "2022-11-16",
		PaymentKey: p.ID, Type: "NORMAL", OrderID: p.Reference, OrderName: p.name, Status: p.status,
		Currency: p.Currency, TotalAmount: number(p.Amount, p.Currency), BalanceAmount: number(p.balance(), p.Currency),
		RequestedAt: timestamp(p.requested), Failure: p.failure,
	}
	if p.billed {
		body.Type = "BILLING"
	}
	if !p.approved.IsZero() {
		body.ApprovedAt = new(timestamp(p.approved))
	}
	if p.lastTransaction != "" {
		body.LastTransactionKey, body.Method = new(p.lastTransaction), new("카드")
	}
	if !p.due.IsZero() {
		body.Method, body.Secret = new("가상계좌"), new(p.secret())
		body.VirtualAccount = &accountBody{
			AccountType: "일반", AccountNumber: "X" + p.ID[len(paymentKeyPrefix):], BankCode: "88", CustomerName: "구매자",
			DueDate: timestamp(p.due), Expired: !now.Before(p.due), RefundStatus: p.refundStatus(),
		}
	}
	for _, c := range p.cancels {
		body.Cancels = append(body.Cancels, c.body())
	}
	return body
}

func (c *cancel) body() cancelBody {
	return cancelBody{
		TransactionKey: c.ID, CancelReason: c.reason, CancelAmount: number(c.Amount, c.Currency),
		RefundableAmount: number(c.balanceAfter, c.Currency), CanceledAt: timestamp(c.at), CancelStatus: c.status(),
	}
}
