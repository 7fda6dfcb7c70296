package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

const (
	// askers is how many attempts of one queue the provider is asked about at once.
	askers = 64
	// tellers is how many orders' results are passed on at once.
	tellers = 8
	// pollInterval is how soon Run notices what other replicas have left.
	pollInterval = 15 * time.Second
	// grace is how long a due attempt that this replica cannot ask about is left for others.
	grace = time.Minute
	// freshFor is how long after it falls due an attempt can use the workers that the backlog cannot.
	freshFor = time.Minute
)

// Run settles whatever is open until ctx ends, and then returns ctx's error. It
// needs [OnSettled], serves every [Journal.Via] and [Register] of the journal,
// and is safe on any number of replicas. Other errors go to the logger.
//
// It looks at each open attempt on a schedule that backs off. It finishes a
// payment in doubt for 5 minutes and then abandons it, finishes a refund or a capture
// unless it is refused, and cancels a challenge that has outlived [WithChallengeTimeout].
// Holds, refunds and attempts closed after a 500 are read again a few times
// within 31 days. Its requests are [payonce.Bulk].
func (j *Journal) Run(ctx context.Context) error {
	if j.hook == nil {
		return errors.New("journal: Run needs the option OnSettled; without it, use Recover")
	}
	ctx = payonce.Bulk(ctx)
	fresh, backlog := j.toAsk(Recovery{}).split(j.freshAlarm)
	var lanes sync.WaitGroup
	for _, q := range []queue{j.toTell(Recovery{}), fresh, backlog} {
		lanes.Go(func() { j.serve(ctx, q) })
	}
	lanes.Wait()
	return ctx.Err()
}

// Recovery tells [Journal.Recover] what to do. Its functions are called from
// several goroutines at once.
type Recovery struct {
	// Report receives each settled entry that no call has returned, so that the
	// order can be shipped or cancelled. It is required unless the journal has
	// [OnSettled]. Until it returns nil, later runs report the entry again, so it
	// must be safe to repeat.
	Report func(context.Context, Entry) error

	// Finish chooses what happens to an entry in doubt. True sends its request
	// again, which may start the charge. False abandons it, unless it has
	// charged already. Nil does as [Journal.Run].
	Finish func(context.Context, Entry) bool

	// Concurrency is how many entries are worked on at once. With Report, zero
	// means 8, but 1 on SQLite, where Report's own writes would find the database
	// locked. Without it, zero means 64.
	Concurrency int
}

// Recover is one pass of [Journal.Run] over what is due, for a program that has
// a scheduler of its own. Run it every minute or so, on any number of replicas.
// It leaves alone calls that are still running, and operations that this journal
// does not have. A failure is not reported once the order has a newer attempt.
//
// An attempt that stays in doubt is no error: [Journal.Unsettled] lists it.
// Errors come from the database, the context, Report and OnSettled; the pass
// goes on after them and returns the first.
func (j *Journal) Recover(ctx context.Context, r Recovery) error {
	switch {
	case r.Report == nil && j.hook == nil:
		return errors.New("journal: Recovery.Report is required without OnSettled")
	case r.Concurrency < 0:
		return errors.New("journal: Recovery.Concurrency is negative")
	case r.Concurrency == 0 && r.Report != nil && j.store.dialect == SQLite:
		r.Concurrency = 1
	case r.Concurrency == 0 && r.Report != nil:
		r.Concurrency = tellers
	}
	var first error
	var once sync.Once
	fail := func(err error) { once.Do(func() { first = fmt.Errorf("journal: %w", err) }) }
	if err := j.prepare(payonce.Bulk(ctx)); err != nil {
		fail(err)
	}
	for _, q := range []queue{j.toTell(r), j.toAsk(r)} {
		workers := newCrew(q.width)
		q.walk.to = now()
		j.pass(ctx, q, workers, math.MaxInt64, fail)
		workers.running.Wait()
	}
	return cmp.Or(ctx.Err(), first)
}

// queue is one kind of background work, with workers of its own. It goes newest first.
type queue struct {
	walk walk
	// reach, if set, leaves out what has been due for longer.
	reach time.Duration
	width int
	alarm *alarm
	// prepare, if set, runs before each of Run's passes.
	prepare func(context.Context) error
	takes   func(*attempt) bool
	do      func(context.Context, *attempt) error
}

// toTell returns the queue of results that the shop has yet to hear of.
func (b *books) toTell(r Recovery) queue {
	return queue{
		walk:  walk{anyOf: b.untold(b.hook != nil), column: "tell_at", timeOf: func(a *attempt) int64 { return a.tellAt }, newestFirst: true},
		width: cmp.Or(r.Concurrency, tellers), alarm: b.tellAlarm,
		takes: func(a *attempt) bool { return a.builtIn() || b.operation(a.operation) != nil },
		do:    func(ctx context.Context, a *attempt) error { return b.deliver(ctx, a.order, r.Report) },
	}
}

// toAsk returns the queue of attempts to ask the provider about.
func (b *books) toAsk(r Recovery) queue {
	return queue{
		walk:  walk{anyOf: []condition{where("due_at > 0")}, column: "due_at", timeOf: func(a *attempt) int64 { return a.dueAt }, newestFirst: true},
		width: cmp.Or(r.Concurrency, askers), alarm: b.dueAlarm, prepare: b.prepare,
		takes: func(a *attempt) bool { return b.hasRoute(a) || now() >= after(a.dueAt, grace) },
		do:    func(ctx context.Context, a *attempt) error { return b.attend(ctx, a.order, a.number, r) },
	}
}

// split gives first checks and news their own workers, so that they never wait
// behind attempts that have been tried in vain.
func (q queue) split(freshAlarm *alarm) (fresh, backlog queue) {
	isFresh := func(a *attempt) bool { return (a.Checks == 0 || a.Hinted) && now() < after(a.dueAt, freshFor) }
	fresh, backlog = q, q
	fresh.reach, fresh.alarm, fresh.prepare = freshFor, freshAlarm, nil
	fresh.takes = func(a *attempt) bool { return isFresh(a) && q.takes(a) }
	backlog.takes = func(a *attempt) bool { return !isFresh(a) && q.takes(a) }
	return fresh, backlog
}

// prepare takes in what replicas of the first release have written, and notes the accounts.
func (b *books) prepare(ctx context.Context) error {
	for _, acc := range b.accounts.Range {
		b.introduce(ctx, acc.(*account))
	}
	return b.store.adopt(ctx)
}

// serve works on a queue until ctx ends.
func (b *books) serve(ctx context.Context, q queue) {
	workers := newCrew(q.width)
	defer workers.running.Wait()
	workers.missed = q.alarm
	fail := func(err error) {
		if ctx.Err() == nil {
			b.log.WarnContext(ctx, "payonce journal: background work failed", "error", err)
			_ = sleep(ctx, time.Second) // a database that is down must not be hammered
		}
	}
	for ctx.Err() == nil {
		q.alarm.at.Store(math.MaxInt64)
		if q.prepare != nil {
			if err := q.prepare(ctx); err != nil {
				fail(err)
			}
		}
		// A long pass starts over, so that what has become due meanwhile goes first.
		if q.walk.to = now(); q.reach > 0 {
			q.walk.from = after(q.walk.to, -q.reach)
		}
		if !b.pass(ctx, q, workers, after(now(), time.Second), fail) {
			continue
		}
		ahead := q.walk
		ahead.from, ahead.to = q.walk.to+1, after(now(), pollInterval)
		next, err := b.store.earliest(ctx, ahead)
		if err != nil {
			fail(err)
		}
		q.alarm.sleepUntil(ctx, cmp.Or(next, ahead.to))
	}
}

// pass hands what is due to the workers. It reports whether it came to the end before the deadline.
func (b *books) pass(ctx context.Context, q queue, workers *crew, deadline int64, fail func(error)) bool {
	for a, err := range b.store.walk(ctx, q.walk) {
		if err != nil {
			fail(err)
			return false
		}
		if !q.takes(&a) {
			continue
		}
		workers.start(ctx, a.order, a.number, func() {
			if err := q.do(ctx, &a); err != nil && !errors.Is(err, errLookAgain) {
				fail(fmt.Errorf("recovering %s %q: %w", a.operation, a.reference, err))
			}
		})
		if ctx.Err() != nil || now() >= deadline {
			return false
		}
	}
	return true
}

// attend does what is due for an attempt, and for a successor that is due at once.
func (b *books) attend(ctx context.Context, o order, number int, r Recovery) error {
	h, err := b.store.history(ctx, o)
	if err != nil || number > len(h) || h.at(number).dueAt == 0 || h.at(number).dueAt > now() {
		return err
	}
	h, err = b.check(ctx, h, h.at(number), r)
	if err == nil && len(h) == number+1 && h.at(number+1).state == doubt && h.at(number+1).dueAt <= now() {
		h, err = b.check(ctx, h, h.at(number+1), r)
	}
	if err == nil && r.Report != nil && h.last(hasUntold) != nil {
		err = b.deliver(ctx, o, r.Report)
	}
	return err
}

// check asks the provider what the plan for a calls for.
func (b *books) check(ctx context.Context, h history, a *attempt, r Recovery) (history, error) {
	if a.leased() || !a.readable() {
		return b.putOff(ctx, h, a, "")
	}
	bulk := payonce.Bulk(ctx)
	route, err := b.routeOf(bulk, h, a)
	if err != nil {
		return b.putOff(ctx, h, a, err.Error())
	}
	finish := a.finishes(now())
	if r.Finish != nil && a.state == doubt && !a.Unwanted {
		e, _ := b.entry(*a) // it has no result to read
		finish = r.Finish(ctx, e)
	}
	t := task{route: route, verb: b.plan(a, now(), finish), background: true, untold: r.Report != nil}
	// A refund that met one answer under two keys would meet it under a third.
	t.renews = t.verb == send || a.Futile && finish && !h.repeatsAnswer(a)
	if t.verb == end && a.state == waiting && !a.Unwanted && route.can(look) {
		// Since the last read the buyer may have started a debit, or been given a later date.
		seen, f, err := b.work(bulk, h, h, a.number, task{route: route, verb: look, background: true, untold: t.untold})
		if err != nil || f.State == provider.Unsure || b.plan(seen.at(a.number), now(), false) != end {
			return seen, err
		}
		h = seen
	}
	if !route.can(t.verb) {
		return b.putOff(ctx, h, a, "the operation has no Resolve")
	}
	h, f, err := b.work(bulk, h, h, a.number, t)
	if err != nil {
		return nil, err
	}
	if a = h.at(a.number); t.verb != send || !a.state.oneOf(doubt, running) || a.leased() || !route.can(block) || a.kind == provider.Capture {
		return h, nil
	}
	// These are past what a resend can do.
	switch {
	case f.State == provider.Unsure && (f.err.StatusCode == http.StatusInternalServerError || errors.Is(f.err, payonce.ErrKeyExpired)):
		t.renews = a.kind == provider.Refund
	case f.State == provider.Absent && f.unsent && now() >= a.absentAt(): // as with the refund of an unknown payment
		t.renews = false
	default:
		return h, nil
	}
	t.verb = block
	h, _, err = b.work(bulk, h, h, a.number, t)
	return h, err
}

// putOff schedules an attempt that cannot be asked about now, for this reason if it is a lasting one.
func (b *books) putOff(ctx context.Context, stored history, a *attempt, reason string) (history, error) {
	if reason != "" && a.Stuck == "" {
		b.log.WarnContext(ctx, "payonce journal: an attempt cannot be followed", a.logAttr(), "reason", reason)
	}
	h := slices.Clone(stored)
	a = h.at(a.number)
	if reason != "" {
		a.Checks, a.Hinted, a.Stuck = a.Checks+1, false, clip(reason, 1024)
	}
	b.schedule(a, false)
	return b.save(ctx, stored, h, nil)
}

// repeatsAnswer reports whether the attempt before a was refused with the same code.
func (h history) repeatsAnswer(a *attempt) bool {
	return a.number > 1 && h.at(a.number-1).Futile && h.at(a.number-1).failure.Code == a.failure.Code
}
