// Package console shows a journal's orders to whoever is on call, and lets them
// check, cancel and settle one, or export a period for the accounts.
//
// It is an [http.Handler] for the merchant's own server. Its pages hold no secret
// and no payment method, run no script, and load nothing from elsewhere.
package console

import (
	"cmp"
	"errors"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/internal/desk"
)

// Config sets up a console.
type Config struct {
	// Authorize is required, and is asked about every request. One that it
	// refuses gets a 403, so put any login in front of the console. The operator's
	// name is recorded with what they cancel or settle; without a name they can only look.
	Authorize func(r *http.Request) (operator string, ok bool)
	// Location is the time zone of the pages and of an export's days. The default is UTC.
	Location *time.Location
}

// New returns the console of j. Mount it at any path, for GET and POST: its links
// change only the query, so it need not know its prefix. It refuses writes that a
// browser sends from another origin.
func New(j *journal.Journal, cfg Config) (http.Handler, error) {
	switch {
	case j == nil:
		return nil, errors.New("console: the journal is nil")
	case cfg.Authorize == nil:
		return nil, errors.New("console: Config.Authorize is required, since the console shows and changes orders")
	}
	cfg.Location = cmp.Or(cfg.Location, time.UTC)
	c := &console{Config: cfg, journal: j, desk: desk.Of(j), pages: parsePages(cfg.Location)}
	return http.NewCrossOriginProtection().Handler(c), nil
}

type console struct {
	Config
	journal *journal.Journal
	desk    desk.Desk
	pages   *template.Template
}

// visit is one authorized request.
type visit struct {
	*console
	w        http.ResponseWriter
	r        *http.Request
	operator string
}

// views are chosen by the query's "view". Only post may change anything.
var views = map[string]struct{ get, post func(visit) error }{
	"":       {get: visit.home},
	"list":   {get: visit.list},
	"order":  {get: visit.showOrder, post: visit.check},
	"cancel": {get: visit.confirmCancel, post: visit.cancel},
	"settle": {get: visit.confirmSettle, post: visit.settle},
	"export": {get: visit.choosePeriod},
	"csv":    {get: visit.export},
}

const maxFormBytes = 64 << 10

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	operator, ok := c.Authorize(r)
	if !ok {
		http.Error(w, "You may not use this console.", http.StatusForbidden)
		return
	}
	v := visit{c, w, r, strings.TrimSpace(operator)}
	if err := v.serve(); err != nil {
		v.render(statusOf(err), "problem", http.StatusText(statusOf(err)), err.Error())
	}
}

func (v visit) serve() error {
	view, known := views[v.query("view")]
	switch {
	case !known:
		return problem{http.StatusNotFound, "The console has no such page."}
	case v.r.Method == http.MethodGet, v.r.Method == http.MethodHead:
		return view.get(v)
	case v.r.Method != http.MethodPost || view.post == nil:
		allowed := "GET, HEAD"
		if view.post != nil {
			allowed += ", POST"
		}
		v.w.Header().Set("Allow", allowed)
		return problem{http.StatusMethodNotAllowed, "This page takes " + allowed + "."}
	case v.operator == "":
		return problem{http.StatusForbidden, "You can only look, since Config.Authorize gave no name to record."}
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if err := v.r.ParseForm(); err != nil {
		return problem{http.StatusBadRequest, "The form could not be read: " + err.Error() + "."}
	}
	return view.post(v)
}

func (v visit) query(name string) string { return v.r.URL.Query().Get(name) }

// redirect leaves the link relative. [http.Redirect] would join it to a path that may have lost its prefix.
func (v visit) redirect(link string) error {
	v.w.Header().Set("Location", link)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// problem is an error that the request or the order's state has caused.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func statusOf(err error) int {
	if p, ok := errors.AsType[problem](err); ok {
		return p.status
	}
	return http.StatusInternalServerError
}
