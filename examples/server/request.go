package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxAmount = 1<<53 - 1 // JavaScript clients round above this
	maxText   = 255

	maxMetadataKeys  = 500
	maxMetadataBytes = 32 << 10 // of keys and values in all
)

// A request is the body of POST /payments or POST /refunds.
type request struct {
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency,omitempty"`
	PaymentMethod string            `json:"paymentMethod,omitempty"`
	PaymentID     string            `json:"paymentId,omitempty"`
	Reference     string            `json:"reference,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

var currencyCode = regexp.MustCompile(`^[A-Z]{3}$`)

// parseRequest also returns a hash by which the table recognises the same
// request, valid or not. Its errors are fit to show to the client.
func parseRequest(path string, body []byte) (r request, requestHash string, err error) {
	if err := json.Unmarshal(body, &r); err != nil {
		if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
			return request{}, hash(body), fmt.Errorf("%s must be of type %s", e.Field, e.Type)
		}
		return request{}, hash(body), errors.New("the body must be a JSON object")
	}
	r.Currency = strings.ToUpper(strings.TrimSpace(r.Currency))
	r.PaymentMethod, r.PaymentID = strings.TrimSpace(r.PaymentMethod), strings.TrimSpace(r.PaymentID)
	normal, _ := json.Marshal(r) // strings and integers always marshal
	if err := r.validate(path); err != nil {
		return request{}, hash(normal), err // so that nothing past a limit reaches the table
	}
	return r, hash(normal), nil
}

func (r request) validate(path string) error {
	metadataBytes := 0
	for key, value := range r.Metadata {
		metadataBytes += len(key) + len(value)
	}
	switch {
	case r.Amount < 1 || r.Amount > maxAmount:
		return fmt.Errorf("amount must be from 1 to %d", int64(maxAmount))
	case len(r.Reference) > maxText:
		return fmt.Errorf("reference must have at most %d bytes", maxText)
	case len(r.Metadata) > maxMetadataKeys || metadataBytes > maxMetadataBytes:
		return fmt.Errorf("metadata must have at most %d keys, and %d bytes of keys and values", maxMetadataKeys, maxMetadataBytes)
	case path == refundsPath && (r.PaymentID == "" || len(r.PaymentID) > maxText):
		return fmt.Errorf("paymentId must have 1 to %d bytes", maxText)
	case path == refundsPath:
		return nil
	case !currencyCode.MatchString(r.Currency):
		return errors.New("currency must be three letters")
	case r.PaymentMethod == "" || len(r.PaymentMethod) > maxText:
		return fmt.Errorf("paymentMethod must have 1 to %d bytes", maxText)
	}
	return nil
}

func hash(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}
