package provider

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
)

// ErrKeyReused is payonce.ErrKeyReused.
var ErrKeyReused = errors.New("the idempotency key was already used for a different request")

// Intent is what a payonce.Intent holds. Users store its text, so every release must read all earlier formats.
type Intent struct {
	Key string
	// Created is in Unix nanoseconds: the wall clock, unlike the monotonic one, runs on through a suspend.
	Created int64
	// Kind and Handle are set together, once a driver has said how to find the intent again.
	Kind   Kind
	Handle string
}

// NewIntent returns an intent with a fresh UUIDv4 key.
func NewIntent() Intent {
	// uuid.New would read a source that any package can replace. crypto/rand never fails.
	id := uuid.Must(uuid.NewRandomFromReader(rand.Reader))
	return Intent{Key: id.String(), Created: time.Now().UnixNano()}
}

// Time returns when the intent was made.
func (i Intent) Time() time.Time { return time.Unix(0, i.Created) }

// String returns format 1, or format 2 if there is a handle. The zero Intent is empty.
func (i Intent) String() string {
	if i.Key == "" {
		return ""
	}
	nanos := strconv.FormatInt(i.Created, 10)
	if i.Handle == "" {
		return "v1." + nanos + "." + i.Key
	}
	handle := strings.ReplaceAll(url.QueryEscape(i.Handle), ".", "%2E")
	return "v2." + nanos + "." + string(i.Kind) + "." + handle + "." + i.Key
}

// ParseIntent reads what String wrote.
func ParseIntent(text string) (Intent, error) {
	if text == "" {
		return Intent{}, nil
	}
	version, rest, _ := strings.Cut(text, ".")
	nanos, key, _ := strings.Cut(rest, ".")
	created, err := strconv.ParseInt(nanos, 10, 64)
	i := Intent{Key: key, Created: created}
	valid := err == nil && (version != "v2" || i.cutHandle())
	if !valid || i.Key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return Intent{}, fmt.Errorf("%q is not an intent; for a bare key use IntentFromKey", text)
	}
	if version != "v1" && version != "v2" {
		return Intent{}, fmt.Errorf(`the intent has format %q, and this release reads only "v1" and "v2"`, version)
	}
	return i, nil
}

// cutHandle moves the kind and handle of format 2 out of i.Key, and reports whether both are valid.
func (i *Intent) cutHandle() bool {
	kind, rest, _ := strings.Cut(i.Key, ".")
	escaped, key, _ := strings.Cut(rest, ".")
	handle, _ := url.QueryUnescape(escaped)
	i.Kind, i.Handle, i.Key = Kind(kind), handle, key
	return handle != "" && len(handle) <= MaxHandle && slices.Contains([]Kind{Pay, Hold, Capture, Refund}, i.Kind)
}
