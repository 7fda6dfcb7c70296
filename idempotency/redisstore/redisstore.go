// Package redisstore keeps idempotency records in Redis.
//
// A record is one Redis key and each operation is one script on it, so the
// store suits Cluster. Leases and retention run on Redis's clock. While the
// store is in use, it deletes expired records in the background.
//
// A record that Redis loses is a key that is new again. Records therefore
// survive the volatile-* eviction policies, and a server that may evict any key
// is given no new ones, unless the handler is Resumable. A flush, a restart
// without the append-only file or a failover can still lose acknowledged writes.
package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
)

const keyPrefix = "payonce:idempotency:"

//go:embed record.lua
var recordSource string

var recordScript = redis.NewScript(recordSource)

var errRing = errors.New("a redis.Ring moves keys to another shard while one is down, and their handlers would run again: use a redis.Client or a redis.ClusterClient")

// Store is an [idempotency.Store] on Redis.
type Store struct {
	client redis.Cmdable

	sweeping  sync.Mutex // held for the whole of a sweep
	nextSweep time.Time
}

// New returns a store on a go-redis client, which stays the caller's to close.
// Its Redis keys start with "payonce:idempotency". On a [redis.Ring] every call
// fails, because a ring forgets the keys of a shard that is down.
func New(client redis.Cmdable) *Store {
	return &Store{client: client}
}

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Record, error) {
	return record(s.run(ctx, c.ID, "claim", c.Fingerprint, c.Owner, c.Lease.Milliseconds(), c.Expiry.Milliseconds(), c.Resume))
}

// Finish implements [idempotency.Store].
func (s *Store) Finish(ctx context.Context, c idempotency.Claim, reply []byte, retention time.Duration) (bool, error) {
	return s.call(ctx, func() *redis.Cmd {
		var finishes []*redis.Cmd
		err := s.pipelined(ctx, func(p redis.Pipeliner, eval evalFunc) {
			eval(indexScript, ctx, p, []string{indexKey}, "add", c.ID+" "+c.Owner, retention.Milliseconds())
			finishes = append(finishes, eval(recordScript, ctx, p, []string{keyPrefix + c.ID}, "finish", c.Fingerprint, c.Owner, reply, retention.Milliseconds()))
		})
		stored := slices.ContainsFunc(finishes, func(cmd *redis.Cmd) bool { return cmd.Val() == int64(1) })
		return redis.NewCmdResult(stored, err)
	}).Bool()
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, c idempotency.Claim) (bool, error) {
	return s.run(ctx, c.ID, "release", c.Fingerprint, c.Owner).Bool()
}

// Get implements [idempotency.Store].
func (s *Store) Get(ctx context.Context, id string) (idempotency.Record, error) {
	return record(s.run(ctx, id, "get"))
}

// run runs record.lua on one record.
func (s *Store) run(ctx context.Context, id string, args ...any) *redis.Cmd {
	return s.call(ctx, func() *redis.Cmd { return recordScript.Run(ctx, s.client, []string{keyPrefix + id}, args...) })
}

// call returns as soon as ctx ends. On its default options go-redis does not:
// it waits for a silent server until its own timeouts pass.
func (s *Store) call(ctx context.Context, send func() *redis.Cmd) *redis.Cmd {
	if _, isRing := s.client.(interface{ SetAddrs(map[string]string) }); isRing { // also one inside a wrapper
		return failure(errRing)
	}
	s.sweepSoon()
	done := make(chan *redis.Cmd, 1)
	go func() { done <- send() }()
	select {
	case cmd := <-done:
		if cmd.Err() != nil {
			return failure(cmd.Err())
		}
		return cmd
	case <-ctx.Done():
		return failure(ctx.Err())
	}
}

func failure(err error) *redis.Cmd {
	return redis.NewCmdResult(nil, fmt.Errorf("redisstore: %w", err))
}

// An evalFunc is [redis.Script.EvalSha] or [redis.Script.Eval].
type evalFunc func(*redis.Script, context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// pipelined runs scripts in one round trip. If Redis lacks one of them, it
// runs them all again with their text, so each must be safe to repeat.
func (s *Store) pipelined(ctx context.Context, queue func(redis.Pipeliner, evalFunc)) (err error) {
	for _, eval := range []evalFunc{(*redis.Script).EvalSha, (*redis.Script).Eval} {
		p := s.client.Pipeline()
		queue(p, eval)
		if _, err = p.Exec(ctx); !redis.HasErrorPrefix(err, "NOSCRIPT") {
			break
		}
	}
	return err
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
