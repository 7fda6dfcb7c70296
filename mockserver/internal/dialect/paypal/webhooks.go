package paypal

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

type event struct {
	ID              string       `json:"id"`
	EventVersion    string       `json:"event_version"`
	CreateTime      string       `json:"create_time"`
	EventType       string       `json:"event_type"`
	ResourceType    string       `json:"resource_type"`
	ResourceVersion string       `json:"resource_version"`
	Resource        resourceBody `json:"resource"`
}

func announce[R resource](a *api, eventType, resourceType string, r R) {
	a.host.Emit(r.account(), func() dialect.Event {
		e := event{"WH-" + a.newID("W"), "1.0", timestamp(a.host.Now()), eventType, resourceType, "2.0", r.body()}
		return dialect.Event{ID: e.ID, Body: dialect.JSON(0, "", e).Body}
	})
}

// Sign takes the webhook's id as its secret. The mock has no certificate, so only its
// own verify-webhook-signature can check the result.
func (*api) Sign(webhookID string, e dialect.Event, at time.Time) (http.Header, error) {
	return http.Header{
		"Paypal-Auth-Algo":         {"SHA256withRSA"},
		"Paypal-Cert-Url":          {site + "/v1/notifications/certs/mock"},
		"Paypal-Transmission-Id":   {e.ID},
		"Paypal-Transmission-Time": {timestamp(at)},
		"Paypal-Transmission-Sig":  {signature(e.ID, timestamp(at), webhookID, e.Body)},
	}, nil
}

// signature is a digest of the text that PayPal signs.
func signature(transmissionID, sent, webhookID string, body []byte) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s|%s|%s|%d", transmissionID, sent, webhookID, crc32.ChecksumIEEE(body)))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func verifySignature(body []byte) dialect.Reply {
	req, err := wire.Decode[struct {
		ID        string          `json:"transmission_id"`
		Time      string          `json:"transmission_time"`
		Signature string          `json:"transmission_sig"`
		WebhookID string          `json:"webhook_id"`
		Event     json.RawMessage `json:"webhook_event"`
	}](body)
	if err != nil {
		return malformed(err)
	}
	verdict := "FAILURE"
	if req.Signature == signature(req.ID, req.Time, req.WebhookID, req.Event) {
		verdict = "SUCCESS"
	}
	return dialect.JSON(http.StatusOK, "", map[string]string{"verification_status": verdict})
}
