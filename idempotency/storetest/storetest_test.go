package storetest

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/payonce/payonce/idempotency"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMemoryStore(t *testing.T) { Run(t, &idempotency.MemoryStore{}) }

// flawed is a memory store with one deliberate fault.
type flawed struct {
	idempotency.MemoryStore
	flaw string
}

func (s *flawed) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Record, error) {
	rec, _ := s.Get(ctx, c.ID)
	switch s.flaw {
	case "reads, then writes":
		time.Sleep(time.Microsecond)
		if rec.State == idempotency.Absent {
			_, _ = s.MemoryStore.Claim(ctx, c)
			return running(c), nil
		}
	case "always resumes":
		c.Resume = true
	case "resumes any payload":
		if rec.State == idempotency.Orphaned {
			c.Fingerprint = rec.Fingerprint
		}
	case "expires with the lease":
		c.Expiry = c.Lease
	case "never renews":
		if rec.Owner == c.Owner {
			return rec, nil
		}
	}
	return s.MemoryStore.Claim(ctx, c)
}

func (s *flawed) Finish(ctx context.Context, c idempotency.Claim, reply []byte, retention time.Duration) (bool, error) {
	switch s.flaw {
	case "has no fence":
		rec, _ := s.Get(ctx, c.ID)
		c.Owner = rec.Owner
	case "stores text":
		reply = []byte(strings.ToValidUTF8(string(reply), "?"))
	case "never expires":
		retention = long
	}
	return s.MemoryStore.Finish(ctx, c, reply, retention)
}

// verdict notes a failure and ends the goroutine, as testing.T does.
type verdict struct{ failed bool }

func (*verdict) Helper() {}

func (v *verdict) Fatalf(string, ...any) {
	v.failed = true
	runtime.Goexit()
}

func TestFlawedStoresFail(t *testing.T) {
	checks := map[string]func(*probe){}
	for _, rule := range rules {
		checks[rule.name] = rule.check
	}
	for flaw, rule := range map[string]string{
		"reads, then writes":     "one of many simultaneous claims wins",
		"always resumes":         "a lease runs out and the record stays",
		"resumes any payload":    "an orphan is resumed only with its own payload",
		"expires with the lease": "a lease runs out and the record stays",
		"never renews":           "the owner's claim renews the lease and the expiry",
		"has no fence":           "a takeover fences out the old owner",
		"stores text":            "a reply comes back byte for byte",
		"never expires":          "a reply expires after its retention",
	} {
		synctest.Test(t, func(t *testing.T) {
			var v verdict
			var wg sync.WaitGroup
			check := checks[rule]
			wg.Go(func() { check(&probe{t: &v, ctx: t.Context(), store: &flawed{flaw: flaw}, patience: time.Second}) })
			wg.Wait()
			if !v.failed {
				t.Errorf("a store that %s passed %q", flaw, rule)
			}
		})
	}
}
