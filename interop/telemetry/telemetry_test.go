package telemetry

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shop runs on virtual time, with a journal on the mock's Stripe.
type shop struct {
	*journal.Journal
	db        *sql.DB
	stripe    *mockserver.Server
	hookFails bool
}

func openShop(t *testing.T, onAttempt func(context.Context, payonce.Attempt)) *shop {
	s := &shop{stripe: mockserver.Start(t, mockserver.StripeDialect(), mockserver.InMemory())}
	client, err := payonce.New(payonce.Config{
		Provider: payonce.Stripe, BaseURL: s.stripe.URL, HTTPClient: s.stripe.Client(), APIKey: "sk_test_hidden", OnAttempt: onAttempt})
	must(t, err)
	s.db, err = sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=synchronous(off)")
	must(t, err)
	t.Cleanup(func() { s.db.Close() })
	s.Journal, err = journal.Open(t.Context(), s.db, client, journal.OnSettled(func(context.Context, *sql.Tx, journal.Entry) error {
		if s.hookFails {
			return errors.New("the shop's table is missing")
		}
		return nil
	}))
	must(t, err)
	return s
}

func (s *shop) pay(ctx context.Context, reference, card string) error {
	_, err := s.Pay(ctx, payonce.PaymentParams{Reference: reference, Amount: 4200, Currency: "EUR", PaymentMethod: "pm_card_" + card})
	return err
}

func TestEachRequestIsASpanOfTheCheckout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("shop")
		s := openShop(t, TraceAttempts(tracer))
		s.stripe.Script(mockserver.None, mockserver.DropBefore, mockserver.Unavailable, mockserver.Slow.For(80*time.Millisecond))
		ctx, checkout := tracer.Start(t.Context(), "checkout")
		must(t, s.pay(ctx, "order-1", "visa"))

		var got []string
		for _, span := range recorder.Ended() {
			attributes := map[string]string{}
			for _, a := range span.Attributes() {
				attributes[string(a.Key)] = a.Value.String()
			}
			if text := fmt.Sprint(attributes, span.Status()); strings.Contains(text, "hidden") || strings.Contains(text, "pm_") {
				t.Errorf("a span holds a secret: %s", text)
			}
			if span.Parent().SpanID() != checkout.SpanContext().SpanID() {
				t.Errorf("%s is outside the checkout's trace", span.Name())
			}
			if span.Name() == "payonce pay" {
				got = append(got, fmt.Sprintf("%s [%s] %v %v", attributes["payonce.reference"],
					attributes["http.response.status_code"], span.Status().Code, span.EndTime().Sub(span.StartTime())))
			}
		}
		want := []string{"order-1 [200] Unset 0s", "order-1 [] Error 0s", "order-1 [503] Error 0s", "order-1 [200] Unset 80ms"}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func openMeasuredShop(t *testing.T) (s *shop, scrape func() *httptest.ResponseRecorder) {
	registry := prometheus.NewPedanticRegistry()
	s = openShop(t, MeasureAttempts(registry))
	registry.MustRegister(Backlog{s.Journal})
	return s, func() *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return w
	}
}

func TestMetricsShowRequestsAndWhatIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, scrape := openMeasuredShop(t)
		s.stripe.Script(mockserver.None, mockserver.CutBody, mockserver.BadGateway)
		must(t, s.pay(t.Context(), "order-1", "visa"))
		time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
		_ = s.pay(t.Context(), "order-2", "threeDSecure2Required")
		time.Sleep(time.Minute)

		page := scrape().Body.String()
		for _, line := range []string{
			`payonce_request_seconds_count{operation="pay",status="200"} 4`,
			`payonce_request_seconds_count{operation="pay",status="502"} 1`,
			`payonce_request_seconds_count{operation="pay",status="none"} 1`,
			`payonce_open{state="pending"} 1`, `payonce_oldest_seconds{state="pending"} 60`, `payonce_open{state="in_doubt"} 0`,
		} {
			if !strings.Contains(page, line+"\n") {
				t.Errorf("the metrics lack %s:\n%s", line, page)
			}
		}
	})
}

// TestAlerts scrapes a shop through 20 minutes of each trouble, and has Prometheus's own tool judge alerts.yml on those series.
func TestAlerts(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not on PATH")
	}
	must(t, err)
	rules, err := filepath.Abs("alerts.yml")
	must(t, err)

	for _, c := range []struct {
		name    string
		trouble func(*shop)
		firing  []string
	}{
		{"declines and challenges", func(*shop) {}, nil},
		{"an outage in the middle of a payment", func(s *shop) {
			s.stripe.Script(mockserver.None)
			s.stripe.Sustain(mockserver.DropAfter, mockserver.DropBefore.OnLookups())
		}, []string{"PaymentInDoubt", "ProviderFailing"}},
		{"a revoked key", func(s *shop) { s.stripe.RevokeKey("sk_test_hidden") }, []string{"ProviderFailing"}},
		{"a failing OnSettled", func(s *shop) { s.hookFails = true }, []string{"ShopNotTold"}},
		{"a lost database", func(s *shop) { s.db.Close() }, []string{"PaymentInDoubt"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			test := fmt.Sprintf("rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", rules)
			synctest.Test(t, func(t *testing.T) {
				for name, values := range watch(t, c.trouble) {
					test += fmt.Sprintf("  - {series: %q, values: %q}\n", name, strings.Join(values, " "))
				}
			})
			test += "  promql_expr_test:\n  - expr: sum by (alertname) (ALERTS{alertstate='firing'})\n    eval_time: 20m\n    exp_samples:\n"
			for _, alert := range c.firing {
				test += fmt.Sprintf("    - {labels: '{alertname=%q}', value: 1}\n", alert)
			}
			file := filepath.Join(t.TempDir(), "test.yml")
			must(t, os.WriteFile(file, []byte(test), 0o600))
			if output, err := exec.Command(promtool, "test", "rules", file).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}

var sample = regexp.MustCompile(`(?m)^(payonce_\S+) (\S+)$`)

// watch pays one order a minute, with trouble after the first, and returns each series' values by the minute.
func watch(t *testing.T, trouble func(*shop)) map[string][]string {
	const minutes = 21
	s, scrape := openMeasuredShop(t)
	series := map[string][]string{}
	ticks := time.Tick(time.Minute)
	for minute := range minutes {
		if minute == 1 {
			trouble(s)
		}
		_ = s.pay(t.Context(), fmt.Sprint("order-", minute), []string{"visa", "chargeDeclined", "threeDSecure2Required"}[minute%3])
		for _, match := range sample.FindAllStringSubmatch(scrape().Body.String(), -1) {
			if series[match[1]] == nil {
				series[match[1]] = slices.Repeat([]string{"_"}, minutes)
			}
			series[match[1]][minute] = match[2]
		}
		<-ticks
	}
	return series
}
