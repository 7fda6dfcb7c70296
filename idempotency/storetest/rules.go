package storetest

import (
	"strings"
	"time"
)

var rules = []struct {
	name  string
	check func(*probe)
}{
	{"an unused key is absent", func(p *probe) {
		c := newClaim()
		p.get(c.ID, absent)
		p.release(c, false)
	}},
	{"a running key is not given to another", func(p *probe) {
		c := newClaim()
		p.claim(c, running(c))
		p.claim(rival(c, false), running(c))
		other := rival(c, true)
		p.claim(other, running(c))
		other.Fingerprint = "other"
		p.claim(other, running(c))
	}},
	{"one of many simultaneous claims wins", func(p *probe) {
		for range 20 {
			p.race(newClaim())
		}
	}},
	{"one of many simultaneous takeovers wins", func(p *probe) {
		for range 20 {
			p.race(rival(p.orphan(), true))
		}
	}},
	{"a reply comes back byte for byte", func(p *probe) {
		for _, reply := range []string{"x", "\x00\xff'\"\\\r\n처리", strings.Repeat("\x00\xfe0123456789abcd", 1<<16+1)} {
			c := newClaim()
			p.claim(c, running(c))
			p.finish(c, reply, 400*24*time.Hour, true)
			p.claim(rival(c, false), finished(c, reply))
		}
	}},
	{"a finished record never changes", func(p *probe) {
		c := p.orphan()
		p.finish(c, "first", long, true)
		p.finish(c, "second", long, false)
		p.finish(rival(c, true), "third", long, false)
		p.release(c, false)
		p.claim(c, finished(c, "first"))
		p.claim(rival(c, true), finished(c, "first"))
	}},
	{"only the owner finishes or releases", func(p *probe) {
		c := newClaim()
		p.claim(c, running(c))
		p.finish(rival(c, true), "reply", long, false)
		p.release(rival(c, true), false)
		p.get(c.ID, running(c))
	}},
	{"a released key is new", func(p *probe) {
		c := p.orphan()
		p.release(c, true)
		p.get(c.ID, absent)
		next := rival(c, true)
		next.Fingerprint = "other"
		p.claim(next, running(next))
		p.release(next, true)
	}},
	{"a lease runs out and the record stays", func(p *probe) {
		c := newClaim()
		c.Lease = brief
		p.claimBriefly(c)
		p.await(c.ID, orphaned(c))
		time.Sleep(2 * brief)
		p.claim(rival(c, false), orphaned(c))
	}},
	{"the owner's claim renews the lease and the expiry", func(p *probe) {
		c := p.orphan()
		p.claim(c, running(c))

		c = newClaim()
		c.Lease, c.Expiry = 4*brief, 4*brief
		p.claimBriefly(c)
		c.Lease, c.Expiry = long, 0
		p.claim(c, running(c))
		time.Sleep(5 * brief)
		p.get(c.ID, running(c))
	}},
	{"an orphan is resumed only with its own payload", func(p *probe) {
		c := p.orphan()
		next := rival(c, true)
		next.Fingerprint = "other"
		p.claim(next, orphaned(c))
		next.Fingerprint = c.Fingerprint
		p.claim(next, resumed(next))
		next.Resume = false
		p.claim(next, resumed(next))
	}},
	{"a takeover fences out the old owner", func(p *probe) {
		old := p.orphan()
		next := rival(old, true)
		p.claim(next, resumed(next))
		p.finish(old, "late", long, false)
		p.release(old, false)
		p.claim(old, resumed(next))
		p.finish(next, "reply", long, true)
		p.finish(old, "late", long, false)
		p.get(old.ID, finished(next, "reply"))
	}},
	{"a reply is stored even if its claim was lost", func(p *probe) {
		c := newClaim()
		p.finish(c, "reply", long, true)
		p.get(c.ID, finished(c, "reply"))
	}},
	{"a reply expires after its retention", func(p *probe) {
		c := newClaim()
		p.claim(c, running(c))
		p.finish(c, "reply", brief, true)
		p.await(c.ID, absent)
		next := rival(c, true)
		next.Fingerprint = "other"
		p.claim(next, running(next))
	}},
	{"retention replaces the claim's expiry", func(p *probe) {
		c := newClaim()
		c.Lease, c.Expiry = 4*brief, 4*brief
		p.claimBriefly(c)
		p.finish(c, "reply", long, true)
		time.Sleep(5 * brief)
		p.get(c.ID, finished(c, "reply"))
	}},
	{"an unfinished record expires if its claim says so", func(p *probe) {
		c := newClaim()
		c.Lease, c.Expiry = 0, brief
		p.claimBriefly(c)
		p.await(c.ID, absent)
		p.release(c, false)
		next := rival(c, true)
		p.claim(next, running(next))
	}},
}
