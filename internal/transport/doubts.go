package transport

import (
	"container/list"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/provider"
)

// doubts remembers the untracked writes that ended in doubt, until their key is
// settled or too old to follow up. It is safe for concurrent use.
type doubts struct {
	mu      sync.Mutex
	byAge   list.List // of remembered, oldest first
	byWrite map[digest]map[string]provider.Intent
	byKey   map[string]*list.Element
}

type remembered struct {
	key   string
	write digest
	until time.Time
}

// find returns a doubt about an earlier write that w may be a repeat of.
func (d *doubts) find(w *write) (provider.Intent, bool) {
	if d.empty() {
		return provider.Intent{}, false // and no digest is needed
	}
	id := w.identity()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, doubt := range d.byWrite[id] {
		return doubt, true
	}
	return provider.Intent{}, false
}

// add remembers that w ended in doubt, for as long as the provider keeps its key.
func (d *doubts) add(w *write, doubt provider.Intent, retention time.Duration) {
	id := w.identity()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byKey == nil {
		d.byKey, d.byWrite = map[string]*list.Element{}, map[digest]map[string]provider.Intent{}
	}
	if d.byKey[doubt.Key] != nil {
		return
	}
	if d.byWrite[id] == nil {
		d.byWrite[id] = map[string]provider.Intent{}
	}
	d.byWrite[id][doubt.Key] = doubt
	d.byKey[doubt.Key] = d.byAge.PushBack(remembered{doubt.Key, id, doubt.Time().Add(retention)})
}

// settle forgets the doubt about a key.
func (d *doubts) settle(key string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if place := d.byKey[key]; place != nil {
		d.remove(place)
	}
}

// empty forgets what is too old, and reports whether nothing is left.
func (d *doubts) empty() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.byAge.Len() > 0 && time.Now().After(d.byAge.Front().Value.(remembered).until) {
		d.remove(d.byAge.Front())
	}
	return d.byAge.Len() == 0
}

func (d *doubts) remove(place *list.Element) {
	r := d.byAge.Remove(place).(remembered)
	delete(d.byKey, r.key)
	if delete(d.byWrite[r.write], r.key); len(d.byWrite[r.write]) == 0 {
		delete(d.byWrite, r.write)
	}
}
