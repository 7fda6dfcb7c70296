package stripe

// An intent of which nothing is found may have moved money some other way than
// the caller thinks. These checks keep that from being reported as not executed.

import (
	"errors"
	"strings"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

var (
	errForeign  = errors.New("the key served a request that this client did not make, as under Track: follow it up the way it was sent")
	errSecretID = errors.New("the payment's id is a client secret: pass only the part before _secret_")
)

func checkID(r *provider.Request) error {
	if strings.Contains(r.PaymentID, "_secret_") {
		return errSecretID
	}
	return nil
}

// checkKind passes on res, unless r is a bare intent of which nothing was found
// and that proves to be of another kind. Payments and refunds share their keys
// at Stripe, so one that was blocked as either is dead as both.
func (d *driver) checkKind(c *engine.Call, r *provider.Request, res provider.Result) provider.Result {
	if r.ByID() || r.Whole() || r.Handle != "" || res.Handle != "" || res.State != provider.Dead && res.State != provider.Absent {
		return res
	}
	other := *r
	var found provider.Result
	if r.Kind == provider.Refund {
		other.Kind = provider.Pay
		found = optional(d.findPayment(c, &other))
	} else {
		other.Kind = provider.Refund
		found = optional(d.findRefund(c, &other).Result)
	}
	switch {
	case found.Handle != "":
		return provider.WrongKind(other.Kind)
	case found.State == provider.Unsure:
		return found
	case res.State != provider.Dead:
		return res
	}
	// A capture's PaymentIntent is older than the window, so only the search can find it.
	found = d.search(c, metaCapture, r.Key, func(pi paymentIntent) *provider.Result {
		if pi.Metadata[metaCapture] != r.Key {
			return nil
		}
		return new(provider.WrongKind(provider.Capture))
	})
	if found.State != provider.Absent {
		return found
	}
	return res
}

// otherRoute reads Stripe's refusal of a key that serves another route, which it names.
func otherRoute(message string) (_ provider.Result, named bool) {
	switch {
	case strings.Contains(message, "/capture"):
		return provider.WrongKind(provider.Capture), true
	case strings.Contains(message, "/v1/refunds"):
		return provider.WrongKind(provider.Refund), true
	case strings.Contains(message, "/v1/"):
		return provider.Result{Err: errForeign}, true
	}
	return provider.Result{}, false
}

// checkForeign returns Dead, unless r's key made one of the PaymentIntents in its
// window that lack our metadata. Stripe's events show their keys for 30 days.
func (d *driver) checkForeign(c *engine.Call, r *provider.Request, anyForeign bool) provider.Result {
	type event struct {
		ID      string
		Request struct {
			Key string `json:"idempotency_key"`
		}
		Data struct{ Object paymentIntent }
	}
	if anyForeign {
		query := createdBetween(r, -windowBefore, windowAfter)
		query.Set("type", "payment_intent.created")
		found := optional(list(c, d, query, "events", func(e event) (string, *provider.Result) {
			if pi := e.Data.Object; e.Request.Key == r.Key && pi.Metadata[metaKey] == "" {
				return e.ID, &provider.Result{Err: errForeign, Record: provider.Record{PaymentID: pi.ID}}
			}
			return e.ID, nil
		}).Result)
		if found.State != provider.Absent {
			return found
		}
	}
	return provider.Result{State: provider.Dead}
}

// checkOtherPayment passes on res, unless it calls a refund dead whose intent has refunded another payment.
func (d *driver) checkOtherPayment(c *engine.Call, r *provider.Request, res provider.Result) provider.Result {
	if r.Clean || res.State != provider.Dead {
		return res
	}
	found := list(c, d, createdBetween(r, -windowBefore, refundsAfter), "refunds", matchRefund(r))
	if found.State == provider.Absent {
		return res
	}
	return found.Result
}
