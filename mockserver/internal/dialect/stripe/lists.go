package stripe

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const listParams = "created ending_before limit starting_after "

var (
	intentListParams = params(listParams + "customer customer_account")
	refundListParams = params(listParams + "charge payment_intent")
)

type stored interface{ base() *record }

// A history holds each account's objects, oldest first.
type history[T stored] struct {
	byAccount map[string][]T
	last      int // the number of the newest object
}

func newHistory[T stored](host dialect.Host) *history[T] {
	h := &history[T]{byAccount: map[string][]T{}}
	forgetUpTo := 0
	host.OnForget(func() {
		for account, items := range h.byAccount {
			if kept := items[after(items, forgetUpTo):]; len(kept) > 0 {
				h.byAccount[account] = slices.Clone(kept)
			} else {
				delete(h.byAccount, account)
			}
		}
		forgetUpTo = h.last
	})
	return h
}

func (h *history[T]) add(item T) {
	r := item.base()
	h.byAccount[r.account], h.last = append(h.byAccount[r.account], item), r.number
}

// after returns the index of the first item whose number is greater than number.
func after[T stored](items []T, number int) int {
	return sort.Search(len(items), func(i int) bool { return items[i].base().number > number })
}

// A window is the part of a list that a request asks for.
type window struct {
	limit         int
	from, to      int64 // seconds of creation, both included
	startingAfter string
	endingBefore  string
}

func (f *form) window() window {
	w := window{
		limit: int(min(f.integer("limit", 1, 10), 100)), startingAfter: f.text("starting_after"), endingBefore: f.text("ending_before"),
		from: max(f.integer("created", 0, 0), f.integer("created[gte]", 0, 0), min(f.integer("created[gt]", 0, -1), math.MaxInt64-1)+1),
		to:   min(f.integer("created", 0, math.MaxInt64), f.integer("created[lte]", 0, math.MaxInt64), f.integer("created[lt]", 0, math.MaxInt64)-1),
	}
	if w.startingAfter != "" && w.endingBefore != "" {
		f.refuse("", "starting_after", "You may only specify one of these parameters: ending_before, starting_after.")
	}
	return w
}

// page returns the items in the window that match, newest first. It finds the window
// by bisection, so its cost follows the page and not the list.
func page[T stored](items []T, w window, matches func(T) bool) (found []T, more bool, refusal *apiError) {
	start := sort.Search(len(items), func(i int) bool { return items[i].base().created >= w.from })
	end := sort.Search(len(items), func(i int) bool { return items[i].base().created > w.to })
	walk := slices.Backward[[]T]
	if cursor := cmp.Or(w.startingAfter, w.endingBefore); cursor != "" {
		_, digits, _ := strings.Cut(cursor, "_")
		number, _ := strconv.Atoi(digits)
		at := after(items, number) - 1
		switch {
		case at < 0 || items[at].base().id != cursor:
			return nil, false, noSuch("object", cursor, "starting_after")
		case w.startingAfter != "":
			end = min(end, at)
		default:
			start, walk = max(start, at+1), slices.All[[]T]
		}
	}
	for _, item := range walk(items[start:max(start, end)]) {
		if !matches(item) {
			continue
		}
		if more = len(found) == w.limit; more {
			break
		}
		found = append(found, item)
	}
	if w.endingBefore != "" {
		slices.Reverse(found)
	}
	return found, more, nil
}

// list answers with a page of items. Kind is "list" or "search_result".
func list[T stored](r request, kind string, items []T, w window, matches func(T) bool, encode func(T) []byte) dialect.Reply {
	found, more, refusal := page(items, w, matches)
	if refusal != nil {
		return refusal.reply()
	}
	body := listObject{Object: kind, HasMore: more, URL: r.URL.Path}
	if more && kind != "list" {
		body.NextPage = found[len(found)-1].base().id
	}
	// The objects are joined as they are, since encoding/json would check each again.
	reply, comma := ok(body), []byte(",")
	parts := [][]byte{bytes.TrimSuffix(reply.Body, []byte("}")), []byte(`,"data":[`)}
	for i, item := range found {
		parts = append(parts, comma[:min(i, 1)], encode(item))
	}
	reply.Body = slices.Concat(append(parts, []byte("]}"))...)
	return reply
}

// maxListed bounds what a payment keeps of its encoding, which no memory limit counts.
const maxListed = 1024

// encodeForList keeps the encoding until the payment changes. A client that
// looks for a lost one lists the same hundreds again and again.
func (p *payment) encodeForList() []byte {
	if p.listed != nil {
		return p.listed
	}
	encoded := ok(p.intentObject(false)).Body
	if len(encoded) <= maxListed {
		p.listed = encoded
	}
	return encoded
}

func intentPage(r request, kind string, items []*payment, w window, matches func(*payment) bool) dialect.Reply {
	if r.expands("data.latest_charge") {
		return list(r, kind, items, w, matches, func(p *payment) []byte { return ok(p.intentObject(true)).Body })
	}
	return list(r, kind, items, w, matches, (*payment).encodeForList)
}

func (s *server) listIntents(r request) dialect.Route {
	r.allow(intentListParams)
	w, customer := r.window(), r.text("customer")
	return dialect.Route{Run: func() dialect.Reply {
		return intentPage(r, "list", s.intentList.byAccount[r.Account], w, func(p *payment) bool { return customer == "" || p.customer == customer })
	}}
}

func (s *server) listRefunds(r request) dialect.Route {
	r.allow(refundListParams)
	w := r.window()
	return dialect.Route{Run: func() dialect.Reply {
		refunds := s.refundList.byAccount[r.Account]
		if r.text(r.paymentParam()) != "" {
			p, refusal := s.namedPayment(r)
			if refusal != nil {
				return refusal.reply()
			}
			refunds = p.refunds
		}
		return list(r, "list", refunds, w, func(*refund) bool { return true }, func(found *refund) []byte { return ok(found.object(r.form, "data.")).Body })
	}}
}
