package payonce

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"
)

// write is a request that the provider deduplicates, as the caller made it.
type write struct {
	req    *http.Request
	body   []byte
	ownKey string // the key that it came with, if any
}

type digest [sha256.Size]byte

// digest identifies the write by its destination and the given content.
func (w *write) digest(content ...[]byte) (sum digest) {
	h := sha256.New()
	fmt.Fprintf(h, "%s %q", w.req.Method, w.req.URL)
	for _, part := range content {
		fmt.Fprintf(h, " %d:", len(part))
		h.Write(part)
	}
	h.Sum(sum[:0])
	return sum
}

// intentKeeper carries a write's key and doubt from one round trip to the
// next, since the SDK above the transport may retry too.
type intentKeeper interface {
	begin(*write) (intent Intent, doubt bool)
	// end notes the last reply's meaning and the call's result, which it may put in doubt.
	end(*write, Intent, Meaning, *Error)
}

// doubtMemory is the least time for which an untracked write in doubt is
// remembered. It outlasts the pause of any SDK's own retry.
const doubtMemory = 2 * time.Minute

// doubts remembers the untracked writes that ended in doubt. If one comes
// again it is taken for a retry from above, and gets the same key and the doubt.
type doubts struct {
	mu            sync.Mutex
	recent, older map[digest][]doubted
	rotated       time.Time
}

type doubted struct {
	intent Intent
	sender digest
}

var senderHeader = regexp.MustCompile(`(?i)auth|account|api-?key|token|secret|merchant|tenant|context`)

// identify returns what w asks for, and who asks.
func (w *write) identify() (id, sender digest) {
	if w.ownKey != "" {
		return w.digest([]byte(w.ownKey), nil), digest{}
	}
	var credentials [][]byte
	for _, name := range slices.Sorted(maps.Keys(w.req.Header)) {
		if senderHeader.MatchString(name) {
			credentials = append(credentials, fmt.Append(nil, name, w.req.Header[name]))
		}
	}
	return w.digest(w.body), w.digest(credentials...)
}

func (d *doubts) begin(w *write) (Intent, bool) {
	if intent, ok := d.take(w); ok {
		return intent, true
	}
	if w.ownKey != "" {
		return Intent{key: w.ownKey, created: time.Now().UnixNano()}, false
	}
	return NewIntent(), false
}

// take returns the intent of an equal write in doubt. A key of ours serves one
// retry by its sender, so that equal payments stay apart. Another sender only
// borrows it: that is right if a token was refreshed, and harmless on another
// account, whose keys are its own.
func (d *doubts) take(w *write) (borrowed Intent, ok bool) {
	if d.empty() {
		return Intent{}, false
	}
	id, sender := w.identify()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, generation := range []map[digest][]doubted{d.older, d.recent} {
		for i, earlier := range generation[id] {
			if w.ownKey == "" && earlier.sender == sender {
				generation[id] = slices.Delete(generation[id], i, i+1)
				return earlier.intent, true
			}
			borrowed = earlier.intent
		}
	}
	return borrowed, !borrowed.IsZero()
}

// empty forgets what is old, and reports whether nothing is left.
func (d *doubts) empty() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rotate()
	return len(d.recent)+len(d.older) == 0
}

func (d *doubts) rotate() {
	switch age := time.Since(d.rotated); {
	case age >= 2*doubtMemory:
		d.recent, d.older, d.rotated = nil, nil, time.Now()
	case age >= doubtMemory:
		d.recent, d.older, d.rotated = nil, d.recent, d.rotated.Add(doubtMemory)
	}
}

func (d *doubts) end(w *write, intent Intent, m Meaning, e *Error) {
	if m.verdict() != Unknown || m == MeansPending {
		return
	}
	if e.Outcome != Unknown {
		if w.ownKey != "" {
			e.Outcome = Unknown // whoever chose the key may have sent it before
		}
		return
	}
	id, sender := w.identify()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rotate()
	if d.recent == nil {
		d.recent = map[digest][]doubted{}
	}
	if w.ownKey == "" || len(d.recent[id]) == 0 {
		d.recent[id] = append(d.recent[id], doubted{intent, sender})
	}
}
