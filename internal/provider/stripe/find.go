package stripe

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// nearAfter ends the part of the window that is listed first. Most intents are sent at once.
const nearAfter = 2 * time.Minute

// listed is what a list showed of an intent.
type listed struct {
	provider.Result
	at time.Time // of the list's first page, by Stripe's clock
}

// closed reports whether a list made at the given time shows all that was created up to after r's time.
func closed(r *provider.Request, at time.Time, after time.Duration) bool {
	return at.After(r.Created.Add(after + listLag))
}

// findPayment reads r's PaymentIntent by its id, or else finds it by its key.
// Lists can be read straight after a write, which Stripe's search cannot.
func (d *driver) findPayment(c *engine.Call, r *provider.Request) provider.Result {
	if id := cmp.Or(r.Handle, r.PaymentID); id != "" {
		return provider.Do(c, d.readPayment(r, id))
	}
	near := d.listPayments(c, r, -windowBefore, nearAfter)
	if near.State != provider.Absent || near.at.Before(r.Created.Add(nearAfter)) {
		return near.Result
	}
	if closed(r, near.at, windowAfter) {
		return d.restOfWindow(c, r)
	}
	return d.listPayments(c, r, nearAfter, windowAfter).Result
}

// restOfWindow lists what follows the near part of a window that has closed.
func (d *driver) restOfWindow(c *engine.Call, r *provider.Request) provider.Result {
	rest := d.listPayments(c, r, nearAfter, windowAfter)
	if rest.State == provider.Absent {
		rest.State = provider.Dead
	}
	return rest.Result
}

func (d *driver) listPayments(c *engine.Call, r *provider.Request, from, to time.Duration) listed {
	return list(c, d, createdBetween(r, from, to), "payment_intents", func(pi paymentIntent) (string, *provider.Result) {
		if pi.Metadata[metaKey] != r.Key || !d.inWindow(r, unixTime(pi.Created)) && pi.Metadata[metaRole] == roleBlocker {
			return pi.ID, nil
		}
		return pi.ID, new(judge(r, pi))
	})
}

func createdBetween(r *provider.Request, from, to time.Duration) url.Values {
	unix := func(d time.Duration) []string { return []string{strconv.FormatInt(r.Created.Add(d).Unix(), 10)} }
	return url.Values{"created[gte]": unix(from), "created[lte]": unix(to)}
}

// matcher returns an object's id, and its result if it is the one that is looked for.
type matcher[T any] func(T) (id string, found *provider.Result)

// page is what one page of a list showed: the result, or where the next page starts.
type page struct {
	provider.Result
	next string
}

// list reads page after page until one matches. The state is Absent if none does.
func list[T any](c *engine.Call, d *driver, query url.Values, collection string, match matcher[T]) listed {
	var at time.Time
	for query.Set("limit", "100"); ; {
		answer := engine.Do(c, engine.Step[page]{Request: d.get(query, strings.Split(collection, "/")...), Read: match.readPage})
		if at.IsZero() {
			at = stripeTime(&answer.Reply)
		}
		if answer.Value.next == "" {
			return listed{provider.Finish(c, &answer.Reply, answer.Value.Result), at}
		}
		query.Set("starting_after", answer.Value.next)
	}
}

func (match matcher[T]) readPage(r *engine.Reply) (engine.Meaning, page) {
	var body struct {
		Data    []T
		HasMore *bool `json:"has_more"`
	}
	if provider.DecodeFields(r.Body, &body); !r.OK() || body.HasMore == nil {
		return readError(r), page{}
	}
	var last string
	for _, object := range body.Data {
		id, found := match(object)
		if last = id; found != nil {
			found.Replayed = true
			return engine.Succeeded, page{Result: *found}
		}
	}
	switch {
	case !*body.HasMore:
		return engine.Succeeded, page{Result: provider.Result{State: provider.Absent}}
	case last == "":
		return readError(r), page{}
	}
	return engine.Succeeded, page{next: last}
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
		found = d.findPayment(c, &other)
	} else {
		other.Kind = provider.Refund
		found = d.findRefund(c, &other).Result
	}
	switch {
	case found.Handle != "":
		return provider.WrongKind(other.Kind)
	case found.State == provider.Unsure:
		return found
	case res.State == provider.Dead:
		return d.checkCapture(c, r, res)
	}
	return res
}

// checkCapture is checkKind for a capture, whose PaymentIntent is older than the
// window. Only the search can find that, and not every account has it.
func (d *driver) checkCapture(c *engine.Call, r *provider.Request, dead provider.Result) provider.Result {
	quoted := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(r.Key)
	query := url.Values{"query": {"metadata['" + metaCapture + "']:'" + quoted + "'"}}
	found := list(c, d, query, "payment_intents/search", func(pi paymentIntent) (string, *provider.Result) {
		if pi.Metadata[metaCapture] == r.Key {
			return pi.ID, new(provider.WrongKind(provider.Capture))
		}
		return pi.ID, nil
	})
	switch found.StatusCode {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound:
	default:
		if found.State != provider.Absent {
			return found.Result
		}
	}
	return dead
}
