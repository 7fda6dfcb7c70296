package payonce

import (
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
)

const (
	maxKeyLength = 255
	// maxIntentText leaves room for a key that another provider's SDK chose.
	maxIntentText = 1024
	intentVersion = "v1"
	// clockSkew is how far ahead of this machine's clock an intent may have been made.
	clockSkew = time.Minute
)

// Intent is one decision to move money: an idempotency key and the time it was
// made. However often an intent is sent, money moves at most once.
//
// The zero Intent stands for a new one. Intents are comparable, and fit one
// text column or JSON string as "v1.<Unix nanoseconds>.<key>".
type Intent struct {
	key     string
	created int64 // wall clock, which unlike the monotonic one runs on through a suspend
}

// NewIntent returns an intent with a fresh UUIDv4 key. Store it before the
// first call, and every later call that carries it is safe.
func NewIntent() Intent {
	// uuid.New would read a source that any package can replace. crypto/rand never fails.
	id := uuid.Must(uuid.NewRandomFromReader(rand.Reader))
	return Intent{key: id.String(), created: time.Now().UnixNano()}
}

// IntentFromKey makes an intent of a key that the caller already holds: 1 to
// 255 visible ASCII characters, less any space around them. firstUsed must be no
// later than the first time the key was sent, since it tells when the server
// may forget the key.
func IntentFromKey(key string, firstUsed time.Time) (Intent, error) {
	key = strings.TrimSpace(key)
	if err := checkKey(key); err != nil {
		return Intent{}, fmt.Errorf("payonce: %w", err)
	}
	if firstUsed.Unix() < 0 || time.Until(firstUsed) > clockSkew {
		return Intent{}, fmt.Errorf("payonce: firstUsed must be the past time at which the key was first sent, not %v", firstUsed)
	}
	return Intent{key: key, created: firstUsed.UnixNano()}, nil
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
func (i Intent) Key() string { return i.key }

// CreatedAt returns when the intent was made, or the zero time for the zero Intent.
func (i Intent) CreatedAt() time.Time {
	if i.IsZero() {
		return time.Time{}
	}
	return time.Unix(0, i.created)
}

// IsZero reports whether i is the zero Intent.
func (i Intent) IsZero() bool { return i.key == "" }

// nearExpiry reports whether i is in or past the last tenth of retention, or
// lies so far in the future that its age cannot be told.
func (i Intent) nearExpiry(retention time.Duration) bool {
	age := time.Since(i.CreatedAt())
	return age >= retention-retention/10 || age < -clockSkew
}

// String returns the intent's text form, which is empty for the zero Intent.
func (i Intent) String() string {
	if i.IsZero() {
		return ""
	}
	return intentVersion + "." + strconv.FormatInt(i.created, 10) + "." + i.key
}

// MarshalText returns the intent's text form.
func (i Intent) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads the text form, less any space around it. Empty text is the zero Intent.
func (i *Intent) UnmarshalText(text []byte) error {
	if len(text) > maxIntentText {
		return fmt.Errorf("payonce: an intent has at most %d bytes, not %d", maxIntentText, len(text))
	}
	s := strings.TrimSpace(string(text))
	if s == "" {
		*i = Intent{}
		return nil
	}
	version, rest, _ := strings.Cut(s, ".")
	nanos, key, _ := strings.Cut(rest, ".")
	created, err := strconv.ParseInt(nanos, 10, 64)
	if err != nil || key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return fmt.Errorf("payonce: %q is not an intent; for a bare key use IntentFromKey", s)
	}
	if version != intentVersion {
		return fmt.Errorf("payonce: the intent has format %q, and this release reads only %q", version, intentVersion)
	}
	*i = Intent{key: key, created: created}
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
