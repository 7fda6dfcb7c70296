package providers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v85"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An answer is one documented reply. $order stands for the order's id.
type answer struct {
	status int
	body   string
}

// pay makes one payment, and returns the error that the recipe returned.
type pay func(context.Context, payonce.Intent, Order) error

// A provider is a profile, the replies that its provider documents, and its recipe.
type provider struct {
	name    string
	profile payonce.Provider
	// keyHeader and keyFormat are stated apart from the profile, which they check.
	keyHeader, keyFormat string
	running              string // the body of the 409 while the first request runs
	// answers are chosen by the word that follows the number in an order's id, as in "order-7-declined".
	answers map[string]answer
	connect func(t testing.TB, hc *http.Client, url string) pay
}

const (
	uuidV4 = `[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`

	paid, declined, pending, paidBefore, invalid = "", "declined", "pending", "paidbefore", "invalid"
)

var orderID = regexp.MustCompile(`order-\d+(?:-([a-z]+))?`)

var stripeProvider = provider{
	name: "Stripe", profile: payonce.Stripe, keyHeader: "Idempotency-Key", keyFormat: uuidV4,
	answers: map[string]answer{
		paid:       {200, `{"id":"pi_1","object":"payment_intent","status":"succeeded","last_payment_error":null,"metadata":{"order_id":"$order"}}`},
		declined:   {402, `{"error":{"type":"card_error","code":"card_declined","decline_code":"insufficient_funds"}}`},
		pending:    {200, `{"id":"pi_1","object":"payment_intent","status":"requires_action"}`},
		paidBefore: {400, `{"error":{"type":"invalid_request_error","code":"payment_intent_unexpected_state","payment_intent":{"id":"pi_1","status":"succeeded"}}}`},
		invalid:    {400, `{"error":{"type":"invalid_request_error","code":"resource_missing","param":"payment_method"}}`},
	},
	connect: func(_ testing.TB, hc *http.Client, url string) pay {
		sc := stripeAt(hc, url)
		return func(ctx context.Context, intent payonce.Intent, o Order) error {
			_, err := PayStripe(ctx, sc, intent, o)
			return err
		}
	},
}

var payPalProvider = provider{
	name: "PayPal", profile: payonce.PayPal, keyHeader: "PayPal-Request-Id", keyFormat: uuidV4,
	running: `{"name":"RESOURCE_CONFLICT","details":[{"issue":"PREVIOUS_REQUEST_IN_PROGRESS"}]}`,
	answers: map[string]answer{
		paid:       {201, `{"id":"$order","status":"COMPLETED","purchase_units":[{"payments":{"captures":[{"id":"C1","status":"COMPLETED"}]}}]}`},
		declined:   {422, `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"INSTRUMENT_DECLINED"}]}`},
		"refused":  {201, `{"id":"$order","status":"COMPLETED","purchase_units":[{"payments":{"captures":[{"id":"C1","status":"DECLINED"}]}}]}`},
		pending:    {201, `{"id":"$order","status":"COMPLETED","purchase_units":[{"payments":{"captures":[{"id":"C1","status":"PENDING"}]}}]}`},
		paidBefore: {422, `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"ORDER_ALREADY_CAPTURED"}]}`},
		invalid:    {422, `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"ORDER_NOT_APPROVED"}]}`},
	},
	connect: func(t testing.TB, hc *http.Client, url string) pay {
		return func(ctx context.Context, intent payonce.Intent, o Order) error {
			// A client for each call, since its CaptureOrder writes to the client without a lock.
			pc, err := NewPayPal(hc, "id", "secret", url)
			if err != nil {
				t.Error(err)
				return err
			}
			_, err = PayPayPal(ctx, pc, intent, o.ID)
			return err
		}
	},
}

var providers = []provider{stripeProvider, payPalProvider, {
	name: "Toss", profile: payonce.Toss, keyHeader: "Idempotency-Key", keyFormat: uuidV4,
	running: `{"code":"IDEMPOTENT_REQUEST_PROCESSING","message":"처리 중"}`,
	answers: map[string]answer{
		paid:       {200, `{"paymentKey":"pk_1","orderId":"$order","status":"DONE","totalAmount":50000,"discount":null,"cancels":null}`},
		declined:   {403, `{"code":"REJECT_CARD_PAYMENT","message":"한도 초과"}`},
		pending:    {200, `{"paymentKey":"pk_1","orderId":"$order","status":"WAITING_FOR_DEPOSIT","totalAmount":50000}`},
		paidBefore: {400, `{"code":"ALREADY_PROCESSED_PAYMENT","message":"처리된 결제"}`},
		invalid:    {404, `{"code":"NOT_FOUND_PAYMENT_SESSION","message":"만료"}`},
	},
	connect: plainHTTP(PayToss, "Basic dGVzdDo="),
}, {
	name: "PortOne", profile: payonce.PortOne, keyHeader: "Idempotency-Key", keyFormat: `"` + uuidV4 + `"`,
	running: `{"type":"IDEMPOTENCY_OUTSTANDING_REQUEST"}`,
	answers: map[string]answer{
		paid:       {200, `{"payment":{"pgTxId":"tx_1","paidAt":"2026-01-02T03:04:05Z"}}`},
		"gateway":  {502, `{"type":"PG_PROVIDER","pgCode":"3095","pgMessage":"한도 초과"}`},
		paidBefore: {409, `{"type":"ALREADY_PAID"}`},
		invalid:    {404, `{"type":"BILLING_KEY_NOT_FOUND"}`},
	},
	connect: plainHTTP(PayPortOne, "PortOne secret"),
}, {
	name: "IETF", profile: payonce.IETF, keyHeader: "Idempotency-Key", keyFormat: `"` + uuidV4 + `"`,
	running: `{"title":"The first request with this key is still running"}`,
	answers: map[string]answer{
		paid:     {201, `{"id":"$order","status":"succeeded"}`},
		declined: {402, `{"title":"The card was declined"}`},
		pending:  {202, `{"id":"$order","status":"pending"}`},
		invalid:  {400, `{"title":"No such card"}`},
	},
	connect: plainHTTP(PayIETF, "Bearer secret"),
}, {
	name: "Acme", profile: Acme(), keyHeader: "Acme-Request-Id", keyFormat: uuidV4,
	running: `{"title":"Running"}`,
	answers: map[string]answer{
		paid:      {200, `{"result":"Captured"}`},
		"refused": {200, `{"result":"Refused"}`},
		pending:   {200, `{"result":"Received"}`},
	},
	connect: plainHTTP(PayIETF, "Bearer secret"),
}}

func plainHTTP(recipe func(context.Context, API, payonce.Intent, Order) ([]byte, error), authorization string) func(testing.TB, *http.Client, string) pay {
	return func(_ testing.TB, hc *http.Client, url string) pay {
		return func(ctx context.Context, intent payonce.Intent, o Order) error {
			_, err := recipe(ctx, API{Client: hc, BaseURL: url, Authorization: authorization}, intent, o)
			return err
		}
	}
}

// stripeAt returns stripe-go with every backend at url, and its own retries left on.
func stripeAt(hc *http.Client, url string) *stripe.Client {
	return NewStripe(hc, "sk_test_1", stripe.BackendConfig{URL: &url, LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull}})
}

func order(n int, word string) Order {
	return Order{ID: strings.TrimSuffix(fmt.Sprintf("order-%d-%s", n, word), "-"), Amount: 50_000, Method: "pm_card"}
}

// ServeHTTP is the provider without its idempotency layer: it charges every time it is called.
func (p provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the mock holds it in memory
	found := orderID.FindStringSubmatch(r.URL.Path + " " + string(body))
	if found == nil {
		http.Error(w, "no order", http.StatusBadRequest)
		return
	}
	a := p.answers[found[1]]
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(a.status)
	fmt.Fprint(w, strings.ReplaceAll(a.body, "$order", found[0]))
}

// start puts the mock's keys, faults and ledger in front of the provider's replies.
func (p provider) start(t testing.TB) *mockserver.Server {
	if p.name == stripeProvider.name {
		return mockserver.Start(t, mockserver.StripeDialect(), mockserver.Upstream(p))
	}
	mock := mockserver.New(mockserver.Upstream(p))
	keyFormat := regexp.MustCompile("^" + p.keyFormat + "$")
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get(p.keyHeader)
		if r.URL.Path == "/v1/oauth2/token" {
			if key != "" {
				t.Errorf("the token request has the key %s", key)
			}
			fmt.Fprint(w, `{"access_token":"token","token_type":"Bearer","expires_in":32400}`)
			return
		}
		if !keyFormat.MatchString(key) {
			t.Errorf("%s is %q, want %s", p.keyHeader, key, p.keyFormat)
		}
		r.Header.Set("Idempotency-Key", key)
		mock.ServeHTTP(&translator{ResponseWriter: w, running: p.running}, r)
	}))
	t.Cleanup(func() {
		mock.Close()
		front.Close()
		for _, v := range mock.Violations() {
			t.Error(v)
		}
	})
	mock.URL = front.URL
	return mock
}

// translator gives the mock's 409 the provider's words, and hides its replay
// marker, which only Stripe has.
type translator struct {
	http.ResponseWriter
	running  string
	replaced int // the length of the body that running stands in for
}

func (w *translator) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *translator) WriteHeader(status int) {
	h := w.Header()
	if status == http.StatusConflict && h.Get("Idempotent-Replayed") == "" {
		w.replaced, _ = strconv.Atoi(h.Get("Content-Length"))
		h.Set("Content-Length", strconv.Itoa(len(w.running)))
	}
	h.Del("Idempotent-Replayed")
	w.ResponseWriter.WriteHeader(status)
}

func (w *translator) Write(p []byte) (int, error) {
	if w.replaced == 0 {
		return w.ResponseWriter.Write(p)
	}
	_, err := io.WriteString(w.ResponseWriter, w.running[:len(w.running)*len(p)/w.replaced]) // a cut body stays cut
	return len(p), err
}

// httpClient returns a client on the transport. A zero retry means the defaults.
func httpClient(t testing.TB, p payonce.Provider, retry payonce.RetryPolicy) *http.Client {
	t.Helper()
	hc, err := NewHTTPClient(p)
	if retry != (payonce.RetryPolicy{}) && err == nil {
		hc.Transport, err = payonce.NewTransport(payonce.TransportConfig{Provider: p, Retry: retry})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hc.CloseIdleConnections)
	return hc
}

// chargesByOrder counts the ledger's entries, once the server has finished its work.
func chargesByOrder(srv *mockserver.Server) map[string]int {
	srv.Wait()
	requests, counts := srv.Requests(), map[string]int{}
	for _, charge := range srv.Charges() {
		r := requests[charge.Request-1]
		counts[cmp.Or(orderID.FindString(r.Path), orderID.FindString(string(r.Body)))]++
	}
	return counts
}

// keysSent returns how often the server saw each key.
func keysSent(srv *mockserver.Server) map[string]int {
	keys := map[string]int{}
	for _, r := range srv.Requests() {
		keys[r.Key]++
	}
	return keys
}

func wantOutcome(t *testing.T, err error, want payonce.Outcome) {
	t.Helper()
	if got := payonce.OutcomeOf(err); got != want {
		t.Errorf("the outcome is %v, want %v: %v", got, want, err)
	}
}
