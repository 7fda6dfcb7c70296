package stripe

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

const (
	// refundsAfter ends the window of a refund, which unlike a PaymentIntent
	// moves money as soon as it arrives. It leaves the last request an hour to do so.
	refundsAfter = windowAfter + time.Hour
	// refundKeysAfter is when the key of the last request has expired, and no stored 500 can be behind it.
	refundKeysAfter = refundsAfter + 24*time.Hour
)

var errRefundStuck = errors.New("a request under the refund's key is running or has failed at Stripe, " +
	"which may yet complete it; that is known once the refund appears or the key expires")

// refund sends a refund only within its window. Later, the key no longer prevents a second one.
func (d *driver) refund(c *engine.Call, r *provider.Request) provider.Result {
	if r.Handle != "" {
		return d.findRefund(c, r).Result
	}
	// The payment has the currency that the amount must be converted to, and its reply has Stripe's time.
	answer := engine.Do(c, d.readIntent(r.PaymentID, func(pi paymentIntent) provider.Result {
		return provider.Result{State: provider.Succeeded, Record: pi.result().Record}
	}))
	if answer.Meaning != engine.Succeeded {
		return missingIsDead(provider.Finish(c, &answer.Reply, provider.Result{}))
	}
	amount, err := toStripe(r.Amount, answer.Value.Currency)
	if err != nil {
		return provider.Result{State: provider.Dead, Err: fmt.Errorf("RefundParams.%w", err)}
	}
	if !d.inWindow(r, stripeTime(&answer.Reply)) {
		return explain(provider.Result{Err: errOutsideWindow}, d.blockRefund(c, r))
	}

	form, _ := refundForm(r, amount) // Check has passed
	res, refused := d.sendRefund(c, r, form)
	if refused && res.State == provider.Unsure {
		// The key is taken, and only a replay shows that it is by this refusal.
		res, _ = d.sendRefund(c, r, form)
	}
	return res
}

// sendRefund also reports whether Stripe refused the request.
func (d *driver) sendRefund(c *engine.Call, r *provider.Request, form url.Values) (_ provider.Result, refused bool) {
	sent := engine.Do(c, moving(d.post(r.Key, form, readRefund(r, writeError), "refunds"), func() step { return d.firstRefunds(r) }))
	res, stored := provider.Finish(c, &sent.Reply, sent.Value), replayed(sent.Header())
	switch {
	case sent.Meaning == engine.Refused && stored:
		return explain(res, provider.Result{State: provider.Dead}), true
	case futile(&sent.Reply):
		return explain(res, d.blockRefund(c, r)), sent.Meaning == engine.Refused
	case stored && res.Handle != "":
		now := d.findRefund(c, known(r, res.Handle)).Result // a refund can fail after it has succeeded
		now.Handle = res.Handle
		return now, false
	}
	return res, false
}

// blockRefund finds r's refund, or else uses up its key.
func (d *driver) blockRefund(c *engine.Call, r *provider.Request) provider.Result {
	if found := d.findRefund(c, r); found.State != provider.Absent {
		return found.Result
	}
	switch blocker := d.useUp(c, r.Key); blocker.State {
	case provider.Dead:
		return provider.Result{State: provider.Dead}
	case provider.Unsure:
		return blocker
	}
	if found := d.findRefund(c, r); found.State != provider.Absent {
		return found.Result
	}
	return provider.Result{State: provider.Absent, Err: errRefundStuck}
}

// findRefund reads r's refund by its id, or else finds it by its key.
func (d *driver) findRefund(c *engine.Call, r *provider.Request) listed {
	if r.Handle != "" {
		return listed{Result: provider.Do(c, step{Request: d.get(nil, "refunds", r.Handle), Quick: true, Read: readRefund(r, readError)})}
	}
	query := createdBetween(r, -windowBefore, refundsAfter)
	if r.PaymentID != "" {
		query = url.Values{"payment_intent": {r.PaymentID}}
	}
	found := list(c, d, query, "refunds", matchRefund(r))
	if found.State == provider.Absent && closed(r, found.at, refundKeysAfter) {
		found.State = provider.Dead
	}
	return found
}

// firstRefunds is the lookup beside a refund's request. The newest refunds come first.
func (d *driver) firstRefunds(r *provider.Request) step {
	return step{Request: d.get(url.Values{"payment_intent": {r.PaymentID}, "limit": {"100"}}, "refunds"),
		Read: func(reply *engine.Reply) (engine.Meaning, provider.Result) {
			meaning, p := matchRefund(r).readPage(reply)
			if meaning != engine.Succeeded {
				return meaning, p.Result
			}
			return cmp.Or(p.State, provider.Absent).Meaning(), p.Result
		},
	}
}

func matchRefund(r *provider.Request) matcher[refund] {
	return func(re refund) (string, *provider.Result) {
		if re.Metadata[metaKey] != r.Key {
			return re.ID, nil
		}
		return re.ID, new(judgeRefund(r, re))
	}
}

func readRefund(r *provider.Request, readFailure func(*engine.Reply) engine.Meaning) func(*engine.Reply) (engine.Meaning, provider.Result) {
	return func(reply *engine.Reply) (engine.Meaning, provider.Result) {
		var re refund
		if provider.DecodeFields(reply.Body, &re); !reply.OK() || re.Object != "refund" || re.ID == "" || re.Status == "" {
			return readFailure(reply), provider.Result{}
		}
		res := judgeRefund(r, re)
		res.Replayed = r.Handle != "" || replayed(reply.Header())
		return engine.Succeeded, res
	}
}

func judgeRefund(r *provider.Request, re refund) provider.Result {
	res := re.result()
	if re.Metadata[metaKey] != r.Key || r.Differs(res.Record) || cmp.Or(r.PaymentID, res.PaymentID) != res.PaymentID {
		res.State = provider.Mismatch
	}
	return res
}
