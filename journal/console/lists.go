package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

const (
	day      = 24 * time.Hour
	pageRows = 50
	// attentionDays is how long a duplicate or a failed refund stays on the first page. It
	// must leave some time, since the journal cannot see a remedy made in the provider's dashboard.
	attentionDays = 60
	// maxExamined bounds the search for remedies, which costs queries for each attempt.
	maxExamined = 200
)

// periods are the numbers of days that the totals can cover.
var periods = []int{1, 7, 30}

type total struct {
	State journal.State
	Count int
}

type homePage struct {
	Open          journal.Stats
	Attention     []journal.Entry
	More          bool // more needs attention than fits
	AttentionDays int
	Periods       []int
	Days          int
	Since         int64
	Totals        []total
}

func (v visit) home() (err error) {
	if strings.TrimSpace(v.query("q")) != "" {
		return v.search()
	}
	p := homePage{AttentionDays: attentionDays, Periods: periods}
	if p.Days, err = strconv.Atoi(cmp.Or(v.query("days"), "1")); err != nil || !slices.Contains(periods, p.Days) {
		return problem{http.StatusBadRequest, fmt.Sprintf("The days must be one of %v.", periods)}
	}
	if p.Open, err = v.journal.Stats(v.r.Context()); err != nil {
		return err
	}
	if p.Attention, p.More, err = v.attention(); err != nil {
		return err
	}
	p.Since = time.Now().Add(-time.Duration(p.Days) * day).UnixMilli()
	counts, err := v.desk.Totals(v.r.Context(), time.UnixMilli(p.Since))
	if err != nil {
		return err
	}
	for _, s := range states {
		p.Totals = append(p.Totals, total{s, counts[string(s)]})
	}
	v.render(http.StatusOK, "home", "Overview", p)
	return nil
}

// attention returns the oldest of the attempts in doubt, and of the recent ones that left money in the wrong hands.
func (v visit) attention() (entries []journal.Entry, more bool, _ error) {
	recent := time.Now().Add(-attentionDays * day)
	for _, f := range []journal.Filter{
		{States: []journal.State{journal.InDoubt}},
		{States: []journal.State{journal.Duplicate}, From: recent},
		{States: []journal.State{journal.Reversed}, From: recent, Operation: journal.Refunds},
	} {
		seen, found := 0, 0
		for e, err := range v.journal.List(v.r.Context(), f) {
			if err != nil {
				return nil, false, err
			}
			if seen++; found == pageRows || seen > maxExamined {
				more = true
				break
			}
			remedied, err := v.remedied(e)
			if err != nil {
				return nil, false, err
			}
			if !remedied {
				entries, found = append(entries, e), found+1
			}
		}
	}
	slices.SortStableFunc(entries, oldestFirst)
	return entries[:min(len(entries), pageRows)], more || len(entries) > pageRows, nil
}

// remedied reports whether a duplicate payment has been refunded in full, or a failed refund made again.
func (v visit) remedied(e journal.Entry) (bool, error) {
	switch {
	case e.State == journal.Duplicate && e.Operation == journal.Payments:
		refunds, err := v.refundsOf(e)
		left := e.Amount
		for _, refund := range refunds {
			if refund.State == journal.Refunded {
				left -= refund.Amount
			}
		}
		return left <= 0, err
	case e.State == journal.Reversed:
		attempts, err := v.attemptsOf(e.Operation, e.Reference)
		return slices.ContainsFunc(attempts, func(a journal.Entry) bool { return a.State == journal.Refunded }), err
	}
	return false, nil
}

func oldestFirst(a, b journal.Entry) int { return a.CreatedAt.Compare(b.CreatedAt) }

type listPage struct {
	Entries []journal.Entry
	Next    string // the link to the later ones, if there are any
}

// page returns the first attempts that match, from the query's "since" on.
func (v visit) page(f journal.Filter) (p listPage, _ error) {
	if since := v.query("since"); since != "" {
		ms, err := strconv.ParseInt(since, 10, 64)
		if err != nil {
			return p, problem{http.StatusBadRequest, `The link's "since" is not a number.`}
		}
		f.From = time.UnixMilli(ms)
	}
	for e, err := range v.journal.List(v.r.Context(), f) {
		if err != nil {
			return p, err
		}
		// A page ends only between two times, so that a time is all that the next one needs.
		if n := len(p.Entries); n >= pageRows && e.CreatedAt.After(p.Entries[n-1].CreatedAt) {
			next := v.r.URL.Query()
			next.Set("since", strconv.FormatInt(e.CreatedAt.UnixMilli(), 10))
			p.Next = "?" + next.Encode()
			break
		}
		p.Entries = append(p.Entries, e)
	}
	return p, nil
}

func (v visit) list() error {
	state := journal.State(v.query("state"))
	if !slices.Contains(states, state) {
		return problem{http.StatusBadRequest, fmt.Sprintf("%.40q is not a state.", state)}
	}
	p, err := v.page(journal.Filter{States: []journal.State{state}})
	if err == nil {
		v.render(http.StatusOK, "list", "Attempts: "+string(state), p)
	}
	return err
}

// search goes straight to the order if only one matches.
func (v visit) search() error {
	texts := []string{v.query("q")}
	if intent := new(payonce.Intent); intent.UnmarshalText([]byte(v.query("q"))) == nil {
		texts = append(texts, intent.Key()) // as logs show it
	}
	var p listPage
	var err error
	for _, text := range texts {
		if p, err = v.page(journal.Filter{Search: text}); err != nil {
			return err
		} else if len(p.Entries) > 0 {
			break
		}
	}
	if len(p.Entries) > 0 && p.Next == "" {
		first := link("order", p.Entries[0])
		if !slices.ContainsFunc(p.Entries, func(e journal.Entry) bool { return link("order", e) != first }) {
			return v.redirect(first)
		}
	}
	v.render(http.StatusOK, "list", "Search", p)
	return nil
}

// link leads to a view of an attempt's order.
func link(view string, e journal.Entry) string {
	query := url.Values{"view": {view}, "operation": {e.Operation}, "reference": {e.Reference}}
	if view == "settle" {
		query.Set("attempt", strconv.Itoa(e.Attempt))
	}
	return "?" + query.Encode()
}
