package simulation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"
)

const webhookSecret = "whsec_c2ltdWxhdGlvbg=="

// A delivery is how an order's webhooks fare.
type delivery int

const (
	never delivery = iota
	prompt
	unruly // lost, repeated, and late by seconds or days
)

// A postman gets every event of a mock at once, and decides when the shop does.
// The mock calls it from one goroutine at a time.
type postman struct {
	*account
	seen map[string]int // how often each body has come
}

func (p *postman) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	w := p.w
	body, _ := io.ReadAll(req.Body) // it is in memory
	o := cmp.Or(w.orderIn(body), w.nobody)
	p.seen[string(body)]++
	first := p.seen[string(body)] == 1
	if first && (o.holds || p.name == "paypal") {
		p.watch(o, body)
	}
	d, wait := o.webhookDice.fork(), 300*time.Millisecond
	switch {
	case o.delivery == never, o.delivery == unruly && first && d.chance(0.2):
		w.count("webhooks", "lost")
		return
	case o.delivery == unruly:
		wait = 2 * time.Minute // a signature lasts for five
		if d.chance(0.15) || !first && d.chance(0.8) {
			rw.WriteHeader(http.StatusServiceUnavailable) // the mock sends it again, ever less often
			if d.chance(0.7) {
				w.count("webhooks", "put off")
				return
			}
			w.count("webhooks", "delivered, and to come again")
		}
	}
	if len(w.liveReplicas()) == 0 {
		w.count("webhooks", "found the shop down")
		rw.WriteHeader(http.StatusBadGateway)
		return
	}
	time.AfterFunc(d.between(time.Millisecond, wait), func() { p.deliver(o, d, req, body) })
}

func (p *postman) deliver(o *order, d *dice, req *http.Request, body []byte) {
	live := p.w.liveReplicas()
	if len(live) == 0 {
		p.w.count("webhooks", "lost")
		return
	}
	r, secret := pick(d, live...), webhookSecret
	if p.name == "toss" || p.name == "paypal" {
		secret = ""
	}
	ctx := r.ctx
	if o != r.nobody {
		r.note(o, "%s gets a webhook", r.name)
		ctx = context.WithValue(ctx, orderKey{}, o)
	}
	req = req.WithContext(ctx)
	req.Body = io.NopCloser(bytes.NewReader(body))
	rec := httptest.NewRecorder()
	r.journals[p.account].Webhook(secret).ServeHTTP(rec, req)
	r.count("webhooks", "answered "+strconv.Itoa(rec.Code))
	if rec.Code != http.StatusOK && rec.Code != http.StatusServiceUnavailable {
		r.t.Errorf("seed %d: the webhook handler answered %d (%s) to %s", r.seed, rec.Code, rec.Body, body)
	}
}

// watch learns from an event what the ledger lacks: that a hold began or ended,
// and which PayPal order a capture belongs to.
func (p *postman) watch(o *order, body []byte) {
	var e struct {
		Type string // this and Data are Stripe's, and the rest PayPal's
		Data struct{ Object struct{ ID string } }

		EventType string `json:"event_type"`
		Resource  struct {
			ID   string
			More struct {
				Related struct {
					Order string `json:"order_id"`
				} `json:"related_ids"`
			} `json:"supplementary_data"`
		}
	}
	if err := json.Unmarshal(body, &e); err != nil {
		p.w.t.Errorf("the mock sent the event %s: %v", body, err)
	}
	id := cmp.Or(e.Data.Object.ID, e.Resource.More.Related.Order)
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if e.Resource.ID != "" {
		p.paymentIDs[e.Resource.ID] = id
	}
	switch what := cmp.Or(e.Type, e.EventType); {
	case what == "payment_intent.amount_capturable_updated", what == "PAYMENT.AUTHORIZATION.CREATED":
		o.moved = append(o.moved, movement{kind: hold, reference: o.reference, id: id, from: p.w.now(), until: forever})
	case what == "payment_intent.canceled", what == "payment_intent.succeeded",
		what == "PAYMENT.AUTHORIZATION.VOIDED", strings.HasPrefix(what, "PAYMENT.CAPTURE."):
		for i, m := range o.moved {
			if m.id == id {
				o.moved[i].until = min(m.until, p.w.now())
			}
		}
	}
}
