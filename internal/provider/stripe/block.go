package stripe

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// blockPayment cancels r's PaymentIntent, or makes sure that none can appear.
func (d *driver) blockPayment(c *engine.Call, r *provider.Request, unasked bool) provider.Result {
	var res provider.Result
	if id := cmp.Or(r.Handle, r.PaymentID); id != "" {
		res = withID(provider.Do(c, d.readPayment(r, id)), id)
	} else {
		res = d.findOrBar(c, r)
	}
	switch res.State {
	case provider.Ready, provider.Failed:
		return d.cancel(c, r, res)
	case provider.Waiting, provider.Held, provider.Running:
		if !unasked {
			return d.cancel(c, r, res)
		}
	}
	return res
}

// findOrBar finds r's PaymentIntent by its key. If there is none, it uses the key up.
func (d *driver) findOrBar(c *engine.Call, r *provider.Request) provider.Result {
	near := d.listPayments(c, r, -windowBefore, nearAfter, false)
	if near.State != provider.Absent {
		return near.Result
	}
	if closed(r, near.at, windowAfter) {
		return d.restOfWindow(c, r, near)
	}
	blocker := d.useUp(c, r.Key)
	if blocker.State == provider.Dead && d.inWindow(r, blocker.CreatedAt) {
		return provider.Result{State: provider.Dead} // the key was free, and cannot have been forgotten yet
	}
	if blocker.State == provider.Unsure {
		return blocker
	}
	all := d.listPayments(c, r, -windowBefore, windowAfter, false)
	if all.State != provider.Absent {
		return all.Result
	}
	if blocker.State == provider.Mismatch {
		if res, named := otherRoute(blocker.Message); named {
			return res
		}
		// A request holds the key and has made nothing, as after a stored 500. In
		// case it is still at work, take away the key that would confirm its result.
		if blocker = d.useUp(c, confirmKey(r.Key)); blocker.State != provider.Dead {
			return d.findPayment(c, r)
		}
	}
	return d.checkForeign(c, r, all.foreign)
}

// useUp spends a key on a PaymentIntent that nobody can pay. The state is Dead
// if the key now serves that request, and Mismatch if it serves another.
func (d *driver) useUp(c *engine.Call, key string) provider.Result {
	res := d.createBlocker(c, key, "1000", "usd")
	if res.State == provider.Unsure && res.StatusCode == http.StatusBadRequest { // not every account takes dollars
		if res = d.createBlocker(c, key, "1000", "usd"); res.State == provider.Unsure { // nor was the refusal stored
			if currency := d.readAccount(c).Value.Currency; currency != "" {
				res = d.createBlocker(c, key, "1000000", currency) // above the minimum in every currency
			}
		}
	}
	if res.State == provider.Dead && res.PaymentID != "" {
		// This only tidies up: nobody has the secret, and it has no payment method.
		engine.Do(c, d.cancelStep(&provider.Request{}, res.PaymentID))
	}
	return res
}

func (d *driver) createBlocker(c *engine.Call, key, amount, currency string) provider.Result {
	form := url.Values{
		"amount": {amount}, "currency": {currency}, "description": {"Blocks a payonce key. It is never paid."},
		"metadata[" + metaKey + "]": {key}, "metadata[" + metaRole + "]": {roleBlocker},
	}
	return provider.Do(c, d.post(key, form, func(r *engine.Reply) (engine.Meaning, provider.Result) {
		if pi, ok := decodeIntent(r); ok && r.OK() {
			return engine.Succeeded, provider.Result{State: provider.Dead, Record: provider.Record{PaymentID: pi.ID, CreatedAt: unixTime(pi.Created)}}
		}
		meaning := writeError(r)
		switch {
		case meaning == engine.KeyReused:
		case replayed(r.Header()) && r.Err == nil:
			return engine.Succeeded, provider.Result{State: provider.Dead} // a stored failure holds the key as well
		case meaning == engine.Doubt && r.Status() >= 500:
			return engine.Retry, provider.Result{} // the replay will show whether it was stored
		}
		return meaning, provider.Result{}
	}, "payment_intents"))
}

// cancel ends a PaymentIntent that stood as before. It may turn out to have been paid.
func (d *driver) cancel(c *engine.Call, r *provider.Request, before provider.Result) provider.Result {
	id := before.PaymentID
	res := provider.Do(c, d.cancelStep(r, id))
	if res.State == provider.Unsure && !c.Over() {
		if read := provider.Do(c, d.readPayment(r, id)); read.State != before.State && read.State != provider.Unsure {
			res = read
		}
	}
	if before.State == provider.Failed && (res.State == provider.Dead || res.State == provider.Declined) {
		before.State, before.Action = provider.Declined, nil
		return before
	}
	return withID(res, id)
}

// cancelStep has no key. A cancel can be repeated, and a key would replay a 500 for a day.
func (d *driver) cancelStep(r *provider.Request, id string) step {
	read := d.writeReader(r)
	return d.post("", url.Values{"cancellation_reason": {"abandoned"}}, func(reply *engine.Reply) (engine.Meaning, provider.Result) {
		meaning, res := read(reply)
		if reply.Status() >= 500 {
			return engine.Retry, provider.Result{}
		}
		return meaning, res
	}, "payment_intents", id, "cancel")
}
