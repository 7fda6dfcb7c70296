package pace

import "time"

// These shares are of all the replies within one second.
const (
	// Pacing starts once this many different calls, and this share, got a 429.
	// Fewer are taken for strays, such as a lock on one object.
	startCalls, startShare = 12, 0.2
	// A few workers never make that many calls. Their repeated 429s count too, if
	// this many calls got through after one, as they do under a limit and not under a lock.
	startRecovered = 3
	// The rate is lowered once this many requests, and this share, got a 429.
	lowerCount, lowerShare = 4, 0.1

	// minRate, in requests a second, is as slow as the probes of an outage.
	minRate = 4
	// searchStep is what each accepted request adds to the first guess at the rate.
	searchStep = 3
	// doubleAfter is how long a rate takes to double while nothing lowers it.
	doubleAfter = 8 * time.Second

	// Bulk requests keep to this share of the limit, and pause after any 429.
	bulkShare, bulkPause = 0.9, 200 * time.Millisecond
	bulkDoubleAfter      = 20 * time.Second
)

// limit learns a server's rate limit. When a server answers 429, what it
// accepted in the second before is close to its limit, whether it counts in
// windows or with a bucket, and whoever else shares the limit. That becomes the
// rate, which then creeps up to find out whether there is room for more.
//
// So that the limit is used in full, that rate runs into a few 429s. Bulk
// requests keep to a second, lower one, which leaves room for the others.
type limit struct {
	history   history
	all, bulk spacing
	// searching is set from the first guess until a request sent at that rate is
	// throttled. The guess is too low if the server allows only short bursts.
	searching bool
	// proved is set once a throttled call gets through. Until then only such
	// calls are paced, since their 429s may all come from a lock on one object.
	proved bool
}

// holds reports whether r must wait for its turn.
func (l *limit) holds(now time.Time, r *Request) bool {
	return (l.proved || r.throttled) && (l.all.active(now) || r.Bulk && l.bulk.active(now))
}

// due returns when the next turn comes.
func (l *limit) due(bulk bool) time.Time {
	if bulk && l.bulk.next.After(l.all.next) {
		return l.bulk.next
	}
	return l.all.next
}

// send counts a request against both rates.
func (l *limit) send(now time.Time, r *Request) {
	if r.paced = (l.proved || r.throttled) && l.all.active(now); r.paced {
		l.history.current(now).paced++
		l.all.take(now)
	}
	l.bulk.take(now)
}

// accepted notes a reply other than 429. queued is whether other requests are waiting.
func (l *limit) accepted(now time.Time, r *Request, queued bool) {
	counts := l.history.current(now)
	if counts.accepted++; r.throttled {
		counts.recovered++
		l.proved = true
	}
	switch {
	case !l.all.active(now):
	case !r.paced: // a charge is slower than a 429, so the first guess missed it
		l.all.base = max(l.all.base, float64(l.history.lastSecond(now).accepted))
	case l.searching && queued:
		l.all.base += searchStep
	}
}

func (l *limit) throttled(now time.Time, r *Request) {
	counts := l.history.current(now)
	if counts.throttled++; !r.throttled {
		counts.calls++
	}
	if r.paced {
		counts.paced--
	}
	// Replies alone would miss the charges that are still running.
	second := l.history.lastSecond(now)
	accepted := float64(max(second.accepted, second.paced))
	reaches := func(n, count int, share float64) bool {
		return n >= count && float64(n) >= share*float64(second.accepted+second.throttled)
	}

	switch {
	case !l.all.active(now):
		if reaches(second.calls, startCalls, startShare) ||
			second.recovered >= startRecovered && reaches(second.throttled, startCalls, startShare) {
			l.all.set(now, accepted, doubleAfter)
			l.all.next, l.searching, l.proved = now.Add(l.all.gap(now)), true, second.recovered >= startRecovered
		}
	case r.probe || !r.paced: // it was not sent at the rate, so it says nothing about it
		return
	case l.searching:
		l.lower(now, max(accepted, l.all.rate(now)/2))
		l.searching = false
	case second.recovered > 0 && reaches(second.throttled, lowerCount, lowerShare):
		l.lower(now, accepted)
	}
	if l.bulk.active(now) && !r.sent.Before(l.bulk.since) {
		l.slowBulk(now, accepted)
	}
}

func (l *limit) lower(now time.Time, rate float64) {
	l.all.set(now, min(rate, l.all.rate(now)), doubleAfter)
	if !l.bulk.active(now) {
		l.bulk.set(now, bulkShare*l.all.base, bulkDoubleAfter)
	}
}

// slowBulk makes room after a 429. If half the rate has not stopped them, they
// are not caused by Bulk requests, which then stop holding back.
func (l *limit) slowBulk(now time.Time, accepted float64) {
	if rate := bulkShare * min(accepted, l.bulk.rate(now)); rate < l.all.base/2 {
		l.bulk = spacing{}
	} else {
		l.bulk.set(now, rate, bulkDoubleAfter)
		l.bulk.next = now.Add(bulkPause)
	}
}

// spacing spreads requests evenly, at a rate that rises slowly at first and
// then faster. Once the rate has risen tenfold it no longer applies.
type spacing struct {
	base        float64 // requests a second at since
	since       time.Time
	doubleAfter time.Duration
	next        time.Time
}

// lateness is how far behind its schedule a spacing may fall and still catch up, since timers fire late.
const lateness = 20 * time.Millisecond

func (s *spacing) set(now time.Time, rate float64, doubleAfter time.Duration) {
	s.base, s.since, s.doubleAfter = max(rate, minRate), now, doubleAfter
}

func (s *spacing) active(now time.Time) bool {
	return s.base > 0 && now.Sub(s.since) < 3*s.doubleAfter
}

// rate also rises by a fixed amount, so that replicas drift towards equal shares.
func (s *spacing) rate(now time.Time) float64 {
	age := float64(now.Sub(s.since)) / float64(s.doubleAfter)
	return s.base*(1+age*age) + 2*minRate*age
}

func (s *spacing) gap(now time.Time) time.Duration {
	return time.Duration(float64(time.Second) / s.rate(now))
}

// take uses up a turn. Requests that did not wait for one delay the next by at most a second.
func (s *spacing) take(now time.Time) {
	if s.active(now) {
		s.next = now.Add(min(max(s.next.Sub(now), -lateness)+s.gap(now), time.Second))
	}
}
