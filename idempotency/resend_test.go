package idempotency_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/internal/testserver"
)

// resending is a store whose driver loses the first answer to each write, and
// sends the write again. go-redis does that, and so can database/sql.
type resending struct {
	idempotency.Store
	twice func(write func())
}

func (s resending) Finish(ctx context.Context, c idempotency.Claim, reply []byte, retention time.Duration) (ok bool, err error) {
	s.twice(func() { ok, err = s.Store.Finish(ctx, c, reply, retention) })
	return ok, err
}

func (s resending) Release(ctx context.Context, c idempotency.Claim) (ok bool, err error) {
	s.twice(func() { ok, err = s.Store.Release(ctx, c) })
	return ok, err
}

func (s resending) Claim(ctx context.Context, c idempotency.Claim) (rec idempotency.Record, err error) {
	s.twice(func() { rec, err = s.Store.Claim(ctx, c) })
	return rec, err
}

func TestAWriteThatTheDriverResendsCountsOnce(t *testing.T) {
	for _, backend := range backends {
		t.Run(backend.kind.Name, func(t *testing.T) {
			var w wire
			store := backend.open(t, testserver.Shared(t, backend.kind), &w)
			newService(t, idempotency.Config{Store: store, StoreTimeout: time.Minute}, nil).post(withKey("warm-up"))
			twice := func(write func()) { write(); write() }
			if backend.kind == testserver.Redis {
				twice = func(write func()) { w.cutNext.Store(true); write() } // go-redis resends by itself
			}
			cfg := idempotency.Config{Store: resending{store, twice}, StoreTimeout: time.Minute}
			s := newService(t, cfg, nil)
			s.post().want(200, first, "run 1")
			s.post().want(200, replayed, "run 1")

			for value, reply := range map[string]*idempotency.Reply{"freed": nil, "paid": {Status: http.StatusCreated}} {
				orphan := key
				orphan.Value = value
				if _, err := store.Claim(t.Context(), idempotency.Claim{ID: orphan.ID(), Fingerprint: "f", Owner: "dead"}); err != nil {
					t.Fatal(err)
				}
				want := map[string]idempotency.State{"freed": idempotency.Absent, "paid": idempotency.Finished}[value]
				err := s.Settle(t.Context(), orphan, reply)
				if got, _ := s.State(t.Context(), orphan); err != nil || got != want {
					t.Errorf("settling the key as %s returned %v and left it %v", value, err, got)
				}
			}
		})
	}
}
