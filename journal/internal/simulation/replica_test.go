package simulation

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// A replica is one process of the shop, from its start to its crash. Its
// goroutines outlive it, but can no longer reach the database or the network,
// and nobody hears what they return.
type replica struct {
	*world
	name     string
	ctx      context.Context
	kill     context.CancelFunc
	db       *sql.DB
	journals map[*account]*journal.Journal
	// lastOrder is the order that it last worked on.
	lastOrder atomic.Pointer[order]
}

var errDead = errors.New("the replica has crashed")

func (r *replica) alive() bool { return r.ctx.Err() == nil }

// keepRunning starts a new replica in a place whenever the last has died.
func (w *world) keepRunning(place int, d *dice) {
	for w.ctx.Err() == nil {
		w.awaitOpening()
		r := w.newReplica(string(rune('A' + place)))
		w.mu.Lock()
		if w.replicas[place] = r; w.reopened != nil {
			r.kill()
		}
		w.mu.Unlock()
		r.work(d)
		r.db.Close()
		sleep(w.ctx, d.between(100*time.Millisecond, 15*time.Second))
	}
}

// newReplica opens the journal with the API keys of the moment.
func (w *world) newReplica(name string) *replica {
	r := &replica{world: w, name: name, journals: map[*account]*journal.Journal{}}
	r.ctx, r.kill = context.WithCancel(context.Background())
	r.lastOrder.Store(w.nobody)
	r.db = sql.OpenDB(connector{r})
	r.db.SetMaxOpenConns(1)
	var first *journal.Journal
	for _, a := range w.accounts {
		client, err := payonce.New(payonce.Config{Provider: a.provider, BaseURL: "http://127.0.0.1:0", APIKey: a.currentKey(),
			HTTPClient: &http.Client{Transport: network{r, a}}})
		switch {
		case err != nil:
		case first == nil:
			first, err = journal.Open(r.ctx, r.db, client, journal.OnSettled(r.onSettled), journal.WithLogger(slog.New(journalLog{r})))
			r.journals[a] = first
		default:
			r.journals[a], err = first.Via(a.name, client)
		}
		if err != nil {
			panic(err)
		}
	}
	return r
}

func (r *replica) journal() *journal.Journal { return r.journals[r.accounts[0]] }

// work is the replica's background work, until it dies or the world ends. While
// the shop is busy that is Run. Later a scheduler calls Recover, or Run for a while.
func (r *replica) work(d *dice) {
	defer context.AfterFunc(r.world.ctx, r.kill)()
	for ; r.alive(); sleep(r.ctx, r.lull(d)) {
		switch rest := r.busyFor(); {
		case rest > 0:
			r.runFor(rest)
		case d.chance(0.1):
			r.runFor(time.Minute)
		default:
			r.count("background work", "passes of Recover")
			_ = r.journal().Recover(r.ctx, journal.Recovery{}) // what it leaves undone shows at the end
		}
	}
}

func (r *replica) runFor(d time.Duration) {
	r.count("background work", "starts of Run")
	ctx, stop := context.WithTimeout(r.ctx, d)
	defer stop()
	if err := r.journal().Run(ctx); ctx.Err() == nil {
		r.t.Errorf("seed %d: Run ended by itself: %v", r.seed, err)
	}
}

// step is a point in the work on an order at which the replica may crash or
// freeze. A freeze inside a transaction would stop virtual time, since
// database/sql would wait for it on a mutex.
func (r *replica) step(o *order, where string, mayFreeze bool) error {
	if o != nil && r.alive() && !r.calm.Load() {
		r.lastOrder.Store(o)
		switch {
		case !o.crashDice.chance(o.fragility) || o.crashes.Add(1) > maxCrashes:
		case o.crashDice.chance(0.15) && mayFreeze:
			pause := o.crashDice.between(time.Second, 2*time.Minute)
			r.count("replicas", "froze")
			r.note(o, "%s freezes for %v %s", r.name, pause.Round(time.Millisecond), where)
			sleep(r.ctx, pause)
		default:
			r.count("crashes", where)
			r.note(o, "%s crashes %s", r.name, where)
			r.kill()
		}
	}
	if !r.alive() {
		return errDead
	}
	return nil
}

// onSettled writes the shop's own table. Now and then it fails after writing.
func (r *replica) onSettled(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
	o := r.orderIn([]byte(e.Reference))
	id, amount, currency := resultOf(e.Result)
	_, err := tx.ExecContext(ctx, "INSERT INTO told VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		e.Reference, e.Attempt, e.Kind, string(e.State), e.Intent.Key(), id, amount, currency, int64(r.now()))
	if err == nil && !r.calm.Load() && o.databaseDice.chance(o.flakiness) {
		r.count("database faults", "OnSettled failed")
		r.note(o, "%s: OnSettled fails for %s attempt %d", r.name, e.Reference, e.Attempt)
		return errors.New("the shop's own code failed")
	}
	return err
}

func resultOf(result any) (id string, amount int64, currency string) {
	if p, _ := result.(*payonce.Payment); p != nil {
		return p.ID, p.Amount, p.Currency
	}
	if r, _ := result.(*payonce.Refund); r != nil {
		return r.ID, r.Amount, r.Currency
	}
	return "", 0, ""
}

// journalLog puts what the journal logs into the timelines.
type journalLog struct{ r *replica }

func (journalLog) Enabled(context.Context, slog.Level) bool { return true }
func (l journalLog) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l journalLog) WithGroup(string) slog.Handler          { return l }

func (l journalLog) Handle(_ context.Context, record slog.Record) error {
	var o *order
	var shown []slog.Attr
	for attr := range record.Attrs {
		switch attr.Key {
		case "": // the group that names the order
			reference := attr.Value.Group()[1]
			o, shown = l.r.orderIn([]byte(reference.Value.String())), append(shown, reference)
		case "attempt", "key", "error", "reason":
			shown = append(shown, attr)
		}
	}
	if o != nil && l.r.alive() {
		l.r.note(o, "%s: %s %v", l.r.name, record.Message, shown)
	}
	return nil
}
