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
	metadata         map[string]string
	rounds           int

	// Payments arrive in one of three ways: at a steady rate whatever became of
	// earlier ones, in bursts that each wait for the last, or from a pool of workers.
	perSecond, burst, workers int
	// replicas is how many copies of the client share the workers.
	replicas int
	// atOnce runs that many clients side by side, each against its own server. It
	// suits a workload that mostly waits, as long as they leave the cores half idle.
	atOnce int
	// someFail says that the server's faults leave some orders unpayable.
	someFail bool

	targets func(of func(client) result) []target
}

// A target bounds one of payonce's figures, mostly as a share of another client's in the same run.
type target struct {
	what         string
	value, limit float64
	atLeast      bool
}

func (t target) holds() bool {
	return t.atLeast && t.value >= t.limit || !t.atLeast && t.value <= t.limit
}

var (
	retrying = []client{payonceClient, stripeOnOurs, stripeGo, retryable, restyTuned}
	withAWS  = []client{payonceClient, stripeOnOurs, stripeGo, retryable, restyTuned, awsAdaptive}
	everyone = []client{payonceClient, stripeOnOurs, stripeGo, retryable, restyTuned, floor}
)

var tables = []table{
	{"p99/requests", latencyCell, append(underFaults, underPressure...)},
	{"p99/requests", latencyCell, []workload{renewals}},
	{"p99/requests", latencyCell, []workload{secondRequest}},
	{"paid/uncertain/p99", certaintyCell, onProviders},
	{"Payments/s", rateCell, underLoad},
	{"µs/allocations", costCell, oneAtATime},
}

var underFaults = []workload{
	{
		name: "storm", about: "30% of requests faulted, 200 payments a second",
		server:  serverSpec{FaultRate: 0.3, Faults: mockserver.Storm()},
		clients: retrying, payments: 2000, perSecond: 200, rounds: 3, atOnce: 3,
		targets: func(of func(client) result) []target {
			return []target{
				{what: "p99 ÷ resty's", value: of(payonceClient).p99 / of(restyTuned).p99, limit: 0.6},
				{what: "requests ÷ resty's", value: of(payonceClient).requests / of(restyTuned).requests, limit: 1.25},
			}
		},
	},
	{
		name: "stall", about: "3% of replies never arrive, 200 payments a second",
		server:  serverSpec{FaultRate: 0.03, Faults: mockserver.Mix{mockserver.StallAfter: 1}},
		clients: withAWS, payments: 1000, perSecond: 200, atOnce: 3,
		targets: func(of func(client) result) []target {
			return []target{{what: "p99 ÷ resty's", value: of(payonceClient).p99 / of(restyTuned).p99, limit: 0.05}}
		},
	},
	{
		name: "outage", about: "503 for 10 s, while 100 payments a second arrive",
		server:  serverSpec{Outage: 10 * time.Second},
		clients: retrying, payments: 1000, perSecond: 100, atOnce: 3,
		targets: func(of func(client) result) []target {
			return []target{
				{what: "requests ÷ retryablehttp's", value: of(payonceClient).requests / of(retryable).requests, limit: 1.0 / 3},
				{what: "p99 ÷ retryablehttp's", value: of(payonceClient).p99 / of(retryable).p99, limit: 1},
			}
		},
	},
}

const rateLimit = 100 // requests a second

var underPressure = []workload{
	{
		name: "limit", about: "100 requests a second, then 429; 64 workers", server: serverSpec{Limit: rateLimit},
		clients: withAWS, payments: 1500, workers: 64, atOnce: 3,
		targets: func(of func(client) result) []target {
			ours, best := of(payonceClient), min(of(stripeGo).p99, of(retryable).p99, of(restyTuned).p99, of(awsAdaptive).p99)
			return []target{
				{what: "rate ÷ limit", value: ours.perSecond / rateLimit, limit: 0.9, atLeast: true},
				{what: "requests", value: ours.requests, limit: 1.2},
				{what: "p99 ÷ best peer's", value: ours.p99 / best, limit: 0.3},
			}
		},
	},
	{
		name: "replicas", about: "the same limit and workers, over four clients", server: serverSpec{Limit: rateLimit},
		clients: withAWS, payments: 1500, workers: 64, replicas: 4, atOnce: 3,
	},
	{
		name: "rush", about: "the same limit, 2,000 calls at once", server: serverSpec{Limit: rateLimit},
		clients: []client{payonceClient, restyTuned, awsAdaptive}, payments: 2000, burst: 2000,
		targets: func(of func(client) result) []target {
			return []target{{what: "requests", value: of(payonceClient).requests, limit: 2.3}}
		},
	},
	{
		name: "pause", about: "a queue that serves 200 requests a second stops for 3 s, under 150 payments a second",
		server:  serverSpec{Queue: &pausingQueue{PerSecond: 200, PauseAt: 3 * time.Second, Pause: 3 * time.Second}},
		clients: []client{payonceClient, stripeOnOurs, retryable, restyTuned, awsAdaptive, floor}, payments: 3000, perSecond: 150, atOnce: 3,
		targets: func(of func(client) result) []target {
			return []target{
				{what: "p99 ÷ net/http's", value: of(payonceClient).p99 / of(floor).p99, limit: 1.15},
				{what: "requests", value: of(payonceClient).requests, limit: 1.1},
			}
		},
	},
}

var renewals = workload{
	name: "renewals", about: "10 checkouts a second on a 150 ms server, alone and beside renewals that fill its limit",
	server:  serverSpec{Limit: rateLimit, Latency: 150 * time.Millisecond},
	clients: []client{payonceClient, besideBulk, besideRenewals}, payments: 200, perSecond: 10, atOnce: 3,
	targets: func(of func(client) result) []target {
		return []target{{what: "Bulk p99 ÷ idle", value: of(besideBulk).p99 / of(payonceClient).p99, limit: 2}}
	},
}

var underLoad = []workload{
	{
		name: "bursts", about: "bursts of 64 on HTTP/1.1",
		clients: everyone, payments: 64 * 40, warmUp: 64 * 3, burst: 64, rounds: 5,
		targets: func(of func(client) result) []target {
			ours, best := of(payonceClient).perSecond, max(of(stripeGo).perSecond, of(retryable).perSecond, of(restyTuned).perSecond)
			return []target{
				{what: "rate ÷ best peer's", value: ours / best, limit: 5, atLeast: true},
				{what: "rate ÷ net/http's", value: ours / of(floor).perSecond, limit: 0.85, atLeast: true},
			}
		},
	},
	{
		name: "http2", about: "bursts of 64 on HTTP/2", server: serverSpec{HTTP2: true},
		clients: everyone, payments: 64 * 100, warmUp: 64 * 3, burst: 64, rounds: 3,
	},
	{
		name: "crowd", about: "10,000 calls at once on a new client, on HTTP/1.1",
		clients: everyone, payments: 10_000, burst: 10_000,
	},
	{
		name: "crowd2", about: "10,000 calls at once on a new client, on HTTP/2", server: serverSpec{HTTP2: true},
		clients: everyone, payments: 10_000, burst: 10_000,
	},
}

var oneAtATime = []workload{
	{
		name: "serial", about: "one at a time",
		clients: everyone, payments: 4000, warmUp: 200, workers: 1, rounds: 7,
		targets: func(of func(client) result) []target {
			ours, theirs, bare := of(payonceClient), of(stripeGo), of(floor)
			return []target{
				{what: "added CPU ÷ stripe-go's", value: (ours.cpu - bare.cpu) / (theirs.cpu - bare.cpu), limit: 0.4},
				{what: "added allocations ÷ stripe-go's", value: (ours.allocs - bare.allocs) / (theirs.allocs - bare.allocs), limit: 0.4},
			}
		},
	},
	{
		name: "metadata", about: "one at a time, with 48 metadata values of 500 bytes", metadata: largeMetadata(),
		clients: everyone, payments: 500, warmUp: 50, workers: 1, rounds: 3,
	},
}

func largeMetadata() map[string]string {
	metadata := map[string]string{}
	for i := range 48 {
		metadata[fmt.Sprint("item_", i)] = strings.Repeat("무선 mouse, 2 pcs ", 25)
	}
	return metadata
}
