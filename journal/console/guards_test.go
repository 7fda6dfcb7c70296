package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
	"github.com/payonce/payonce/mockserver"
)

// snapshot changes with every write to the journal and every request to the provider.
func (s *shop) snapshot() string {
	var revisions int
	must(s.t, s.db.QueryRow("SELECT SUM(revision) FROM payonce_journal").Scan(&revisions))
	return fmt.Sprint(revisions, " revisions and ", s.stripe.Stats().Requests, " requests")
}

func (s *shop) expectUnchanged(before string) {
	s.t.Helper()
	if after := s.snapshot(); after != before {
		s.t.Errorf("%s became %s", before, after)
	}
}

func TestNewNeedsAuthorize(t *testing.T) {
	inShop(t, func(s *shop) {
		if _, err := console.New(s.Journal, console.Config{}); err == nil || !strings.Contains(err.Error(), "Config.Authorize") {
			s.t.Errorf("without Authorize: %v", err)
		}
		if _, err := console.New(nil, console.Config{Authorize: as(operator, true)}); err == nil {
			s.t.Error("a nil journal was accepted")
		}
	})
}

func TestOnlyANamedOperatorOnThisOriginCanAct(t *testing.T) {
	inShop(t, func(s *shop) {
		s.doubt("order-1", true)
		before, form := s.snapshot(), signed("outcome", "succeeded", "id", "pi_1")
		for _, name := range []string{"order", "cancel", "settle"} {
			link := view(name, "order-1")
			s.mount(console.Config{Authorize: as(operator, false)})
			for _, p := range []page{s.get(link), s.get(""), s.get("?view=csv&from=2000-01-01&to=2000-01-01"), s.post(link, form)} {
				if strings.Contains(p.says(http.StatusForbidden).html, "order-1") {
					s.t.Error("a refusal shows the order")
				}
			}

			s.mount(console.Config{Authorize: as(" ", true)})
			s.get(link).says(http.StatusOK, "Read only")
			s.post(link, form).says(http.StatusForbidden, "only look")

			s.mount(console.Config{Authorize: as(operator, true)})
			for _, header := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.example"}} {
				r := newPost(link, form)
				r.Header.Set(header[0], header[1])
				s.do(r).says(http.StatusForbidden, "cross-origin")
			}
			s.get(link + "&" + form.Encode()).says(http.StatusOK)
			s.do(httptest.NewRequest(http.MethodPut, "/"+link, nil)).says(http.StatusMethodNotAllowed, "GET, HEAD, POST")
		}
		s.post("", form).says(http.StatusMethodNotAllowed)
		s.expectUnchanged(before)
	})
}

// TestEveryLinkIsHarmless follows every link that the console offers.
func TestEveryLinkIsHarmless(t *testing.T) {
	inShop(t, func(s *shop) {
		odd := []string{`<script>alert("x")</script>`, `"><img src=x>`, "a/../b?c=d&e#f%20+", "주문 1042", " two  spaces ", ".."}
		for _, reference := range odd {
			s.pay(params(reference, declinedCard), journal.Declined)
			s.pay(params(reference, challengeCard), journal.Pending)
		}
		s.pay(params("unknown card", "pm_missing"), journal.NotExecuted) // Stripe's message quotes the card
		s.refund("refund", s.pay(params("paid", goodCard), journal.Paid).PaymentID, 1)
		_, err := s.Authorize(s.t.Context(), params("held", goodCard))
		must(s.t, err)
		s.doubt("doubt", true)
		s.duplicate("twice")
		before := s.snapshot()

		links := []string{"?", "?view=csv&from=2000-01-01&to=2000-01-01"}
		for i := 0; i < len(links); i++ {
			p := s.get(links[i]).says(http.StatusOK)
			for _, unwanted := range []string{apiKey, "pm_", "_secret_", "<img", "ZgotmplZ"} {
				if strings.Contains(p.html, unwanted) && (i != 1 || unwanted != "<img") {
					s.t.Errorf("%s shows %q: %s", links[i], unwanted, p.text())
				}
			}
			if !strings.HasPrefix(p.header.Get("Content-Security-Policy"), "default-src 'none';") || p.header.Get("Cache-Control") != "no-store" {
				s.t.Errorf("%s has the headers %v", links[i], p.header)
			}
			for _, link := range p.all(hrefs) {
				if !slices.Contains(links, link) {
					links = append(links, link)
				}
			}
		}
		s.expectUnchanged(before)
		for _, reference := range odd {
			if !slices.Contains(links, "?operation=payment&reference="+url.QueryEscape(reference)+"&view=cancel") {
				s.t.Errorf("no link leads to cancelling %q", reference)
			}
		}
		s.get("?view=list&state=pending").lists(odd...)
	})
}

// A billing key travels in a path or a body, so a network error or a refusal could quote it.
func TestNoProviderLeavesABillingKeyOnAPage(t *testing.T) {
	inShop(t, func(s *shop) {
		for name, p := range map[string]struct {
			provider payonce.Provider
			dialect  mockserver.Option
		}{"Toss": {payonce.Toss, mockserver.TossDialect()}, "PortOne": {payonce.PortOne, mockserver.PortOneDialect()}} {
			srv := mockserver.Start(s.t, p.dialect, mockserver.InMemory())
			client, err := payonce.New(payonce.Config{Provider: p.provider, BaseURL: srv.URL, HTTPClient: srv.Client(), APIKey: apiKey})
			must(s.t, err)
			via, err := s.Via("korea-"+name, client)
			must(s.t, err)
			for _, word := range []string{"works", "declined", "deleted", "gateway_failed", "outage"} {
				if word == "outage" {
					srv.Sustain(mockserver.DropAfter, mockserver.DropBefore.OnLookups())
				}
				reference := name + "-" + word
				_, _ = via.Pay(s.t.Context(), payonce.PaymentParams{Reference: reference, Amount: 50000, Currency: "KRW",
					Customer: "customer-1", Description: "a month", PaymentMethod: "hidden_" + word})
				link := view("order", reference)
				shown := s.get(link).says(http.StatusOK, "50,000 KRW", name+" (korea-"+name+")").text() +
					s.post(link, nil).text() + s.post(view("cancel", reference), signed()).text()
				if strings.Contains(shown, "_hidden") || strings.Contains(shown, "hidden_") {
					s.t.Errorf("a page shows a secret: %s", shown)
				}
			}
		}
	})
}

// handlerTransport lets an http.Client, which resolves redirects as a browser does, reach a handler.
type handlerTransport struct{ http.Handler }

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

func TestAnyMountWorks(t *testing.T) {
	inShop(t, func(s *shop) {
		for n, mount := range []struct{ pattern, strip, visit string }{
			{"/", "", "/"},
			{"/admin/pay", "", "/admin/pay"},
			{"/admin/pay", "/admin/pay", "/admin/pay"},
			{"/admin/pay/", "", "/admin/pay"},
			{"/admin/pay/", "", "/admin/pay/"},
			{"/admin/pay/", "/admin/pay", "/admin/pay"},
			{"/admin/pay/", "/admin/pay/", "/admin/pay/"},
			{"/{tenant}/pay/", "", "/a%20b/pay/"},
		} {
			mux := http.NewServeMux()
			mux.Handle(mount.pattern, http.StripPrefix(mount.strip, s.console))
			client := &http.Client{Transport: handlerTransport{mux}}
			reference := fmt.Sprint("order-", n)
			s.pay(params(reference, challengeCard), journal.Pending)

			arrive := func(resp *http.Response, err error) (page, *url.URL) {
				must(s.t, err)
				body, _ := io.ReadAll(resp.Body)
				return page{s.t, resp.StatusCode, resp.Header, string(body)}, resp.Request.URL
			}
			p, at := arrive(client.Get("http://shop.example" + mount.visit + "?q=" + reference))
			links := p.says(http.StatusOK, reference+" pending").all(hrefs)
			cancel, err := at.Parse(links[slices.IndexFunc(links, func(link string) bool { return strings.HasSuffix(link, "view=cancel") })])
			must(s.t, err)
			p, _ = arrive(client.PostForm(cancel.String(), signed()))
			p.says(http.StatusOK, reference+" cancelled")
		}
	})
}
