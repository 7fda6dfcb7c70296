package journal_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// Each order meets a random run of cards, amounts, deadlines, recoveries, waits
// and faults. The server itself fails the test for a second charge.
func TestEveryOutcomeAgreesWithTheLedger(t *testing.T) {
	mix := mockserver.Mix{mockserver.DropBefore.OnLookups(): 1, mockserver.DropAfter.OnLookups(): 1, mockserver.Unauthorized.OnLookups(): 1}
	for _, fault := range mockserver.Faults() {
		mix[fault] = 1
	}
	for name, options := range map[string][]mockserver.Option{
		"full": nil, "core only": {mockserver.CoreOnly()}, "conflict on repeat": {mockserver.ConflictOnRepeat()},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDatabase(t, journal.SQLite)
				d.DSN += "?_pragma=synchronous(off)&_pragma=journal_mode(memory)"
				s := newShop(t, d, options...)
				must(t, s.server.Randomize(1, 0.7, mix))
				seen := map[payonce.Outcome]int{}
				check := func(reference string, outcome payonce.Outcome) {
					seen[outcome]++
					s.server.Wait()
					charged := slices.ContainsFunc(s.server.Charges(), func(e mockserver.Entry) bool { return e.Reference == reference })
					if outcome != payonce.Unknown && charged != (outcome == payonce.Succeeded) {
						t.Fatalf("%s: outcome %v, but charged is %t", reference, outcome, charged)
					}
				}
				random := rand.New(rand.NewPCG(1, 2))
				var failed payonce.Intent
				for step := range 600 {
					switch random.IntN(12) {
					case 0:
						time.Sleep(25 * time.Hour)
					case 1:
						for _, e := range s.recovered(always(random.IntN(2) == 0)) {
							check(e.Reference, e.Outcome)
						}
					default:
						params := order(fmt.Sprint(step/6), []string{"pm_card", "pm_other", "pm_declined"}[random.IntN(3)])
						params.Amount += int64(random.IntN(8) / 7)
						ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{50 * time.Millisecond, time.Minute}[random.IntN(2)])
						_, err := s.PayAgain(ctx, params, failed)
						cancel()
						failed = payonce.IntentOf(err)
						check(params.Reference, payonce.OutcomeOf(err))
					}
				}
				if seen[payonce.Succeeded] == 0 || seen[payonce.NotExecuted] == 0 || seen[payonce.Unknown] == 0 {
					t.Errorf("too few kinds of outcome: %v", seen)
				}
			})
		})
	}
}
