package stripe

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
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
	// foreign is whether it showed a PaymentIntent that this driver did not make.
	foreign bool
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
	near := d.listPayments(c, r, -windowBefore, nearAfter, false)
	if near.State != provider.Absent || near.at.Before(r.Created.Add(nearAfter)) {
		return near.Result
	}
	if closed(r, near.at, windowAfter) {
		return d.restOfWindow(c, r, near)
	}
	return d.listPayments(c, r, nearAfter, windowAfter, false).Result
}

// restOfWindow finishes the hunt in a window that has closed, and whose near part showed nothing.
func (d *driver) restOfWindow(c *engine.Call, r *provider.Request, near listed) provider.Result {
	// The search is quick on the busiest account, and finds an intent whose time is wrong.
	if found := d.search(c, metaKey, r.Key, func(pi paymentIntent) *provider.Result { return d.own(r, pi) }); found.State != provider.Absent {
		return found
	}
	rest := d.listPayments(c, r, nearAfter, windowAfter, true)
	if rest.State != provider.Absent {
		return rest.Result
	}
	return d.checkForeign(c, r, near.foreign || rest.foreign)
}

// listPayments lists a part of r's window. final says that nothing can be added
// to it any more, so that a list that runs out of time can go on in a later call.
func (d *driver) listPayments(c *engine.Call, r *provider.Request, from, to time.Duration, final bool) listed {
	query, id := createdBetween(r, from, to), provider.Intent{Key: r.Key, Created: r.Created.UnixNano()}
	var earlier progress
	if final {
		earlier = d.unfinished.take(id)
	}
	if earlier.after != "" {
		query.Set("starting_after", earlier.after)
	}
	foreign := earlier.foreign
	found := list(c, d, query, "payment_intents", func(pi paymentIntent) (string, *provider.Result) {
		foreign = foreign || pi.Metadata[metaKey] == ""
		return pi.ID, d.own(r, pi)
	})
	if found.foreign = foreign; final && found.State == provider.Unsure {
		d.unfinished.put(id, progress{query.Get("starting_after"), foreign})
	}
	return found
}

// own returns the result for pi if it is r's, and else nil.
func (d *driver) own(r *provider.Request, pi paymentIntent) *provider.Result {
	if pi.Metadata[metaKey] != r.Key || !d.inWindow(r, unixTime(pi.Created)) && pi.Metadata[metaRole] == roleBlocker {
		return nil
	}
	return new(judge(r, pi))
}

// search looks among the PaymentIntents with a value in their metadata. It lags,
// and not every account has it, so its Absent proves nothing.
func (d *driver) search(c *engine.Call, name, value string, match func(paymentIntent) *provider.Result) provider.Result {
	quoted := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value)
	query := url.Values{"query": {"metadata['" + name + "']:'" + quoted + "'"}}
	return optional(list(c, d, query, "payment_intents/search", func(pi paymentIntent) (string, *provider.Result) {
		return pi.ID, match(pi)
	}).Result)
}

// optional takes a list that this account or API key may not read for an empty one.
func optional(res provider.Result) provider.Result {
	switch res.StatusCode {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound:
		return provider.Result{State: provider.Absent}
	}
	return res
}

// progress is how far a list has got.
type progress struct {
	after   string
	foreign bool
}

// bookmarks holds the progress of lists that were cut short. It is safe for concurrent use.
type bookmarks struct {
	mu    sync.Mutex
	lists map[provider.Intent]progress
}

const maxBookmarks = 10_000

func (b *bookmarks) put(id provider.Intent, p progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lists == nil || len(b.lists) == maxBookmarks {
		b.lists = map[provider.Intent]progress{}
	}
	b.lists[id] = p
}

func (b *bookmarks) take(id provider.Intent) progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer delete(b.lists, id)
	return b.lists[id]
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
			return listed{Result: provider.Finish(c, &answer.Reply, answer.Value.Result), at: at}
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
