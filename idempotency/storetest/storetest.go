// Package storetest checks that an [idempotency.Store] keeps its contract.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
)

// Run checks store against each rule in a subtest of its own. It uses random
// keys, so the store need not be empty, and leaves some records behind. It
// runs on the real clock and takes a second or two.
func Run(t *testing.T, store idempotency.Store) {
	t.Helper()
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			rule.check(&probe{t: t, ctx: t.Context(), store: store, patience: 10 * time.Second})
		})
	}
}

// A probe is a store whose every unexpected answer ends the test.
type probe struct {
	t interface {
		Helper()
		Fatalf(format string, args ...any)
	}
	ctx      context.Context
	store    idempotency.Store
	patience time.Duration // for something brief to run out
}

const (
	brief = 50 * time.Millisecond
	long  = time.Hour
)

func newClaim() idempotency.Claim {
	id := idempotency.Key{Scope: "storetest", Value: rand.Text()}.ID()
	return idempotency.Claim{ID: id, Fingerprint: rand.Text(), Owner: rand.Text(), Lease: long}
}

// rival returns another request's claim on the same key and payload.
func rival(c idempotency.Claim, resume bool) idempotency.Claim {
	return idempotency.Claim{ID: c.ID, Fingerprint: c.Fingerprint, Owner: rand.Text(), Lease: long, Resume: resume}
}

func running(c idempotency.Claim) idempotency.Record {
	return idempotency.Record{State: idempotency.Running, Fingerprint: c.Fingerprint, Owner: c.Owner}
}

func orphaned(c idempotency.Claim) idempotency.Record {
	return idempotency.Record{State: idempotency.Orphaned, Fingerprint: c.Fingerprint, Owner: c.Owner}
}

func resumed(c idempotency.Claim) idempotency.Record {
	rec := running(c)
	rec.Resumed = true
	return rec
}

func finished(c idempotency.Claim, reply string) idempotency.Record {
	return idempotency.Record{State: idempotency.Finished, Fingerprint: c.Fingerprint, Reply: []byte(reply)}
}

var absent idempotency.Record

func same(got, want idempotency.Record) bool {
	if got.State == idempotency.Finished {
		got.Owner, got.Resumed = "", false // no longer of any meaning
	}
	return got.State == want.State && got.Fingerprint == want.Fingerprint && got.Owner == want.Owner &&
		got.Resumed == want.Resumed && bytes.Equal(got.Reply, want.Reply)
}

func describe(r idempotency.Record) string {
	return fmt.Sprintf("{%v fingerprint=%q owner=%q resumed=%t reply=%.40q}", r.State, r.Fingerprint, r.Owner, r.Resumed, r.Reply)
}

func (p *probe) expect(call string, got idempotency.Record, err error, want idempotency.Record) {
	p.t.Helper()
	if err != nil || !same(got, want) {
		p.t.Fatalf("%s returned %s, %v; want %s", call, describe(got), err, describe(want))
	}
}

func (p *probe) get(id string, want idempotency.Record) {
	p.t.Helper()
	got, err := p.store.Get(p.ctx, id)
	p.expect("Get", got, err, want)
}

// await polls until a record is as wanted.
func (p *probe) await(id string, want idempotency.Record) {
	p.t.Helper()
	for deadline := time.Now().Add(p.patience); time.Now().Before(deadline); time.Sleep(brief / 5) {
		if got, err := p.store.Get(p.ctx, id); err != nil || same(got, want) {
			break
		}
	}
	p.get(id, want)
}

// claim checks both what Claim returns and what it leaves behind.
func (p *probe) claim(c idempotency.Claim, want idempotency.Record) {
	p.t.Helper()
	got, err := p.store.Claim(p.ctx, c)
	p.expect("Claim", got, err, want)
	p.get(c.ID, want)
}

// claimBriefly makes a claim whose state may change before it can be checked.
func (p *probe) claimBriefly(c idempotency.Claim) {
	p.t.Helper()
	if _, err := p.store.Claim(p.ctx, c); err != nil {
		p.t.Fatalf("Claim: %v", err)
	}
}

// orphan returns the claim of a new record whose owner is gone.
func (p *probe) orphan() idempotency.Claim {
	p.t.Helper()
	c := newClaim()
	c.Lease = 0
	p.claim(c, orphaned(c))
	c.Lease = long
	return c
}

func (p *probe) finish(c idempotency.Claim, reply string, retention time.Duration, want bool) {
	p.t.Helper()
	if got, err := p.store.Finish(p.ctx, c, []byte(reply), retention); err != nil || got != want {
		p.t.Fatalf("Finish returned %t, %v; want %t", got, err, want)
	}
}

func (p *probe) release(c idempotency.Claim, want bool) {
	p.t.Helper()
	if got, err := p.store.Release(p.ctx, c); err != nil || got != want {
		p.t.Fatalf("Release returned %t, %v; want %t", got, err, want)
	}
}

// race makes many claims like c at once, and checks that all name one winner.
func (p *probe) race(c idempotency.Claim) {
	p.t.Helper()
	const rivals = 16
	var (
		wg      sync.WaitGroup
		start   = make(chan struct{})
		records [rivals]idempotency.Record
		errs    [rivals]error
	)
	for i := range rivals {
		wg.Go(func() {
			<-start
			records[i], errs[i] = p.store.Claim(p.ctx, rival(c, c.Resume))
		})
	}
	close(start)
	wg.Wait()
	c.Owner = records[0].Owner
	want := running(c)
	want.Resumed = c.Resume
	for i := range rivals {
		p.expect("a simultaneous Claim", records[i], errs[i], want)
	}
}
