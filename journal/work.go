package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
)

// task is a call to the server about one attempt.
type task struct {
	step  step
	sends bool // it can move money
	// told lists the results that go to the merchant, so that Recover need not report them.
	told []state
}

// finding is what a task learnt.
type finding struct {
	state    state          // by this task alone: open if it learnt nothing
	value    any            // if it succeeded
	err      *payonce.Error // otherwise
	harmless bool           // it surely executed nothing

	recorded attempt // the row afterwards
}

// work claims a, carries out the task and records the finding. It returns
// errLookAgain if another call claimed or settled a first.
func (j *Journal) work(ctx context.Context, a attempt, t task) (finding, error) {
	shared := a.leased()
	if t.sends {
		a.sends++
	}
	if err := j.claim(ctx, &a); err != nil {
		return finding{}, err
	}
	var f finding
	j.holding(ctx, a, func() {
		value, err := t.step(ctx, a)
		f = interpret(a.intent, value, err)
	})

	// What was learnt is worth keeping even if the caller has gone.
	ctx = context.WithoutCancel(ctx)
	for {
		if err := j.apply(&a, t, f, shared); err != nil {
			return f, err
		}
		if saved, err := j.store.save(ctx, &a); saved || err != nil {
			f.recorded = a
			return f, err
		}
		h, err := j.store.history(ctx, a.order)
		if err != nil {
			return f, err
		}
		// Money that moved is recorded even over a failure, which only a server
		// that breaks its word or a mistake made by hand can have put there.
		latest, _ := h.numbered(a.number)
		writable := latest.state == open || f.state == succeeded && latest.state != succeeded
		if !writable || latest.intent.Key() != a.intent.Key() {
			return f, errLookAgain
		}
		a, shared = latest, true
	}
}

// apply changes a by what a task found. If the lease is shared with another
// call, it is left to run out.
func (j *Journal) apply(a *attempt, t task, f finding, shared bool) error {
	a.state = f.state
	if f.state == succeeded {
		encoded, err := json.Marshal(f.value)
		if err != nil {
			return fmt.Errorf("the result cannot be stored as JSON: %w", err)
		}
		a.result = string(encoded)
	} else if f.state != open || f.err.MayHaveExecuted || f.err.PaymentID != "" || a.result == "" {
		// A fruitless follow-up must not hide the reply that raised the doubt.
		a.result = encodeFailure(f.err)
	}
	if t.sends && f.harmless {
		if a.sends--; a.sends == 0 {
			a.state = unsent
		}
	}
	a.pending = !slices.Contains(t.told, a.state)
	a.leaseUntil = 0
	// A result that is still to be reported stays with whoever found it.
	if a.pending && (shared || !a.inDoubt()) {
		a.leaseUntil = j.leaseEnd()
	}
	return nil
}

// interpret believes an error only about the intent that it names.
func interpret(intent payonce.Intent, value any, err error) finding {
	if err == nil {
		return finding{state: succeeded, value: value}
	}
	doubt := &payonce.Error{Intent: intent, Err: err, MayHaveExecuted: true}
	e, _ := errors.AsType[*payonce.Error](err)
	switch {
	case errors.Is(err, payonce.ErrUntracked):
		return finding{state: untracked, err: doubt}
	case e == nil || e.Intent.IsZero() || e.Outcome == payonce.Succeeded:
		return finding{state: open, err: doubt}
	case e.Intent.Key() != intent.Key():
		doubt.Err = fmt.Errorf("%w: it used another intent than the journal's: %w", payonce.ErrUntracked, err)
		return finding{state: untracked, err: doubt}
	}
	own := *e
	if err != error(e) { //nolint:errorlint // keeps what the merchant wrapped around it
		own.Err = err
	}
	if verdict, ok := verdicts[e.Outcome]; ok {
		return finding{state: verdict, err: &own}
	}
	// A reused key has executed something, whoever sent it.
	return finding{state: open, err: &own, harmless: !e.MayHaveExecuted && !errors.Is(e, payonce.ErrKeyReused)}
}

func (j *Journal) leaseEnd() int64 { return time.Now().Add(j.lease).UnixMilli() }

// claim saves a under a new lease, or returns errLookAgain if the row has
// changed since it was read.
func (j *Journal) claim(ctx context.Context, a *attempt) error {
	a.leaseUntil = j.leaseEnd()
	saved, err := j.store.save(ctx, a)
	if err == nil && !saved {
		return errLookAgain
	}
	return err
}

// holding renews the lease on a for as long as f runs.
func (j *Journal) holding(ctx context.Context, a attempt, f func()) {
	// An SDK may ignore a cancelled context and run on.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Add(1)
	// The goroutine starts only for a slow call.
	timer := time.AfterFunc(j.lease/3, func() {
		defer renewing.Done()
		for ended := ctx.Err(); ended == nil; ended = sleep(ctx, j.lease/3) {
			_ = j.store.renew(ctx, a, j.leaseEnd()) // a lost lease costs no safety
		}
	})
	defer func() {
		stop()
		if !timer.Stop() {
			renewing.Wait()
		}
	}()
	f()
}
