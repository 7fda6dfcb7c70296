package payonce_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

var (
	simulatedIntents = flag.Int("intents", 3000, "how many intents TestSimulation plays")
	simulationSeed   = flag.Uint64("seed", 1, "the seed of TestSimulation's first world")
)

// A story is what the calls about one intent reported, in order.
type story struct {
	card     string
	outcomes []payonce.Outcome
	log      []string
	// mayHaveExecuted is false while every call has denied that it could have charged.
	mayHaveExecuted bool
	paymentID       string
}

// TestSimulation holds every reported outcome to the ledger, in worlds of 100
// intents that each have their own server, fault rate and seed.
func TestSimulation(t *testing.T) {
	const perWorld = 100
	endings := map[bool]map[payonce.Outcome]int{false: {}, true: {}}
	for world := 0; world*perWorld < *simulatedIntents && !t.Failed(); world++ {
		seed := *simulationSeed + uint64(world)
		coreOnly := seed%3 == 0
		synctest.Test(t, func(t *testing.T) {
			for _, s := range simulate(t, seed, coreOnly, perWorld) {
				endings[coreOnly][s.outcomes[len(s.outcomes)-1]]++
			}
		})
	}
	t.Logf("last outcomes on the full contract: %v; on the core: %v", endings[false], endings[true])
	if len(endings[false]) < 3 || endings[true][payonce.Unknown] == 0 {
		t.Error("the simulation no longer reaches every outcome")
	}
}

func simulate(t *testing.T, seed uint64, coreOnly bool, intents int) []story {
	options := []mockserver.Option{mockserver.InMemory()}
	if coreOnly {
		options = append(options, mockserver.CoreOnly())
	}
	srv := mockserver.Start(t, options...)
	mix := mockserver.Mix{
		mockserver.Slow.For(40 * time.Second): 1, mockserver.Late.For(time.Minute): 1, mockserver.RateLimited.For(30 * time.Second): 1,
	}
	for _, fault := range mockserver.Faults() {
		mix[fault] = 1
	}
	for _, fault := range []mockserver.Fault{mockserver.DropBefore, mockserver.DropAfter, mockserver.CutBody, mockserver.Unavailable} {
		mix[fault.OnLookups()] = 1
	}
	// A resending proxy before a server that cannot be asked is beyond any client, so no world has both.
	if coreOnly || seed%2 == 0 {
		mix[mockserver.Unauthorized.OnLookups()], mix[mockserver.StallAfter.OnLookups()] = 1, 1
	} else {
		for _, status := range []int{400, 401, 402, 404, 429, 499, 503} {
			mix[mockserver.Resent(status)] = 0.5
		}
	}
	if err := srv.Randomize(seed, 0.2+0.6*rand.New(rand.NewPCG(seed, 0)).Float64(), mix); err != nil {
		t.Fatal(err)
	}
	client := mockClient(t, srv, payonce.Config{})

	stories := make([]story, intents)
	var playing sync.WaitGroup
	for i := range stories {
		playing.Go(func() {
			stories[i].play(t.Context(), client, rand.New(rand.NewPCG(seed, uint64(i+1))), strconv.Itoa(i))
		})
	}
	playing.Wait()
	srv.Wait() // for the requests that arrive after their caller has gone

	charges := map[string][]mockserver.Entry{}
	for _, charge := range srv.Charges() {
		charges[charge.Reference] = append(charges[charge.Reference], charge)
	}
	for i, s := range stories {
		if lie := s.contradiction(charges[strconv.Itoa(i)]); lie != "" {
			t.Errorf("-seed %d, intent %d: %s, after %q", seed, i, lie, s.log)
		}
	}
	return stories
}

// play pays, and follows up at random: mostly while the outcome is Unknown, sometimes after it is known.
func (s *story) play(ctx context.Context, client *payonce.Client, random *rand.Rand, reference string) {
	s.card = []string{"pm_card", "pm_card", "pm_card", "pm_declined"}[random.IntN(4)]
	p := payonce.PaymentParams{Amount: 1 + random.Int64N(1000), Currency: "KRW", PaymentMethod: s.card, Reference: reference}
	time.Sleep(time.Duration(random.Int64N(int64(10 * time.Second))))

	for step := range 6 {
		ctx, cancel := context.WithCancel(ctx)
		if random.IntN(4) == 0 {
			time.AfterFunc(time.Microsecond<<random.IntN(24), cancel)
		}
		var payment *payonce.Payment
		var err error
		switch action := random.IntN(4); {
		case step == 0 || action < 2:
			payment, err = client.CreatePayment(ctx, p)
		case action == 2:
			payment, err = client.LookupPayment(ctx, p.Intent)
		default:
			payment, err = client.ResolvePayment(ctx, p.Intent)
		}
		cancel()

		s.outcomes, s.log = append(s.outcomes, payonce.OutcomeOf(err)), append(s.log, fmt.Sprint(err))
		if e, failed := err.(*payonce.Error); failed { //nolint:errorlint // the client does not wrap it
			p.Intent, s.mayHaveExecuted = e.Intent, s.mayHaveExecuted || e.MayHaveExecuted
		} else {
			p.Intent, s.mayHaveExecuted, s.paymentID = payment.Intent, true, payment.ID
		}
		// A NotExecuted that is no verdict leaves the key free, so sending it again would charge.
		if outcome := payonce.OutcomeOf(err); outcome == payonce.NotExecuted || outcome != payonce.Unknown && random.IntN(4) > 0 {
			return
		}
		time.Sleep([]time.Duration{0, time.Second, time.Minute, 25 * time.Hour}[random.IntN(4)])
	}
}

func (s *story) contradiction(charges []mockserver.Entry) string {
	charged := len(charges) > 0
	switch {
	case len(charges) > 1:
		return "charged twice"
	case charged && !s.mayHaveExecuted:
		return "charged, though no call may have executed"
	}
	for _, outcome := range s.outcomes {
		switch {
		case outcome == payonce.Succeeded && (!charged || charges[0].ID != s.paymentID):
			return "succeeded without that charge"
		case outcome == payonce.Declined && s.card != "pm_declined":
			return "declined with a good card"
		case charged && (outcome == payonce.Declined || outcome == payonce.NotExecuted):
			return "charged, but reported as " + outcome.String()
		}
	}
	return ""
}
