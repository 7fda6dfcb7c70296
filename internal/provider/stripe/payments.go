package stripe

import (
	"net/http"
	"net/url"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// pay creates a PaymentIntent unconfirmed, and then confirms it. The extra
// request buys an id before money can move, and with an id every doubt can be
// read or cancelled. Only a PaymentIntent that this call's own create returned
// is ever confirmed, so a key whose create cannot succeed is dead.
func (d *driver) pay(c *engine.Call, r *provider.Request) provider.Result {
	if !r.Clean && !d.inWindow(r, time.Now()) {
		return d.expire(c, r) // the key may be forgotten, and a create would make a second payment
	}
	if r.Handle != "" {
		if res := provider.Do(c, d.readPayment(r, r.Handle)); res.State != provider.Ready && res.State != provider.Failed {
			return res
		}
	}
	create, confirm, _ := paymentForms(r) // Check has passed
	answer := engine.Do(c, d.post(r.Key, create, d.writeReader(r), "payment_intents"))
	created := provider.Finish(c, &answer.Reply, answer.Value)
	switch {
	case answer.Meaning == engine.KeyReused:
		return d.keyTaken(c, r, created)
	case created.Handle == "" && futile(&answer.Reply):
		return explain(created, d.blockPayment(c, r, true))
	case created.Handle == "" || created.State == provider.Mismatch:
		return created
	case !d.inWindow(r, created.CreatedAt):
		d.cancel(c, r, created) // nobody would find it, and an earlier one may exist
		return d.expire(c, r)
	case r.PaymentMethod == provider.AskBuyer:
		return d.offer(c, r, created)
	}
	return d.confirm(c, r, created.Handle, confirm)
}

// offer gives out the secret, with which the buyer confirms. It first takes the
// confirm's key with an update that changes nothing, since a resolve that ran
// beside the create may have used that key up and reported the intent dead.
func (d *driver) offer(c *engine.Call, r *provider.Request, created provider.Result) provider.Result {
	id, form := created.Handle, url.Values{"metadata[" + metaRole + "]": {roleAskBuyer}}
	answer := engine.Do(c, d.post(confirmKey(r.Key), form, d.writeReader(r), "payment_intents", id))
	switch {
	case answer.Meaning == engine.KeyReused:
		return d.cancel(c, r, created)
	case answer.Meaning != engine.Succeeded && !futile(&answer.Reply):
		return withID(provider.Finish(c, &answer.Reply, provider.Result{}), id)
	case created.Replayed:
		return withID(provider.Do(c, d.readPayment(r, id)), id)
	}
	return created
}

func (d *driver) confirm(c *engine.Call, r *provider.Request, id string, form url.Values) provider.Result {
	read := func() step { return d.readPayment(r, id) }
	answer := engine.Do(c, moving(d.post(confirmKey(r.Key), form, d.writeReader(r), "payment_intents", id, "confirm"), read))
	res := withID(provider.Finish(c, &answer.Reply, answer.Value), id)
	if futile(&answer.Reply) {
		res.State = provider.Unsure
		return explain(res, d.blockPayment(c, known(r, id), true))
	}
	if first := res; replayed(answer.Header()) && res.State != provider.Succeeded {
		res = withID(provider.Do(c, read()), id)
		if first.State == provider.Waiting && res.State == provider.Failed {
			res.State = provider.Waiting // one failed try in the browser does not end a challenge
		}
		if first.State == provider.Failed && res.State == provider.Dead {
			res.State, res.Code, res.Message, res.Err = provider.Declined, first.Code, first.Message, nil
		}
	}
	if res.State == provider.Failed {
		return d.cancel(c, r, res) // until then, whoever holds its secret could pay it
	}
	return res
}

// expire ends an intent that is too old to send, unless it is paid or going well.
func (d *driver) expire(c *engine.Call, r *provider.Request) provider.Result {
	res := d.blockPayment(c, r, true)
	if res.State == provider.Dead && res.PaymentID == "" {
		res = provider.Result{State: provider.Dead, Retriable: true, Err: errOutsideWindow}
	}
	return res
}

// keyTaken follows up a create whose key serves another request, which may be the one that blocked it.
func (d *driver) keyTaken(c *engine.Call, r *provider.Request, mismatch provider.Result) provider.Result {
	found := d.findPayment(c, r)
	if found.State == provider.Absent {
		found = d.useUp(c, r.Key) // a blocker that met a stored 500 shows only in its replay
		found.PaymentID = ""
	}
	if found.State == provider.Dead || found.State == provider.Unsure {
		return found
	}
	mismatch.Handle, mismatch.PaymentID = found.Handle, found.PaymentID
	return mismatch
}

// writeReader reads the reply to a write on r's PaymentIntent. Any state that
// it shows ends the step, and the driver goes on from there.
func (d *driver) writeReader(r *provider.Request) func(*engine.Reply) (engine.Meaning, provider.Result) {
	return func(reply *engine.Reply) (engine.Meaning, provider.Result) {
		pi, ok := decodeIntent(reply)
		res := judge(r, pi)
		if !ok || !reply.OK() && (res.State == provider.Ready || reply.Status()/100 != 4 || reply.Status() == http.StatusTooManyRequests) {
			return writeError(reply), provider.Result{}
		}
		res.Replayed = replayed(reply.Header())
		return engine.Succeeded, res
	}
}

func (d *driver) readPayment(r *provider.Request, id string) step {
	return d.readIntent(id, func(pi paymentIntent) provider.Result { return judge(r, pi) })
}

func (d *driver) readIntent(id string, judge func(paymentIntent) provider.Result) step {
	return step{Request: d.get(nil, "payment_intents", id), Quick: true,
		Read: func(r *engine.Reply) (engine.Meaning, provider.Result) {
			pi, ok := decodeIntent(r)
			if !ok || !r.OK() || pi.ID != id {
				return readError(r), provider.Result{}
			}
			res := judge(pi)
			res.Replayed = true
			return res.State.Meaning(), res
		},
	}
}

// judge says where pi stands, provided that it is the payment that r asks for.
func judge(r *provider.Request, pi paymentIntent) provider.Result {
	res := pi.result()
	if r.ByID() || pi.Metadata[metaRole] == roleBlocker {
		return res
	}
	if res.Kind = provider.Pay; pi.CaptureMethod == "manual" {
		res.Kind = provider.Hold
	}
	asked := res.Record
	asked.Amount = fromStripe(pi.Amount, res.Currency) // a hold may since have been captured in part
	if pi.Metadata[metaKey] != r.Key || r.Differs(asked) || r.Whole() && res.Kind != r.Kind {
		return provider.Result{State: provider.Mismatch, Record: provider.Record{PaymentID: pi.ID}}
	}
	return res
}

// decodeIntent returns the PaymentIntent that a reply is, or that its error holds.
func decodeIntent(r *engine.Reply) (pi paymentIntent, ok bool) {
	if r.OK() {
		provider.DecodeFields(r.Body, &pi)
	} else {
		pi = decodeError(r.Body).intent()
	}
	return pi, pi.Object == "payment_intent" && pi.ID != "" && pi.Status != ""
}

// withID names the PaymentIntent in a result that may lack it.
func withID(res provider.Result, id string) provider.Result {
	res.Handle, res.PaymentID = id, id
	return res
}

// known returns r with the id of its PaymentIntent or refund.
func known(r *provider.Request, id string) *provider.Request {
	own := *r
	own.Handle = id
	return &own
}

// confirmKey derives the key of the confirm from that of the create. Every release must derive the same.
func confirmKey(key string) string {
	const suffix = "-confirm"
	return provider.FitKey(key, 0, 255-len(suffix)) + suffix
}
