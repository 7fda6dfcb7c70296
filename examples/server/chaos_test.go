//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
)

var paymentsPerFault = flag.Int("payments", 200, "payments for each fault of TestChaos")

const (
	copies     = 8 // of each payment, sent at once
	atOnce     = 8 // payments
	chaosLease = 2 * time.Second
)

// A cluster is two replicas and all that they depend on.
type cluster struct {
	t                     *testing.T
	postgres, redis       *testserver.Server
	databaseURL, redisURL string
	gateway               *process
	replicas              [2]atomic.Pointer[process]

	client      *payonce.Client
	transport   http.Transport
	unavailable atomic.Int64 // 503s seen

	orders []*order
}

// An order is one intent and everything that the SDK reported about it.
type order struct {
	params payonce.PaymentParams

	mu       sync.Mutex
	outcomes []payonce.Outcome
	doubt    error
	ids      []string
}

// TestChaos sends every payment several times at once through each fault. The
// gateway deduplicates nothing, so only the server can prevent a second charge.
func TestChaos(t *testing.T) {
	t.Run("Redis and PostgreSQL", func(t *testing.T) {
		c := startCluster(t, testserver.Start(t, testserver.Redis))
		c.endure(c.flushRedis, c.stopRedis, c.killReplica, c.pauseReplica, c.restartPostgres)
	})
	t.Run("PostgreSQL alone", func(t *testing.T) {
		c := startCluster(t, nil)
		c.endure(c.killReplica, c.pauseReplica, c.restartPostgres)
	})
}

func startCluster(t *testing.T, redis *testserver.Server) *cluster {
	c := &cluster{t: t, postgres: testserver.Start(t, testserver.Postgres), redis: redis, gateway: startGateway(t)}
	c.databaseURL = c.postgres.NewDatabase(t)
	if redis != nil {
		c.redisURL = redis.NewDatabase(t)
	}
	c.startReplica(0)
	c.startReplica(1)
	c.transport.MaxIdleConnsPerHost = copies * atOnce
	t.Cleanup(c.transport.CloseIdleConnections)
	var err error
	c.client, err = payonce.New(payonce.Config{
		BaseURL: c.replicas[0].Load().url, APIKey: "sk_alice", HTTPClient: &http.Client{Transport: c},
		Retry:        payonce.RetryPolicy{MaxElapsed: 2 * time.Minute, AttemptTimeout: 3 * time.Second, InitialBackoff: 10 * time.Millisecond, MaxBackoff: 500 * time.Millisecond},
		KeyRetention: 24 * time.Hour,
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *cluster) startReplica(i int) {
	c.replicas[i].Store(startReplica(c.t, c.databaseURL, c.redisURL, c.gateway.url, chaosLease))
}

// RoundTrip is a load balancer with no health checks.
func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(c.replicas[rand.N(2)].Load().url, "http://")
	resp, err := c.transport.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusServiceUnavailable {
		c.unavailable.Add(1)
	}
	return resp, err
}

func (c *cluster) newOrder(method string) *order {
	o := &order{params: payonce.PaymentParams{Amount: int64(len(c.orders) + 1), Currency: "KRW", PaymentMethod: method, Intent: payonce.NewIntent()}}
	c.orders = append(c.orders, o)
	return o
}

func (o *order) note(payment *payonce.Payment, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.outcomes = append(o.outcomes, payonce.OutcomeOf(err))
	if err == nil {
		o.ids = append(o.ids, payment.ID)
	} else if payonce.OutcomeOf(err) == payonce.Unknown {
		o.doubt = err
	}
}

func (c *cluster) pay(o *order) {
	var wg sync.WaitGroup
	for range copies {
		wg.Go(func() { o.note(c.client.CreatePayment(c.t.Context(), o.params)) })
	}
	wg.Wait()
}

// each calls f for all orders, a few at a time, and returns a function that waits for that.
func each(orders []*order, f func(*order)) (wait func()) {
	var wg sync.WaitGroup
	var next atomic.Int64
	for range atOnce {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(len(orders)); i = next.Add(1) {
				f(orders[i-1])
			}
		})
	}
	return wg.Wait
}

// endure sends a batch of payments through each fault, which calls
// startTraffic when it is ready to strike.
func (c *cluster) endure(faults ...func(startTraffic func())) {
	for _, fault := range faults {
		var batch []*order
		for n := range *paymentsPerFault {
			batch = append(batch, c.newOrder([]string{"pm_declined", "pm_card"}[min(n%10, 1)]))
		}
		var wait func()
		var paid atomic.Int64
		fault(func() {
			wait = each(batch, func(o *order) { c.pay(o); paid.Add(1) })
			await(c.t, "traffic to flow", func() bool { return paid.Load() >= min(atOnce, int64(len(batch))) })
		})
		wait()
	}

	// With the first layer wiped, the table alone must give the same answers.
	c.forgetKeys()
	each(c.orders, func(o *order) {
		o.note(c.client.CreatePayment(c.t.Context(), o.params))
		o.note(c.client.ResolvePayment(c.t.Context(), o.params.Intent))
	})()
	c.audit()
}

func (c *cluster) audit() {
	transfers := ledger(c.t, c.gateway)
	totals := map[payonce.Outcome]int{}
	for _, o := range c.orders {
		sent := transfers[o.params.Amount]
		if len(sent) > 1 {
			c.t.Errorf("order %d reached the gateway %d times: %v", o.params.Amount, len(sent), sent)
		}
		truth := payonce.NotExecuted
		if slices.Contains(sent, succeeded) {
			truth = payonce.Succeeded
		} else if slices.Contains(sent, cardDeclined) {
			truth = payonce.Declined
		}
		totals[truth]++
		if len(o.outcomes) < copies+2 || slices.ContainsFunc(o.outcomes, func(got payonce.Outcome) bool { return got != truth }) {
			c.t.Errorf("order %d is %v at the gateway, but was reported as %v; doubt: %v", o.params.Amount, truth, o.outcomes, o.doubt)
		}
		if ids := slices.Compact(o.ids); len(ids) > 1 {
			c.t.Errorf("order %d has several payment ids: %v", o.params.Amount, ids)
		}
	}
	c.t.Logf("%d orders, by outcome: %v; %d replies were 503", len(c.orders), totals, c.unavailable.Load())
	// A fault may abandon only the payments that were in flight.
	if totals[payonce.NotExecuted] > 3*(atOnce+1) {
		c.t.Errorf("%d orders were abandoned", totals[payonce.NotExecuted])
	}
}

// midCharge strikes under traffic, while replica 0 waits for the reply to a
// charge that the gateway has made. The SDK must then learn of that charge.
// after runs once it has.
func (c *cluster) midCharge(startTraffic, strike, after func()) {
	startTraffic()
	o := c.newOrder("pm_slow")
	direct := newClient(c.t, c.replicas[0].Load().url, "sk_alice", payonce.RetryPolicy{MaxAttempts: 1, AttemptTimeout: time.Minute, MaxElapsed: time.Minute})
	var first sync.WaitGroup
	first.Go(func() {
		// This caller follows replica 0 to a verdict, or to its death.
		for ; ; time.Sleep(10 * time.Millisecond) {
			payment, err := direct.CreatePayment(c.t.Context(), o.params)
			if payonce.OutcomeOf(err) != payonce.Unknown {
				o.note(payment, err)
				return
			}
			if e, ok := errors.AsType[*payonce.Error](err); !ok || e.StatusCode == 0 {
				return
			}
		}
	})
	await(c.t, "the slow charge", func() bool { return len(ledger(c.t, c.gateway)[o.params.Amount]) > 0 })
	strike()
	c.pay(o)
	after()
	first.Wait()
}

func (c *cluster) flushRedis(startTraffic func()) {
	c.midCharge(startTraffic, func() {
		for range 20 {
			c.forgetKeys()
		}
	}, c.forgetKeys)
}

func (c *cluster) stopRedis(startTraffic func()) {
	c.midCharge(startTraffic, func() { c.outage(c.redis) }, func() {})
}

func (c *cluster) restartPostgres(startTraffic func()) {
	c.midCharge(startTraffic, func() { c.outage(c.postgres) }, func() {})
}

// outage keeps a server down until a replica has refused a payment for want of it.
func (c *cluster) outage(server *testserver.Server) {
	server.Stop()
	o, before := c.newOrder("pm_card"), c.unavailable.Load()
	wait := each([]*order{o}, c.pay)
	await(c.t, "a 503", func() bool { return c.unavailable.Load() >= before+copies })
	if sent := ledger(c.t, c.gateway)[o.params.Amount]; sent != nil {
		c.t.Errorf("a payment reached the gateway during an outage: %v", sent)
	}
	server.Restart(c.t)
	wait()
}

func (c *cluster) killReplica(startTraffic func()) {
	c.midCharge(startTraffic, func() {
		c.replicas[0].Load().signal(c.t, syscall.SIGKILL)
		c.startReplica(0)
	}, func() {})
}

// pauseReplica wakes the replica only when the other has settled its payment,
// which the other may not do before the lease has run out.
func (c *cluster) pauseReplica(startTraffic func()) {
	replica := c.replicas[0].Load()
	c.midCharge(startTraffic, func() { replica.signal(c.t, syscall.SIGSTOP) }, func() { replica.signal(c.t, syscall.SIGCONT) })
}

func (c *cluster) forgetKeys() { forgetKeys(c.t, c.databaseURL, c.redisURL) }

// forgetKeys empties the middleware's store.
func forgetKeys(t *testing.T, databaseURL, redisURL string) {
	t.Helper()
	if redisURL == "" {
		execSQL(t, databaseURL, `DELETE FROM payonce_idempotency`)
		return
	}
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(options)
	defer client.Close()
	if err := client.FlushDB(context.Background()).Err(); err != nil {
		t.Fatal(err)
	}
}
