package portone

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

type errorBody struct {
	Type           string `json:"type,omitempty"`
	Message        string `json:"message"`
	GatewayCode    string `json:"pgCode,omitempty"`
	GatewayMessage string `json:"pgMessage,omitempty"`
}

// A failure is why an attempt failed, in PortOne's words and in the gateway's.
type failure struct {
	Reason  string `json:"reason"`
	Code    string `json:"pgCode"`
	Message string `json:"pgMessage"`
}

type payReply struct {
	Payment paySummary `json:"payment"`
}

type paySummary struct {
	GatewayID string    `json:"pgTxId"`
	PaidAt    time.Time `json:"paidAt"`
}

type cancelReply struct {
	Cancellation cancellationBody `json:"cancellation"`
}

type transactionsReply struct {
	Items []paymentBody `json:"items"`
}

// A paymentBody is a payment, with a TransactionID, or a transaction, with a PaymentID.
type paymentBody struct {
	Status          string             `json:"status"`
	ID              string             `json:"id"`
	TransactionID   string             `json:"transactionId,omitempty"`
	PaymentID       string             `json:"paymentId,omitempty"`
	MerchantID      string             `json:"merchantId"`
	StoreID         string             `json:"storeId"`
	Channel         channelBody        `json:"channel"`
	Version         string             `json:"version"`
	BillingKey      string             `json:"billingKey"`
	OrderName       string             `json:"orderName"`
	Amount          amountBody         `json:"amount"`
	Currency        string             `json:"currency"`
	Customer        customerBody       `json:"customer"`
	CustomData      string             `json:"customData,omitempty"`
	RequestedAt     time.Time          `json:"requestedAt"`
	UpdatedAt       time.Time          `json:"updatedAt"`
	StatusChangedAt time.Time          `json:"statusChangedAt"`
	PaidAt          time.Time          `json:"paidAt,omitzero"`
	FailedAt        time.Time          `json:"failedAt,omitzero"`
	CancelledAt     time.Time          `json:"cancelledAt,omitzero"`
	GatewayID       string             `json:"pgTxId,omitempty"`
	Failure         *failure           `json:"failure,omitempty"`
	Cancellations   []cancellationBody `json:"cancellations,omitempty"`
	Disputes        []struct{}         `json:"disputes,omitzero"`
}

type billingKeyBody struct {
	Status   string        `json:"status"`
	Key      string        `json:"billingKey"`
	Channels []channelBody `json:"channels"`
}

// billingKeyOf shows a billing key, which is of a test channel unless its name says "live".
func billingKeyOf(key string) billingKeyBody {
	mode := "TEST"
	if strings.Contains(key, "live") {
		mode = "LIVE"
	}
	return billingKeyBody{"ISSUED", key, []channelBody{{mode, "TOSSPAYMENTS", "mock"}}}
}

type channelBody struct {
	Type       string `json:"type"`
	Gateway    string `json:"pgProvider"`
	MerchantID string `json:"pgMerchantId"`
}

type customerBody struct {
	ID    string `json:"id,omitempty"`
	Email string `json:"email,omitempty"`
}

type amountBody struct {
	Total            int64 `json:"total"`
	TaxFree          int64 `json:"taxFree"`
	Discount         int64 `json:"discount"`
	Paid             int64 `json:"paid"`
	Cancelled        int64 `json:"cancelled"`
	CancelledTaxFree int64 `json:"cancelledTaxFree"`
}

type cancellationBody struct {
	Status        string    `json:"status"`
	ID            string    `json:"id"`
	TotalAmount   int64     `json:"totalAmount"`
	TaxFreeAmount int64     `json:"taxFreeAmount"`
	VATAmount     int64     `json:"vatAmount"`
	Reason        string    `json:"reason"`
	RequestedAt   time.Time `json:"requestedAt"`
	CancelledAt   time.Time `json:"cancelledAt,omitzero"`
}

type event struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      eventData `json:"data"`
}

type eventData struct {
	PaymentID      string `json:"paymentId"`
	StoreID        string `json:"storeId"`
	TransactionID  string `json:"transactionId"`
	CancellationID string `json:"cancellationId,omitempty"`
}

// accountID returns an account's id of a kind, which does not show its API key.
func accountID(kind, account string) string {
	return fmt.Sprintf("%s-%08x-0000-4000-8000-000000000000", kind, crc32.ChecksumIEEE([]byte(account)))
}

func (t *attempt) gatewayID() string { return "pg-" + t.id }

func (p *payment) body() paymentBody {
	body := p.transaction(p.last())
	body.ID, body.TransactionID, body.PaymentID = p.id, body.ID, ""
	if body.Status == paid {
		body.Disputes = []struct{}{}
	}
	return body
}

func (p *payment) transactions() (reply transactionsReply) {
	for _, t := range p.attempts {
		reply.Items = append(reply.Items, p.transaction(t))
	}
	return reply
}

func (p *payment) transaction(t *attempt) paymentBody {
	changed := t.changed.UTC()
	body := paymentBody{
		Status: t.status, ID: t.id, PaymentID: p.id,
		MerchantID: accountID("merchant", p.account), StoreID: accountID("store", p.account),
		Channel: channelBody{"TEST", "TOSSPAYMENTS", "mock"}, Version: "V2",
		BillingKey: t.charge.Method, OrderName: t.request.OrderName, Customer: t.request.Customer, CustomData: t.request.CustomData,
		Amount: amountBody{Total: t.charge.Amount}, Currency: t.charge.Currency,
		RequestedAt: t.requested.UTC(), UpdatedAt: changed, StatusChangedAt: changed, Failure: t.failure,
	}
	if t.status == failed {
		body.FailedAt = changed
	}
	if t.status != paid {
		return body
	}
	body.PaidAt, body.GatewayID = changed, t.gatewayID()
	body.Amount.Paid, body.Amount.Cancelled = t.charge.Amount, p.cancelled(succeeded)
	for _, c := range p.cancellations {
		body.Cancellations = append(body.Cancellations, c.body())
		if c.status == succeeded {
			at := c.changed.UTC()
			body.Status, body.CancelledAt, body.UpdatedAt, body.StatusChangedAt = "PARTIAL_CANCELLED", at, at, at
		}
	}
	if body.Amount.Cancelled == body.Amount.Total {
		body.Status = "CANCELLED"
	}
	return body
}

func (c *cancellation) body() cancellationBody {
	body := cancellationBody{Status: c.status, ID: c.ID, TotalAmount: c.Amount, Reason: c.reason, RequestedAt: c.requested.UTC()}
	if c.status == succeeded {
		body.CancelledAt = c.changed.UTC()
	}
	return body
}
