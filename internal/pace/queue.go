package pace

import "container/list"

// A waiter is a request in the queue. Its turn is closed when it may go.
type waiter struct {
	*Request
	turn  chan struct{}
	line  *list.List
	place *list.Element
}

func (w *waiter) leave() { w.line.Remove(w.place) }

// queue has three lines of *waiter for ordinary requests, and three for Bulk
// ones. Work that has begun goes first: a call's later requests, then resends,
// then new calls. Within a line the oldest goes first, so that nobody starves.
type queue [6]list.List

func (q *queue) join(r *Request) *waiter {
	line := 2
	if r.Started {
		line = 0
	} else if r.attempts > 0 {
		line = 1
	}
	if r.Bulk {
		line += 3
	}
	w := &waiter{Request: r, turn: make(chan struct{}), line: &q[line]}
	w.place = w.line.PushBack(w)
	return w
}

// first returns the first waiter at the head of a line that meets the condition, or nil.
func (q *queue) first(condition func(*Request) bool) *waiter {
	for i := range q {
		if head := q[i].Front(); head != nil && condition(head.Value.(*waiter).Request) {
			return head.Value.(*waiter)
		}
	}
	return nil
}

func anyone(*Request) bool { return true }

// newest returns the waiter that has done least and come last, or nil. Bulk ones still yield.
func (q *queue) newest() *waiter {
	for _, i := range [...]int{2, 1, 0, 5, 4, 3} {
		if tail := q[i].Back(); tail != nil {
			return tail.Value.(*waiter)
		}
	}
	return nil
}
