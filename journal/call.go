package journal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

const (
	// patience is how long a call waits for another that is sending the same
	// request, and may have crashed, before it sends the same key beside it.
	patience = 2 * time.Second
	// maxWait bounds all the waiting of a call whose context does not.
	maxWait = 2 * time.Minute
	// sideLimit bounds a question that a call can do without.
	sideLimit = 10 * time.Second
)

// call is one Pay, Authorize, Capture, Refund or Do.
type call struct {
	*books
	wanted attempt        // the order and request that the caller asks for
	again  payonce.Intent // a failed attempt that the caller wants repeated

	// describe, if set, completes wanted from the order's history.
	describe func(history) error
	// findRoute returns the route for a new attempt, or why there can be none.
	findRoute func(context.Context, history) (route, error)

	started  time.Time
	asked    map[int]bool // the attempts that this call has asked the provider about
	renewed  bool         // it has replaced an attempt that ended by itself
	replayed bool         // the result came from the journal
}

func (c *call) run(ctx context.Context) (any, error) {
	c.started, c.asked = time.Now(), map[int]bool{}
	// Most orders are new, so the first step assumes it and saves a read.
	var result any
	err := errLookAgain
	if c.describe == nil {
		result, err = c.step(ctx, nil)
	}
	for round := 0; errors.Is(err, errLookAgain); round++ {
		if round == maxRounds {
			return nil, unknown(&attempt{}, errRestless)
		}
		var h history
		if h, err = c.store.history(ctx, c.wanted.order); err != nil {
			return nil, unknown(&attempt{}, err)
		}
		result, err = c.step(ctx, h)
	}
	return result, err
}

// step does what the order's history calls for.
func (c *call) step(ctx context.Context, h history) (any, error) {
	if c.describe != nil {
		if err := c.describe(h); err != nil {
			return nil, h.refuse(err)
		}
	}
	if paid := h.last(isPaid); paid != nil {
		return c.replay(h, paid)
	}
	if h.last(isCancelled) != nil {
		return nil, h.refuse(ErrCancelled)
	}
	if second := h.last(isDuplicate); second != nil {
		return c.replay(h, second) // a second refund, whose first has failed since
	}
	if hold := h.last(isHeld); hold != nil && c.wanted.kind != provider.Capture {
		return c.meetHold(ctx, h, hold)
	}
	if current := h.last(isOpen); current != nil {
		return c.follow(ctx, h, current)
	}
	if earlier := c.barredBy(h); earlier != nil {
		return nil, earlier.err()
	}
	// A failure that may not be the last word is read once more before another key goes out.
	if a := h.last(func(a *attempt) bool { return a.state.failed() && a.Watched }); a != nil && a.readable() && !c.asked[a.number] {
		_, _, _ = c.aside(ctx, h, a, task{verb: look}) // if nothing is learnt, the failure stands
		return nil, errLookAgain
	}
	return c.start(ctx, h, slices.Clone(h), payonce.NewIntent())
}

// barredBy returns the failure, if any, that a redelivery of the caller's request must not repeat.
func (c *call) barredBy(h history) *attempt {
	earlier := h.last(func(a *attempt) bool {
		return c.same(a) && (a.state.failed() && !a.Retriable || a.state == reversed)
	})
	if earlier == nil || c.wanted.kind == provider.Capture {
		return nil
	}
	// The caller may name that failure or any later attempt: a late redelivery knows neither.
	if h.last(func(a *attempt) bool { return a.intent.Key() == c.again.Key() && a.number >= earlier.number }) != nil {
		return nil
	}
	return earlier
}

func (c *call) same(a *attempt) bool { return a.fingerprint == c.wanted.fingerprint }

// follow deals with the order's open attempt.
func (c *call) follow(ctx context.Context, h history, a *attempt) (any, error) {
	same, pending := c.same(a), a.state.oneOf(waiting, running)
	switch {
	case a.state == untracked:
		return nil, unsettled(a, a.err())
	case same && pending && a.provider != "":
		return c.attend(ctx, h, a, look)
	case a.leased() && (!same || a.provider == "" || a.state == refused || time.Since(c.started) < patience):
		return nil, wait(ctx, c.started, a)
	case a.state == refused:
		return c.passRefusal(ctx, h, a)
	case same && a.Futile:
		return c.attend(ctx, h, a, block)
	case same:
		return c.attend(ctx, h, a, send)
	case c.barredBy(h) != nil, a.kind == provider.Capture && c.wanted.kind != provider.Capture:
		// A late delivery of a failed request must not end its successor.
		return nil, unsettled(a, a.err())
	}
	if pending && c.wanted.ChoseID {
		if err := c.checkChoice(ctx, h); err != nil {
			return nil, h.refuse(err)
		}
	}
	h, f, err := c.ask(ctx, h, a, task{verb: end, successorFollows: true})
	return c.afterDisplacing(h, a, f, err)
}

// afterDisplacing goes on from trying to end an attempt that stood in the way.
func (c *call) afterDisplacing(h history, a *attempt, f finding, err error) (any, error) {
	switch {
	case errors.Is(err, errLookAgain):
		return nil, err
	case f.State == provider.Succeeded && f.about == a.number && a.terms == c.wanted.terms && (err != nil || isPaid(h.at(a.number))):
		return f.value, nil
	case err != nil:
		return nil, unsettled(a, unknown(a, err))
	case !h.at(a.number).state.open():
		return nil, errLookAgain
	case f.err == nil, errors.Is(f.err, errors.ErrUnsupported), f.State == provider.Absent, f.State == provider.Ready:
		return nil, unsettled(a, h.at(a.number).err())
	}
	return nil, unsettled(a, f.err)
}

// passRefusal deals with an attempt that has met only refusals. A proxy may
// have delivered it all the same, so a new key goes out only once it is dead.
// Until then its own key can, with this request or another.
func (c *call) passRefusal(ctx context.Context, stored history, a *attempt) (any, error) {
	h, f, err := c.aside(ctx, stored, a, task{verb: block, successorFollows: true})
	if err != nil || h.at(a.number).state != refused {
		if err == nil && h.at(a.number).state.open() {
			return nil, errLookAgain
		}
		return c.afterDisplacing(h, a, f, err)
	}
	a = h.at(a.number)
	if a.leased() {
		return nil, errLookAgain
	}
	if earlier := c.barredBy(h); earlier != nil {
		if f.letsRefusalStand(a) {
			return nil, earlier.err()
		}
		return c.afterDisplacing(h, a, f, nil)
	}
	if c.same(a) {
		return c.attend(ctx, h, a, send)
	}
	next := slices.Clone(h)
	oneRoute := a.via == c.wanted.via && a.provider == c.wanted.provider && a.kind == c.wanted.kind && !a.ChoseID && !c.wanted.ChoseID
	switch {
	case oneRoute && (a.provider == "" || a.provider == ownContract || f.State == provider.Absent || f.cannotBeAsked()):
		next.enter(next.at(a.number), replaced)
		return c.start(ctx, h, next, a.intent)
	case a.kind == provider.Capture && c.wanted.kind == provider.Capture && f.State == provider.Ready, // a hold is captured once
		// No API key was ever accepted for it, so there is no account to ask.
		a.credential == "" && a.failure.StatusCode == http.StatusUnauthorized && f.letsRefusalStand(a):
		next.letRefusalStand(next.at(a.number))
		return c.start(ctx, h, next, payonce.NewIntent())
	}
	return c.afterDisplacing(h, a, f, nil)
}

// letRefusalStand ends a refused attempt that the provider cannot be asked about.
func (h history) letRefusalStand(a *attempt) {
	a.Retriable, a.Watched = true, true
	h.enter(a, abandoned)
}

// meetHold answers a Pay or an Authorize for an order whose money is held.
func (c *call) meetHold(ctx context.Context, h history, hold *attempt) (any, error) {
	if !c.asked[hold.number] {
		_, _, _ = c.aside(ctx, h, hold, task{verb: look}) // it may have lapsed; if nothing is learnt, it stands
		return nil, errLookAgain
	}
	if c.wanted.kind != provider.Hold || hold.terms != c.wanted.terms {
		return nil, unsettled(hold, hold.err())
	}
	return c.stored(hold)
}

// start sends the caller's request as a new attempt, after those of h.
func (c *call) start(ctx context.Context, stored, h history, intent payonce.Intent) (any, error) {
	if err := c.checkOwnReferences(ctx, c.wanted.order); err != nil {
		return nil, err
	}
	r, err := c.findRoute(ctx, stored)
	a := c.wanted
	if err == nil {
		err = c.takeClaim(ctx, &a)
	}
	if err != nil {
		return nil, c.refuse(ctx, err)
	}
	if acc, ok := r.(*account); ok {
		c.introduce(ctx, acc)
	}
	a.state, a.intent = doubt, intent
	if previous := h.last(func(a *attempt) bool { return a.intent.Key() == intent.Key() }); previous != nil {
		// The key keeps what is known of it.
		previous.dueAt, a.Handle, a.state, a.credential = 0, previous.Handle, refused, previous.credential
	}
	h = h.with(a)
	saved, f, err := c.work(ctx, stored, h, len(h), task{route: r, verb: send, answers: c.gets})
	c.asked[len(h)] = err == nil
	return c.conclude(saved, h.at(len(h)), f, err)
}

// attend looks at or sends an open attempt that has the caller's own request.
func (c *call) attend(ctx context.Context, h history, a *attempt, v verb) (any, error) {
	saved, f, err := c.ask(ctx, h, a, task{verb: v, renews: !c.renewed})
	if err == nil {
		switch after := saved.at(a.number); {
		case v == look && after.state == doubt && !after.Unwanted:
			return nil, errLookAgain // the buyer has done their part
		case v == send && a.state == doubt && after.state == abandoned && f.invitesSuccessor() && !c.renewed:
			c.renewed = true
			return nil, errLookAgain
		}
	}
	return c.conclude(saved, a, f, err)
}

// conclude turns what was found about the caller's own attempt into the order's outcome.
func (c *call) conclude(h history, sent *attempt, f finding, err error) (any, error) {
	own := f.about == sent.number
	switch {
	case errors.Is(err, errLookAgain):
		return nil, err
	case err != nil && own && f.State == provider.Succeeded:
		return f.value, nil // true even though it could not be recorded
	case err != nil:
		// Another call may have settled this attempt and paid with the next.
		e := unknown(sent, err)
		e.MayHaveExecuted = f.err != nil && f.err.MayHaveExecuted
		return nil, e
	}
	a := h.at(sent.number)
	switch {
	case own && (a.state == succeeded && f.State == provider.Succeeded || a.state == held && f.State == provider.Held && f.err == nil):
		return f.value, nil
	case a.number < len(h), a.state.hasValue(), a.state == replaced, h.last(isPaid) != nil:
		return nil, errLookAgain
	case f.err == nil, a.state.failed() && !f.isVerdict() && f.State != provider.Refused, a.state == refused && f.State != provider.Refused,
		a.Futile && !f.Futile:
		return nil, a.err() // another call found out more
	case a.state != refused:
		f.err.Outcome = a.outcome()
	}
	return nil, f.err
}

// gets reports whether the caller will be given a's result.
func (c *call) gets(a *attempt) bool {
	if a.state.hasValue() {
		return a.terms == c.wanted.terms && (a.state == succeeded || a.state == held && c.wanted.kind == provider.Hold)
	}
	return c.same(a)
}

// ask carries out a task about a stored attempt, on that attempt's own route.
func (c *call) ask(ctx context.Context, h history, a *attempt, t task) (_ history, _ finding, err error) {
	c.asked[a.number] = true
	if t.route, err = c.routeOf(ctx, h, a); err != nil {
		return nil, finding{}, err
	}
	if !t.route.can(t.verb) {
		return h, examine(ctx, t.route, t.verb, h, a, false), nil
	}
	t.answers = c.gets
	return c.work(ctx, h, h, a.number, t)
}

// aside is ask for a question that must leave time for the request itself.
func (c *call) aside(ctx context.Context, h history, a *attempt, t task) (history, finding, error) {
	t.limit = sideLimit
	return c.ask(ctx, h, a, t)
}

// wait gives the call that is working on a some more time.
func wait(ctx context.Context, since time.Time, a *attempt) error {
	waited := time.Since(since)
	if waited > maxWait {
		return unknown(a, fmt.Errorf("%w: another call is still working on it", ErrUnsettled))
	}
	if err := sleep(ctx, min(2*time.Millisecond+waited/4, 250*time.Millisecond)); err != nil {
		return unknown(a, fmt.Errorf("%w: waiting for another call: %w", ErrUnsettled, err))
	}
	return errLookAgain
}

// replay answers for an order that is paid.
func (c *call) replay(h history, paid *attempt) (any, error) {
	agreed := paid
	if hold := h.last(func(a *attempt) bool { return a.state == captured }); hold != nil && c.wanted.kind == provider.Hold {
		agreed = hold
	}
	if agreed.terms != c.wanted.terms {
		return nil, h.refuse(fmt.Errorf("this call asks for %s", c.wanted.terms))
	}
	return c.stored(paid)
}

func (c *call) stored(a *attempt) (any, error) {
	result, err := c.decodeValue(a)
	if err != nil {
		return nil, history{*a}.refuse(err)
	}
	c.replayed = true
	return result, nil
}
