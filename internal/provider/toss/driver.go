package toss

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

type driver struct {
	api     provider.API
	refunds provider.Refunder[payment]
	// accepted says that the API key has worked. Until then a read goes first,
	// since a 401 to the charge itself could be a proxy's, after delivering it.
	accepted atomic.Bool
}

func newDriver(api provider.API) (provider.Driver, error) {
	if key := api.Key(); strings.Contains(key, "_ck_") || strings.Contains(key, "_gck_") {
		return nil, errors.New("APIKey is Toss's client key: use the secret key")
	}
	d := &driver{api: api.WithoutSuffix("/v1")}
	d.refunds = provider.Refunder[payment]{
		Errors: &failures, Read: d.read, Statement: (*payment).statement, Write: d.refund, Stale: codeStaleBalance,
	}
	return d, nil
}

func (d *driver) Send(c *engine.Call, r *provider.Request) provider.Result {
	d.hideKey(c)
	if r.Kind == provider.Refund {
		return d.refunds.Send(c, r)
	}
	if r.Customer == "" {
		return r.Remember(d.confirm(c, r), r.PaymentMethod)
	}
	res := d.bill(c, r)
	return r.Remember(res, cmp.Or(res.PaymentID, provider.ParseHandle(r.Handle).ID))
}

func (d *driver) Look(c *engine.Call, r *provider.Request) provider.Result {
	d.hideKey(c)
	if r.Kind == provider.Refund {
		return d.refunds.Look(c, r)
	}
	r, id := r.Recall(paymentKey(r))
	if id == "" && r.Reference == "" {
		return provider.Result{Err: provider.ErrBare}
	}
	res := provider.Do(c, d.find(r, id))
	return r.Remember(res, cmp.Or(id, res.PaymentID))
}

// Block can only close a virtual account. A confirm ends when its session expires.
func (d *driver) Block(c *engine.Call, r *provider.Request) provider.Result {
	res := d.Look(c, r)
	if res.State != provider.Waiting || r.Unasked {
		return res
	}
	// Refunding a deposit takes the buyer's bank account, so this cannot undo one
	// that has just arrived. A new key keeps an earlier failure from being replayed.
	fields := map[string]any{"cancelReason": "결제 취소"}
	closed := provider.Do(c, provider.Post(&failures, d.post(rand.Text(), "payments", res.PaymentID, "cancel"), fields, (*payment).result))
	if closed.State != provider.Dead {
		return d.Look(c, r)
	}
	closed.Handle = res.Handle
	return closed
}

// Account has nothing to ask: Toss names the merchant only in its payments.
func (*driver) Account(*engine.Call) (string, error) { return "", nil }

// confirm reads the payment first, since a confirm states no currency, and the browser chose it.
func (d *driver) confirm(c *engine.Call, r *provider.Request) provider.Result {
	id := r.PaymentMethod
	if h := provider.ParseHandle(r.Handle); h.ID != "" && h.ID != id {
		return provider.Result{State: provider.Mismatch, Err: errors.New("it was sent with another paymentKey")}
	}
	read := func() provider.Step { return d.find(r, id) }
	before := provider.Do(c, read())
	if before.State != provider.Ready && before.State != provider.Absent {
		return before
	}
	fields, _ := paymentFields(r) // Check has passed
	moved := failures.Move(c, provider.Post(&failures, d.post(r.Key, "payments", "confirm"), fields, judge(r, id)), read)
	switch {
	case moved.Unrun && moved.Code == codeNoSession && before.State == provider.Absent && !c.Doubt:
		moved.State, moved.Retriable = provider.Dead, true // Toss has no such paymentKey
	case moved.State == provider.Declined:
		moved.PaymentID = id
	}
	return moved.Result
}

// bill charges a billing key. Toss approves an orderId once, whatever the key.
func (d *driver) bill(c *engine.Call, r *provider.Request) provider.Result {
	read := func() provider.Step { return d.find(r, provider.ParseHandle(r.Handle).ID) }
	if !r.Fresh() || !d.accepted.Load() {
		before := provider.Do(c, read())
		if before.State != provider.Absent {
			return before
		}
		d.accepted.Store(true)
		// A failure of the order may be this intent's, and without its key a resend would be a second try.
		if err := d.api.Expired(r)(); err != nil && before.StatusCode == http.StatusOK {
			return provider.Result{Err: err}
		}
	}
	fields, _ := paymentFields(r) // Check has passed
	moved := failures.Move(c, provider.Post(&failures, d.post(r.Key, "billing", r.PaymentMethod), fields, judge(r, "")), read)
	if !moved.Unrun || moved.State != provider.Unsure || moved.StatusCode/100 != 4 || !upstreamFailure.MatchString(moved.Code) {
		return moved.Result
	}
	// The key has its answer, a card company's error. A new failure with that code is this request's.
	failed, _ := provider.Read(c, d.readOrder(r.Reference), judge(r, ""))
	if failed.State == provider.Declined && failed.Code == moved.Code &&
		failed.PaymentID != provider.ParseHandle(r.EarlierHandle).ID && !failed.CreatedAt.Before(r.Created.Truncate(time.Second)) {
		failed.ServerFailed = true
		return failed
	}
	return moved.Result
}

// find reads r's payment by its paymentKey, or else by its orderId.
func (d *driver) find(r *provider.Request, id string) provider.Step {
	if id != "" {
		return provider.Judged(d.read(id), judge(r, id))
	}
	return provider.Judged(d.readOrder(r.Reference), func(p *payment) provider.Result {
		switch state := p.result().State; {
		case state == provider.Ready && p.Type == "BILLING":
			return provider.Result{State: provider.Running, Brief: provider.Recent(provider.ParseTime(p.RequestedAt)), Shared: true}
		case state == provider.Succeeded && len(p.Cancels) > 0 && r.Fresh():
			return provider.Result{State: provider.Dead, Err: errors.New("PaymentParams.Reference was paid and refunded before, and Toss pays an orderId once")}
		case state != provider.Succeeded && state != provider.Unsure:
			return provider.Result{State: provider.Absent} // it may be another try of the same order
		}
		res := judge(r, "")(p)
		res.Shared = true
		return res
	})
}

// judge says where a payment stands, provided that it is the one that r asks for. id is its paymentKey, if known.
func judge(r *provider.Request, id string) func(*payment) provider.Result {
	return func(p *payment) provider.Result {
		if !p.valid() {
			return provider.Result{}
		}
		res := p.result()
		asked := res.Record
		if p.costs(r.Amount) {
			asked.Amount = r.Amount
		}
		if r.Differs(asked) || cmp.Or(id, p.PaymentKey) != p.PaymentKey {
			return r.Mismatched(res)
		}
		return res
	}
}

// refund states the balance that was read, so Toss refuses it if any other cancel has run since.
func (d *driver) refund(r *provider.Request, p *payment, key string) (provider.Step, error) {
	fields := map[string]any{
		"cancelReason": r.Note(maxCancelReason), "cancelAmount": number(r.Amount, p.currency()),
		"refundableAmount": number(p.minorUnits(p.BalanceAmount), p.currency()),
	}
	if p.currency() != "KRW" {
		fields["currency"] = p.currency()
	}
	fields, err := r.WithExtra(fields)
	return provider.Post(&failures, d.post(key, "payments", r.PaymentID, "cancel"), fields, func(p *payment) provider.Result {
		return p.statement().Find(r)
	}), err
}

func (d *driver) read(id string) engine.Step[*payment] {
	return provider.Get(&failures, d.request(http.MethodGet, "payments", id), func(p *payment) bool { return p.valid() && p.PaymentKey == id })
}

func (d *driver) readOrder(id string) engine.Step[*payment] {
	return provider.Get(&failures, d.request(http.MethodGet, "payments", "orders", id), func(p *payment) bool { return p.valid() && p.OrderID == id })
}

func (d *driver) post(key string, path ...string) *http.Request {
	req := d.request(http.MethodPost, path...)
	req.Header[keyHeader] = []string{key}
	return req
}

func (d *driver) request(method string, path ...string) *http.Request {
	return d.api.NewRequest(method, "Basic "+d.credentials(), append([]string{"v1"}, path...)...)
}

// secret allows for the colon with which Toss's documentation shows the key.
func (d *driver) secret() string { return strings.TrimSuffix(d.api.Key(), ":") }

func (d *driver) credentials() string {
	return base64.StdEncoding.EncodeToString([]byte(d.secret() + ":"))
}

func (d *driver) hideKey(c *engine.Call) {
	c.Hide(d.secret())
	c.Hide(d.credentials())
}

// Event checks nothing, since Toss does not sign the events of payments.
func (*driver) Event(_ string, _ http.Header, body []byte) (provider.Event, error) {
	if !json.Valid(body) {
		return provider.Event{}, provider.ErrNotJSON
	}
	var event struct {
		OrderID string // a deposit's event has no envelope
		Data    struct{ PaymentKey, OrderID, TransactionKey, CancelReason string }
	}
	provider.DecodeFields(body, &event)
	_, key := provider.SplitNote(event.Data.CancelReason)
	return provider.Event{
		PaymentID: event.Data.PaymentKey, RefundID: event.Data.TransactionKey, Key: key, Reference: cmp.Or(event.Data.OrderID, event.OrderID),
	}, nil
}
