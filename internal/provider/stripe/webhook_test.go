package stripe_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/mockserver"
)

func TestAnEventCountsOnlyWithAFreshSignature(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		const secret = "whsec_shop"
		var signature string
		var body []byte
		must(t, s.Mock.SendWebhooks(mockserver.Webhook{Secret: secret, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			signature = r.Header.Get("Stripe-Signature")
			body, _ = io.ReadAll(r.Body)
		})}))
		paid := s.Pay(false)
		s.Mock.Wait()
		read := func(secret, signature string, body []byte) (provider.Event, error) {
			return backend.Of(s.Client()).Event(secret, http.Header{"Stripe-Signature": {signature}}, body)
		}

		want := provider.Event{PaymentID: paid.ID, Key: paid.Intent.Key(), Reference: paid.Reference}
		if got, err := read(" "+secret+"\n", "v1=00, "+signature, body); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		refused := func(cause, secret, signature string, body []byte) {
			t.Helper()
			if _, err := read(secret, signature, body); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want %q", err, cause)
			}
		}
		refused("is required", "", signature, body)
		refused("does not match", "whsec_other", signature, body)
		refused("does not match", secret, "", body)
		refused("does not match", secret, strings.Replace(signature, "t=", "t=1", 1), body)
		refused("does not match", secret, signature, bytes.Replace(body, []byte("4200"), []byte("4201"), 1))
		time.Sleep(6 * time.Minute)
		refused("five minutes", secret, signature, body)
	})
}
