package paypal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// PayPal's limits, in characters.
const maxOrderID, maxCustomID = 36, 127

type driver struct{ tokens *tokens }

func newDriver(api provider.API) (provider.Driver, error) {
	if id, secret, _ := strings.Cut(api.Key(), ":"); id == "" || secret == "" {
		return nil, errors.New(`APIKey must be "clientID:secret" for PayPal`)
	}
	return &driver{&tokens{api: api.WithoutSuffix("/v2")}}, nil
}

func (*driver) Check(r *provider.Request) (string, error) {
	const what = "the id of a PayPal order"
	switch r.Kind {
	case provider.Refund:
		return "", provider.CheckID("RefundParams.PaymentID", r.PaymentID, what, maxOrderID)
	case provider.Capture:
		return "", provider.CheckID("CaptureParams.PaymentID", r.PaymentID, what, maxOrderID)
	}
	_, err := toMoney("PaymentParams", r.Amount, r.Currency)
	return r.PaymentMethod, cmp.Or(r.Refuse("PayPal", "AskBuyer", "Customer", "ReturnURL", "OffSession"),
		provider.CheckID("PaymentParams.PaymentMethod", r.PaymentMethod, what, maxOrderID), err)
}

func (d *driver) Send(c *engine.Call, r *provider.Request) provider.Result {
	switch r.Kind {
	case provider.Refund:
		return d.with(c, func(s session) provider.Result { return s.refunds().Send(c, r) })
	case provider.Capture:
		return d.with(c, func(s session) provider.Result { return s.capture(r) })
	}
	if h := provider.ParseHandle(r.Handle); h.ID != "" && h.ID != r.PaymentMethod {
		return provider.Result{State: provider.Mismatch, Err: errors.New("it was sent with another PayPal order")}
	}
	return r.Remember(d.with(c, func(s session) provider.Result { return s.pay(r) }), r.PaymentMethod)
}

func (d *driver) Look(c *engine.Call, r *provider.Request) provider.Result {
	return d.follow(c, r, false)
}

// Block can only void a hold. An order has no cancel, and ends when it lapses.
func (d *driver) Block(c *engine.Call, r *provider.Request) provider.Result {
	return d.follow(c, r, !r.Unasked)
}

func (d *driver) follow(c *engine.Call, r *provider.Request, void bool) provider.Result {
	switch r.Kind {
	case provider.Refund:
		return d.with(c, func(s session) provider.Result { return s.refunds().Look(c, r) })
	case provider.Capture:
		return d.with(c, func(s session) provider.Result { return provider.Do(c, s.find(r.PaymentID, judgeCapture(r))) })
	}
	r, id := r.Recall(r.PaymentMethod)
	if id == "" {
		return provider.Result{Err: provider.ErrBare}
	}
	return r.Remember(d.with(c, func(s session) provider.Result {
		if void {
			return s.void(r, id)
		}
		return provider.Do(c, s.find(id, judge(r)))
	}), id)
}

// Account returns the client id, which outlasts its secrets, once PayPal has accepted it.
func (d *driver) Account(c *engine.Call) (string, error) {
	if token, failure := d.tokens.get(c, ""); token == "" {
		return "", cmp.Or(failure.Err, fmt.Errorf("HTTP %d %q", failure.StatusCode, failure.Code))
	}
	id, _, _ := strings.Cut(d.tokens.api.Key(), ":")
	return id, nil
}

// with runs work with a token, and once more with a new one if PayPal rejects
// that. All work starts by reading the order, so it is safe to repeat.
func (d *driver) with(c *engine.Call, work func(session) provider.Result) (res provider.Result) {
	var token string
	for range 2 {
		if token, res = d.tokens.get(c, token); token == "" {
			break
		}
		c.Hide(token)
		if res = work(session{c, d.tokens.api, token}); res.StatusCode != http.StatusUnauthorized {
			break
		}
	}
	return res
}

// Event checks nothing: PayPal's signature rests on a certificate at a URL that
// the sender names, and an event only leads to a read.
func (*driver) Event(_ string, _ http.Header, body []byte) (provider.Event, error) {
	if !json.Valid(body) {
		return provider.Event{}, provider.ErrNotJSON
	}
	var event struct {
		Type     string `json:"resource_type"`
		Resource struct {
			labels
			ID            string
			Supplementary struct {
				Related struct {
					OrderID string `json:"order_id"`
				} `json:"related_ids"`
			} `json:"supplementary_data"`
		}
	}
	provider.DecodeFields(body, &event)
	switch r := event.Resource; event.Type {
	case "checkout-order":
		return provider.Event{PaymentID: r.ID}, nil
	case "capture", "authorization":
		return provider.Event{PaymentID: r.Supplementary.Related.OrderID, Reference: cmp.Or(r.CustomID, r.InvoiceID)}, nil
	case "refund":
		_, key := provider.SplitNote(r.CustomID)
		return provider.Event{RefundID: r.ID, Key: key}, nil
	}
	return provider.Event{}, nil
}
