package idempotency_test

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/pgstore"
	"github.com/payonce/payonce/idempotency/redisstore"
	"github.com/payonce/payonce/internal/testserver"
)

// A wire carries a store's connections. It counts round trips, and can lose
// what the server says.
type wire struct {
	trips   atomic.Int64
	lossy   atomic.Bool // answers vanish
	cutNext atomic.Bool // the next answer is replaced by a closed connection
}

func (w *wire) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &wireConn{Conn: conn, wire: w}, nil
}

type wireConn struct {
	net.Conn
	wire    *wire
	waiting atomic.Bool // for an answer to what was last written
}

func (c *wireConn) Write(p []byte) (int, error) {
	if !c.waiting.Swap(true) {
		c.wire.trips.Add(1)
	}
	return c.Conn.Write(p)
}

func (c *wireConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if n > 0 {
			if c.wire.cutNext.Swap(false) {
				c.Close()
				return 0, io.EOF
			}
			if c.wire.lossy.Load() {
				continue
			}
			c.waiting.Store(false)
		}
		return n, err
	}
}

var backends = []struct {
	kind *testserver.Kind
	open func(testing.TB, *testserver.Server, *wire) idempotency.Store
}{
	{testserver.Redis, func(t testing.TB, server *testserver.Server, w *wire) idempotency.Store {
		options, err := redis.ParseURL(server.NewDatabase(t))
		if err != nil {
			t.Fatal(err)
		}
		options.Dialer = w.dial
		client := redis.NewClient(options)
		t.Cleanup(func() { client.Close() })
		return redisstore.New(client)
	}},
	{testserver.Postgres, func(t testing.TB, server *testserver.Server, w *wire) idempotency.Store {
		config, err := pgx.ParseConfig(server.NewDatabase(t))
		if err != nil {
			t.Fatal(err)
		}
		config.DialFunc = w.dial
		// By default pgx pings a connection that has been idle for a second.
		db := stdlib.OpenDB(*config, stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false }))
		t.Cleanup(func() { db.Close() })
		store, err := pgstore.Open(t.Context(), db)
		if err != nil {
			t.Fatal(err)
		}
		return store
	}},
}

func TestRoundTrips(t *testing.T) {
	for _, backend := range backends {
		t.Run(backend.kind.Name, func(t *testing.T) {
			var w wire
			store := backend.open(t, testserver.Shared(t, backend.kind), &w)
			s := newService(t, idempotency.Config{Store: store, StoreTimeout: time.Minute, Lease: time.Hour}, nil)
			s.post(withKey("warm-up")) // connects, and loads the script or prepares the statements
			busy := key
			busy.Value = "busy"
			rec, _ := store.Get(t.Context(), idempotency.Key{Scope: key.Scope, Method: key.Method, Path: key.Path, Value: "warm-up"}.ID())
			_, _ = store.Claim(t.Context(), idempotency.Claim{ID: busy.ID(), Fingerprint: rec.Fingerprint, Owner: "other", Lease: time.Hour})

			for _, c := range []struct {
				name   string
				edit   edit
				status int
				mark   string
				trips  int64
			}{
				{"a first request", withKey("k1"), 200, first, 2},
				{"a replay", withKey("k1"), 200, replayed, 1},
				{"a changed payload", withBody("another"), 422, unstored, 1},
				{"a running key", withKey("busy"), 409, unstored, 1},
			} {
				w.trips.Store(0)
				if s.post(c.edit).want(c.status, c.mark, ""); w.trips.Load() != c.trips {
					t.Errorf("%s took %d round trips; want %d", c.name, w.trips.Load(), c.trips)
				}
			}
		})
	}
}

func TestARealStoreFails(t *testing.T) {
	for _, backend := range backends {
		t.Run(backend.kind.Name, func(t *testing.T) {
			var w wire
			server := testserver.Start(t, backend.kind)
			store := backend.open(t, server, &w)
			s := newService(t, idempotency.Config{Store: store, StoreTimeout: 500 * time.Millisecond, Lease: 3 * time.Second}, nil)
			// recovers also shows that a refused request has not orphaned its key.
			recovers := func(value string) {
				t.Helper()
				for deadline := time.Now().Add(time.Minute); s.post(withKey(value)).Code != 200; time.Sleep(10 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatalf("the key %q is stuck: %s", value, s.post(withKey(value)).Body)
					}
				}
			}
			recovers("warm-up")

			w.lossy.Store(true)
			s.post(withKey("silent")).want(503, unstored, "not_executed")
			s.wantRuns(1)
			w.lossy.Store(false)
			recovers("silent")

			server.Stop()
			s.post(withKey("stopped")).want(503, unstored, "not_executed")
			s.wantRuns(2)
			server.Restart(t)
			recovers("stopped")
			s.wantRuns(3)
			for s.Retrying() {
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
}

// BenchmarkMiddleware times one request at a time, with a handler that does nothing.
func BenchmarkMiddleware(b *testing.B) {
	run := func(b *testing.B, store idempotency.Store) {
		s := newService(b, idempotency.Config{Store: store}, nil)
		s.post()
		b.Run("first", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := s.post(withKey(rand.Text())); got.Code != 200 {
					b.Fatal(got.Body)
				}
			}
		})
		b.Run("replay", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := s.post(); got.Code != 200 {
					b.Fatal(got.Body)
				}
			}
		})
	}
	b.Run("memory", func(b *testing.B) { run(b, &idempotency.MemoryStore{}) })
	for _, backend := range backends {
		b.Run(backend.kind.Name, func(b *testing.B) { run(b, backend.open(b, testserver.Shared(b, backend.kind), new(wire))) })
	}
}
