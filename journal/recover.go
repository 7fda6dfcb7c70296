package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/payonce/payonce"
)

// Entry is one attempt of one order.
type Entry struct {
	Operation string // Payments, Refunds, or the name of a registered operation
	Reference string
	Terms     string         // what the order is for, as in "50000 KRW"
	Intent    payonce.Intent // its key, and when it was first sent
	Outcome   payonce.Outcome

	// Result is set if the outcome is Succeeded: a *payonce.Payment, a
	// *payonce.Refund, or the Result of a registered operation.
	Result any
	// Err is set otherwise: a *payonce.Error with what the server said.
	Err error
}

func (a attempt) entry() Entry {
	e := Entry{Operation: a.operation, Reference: a.reference, Terms: a.terms, Intent: a.intent, Outcome: outcomes[a.state]}
	if a.state != succeeded {
		e.Err = a.err()
	}
	return e
}

// Recovery tells [Journal.Recover] what to do. Its functions are called from
// several goroutines at once.
type Recovery struct {
	// Report receives each settled entry, so that the order can be shipped or
	// cancelled. It is required. Until it returns nil, later runs report the
	// entry again, so it must be safe to repeat.
	Report func(context.Context, Entry) error

	// Finish chooses what happens to an entry in doubt. True sends its request
	// again, which may start the charge. False abandons it, unless it has
	// charged already. Nil finishes entries for their first five minutes.
	Finish func(context.Context, Entry) bool

	// Concurrency is how many entries are worked on at once. Zero means 8, but
	// 1 on SQLite, where Report's own writes would find the database locked.
	Concurrency int
}

func finishRecent(_ context.Context, e Entry) bool {
	return time.Since(e.Intent.CreatedAt()) < 5*time.Minute
}

// Recover makes one pass over the attempts that crashes and Unknown outcomes
// have left open, settles those it can and reports them. Run it every minute or
// so, on any number of replicas. It leaves alone calls that are still running,
// and operations that this journal does not have. A failure is not reported once
// the order has a newer attempt.
//
// An attempt that stays in doubt is no error: [Journal.Unsettled] lists it.
// Errors come from the database, the context and Report; the pass goes on after
// them and returns the first.
func (j *Journal) Recover(ctx context.Context, r Recovery) error {
	if r.Report == nil {
		return errors.New("journal: Recovery.Report is required")
	}
	if r.Concurrency < 0 {
		return errors.New("journal: Recovery.Concurrency is negative")
	}
	if r.Concurrency == 0 && j.store.dialect == SQLite {
		r.Concurrency = 1
	}
	if r.Finish == nil {
		r.Finish = finishRecent
	}
	leftovers, err := j.store.leftovers(ctx)
	if err != nil {
		return fmt.Errorf("journal: %w", err)
	}
	var (
		workers sync.WaitGroup
		first   sync.Once
		slots   = make(chan struct{}, cmp.Or(r.Concurrency, 8))
	)
	for _, l := range leftovers {
		if ctx.Err() != nil {
			break
		}
		slots <- struct{}{}
		workers.Go(func() {
			defer func() { <-slots }()
			if failed := j.recoverOne(ctx, l, r); failed != nil && !errors.Is(failed, errLookAgain) {
				first.Do(func() { err = fmt.Errorf("journal: recovering %s %q: %w", l.operation, l.reference, failed) })
			}
		})
	}
	workers.Wait()
	return cmp.Or(err, ctx.Err())
}

func (j *Journal) recoverOne(ctx context.Context, l leftover, r Recovery) error {
	op, ok := j.operation(l.operation)
	if !ok {
		return nil
	}
	a, idle, err := j.reread(ctx, l.order, l.number)
	if !idle || a.state == untracked {
		return err
	}
	if a.state != open {
		if err := j.claim(ctx, &a); err != nil {
			return err
		}
		return j.report(ctx, op, a, r)
	}
	t := task{step: op.resolve}
	if r.Finish(ctx, a.entry()) {
		// The client and the transport refuse to send a key that is too old.
		t = task{step: op.send, sends: true}
	}
	if t.step == nil {
		return nil
	}
	f, err := j.work(ctx, a, t)
	if err != nil || f.recorded.inDoubt() {
		return err
	}
	return j.report(ctx, op, f.recorded, r)
}

// reread returns an attempt, and whether it is pending with no call at work on it.
func (j *Journal) reread(ctx context.Context, o order, number int) (a attempt, idle bool, err error) {
	h, err := j.store.history(ctx, o)
	a, _ = h.numbered(number)
	return a, a.pending && !a.leased(), err
}

// report passes on the result of a settled attempt whose lease is ours, and
// only afterwards notes that it did.
func (j *Journal) report(ctx context.Context, op *operation, a attempt, r Recovery) error {
	h, err := j.store.history(ctx, a.order)
	if err != nil {
		return err
	}
	entry := a.entry()
	_, superseded := h.last(func(other attempt) bool {
		return other.state == succeeded || other.number > a.number && other.state != unsent
	})
	if a.state == succeeded {
		entry.Result, err = op.decode(a.result)
	}
	if err == nil && (a.state == succeeded || !superseded) {
		j.holding(ctx, a, func() { err = r.Report(ctx, entry) })
	}
	a.pending, a.leaseUntil = err != nil, 0
	_, saveErr := j.store.save(context.WithoutCancel(ctx), &a)
	return cmp.Or(err, saveErr)
}

// Unsettled lists the attempts in doubt that no call is working on, newest
// first. Those that outlast [Journal.Recover] need a person: find the intent's
// key in the provider's records, then call [Journal.Settle].
func (j *Journal) Unsettled(ctx context.Context) ([]Entry, error) {
	leftovers, err := j.store.leftovers(ctx)
	if err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	var entries []Entry
	for _, l := range leftovers {
		a, idle, err := j.reread(ctx, l.order, l.number)
		if err != nil {
			return nil, fmt.Errorf("journal: %w", err)
		}
		if idle && a.inDoubt() {
			entries = append(entries, a.entry())
		}
	}
	return entries, nil
}

// Settle records what a person has found out about an entry from
// [Journal.Unsettled]. The result is what [Entry.Result] would hold: required
// for Succeeded, and otherwise nil. The next [Journal.Recover] reports it.
//
// The journal takes the outcome on trust: calling a charged attempt NotExecuted
// lets the order be charged again. Settle fails if a call is working on the
// entry, or has settled it meanwhile.
func (j *Journal) Settle(ctx context.Context, entry Entry, outcome payonce.Outcome, result any) error {
	if err := j.settle(ctx, entry, outcome, result); err != nil {
		return fmt.Errorf("journal: settling %s %q: %w", entry.Operation, entry.Reference, err)
	}
	return nil
}

func (j *Journal) settle(ctx context.Context, entry Entry, outcome payonce.Outcome, result any) error {
	verdict, ok := verdicts[outcome]
	if !ok {
		return errors.New("the outcome must be Succeeded, Declined or NotExecuted")
	}
	if (verdict == succeeded) != (result != nil) {
		return errors.New("a result goes with Succeeded, and with no other outcome")
	}
	op, ok := j.operation(entry.Operation)
	if !ok {
		return errors.New("this journal does not have that operation")
	}
	h, err := j.store.history(ctx, order{entry.Operation, entry.Reference})
	if err != nil {
		return err
	}
	a, ok := h.last(func(a attempt) bool { return a.intent.Key() == entry.Intent.Key() })
	switch {
	case !ok:
		return errors.New("no attempt has that intent")
	case !a.inDoubt():
		return fmt.Errorf("it is already settled: %v", outcomes[a.state])
	case a.leased():
		return errors.New("a call is working on it")
	}
	a.state, a.result = verdict, encodeFailure(&payonce.Error{Message: "settled by hand"})
	if verdict == succeeded {
		encoded, err := json.Marshal(result)
		if err := cmp.Or(op.accept(a, result), err); err != nil {
			return err
		}
		a.result = string(encoded)
	}
	saved, err := j.store.save(ctx, &a)
	if err == nil && !saved {
		return errors.New("a call is working on it")
	}
	return err
}
