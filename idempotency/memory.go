package idempotency

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"errors"
	"sync"
	"time"
)

// MemoryStore is a [Store] for tests and for one process that may forget its
// keys when it exits. It starts no goroutine: each call removes what has
// expired. The zero value is ready; set the fields before first use.
type MemoryStore struct {
	// MaxBytes bounds the store's size, roughly. A full store refuses new keys
	// rather than forget one early. The default is 256 MiB.
	MaxBytes int

	// Now is the clock by which records expire; the default is [time.Now].
	// Leases ignore it, so a test can skip a day without orphaning a running request.
	Now func() time.Time

	mu       sync.Mutex
	entries  map[string]*entry
	expiring expiryQueue
	size     int
}

// entryOverhead approximates the memory that a record takes beside its reply.
const entryOverhead = 400

var errMemoryFull = errors.New("idempotency: the store has reached MemoryStore.MaxBytes")

type entry struct {
	id       string
	record   Record
	leaseEnd time.Time
	expires  time.Time // zero for never
	index    int       // in MemoryStore.expiring, or -1
}

// Claim implements [Store].
func (s *MemoryStore) Claim(_ context.Context, c Claim) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rec := s.get(c.ID)
	switch {
	case rec.State == Absent:
		if s.size >= cmp.Or(s.MaxBytes, 256<<20) {
			return Record{}, errMemoryFull
		}
		rec.Fingerprint = c.Fingerprint
	case rec.heldBy(c):
	case rec.State == Orphaned && c.Resume && rec.Fingerprint == c.Fingerprint:
		rec.Resumed = true
	default:
		return rec, nil
	}
	rec.State, rec.Owner = Running, c.Owner
	e := &entry{id: c.ID, record: rec, leaseEnd: time.Now().Add(c.Lease)}
	s.put(e, c.Expiry)
	return e.current(), nil
}

// Finish implements [Store].
func (s *MemoryStore) Finish(_ context.Context, c Claim, reply []byte, retention time.Duration) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rec := s.get(c.ID); rec.State != Absent && !rec.heldBy(c) {
		return false, nil
	}
	s.put(&entry{id: c.ID, record: Record{State: Finished, Fingerprint: c.Fingerprint, Reply: bytes.Clone(reply)}}, retention)
	return true, nil
}

// Release implements [Store].
func (s *MemoryStore) Release(_ context.Context, c Claim) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.get(c.ID).heldBy(c)
	if held {
		s.remove(c.ID)
	}
	return held, nil
}

// Get implements [Store].
func (s *MemoryStore) Get(_ context.Context, id string) (Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.get(id), nil
}

func (s *MemoryStore) get(id string) Record {
	for now := s.now(); len(s.expiring) > 0 && !now.Before(s.expiring[0].expires); {
		e := heap.Pop(&s.expiring).(*entry)
		// A running record stays; its next renewal puts it back in the queue.
		if e.current().State != Running {
			s.remove(e.id)
		}
	}
	if e := s.entries[id]; e != nil {
		return e.current()
	}
	return Record{}
}

func (s *MemoryStore) put(e *entry, expiry time.Duration) {
	s.remove(e.id)
	if s.entries == nil {
		s.entries = map[string]*entry{}
	}
	s.entries[e.id] = e
	s.size += entryOverhead + len(e.record.Reply)
	e.index = -1
	if expiry != 0 {
		e.expires = s.now().Add(expiry)
		heap.Push(&s.expiring, e)
	}
}

func (s *MemoryStore) remove(id string) {
	e := s.entries[id]
	if e == nil {
		return
	}
	delete(s.entries, id)
	s.size -= entryOverhead + len(e.record.Reply)
	if e.index >= 0 {
		heap.Remove(&s.expiring, e.index)
	}
}

func (s *MemoryStore) now() time.Time {
	if s.Now != nil {
		return s.Now()
	}
	return time.Now()
}

func (e *entry) current() Record {
	rec := e.record
	if rec.State == Running && !time.Now().Before(e.leaseEnd) {
		rec.State = Orphaned
	}
	return rec
}

// expiryQueue is a heap with the next entry to expire on top.
type expiryQueue []*entry

func (q expiryQueue) Len() int           { return len(q) }
func (q expiryQueue) Less(i, j int) bool { return q[i].expires.Before(q[j].expires) }

func (q expiryQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *expiryQueue) Push(x any) {
	e := x.(*entry)
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *expiryQueue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last], *q, e.index = nil, (*q)[:last], -1
	return e
}
