package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// commit saves next in place of stored. With tell, OnSettled gets the order's
// untold results in the same transaction; if that fails, they are saved untold.
func (b *books) commit(ctx context.Context, stored, next history, tell bool) (history, error) {
	b.markNewResults(stored, next)
	next.dropStaleFailures()
	for i := range stored {
		// What one attempt does to another changes when that one is due.
		if a := &next[i]; a.dueAt == stored[i].dueAt && (a.state != stored[i].state || a.Hinted && !stored[i].Hinted) {
			b.schedule(a, true)
		}
	}
	if tell && b.hook != nil && !slices.Equal(stored, next) && next.last(hasUntold) != nil {
		saved, err := b.tell(ctx, stored, next)
		if err == nil || errors.Is(err, errLookAgain) {
			return saved, err
		}
		b.log.WarnContext(ctx, "payonce journal: a result is not told yet", next[0].logAttr(), "error", err)
		next.putOffTelling()
	}
	return b.save(ctx, stored, next, nil)
}

// markNewResults keeps the results that next adds apart from those that the shop had before it had a hook.
func (b *books) markNewResults(stored, next history) {
	for i := range next {
		a := &next[i]
		var was attempt
		if i < len(stored) {
			was = stored[i]
		}
		if len(a.untold) <= len(was.untold) {
			continue
		}
		if b.predatesHook(&was) {
			a.untold = strings.TrimPrefix(a.untold, was.untold+",")
		}
		a.tellAt = max(a.tellAt, b.hookSince) // this replica's clock may be behind
	}
}

// predatesHook reports whether the shop had a's results before the journal was first opened with OnSettled.
func (b *books) predatesHook(a *attempt) bool { return a.reported && a.tellAt < b.hookSince }

func hasUntold(a *attempt) bool { return a.untold != "" }

func (h history) putOffTelling() {
	for i := range h {
		if a := &h[i]; hasUntold(a) {
			a.tellAt = backoff(time.Second, 10*time.Minute, a.TellFailures)
			a.TellFailures++
		}
	}
}

// tell saves next with its results told, or nothing.
func (b *books) tell(ctx context.Context, stored, next history) (history, error) {
	told := slices.Clone(next)
	var entries []Entry
	for i := range told {
		a := &told[i]
		results := a.untoldResults()
		if b.predatesHook(a) {
			results = nil
		}
		a.setUntold(nil)
		for _, result := range results {
			e, err := b.entryAs(*a, result)
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	return b.save(ctx, stored, told, func(ctx context.Context, tx *sql.Tx) (err error) {
		defer func() {
			// The result must be recorded whatever the hook does.
			if p := recover(); p != nil {
				err = fmt.Errorf("OnSettled panicked: %v", p)
			}
		}()
		ctx = context.WithValue(ctx, insideHookKey{}, true)
		for _, e := range entries {
			if err := b.hook(ctx, tx, e); err != nil {
				return fmt.Errorf("OnSettled: %w", err)
			}
		}
		return nil
	})
}

// save is store.save, and then logs the changes and wakes Run for them.
func (b *books) save(ctx context.Context, stored, next history, inside func(context.Context, *sql.Tx) error) (history, error) {
	saved, err := b.store.save(ctx, stored, next, inside)
	for i := range saved {
		a := &saved[i]
		if !a.leased() { // a call that is at work ends with another save
			b.dueAlarm.ringBefore(a.dueAt)
			b.freshAlarm.ringBefore(a.dueAt)
		}
		b.tellAlarm.ringBefore(a.tellAt)
		level := slog.LevelInfo
		if a.state.oneOf(duplicate, untracked) {
			level = slog.LevelWarn
		}
		if (i >= len(stored) || a.state != stored[i].state) && b.log.Enabled(ctx, level) {
			b.log.Log(ctx, level, "payonce journal: "+string(a.publicState()), a.logAttr(),
				"attempt", a.number, "key", a.intent.Key(), "via", a.via, "payment_id", a.paymentID,
				"age", time.Duration(now()-a.createdAt)*time.Millisecond)
		}
	}
	return saved, err
}

func (o order) logAttr() slog.Attr {
	return slog.Group("", "operation", o.operation, "reference", o.reference)
}

// deliver passes on an order's untold results: to report if it is set, and then to OnSettled.
func (b *books) deliver(ctx context.Context, o order, report func(context.Context, Entry) error) error {
	h, err := b.change(ctx, o, nil, false, func(*history) error { return nil })
	for i := 0; err == nil && report != nil && i < len(h); i++ {
		if a := &h[i]; hasUntold(a) && !a.reported && a.tellAt <= now() {
			h, err = b.report(ctx, h, a.number, report)
		}
	}
	if err != nil || b.hook == nil || h.last(func(a *attempt) bool { return hasUntold(a) && a.tellAt <= now() }) == nil {
		return err
	}
	if _, err = b.tell(ctx, h, h); err != nil && !errors.Is(err, errLookAgain) {
		next := slices.Clone(h)
		next.putOffTelling()
		_, _ = b.save(ctx, h, next, nil) // if this fails too, the result is merely tried again sooner
	}
	return err
}

// report calls Recovery.Report with an attempt's last result, and only afterwards notes that it did.
func (b *books) report(ctx context.Context, stored history, number int, report func(context.Context, Entry) error) (history, error) {
	h := slices.Clone(stored)
	a := h.at(number)
	results := a.untoldResults()
	entry, err := b.entryAs(*a, results[len(results)-1])
	if err != nil {
		return nil, err
	}
	a.tellAt = b.leaseEnd()
	if _, err = b.store.save(ctx, stored, h, nil); err != nil {
		return nil, err
	}
	var failed error
	b.holding(ctx, func(ctx context.Context) error { return b.store.putOffTelling(ctx, a, b.leaseEnd()) },
		func() { failed = report(ctx, entry) })
	h, err = b.change(context.WithoutCancel(ctx), a.order, nil, false, func(h *history) error {
		if latest := h.at(number); latest.untold == a.untold {
			latest.reported, latest.tellAt = failed == nil, now()
		}
		return nil
	})
	return h, errors.Join(failed, err)
}
