package provider

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrBare is the cause of a lookup that the intent alone cannot serve.
var ErrBare = errors.New("this provider cannot find a request by its key: pass the intent that the call handed back, " +
	"such as IntentOf(err), or call again with the same params")

// Handle is a [Result.Handle] for a provider that finds nothing by a key. It
// keeps the amount and the currency, since an id that a browser submitted may
// be another order's. Its text is stored, and every release must read it.
type Handle struct {
	Amount   int64
	Currency string
	// ID is the payment's, if known. It has passed [CheckID].
	ID string
	// Detail is a payment's reference, or a refund's id.
	Detail string
}

func (h Handle) String() string {
	return strconv.FormatInt(h.Amount, 10) + " " + h.Currency + " " + h.ID + " " + h.Detail
}

// ParseHandle returns the zero Handle for text of another form.
func ParseHandle(text string) Handle {
	fields := strings.SplitN(text, " ", 4)
	amount, err := strconv.ParseInt(fields[0], 10, 64)
	if err != nil || len(fields) != 4 {
		return Handle{}
	}
	return Handle{amount, fields[1], fields[2], fields[3]}
}

// Recall returns a payment's request, with the terms from its [Handle] if it is
// bare, and the payment's id. chosen is the id that a whole request names, if any.
func (r *Request) Recall(chosen string) (_ *Request, id string) {
	h, full := ParseHandle(r.Handle), *r
	switch {
	case r.ByID():
		return r, r.PaymentID
	case !r.Whole():
		full.Amount, full.Currency, full.Reference = h.Amount, h.Currency, h.Detail
	case chosen != "":
		return r, chosen
	}
	return &full, h.ID
}

// Remember gives the result of a payment's request its [Handle].
func (r *Request) Remember(res Result, id string) Result {
	if res.State != Mismatch && r.Whole() {
		res.Handle = Handle{r.Amount, r.Currency, id, r.Reference}.String()
	}
	return res
}

// Fresh reports whether no call has been made under r's key, not even one that was refused.
func (r *Request) Fresh() bool { return r.Clean && r.Handle == "" }

// Mismatched is the result for a payment that is not the one that r asks for.
func (r *Request) Mismatched(found Result) Result {
	res := Result{State: Mismatch, Err: fmt.Errorf("the provider's payment is %d %.8s for %.80q, and this call asks for %d %s for %.80q",
		found.Amount, found.Currency, found.Reference, r.Amount, r.Currency, r.Reference)}
	if found.Reference == "" || found.Reference == r.Reference {
		res.Found, res.Record = found.State, found.Record
	}
	return res
}

// CheckID returns an error unless id could be a provider's. field names it, and what says what it should be.
func CheckID(field, id, what string, maxLength int) error {
	if len(id) > maxLength || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%s must be %s: up to %d ASCII characters, without spaces", field, what, maxLength)
	}
	return nil
}

// FitKey returns key if its length is within the bounds, and else 64 hex digits that stand for it.
func FitKey(key string, minLength, maxLength int) string {
	if len(key) >= minLength && len(key) <= maxLength {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}
