package toss

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/provider"
)

// Toss's limits, in characters.
const maxPaymentKey, maxOrderName, maxCancelReason = 200, 100, 200

var (
	orderID     = regexp.MustCompile(`^[\w-]{6,64}$`)
	customerKey = regexp.MustCompile(`^[\w=.@-]{2,}$`)
)

func (*driver) Check(r *provider.Request) (string, error) {
	switch r.Kind {
	case provider.Hold, provider.Capture:
		return "", fmt.Errorf("there are no holds at Toss Payments: %w", errors.ErrUnsupported)
	case provider.Refund:
		return "", provider.CheckID("RefundParams.PaymentID", r.PaymentID, "a paymentKey", maxPaymentKey)
	}
	_, err := paymentFields(r)
	return paymentKey(r), err
}

// paymentKey returns the payment that r confirms, or "" if it charges a billing key.
func paymentKey(r *provider.Request) string {
	if r.Customer != "" {
		return ""
	}
	return r.PaymentMethod
}

// paymentFields returns the body of r's confirm or billing charge.
func paymentFields(r *provider.Request) (map[string]any, error) {
	if err := r.Refuse("Toss Payments", "AskBuyer", "ReturnURL"); err != nil {
		return nil, err
	}
	fields, billing := map[string]any{"orderId": r.Reference, "amount": number(r.Amount, r.Currency)}, r.Customer != ""
	switch {
	case !orderID.MatchString(r.Reference):
		return nil, errors.New("PaymentParams.Reference is Toss's orderId, and must be 6 to 64 of A-Z, a-z, 0-9, - and _")
	case r.Currency != "KRW" && (billing || r.Currency != "USD" && r.Currency != "JPY"):
		return nil, fmt.Errorf("PaymentParams.Currency must be KRW at Toss Payments, or USD or JPY for a confirm, not %s", r.Currency)
	case !billing && r.OffSession:
		return nil, errors.New("PaymentParams.OffSession needs a billing key at Toss Payments: set Customer to its customerKey")
	case !billing:
		if err := provider.CheckID("PaymentParams.PaymentMethod", r.PaymentMethod, "a paymentKey", maxPaymentKey); err != nil {
			return nil, err
		}
		fields["paymentKey"] = r.PaymentMethod
	case !customerKey.MatchString(r.Customer):
		return nil, errors.New("PaymentParams.Customer is Toss's customerKey, and must be 2 or more of A-Z, a-z, 0-9, -, _, =, . and @")
	case utf8.RuneCountInString(r.Description) > maxOrderName:
		return nil, fmt.Errorf("PaymentParams.Description is Toss's orderName, and must have at most %d characters", maxOrderName)
	default:
		fields["customerKey"], fields["orderName"] = r.Customer, cmp.Or(r.Description, r.Reference)
	}
	return r.WithExtra(fields)
}

// number writes an amount in major units.
func number(amount int64, currency string) json.Number {
	return json.Number(provider.FormatDecimal(amount, provider.Decimals(currency)))
}
