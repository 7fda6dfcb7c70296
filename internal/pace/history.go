package pace

import "time"

const (
	slotWidth  = 20 * time.Millisecond
	remembered = 3 * time.Second
)

// counts describes the requests sent in a span of time.
type counts struct {
	sent, throttled int
	calls           int // throttled for the first time
}

// history keeps the counts of the last few seconds, in a ring of slots.
type history struct {
	start time.Time
	slots [remembered / slotWidth]struct {
		number int
		counts
	}
}

// at returns the counts of the slot for t, which must be recent.
func (h *history) at(t time.Time) *counts {
	if h.start.IsZero() {
		h.start = t
	}
	number := int(t.Sub(h.start) / slotWidth)
	slot := &h.slots[number%len(h.slots)]
	if slot.number != number {
		slot.number, slot.counts = number, counts{}
	}
	return &slot.counts
}

// secondUpTo adds up the second that ends with the slot for t.
func (h *history) secondUpTo(t time.Time) (sum counts) {
	last := int(t.Sub(h.start) / slotWidth)
	for i := range h.slots {
		if slot := &h.slots[i]; slot.number <= last && slot.number >= last-int(time.Second/slotWidth) {
			sum.sent += slot.sent
			sum.throttled += slot.throttled
			sum.calls += slot.calls
		}
	}
	return sum
}
