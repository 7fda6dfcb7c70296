package mockserver

import (
	"context"
	"net/http"
	"sync"
)

// world is everything that a server remembers between two resets.
type world struct {
	*clock
	cfg  *config
	ctx  context.Context // done once the server is closed or reset
	stop context.CancelFunc

	mu           sync.Mutex
	idle         sync.Cond // signalled when working falls to zero
	working      int       // requests whose fate is not yet known
	stats        Stats
	lastID       int
	log          []*Request
	logSize      int
	violations   []Violation
	violationsOf map[ViolationKind]int

	// Memory is bounded by keeping two books: when the newer is full, the older
	// is dropped whole, with the store of keys that goes with it.
	older, newer *book
}

// A book holds the keys, payments and ledger of a stretch of time.
type book struct {
	guard      http.Handler // the idempotency middleware, over a store of its own
	keys       map[scopedKey]*keyRecord
	payments   map[string]*payment
	references map[reference]string // the first entry's ID
	charges    []Entry
	refunds    []Entry
	size       int // estimated, in bytes
}

// reference identifies what a merchant meant to charge or refund once.
type reference struct {
	account, text string
	refundOf      string
	amount        int64 // of a refund
}

func newWorld(cfg *config) *world {
	w := &world{clock: newClock(), cfg: cfg, violationsOf: map[ViolationKind]int{}, older: &book{}}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.idle.L = &w.mu
	w.newer = w.newBook()
	return w
}

func (w *world) newBook() *book {
	return &book{
		guard:      w.newGuard(),
		keys:       map[scopedKey]*keyRecord{},
		payments:   map[string]*payment{},
		references: map[reference]string{},
	}
}

// grow accounts for bytes added to the books, which get three eighths of the
// memory limit each. The caller holds w.mu.
func (w *world) grow(bytes int) {
	if w.newer.size += bytes; w.newer.size > w.cfg.memoryLimit/8*3 {
		w.older, w.newer = w.newer, w.newBook()
	}
}

// arrive numbers and logs a request. The log gets a quarter of the memory limit.
func (w *world) arrive(r *Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.working++
	w.stats.Requests++
	r.Number, r.Time = w.stats.Requests, w.now()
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
	r.Done, r.Status, r.Code, r.Replayed, r.EntryID = true, answer.status, answer.code, c.replayed, c.entryID
	w.mu.Unlock()

	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.working--; w.working == 0 {
			w.idle.Broadcast()
		}
	}()
	if w.cfg.onRequest != nil {
		w.cfg.onRequest(r.clone())
	}
}

func (w *world) wait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.working > 0 {
		w.idle.Wait()
	}
}

// post writes to the ledger that c moved money. The caller holds w.mu.
func (w *world) post(c *call, id string, o order) {
	entry := Entry{
		ID: id, PaymentID: id, Amount: o.Amount, Currency: o.Currency, PaymentMethod: o.PaymentMethod,
		Reference: o.Reference, Key: c.logged.Key, Account: c.logged.Account, Request: c.logged.Number, Time: w.now(),
	}
	if c.route.kind == refundRoute {
		entry.PaymentID = o.PaymentID
		w.newer.refunds = append(w.newer.refunds, entry)
		w.stats.Refunds++
	} else {
		w.newer.charges = append(w.newer.charges, entry)
		w.stats.Charges++
	}
	w.checkRepeat(c, entry)
	c.entryID = id
	w.grow(400 + len(id) + len(o.Currency) + len(c.logged.Body) + len(entry.Key) + len(entry.Account))
}
