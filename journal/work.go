package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// task is one talk with the provider about one attempt.
type task struct {
	route route
	verb  verb
	// limit, if set, bounds the talk more tightly than maxAsk.
	limit time.Duration
	// background is set if it counts as a round of the attempt's backoff.
	background bool
	// prompted is set for a look that a webhook or an operator asked for.
	prompted bool
	// answers reports whether the caller will be given a's state, so that Recover need not report it.
	answers func(a *attempt) bool
	// successorFollows keeps a failure from the shop for now, since a newer attempt is about to outdate it.
	successorFollows bool
	// renews says that the request goes on under a new key if its own ends through nobody's wish.
	renews bool
	// untold leaves all results for a later step to tell.
	untold bool
}

// claims reports whether the task takes the attempt's lease. A caller's look disturbs nobody.
func (t task) claims() bool { return t.verb != look || t.background || t.prompted }

// maxSuccessors bounds the attempts that Run adds to an order by itself.
const maxSuccessors = 16

// work claims an attempt, carries out the task and records the finding. stored
// is the order as it was read, and h the same with any attempt to be added. It
// returns the order as it then is, or errLookAgain if it had changed before the claim.
func (b *books) work(ctx context.Context, stored, h history, number int, t task) (history, finding, error) {
	h = slices.Clone(h)
	a := h.at(number)
	before := *a
	clean := t.verb == send && (a.revision == 0 || a.state == refused)
	if t.claims() {
		b.claim(a, t, clean)
	}
	h.dropStaleFailures()
	h, err := b.store.save(ctx, stored, h, nil)
	if err != nil {
		return nil, finding{}, err
	}
	claimed := *h.at(number)

	var f finding
	ask := func() {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(t.limit, maxAsk))
		defer cancel()
		f = examine(ctx, t.route, t.verb, h, &claimed, clean)
	}
	if t.claims() {
		b.holding(ctx, func(ctx context.Context) error { return b.store.renew(ctx, &claimed, b.leaseEnd()) }, ask)
	} else {
		ask()
	}

	// What was learnt is worth keeping even if the caller has gone.
	ctx = context.WithoutCancel(ctx)
	t.successorFollows = t.successorFollows || t.renews && before.state == doubt && f.invitesSuccessor()
	tell := !t.untold && (!t.successorFollows || f.value != nil || claimed.state == held)
	h, err = b.change(ctx, claimed.order, h, tell, func(h *history) error {
		return b.learn(h, &before, &claimed, t, f)
	})
	if acc, ok := t.route.(*account); ok && err == nil && f.State == provider.Succeeded {
		b.noteWitness(ctx, acc, h.at(f.about))
	}
	return h, f, err
}

// claim changes a as it must be committed before the provider is asked.
func (b *books) claim(a *attempt, t task, clean bool) {
	if a.state == doubt && a.leaseUntil > 0 && !a.leased() {
		a.sentAt = max(a.sentAt, a.leaseUntil) // a call that crashed may have sent until then
	}
	a.leaseUntil, a.dueAt, a.Hinted = b.leaseEnd(), b.leaseEnd(), false
	if t.verb == void && a.state.open() {
		a.Unwanted = true
	}
	if t.verb != send {
		return
	}
	a.sentAt = max(now(), a.sentAt+1)
	a.Unwanted = a.Unwanted && t.background
	if clean {
		t.route.stamp(a)
		a.state, a.changedAt, a.reported, a.Checks = doubt, now(), false, 0
		if a.provider == "" || a.provider == ownContract {
			// There the intent's time tells only how long the key is kept, which starts now.
			a.intent, _ = payonce.IntentFromKey(a.intent.Key(), time.Now())
		}
	}
}

// learn changes an order by what a task found. before and claimed are the
// attempt on either side of the claim; others may have written since.
func (b *books) learn(order *history, before, claimed *attempt, t task, f finding) error {
	h := *order
	a := h.at(claimed.number)
	if a.intent.Key() != claimed.intent.Key() {
		return errLookAgain // a replica of the first release has taken over the row
	}
	alone := a.sentAt == claimed.sentAt
	if f.inferred && !alone {
		f.State = provider.Unsure
	}
	if claimed.state.open() && a.state.failed() && (f.State == provider.Running || f.State == provider.Held) {
		f.State, a.Hinted = provider.Unsure, true // it may be older than the failure that another call has recorded
	}
	switch {
	case t.verb != send || !a.state.open():
	case f.unsent && alone && before.revision > 0 && !before.leased():
		a.sentAt = max(before.sentAt, before.leaseUntil) // the wait for a late request does not start over
	default:
		a.sentAt = max(now(), a.sentAt+1)
	}
	switch {
	case t.background:
		a.Checks++
	case t.prompted && f.State == provider.Unsure:
		a.Checks = 0 // the news is still unread
	}
	switch {
	case f.State == provider.Refused:
		refusal(a, before, &f)
	case a.credential == "" && a.state == doubt && f.StatusCode != http.StatusUnauthorized:
		t.route.stamp(a) // a row of the first release belongs to the first account that follows it
	}
	if f.about != a.number && a.state.open() {
		h.enter(a, replaced)
	}
	subject := h.at(f.about)
	from := subject.state
	if err := h.record(subject, f); err != nil {
		return err
	}

	switch entered := subject.state != from; {
	case entered && subject.state == abandoned:
		subject.Retriable = from == refused || f.Retriable && (t.verb == send || f.unclaimed)
	case entered && from.failed():
		subject.Hinted = subject.state != succeeded || subject.kind == provider.Refund // the reply may be older than the failure
	case f.Futile && subject.state == doubt && subject.kind == provider.Refund:
		subject.Futile, subject.failure = true, failureOf(f.err)
		subject.Watched = subject.Watched || f.StatusCode == http.StatusInternalServerError
	case f.State == provider.Failed && subject.state == doubt:
		subject.Unwanted = true // it could not be blocked, and sending it again would only fail again
	}
	if t.answers != nil && subject.state != from && t.answers(subject) {
		subject.reported = subject.state.isResult() || subject.state == refused && f.err.Outcome == payonce.NotExecuted
	}
	if t.successorFollows && subject.state != from && subject.state.failed() {
		subject.tellAt = b.leaseEnd()
	}
	if t.claims() && (alone && !before.leased() || !a.state.open()) {
		a.leaseUntil = 0
	}
	if t.claims() || subject.state != from {
		b.schedule(a, f.State != provider.Unsure)
		b.schedule(subject, f.State != provider.Unsure)
	}
	// A caller makes the successor itself.
	if t.background && t.renews && from == doubt && subject.state == abandoned && (f.invitesSuccessor() || t.verb == block) &&
		subject.number == len(h) && len(h) < maxSuccessors && h.last(isPaid) == nil {
		successor := subject.successor()
		if len(h) > 1 {
			successor.dueAt = backoff(time.Second, time.Hour, len(h))
		}
		*order = h.with(successor)
	}
	return nil
}

// refusal adjusts a send's finding that it met only refusals.
func refusal(a, before *attempt, f *finding) {
	first := before.revision == 0 && before.state != refused
	switch {
	case f.err.Outcome == payonce.Unknown && (a.kind == provider.Refund || a.kind == provider.Capture):
		f.State = provider.Unsure // the caller expects it to be finished
	case first && f.unsent:
		f.State, f.Retriable, f.unclaimed = provider.Dead, true, a.ChoseID
	case f.StatusCode == http.StatusUnauthorized && (first || before.credential == ""):
		a.credential, a.account = "", ""
	}
}

// invitesSuccessor reports whether the same request may well succeed under a new key.
func (f *finding) invitesSuccessor() bool {
	return f.State == provider.Dead && f.Retriable && !f.unclaimed && f.StatusCode/100 != 4
}

// successor returns a's request as a new attempt, which is due at once.
func (a *attempt) successor() attempt {
	next := attempt{order: a.order, state: doubt, kind: a.kind, intent: payonce.NewIntent(),
		terms: a.terms, fingerprint: a.fingerprint, request: a.request, amount: a.amount, currency: a.currency,
		via: a.via, provider: a.provider, account: a.account, credential: a.credential,
		sentAt: now(), dueAt: now(), detail: detail{ChoseID: a.ChoseID}}
	if a.ChoseID || a.kind == provider.Refund || a.kind == provider.Capture { // the request itself names the payment
		next.paymentID = a.paymentID
	}
	return next
}

// record applies a finding to a, which is one of h.
func (h history) record(a *attempt, f finding) error {
	if a.state.failed() && h.belongsToLater(a, f) {
		return nil
	}
	if payment, ok := f.value.(*payonce.Payment); ok && f.State == provider.Mismatch && a.state.open() {
		// The wrong amount was taken. No caller's terms may match it, or the order would be shipped.
		a.terms = paymentTerms(payment.Amount, payment.Currency) + " in place of " + a.terms
		a.amount, a.currency, a.value, a.failure = payment.Amount, clip(payment.Currency, 3), encode(payment), failure{}
		h.enter(a, duplicate)
		return nil
	}
	to := h.next(a, f.State)
	if f.untracked && a.state.open() {
		to = untracked
	}
	if !a.state.open() && (to == a.state || to == succeeded && h.recordedBeside(a)) {
		return nil
	}
	if f.State != provider.Mismatch {
		a.Handle = cmp.Or(f.Handle, a.Handle)
		a.paymentID, a.refundID = cmp.Or(storableID(f.PaymentID), a.paymentID), cmp.Or(storableID(f.RefundID), a.refundID)
	}
	if f.Action != nil && !f.Action.Due.IsZero() {
		a.ActBy = f.Action.Due.UnixMilli()
	}
	if f.unclaimed {
		a.claim, a.paymentID = "", ""
	}
	// Our own contract's resolve has the last word even after a 500.
	a.Watched = a.Watched || f.ServerFailed && a.provider != ownContract
	a.Stuck = ""
	switch {
	case f.State == provider.Succeeded || f.State == provider.Held:
		encoded, err := json.Marshal(f.value)
		if err != nil {
			return fmt.Errorf("the result cannot be stored as JSON: %w", err)
		}
		a.value, a.failure = string(encoded), failure{}
		a.noteIDs(f.value)
	case (a.state == refused || a.Futile) && to == abandoned:
		// The refusal says more than the block that followed it.
	case to != a.state, f.State.Pending(), f.State == provider.Mismatch, a.failure == failure{},
		a.state == doubt && f.err.MayHaveExecuted:
		// A fruitless follow-up must not hide the reply that raised the doubt.
		a.failure = failureOf(f.err)
	}
	if to != a.state {
		h.enter(a, to)
	}
	return nil
}

// belongsToLater reports whether what a read of a found is the work of a later
// attempt, which records it. Attempts can share a payment: two captures of one
// hold, two tries of one PayPal order, and all of an order's at PortOne.
func (h history) belongsToLater(a *attempt, f finding) bool {
	return h[a.number:].last(func(later *attempt) bool {
		shared := f.Shared && later.provider == a.provider && later.terms == a.terms ||
			(a.ChoseID || a.kind == provider.Capture) && later.fingerprint == a.fingerprint
		return shared && (later.state.open() || later.state.hasValue())
	}) != nil
}

// noteIDs copies what can be searched for from a payment or a refund.
func (a *attempt) noteIDs(value any) {
	switch v := value.(type) {
	case *payonce.Payment:
		if v != nil {
			a.paymentID = storableID(v.ID)
			if a.kind == provider.Hold && v.Amount > 0 && v.Amount < a.amount { // a part of it was captured elsewhere
				a.amount, a.terms = v.Amount, paymentTerms(v.Amount, a.currency)
			}
		}
	case *payonce.Refund:
		if v != nil {
			a.paymentID, a.refundID = cmp.Or(a.paymentID, storableID(v.PaymentID)), storableID(v.ID)
			a.currency = cmp.Or(a.currency, clip(v.Currency, 3))
		}
	}
}

// storableID returns "" for an id that the columns cannot hold.
func storableID(id string) string {
	if checkName("", id) != nil {
		return ""
	}
	return id
}

// change applies edit to an order and saves it, reading the order again for as
// long as others write to it first. stored is the order as last read, or nil.
// edit works on a copy, and may be called several times.
func (b *books) change(ctx context.Context, o order, stored history, tell bool, edit func(*history) error) (_ history, err error) {
	for range maxRounds {
		if stored == nil {
			if stored, err = b.store.history(ctx, o); err != nil {
				return nil, err
			}
		}
		next := slices.Clone(stored)
		if err := edit(&next); err != nil {
			return nil, err
		}
		if saved, err := b.commit(ctx, stored, next, tell); !errors.Is(err, errLookAgain) {
			return saved, err
		}
		stored = nil
	}
	return nil, errRestless
}

// holding calls renew every third of a lease, for as long as f runs.
func (b *books) holding(ctx context.Context, renew func(context.Context) error, f func()) {
	// An SDK may ignore a cancelled context and run on.
	ctx = context.WithoutCancel(ctx)
	done, stop := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Add(1)
	// The goroutine starts only for a slow call.
	timer := time.AfterFunc(b.lease/3, func() {
		defer renewing.Done()
		// A renewal is never cut short, or it could still apply after f's result.
		for ended := done.Err(); ended == nil; ended = sleep(done, b.lease/3) {
			_ = renew(ctx) // a lost lease costs no safety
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
