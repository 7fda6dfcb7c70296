package mockserver

import (
	"context"
	"sync"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// world is everything that a server remembers between two resets.
type world struct {
	*clock
	cfg  *config
	ctx  context.Context // done once the server is closed or reset
	stop context.CancelFunc

	// mu guards the rest. Take it with lock, which first lets time catch up.
	mu      sync.Mutex
	instant time.Time // what the clock showed when mu was taken
	idle    sync.Cond // signalled when working falls to zero
	working int       // requests whose fate is not yet known, and webhooks being sent

	api      dialect.Dialect
	running  *call // whose work api is doing, if any
	lastID   int
	plan     plan
	timers   timers
	outbox   outbox
	accounts map[string]string // of the API keys that were rotated in
	revoked  map[string]bool
	// retention is the longest time for which a key has been stored.
	retention time.Duration

	stats        Stats
	log          []*Request
	logSize      int
	violations   []Violation
	violationsOf map[ViolationKind]int

	// Memory is bounded by keeping two books: when the newer is full, the older is
	// dropped whole, with the timers, webhooks and dialect's objects of its time.
	older, newer *book
	onForget     []func()
}

// A book holds the keys and ledger of a stretch of time.
type book struct {
	number     int
	keys       map[scopedKey]*keyRecord
	references map[reference]string // the first entry's ID
	reversed   map[string]bool      // by an entry's ID
	waits      map[string]wait      // by the ID of a payment or a refund
	upstream   map[string]*watched  // the same
	charges    []Entry
	refunds    []Entry
	size       int // estimated, in bytes
}

func newWorld(cfg *config) *world {
	w := &world{
		clock: newClock(), cfg: cfg, accounts: map[string]string{}, revoked: map[string]bool{},
		violationsOf: map[ViolationKind]int{}, older: &book{}, newer: newBook(1),
	}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.idle.L = &w.mu
	w.api = cfg.newDialect(host{w})
	return w
}

func newBook(number int) *book {
	return &book{
		number: number, keys: map[scopedKey]*keyRecord{}, references: map[reference]string{},
		reversed: map[string]bool{}, waits: map[string]wait{}, upstream: map[string]*watched{},
	}
}

// lock takes w.mu and runs the timers that are due.
func (w *world) lock() {
	w.mu.Lock()
	now := w.now()
	w.runTimers(now)
	w.instant = now
}

func (w *world) unlock() { w.mu.Unlock() }

// grow accounts for bytes added to the books, which get three eighths of the
// memory limit each. The caller holds w.mu.
func (w *world) grow(bytes int) {
	if w.newer.size += bytes; w.newer.size <= w.cfg.memoryLimit/8*3 {
		return
	}
	w.older, w.newer = w.newer, newBook(w.newer.number+1)
	w.timers.forgetBefore(w.older.number)
	w.outbox.forgetBefore(w.older.number)
	for _, forget := range w.onForget {
		forget()
	}
}

// arrive numbers and logs a request. The log gets a quarter of the memory limit.
// The caller holds w.mu.
func (w *world) arrive(r *Request) {
	w.working++
	w.stats.Requests++
	r.Number, r.Time = w.stats.Requests, w.instant
	w.log = append(w.log, r)
	for w.logSize += r.size(); w.logSize > w.cfg.memoryLimit/4; w.log = w.log[1:] {
		w.logSize -= w.log[0].size()
		w.log[0] = nil
	}
}

// conclude logs the server's answer to a request, or the zero reply if it was
// thrown away.
func (w *world) conclude(c *call, answer reply) {
	w.mu.Lock()
	r := c.logged
	r.Done, r.Status, r.Code, r.Replayed, r.EntryID = true, answer.Status, answer.Code, c.replayed, c.entryID
	w.mu.Unlock()

	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.finishWork()
	}()
	if w.cfg.onRequest != nil {
		w.cfg.onRequest(r.clone())
	}
}

// finishWork undoes a w.working++. The caller holds w.mu.
func (w *world) finishWork() {
	if w.working--; w.working == 0 {
		w.idle.Broadcast()
	}
}

func (w *world) wait() {
	w.lock()
	defer w.unlock()
	for w.working > 0 {
		w.idle.Wait()
	}
}

// close ends stalls and timers, and hurries slow work.
func (w *world) close() {
	w.stop()
	w.lock()
	defer w.unlock()
	w.setAlarm()
}
