package mockserver

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

// A timer is work for a time on the server's clock, such as the lapse of a hold.
type timer struct {
	at     time.Time
	number int // orders the timers of one instant
	book   int
	run    func()
}

// timers is a heap, with the next one first. Timers run when the world is next
// locked, so only webhooks need an alarm that rings by itself.
type timers struct {
	queue []timer
	added int
	alarm *time.Timer
}

func (t *timers) Len() int      { return len(t.queue) }
func (t *timers) Swap(i, j int) { t.queue[i], t.queue[j] = t.queue[j], t.queue[i] }
func (t *timers) Push(x any)    { t.queue = append(t.queue, x.(timer)) }

func (t *timers) Less(i, j int) bool {
	return cmp.Or(t.queue[i].at.Compare(t.queue[j].at), t.queue[i].number-t.queue[j].number) < 0
}

func (t *timers) Pop() any {
	last := len(t.queue) - 1
	popped := t.queue[last]
	t.queue = slices.Delete(t.queue, last, last+1)
	return popped
}

func (t *timers) forgetBefore(book int) {
	t.queue = slices.DeleteFunc(t.queue, func(t timer) bool { return t.book < book })
	heap.Init(t)
}

// at adds a timer. The caller holds w.mu.
func (w *world) at(t time.Time, run func()) {
	w.timers.added++
	heap.Push(&w.timers, timer{at: t, number: w.timers.added, book: w.newer.number, run: run})
	if w.timers.queue[0].number == w.timers.added {
		w.setAlarm()
	}
}

// runTimers runs those that are due, each at its own instant. The caller holds w.mu.
func (w *world) runTimers(now time.Time) {
	for w.timers.Len() > 0 && !w.timers.queue[0].at.After(now) {
		due := heap.Pop(&w.timers).(timer)
		if due.at.After(w.instant) {
			w.instant = due.at
		}
		due.run()
	}
}

// setAlarm sets the alarm for the next timer, if anyone listens for webhooks. The
// caller holds w.mu.
func (w *world) setAlarm() {
	if w.timers.alarm != nil {
		w.timers.alarm.Stop()
	}
	if w.timers.Len() > 0 && len(w.outbox.endpoints) > 0 && w.ctx.Err() == nil {
		w.timers.alarm = time.AfterFunc(w.timers.queue[0].at.Sub(w.now()), w.ring)
	}
}

// ring runs the timers that are due, and sets the alarm anew.
func (w *world) ring() {
	w.lock()
	defer w.unlock()
	w.setAlarm()
}
