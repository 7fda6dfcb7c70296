package journal

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
)

// Order is what the journal knows of one reference of [Payments].
type Order struct {
	Reference string
	// State is Paid if any attempt is. Otherwise it is the first that applies of
	// Duplicate, Cancelled, the state of an open attempt, Held, and that of the last attempt.
	State State
	// Payment is set if the order is paid or held.
	Payment *payonce.Payment
	// Attempts holds the oldest first.
	Attempts []Entry
}

// Get returns an order as it is recorded, or [ErrNotFound]. It never asks the provider.
func (j *Journal) Get(ctx context.Context, reference string) (Order, error) {
	var h history
	var err error
	if checkName("Reference", reference) == nil {
		h, err = j.store.history(ctx, order{Payments, reference})
	}
	if err == nil && len(h) == 0 {
		err = ErrNotFound
	}
	o := Order{Reference: reference}
	for i := 0; err == nil && i < len(h); i++ {
		var e Entry
		e, err = j.entry(h[i])
		o.Attempts = append(o.Attempts, e)
	}
	if err != nil {
		return Order{}, fmt.Errorf("journal: order %.255q: %w", reference, err)
	}
	telling := o.Attempts[len(h)-1]
	for _, matches := range []func(*attempt) bool{isPaid, isDuplicate, isCancelled, isOpen, isHeld} {
		if a := h.last(matches); a != nil {
			telling = o.Attempts[a.number-1]
			break
		}
	}
	if o.State = telling.State; o.State == Paid || o.State == Held {
		o.Payment, _ = telling.Result.(*payonce.Payment)
	}
	return o, nil
}

// Filter chooses attempts for [Journal.List]. A zero field matches all.
type Filter struct {
	// Operation is [Payments], [Refunds], or the name of a registered operation.
	Operation string
	// Search is a whole reference, key, or provider's id. A payment's id also finds its refunds.
	Search string
	States []State
	// From and To bound [Entry.CreatedAt]. To is not included.
	From, To time.Time
}

// List yields the attempts that match, oldest first. It reads them page by
// page, so the loop may be long and may use the database. After an error it stops.
// [Entry.Result] is nil for an operation that this journal does not have.
func (j *Journal) List(ctx context.Context, f Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		w, err := j.walkFor(f)
		if err != nil {
			yield(Entry{}, fmt.Errorf("journal: %w", err))
			return
		}
		for a, err := range j.store.walk(ctx, w) {
			if err != nil {
				yield(Entry{}, fmt.Errorf("journal: %w", err))
				return
			}
			if len(f.States) > 0 && !slices.Contains(f.States, a.publicState()) || cmp.Or(f.Operation, a.operation) != a.operation {
				continue
			}
			e, _ := j.entry(a) // one unreadable result must not hide the rest
			if !yield(e, nil) {
				return
			}
		}
	}
}

func (b *books) walkFor(f Filter) (walk, error) {
	w := walk{column: "created_at", timeOf: func(a *attempt) int64 { return a.createdAt }, from: 1, to: math.MaxInt64}
	// A row's time is cut to the millisecond, so both bounds are rounded up.
	ceil := func(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
	if !f.From.IsZero() {
		w.from = max(ceil(f.From), 1)
	}
	if !f.To.IsZero() {
		w.to = ceil(f.To) - 1
	}
	if f.Operation != "" && checkName("", f.Operation) != nil {
		return w, nil // no row can hold it
	}
	for _, public := range slices.Compact(slices.Sorted(slices.Values(f.States))) {
		operation := f.Operation
		if public == Refunded {
			public, operation = Paid, cmp.Or(operation, Refunds)
		}
		if len(storedAs(public)) == 0 {
			return w, fmt.Errorf("Filter.States has %q, which is not a state", public)
		}
		for _, s := range storedAs(public) {
			w.anyOf = append(w.anyOf, b.store.selecting(operation, s))
		}
	}
	if len(f.States) == 0 {
		w.anyOf = []condition{b.store.selecting(f.Operation, "")}
	}
	if f.Search != "" {
		// The sum keeps the database off the index of times, which would read every row.
		w.anyOf, w.column = b.search(f), "created_at + 0"
	}
	return w, nil
}

// selecting returns the condition for an operation's attempts in a state; an
// empty one matches all. It leaves the database only the index that is likely
// to have the fewest rows: most attempts are payments, and few are open.
func (s *store) selecting(operation string, in state) condition {
	c, stateColumn := where("1 = 1"), "state"
	switch {
	case operation == "":
	case operation == Payments || in.open():
		c = where(s.unindexed("operation")+" = ?", operation)
	default:
		c, stateColumn = where("operation <> 'payment' AND operation = ?", operation), s.unindexed("state")
	}
	if in == "" {
		return c
	}
	return c.and(where(stateColumn + " = '" + string(in) + "'"))
}

// unindexed returns a text column in a form for which no index is used.
func (s *store) unindexed(column string) string {
	if s.dialect == MySQL {
		return "CONCAT(" + column + ")"
	}
	return column + " || ''"
}

// storedAs returns the states that show as a public one.
func storedAs(public State) (states []state) {
	for stored, shown := range publicStates {
		if shown == public {
			states = append(states, stored)
		}
	}
	return states
}

func (b *books) search(f Filter) (conditions []condition) {
	if id := strings.TrimSpace(f.Search); checkName("", id) == nil {
		conditions = append(conditions, where("idempotency_key = ?", id), where("payment_id = ?", id), where("refund_id = ?", id))
	}
	if checkName("", f.Search) != nil {
		return conditions
	}
	operations := []string{f.Operation}
	if f.Operation == "" {
		operations = []string{Payments, Refunds}
		for name := range b.operations.Range {
			operations = append(operations, name.(string))
		}
	}
	for _, name := range operations {
		for _, reference := range slices.Compact([]string{f.Search, strings.TrimSpace(f.Search)}) {
			conditions = append(conditions, where("operation = ? AND reference = ?", name, reference))
		}
	}
	return conditions
}

// Unsettled lists the attempts in doubt that no call is working on, newest
// first. Those that outlast [Journal.Run] or [Journal.Recover] need a person:
// find the intent's key in the provider's records, then call [Journal.Settle].
func (j *Journal) Unsettled(ctx context.Context) ([]Entry, error) {
	if err := j.store.adopt(ctx); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	w, _ := j.walkFor(Filter{States: []State{InDoubt}})
	w.newestFirst = true
	var entries []Entry
	for a, err := range j.store.walk(ctx, w) {
		if err != nil {
			return nil, fmt.Errorf("journal: %w", err)
		}
		if !a.leased() {
			e, _ := j.entry(a) // it has no result to read
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// Stats counts what is open, for graphs and alerts.
type Stats struct {
	InDoubt, Pending, Held Backlog
	// Untold counts the results that have yet to reach OnSettled or Recovery.Report.
	Untold Backlog
}

// Backlog is a number of attempts, and the age of the oldest.
type Backlog struct {
	Count  int
	Oldest time.Duration
}

// Stats reads the counts. Its cost follows what is open, not what is stored.
func (j *Journal) Stats(ctx context.Context) (Stats, error) {
	var s Stats
	in := func(public State) (conditions []condition) {
		for _, stored := range storedAs(public) {
			conditions = append(conditions, j.store.selecting("", stored))
		}
		return conditions
	}
	for _, part := range []struct {
		backlog *Backlog
		since   string
		anyOf   []condition
	}{
		{&s.InDoubt, "created_at", in(InDoubt)},
		{&s.Pending, "created_at", in(Pending)},
		{&s.Held, "created_at", in(Held)},
		{&s.Untold, "changed_at", j.untold(j.hookSince > 0)},
	} {
		for _, c := range part.anyOf {
			var count int
			var oldest sql.NullInt64
			if err := j.store.row(ctx, "SELECT COUNT(*), MIN("+part.since+") FROM payonce_journal WHERE "+c.sql, c.args, &count, &oldest); err != nil {
				return Stats{}, fmt.Errorf("journal: reading the journal: %w", err)
			}
			if part.backlog.Count += count; oldest.Valid {
				part.backlog.Oldest = max(part.backlog.Oldest, time.Duration(now()-oldest.Int64)*time.Millisecond)
			}
		}
	}
	return s, nil
}

// untold returns the conditions for the rows with results that nobody has had,
// and if forHook also for those that only OnSettled has yet to see.
func (b *books) untold(forHook bool) []condition {
	conditions := []condition{where("reported = 0 AND tell_at > 0")}
	if forHook {
		conditions = append(conditions, where("reported = 1 AND tell_at > 0 AND tell_at >= ?", b.hookSince))
	}
	return conditions
}
