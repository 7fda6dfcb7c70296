package payonce

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/provider"
)

const (
	maxAmount        = 1<<53 - 1 // JavaScript servers round above this
	maxTextBytes     = 255
	maxMetadataKeys  = 500
	maxMetadataBytes = 32 << 10
	maxLongTextBytes = 2048
	maxExtraBytes    = 32 << 10
	maxExtraDepth    = 8
)

// AskBuyer is the PaymentMethod that leaves the choice and the confirmation to the
// buyer in Stripe's browser form. The call then ends pending: see [ActionOf].
const AskBuyer = "payonce:ask-buyer"

// PaymentParams describes a payment. No call writes to it. Description,
// Reference and Metadata are left out where a provider has no place for them.
// Any other field that it cannot carry is refused before anything is sent.
type PaymentParams struct {
	// Amount is in the currency's ISO 4217 minor units on every provider, from 1 to 2^53-1.
	Amount int64
	// Currency is a three-letter ISO 4217 code, in either case.
	Currency string
	// PaymentMethod is the server's token for the card or account, of up to 255
	// bytes: a Stripe payment method or [AskBuyer], a Toss paymentKey, a billing
	// key, or the id of an approved PayPal order.
	PaymentMethod string
	// Reference is the merchant's name for the order, of up to 255 bytes, sent
	// exactly as given. Toss and the journal need it. Only they pay it at most once.
	Reference string
	// Metadata holds up to 500 keys, and 32 KiB of keys and values in all.
	Metadata map[string]string
	// Intent makes calling again safe: all calls with one intent and equal
	// params charge at most once. Zero means a new intent, so a new payment.
	Intent Intent

	// Customer is the provider's id of the buyer, of up to 255 bytes. At Toss it
	// is the customerKey, and makes PaymentMethod a billing key.
	Customer string
	// Description says what is bought, in up to 2,048 bytes.
	Description string
	// ReturnURL is where the buyer comes back to from a bank's page. Only Stripe
	// takes it, and without it rules out the payment methods that redirect.
	ReturnURL string
	// OffSession says that the buyer is not present, as in a renewal.
	OffSession bool
	// Extra holds the provider's other fields, nested as it documents them: up
	// to 32 KiB as JSON, and 8 levels. None may override a field that payonce sets.
	Extra map[string]any
}

// CaptureParams describes the capture of a hold. No call writes to it.
type CaptureParams struct {
	// PaymentID is the ID of the held payment.
	PaymentID string
	// Amount is in minor units, and zero means all that is held. The rest is released.
	Amount int64
	// Intent is as in [PaymentParams].
	Intent Intent
}

// RefundParams describes a refund. No call writes to it.
type RefundParams struct {
	// PaymentID is the ID of the payment to refund.
	PaymentID string
	// Amount is in minor units, and required. The refunds of a payment cannot exceed it.
	Amount int64
	// Reference is the merchant's name for this refund, as in [PaymentParams].
	Reference string
	// Intent is as in [PaymentParams].
	Intent Intent
	// Extra is as in [PaymentParams]. Toss needs refundReceiveAccount here to refund a deposit.
	Extra map[string]any
}

// Normalize returns p as it would be sent, or an error that names a field that
// is not valid. CreatePayment calls it; it is for callers that store params first.
func (p PaymentParams) Normalize() (PaymentParams, error) {
	p.Currency = strings.TrimSpace(p.Currency)
	p.PaymentMethod = strings.TrimSpace(p.PaymentMethod)
	p.Customer, p.ReturnURL = strings.TrimSpace(p.Customer), strings.TrimSpace(p.ReturnURL)
	extra, err := normalizeExtra(p.Extra)
	err = cmp.Or(
		checkAmount("Amount", p.Amount), checkCurrency("Currency", p.Currency),
		checkRequired("PaymentMethod", p.PaymentMethod), checkText("Reference", p.Reference),
		checkMetadata("Metadata", p.Metadata), checkText("Customer", p.Customer),
		checkTextUpTo("Description", p.Description, maxLongTextBytes), checkReturnURL(p.ReturnURL), err,
	)
	if err != nil {
		return PaymentParams{}, fmt.Errorf("PaymentParams.%w", err)
	}
	p.Currency, p.Extra = strings.ToUpper(p.Currency), extra
	return p, nil
}

// Normalize is [PaymentParams.Normalize] for a refund.
func (p RefundParams) Normalize() (RefundParams, error) {
	p.PaymentID = strings.TrimSpace(p.PaymentID)
	extra, err := normalizeExtra(p.Extra)
	err = cmp.Or(checkRequired("PaymentID", p.PaymentID), checkAmount("Amount", p.Amount), checkText("Reference", p.Reference), err)
	if err != nil {
		return RefundParams{}, fmt.Errorf("RefundParams.%w", err)
	}
	p.Extra = extra
	return p, nil
}

func (p PaymentParams) request(kind provider.Kind) *provider.Request {
	return &provider.Request{
		Kind: kind, Amount: p.Amount, Currency: p.Currency, PaymentMethod: p.PaymentMethod, Reference: p.Reference,
		Metadata: p.Metadata, Customer: p.Customer, Description: p.Description, ReturnURL: p.ReturnURL,
		OffSession: p.OffSession, Extra: p.Extra,
	}
}

func (p CaptureParams) request() (*provider.Request, error) {
	r := &provider.Request{Kind: provider.Capture, PaymentID: strings.TrimSpace(p.PaymentID), Amount: p.Amount}
	if err := cmp.Or(checkRequired("PaymentID", r.PaymentID), checkAmount("Amount", cmp.Or(p.Amount, 1))); err != nil {
		return nil, fmt.Errorf("CaptureParams.%w", err)
	}
	return r, nil
}

func checkAmount(field string, amount int64) error {
	if amount < 1 || amount > maxAmount {
		return fmt.Errorf("%s must be from 1 to %d minor units, not %d", field, int64(maxAmount), amount)
	}
	return nil
}

func checkCurrency(field, code string) error {
	notLetter := func(r rune) bool { return (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') }
	if len(code) != 3 || strings.ContainsFunc(code, notLetter) {
		return fmt.Errorf("%s must be a three-letter ISO 4217 code, such as KRW", field)
	}
	return nil
}

func checkRequired(field, text string) error {
	if text == "" {
		return fmt.Errorf("%s is required", field)
	}
	return checkText(field, text)
}

func checkText(field, text string) error { return checkTextUpTo(field, text, maxTextBytes) }

// checkTextUpTo refuses invalid UTF-8, which JSON would change without a word.
func checkTextUpTo(field, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s must have at most %d bytes, not %d", field, limit, len(text))
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s must be valid UTF-8", field)
	}
	return nil
}

func checkMetadata(field string, metadata map[string]string) error {
	if len(metadata) > maxMetadataKeys {
		return fmt.Errorf("%s must have at most %d keys, not %d", field, maxMetadataKeys, len(metadata))
	}
	size := 0
	for key, value := range metadata {
		if size += len(key) + len(value); size > maxMetadataBytes {
			return fmt.Errorf("%s must have at most %d KiB of keys and values", field, maxMetadataBytes>>10)
		}
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("%s[%.40q] must be valid UTF-8", field, key)
		}
	}
	return nil
}

// checkReturnURL allows any scheme, since a mobile app has its own.
func checkReturnURL(text string) error {
	if err := checkTextUpTo("ReturnURL", text, maxLongTextBytes); err != nil || text == "" {
		return err
	}
	if u, err := url.Parse(text); err != nil || !u.IsAbs() {
		return errors.New("ReturnURL must be a whole URL, such as https://shop.example/paid")
	}
	return nil
}

// normalizeExtra returns a copy of extra that holds only JSON's own types, so
// that it is the same before and after the journal has stored it.
func normalizeExtra(extra map[string]any) (map[string]any, error) {
	if len(extra) == 0 {
		return nil, nil
	}
	encoded, err := json.Marshal(extra)
	if err != nil {
		return nil, fmt.Errorf("Extra must be fit for JSON: %w", err)
	}
	if len(encoded) > maxExtraBytes {
		return nil, fmt.Errorf("Extra must have at most %d KiB as JSON", maxExtraBytes>>10)
	}
	var normal map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if decoder.Decode(&normal) != nil || depth(normal) > maxExtraDepth {
		return nil, fmt.Errorf("Extra must nest at most %d levels deep", maxExtraDepth)
	}
	return normal, nil
}

// depth returns how deep the objects and arrays in a decoded JSON value nest.
func depth(value any) (deepest int) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			deepest = max(deepest, depth(child))
		}
	case []any:
		for _, child := range value {
			deepest = max(deepest, depth(child))
		}
	default:
		return 0
	}
	return deepest + 1
}
