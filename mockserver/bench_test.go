package mockserver_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

var benchNetworks = map[string][]mockserver.Option{"loopback": nil, "memory": {mockserver.InMemory()}}

// BenchmarkStart times a server's whole life: start, a first payment on a new
// connection, and the cleanup.
func BenchmarkStart(b *testing.B) {
	for name, options := range benchNetworks {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				spy := &spyT{TB: b}
				if a := callerOf(mockserver.Start(spy, options...)).pay("k", "order"); a.status != 200 {
					b.Fatalf("got %+v", a)
				}
				spy.cleanup()
			}
		})
	}
}

// BenchmarkThroughput makes new payments from 8 callers a core, whose own work is
// part of the time.
func BenchmarkThroughput(b *testing.B) {
	for name, options := range benchNetworks {
		b.Run(name, func(b *testing.B) {
			srv := mockserver.Start(b, options...)
			var next atomic.Int64
			b.ReportAllocs()
			b.SetParallelism(8)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					id := strconv.FormatInt(next.Add(1), 10)
					callerOf(srv).pay(id, id)
				}
			})
			if charges := srv.Stats().Charges; charges != b.N {
				b.Fatalf("%d charges for %d payments", charges, b.N)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "payments/s")
		})
	}
}

// A sink is a ResponseWriter that keeps only the status.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) WriteHeader(status int)      { s.status = status }
func (s *sink) Write(p []byte) (int, error) { return len(p), nil }

// direct calls the handler without a network, and requires a 2xx.
func direct(b *testing.B, srv *mockserver.Server, auth, method, target, key, body string) {
	r, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	r.Header = http.Header{"Authorization": {auth}, "Idempotency-Key": {key}, "Paypal-Request-Id": {key}}
	reply := &sink{header: http.Header{}}
	if srv.ServeHTTP(reply, r); reply.status/100 != 2 {
		b.Fatalf("%s %s: %d", method, target, reply.status)
	}
}

// A benchDialect has the request for a payment under an id, with extra fields in its body.
type benchDialect struct {
	name    string
	options []mockserver.Option
	auth    string
	pay     func(b *testing.B, srv *mockserver.Server, id string, extra extra) (path, body string)
}

type extra struct{ json, form string }

var benchDialects = []benchDialect{
	{"contract", nil, "Bearer sk_test", func(_ *testing.B, _ *mockserver.Server, _ string, x extra) (string, string) {
		return "/payments", `{"amount":500,"currency":"USD","paymentMethod":"pm_card","metadata":` + x.json + "}"
	}},
	{"stripe", []mockserver.Option{mockserver.StripeDialect()}, "Bearer sk_test", func(_ *testing.B, _ *mockserver.Server, _ string, x extra) (string, string) {
		return intentsPath, "amount=500&currency=usd&payment_method=pm_card_visa&confirm=true" + x.form
	}},
	{"toss", []mockserver.Option{mockserver.TossDialect()}, "Basic c2tfdGVzdDo=", func(_ *testing.B, _ *mockserver.Server, id string, x extra) (string, string) {
		return "/v1/billing/key", `{"amount":500,"customerKey":"buyer","orderName":"A book","orderId":"` + id + `","metadata":` + x.json + "}"
	}},
	{"portone", []mockserver.Option{mockserver.PortOneDialect()}, "PortOne sk_test", func(_ *testing.B, _ *mockserver.Server, id string, x extra) (string, string) {
		return "/payments/" + id + "/billing-key", `{"amount":{"total":500},"currency":"KRW","billingKey":"key","orderName":"A book","bypass":` + x.json + "}"
	}},
	{"paypal", []mockserver.Option{mockserver.PayPalDialect()}, "", func(b *testing.B, srv *mockserver.Server, id string, x extra) (string, string) {
		order, err := srv.BuyerApproves(mockserver.Purchase{APIKey: "shop:secret", Reference: id, Amount: 500, Currency: "USD"})
		if err != nil {
			b.Fatal(err)
		}
		return "/v2/checkout/orders/" + order + "/capture", `{"payment_source":` + x.json + "}"
	}},
}

// payPalToken returns the header that a PayPal mock accepts.
func payPalToken(b *testing.B, srv *mockserver.Server) string {
	r, reply := httptest.NewRequest(http.MethodPost, "/v1/oauth2/token", strings.NewReader("grant_type=client_credentials")), httptest.NewRecorder()
	r.SetBasicAuth("shop", "secret")
	srv.ServeHTTP(reply, r)
	var token struct {
		Text string `json:"access_token"`
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &token); err != nil {
		b.Fatal(err)
	}
	return "Bearer " + token.Text
}

// BenchmarkDialects times the server's own work for one payment, with no metadata
// and with the 50 values of 500 characters that Stripe allows.
func BenchmarkDialects(b *testing.B) {
	for _, fields := range []int{0, 50} {
		var asJSON []string
		var x extra
		for i := range fields {
			asJSON = append(asJSON, fmt.Sprintf(`"k%d":"%0500d"`, i, i))
			x.form += fmt.Sprintf("&metadata[k%d]=%0500d", i, i)
		}
		x.json = "{" + strings.Join(asJSON, ",") + "}"
		for _, dialect := range benchDialects {
			b.Run(fmt.Sprintf("%s/metadata=%d", dialect.name, fields), func(b *testing.B) {
				srv := mockserver.New(dialect.options...)
				defer srv.Close()
				b.ReportAllocs()
				auth := dialect.auth
				for i := 0; b.Loop(); i++ {
					if dialect.auth == "" && i%1000 == 0 { // a full mock forgets old tokens
						auth = payPalToken(b, srv)
					}
					id := fmt.Sprintf("order-%016d", i)
					path, body := dialect.pay(b, srv, id, x)
					direct(b, srv, auth, http.MethodPost, path, id, body)
				}
			})
		}
	}
}

// BenchmarkStripeReads times reads on a small account and on a large one.
func BenchmarkStripeReads(b *testing.B) {
	for _, payments := range []int{200, 20_000} {
		srv := mockserver.New(mockserver.StripeDialect())
		for i := range payments {
			direct(b, srv, "Bearer sk_test", http.MethodPost, intentsPath, "", fmt.Sprint("amount=500&currency=usd&metadata[reference]=", i))
		}
		srv.Advance(day)
		for _, read := range []struct{ name, target string }{
			{"get", "/pi_150"},
			{"page", "?limit=100&starting_after=pi_150"},
			{"search", "/search?query=metadata['reference']:'150'"},
		} {
			b.Run(fmt.Sprintf("%s/payments=%d", read.name, payments), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					direct(b, srv, "Bearer sk_test", http.MethodGet, intentsPath+read.target, "", "")
				}
			})
		}
		srv.Close()
	}
}
