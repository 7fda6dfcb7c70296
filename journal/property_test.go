package journal_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

var seeds = flag.Int("seeds", 1, "how many seeds the property test tries on each server")

// Each order meets a random run of cards, amounts, deadlines, cancels, buyers,
// recoveries and waits, under faults of the network and of the database. The
// server itself fails the test for a second charge.
func TestEveryOutcomeAgreesWithTheLedger(t *testing.T) {
	conflicting := api{"conflict on repeat", ownAPI.provider, ownAPI.key, []mockserver.Option{mockserver.ConflictOnRepeat()}}
	try := func(a api, dialect journal.Dialect, orders int) {
		for seed := range uint64(*seeds) {
			for _, resending := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s,%s,seed=%d,resending=%t", a.name, dialect, seed, resending), func(t *testing.T) {
					t.Parallel()
					d := newDatabase(t, dialect).withMishaps()
					synctest.Test(t, func(t *testing.T) { newTrial(newCheckout(t, d, a), seed, resending).run(orders) })
				})
			}
		}
	}
	for _, a := range append([]api{coreAPI, conflicting}, providers...) {
		try(a, journal.PostgreSQL, 30) // SQLite is many times slower under the race detector
	}
	try(ownAPI, journal.SQLite, 15)
	try(stripe, journal.MySQL, 10)
}

type trial struct {
	*checkout
	random *rand.Rand
	// resending adds a proxy that delivers a request and passes on a refusal.
	resending bool
	seen      map[payonce.Outcome]int
}

func newTrial(c *checkout, seed uint64, resending bool) *trial {
	mix := mockserver.Mix{mockserver.DropBefore.OnLookups(): 1, mockserver.DropAfter.OnLookups(): 1, mockserver.Unauthorized.OnLookups(): 1}
	for _, fault := range mockserver.Faults() {
		mix[fault] = 1
	}
	for _, status := range refusals {
		if resending {
			mix[mockserver.Resent(status)] = 2
		}
	}
	must(c.t, c.server.Randomize(seed, 0.5, mix))
	inDatabase := rand.New(rand.NewPCG(seed, 1))
	c.database.mishaps.set(func() mishap { return mishap(max(inDatabase.IntN(20)-16, 0)) })
	return &trial{c, rand.New(rand.NewPCG(seed, 2)), resending, map[payonce.Outcome]int{}}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (x *trial) run(orders int) {
	for n := range orders {
		x.tryOrder(fmt.Sprint("order-", n))
	}
	if x.seen[payonce.Succeeded] == 0 || x.seen[payonce.NotExecuted] == 0 || x.seen[payonce.Unknown] == 0 {
		x.t.Errorf("too few kinds of outcome: %v", x.seen)
	}

	x.server.ClearFaults()
	x.database.mishaps.set(nil)
	for range 4 {
		time.Sleep(2 * day)
		must(x.t, x.Recover(x.t.Context(), journal.Recovery{}))
	}
	if x.api.name != coreAPI.name {
		stats, err := x.Stats(x.t.Context())
		must(x.t, err)
		if stats != (journal.Stats{}) {
			x.t.Errorf("left open: %+v: %+v", stats, x.list(journal.Filter{States: []journal.State{journal.InDoubt, journal.Pending}}))
		}
	}
	told := x.told()
	for n := range orders {
		reference := fmt.Sprint("order-", n)
		paid := slices.DeleteFunc(told[reference], func(s journal.State) bool { return s != journal.Paid && s != journal.Duplicate })
		if charged := x.charged(reference); len(paid) > 1 || len(paid) == 1 && !charged || len(paid) == 0 && charged && x.api.name != coreAPI.name {
			x.t.Errorf("%s: told %q, but charged is %t", reference, paid, charged)
		}
	}
	// Another card goes out under the key of one that was refused.
	if slices.ContainsFunc(x.server.Violations(), func(v mockserver.Violation) bool { return v.Kind == mockserver.KeyReused }) {
		x.server.Expect(mockserver.KeyReused)
	}
}

func (x *trial) tryOrder(reference string) {
	var failed payonce.Intent
	var tabs []string // the secrets that the buyer has been given
	cards := []string{"pm_card", "pm_other", "pm_declined"}
	if x.api.name == stripe.name {
		cards = append(cards, challengeCard, payonce.AskBuyer)
	}
	params, cancelled := x.purchase(reference, pick(x.random, cards...)), false
	for range 7 {
		ctx, cancel := context.WithTimeout(x.t.Context(), pick(x.random, 50*time.Millisecond, 2*time.Minute, 2*time.Minute))
		switch x.random.IntN(14) {
		case 0, 1:
			// Nothing can save an order whose delivered key a server has forgotten, if it cannot be asked.
			if x.resending && x.api.name == coreAPI.name {
				break
			}
			time.Sleep(pick(x.random, time.Minute, 2*time.Hour, 25*time.Hour))
		case 2, 3:
			_ = x.Recover(x.t.Context(), always(x.random.IntN(2) == 0))
		case 4:
			cancelled = cancelled || x.Cancel(ctx, reference) == nil
		case 5:
			for _, secret := range tabs {
				_ = x.server.BuyerPays(secret, "pm_card") // it may be too late
			}
		case 6, 7, 8, 9:
			params = x.purchase(reference, pick(x.random, cards...))
			params.Amount += int64(x.random.IntN(8) / 7)
			fallthrough
		default:
			_, err := x.PayAgain(ctx, params, failed)
			if failed = payonce.IntentOf(err); payonce.ActionOf(err) != nil {
				tabs = append(tabs, payonce.ActionOf(err).ClientSecret)
			}
			x.check(reference, payonce.OutcomeOf(err))
		}
		if cancel(); cancelled {
			x.check(reference, payonce.NotExecuted)
		}
	}
}

func (x *trial) charged(reference string) bool {
	x.server.Wait()
	return slices.ContainsFunc(x.server.Charges(), func(e mockserver.Entry) bool { return e.Reference == reference })
}

func (x *trial) check(reference string, outcome payonce.Outcome) {
	x.seen[outcome]++
	charged := x.charged(reference)
	if outcome == payonce.Unknown || charged == (outcome == payonce.Succeeded) {
		return
	}
	// A refusal stands while the server cannot be asked, even if a proxy has delivered the request.
	if charged && slices.ContainsFunc(x.server.Requests(), func(r mockserver.Request) bool {
		return r.Reference == reference && strings.HasPrefix(string(r.Fault), "resent") && r.EntryID != ""
	}) {
		return
	}
	o, _ := x.Get(x.t.Context(), reference)
	x.t.Fatalf("%s: outcome %v, but charged is %t: %+v", reference, outcome, charged, o.Attempts)
}
