package simulation

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// An account is the shop's account at a provider, with the mock that plays the provider.
type account struct {
	w        *world
	name     string
	provider payonce.Provider
	blocks   bool
	firstKey string
	mock     *mockserver.Server

	// paymentIDs gives the id by which the shop knows a charge, where the ledger has another.
	paymentIDs map[string]string

	mu       sync.Mutex
	key      string
	breakage *breakage
	// failedRefunds had succeeded, and have since left the mock's ledger.
	failedRefunds []failedRefund
}

// A breakage is a fault that hits every write, and perhaps every read.
type breakage struct {
	fault mockserver.Fault
	reads mockserver.Fault
	until time.Duration
}

type failedRefund struct {
	mockserver.Entry
	at time.Duration
}

func newAccount(w *world, way way) *account {
	a := &account{w: w, name: way.account, provider: way.Provider, blocks: way.Blocks, firstKey: way.APIKey, key: way.APIKey,
		mock: mockserver.New(way.Dialect...), paymentIDs: map[string]string{}}
	if err := a.mock.SendWebhooks(mockserver.Webhook{Handler: &postman{account: a, seen: map[string]int{}}, Secret: webhookSecret}); err != nil {
		w.t.Fatal(err)
	}
	return a
}

func (w *world) accountOf(way way) *account {
	if i := slices.IndexFunc(w.accounts, func(a *account) bool { return a.name == way.account }); i >= 0 {
		return w.accounts[i]
	}
	return nil
}

func (a *account) currentKey() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.key
}

// rotateKey replaces the API key, and restarts the replicas one by one. The old
// key is revoked afterwards, or first, as after a leak.
func (a *account) rotateKey(d *dice) {
	w := a.w
	for round := range pick(d, 1, 1, 2) {
		a.mu.Lock()
		old := a.key
		a.key = fmt.Sprintf("%s_%d", a.firstKey, round+2)
		a.mock.RotateKey(old, a.key)
		a.mu.Unlock()
		revoke := func(when string) {
			w.count("key rotations", "old key revoked "+when)
			w.note(nil, "the old API key at %s is revoked", a.name)
			a.mock.RevokeKey(old)
		}
		w.note(nil, "the shop has a new API key at %s", a.name)
		leaked := d.chance(0.4)
		if leaked {
			revoke("before the restarts")
		}
		for _, r := range w.liveReplicas() {
			time.Sleep(d.between(time.Second, time.Minute))
			w.note(nil, "%s is restarted", r.name)
			r.kill()
		}
		if !leaked {
			revoke("after the restarts")
		}
		charges := a.mock.Stats().Charges
		if time.Sleep(d.between(time.Minute, 2*day)); a.mock.Stats().Charges < charges+5 {
			return // the new key may never have reached the provider, and then nothing could tie it to the next
		}
	}
}

func (a *account) outage(d *dice) {
	length := d.between(10*time.Second, 6*time.Minute)
	if d.chance(0.05) {
		length = d.between(time.Hour, 30*time.Hour)
	}
	a.breakFor(d, length)
}

func (a *account) breakFor(d *dice, length time.Duration) {
	b := &breakage{fault: pick(d, faults...), until: a.w.now() + length}
	b.reads = pick(d, b.fault, mockserver.DropBefore, "")
	a.w.count("providers", "outages")
	a.w.note(nil, "for %v, writes to %s meet %s, and reads %s", length.Round(time.Second), a.name, b.fault, cmp.Or(b.reads, "no more than usual"))
	a.mu.Lock()
	a.breakage = b
	a.mu.Unlock()
	time.Sleep(length)
}

func (a *account) outageFault(req *http.Request) mockserver.Fault {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.breakage.faultAt(a.w.now(), req)
}

func (b *breakage) faultAt(now time.Duration, req *http.Request) mockserver.Fault {
	switch {
	case b == nil || now >= b.until:
		return ""
	case req.Method == http.MethodGet:
		return b.reads
	}
	return b.fault
}

// runBank ends the debits and refunds that wait for it, and fails some refunds that had succeeded.
func (a *account) runBank(d *dice) {
	w, refundsSeen := a.w, map[string]bool{}
	for sleep(w.ctx, w.lull(d)) {
		for _, p := range a.mock.Pending() {
			o := cmp.Or(w.orderIn([]byte(p.Reference)), w.nobody)
			if p.WaitsFor == "bank" && (w.calm.Load() || o.bankDice.chance(0.15)) {
				a.endWait(o, p.ID, o.bankDice.chance(0.7))
			}
		}
		for _, refund := range a.mock.Refunds() {
			if refundsSeen[refund.ID] || w.calm.Load() {
				continue
			}
			refundsSeen[refund.ID] = true
			if o := cmp.Or(w.orderIn([]byte(refund.Reference)), w.nobody); o.bankDice.chance(0.25) {
				wait := time.Until(refund.Time.Add(o.bankDice.between(time.Minute, 30*day)))
				w.routine.Go(func() {
					if sleep(w.ctx, wait) {
						a.failRefund(o, refund)
					}
				})
			}
		}
	}
}

func (a *account) endWait(o *order, id string, well bool) {
	act, what := a.mock.BankFails, "failed what was pending"
	if well {
		act, what = a.mock.BankSettles, "settled what was pending"
	}
	if act(id) == nil {
		a.w.count("banks", what)
		a.w.note(o, "the bank has %s: %s", what, id)
	}
}

func (a *account) failRefund(o *order, refund mockserver.Entry) {
	if a.mock.BankFails(refund.ID) != nil {
		return // at Toss, a card's refund is final
	}
	a.w.count("banks", "failed a refund that had succeeded")
	a.w.note(o, "the bank fails the refund %s", refund.ID)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failedRefunds = append(a.failedRefunds, failedRefund{refund, a.w.now()})
}
