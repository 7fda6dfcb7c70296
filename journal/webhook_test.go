package journal_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

const webhookSecret = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0"

func (s *shop) receiveWebhooks() {
	must(s.t, s.server.SendWebhooks(mockserver.Webhook{Handler: s.Webhook(webhookSecret), Secret: webhookSecret}))
}

// post sends the shop a body that is signed as Stripe would, and returns the status.
func (s *shop) post(secret, body string) int {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprint(mac, time.Now().Unix(), ".", body)
	r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Stripe-Signature", fmt.Sprintf("t=%d,v1=%x", time.Now().Unix(), mac.Sum(nil)))
	s.Webhook(webhookSecret).ServeHTTP(w, r)
	return w.Code
}

func succeededEvent(id, reference string) string {
	return fmt.Sprintf(`{"type":"payment_intent.succeeded","data":{"object":`+
		`{"id":%q,"object":"payment_intent","status":"succeeded","metadata":{"reference":%q}}}}`, id, reference)
}

func TestAWebhookSettlesWithoutRun(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.receiveWebhooks()
		c.server.Sustain(mockserver.DropAfter.OnWebhooks()) // each comes twice
		id := c.pending(order("order", challengeCard))
		c.held(order("held", "pm_card"))
		c.server.Wait()
		must(t, c.server.BuyerPays(id, ""))
		c.server.Wait()
		c.wantTold("order", journal.Paid)

		refund, _ := c.refund("refund", id, payonce.Succeeded)
		time.Sleep(time.Hour)
		must(t, c.Recover(t.Context(), journal.Recovery{}))
		must(t, c.server.BankFails(refund.ID))
		time.Sleep(8 * day)
		c.wantTold("order", journal.Paid)
		c.wantTold("refund", journal.Refunded, journal.Reversed)
		c.wantTold("held", journal.Held, journal.Reversed)
	})
}

func TestAWebhookDuringACallIsNotLost(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		defer c.run()()
		// The buyer passes the challenge, and the event arrives, while the reply that asks for it is on its way.
		c.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			resp, err := next.RoundTrip(r)
			if strings.HasSuffix(r.URL.Path, "/confirm") {
				id := c.server.Pending()[0].ID
				must(t, c.server.BuyerPays(id, ""))
				equal(t, "status", c.post(webhookSecret, succeededEvent(id, "order")), http.StatusOK)
			}
			return resp, err
		}
		_, _ = c.Pay(t.Context(), order("order", challengeCard))
		time.Sleep(time.Second)
		c.wantTold("order", journal.Paid)
	})
}

// Stripe's first events usually come while Pay is running, and are left for Run.
func TestAnUnreadWebhookDoesNotHoldUpTheNext(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		c.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/confirm") {
				c.post(webhookSecret, succeededEvent("", "order"))
			}
			return next.RoundTrip(r)
		}
		id := c.pending(order("order", challengeCard))
		must(t, c.server.BuyerPays(id, ""))
		c.post(webhookSecret, succeededEvent(id, "order"))
		c.wantTold("order", journal.Paid)
	})
}

func TestAWebhookWhoseReadFailsIsMadeUpFor(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		refund, _ := c.refund("refund", c.paid(order("order", "pm_card")).ID, payonce.Succeeded)
		c.runFor(40 * day) // no read is planned any more
		c.receiveWebhooks()
		c.server.Sustain(mockserver.Unavailable.OnLookups())
		must(t, c.server.BankFails(refund.ID))
		time.Sleep(30 * time.Second)
		c.server.ClearFaults()
		c.runFor(time.Minute)
		c.wantTold("refund", journal.Refunded, journal.Reversed)
	})
}

func TestAWebhookIsCheckedAndNeverBelieved(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		event := succeededEvent(c.pending(order("order", challengeCard)), "order")
		before := len(c.server.Requests())
		for name, test := range map[string]struct {
			secret, body string
			want         int
		}{
			"wrong secret":     {"whsec_other", event, http.StatusBadRequest},
			"too large":        {webhookSecret, event + strings.Repeat(" ", 1<<20), http.StatusRequestEntityTooLarge},
			"another's":        {webhookSecret, succeededEvent("pi_other", "other"), http.StatusOK},
			"unstorable ids":   {webhookSecret, strings.ReplaceAll(succeededEvent(strings.Repeat("x", 999), "NUL"), "NUL", `\u0000`), http.StatusOK},
			"of another thing": {webhookSecret, `{"data":{"object":{"object":"customer"}}}`, http.StatusOK},
		} {
			equal(t, name, c.post(test.secret, test.body), test.want)
		}
		equal(t, "requests that those caused", len(c.server.Requests())-before, 0)

		equal(t, "a false event", c.post(webhookSecret, event), http.StatusOK)
		c.recorded("order", journal.Pending)

		w := httptest.NewRecorder()
		c.Webhook(webhookSecret).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		equal(t, "GET", w.Code, http.StatusMethodNotAllowed)
		equal(t, "our own contract", c.via(ownAPI).post(webhookSecret, event), http.StatusNotImplemented)
		c.breakDatabase()
		equal(t, "no database", c.post(webhookSecret, event), http.StatusServiceUnavailable)
	})
}

func TestAFloodOfWebhooksCausesFewReads(t *testing.T) {
	inEachCheckout(t, stripe, func(t *testing.T, c *checkout) {
		id := c.pending(order("order", challengeCard))
		defer c.run()()
		before := len(c.server.Requests())
		for range 10 {
			var senders sync.WaitGroup
			for range 20 {
				senders.Go(func() { equal(t, "status", c.post(webhookSecret, succeededEvent(id, "order")), http.StatusOK) })
			}
			senders.Wait()
			time.Sleep(time.Second)
		}
		if reads := len(c.server.Requests()) - before; reads > 11 {
			t.Errorf("200 events in 10 seconds caused %d reads", reads)
		}
		must(t, c.server.BuyerPays(id, ""))
		c.post(webhookSecret, succeededEvent(id, "order"))
		time.Sleep(3 * time.Second)
		c.wantTold("order", journal.Paid)
	})
}
