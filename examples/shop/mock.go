package main

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// mockStripe stands in for Stripe, the network on the way there, and the buyer's bank.
type mockStripe struct {
	server     *mockserver.Server
	socket     *httptest.Server
	account    stripeAccount
	badNetwork atomic.Bool
}

func startMockStripe(shopURL string) (*mockStripe, error) {
	m := &mockStripe{server: mockserver.New(mockserver.StripeDialect())}
	secret := "whsec_" + rand.Text()
	if err := m.server.SendWebhooks(mockserver.Webhook{URL: shopURL + "/stripe", Secret: secret}); err != nil {
		return nil, err
	}
	m.socket = httptest.NewServer(m.server)
	// Each run has an account of its own, since the mock forgets what PostgreSQL keeps.
	m.account = stripeAccount{url: m.socket.URL, key: "sk_test_" + rand.Text(), webhookSecret: secret}
	return m, nil
}

func (m *mockStripe) close() {
	m.server.Close()
	m.socket.Close()
}

// around adds the network's switch and the bank's page to the shop.
func (m *mockStripe) around(shop http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{id}/network", m.switchNetwork)
	mux.HandleFunc("GET /orders/{id}/bank", func(w http.ResponseWriter, r *http.Request) { render(w, "bank", r.PathValue("id")) })
	mux.HandleFunc("POST /orders/{id}/bank", m.answerChallenge)
	mux.HandleFunc("POST /orders/{id}/pay", func(w http.ResponseWriter, r *http.Request) {
		shop.ServeHTTP(toMockBank{w}, r)
	})
	mux.Handle("/", shop)
	return mux
}

func (m *mockStripe) switchNetwork(w http.ResponseWriter, r *http.Request) {
	bad := r.FormValue("network") == "bad"
	m.badNetwork.Store(bad)
	m.server.ClearFaults()
	if bad {
		// The next charge loses its reply for certain. After that, half of all requests fail.
		m.server.Script(mockserver.None, mockserver.DropAfter)
		if err := m.server.Randomize(uint64(time.Now().UnixNano()), 0.5, mockserver.Storm()); err != nil {
			fail(w, err)
			return
		}
	}
	showOrder(w, r, r.PathValue("id"))
}

func (m *mockStripe) answerChallenge(w http.ResponseWriter, r *http.Request) {
	id := r.FormValue("payment_intent")
	_ = m.server.BuyerPays(id, "") // if it is too late, the order's page shows why
	m.server.Wait()                // for the webhook
	back := "/orders/" + url.PathEscape(r.PathValue("id")) + "?payment_intent=" + url.QueryEscape(id)
	http.Redirect(w, r, back, http.StatusSeeOther)
}

// toMockBank sends the buyer to the demo's bank, since the mock's own address for a challenge does not exist.
type toMockBank struct{ http.ResponseWriter }

func (w toMockBank) WriteHeader(status int) {
	if to, err := url.Parse(w.Header().Get("Location")); err == nil && strings.HasSuffix(to.Host, ".invalid") {
		w.Header().Set("Location", "bank?payment_intent="+url.QueryEscape(to.Query().Get("payment_intent")))
	}
	w.ResponseWriter.WriteHeader(status)
}

// stripeView is the mock's side of one order.
type stripeView struct {
	BadNetwork bool
	Requests   []mockserver.Request
	Charges    int
}

func (m *mockStripe) view(order string) *stripeView {
	return &stripeView{
		BadNetwork: m.badNetwork.Load(),
		Requests:   slices.DeleteFunc(m.server.Requests(), func(r mockserver.Request) bool { return r.Reference != order || r.Method != http.MethodPost }),
		Charges:    len(slices.DeleteFunc(m.server.Charges(), func(c mockserver.Entry) bool { return c.Reference != order })),
	}
}
