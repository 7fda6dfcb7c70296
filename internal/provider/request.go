package provider

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Kind says which movement of money an intent is for.
type Kind string

// The kinds. Their text is part of an intent's stored form.
const (
	Pay     Kind = "pay"
	Hold    Kind = "hold"
	Capture Kind = "capture"
	Refund  Kind = "refund"
)

// AskBuyer is the payment method that leaves the choice and the confirmation to the buyer's browser.
const AskBuyer = "payonce:ask-buyer"

// Request is an intent, and as much as the caller knows of what it is for.
// Three forms occur:
//
//   - Whole, with the params. Send always gets this form.
//   - Bare, from a lookup or resolve of an intent: Kind, Key, Created and perhaps Handle.
//   - By id, from GetPayment or VoidPayment: Kind is Pay, and only PaymentID is set.
type Request struct {
	Kind Kind
	// Key is the idempotency key, and Created is when it was made.
	Key     string
	Created time.Time
	// Handle is the last [Result.Handle] of this intent, if the caller kept one.
	Handle string

	// Amount is in ISO 4217 minor units. It is 0 if the caller does not know
	// it, and for a capture of all that is held.
	Amount int64
	// Currency is in upper case. A capture or a refund has none.
	Currency string
	// PaymentID names the payment to capture, refund or read.
	PaymentID string

	PaymentMethod, Reference         string
	Customer, Description, ReturnURL string
	OffSession                       bool
	Metadata                         map[string]string
	// Extra holds only what encoding/json decodes with UseNumber.
	Extra map[string]any

	// Clean says that no earlier call under Key can have moved money: there
	// was none, or each ended as [Refused].
	Clean bool
	// Unasked makes Block spare what is going well: a hold, and a payment that
	// waits for the buyer. They are reported as Look would report them.
	Unasked bool

	// FirstKey is the key of the order's first attempt on this account, and
	// EarlierHandle the newest handle among its earlier attempts there. Only
	// the journal sets them, for a provider that keeps one id for an order.
	FirstKey, EarlierHandle string
}

// ByID reports whether r names a payment and no intent.
func (r *Request) ByID() bool { return r.Key == "" }

// Whole reports whether r has its params.
func (r *Request) Whole() bool { return !r.ByID() && (r.Amount != 0 || r.PaymentID != "") }

// Params names the public type that r's fields came from, for errors.
func (r *Request) Params() string {
	if r.Kind == Refund {
		return "RefundParams"
	}
	return "PaymentParams"
}

// Differs reports whether rec is for another amount, currency or order than r.
// What either does not know is not compared.
func (r *Request) Differs(rec Record) bool {
	return r.Amount != 0 && rec.Amount != r.Amount ||
		r.Currency != "" && rec.Currency != r.Currency ||
		r.Reference != "" && rec.Reference != "" && rec.Reference != r.Reference
}

// Refuse returns an error that names the first of these fields that r sets:
// "Customer", "ReturnURL", "OffSession", "Extra" or "AskBuyer". A driver lists
// those that its provider, called name, cannot carry.
func (r *Request) Refuse(name string, fields ...string) error {
	for _, field := range fields {
		if field == "AskBuyer" && r.PaymentMethod == AskBuyer {
			return fmt.Errorf("PaymentParams.PaymentMethod cannot be AskBuyer on %s: %w", name, errors.ErrUnsupported)
		}
		if field == "Customer" && r.Customer != "" || field == "ReturnURL" && r.ReturnURL != "" ||
			field == "OffSession" && r.OffSession || field == "Extra" && len(r.Extra) > 0 {
			return fmt.Errorf("%s.%s cannot be sent to %s: %w", r.Params(), field, name, errors.ErrUnsupported)
		}
	}
	return nil
}

// WithExtra returns the fields of a request's body together with r.Extra, merged
// object by object. It fails if Extra would override one of fields, which it changes.
func (r *Request) WithExtra(fields map[string]any) (map[string]any, error) {
	return fields, merge(fields, r.Extra, r.Params()+".Extra")
}

func merge(ours, extra map[string]any, path string) error {
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		at := fmt.Sprintf("%s[%.40q]", path, name)
		own, taken := ours[name]
		if !taken {
			ours[name] = extra[name]
			continue
		}
		ownObject, _ := own.(map[string]any)
		extraObject, _ := extra[name].(map[string]any)
		if ownObject == nil || extraObject == nil {
			return fmt.Errorf("%s would override a field that payonce sets", at)
		}
		if err := merge(ownObject, extraObject, at); err != nil {
			return err
		}
	}
	return nil
}
