package mockserver

import (
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// host is a world as its dialect sees it. The dialect runs under w.mu.
type host struct{ w *world }

func (h host) Now() time.Time            { return h.w.instant }
func (h host) At(t time.Time, f func())  { h.w.at(t, f) }
func (h host) Charge(m dialect.Movement) { h.w.post(dialect.Payment, m) }
func (h host) Refund(m dialect.Movement) { h.w.post(dialect.Refund, m) }
func (h host) Reverse(id string)         { h.w.reverse(id) }
func (h host) HasUpstream() bool         { return h.w.cfg.upstream != nil }
func (h host) OnForget(f func())         { h.w.onForget = append(h.w.onForget, f) }

func (h host) NextID() int {
	h.w.lastID++
	return h.w.lastID
}

func (h host) Await(who dialect.Party, id string, of dialect.Movement) { h.w.await(who, id, of) }
func (h host) Emit(account string, event func() dialect.Event)         { h.w.emit(account, event) }

func (h host) Inquire(account string, key dialect.Key, block bool) dialect.KeyState {
	return h.w.inquire(scopedKey{account, key.Scope, key.Value}, block)
}
