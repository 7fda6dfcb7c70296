package journal

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
)

// condition is part of a WHERE clause.
type condition struct {
	sql  string
	args []any
}

func where(sql string, args ...any) condition { return condition{sql, args} }

func (c condition) and(other condition) condition {
	return condition{c.sql + " AND " + other.sql, slices.Concat(c.args, other.args)}
}

// walk describes a reading of many attempts, in the order of one of their times.
type walk struct {
	// anyOf selects the attempts. Each condition is a query of its own, so that
	// it can follow one index.
	anyOf []condition
	// column is the SQL for the time, and timeOf the same in Go.
	column string
	timeOf func(*attempt) int64
	// from and to bound the time, inclusively.
	from, to    int64
	newestFirst bool
}

const pageSize = 256

// walk reads page by page, and holds no connection in between. It yields an error once, and stops.
func (s *store) walk(ctx context.Context, w walk) iter.Seq2[attempt, error] {
	return func(yield func(attempt, error) bool) {
		var last *attempt
		for {
			page, err := s.page(ctx, w, last)
			if err != nil {
				yield(attempt{}, err)
				return
			}
			for _, a := range page {
				if !yield(a, nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
			last = &page[pageSize-1]
		}
	}
}

// page returns the attempts that come after last, or the first ones if that is nil.
func (s *store) page(ctx context.Context, w walk, last *attempt) ([]attempt, error) {
	direction, beyond, sign, start := "", ">", 1, w.from
	if w.newestFirst {
		direction, beyond, sign, start = " DESC", "<", -1, w.to
	}
	if last != nil {
		start = w.timeOf(last)
	}
	// The other bound is applied below. Given both, PostgreSQL expects a few rows and sorts them all for each page.
	bounds := where(w.column+" "+beyond+"= ?", start)
	if last != nil {
		bounds = bounds.and(where(fmt.Sprintf("(%s <> ? OR (%s) %s (?, ?, ?))", w.column, keyColumns, beyond),
			start, last.operation, last.reference, last.number))
	}
	ordering := fmt.Sprintf(" ORDER BY %s%[2]s, operation%[2]s, reference%[2]s, attempt%[2]s LIMIT %d", w.column, direction, pageSize)

	var page []attempt
	for _, c := range w.anyOf {
		c = c.and(bounds)
		found, err := query(ctx, s.database, scanAttempt, selectAttempts+c.sql+ordering, c.args...)
		if err != nil {
			return nil, err
		}
		page = append(page, slices.DeleteFunc(found, func(a attempt) bool { return w.timeOf(&a) < w.from || w.timeOf(&a) > w.to })...)
	}
	compare := func(a, b *attempt) int {
		return sign * cmp.Or(cmp.Compare(w.timeOf(a), w.timeOf(b)),
			cmp.Compare(a.operation, b.operation), cmp.Compare(a.reference, b.reference), cmp.Compare(a.number, b.number))
	}
	if len(w.anyOf) > 1 {
		slices.SortFunc(page, func(a, b attempt) int { return compare(&a, &b) })
		page = slices.CompactFunc(page, func(a, b attempt) bool { return compare(&a, &b) == 0 })
	}
	return page[:min(len(page), pageSize)], nil
}

// earliest returns the first time in w's bounds that any of its attempts has, or 0.
func (s *store) earliest(ctx context.Context, w walk) (first int64, err error) {
	for _, c := range w.anyOf {
		var t int64
		c = c.and(where(w.column+" >= ?", w.from))
		if err := s.row(ctx, "SELECT COALESCE(MIN("+w.column+"), 0) FROM payonce_journal WHERE "+c.sql, c.args, &t); err != nil {
			return 0, fmt.Errorf("reading the journal: %w", err)
		}
		if t != 0 && t <= w.to {
			first = min(cmp.Or(first, t), t)
		}
	}
	return first, nil
}
