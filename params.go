package payonce

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	maxAmount        = 1<<53 - 1 // JavaScript servers round above this
	maxTextBytes     = 255
	maxMetadataKeys  = 500
	maxMetadataBytes = 32 << 10
)

// PaymentParams describes a payment. No call writes to it.
type PaymentParams struct {
	// Amount is in the currency's minor units, from 1 to 2^53-1.
	Amount int64
	// Currency is a three-letter ISO 4217 code, in either case.
	Currency string
	// PaymentMethod is the server's token for the card or account, of up to 255 bytes.
	PaymentMethod string
	// Reference is the merchant's name for the order, of up to 255 bytes, sent
	// exactly as given. It is optional, and by itself prevents no second charge.
	Reference string
	// Metadata holds up to 500 keys, and 32 KiB of keys and values in all.
	Metadata map[string]string
	// Intent makes calling again safe: all calls with one intent and equal
	// params charge at most once. Zero means a new intent, so a new payment.
	Intent Intent
}

// RefundParams describes a refund. No call writes to it.
type RefundParams struct {
	// PaymentID is the ID of the payment to refund.
	PaymentID string
	// Amount is in minor units. The refunds of a payment cannot exceed it.
	Amount int64
	// Reference is the merchant's name for this refund, as in [PaymentParams].
	Reference string
	// Intent is as in [PaymentParams].
	Intent Intent
}

// Normalize returns p as it would be sent, or an error that names a field that
// is not valid. CreatePayment calls it; it is for callers that store params first.
func (p PaymentParams) Normalize() (PaymentParams, error) {
	p.Currency = strings.TrimSpace(p.Currency)
	p.PaymentMethod = strings.TrimSpace(p.PaymentMethod)
	err := cmp.Or(
		checkAmount("Amount", p.Amount), checkCurrency("Currency", p.Currency),
		checkRequired("PaymentMethod", p.PaymentMethod), checkText("Reference", p.Reference),
		checkMetadata("Metadata", p.Metadata),
	)
	if err != nil {
		return PaymentParams{}, fmt.Errorf("PaymentParams.%w", err)
	}
	p.Currency = strings.ToUpper(p.Currency)
	return p, nil
}

// Normalize is [PaymentParams.Normalize] for a refund.
func (p RefundParams) Normalize() (RefundParams, error) {
	p.PaymentID = strings.TrimSpace(p.PaymentID)
	err := cmp.Or(checkRequired("PaymentID", p.PaymentID), checkAmount("Amount", p.Amount), checkText("Reference", p.Reference))
	if err != nil {
		return RefundParams{}, fmt.Errorf("RefundParams.%w", err)
	}
	return p, nil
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

// checkText refuses invalid UTF-8, which JSON would change without a word.
func checkText(field, text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("%s must have at most %d bytes, not %d", field, maxTextBytes, len(text))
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
