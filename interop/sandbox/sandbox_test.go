// Package sandbox_test runs the conformance suite against a provider's sandbox:
//
//	PAYONCE_TEST_KEY=sk_test_... go -C interop test ./sandbox -v -run 'TestSandbox$' -provider stripe -url https://api.stripe.com
//
// Toss also needs -method, a billing key, and -customer, its customerKey. PortOne
// needs -method, a billing key of a test channel. For PayPal the key is
// clientID:secret, and a sandbox buyer approves each order at the link that is printed.
package sandbox_test

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/mockserver"
)

var given = sandbox{key: os.Getenv("PAYONCE_TEST_KEY")}

func init() {
	flag.StringVar(&given.provider, "provider", "stripe", "stripe, toss, portone or paypal")
	flag.StringVar(&given.url, "url", "", "the sandbox's base URL")
	flag.StringVar(&given.method, "method", "", "a billing key, for Toss and PortOne")
	flag.StringVar(&given.customer, "customer", "", "the billing key's customerKey, for Toss")
}

func TestSandbox(t *testing.T) {
	if given.url == "" && given.key == "" {
		t.Skip("it needs -url, and a test key in PAYONCE_TEST_KEY")
	}
	given.askBuyer = func(_, link string) error {
		_, err := os.Stdout.WriteString("Approve this order as a sandbox buyer: " + link + "\n")
		return err
	}
	given.run(t)
}

func (s sandbox) run(t *testing.T) {
	target, err := s.target()
	if err != nil {
		t.Fatal(err)
	}
	server := providertest.Server{URL: s.url, Transport: http.DefaultTransport, Approve: s.approve}
	providertest.Basics(t, func(t *testing.T, rule func(*providertest.Shop)) {
		rule(&providertest.Shop{T: t, Target: target, Server: server})
	})
}

// onMock points s at a mock on loopback.
func (s *sandbox) onMock(t *testing.T) *mockserver.Server {
	srv := mockserver.New(targets[s.provider].Dialect...)
	listener := httptest.NewServer(srv)
	t.Cleanup(listener.Close)
	t.Cleanup(srv.Close)
	s.url, s.askBuyer = listener.URL+"/", func(id, _ string) error { return srv.BuyerPays(id, "") }
	return srv
}

func TestSandboxOnTheMock(t *testing.T) {
	for provider, target := range targets {
		t.Run(provider, func(t *testing.T) {
			s := sandbox{provider: provider, key: target.APIKey, method: target.Card, customer: target.Customer}
			srv := s.onMock(t)
			srv.RevokeKey(s.key + "wrong") // the mock takes any key that it has not been told about
			s.run(t)
			for _, v := range srv.Violations() {
				if v.Kind != mockserver.KeyReused { // one rule does that on purpose
					t.Error(v)
				}
			}
			if len(srv.Charges()) < 5 {
				t.Errorf("the suite made only %d charges", len(srv.Charges()))
			}
		})
	}
}

func TestALiveKeyIsRefused(t *testing.T) {
	for _, s := range []sandbox{
		{provider: "stripe", key: "sk_live_1"},
		{provider: "stripe", key: "rk_live_sk_test_1"},
		{provider: "toss", key: "live_sk_1", method: "billing_key", customer: "customer-1"},
		{provider: "portone", key: "secret", method: "billing_key_live"},
	} {
		srv := s.onMock(t)
		if _, err := s.target(); err == nil || !strings.Contains(err.Error(), "real money") || strings.Contains(err.Error(), s.key) {
			t.Errorf("%s: got %v", s.key, err)
		}
		if len(srv.Charges()) > 0 {
			t.Errorf("%s: charged %v", s.key, srv.Charges())
		}
	}
	for base, want := range map[string]bool{
		"https://api-m.sandbox.paypal.com": true, "https://api-m.paypal.com": false, "https://sandbox.paypal.com.example": false,
	} {
		if isPayPalSandbox(base) != want {
			t.Errorf("%s is a sandbox: want %v", base, want)
		}
	}
}
