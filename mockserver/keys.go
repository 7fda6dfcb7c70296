package mockserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/payonce/payonce/idempotency"
)

const (
	keyHeader      = "Idempotency-Key"
	replayedHeader = "Idempotent-Replayed"
)

type scopedKey struct{ account, endpoint, key string }

// A keyRecord is what became of a key. It outlasts the middleware's record, so
// that lookups stay true after the key expires.
type keyRecord struct {
	guard     http.Handler // of the book that holds it
	running   bool
	abandoned bool
	closed    bool   // a resolve has said that it moved no money, so it never may
	stored    reply  // the last execution's reply, as repeats get it
	result    reply  // what really happened; zero if nothing did
	entryID   string // the money that it moved
}

type callKey struct{}

func callOf(r *http.Request) *call { return r.Context().Value(callKey{}).(*call) }

// parseKey returns the key that text stands for, or text itself and an error.
func parseKey(text string) (string, error) {
	key, err := idempotency.ParseKey(text)
	return cmp.Or(key, text), err
}

// newGuard returns the idempotency middleware around [call.execute].
func (w *world) newGuard() http.Handler {
	middleware, err := idempotency.New(idempotency.Config{
		Store:         &idempotency.MemoryStore{Now: w.now, MaxBytes: math.MaxInt}, // the books bound it
		Scope:         func(r *http.Request) string { return callOf(r).logged.Account },
		Retention:     max(w.cfg.retention, time.Millisecond),
		Lease:         24 * time.Hour, // no owner dies here, though a debugger may pause one
		MaxReplyBytes: math.MaxInt,
		Logger:        slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err) // no option can make this configuration invalid
	}
	return middleware.Wrap(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		answer := callOf(r).execute()
		if answer.code == codeNotExecuted {
			idempotency.NothingHappened(r.Context())
		}
		answer.send(rw)
	}))
}

// write answers a request that must carry a key.
func (c *call) write() reply {
	w := c.world
	stripe := w.cfg.dialect == stripeDialect{}
	if stripe && c.logged.Key == "" {
		c.noteMissingKey()
		return c.disturb(c.backend)
	}

	guard, abandoned := c.openRecord()
	if abandoned {
		return c.abandonedReply()
	}
	r := c.request.WithContext(context.WithValue(c.request.Context(), callKey{}, c))
	r.Body = io.NopCloser(bytes.NewReader(c.logged.Body))
	if stripe { // one scope for all endpoints, with the path as part of the payload
		r.URL = &url.URL{Path: "/", RawQuery: r.URL.RawQuery + "&path=" + url.QueryEscape(r.URL.Path)}
	}
	rec := newRecorder(math.MaxInt)
	guard.ServeHTTP(rec, r)

	answer := rec.reply
	c.replayed = answer.header.Get(replayedHeader) == "true"
	if w.cfg.dialect == (coreDialect{}) || stripe && !c.replayed {
		answer.header.Del(replayedHeader)
	}
	switch {
	case c.executed:
		answer.code = c.code
	case !c.replayed:
		answer = c.translate(answer)
	}
	if w.cfg.conflictOnRepeat && (c.replayed || answer.code == codeProcessing || answer.code == codeKeyReused) {
		c.replayed = false
		return reply{status: http.StatusConflict, header: http.Header{}, code: codeProcessing}
	}
	return answer
}

// openRecord finds or starts the record of the request's key, and returns the
// middleware that knows the key.
func (c *call) openRecord() (guard http.Handler, abandoned bool) {
	w := c.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if c.badKey != nil {
		return w.newer.guard, false
	}
	c.record = c.findRecord(true)
	return c.record.guard, c.record.abandoned
}

// findRecord returns the record of the request's key, and keeps a new one only if
// asked to. The caller holds c.world.mu.
func (c *call) findRecord(keep bool) *keyRecord {
	w := c.world
	id := scopedKey{c.logged.Account, c.route.endpoint, c.logged.Key}
	if w.cfg.dialect == (stripeDialect{}) {
		id.endpoint = ""
	}
	if record := cmp.Or(w.newer.keys[id], w.older.keys[id]); record != nil {
		return record
	}
	record := &keyRecord{guard: w.newer.guard}
	if keep {
		w.newer.keys[id] = record
		w.grow(300 + len(id.account) + len(id.endpoint) + len(id.key))
	}
	return record
}

// execute does the work of a request that has claimed its key.
func (c *call) execute() reply {
	w, record := c.world, c.record
	w.mu.Lock()
	earlier := *record // a resolve may have come since openRecord
	record.running, record.stored = !earlier.closed, reply{}
	w.mu.Unlock()

	var answer, result reply
	switch {
	case earlier.abandoned:
		answer = c.abandonedReply()
	case earlier.closed: // and expired, or the middleware would have replayed it
		answer = earlier.result
	default:
		answer = c.disturb(func() reply {
			result = c.backend()
			return result
		})
	}
	c.executed, c.code = true, answer.code

	w.mu.Lock()
	defer w.mu.Unlock()
	record.running, record.stored = false, answer
	// A key that is used again after it expired never takes back a charge.
	if record.entryID == "" && result.status != 0 && result.code != codeNotExecuted {
		record.result, record.entryID = result, c.entryID
	}
	w.grow(600 + 2*result.size())
	return answer
}

// translate puts a refusal by the middleware into the dialect, and records the
// violation that it shows.
func (c *call) translate(refusal reply) reply {
	w := c.world
	var said wireError
	_ = json.Unmarshal(refusal.body, &said) // the middleware's own JSON
	switch said.Code {
	case codeKeyMissing, codeKeyInvalid:
		c.noteMissingKey()
	case codeKeyReused:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.violate(KeyReused, c, fmt.Sprintf("key %.80q was sent again with another request", c.logged.Key))
		if w.cfg.dialect == (coreDialect{}) {
			if c.replayed = c.record.stored.status != 0; c.replayed {
				return c.record.stored
			}
			return c.refusal(http.StatusConflict, codeProcessing, "")
		}
	}
	return c.refusal(refusal.status, said.Code, said.Error)
}

func (c *call) noteMissingKey() {
	if !c.route.movesMoney() {
		return
	}
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	c.world.violate(MissingKey, c, "POST "+printable(c.logged.Path)+" had no valid "+keyHeader+" header")
}

// lookUp answers a lookup or a resolve.
func (c *call) lookUp() reply {
	if c.badKey != nil {
		return c.refusal(http.StatusBadRequest, codeKeyInvalid, c.badKey.Error())
	}
	resolve := c.route.kind == resolveRoute
	c.world.mu.Lock()
	live := c.findRecord(resolve)
	if resolve && !live.running && live.entryID == "" {
		live.closed, live.abandoned = true, live.result.status == 0
	}
	record := *live
	c.world.mu.Unlock()

	switch {
	case record.abandoned:
		return c.abandonedReply()
	case record.running:
		return c.keyRefusal(http.StatusConflict, codeProcessing, "the request with this key is still running")
	case record.result.status == 0:
		return c.keyRefusal(http.StatusNotFound, codeKeyUnknown, "no request with this key has been executed")
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(record.result.body, &fields) != nil || fields == nil {
		return c.keyRefusal(http.StatusInternalServerError, codeOutcomeUnknown, "the upstream's reply was not a JSON object")
	}
	fields["idempotencyKey"], _ = json.Marshal(c.logged.Key) // a string always marshals
	return jsonReply(record.result.status, record.result.code, fields)
}

func (c *call) abandonedReply() reply {
	return c.keyRefusal(http.StatusGone, codeAbandoned, "this key was abandoned, and no request with it will be executed")
}

// keyRefusal is a refusal that names the key, as only the full contract does.
func (c *call) keyRefusal(status int, code, message string) reply {
	return jsonReply(status, code, wireError{Error: message, Code: code, IdempotencyKey: c.logged.Key})
}
