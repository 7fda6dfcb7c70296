package payonce

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

const (
	maxKeyLength = 255
	// maxIntentText leaves room for an escaped handle, and a key that a provider's SDK chose.
	maxIntentText = 2048
)

// Intent is one decision to move money: an idempotency key and the time it was
// made. However often an intent is sent, money moves at most once.
//
// The zero Intent stands for a new one. Intents are comparable, and fit one
// text column or JSON string as "v1.<Unix nanoseconds>.<key>". One that a call
// on a [Provider] hands back has the same key and time, and may also carry the
// provider's id, as "v2.<Unix nanoseconds>.<kind>.<id>.<key>". Keep that one:
// a lookup is quicker with it, and at some providers needs it.
type Intent struct{ id provider.Intent }

// NewIntent returns an intent with a fresh UUIDv4 key. Store it before the
// first call, and every later call that carries it is safe.
func NewIntent() Intent { return Intent{provider.NewIntent()} }

// IntentFromKey makes an intent of a key that the caller already holds: 1 to
// 255 visible ASCII characters, less any space around them. firstUsed must be no
// later than the first time the key was sent, since it tells when the server
// may forget the key. At Stripe it also tells where to look for the payment, so
// give the same time whenever you make the same key's intent.
func IntentFromKey(key string, firstUsed time.Time) (Intent, error) {
	key = strings.TrimSpace(key)
	if err := checkKey(key); err != nil {
		return Intent{}, fmt.Errorf("payonce: %w", err)
	}
	if firstUsed.Unix() < 0 || time.Until(firstUsed) > provider.ClockSkew {
		return Intent{}, fmt.Errorf("payonce: firstUsed must be the past time at which the key was first sent, not %v", firstUsed)
	}
	return Intent{provider.Intent{Key: key, Created: firstUsed.UnixNano()}}, nil
}

func checkKey(key string) error {
	switch {
	case key == "" || len(key) > maxKeyLength:
		return fmt.Errorf("the key must have 1 to %d characters, not %d", maxKeyLength, len(key))
	case !isVisibleASCII(key):
		return errors.New("the key must be visible ASCII, without spaces")
	case key[0] == '"':
		return errors.New("the key must not start with a double quote, which servers strip: give it bare")
	}
	return nil
}

func isVisibleASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}

// Key returns the idempotency key, or "" for the zero Intent.
func (i Intent) Key() string { return i.id.Key }

// CreatedAt returns when the intent was made, or the zero time for the zero Intent.
func (i Intent) CreatedAt() time.Time {
	if i.IsZero() {
		return time.Time{}
	}
	return i.id.Time()
}

// IsZero reports whether i is the zero Intent.
func (i Intent) IsZero() bool { return i.id.Key == "" }

// String returns the intent's text form, which is empty for the zero Intent.
func (i Intent) String() string { return i.id.String() }

// MarshalText returns the intent's text form.
func (i Intent) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads the text form, less any space around it. Empty text is the zero Intent.
func (i *Intent) UnmarshalText(text []byte) error {
	if len(text) > maxIntentText {
		return fmt.Errorf("payonce: an intent has at most %d bytes, not %d", maxIntentText, len(text))
	}
	id, err := provider.ParseIntent(strings.TrimSpace(string(text)))
	if err != nil {
		return fmt.Errorf("payonce: %w", err)
	}
	i.id = id
	return nil
}

// Value stores the intent as text, and the zero Intent as NULL.
func (i Intent) Value() (driver.Value, error) {
	if i.IsZero() {
		return nil, nil
	}
	return i.String(), nil
}

// Scan reads a column that Value wrote.
func (i *Intent) Scan(src any) error {
	switch src := src.(type) {
	case nil:
		return i.UnmarshalText(nil)
	case string:
		return i.UnmarshalText([]byte(src))
	case []byte:
		return i.UnmarshalText(src)
	default:
		return fmt.Errorf("payonce: an intent needs a text column, not %T", src)
	}
}
