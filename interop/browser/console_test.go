package browser

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
	"github.com/payonce/payonce/mockserver"
)

// office is a console behind a prefix, over a journal with orders in many states.
type office struct {
	url     string
	journal *journal.Journal
}

func openOffice(t *testing.T) office {
	ctx, stripe := t.Context(), mockserver.Start(t, mockserver.StripeDialect())
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: stripe.URL, APIKey: "sk_test", Retry: payonce.RetryPolicy{MaxAttempts: 1}})
	must(t, err)
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=synchronous(off)")
	must(t, err)
	t.Cleanup(func() { db.Close() })
	j, err := journal.Open(ctx, db, client, journal.OnSettled(func(context.Context, *sql.Tx, journal.Entry) error { return nil }))
	must(t, err)

	number := 1000
	next := func(amount int64, currency, card string) payonce.PaymentParams {
		number++
		return payonce.PaymentParams{Reference: fmt.Sprint("order-", number), Amount: amount, Currency: currency, PaymentMethod: "pm_card_" + card}
	}
	for range 38 {
		payment, err := j.Pay(ctx, next(4200, "EUR", "visa"))
		must(t, err)
		if number%16 == 0 {
			_, err = j.Refund(ctx, payonce.RefundParams{PaymentID: payment.ID, Amount: 1000, Reference: fmt.Sprint("refund-", number)})
			must(t, err)
		}
	}
	_, err = j.Authorize(ctx, next(18000, "EUR", "visa"))
	must(t, err)
	_, _ = j.Pay(ctx, next(4200, "EUR", "threeDSecure2Required"))
	_, _ = j.Pay(ctx, next(4200, "EUR", "chargeDeclined"))

	// Orders 1042 to 1044 are declined, and then charged to another card with no reply.
	for _, p := range []payonce.PaymentParams{next(1250, "USD", "chargeDeclined"), next(50000, "KRW", "chargeDeclined"), next(129900, "EUR", "chargeDeclined")} {
		_, _ = j.Pay(ctx, p)
		stripe.Script(mockserver.None, mockserver.BadGateway)
		stripe.Sustain(mockserver.DropBefore, mockserver.DropBefore.OnLookups())
		p.PaymentMethod = "pm_card_visa"
		_, _ = j.Pay(ctx, p)
		stripe.ClearFaults()
	}
	// Later orders are younger, so that the pages have ages to show.
	_, err = db.Exec("UPDATE payonce_journal SET created_at = created_at - (1045 - SUBSTR(reference, -4)) * 70000")
	must(t, err)

	admin, err := console.New(j, console.Config{Authorize: func(*http.Request) (string, bool) { return "on-call", true }})
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/admin/payments/", http.StripPrefix("/admin/payments", admin))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return office{server.URL + "/admin/payments", j}
}

func (o office) expect(t *testing.T, reference string, want journal.State) {
	t.Helper()
	if order, err := o.journal.Get(t.Context(), reference); order.State != want {
		t.Errorf("%s is %q (error %v), want %s", reference, order.State, err, want)
	}
}

func TestConsole(t *testing.T) {
	o := openOffice(t)
	shared := openBrowser(t)
	visit := func(name string, test func(t *testing.T, b tab)) {
		t.Run(name, func(t *testing.T) {
			b := tab{t, shared.ctx}
			b.open(o.url)
			test(t, b)
		})
	}

	visit("the overview in light and dark", func(t *testing.T, b tab) {
		b.shows("Needs attention", "12.50 USD", "50,000 KRW", "1,299.00 EUR")
		backgrounds := map[string]bool{}
		for _, look := range [][2]string{{"console-dark", "dark"}, {"console", "light"}} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look[1]}}})
			must(t, err)
			b.inspect(look[0])
			backgrounds[eval[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		}
		if len(backgrounds) != 2 {
			t.Errorf("the style is not applied: the backgrounds are %v", backgrounds)
		}
		b.follow("#totals li a")
		b.shows("Attempts: paid", "order-1001")
		b.inspect("console-list")
	})

	visit("search and check by keyboard", func(t *testing.T, b tab) {
		b.tabTo("Reference, provider's id or key")
		b.press(" order-1042 ")
		b.enter()
		b.inspect("console-order")
		b.tabTo("Check with the provider now")
		b.enter()
		b.shows("The check is done", "The money moved.")
		o.expect(t, "order-1042", journal.Paid)
	})

	visit("settle by keyboard", func(t *testing.T, b tab) {
		b.tabTo("Skip to the content")
		b.press("\r")
		b.tabTo("order-1043")
		b.enter()
		b.tabTo("Settle attempt 2")
		b.enter()
		b.tabTo("it succeeded")
		b.press(" ")
		b.tabTo("Reason")
		b.press("seen in the dashboard")
		b.tabTo("I have checked")
		b.press(" ")
		if status := b.enter(); status != http.StatusConflict {
			t.Errorf("a success without an id got the status %d", status)
		}
		b.inspect("console-settle")

		b.tabTo("the provider's id for it")
		order, err := o.journal.Get(t.Context(), "order-1043")
		must(t, err)
		b.press(order.Attempts[1].PaymentID)
		b.tabTo("I have checked")
		b.press(" ")
		b.enter()
		b.shows("on-call: seen in the dashboard")
		o.expect(t, "order-1043", journal.Paid)
	})

	visit("a form on another origin", func(t *testing.T, b tab) {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/?view=cancel&operation=payment&reference=order-1040">
				<input name="reason" value="none"><button name="confirm" value="yes">Go</button></form>`, o.url)
		}))
		defer other.Close()
		b.open(other.URL)
		if status := b.load(click("button")); status != http.StatusForbidden {
			t.Errorf("status %d, want 403", status)
		}
		o.expect(t, "order-1040", journal.Pending)
	})

	visit("a long reference with markup", func(t *testing.T, b tab) {
		reference := "<b>주문</b>  & " + strings.Repeat("W", 200)
		_, err := o.journal.Authorize(t.Context(), payonce.PaymentParams{Reference: reference, Amount: 99999999, Currency: "EUR", PaymentMethod: "pm_card_visa"})
		must(t, err)
		b.follow(`.open [href$=held]`)
		b.inspect("console-long-list")
		b.follow("tr:last-child a")
		b.inspect("console-long-order")
		b.follow("#cancel")
		b.shows("Cancel " + reference)
		b.inspect("console-cancel")
	})

	visit("export", func(t *testing.T, b tab) {
		folder := t.TempDir()
		_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
		must(t, err)
		b.follow(`[href$=export]`)
		b.inspect("console-export")
		b.do(chromedp.SetValue(chromedp.CSS("#from"), "2020-01-01"), chromedp.SetValue(chromedp.CSS("#to"), "2120-01-01"), click("#download"))
		for {
			file, err := os.ReadFile(filepath.Join(folder, "payonce-2020-01-01-to-2120-01-01.csv"))
			if strings.Contains(string(file), ",order-1001,1,pay,paid,42.00,42.00,EUR,") {
				return
			} else if b.ctx.Err() != nil {
				t.Fatalf("the download has %q (error %v)", file, err)
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
}
