package mockserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

type scopedKey struct{ account, scope, key string }

// A keyRecord is what became of a key. It is kept after the key expires, so that
// lookups stay true and a second charge is noticed.
type keyRecord struct {
	owner   payload // of the request that last claimed it
	running bool
	stored  reply // what repeats get until it expires
	expires time.Time

	closed  bool   // a resolve has said that it moved no money, so it never may
	result  reply  // what really happened; zero if nothing did
	entryID string // the money that it moved
}

func (r *keyRecord) abandoned() bool { return r.closed && r.result.Status == 0 }

// A payload is what a request asked for under its key.
type payload struct {
	kind                   dialect.Kind
	path, query, reference string
	body                   []byte
}

// record returns the record of a key, and keeps a new one only if asked to. The
// caller holds w.mu.
func (w *world) record(id scopedKey, keep bool) *keyRecord {
	if record := cmp.Or(w.newer.keys[id], w.older.keys[id]); record != nil {
		return record
	}
	record := new(keyRecord)
	if keep {
		w.newer.keys[id] = record
		w.grow(450 + len(id.account) + len(id.scope) + len(id.key))
	}
	return record
}

// inquire is [dialect.Host.Inquire]. The caller holds w.mu.
func (w *world) inquire(id scopedKey, block bool) dialect.KeyState {
	record := w.record(id, block)
	if block && !record.running && record.entryID == "" {
		record.closed = true
	}
	return dialect.KeyState{Running: record.running, Abandoned: record.abandoned(), Result: record.result}
}

// runOnce answers a request that has a key.
func (c *call) runOnce() reply {
	if answer, claimed := c.claim(); !claimed {
		return answer
	}
	var result reply
	answer := c.disturb(func() reply {
		result = c.work()
		return result
	})

	w, record := c.world, c.record
	w.lock()
	defer w.unlock()
	record.running = false
	// A key that is used again after it expired never takes back a charge.
	if record.entryID == "" && result.Status != 0 && !result.NotStored {
		record.result, record.entryID = result, c.entryID
	}
	if answer.NotStored {
		if result.Status != 0 && !result.NotStored {
			c.store(result)
		}
		return answer
	}
	c.store(answer)
	return c.mark(answer)
}

// claim takes the request's key, or returns the answer to a repeat.
func (c *call) claim() (answer reply, claimed bool) {
	w, key := c.world, c.route.Key
	w.lock()
	defer w.unlock()
	record := w.record(scopedKey{c.Account, key.Scope, c.logged.Key}, true)
	c.record = record
	mine := payload{c.route.Kind, c.logged.Path, strings.Clone(c.URL.RawQuery), c.logged.Reference, c.Body}

	if record.abandoned() {
		return c.refuse(http.StatusGone, dialect.Abandoned, "this key was abandoned, and no request with it will be executed"), false
	}
	if !record.running && !w.instant.Before(record.expires) {
		record.owner = mine
		if record.closed {
			c.store(record.result)
			return c.mark(record.result), false
		}
		record.running = true
		return reply{}, true
	}

	changed := key.OnChange != dialect.Replay && !mine.equals(record.owner)
	if changed && !mine.mayBlock(record.owner) {
		w.violate(KeyReused, c.logged.Number, fmt.Sprintf("key %.80q was sent again with another request", key.Value))
	}
	switch {
	case w.cfg.conflictOnRepeat:
		return reply{Status: http.StatusConflict, Code: dialect.Processing}, false
	case changed && key.OnChange == dialect.RefuseAndFlag:
		return c.refuse(http.StatusUnprocessableEntity, dialect.KeyReused, "this idempotency key was first sent with another request"), false
	case record.running:
		return c.refuse(http.StatusConflict, dialect.Processing, "the request with this key is still running"), false
	}
	c.replayed = true
	if answer = record.stored; answer.Again != nil {
		answer = answer.Again()
	}
	answer.Code = ""
	return c.mark(answer), false
}

// store keeps a reply for the repeats of the request's key. The caller holds
// c.world.mu.
func (c *call) store(answer reply) {
	w := c.world
	retention := cmp.Or(w.cfg.retention, c.route.Key.Retention, defaultRetention)
	c.record.stored, c.record.expires = answer, w.instant.Add(retention)
	w.retention = max(w.retention, retention)
	w.grow(sizeOf(answer) + cap(c.Body) + len(c.URL.RawQuery))
}

// mark returns answer with the dialect's sign of a first reply or of a replay.
func (c *call) mark(answer reply) reply {
	if mark := c.route.Key.Mark; mark != nil {
		header := make(http.Header, len(answer.Header)+2)
		maps.Copy(header, answer.Header)
		mark(header, c.replayed)
		answer.Header = header
	}
	return answer
}

// mayBlock reports whether one of two requests under a key may be there to use the
// key up, so that the other cannot run. That takes a request that moves no money
// and is for no other order.
func (p payload) mayBlock(other payload) bool {
	return (p.kind == dialect.Step || other.kind == dialect.Step) &&
		(p.reference == other.reference || p.reference == "" || other.reference == "")
}

func (p payload) equals(other payload) bool {
	return p.path == other.path && sameForm(p.query, other.query) && sameBody(p.body, other.body)
}

// sameBody ignores the spacing and the order of fields, in JSON and in forms.
func sameBody(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if !json.Valid(a) || !json.Valid(b) {
		return sameForm(string(a), string(b))
	}
	decode := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // it is valid
		return value
	}
	return reflect.DeepEqual(decode(a), decode(b))
}

func sameForm(a, b string) bool {
	if a == b {
		return true
	}
	first, errA := url.ParseQuery(a)
	second, errB := url.ParseQuery(b)
	return errA == nil && errB == nil && maps.EqualFunc(first, second, slices.Equal)
}

// longestRetention returns a time after which every key so far has expired.
func (w *world) longestRetention() time.Duration {
	w.lock()
	defer w.unlock()
	return cmp.Or(w.retention, w.cfg.retention, defaultRetention)
}
