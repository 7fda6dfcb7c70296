package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver"
)

type workload struct {
	name, about      string
	server           serverSpec
	clients          []client
	payments, warmUp int
	perSecond, burst int // one of them says how payments arrive
	metadata         map[string]string
	rounds           int // of each client in turn
	targets          func(of func(client) result) []target
}

// A target holds payonce's figure to a share of another client's in the same run.
type target struct {
	what         string
	ratio, limit float64
	atLeast      bool
}

func (t target) holds() bool {
	return t.atLeast && t.ratio >= t.limit || !t.atLeast && t.ratio <= t.limit
}

var (
	retrying = []client{payonceClient, stripeOnOurs, stripeGo, retryable, restyTuned}
	everyone = []client{payonceClient, stripeOnOurs, stripeGo, retryable, restyTuned, floor}
)

var workloads = []workload{
	{
		name: "storm", about: "30% of requests faulted, 200 payments a second",
		server:  serverSpec{FaultRate: 0.3, Faults: mockserver.Storm()},
		clients: retrying, payments: 2000, perSecond: 200, rounds: 3,
		targets: func(of func(client) result) []target {
			return []target{
				{what: "p99, of resty's", ratio: of(payonceClient).p99 / of(restyTuned).p99, limit: 0.6},
				{what: "requests, of resty's", ratio: of(payonceClient).requests / of(restyTuned).requests, limit: 1.25},
			}
		},
	},
	{
		name: "stall", about: "3% of replies never arrive, 200 payments a second",
		server:  serverSpec{FaultRate: 0.03, Faults: mockserver.Mix{mockserver.StallAfter: 1}},
		clients: retrying, payments: 1000, perSecond: 200, rounds: 1,
		targets: func(of func(client) result) []target {
			return []target{{what: "p99, of resty's", ratio: of(payonceClient).p99 / of(restyTuned).p99, limit: 0.25}}
		},
	},
	{
		name: "outage", about: "503 for 10 s, while 100 payments a second arrive",
		server:  serverSpec{Outage: 10 * time.Second},
		clients: retrying, payments: 1000, perSecond: 100, rounds: 1,
		targets: func(of func(client) result) []target {
			return []target{
				{what: "requests, of retryablehttp's", ratio: of(payonceClient).requests / of(retryable).requests, limit: 1.0 / 3},
				{what: "p99, of retryablehttp's", ratio: of(payonceClient).p99 / of(retryable).p99, limit: 1},
			}
		},
	},
	{
		name: "bursts", about: "bursts of 64 on HTTP/1.1",
		clients: everyone, payments: 64 * 60, warmUp: 64 * 3, burst: 64, rounds: 5,
		targets: func(of func(client) result) []target {
			ours, best := of(payonceClient).perSecond, max(of(stripeGo).perSecond, of(retryable).perSecond, of(restyTuned).perSecond)
			return []target{
				{what: "rate, of the best peer's", ratio: ours / best, limit: 5, atLeast: true},
				{what: "rate, of the floor's", ratio: ours / of(floor).perSecond, limit: 0.85, atLeast: true},
			}
		},
	},
	{
		name: "serial", about: "one at a time",
		clients: everyone, payments: 4000, warmUp: 200, burst: 1, rounds: 7,
		targets: func(of func(client) result) []target {
			ours, theirs, bare := of(payonceClient), of(stripeGo), of(floor)
			return []target{
				{what: "CPU above the floor, of stripe-go's", ratio: (ours.cpu - bare.cpu) / (theirs.cpu - bare.cpu), limit: 0.4},
				{what: "allocations above the floor, of stripe-go's", ratio: (ours.allocs - bare.allocs) / (theirs.allocs - bare.allocs), limit: 0.4},
			}
		},
	},
	{
		name: "http2", about: "bursts of 64 on HTTP/2", server: serverSpec{HTTP2: true},
		clients: everyone, payments: 64 * 100, warmUp: 64 * 3, burst: 64, rounds: 3,
	},
	{
		name: "crowd", about: "10,000 calls at once on a new client, on HTTP/1.1",
		clients: everyone, payments: 10_000, burst: 10_000, rounds: 1,
	},
	{
		name: "crowd2", about: "10,000 calls at once on a new client, on HTTP/2", server: serverSpec{HTTP2: true},
		clients: everyone, payments: 10_000, burst: 10_000, rounds: 1,
	},
	{
		name: "metadata", about: "one at a time, with 48 metadata values of 500 bytes", metadata: largeMetadata(),
		clients: everyone, payments: 500, warmUp: 50, burst: 1, rounds: 3,
	},
}

func largeMetadata() map[string]string {
	metadata := map[string]string{}
	for i := range 48 {
		metadata[fmt.Sprint("item_", i)] = strings.Repeat("무선 mouse, 2 pcs ", 25)
	}
	return metadata
}
