package pace

import "time"

const slotWidth = 20 * time.Millisecond

// counts describes the traffic in a span of time.
type counts struct {
	accepted, throttled int
	calls               int // throttled for the first time
	recovered           int // accepted after being throttled
	paced               int // requests sent at a learnt rate, less those throttled
}

// history keeps the counts of the last second, in a ring of slots.
type history struct {
	start time.Time
	slots [time.Second/slotWidth + 1]struct {
		number int
		counts
	}
}

func (h *history) number(now time.Time) int {
	if h.start.IsZero() {
		h.start = now
	}
	return int(now.Sub(h.start) / slotWidth)
}

// current returns the counts to add to.
func (h *history) current(now time.Time) *counts {
	number := h.number(now)
	slot := &h.slots[number%len(h.slots)]
	if slot.number != number {
		slot.number, slot.counts = number, counts{}
	}
	return &slot.counts
}

func (h *history) lastSecond(now time.Time) (sum counts) {
	tooOld := h.number(now) - len(h.slots)
	for i := range h.slots {
		if slot := &h.slots[i]; slot.number > tooOld {
			sum.accepted += slot.accepted
			sum.throttled += slot.throttled
			sum.calls += slot.calls
			sum.recovered += slot.recovered
			sum.paced += slot.paced
		}
	}
	return sum
}
