package providers

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/payonce/payonce"
)

// Acme describes an API that takes a bare key, keeps it for a week, and reports
// a payment's result inside a 200.
func Acme() payonce.Provider {
	p := payonce.IETF
	p.KeyHeader, p.QuoteKey, p.KeyRetention = "Acme-Request-Id", false, 7*24*time.Hour
	p.Read = func(resp *http.Response, body []byte) payonce.Meaning {
		if resp.StatusCode != http.StatusOK {
			return payonce.IETF.Read(resp, body)
		}
		var reply struct{ Result string }
		if json.Unmarshal(body, &reply) != nil || reply.Result == "" {
			return payonce.MeansRetry
		}
		switch reply.Result {
		case "Captured":
			return payonce.MeansSucceeded
		case "Refused":
			return payonce.MeansDeclined
		}
		return payonce.MeansPending
	}
	return p
}
