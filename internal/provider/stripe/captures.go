package stripe

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// captureKeys bounds the keys that one call tries for a capture.
const captureKeys = 4

// capture takes a hold. Stripe captures a PaymentIntent once whatever the key,
// so a key that only replays a 500 can be exchanged for a new one.
func (d *driver) capture(c *engine.Call, r *provider.Request) provider.Result {
	read := func() step { return d.readCapture(r) }
	held := provider.Do(c, read())
	if held.State != provider.Ready {
		return missingIsDead(held)
	}
	form := url.Values{"metadata[" + metaCapture + "]": {r.Key}}
	if r.Amount != 0 {
		amount, err := toStripe(r.Amount, held.Currency)
		if err == nil && r.Amount > held.Amount {
			err = fmt.Errorf("Amount is %d, and only %d is held", r.Amount, held.Amount)
		}
		if err != nil {
			return provider.Result{State: provider.Dead, Err: fmt.Errorf("CaptureParams.%w", err)}
		}
		form.Set("amount_to_capture", strconv.FormatInt(amount, 10))
	}
	reader := func(reply *engine.Reply) (engine.Meaning, provider.Result) {
		if pi, ok := decodeIntent(reply); ok && reply.Status() < 500 {
			if res := judgeCapture(r, pi); res.State != provider.Ready {
				res.Replayed = replayed(reply.Header())
				return engine.Succeeded, res
			}
		}
		return writeError(reply), provider.Result{}
	}
	for key, tried := r.Key, 1; ; key, tried = rand.Text(), tried+1 {
		answer := engine.Do(c, moving(d.post(key, form, reader, "payment_intents", r.PaymentID, "capture"), read))
		if answer.Meaning != engine.Doubt && answer.Meaning != engine.Rejected || tried == captureKeys || c.Over() {
			return withID(provider.Finish(c, &answer.Reply, answer.Value), r.PaymentID)
		}
	}
}

func (d *driver) readCapture(r *provider.Request) step {
	return d.readIntent(r.PaymentID, func(pi paymentIntent) provider.Result { return judgeCapture(r, pi) })
}

// judgeCapture says what pi's state means for its capture.
func judgeCapture(r *provider.Request, pi paymentIntent) provider.Result {
	res := pi.result()
	switch res.State {
	case provider.Held:
		res.State = provider.Ready
	case provider.Ready, provider.Failed:
		res.State, res.Action, res.Err = provider.Unsure, nil, fmt.Errorf("nothing is held: its status is %.40q", pi.Status)
	case provider.Declined, provider.Dead:
		res.State, res.Err = provider.Dead, errors.New("the hold was voided, or has lapsed")
	case provider.Succeeded:
		if r.Amount != 0 && r.Amount != res.Amount {
			res.State, res.Err = provider.Mismatch, fmt.Errorf("%d of this payment has been captured, not %d", res.Amount, r.Amount)
		}
	}
	return res
}

// missingIsDead ends a capture or a refund of a payment that Stripe does not have.
func missingIsDead(read provider.Result) provider.Result {
	if read.StatusCode == http.StatusNotFound && read.Code == "resource_missing" {
		read.State = provider.Dead
	}
	return read
}
