package mockserver_test

import (
	"context"
	"database/sql"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// withJournal makes a setup of a checkout that pays with each method in turn,
// until one succeeds.
func withJournal(methods ...string) setup {
	return func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
		db, err := sql.Open("sqlite", ":memory:")
		if err != nil {
			t.Fatal(err)
		}
		db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
		t.Cleanup(func() { db.Close() })
		j, err := journal.Open(t.Context(), db, sdk(t, srv))
		if err != nil {
			t.Fatal(err)
		}
		order := newOrder()
		return func(ctx context.Context) (belief mockserver.Belief) {
			for _, method := range methods {
				attempt := order
				attempt.PaymentMethod = method
				if belief = beliefOf(j.Pay(ctx, attempt)); belief == mockserver.Charged {
					break
				}
			}
			return belief
		}
	}
}

func TestExplorePassesTheJournal(t *testing.T) {
	for name, checkout := range map[string]setup{
		"one card":     withJournal("pm_card"),
		"another card": withJournal("pm_card", "pm_other_card"),
	} {
		for server, option := range servers {
			t.Run(name+"/"+server, func(t *testing.T) {
				mockserver.Explore(t, checkout, append(twice, option, mockserver.Depth(*depth))...)
			})
		}
	}
}
