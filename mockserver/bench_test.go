package mockserver_test

import (
	"strconv"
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
