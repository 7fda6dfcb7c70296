package payonce_test

import (
	"net/http"
	"net/http/cookiejar"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
)

func TestBadConfigNamesTheField(t *testing.T) {
	for _, tc := range []struct {
		want   string
		change func(*payonce.Config)
	}{
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "" }},
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "pay.example/v1" }},
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "localhost:8080" }},
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "ftp://pay.example" }},
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "https://me:" + apiKey + "@pay.example" }},
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "https://me:" + apiKey + "@pay.example/%" }},
		{"BaseURL", func(c *payonce.Config) { c.BaseURL = "https://pay.example?v=1" }},
		{"AllowInsecureHTTP", func(c *payonce.Config) { c.BaseURL = "http://pay.example" }},
		{"AllowInsecureHTTP", func(c *payonce.Config) { c.BaseURL = "http://127.0.0.1.example" }},
		{"APIKey", func(c *payonce.Config) { c.APIKey = " " }},
		{"APIKey", func(c *payonce.Config) { c.APIKey = "Bearer " + apiKey }},
		{"APIKey", func(c *payonce.Config) { c.APIKey = apiKey + "\r\nX: y" }},
		{"KeyRetention", func(c *payonce.Config) { c.KeyRetention = 24 }},
		{"Retry.MaxAttempts", func(c *payonce.Config) { c.Retry.MaxAttempts = -1 }},
		{"Retry.MaxElapsed", func(c *payonce.Config) { c.Retry.MaxElapsed = 30 }},
		{"Retry.AttemptTimeout", func(c *payonce.Config) { c.Retry.AttemptTimeout = -time.Second }},
		{"Retry.InitialBackoff", func(c *payonce.Config) { c.Retry.InitialBackoff = 1<<63 - 1 }},
		{"Retry.MaxBackoff", func(c *payonce.Config) { c.Retry.MaxBackoff = -1 }},
		{"must not exceed", func(c *payonce.Config) { c.Retry.InitialBackoff, c.Retry.MaxBackoff = time.Minute, time.Second }},
	} {
		cfg := payonce.Config{BaseURL: "https://pay.example", APIKey: apiKey}
		tc.change(&cfg)
		_, err := payonce.New(cfg)
		if wantText(t, err, tc.want); err != nil && strings.Contains(err.Error(), apiKey) {
			t.Errorf("the error shows the secret: %v", err)
		}
	}
}

func TestInputAsPeopleWriteIt(t *testing.T) {
	for base, want := range map[string]string{
		"http://127.0.0.1:0":          "http://127.0.0.1:0/payments",
		" HTTP://LocalHost:0/v1//\n":  "http://LocalHost:0/v1/payments",
		"http://[::1]:0/a%2Fb/":       "http://[::1]:0/a%2Fb/payments",
		"https://127.0.0.1:0/결제 api/": "https://127.0.0.1:0/%EA%B2%B0%EC%A0%9C%20api/payments",
	} {
		s := &script{writes: steps{func(req *http.Request) (*http.Response, error) {
			if got := req.URL.String(); got != want || req.Header.Get("Authorization") != "Bearer "+apiKey {
				t.Errorf("sent to %s with %v, want %s", got, req.Header, want)
			}
			return paid(req)
		}}}
		client := newClient(t, payonce.Config{BaseURL: base, APIKey: apiKey + "\n", HTTPClient: &http.Client{Transport: s.transport()}})
		payment, err := client.CreatePayment(t.Context(), payonce.PaymentParams{Amount: 50_000, Currency: " krw", PaymentMethod: "pm_card "})
		wantOutcome(t, payonce.Succeeded, payment, err)
		if got := s.sent[0].body; got != `{"amount":50000,"currency":"KRW","paymentMethod":"pm_card"}` {
			t.Errorf("sent %s", got)
		}
	}
	newClient(t, payonce.Config{BaseURL: "http://pay.example", AllowInsecureHTTP: true})
}

func TestBadParamsNameTheFieldAndSendNothing(t *testing.T) {
	many := map[string]string{}
	for i := range 501 {
		many[strconv.Itoa(i)] = ""
	}
	s := &script{writes: steps{paid}}
	client := s.client(t, payonce.Config{})
	type params = payonce.PaymentParams
	for _, tc := range []struct {
		want   string
		change func(*params)
	}{
		{"Amount", func(p *params) { p.Amount = 0 }},
		{"Amount", func(p *params) { p.Amount = -1 }},
		{"Amount", func(p *params) { p.Amount = 1 << 53 }},
		{"Currency", func(p *params) { p.Currency = "" }},
		{"Currency", func(p *params) { p.Currency = "₩" }},
		{"PaymentMethod", func(p *params) { p.PaymentMethod = " " }},
		{"PaymentMethod", func(p *params) { p.PaymentMethod = strings.Repeat("x", 256) }},
		{"Reference", func(p *params) { p.Reference = "\xff" }},
		{"Metadata must have at most 500", func(p *params) { p.Metadata = many }},
		{"Metadata must have at most 32 KiB", func(p *params) { p.Metadata = map[string]string{"k": strings.Repeat("x", 32<<10)} }},
		{`Metadata["k"]`, func(p *params) { p.Metadata = map[string]string{"k": "\xff"} }},
	} {
		for intent, want := range map[payonce.Intent]payonce.Outcome{{}: payonce.NotExecuted, payonce.NewIntent(): payonce.Unknown} {
			p := withIntent(order, intent)
			tc.change(&p)
			payment, err := client.CreatePayment(t.Context(), p)
			if e := checked(t, want, payment, err); e.Intent != intent || e.MayHaveExecuted {
				t.Errorf("got %#v", e)
			}
			wantText(t, err, "PaymentParams."+tc.want)
		}
	}
	refund, err := client.CreateRefund(t.Context(), payonce.RefundParams{Amount: 1})
	wantText(t, checked(t, payonce.NotExecuted, refund, err), "RefundParams.PaymentID")
	payment, err := client.ResolvePayment(t.Context(), payonce.Intent{})
	wantText(t, checked(t, payonce.Unknown, payment, err), "intent is zero")
	payment, err = client.GetPayment(t.Context(), "")
	wantText(t, checked(t, payonce.Unknown, payment, err), "id is required")
	if s.wantSent(t, 0); len(s.queried) != 0 {
		t.Errorf("sent %+v", s.queried)
	}
}

func TestHTTPClientLendsItsJarAndTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{writes: steps{respond(503, "", "Set-Cookie", "node=7"), silent, func(req *http.Request) (*http.Response, error) {
			if got := req.Header.Get("Cookie"); got != "node=7" {
				t.Errorf("Cookie is %q", got)
			}
			return paid(req)
		}}}
		jar, _ := cookiejar.New(nil)
		own := &http.Client{Transport: s.transport(), Jar: jar, Timeout: time.Second}
		start := time.Now()
		payment, err := newClient(t, payonce.Config{BaseURL: scriptedURL, HTTPClient: own}).CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)
		if time.Since(start) > 2*time.Second || own.CheckRedirect != nil || own.Timeout != time.Second {
			t.Errorf("took %v with %+v", time.Since(start), own)
		}
	})
}
