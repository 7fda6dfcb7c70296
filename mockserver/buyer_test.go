package mockserver_test

import (
	"context"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

const challengedOrder = "amount=1000&currency=eur&metadata[reference]=order&confirm=true&payment_method=pm_card_threeDSecure2Required"

// afterIntent makes a setup of a checkout that creates a PaymentIntent, and goes on
// only if it learns its path.
func afterIntent(form string, then func(srv *mockserver.Server, c caller, id string) mockserver.Belief) setup {
	return func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
		c := stripeCaller(callerOf(srv))
		return func(context.Context) mockserver.Belief {
			if a := c.post(intentsPath, "k", form); a.ok() && a.stripe().ID != "" {
				return then(srv, c, a.stripe().ID)
			}
			return mockserver.Unsure
		}
	}
}

func (c caller) cancel(id string) answer { return c.post(intentsPath+"/"+id+"/cancel", "cancel", "") }

func TestExploreSchedulesTheBuyer(t *testing.T) {
	type server = *mockserver.Server
	const unconfirmed = "amount=1000&currency=eur"
	payAgain := func(c caller) {
		c.post(intentsPath, "k2", "amount=1000&currency=eur&metadata[reference]=order&confirm=true&payment_method=pm_card_visa")
	}
	for name, tc := range map[string]struct {
		checkout          setup
		problem, schedule string // empty if it must pass
	}{
		"a challenge taken for a decline": {afterIntent(challengedOrder, func(server, caller, string) mockserver.Belief {
			return mockserver.NotCharged
		}), "the buyer pays pi_1", "buyer-pays-after-1"},
		"a challenge taken for a payment": {afterIntent(challengedOrder, func(server, caller, string) mockserver.Belief {
			return mockserver.Charged
		}), "believed Charged", ""},
		"another card after a failed challenge": {afterIntent(challengedOrder, func(_ server, c caller, id string) mockserver.Belief {
			if c.get(intentsPath+"/"+id).stripe().Status == "requires_payment_method" {
				payAgain(c)
			}
			return mockserver.Unsure
		}), "charged 2 times", "buyer-fails-after-1,buyer-pays-after-2"},
		"a cancel whose answer is ignored": {afterIntent(challengedOrder, func(_ server, c caller, id string) mockserver.Belief {
			c.cancel(id)
			return mockserver.NotCharged
		}), "believed NotCharged", "buyer-pays-after-1"},
		"a lost cancel, and a buyer who comes back": {afterIntent(challengedOrder, func(_ server, c caller, id string) mockserver.Belief {
			if c.cancel(id).err != nil && c.get(intentsPath+"/"+id).stripe().Status == "requires_action" {
				return mockserver.NotCharged
			}
			return mockserver.Unsure
		}), "believed NotCharged", "none,refused,buyer-pays-after-3"},
		"a worker that cancels after many polls": {func(t *testing.T, srv server) mockserver.Checkout {
			return afterIntent(challengedOrder, func(_ server, c caller, id string) mockserver.Belief {
				var polls int
				var poll func()
				poll = func() {
					if polls++; polls > 20 {
						c.cancel(id)
						payAgain(c)
					} else if t.Context().Err() == nil && c.get(intentsPath+"/"+id).stripe().Status == "requires_action" {
						time.AfterFunc(time.Hour, poll)
					}
				}
				poll()
				return mockserver.Unsure
			})(t, srv)
		}, "charged 2 times", "buyer-pays-after-21"},
		"a form that was given up on": {afterIntent(unconfirmed, func(srv server, _ caller, id string) mockserver.Belief {
			srv.InviteBuyer(id)
			return mockserver.NotCharged
		}), "believed NotCharged", "buyer-pays-after-1"},
		"a debit taken for a decline": {afterIntent(unconfirmed+"&confirm=true&payment_method=pm_usBankAccount_success", func(server, caller, string) mockserver.Belief {
			return mockserver.NotCharged
		}), "the bank settles pi_1", ""},

		"a secret that nobody was given": {afterIntent(unconfirmed, func(_ server, c caller, id string) mockserver.Belief {
			c.post(intentsPath+"/"+id+"/confirm", "confirm", "payment_method=pm_declined")
			return mockserver.NotCharged
		}), "", ""},
		"another card after a cancel": {afterIntent(challengedOrder, func(_ server, c caller, id string) mockserver.Belief {
			if c.cancel(id).stripe().Status == "canceled" {
				payAgain(c)
			}
			return mockserver.Unsure
		}), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			failure, _ := mockserver.Search(t, tc.checkout, mockserver.StripeDialect(), mockserver.Depth(1))
			if tc.problem == "" {
				if failure != "" {
					t.Error(failure)
				}
				return
			}
			schedule := "once"
			if tc.schedule != "" {
				schedule += "," + tc.schedule
			}
			wantText(t, failure, tc.problem, "/schedule="+schedule+"'")
			if replayed := mockserver.Replay(t, tc.checkout, schedule, mockserver.StripeDialect()); replayed != failure {
				t.Errorf("replayed, the schedule gives:\n%s", replayed)
			}
		})
	}
}
