package stripe

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

// signatureLife is how far from now a webhook's signature may have been made.
const signatureLife = 5 * time.Minute

func (*driver) Event(secret string, header http.Header, body []byte) (provider.Event, error) {
	if err := checkSignature(strings.TrimSpace(secret), header.Get("Stripe-Signature"), body); err != nil {
		return provider.Event{}, err
	}
	var event struct {
		Data struct {
			Object struct {
				ID, Object    string
				PaymentIntent string `json:"payment_intent"`
				Metadata      map[string]string
			}
		}
	}
	provider.DecodeFields(body, &event)
	switch o := event.Data.Object; o.Object {
	case "payment_intent":
		return provider.Event{PaymentID: o.ID, Key: o.Metadata[metaKey], Reference: o.Metadata[metaReference]}, nil
	case "refund":
		return provider.Event{PaymentID: o.PaymentIntent, RefundID: o.ID, Key: o.Metadata[metaKey], Reference: o.Metadata[metaReference]}, nil
	case "charge":
		return provider.Event{PaymentID: o.PaymentIntent}, nil
	}
	return provider.Event{}, nil
}

// checkSignature accepts any of the header's signatures: there are several while a secret is being changed.
func checkSignature(secret, header string, body []byte) error {
	if secret == "" {
		return errors.New("the webhook's signing secret is required for Stripe")
	}
	var timestamp string
	var signatures []string
	for field := range strings.SplitSeq(header, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "t":
			timestamp = value
		case "v1":
			signatures = append(signatures, value)
		}
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	want := []byte(hex.EncodeToString(mac.Sum(nil)))
	if !slices.ContainsFunc(signatures, func(s string) bool { return hmac.Equal([]byte(s), want) }) {
		return errors.New("the Stripe-Signature header does not match the body and the signing secret")
	}
	if seconds, err := strconv.ParseInt(timestamp, 10, 64); err != nil || time.Since(time.Unix(seconds, 0)).Abs() > signatureLife {
		return errors.New("the Stripe-Signature header was not made within the last five minutes")
	}
	return nil
}
