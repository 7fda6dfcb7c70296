package mockserver_test

import (
	"fmt"
	"net/http"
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

// direct calls the handler without a network, and requires a 200.
func direct(b *testing.B, srv *mockserver.Server, method, target, key, body string) {
	r, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	r.Header = http.Header{"Authorization": {"Bearer sk_test"}, "Idempotency-Key": {key}}
	reply := &sink{header: http.Header{}}
	if srv.ServeHTTP(reply, r); reply.status != http.StatusOK {
		b.Fatalf("%s %s: %d", method, target, reply.status)
	}
}

// BenchmarkDialects times the server's own work for one payment, with no metadata
// and with the 50 values of 500 characters that Stripe allows.
func BenchmarkDialects(b *testing.B) {
	for _, fields := range []int{0, 50} {
		var asJSON []string
		var asForm string
		for i := range fields {
			asJSON = append(asJSON, fmt.Sprintf(`"k%d":"%0500d"`, i, i))
			asForm += fmt.Sprintf("&metadata[k%d]=%0500d", i, i)
		}
		for _, dialect := range []struct {
			name, path, body string
			options          []mockserver.Option
		}{
			{"contract", "/payments", `{"amount":500,"currency":"USD","paymentMethod":"pm_card","metadata":{` + strings.Join(asJSON, ",") + "}}", nil},
			{"stripe", intentsPath, "amount=500&currency=usd&payment_method=pm_card_visa&confirm=true" + asForm, []mockserver.Option{mockserver.StripeDialect()}},
		} {
			b.Run(fmt.Sprintf("%s/metadata=%d", dialect.name, fields), func(b *testing.B) {
				srv := mockserver.New(dialect.options...)
				defer srv.Close()
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					direct(b, srv, http.MethodPost, dialect.path, strconv.Itoa(i), dialect.body)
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
			direct(b, srv, http.MethodPost, intentsPath, "", fmt.Sprint("amount=500&currency=usd&metadata[reference]=", i))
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
					direct(b, srv, http.MethodGet, intentsPath+read.target, "", "")
				}
			})
		}
		srv.Close()
	}
}
