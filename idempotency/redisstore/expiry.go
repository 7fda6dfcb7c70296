package redisstore

import (
	"context"
	_ "embed"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A finished record has no TTL, because the volatile-* policies evict whatever
// has one. It holds its own time of expiry, and an index lists it for deletion.
const indexKey = "payonce:idempotency-expiry"

const (
	sweepInterval = time.Second
	sweepTimeout  = 10 * time.Second
	sweepBatch    = 256
)

//go:embed expiry.lua
var indexSource string

var indexScript = redis.NewScript(indexSource)

// sweepSoon starts to delete expired records, unless that is under way or was
// done within sweepInterval.
func (s *Store) sweepSoon() {
	if !s.sweeping.TryLock() {
		return
	}
	if time.Now().Before(s.nextSweep) {
		s.sweeping.Unlock()
		return
	}
	go func() {
		defer s.sweeping.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), sweepTimeout)
		defer cancel()
		for s.sweep(ctx) == sweepBatch {
			continue
		}
		s.nextSweep = time.Now().Add(sweepInterval)
	}()
}

// sweep deletes one batch, and returns its size. What it fails to delete stays
// in the index for the next sweep.
func (s *Store) sweep(ctx context.Context) int {
	due, err := indexScript.Run(ctx, s.client, []string{indexKey}, "due", sweepBatch).StringSlice()
	if err != nil || len(due) == 0 {
		return 0
	}
	err = s.pipelined(ctx, func(p redis.Pipeliner, eval evalFunc) {
		for _, member := range due {
			id, _, _ := strings.Cut(member, " ")
			eval(recordScript, ctx, p, []string{keyPrefix + id}, "expire")
		}
	})
	if err != nil || s.client.ZRem(ctx, indexKey, due).Err() != nil {
		return 0
	}
	return len(due)
}
