package stripe

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	// searchLag is the longest that Stripe says a write can be missing from a search.
	searchLag  = time.Hour
	maxClauses = 10
	maxIndexes = 100
)

var searchParams = params("limit page query")

// searchClause matches the start of a query: metadata['order_id']:'7', or status:"succeeded".
var searchClause = regexp.MustCompile(`^\s*(?:metadata\[['"]([^'"]+)['"]\]|(status|currency|customer)):(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(?:\s+(?i:AND\s)|\s|$)\s*`)

var unescapeQuery = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `"`)

// A clause is one condition of a search, on a metadata key or else on a field.
type clause struct{ key, field, value string }

func (c clause) fails(p *payment) bool {
	value := p.metadata[c.key]
	switch c.field {
	case "status":
		value = p.status
	case "currency":
		value = p.currency
	case "customer":
		value = p.customer
	}
	return !strings.EqualFold(value, c.value)
}

func (s *server) searchIntents(r request) dialect.Route {
	r.allow(searchParams)
	r.require("query")
	var clauses []clause
	for query := r.text("query"); query != ""; {
		match := searchClause.FindStringSubmatch(query)
		if match == nil || len(clauses) == maxClauses {
			r.refuse("", "query", "The mock searches by up to ten of metadata['key'], status, currency and customer, each as field:'value', joined by AND.")
			break
		}
		clauses, query = append(clauses, clause{match[1], match[2], unescapeQuery.Replace(match[3] + match[4])}), query[len(match[0]):]
	}
	w := r.window()
	w.startingAfter = r.text("page")
	return dialect.Route{Run: func() dialect.Reply {
		w.to = s.host.Now().Add(-searchLag).Unix()
		candidates := s.intentList.byAccount[r.Account]
		if i := slices.IndexFunc(clauses, func(c clause) bool { return c.key != "" }); i >= 0 {
			candidates = s.index(r.Account, clauses[i].key).byValue[strings.ToLower(clauses[i].value)]
		}
		return intentPage(r, "search_result", candidates, w, func(p *payment) bool {
			return !slices.ContainsFunc(clauses, func(c clause) bool { return p.updated[c.key] > w.to || c.fails(p) })
		})
	}}
}

// An index finds an account's PaymentIntents by one metadata key. Searches build it,
// so a server that is never searched pays nothing for it.
type index struct {
	byValue map[string][]*payment // in lower case; oldest first
	upTo    int                   // the number of the last payment that it has seen
}

type indexKey struct{ account, key string }

// index returns an index that is up to date.
func (s *server) index(account, key string) *index {
	id := indexKey{account, strings.Clone(key)}
	if s.indexes[id] == nil {
		if len(s.indexes) == maxIndexes {
			clear(s.indexes)
		}
		s.indexes[id] = &index{byValue: map[string][]*payment{}}
	}
	x, all := s.indexes[id], s.intentList.byAccount[account]
	for _, p := range all[after(all, x.upTo):] {
		x.add(p, p.metadata[key])
		x.upTo = p.number
	}
	return x
}

// add may leave p under an earlier value too, since a search checks what it finds.
func (x *index) add(p *payment, value string) {
	value = strings.ToLower(value)
	found := x.byValue[value]
	if at := after(found, p.number); value != "" && (at == 0 || found[at-1] != p) {
		x.byValue[value] = slices.Insert(found, at, p)
	}
}
