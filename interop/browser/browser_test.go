// Package browser tests the example shop and the console in headless Chromium.
package browser

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var screenshots = flag.String("screenshots", "", "a `folder` for pictures of the pages; docs/console.png is one of them")

type step = chromedp.Action[chromedp.Void]

// tab is a page in a browser of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser fails the test if a page logs an error, such as a breach of its content security policy.
func openBrowser(t *testing.T) tab {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on PATH")
	}
	must(t, err)
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(program), chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for _, name := range []string{"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync", "hide-scrollbars"} {
		options = append(options, chromedp.Flag(name, true))
	}
	// chromedp makes an empty profile, removes it afterwards, and talks to the browser through a pipe.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)

	var reading sync.WaitGroup
	t.Cleanup(func() { closeTab(); stopBrowser(); cancel(); reading.Wait() })
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1100, 760))
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Source != "network" && (m.Type == "error" || m.IsException()) { // the tests read statuses themselves
				t.Errorf("the browser logged: %s", m)
			}
		}
	})
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b tab) do(steps ...step) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// load runs steps that lead to another page, and returns its status.
func (b tab) load(steps ...step) int64 {
	b.t.Helper()
	resp, err := chromedp.RunResponse(b.ctx, steps...)
	must(b.t, err)
	return resp.Status
}

func (b tab) open(url string) { b.t.Helper(); b.load(chromedp.Navigate(url)) }

func (b tab) follow(selector string) { b.t.Helper(); b.load(click(selector)) }

func click(selector string) step { return chromedp.Click(chromedp.CSS(selector)) }

func eval[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	must(b.t, err)
	return value
}

// shows waits until the page shows the texts, since a page may refresh itself.
func (b tab) shows(texts ...string) {
	b.t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for _, text := range texts {
		for {
			page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			if strings.Contains(page, text) {
				break
			}
			if time.Now().After(deadline) {
				b.t.Fatalf("the page does not show %q (error %v):\n%s", text, err, page)
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// tabTo presses Tab until a control with this text has the focus, which must be visible.
func (b tab) tabTo(text string) {
	b.t.Helper()
	for range 60 {
		b.do(chromedp.KeyEvent(kb.Tab))
		name := eval[string](b, `(e => e == document.body ? "" : e.ariaLabel || e.labels?.[0]?.innerText || e.innerText)(document.activeElement)`)
		if strings.Contains(name, text) {
			if eval[string](b, "getComputedStyle(document.activeElement).outlineStyle") == "none" {
				b.t.Errorf("%q has the focus, and does not show it", text)
			}
			return
		}
	}
	b.t.Fatalf("the Tab key does not reach %q", text)
}

func (b tab) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

func (b tab) enter() int64 { b.t.Helper(); return b.load(chromedp.KeyEvent(kb.Enter)) }

// inspect checks the page on a small phone and on a laptop, and takes its pictures.
func (b tab) inspect(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		suffix        string
		width, height int64
	}{{"-phone", 320, 640}, {"", 1100, 760}} {
		b.do(chromedp.EmulateViewport(screen.width, screen.height))
		if extra := eval[int](b, "(e => e.scrollWidth - e.clientWidth)(document.documentElement)"); extra > 0 {
			b.t.Errorf("%s is %d pixels too wide for a screen of %d", name, extra, screen.width)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			must(b.t, err)
			must(b.t, os.WriteFile(filepath.Join(*screenshots, name+screen.suffix+".png"), picture, 0o644))
		}
	}
	if unnamed := eval[[]string](b, `[...document.querySelectorAll("input:not([type=hidden])")].filter(e => !e.ariaLabel && !e.labels.length).map(e => e.name)`); len(unnamed) > 0 {
		b.t.Errorf("%s has fields without a label: %q", name, unnamed)
	}
	if loaded := eval[[]string](b, `performance.getEntriesByType("resource").map(e => e.name)`); len(loaded) > 0 {
		b.t.Errorf("%s loads %q", name, loaded)
	}
}
