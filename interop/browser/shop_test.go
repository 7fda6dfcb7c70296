package browser

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// startShop builds and runs examples/shop on a free loopback port, and returns its URL.
func startShop(t *testing.T) (url string) {
	program := filepath.Join(t.TempDir(), "shop")
	build := exec.Command("go", "build", "-o", program, "./examples/shop")
	build.Dir = "../.."
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	shop := exec.Command(program, "-port", "0")
	shop.Stderr = t.Output()
	printed, err := shop.StdoutPipe()
	must(t, err)
	must(t, shop.Start())
	t.Cleanup(func() {
		must(t, shop.Process.Signal(os.Interrupt))
		must(t, shop.Wait())
	})
	_, err = fmt.Fscanf(printed, "Shop: %s", &url)
	must(t, err)
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("the shop is at %s, not on loopback", url)
	}
	return url
}

func TestShop(t *testing.T) {
	b := openBrowser(t)
	shop := startShop(t)
	order := func(name string, visit func(b tab)) {
		t.Run(name, func(t *testing.T) {
			b := tab{t, b.ctx}
			b.open(shop)
			b.follow("#buy")
			visit(b)
		})
	}
	pay := func(b tab, card string) {
		b.do(click("[value=pm_card_" + card + "]"))
		b.follow("#pay")
	}
	paidOnce := []string{"Teapots shipped: 1.", "Charges for this order: 1"}

	order("a decline and another card", func(b tab) {
		pay(b, "chargeDeclined")
		b.shows("Your card was declined", "Charges for this order: 0")
		pay(b, "visa")
		b.shows(paidOnce...)
		b.follow("#order")
		b.shows("1. Payment of 42.00 EUR", "It was declined.", "2. Payment of 42.00 EUR", "The money moved.")
	})
	order("a challenge by keyboard", func(b tab) {
		b.tabTo("One that works")
		b.press(kb.ArrowDown + kb.ArrowDown)
		b.tabTo("Pay 42.00 EUR")
		b.enter()
		b.inspect("shop-bank")
		b.tabTo("Yes, pay")
		b.enter()
		b.shows(paidOnce...)
	})
	order("an abandoned challenge in an old tab", func(b tab) {
		pay(b, "threeDSecure2Required")
		bank := eval[string](b, "location.href")
		b.follow("#abandon")
		b.shows("waiting for your bank", "Charges for this order: 0")
		pay(b, "visa")
		b.open(bank)
		b.follow("#pass")
		b.shows(paidOnce...)
	})
	order("an abandoned challenge cancelled in the console", func(b tab) {
		page := eval[string](b, "location.href")
		pay(b, "threeDSecure2Required")
		b.follow("#abandon")
		b.follow("#order")
		b.follow("#cancel")
		b.do(chromedp.SendKeys(chromedp.CSS("#reason"), "out of teapots"), click("[name=confirm]"))
		b.follow(".danger")
		b.shows("demo: out of teapots")
		b.open(page)
		pay(b, "visa")
		b.shows("This order is cancelled", "Charges for this order: 0")
	})
	order("a bad network and a second click", func(b tab) {
		b.follow("#network")
		pay(b, "visa")
		b.shows("fault: drop-after")
		b.shows(paidOnce...)
		pay(b, "visa")
		b.shows(paidOnce...)
		b.inspect("shop-order")
	})
}
