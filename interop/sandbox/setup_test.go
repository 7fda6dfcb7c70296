package sandbox_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/mockserver"
)

// sandbox is what the user gives.
type sandbox struct {
	provider, url, key string
	method, customer   string
	// askBuyer has somebody approve a PayPal order.
	askBuyer func(id, link string) error
}

var targets = map[string]providertest.Target{
	"stripe": providertest.Stripe, "toss": providertest.TossBilling, "portone": providertest.PortOne, "paypal": providertest.PayPal,
}

// target returns what to run, once it is certain that no real money can move.
func (s *sandbox) target() (providertest.Target, error) {
	s.provider, s.key = strings.ToLower(strings.TrimSpace(s.provider)), strings.TrimSpace(s.key)
	s.url = strings.TrimRight(strings.TrimSpace(s.url), "/")
	target, known := targets[s.provider]
	switch {
	case !known:
		return target, fmt.Errorf("-provider must be stripe, toss, portone or paypal, not %q", s.provider)
	case s.url == "" || s.key == "":
		return target, errors.New("both -url and PAYONCE_TEST_KEY are required")
	case (s.provider == "toss" || s.provider == "portone") && s.method == "", s.provider == "toss" && s.customer == "":
		return target, errors.New("-method must be a billing key, and at Toss -customer its customerKey")
	}
	if err := s.checkTestMode(); err != nil {
		return target, fmt.Errorf("refusing to run, since real money could move: %w", err)
	}
	if target.APIKey = s.key; s.provider != "stripe" { // only Stripe has test payment methods of fixed names
		target.Card, target.Customer, target.BadCard = s.method, s.customer, ""
	}
	return target, nil
}

func (s *sandbox) checkTestMode() error {
	switch s.provider {
	case "stripe":
		if !strings.HasPrefix(s.key, "sk_test_") && !strings.HasPrefix(s.key, "rk_test_") {
			return errors.New("the key does not start with sk_test_ or rk_test_")
		}
	case "toss":
		if !strings.HasPrefix(s.key, "test_") {
			return errors.New("the key does not start with test_")
		}
	case "paypal": // its keys look alike, and each works on one host only
		if !isPayPalSandbox(s.url) {
			return errors.New("the URL is not under sandbox.paypal.com")
		}
	case "portone": // one key serves both modes, and the billing key's channel decides
		type channel struct{ Type string }
		var info struct{ Channels []channel }
		if err := call(s, http.MethodGet, "/billing-keys/"+url.PathEscape(s.method), "", &info); err != nil {
			return err
		}
		if len(info.Channels) == 0 || slices.ContainsFunc(info.Channels, func(c channel) bool { return c.Type != "TEST" }) {
			return errors.New("the billing key is not of a test channel")
		}
	}
	return nil
}

func isPayPalSandbox(base string) bool {
	u, err := url.Parse(base)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || strings.HasSuffix(strings.ToLower(u.Hostname()), ".sandbox.paypal.com")
}

// approve creates a PayPal order, and waits until its buyer has approved it.
func (s *sandbox) approve(p mockserver.Purchase) (string, error) {
	intent := "CAPTURE"
	if p.Hold {
		intent = "AUTHORIZE"
	}
	var order struct {
		ID, Status string
		Links      []struct{ Rel, Href string }
	}
	err := call(s, http.MethodPost, "/v2/checkout/orders", fmt.Sprintf(
		`{"intent":%q,"purchase_units":[{"custom_id":%q,"amount":{"currency_code":%q,"value":"%d.%02d"}}]}`,
		intent, p.Reference, p.Currency, p.Amount/100, p.Amount%100), &order)
	for _, link := range order.Links {
		if link.Rel == "approve" {
			err = s.askBuyer(order.ID, link.Href)
		}
	}
	for pause := time.Duration(0); err == nil && order.Status != "APPROVED"; pause = time.Second {
		time.Sleep(pause)
		err = call(s, http.MethodGet, "/v2/checkout/orders/"+order.ID, "", &order)
	}
	return order.ID, err
}

// call sends one request to PortOne or PayPal, and decodes its reply.
func call[T any](s *sandbox, method, path, body string, reply *T) error {
	authorize := func(req *http.Request) { req.Header.Set("Authorization", "PortOne "+s.key) }
	if id, secret, _ := strings.Cut(s.key, ":"); s.provider == "paypal" {
		var token struct {
			Value string `json:"access_token"`
		}
		if err := send(http.MethodPost, s.url+"/v1/oauth2/token", "grant_type=client_credentials", &token, func(req *http.Request) {
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			req.SetBasicAuth(id, secret)
		}); err != nil {
			return err
		}
		authorize = func(req *http.Request) { req.Header.Set("Authorization", "Bearer "+token.Value) }
	}
	return send(method, s.url+path, body, reply, authorize)
}

func send[T any](method, target, body string, reply *T, prepare func(*http.Request)) error {
	req, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	prepare(req)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the sandbox answered %s", resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}
