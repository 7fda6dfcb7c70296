package simulation

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// audit completes each order's record from the ledgers, the shop's table and the journal.
func (w *world) audit() {
	for _, a := range w.accounts {
		w.readLedger(a)
	}
	r := w.newReplica("the auditor")
	defer r.db.Close()
	defer r.kill()
	if err := w.readTold(r); err != nil {
		w.t.Fatal(err)
	}
	for e, err := range r.journal().List(r.ctx, journal.Filter{}) {
		if err != nil {
			w.t.Fatal(err)
		}
		o := w.orderIn([]byte(e.Reference))
		o.entries = append(o.entries, e)
		w.note(o, "at the end, the journal has %s attempt %d (%s) as %s. %s", e.Reference, e.Attempt, e.Kind, e.State, e.Next)
	}
	for _, o := range w.orders {
		for _, m := range o.moved {
			w.count("ledger", string(m.kind)+"s")
			w.noteAt(m.from, o, "LEDGER: %s", m)
		}
	}
}

func (w *world) readLedger(a *account) {
	payers := map[string]*order{}
	for _, e := range a.mock.Charges() {
		o := w.orderIn([]byte(e.Reference))
		if o == nil {
			w.t.Fatalf("seed %d: %s has a charge for no order: %+v", w.seed, a.name, e)
		}
		m := w.movementOf(charge, e, o.reference, forever)
		m.id = cmp.Or(a.paymentIDs[e.ID], e.ID)
		if _, number, named := strings.Cut(e.PaymentMethod, tryMark); named {
			m.try, _ = strconv.Atoi(number)
		}
		payers[e.ID], o.moved = o, append(o.moved, m)
	}
	add := func(e mockserver.Entry, until time.Duration) {
		o := payers[e.PaymentID]
		reference := fmt.Sprintf("%d of %s", e.Amount, e.PaymentID) // stays so if nobody asked for it
		for _, c := range o.calls {
			if c.verb == "Refund" && c.asked == e.Amount {
				reference = c.reference
			}
		}
		o.moved = append(o.moved, w.movementOf(refund, e, reference, until))
	}
	for _, e := range a.mock.Refunds() {
		add(e, forever)
	}
	for _, e := range a.failedRefunds {
		add(e.Entry, e.at)
	}
}

func (w *world) movementOf(k kind, e mockserver.Entry, reference string, until time.Duration) movement {
	return movement{kind: k, reference: reference, id: e.ID, key: strings.Trim(e.Key, `"`), amount: e.Amount, currency: e.Currency,
		from: e.Time.Sub(w.began), until: until}
}

func (w *world) readTold(r *replica) error {
	rows, err := r.db.Query("SELECT * FROM told ORDER BY rowid")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var t told
		if err := rows.Scan(&t.reference, &t.attempt, &t.kind, &t.state, &t.key, &t.id, &t.amount, &t.currency, &t.at); err != nil {
			return err
		}
		o := w.orderIn([]byte(t.reference))
		o.told = append(o.told, t)
		w.count("told", t.kind+" "+string(t.state))
		w.noteAt(t.at, o, "TOLD: %s", t)
	}
	return rows.Err()
}
