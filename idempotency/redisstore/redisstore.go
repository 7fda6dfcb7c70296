// Package redisstore keeps idempotency records in Redis.
//
// A record is one Redis key and each operation is one script on it, so the
// store suits Cluster. Leases run on Redis's clock and Redis removes what has
// expired.
//
// A record that Redis loses is a key that is new again. Set maxmemory-policy to
// noeviction, and remember that a flush, a restart without the append-only file
// or a failover can all lose acknowledged writes.
package redisstore

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
)

const keyPrefix = "payonce:idempotency:"

//go:embed record.lua
var source string

var script = redis.NewScript(source)

// Store is an [idempotency.Store] on Redis.
type Store struct {
	client redis.Scripter
}

// New returns a store on a go-redis client of any kind, which stays the
// caller's to close. Its Redis keys start with "payonce:idempotency:".
func New(client redis.Scripter) *Store {
	return &Store{client: client}
}

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Record, error) {
	return record(s.run(ctx, c.ID, "claim", c.Fingerprint, c.Owner, c.Lease.Milliseconds(), c.Expiry.Milliseconds(), c.Resume))
}

// Finish implements [idempotency.Store].
func (s *Store) Finish(ctx context.Context, c idempotency.Claim, reply []byte, retention time.Duration) (bool, error) {
	return s.run(ctx, c.ID, "finish", c.Fingerprint, c.Owner, reply, retention.Milliseconds()).Bool()
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, c idempotency.Claim) (bool, error) {
	return s.run(ctx, c.ID, "release", c.Fingerprint, c.Owner).Bool()
}

// Get implements [idempotency.Store].
func (s *Store) Get(ctx context.Context, id string) (idempotency.Record, error) {
	return record(s.run(ctx, id, "get"))
}

// run returns as soon as ctx ends. On its default options go-redis does not:
// it waits for a silent server until its own timeouts pass.
func (s *Store) run(ctx context.Context, id string, args ...any) *redis.Cmd {
	done := make(chan *redis.Cmd, 1)
	go func() { done <- script.Run(ctx, s.client, []string{keyPrefix + id}, args...) }()
	var cmd *redis.Cmd
	select {
	case cmd = <-done:
	case <-ctx.Done():
		cmd = redis.NewCmdResult(nil, ctx.Err())
	}
	if err := cmd.Err(); err != nil {
		cmd.SetErr(fmt.Errorf("redisstore: %w", err))
	}
	return cmd
}

func record(cmd *redis.Cmd) (idempotency.Record, error) {
	fields, err := cmd.StringSlice()
	if err != nil {
		return idempotency.Record{}, err
	}
	state, err := strconv.Atoi(fields[0])
	rec := idempotency.Record{State: idempotency.State(state), Fingerprint: fields[1], Owner: fields[2], Resumed: fields[3] != ""}
	if rec.State == idempotency.Finished {
		rec.Reply = []byte(fields[4])
	}
	return rec, err
}
