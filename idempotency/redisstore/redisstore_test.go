package redisstore_test

import (
	"context"
	"errors"
	"net"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/redisstore"
	"github.com/payonce/payonce/idempotency/storetest"
	"github.com/payonce/payonce/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func connect(t *testing.T, server *testserver.Server) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(server.NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	return client
}

func TestConformance(t *testing.T) {
	storetest.Run(t, redisstore.New(connect(t, testserver.Shared(t, testserver.Redis))))
}

// One node with every slot enforces Cluster's rules on scripts as several would.
func TestConformanceOnCluster(t *testing.T) {
	server := testserver.Start(t, testserver.Redis, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port", freePort(t))
	options, err := redis.ParseURL(server.NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	node := redis.NewClient(&redis.Options{Addr: server.Addr, Password: options.Password})
	defer node.Close()
	if err := node.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Err(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the cluster did not form")
		}
	}
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}, Password: options.Password})
	defer cluster.Close()
	storetest.Run(t, redisstore.New(cluster))
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func TestARecordIsOneKeyWithNoTTL(t *testing.T) {
	client, ctx := connect(t, testserver.Shared(t, testserver.Redis)), t.Context()
	store, c := redisstore.New(client), idempotency.Claim{ID: "a", Fingerprint: "f", Owner: "o", Lease: time.Second}
	if _, err := store.Claim(ctx, c); err != nil || client.TTL(ctx, "payonce:idempotency:a").Val() != -1 {
		t.Errorf("the claim failed or expires: %v", err)
	}
	_, err := store.Finish(ctx, c, []byte("reply"), 7*24*time.Hour)
	if ttl, keys := client.TTL(ctx, "payonce:idempotency:a").Val(), client.Keys(ctx, "payonce:idempotency:*").Val(); err != nil || len(keys) != 1 || ttl != -1 {
		t.Errorf("got the keys %q, a TTL of %v, %v", keys, ttl, err)
	}
	if expires, err := client.HGet(ctx, "payonce:idempotency:a", "expires").Int64(); time.Until(time.UnixMilli(expires)).Round(time.Hour) != 7*24*time.Hour {
		t.Errorf("the record expires at %d, %v", expires, err)
	}
}

func TestAFullServerRefusesNewKeysAndStillReplaysAfterACrash(t *testing.T) {
	server := testserver.Start(t, testserver.Redis, "--appendonly", "yes", "--appendfsync", "always")
	client, ctx := connect(t, server), t.Context()
	store, c := redisstore.New(client), idempotency.Claim{ID: "a", Fingerprint: "f", Owner: "o", Lease: time.Hour}
	if _, err := store.Finish(ctx, c, []byte("reply"), time.Hour); err != nil {
		t.Fatal(err)
	}
	server.Restart(t)
	if err := client.ConfigSet(ctx, "maxmemory", "1").Err(); err != nil {
		t.Fatal(err)
	}
	if rec, err := store.Claim(ctx, c); string(rec.Reply) != "reply" {
		t.Errorf("the old key gave %+v, %v", rec, err)
	}
	c.ID = "b"
	if rec, err := store.Claim(ctx, c); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("a new key gave %+v, %v", rec, err)
	}
}

func TestVersion1Samples(t *testing.T) {
	client, ctx := connect(t, testserver.Shared(t, testserver.Redis)), t.Context()
	store := redisstore.New(client)
	client.HSet(ctx, "payonce:idempotency:a", "v", "1", "fingerprint", "f", "reply", "\x01\x03200\x00")
	client.HSet(ctx, "payonce:idempotency:b", "v", "1", "fingerprint", "f", "owner", "o", "lease_end", "1767225600000", "resumed", "1")
	client.HSet(ctx, "payonce:idempotency:c", "v", "2")
	for id, want := range map[string]idempotency.Record{
		"a": {State: idempotency.Finished, Fingerprint: "f", Reply: []byte("\x01\x03200\x00")},
		"b": {State: idempotency.Orphaned, Fingerprint: "f", Owner: "o", Resumed: true},
	} {
		if got, err := store.Get(ctx, id); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", id, got, err)
		}
	}
	if _, err := store.Claim(ctx, idempotency.Claim{ID: "c", Owner: "o", Resume: true}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later version gave %v", err)
	}
}

func TestASilentServerDoesNotOutlastTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0", Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, _ := net.Pipe()
			return conn, nil
		}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if _, err := redisstore.New(client).Get(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		client.Close()
		time.Sleep(time.Minute)
	})
}
