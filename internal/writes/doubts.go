package writes

import (
	"container/list"
	"sync"
	"time"
)

// Doubt is the key of a write that ended in doubt, and when it was first sent.
type Doubt struct {
	Key     string
	Created time.Time
}

// Doubts remembers the untracked writes that ended in doubt, until their key is
// settled or too old to follow up. It is safe for concurrent use.
type Doubts struct {
	// Retention is how long the provider keeps a key.
	Retention time.Duration

	mu      sync.Mutex
	byAge   list.List // of remembered, oldest first
	byWrite map[Digest]map[string]Doubt
	byKey   map[string]*list.Element
}

type remembered struct {
	Doubt
	write Digest
}

// Find returns a doubt about an earlier write that w may be a repeat of.
func (d *Doubts) Find(w *Write) (Doubt, bool) {
	if d.empty() {
		return Doubt{}, false // and no digest is needed
	}
	id := w.identity()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, doubt := range d.byWrite[id] {
		return doubt, true
	}
	return Doubt{}, false
}

// Add remembers that w ended in doubt.
func (d *Doubts) Add(w *Write, doubt Doubt) {
	id := w.identity()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byKey == nil {
		d.byKey, d.byWrite = map[string]*list.Element{}, map[Digest]map[string]Doubt{}
	}
	if d.byKey[doubt.Key] != nil {
		return
	}
	if d.byWrite[id] == nil {
		d.byWrite[id] = map[string]Doubt{}
	}
	d.byWrite[id][doubt.Key] = doubt
	d.byKey[doubt.Key] = d.byAge.PushBack(remembered{doubt, id})
}

// Settle forgets the doubt about a key.
func (d *Doubts) Settle(key string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if place := d.byKey[key]; place != nil {
		d.remove(place)
	}
}

// empty forgets what is too old, and reports whether nothing is left.
func (d *Doubts) empty() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.byAge.Len() > 0 && time.Since(d.byAge.Front().Value.(remembered).Created) > d.Retention {
		d.remove(d.byAge.Front())
	}
	return d.byAge.Len() == 0
}

func (d *Doubts) remove(place *list.Element) {
	r := d.byAge.Remove(place).(remembered)
	delete(d.byKey, r.Key)
	if delete(d.byWrite[r.write], r.Key); len(d.byWrite[r.write]) == 0 {
		delete(d.byWrite, r.write)
	}
}
