package mockserver_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// inbox takes Stripe's events, and checks their signatures.
type inbox struct {
	t       *testing.T
	mu      sync.Mutex
	events  []string
	refuses int // how many more it answers with 500
}

func (in *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var signedAt int64
	var signature []byte
	_, _ = fmt.Sscanf(r.Header.Get("Stripe-Signature"), "t=%d,v1=%x", &signedAt, &signature)
	mac := hmac.New(sha256.New, []byte("whsec_test"))
	fmt.Fprintf(mac, "%d.%s", signedAt, body)
	if !hmac.Equal(signature, mac.Sum(nil)) || time.Since(time.Unix(signedAt, 0)).Abs() > 5*time.Minute {
		in.t.Errorf("bad signature %q", r.Header.Get("Stripe-Signature"))
	}
	var event struct{ Type string }
	_ = json.Unmarshal(body, &event)

	in.mu.Lock()
	defer in.mu.Unlock()
	in.events = append(in.events, strings.TrimPrefix(event.Type, "payment_intent."))
	if in.refuses--; in.refuses >= 0 {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// want checks the events since its last call.
func (in *inbox) want(srv *mockserver.Server, events string) {
	in.t.Helper()
	srv.Wait()
	in.mu.Lock()
	defer in.mu.Unlock()
	if got := strings.Join(in.events, " "); got != events {
		in.t.Errorf("got the events %q, want %q", got, events)
	}
	in.events = nil
}

func listen(t *testing.T, srv *mockserver.Server, refuses int) *inbox {
	in := &inbox{t: t, refuses: refuses}
	must(t, srv.SendWebhooks(mockserver.Webhook{Handler: in, Secret: "whsec_test", APIKey: "sk_test"}))
	return in
}

func TestWebhooksFollowTheirAccountsPayments(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		in := listen(t, srv, 0)
		_, id := c.confirmed(t, "pm_card_threeDSecure2Required", "")
		must(t, srv.BuyerFails(id))
		must(t, srv.BuyerPays(id, "pm_card_refundFail"))
		c.write("/v1/refunds", "payment_intent="+id)
		c.confirmed(t, "pm_card_visa", "capture_method=manual")
		c.auth = "Bearer sk_other"
		c.intent(t, "")
		in.want(srv, "created requires_action payment_failed succeeded refund.created created amount_capturable_updated")

		time.Sleep(5 * day) // with no request to wake the server
		in.mu.Lock()
		unprompted := len(in.events)
		in.mu.Unlock()
		if in.want(srv, "refund.failed"); unprompted != 1 {
			t.Error("the event waited for a request")
		}
		srv.Advance(2 * day)
		in.want(srv, "canceled")
	})
}

func TestWebhooksCanBeLostRepeatedAndReordered(t *testing.T) {
	onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		in := listen(t, srv, 0)
		srv.Script(mockserver.DropBefore.OnWebhooks(), mockserver.Late.OnWebhooks().For(time.Hour), mockserver.DropAfter.OnWebhooks())
		_, id := c.confirmed(t, "pm_card_threeDSecure2Required", "")
		must(t, srv.BuyerPays(id, ""))
		in.want(srv, "succeeded")
		time.Sleep(10 * day)
		in.want(srv, "succeeded requires_action")
	})
	wantText(t, fmt.Sprint(new(mockserver.Fault).UnmarshalText([]byte("503@webhooks"))), "cannot hit webhooks")
}

func TestARefusedWebhookIsResentForThreeDays(t *testing.T) {
	for refuses, tries := range map[int]int{2: 3, 100: 13} {
		onStripe(t, func(t *testing.T, srv *mockserver.Server, c caller) {
			in := listen(t, srv, refuses)
			c.intent(t, "")
			time.Sleep(30 * day)
			in.want(srv, strings.TrimSpace(strings.Repeat("created ", tries)))
		})
	}
}

func TestWebhooksGoOnlyToLoopback(t *testing.T) {
	in := &inbox{t: t}
	shop := httptest.NewServer(in)
	defer shop.Close()
	srv := mockserver.Start(t, mockserver.StripeDialect())
	must(t, srv.SendWebhooks(mockserver.Webhook{URL: shop.URL + "/stripe", Secret: "whsec_test"}))
	stripeCaller(callerOf(srv)).intent(t, "")
	in.want(srv, "created")

	idle := mockserver.New(mockserver.StripeDialect()) // it has no event to send
	for want, webhook := range map[string]mockserver.Webhook{
		"must be on loopback": {URL: "http://shop.invalid/", Secret: "s"},
		"a Handler or a URL":  {Secret: "s"},
		"needs a secret":      {Handler: in},
	} {
		wantText(t, fmt.Sprint(idle.SendWebhooks(webhook)), want)
	}
	wantText(t, fmt.Sprint(mockserver.New().SendWebhooks(mockserver.Webhook{Handler: in})), "provider's dialect")
}
