package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce"
)

// The names of the built-in operations, as [Entry.Operation] shows them. Each
// has its own references.
const (
	Payments = "payment"
	Refunds  = "refund"
)

// Pay makes at most one successful payment for params.Reference, ever. Call it
// as often as you like, from any process: a nil error means that the order is
// paid, and every caller gets the same payment.
//
// The reference is required and compared exactly. params.Intent must be zero,
// since the journal makes the intents. Pay continues the order's last attempt:
//
//   - If the order is paid, Pay returns that payment, or [ErrAlreadyPaid] if the
//     amount or currency differs.
//   - If the same amount, currency and payment method were declined or abandoned
//     before, Pay returns that result again; see [Journal.PayAgain].
//   - If they are in doubt, Pay sends the stored request with its key again.
//   - If another request is in doubt, Pay resolves it first, and returns
//     [ErrUnsettled] if the server cannot.
//
// If the database cannot be reached, nothing is sent and the outcome is Unknown.
func (j *Journal) Pay(ctx context.Context, params payonce.PaymentParams) (*payonce.Payment, error) {
	return j.PayAgain(ctx, params, payonce.Intent{})
}

// PayAgain is Pay for a buyer who wants to try the same payment method once
// more. failed is [payonce.IntentOf] the error that reported the decline or
// abandonment. Each failure allows one new attempt, so PayAgain is as safe to
// repeat as Pay.
func (j *Journal) PayAgain(ctx context.Context, params payonce.PaymentParams, failed payonce.Intent) (*payonce.Payment, error) {
	if !params.Intent.IsZero() {
		return nil, ownIntent(params.Intent)
	}
	p, err := params.Normalize()
	request := paymentRequest{p.Amount, p.Currency, p.PaymentMethod, p.Reference, p.Metadata}
	payment, replayed, err := j.payments.do(ctx, params.Reference, request, failed, j.invalid(err))
	if replayed {
		payment.Replayed = true
	}
	return payment, err
}

// Refund makes at most one successful refund for params.Reference, by the rules
// of [Journal.Pay]. Each refund of a payment needs a reference of its own.
func (j *Journal) Refund(ctx context.Context, params payonce.RefundParams) (*payonce.Refund, error) {
	return j.RefundAgain(ctx, params, payonce.Intent{})
}

// RefundAgain is to Refund as [Journal.PayAgain] is to Pay.
func (j *Journal) RefundAgain(ctx context.Context, params payonce.RefundParams, failed payonce.Intent) (*payonce.Refund, error) {
	if !params.Intent.IsZero() {
		return nil, ownIntent(params.Intent)
	}
	p, err := params.Normalize()
	request := refundRequest{p.PaymentID, p.Amount, p.Reference}
	refund, replayed, err := j.refunds.do(ctx, params.Reference, request, failed, j.invalid(err))
	if replayed {
		refund.Replayed = true
	}
	return refund, err
}

// ownIntent is Unknown because the intent may have been sent without the journal.
func ownIntent(intent payonce.Intent) error {
	return &payonce.Error{Outcome: payonce.Unknown, Intent: intent,
		Err: errors.New("params.Intent must be zero: the journal makes and keeps the intents")}
}

// invalid returns the reason, if any, why params with this validation error
// cannot be sent.
func (j *Journal) invalid(validation error) error {
	if _, ok := j.operation(Payments); !ok {
		return errors.New("the journal was opened without a client")
	}
	return validation
}

type paymentRequest struct {
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentMethod string            `json:"paymentMethod"`
	Reference     string            `json:"reference"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

func (r paymentRequest) terms() string { return fmt.Sprintf("%d %s", r.Amount, r.Currency) }

func (r paymentRequest) matches(p *payonce.Payment) bool {
	return p != nil && p.ID != "" && p.Amount == r.Amount && p.Currency == r.Currency &&
		(p.Reference == "" || p.Reference == r.Reference)
}

type refundRequest struct {
	PaymentID string `json:"paymentId"`
	Amount    int64  `json:"amount"`
	Reference string `json:"reference"`
}

func (r refundRequest) terms() string { return fmt.Sprintf("%d of %q", r.Amount, r.PaymentID) }

func (r refundRequest) matches(refund *payonce.Refund) bool {
	return refund != nil && refund.ID != "" && refund.Amount == r.Amount && refund.PaymentID == r.PaymentID &&
		(refund.Reference == "" || refund.Reference == r.Reference)
}

func (j *Journal) useClient(client *payonce.Client) {
	j.payments = builtIn(j, client.ResolvePayment, func(p *payonce.Payment) string { return p.ID },
		Operation[paymentRequest, *payonce.Payment]{
			Name:   Payments,
			Method: func(r paymentRequest) string { return r.PaymentMethod },
			Send: func(ctx context.Context, intent payonce.Intent, r paymentRequest) (*payonce.Payment, error) {
				return client.CreatePayment(ctx, payonce.PaymentParams{Amount: r.Amount, Currency: r.Currency,
					PaymentMethod: r.PaymentMethod, Reference: r.Reference, Metadata: r.Metadata, Intent: intent})
			},
		})
	j.refunds = builtIn(j, client.ResolveRefund, func(r *payonce.Refund) string { return r.PaymentID },
		Operation[refundRequest, *payonce.Refund]{
			Name:   Refunds,
			Method: func(refundRequest) string { return "" },
			Send: func(ctx context.Context, intent payonce.Intent, r refundRequest) (*payonce.Refund, error) {
				return client.CreateRefund(ctx, payonce.RefundParams{
					PaymentID: r.PaymentID, Amount: r.Amount, Reference: r.Reference, Intent: intent})
			},
		})
	if client != nil {
		j.operations.Store(Payments, j.payments.operation)
		j.operations.Store(Refunds, j.refunds.operation)
	}
}

// clientRequest is a request that can recognise its own result.
type clientRequest[Result any] interface {
	terms() string
	matches(Result) bool
}

// builtIn completes an operation of the client. Results that do not come from
// its Send are checked here, since nothing else compares them with the request.
func builtIn[Result any, Request clientRequest[Result]](j *Journal, resolve func(context.Context, payonce.Intent) (Result, error),
	paymentID func(Result) string, op Operation[Request, Result],
) *Registered[Request, Result] {
	op.Terms = Request.terms
	op.Resolve = func(ctx context.Context, intent payonce.Intent, request Request) (Result, error) {
		result, err := resolve(ctx, intent)
		if err == nil && !request.matches(result) {
			err = &payonce.Error{Intent: intent, PaymentID: paymentID(result), Err: payonce.ErrKeyReused}
		}
		return result, err
	}
	r := bind(j, op)
	r.operation.keyed = true
	r.operation.paymentID = func(result any) string { return paymentID(result.(Result)) }
	r.operation.accept = func(a attempt, result any) error {
		request, err := decode[Request](a.request)
		if typed, ok := result.(Result); err == nil && (!ok || !request.matches(typed)) {
			err = fmt.Errorf("the result must be a %T with an ID, for %s and this reference", typed, a.terms)
		}
		return err
	}
	return r
}
