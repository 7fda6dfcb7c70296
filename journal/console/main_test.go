package console_test

import (
	"context"
	"database/sql"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
	"github.com/payonce/payonce/mockserver"
)

const (
	apiKey        = "sk_test_hidden"
	goodCard      = "pm_card_visa"
	declinedCard  = "pm_card_chargeDeclined"
	challengeCard = "pm_card_threeDSecure2Required"
	operator      = "on-call"
)

// shop is a journal on the mock's Stripe, with its console.
type shop struct {
	*journal.Journal
	t       *testing.T
	db      *sql.DB
	stripe  *mockserver.Server
	console http.Handler
	told    []string // what OnSettled has heard, as "reference: state"
}

// inShop runs a test on virtual time, which starts on 1 January 2000.
func inShop(t *testing.T, test func(*shop)) {
	synctest.Test(t, func(t *testing.T) {
		s := &shop{t: t, stripe: mockserver.Start(t, mockserver.StripeDialect(), mockserver.InMemory())}
		client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: s.stripe.URL, HTTPClient: s.stripe.Client(), APIKey: apiKey})
		must(t, err)
		s.db, err = sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=synchronous(off)")
		must(t, err)
		t.Cleanup(func() { s.db.Close() })
		s.Journal, err = journal.Open(t.Context(), s.db, client, journal.OnSettled(func(_ context.Context, _ *sql.Tx, e journal.Entry) error {
			s.told = append(s.told, e.Reference+": "+string(e.State))
			return nil
		}))
		must(t, err)
		s.mount(console.Config{Authorize: as(operator, true)})
		test(s)
	})
}

func as(name string, ok bool) func(*http.Request) (string, bool) {
	return func(*http.Request) (string, bool) { return name, ok }
}

func (s *shop) mount(cfg console.Config) {
	var err error
	s.console, err = console.New(s.Journal, cfg)
	must(s.t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func params(reference, card string) payonce.PaymentParams {
	return payonce.PaymentParams{Reference: reference, Amount: 1250, Currency: "USD", PaymentMethod: card}
}

// pay takes a second, so that attempts have times of their own.
func (s *shop) pay(p payonce.PaymentParams, want journal.State) journal.Entry {
	s.t.Helper()
	_, _ = s.Pay(s.t.Context(), p)
	time.Sleep(time.Second)
	return s.expect(p.Reference, want)
}

// doubt leaves an order in doubt, whether or not its card was charged.
func (s *shop) doubt(reference string, charged bool) journal.Entry {
	s.t.Helper()
	s.stripe.Script(mockserver.None)
	if charged {
		s.stripe.Script(mockserver.DropAfter)
	}
	s.outage()
	defer s.stripe.ClearFaults()
	return s.pay(params(reference, goodCard), journal.InDoubt)
}

func (s *shop) outage() { s.stripe.Sustain(mockserver.DropBefore, mockserver.DropBefore.OnLookups()) }

// expect checks an order's state, and returns its last attempt.
func (s *shop) expect(reference string, want journal.State) journal.Entry {
	s.t.Helper()
	o, err := s.Get(s.t.Context(), reference)
	must(s.t, err)
	if o.State != want {
		s.t.Fatalf("order %q is %s, want %s: %+v", reference, o.State, want, o.Attempts)
	}
	return o.Attempts[len(o.Attempts)-1]
}

func (s *shop) refund(reference, paymentID string, amount int64) {
	s.t.Helper()
	_, err := s.Refund(s.t.Context(), payonce.RefundParams{Reference: reference, PaymentID: paymentID, Amount: amount})
	must(s.t, err)
	time.Sleep(time.Second)
}

func view(name, reference string) string {
	return "?" + url.Values{"view": {name}, "operation": {journal.Payments}, "reference": {reference}, "attempt": {"1"}}.Encode()
}

// signed returns a complete confirmation, with more fields as names and values.
func signed(fields ...string) url.Values {
	form := url.Values{"reason": {"the buyer rang"}, "confirm": {"yes"}}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return form
}

func newPost(link string, form url.Values) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/"+link, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (s *shop) get(link string) page { return s.do(httptest.NewRequest(http.MethodGet, "/"+link, nil)) }

func (s *shop) post(link string, form url.Values) page { return s.do(newPost(link, form)) }

// do follows redirects.
func (s *shop) do(r *http.Request) page {
	w := httptest.NewRecorder()
	s.console.ServeHTTP(w, r)
	if w.Code == http.StatusSeeOther {
		return s.get(w.Header().Get("Location"))
	}
	return page{s.t, w.Code, w.Header(), w.Body.String()}
}

type page struct {
	t      testing.TB
	status int
	header http.Header
	html   string
}

var (
	markup = regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`)
	hrefs  = regexp.MustCompile(`href="(\?[^"]*?)(?:#[a-z]+)?"`)
	cells  = regexp.MustCompile(`<td><a [^>]*><bdi class="reference">([^<]*)`)
)

// text returns the page's words, with one space between them.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(p.html, " "))), " ")
}

func (p page) all(pattern *regexp.Regexp) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(p.html, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// says checks the status, and that the texts appear in this order.
func (p page) says(status int, texts ...string) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("status %d, want %d: %s", p.status, status, p.text())
	}
	rest, found := p.text(), false
	for _, text := range texts {
		if _, rest, found = strings.Cut(rest, text); !found {
			p.t.Fatalf("%q is missing or out of order in: %s", text, p.text())
		}
	}
	return p
}

// lists checks the references in the page's table.
func (p page) lists(references ...string) {
	p.t.Helper()
	if got := p.all(cells); strings.Join(got, "|") != strings.Join(references, "|") {
		p.t.Fatalf("the page lists %q, want %q", got, references)
	}
}
