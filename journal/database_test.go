package journal_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
)

// payAtOnce pays many orders together, and returns the calls' errors.
func (s *shop) payAtOnce(orders int) []error {
	errs := make([]error, orders)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() { _, errs[i] = s.Pay(s.t.Context(), order(fmt.Sprint("order-", i), "pm_card")) })
	}
	callers.Wait()
	return errs
}

func TestMoreCallersThanTheServerHasConnections(t *testing.T) {
	inEachCheckout(t, ownAPI, func(t *testing.T, c *checkout) {
		c.setHook(func(context.Context, journal.Entry) error {
			if open := c.db.Stats().InUse; open > 16 {
				t.Errorf("%d connections are in use", open)
			}
			return nil
		})
		for _, err := range c.payAtOnce(512) {
			must(t, err)
		}
		equal(t, "orders told", len(c.told()), 512)
	})
}

func TestBehindPgBouncerItWorksOrNamesTheSetting(t *testing.T) {
	postgres := testserver.Shared(t, testserver.Postgres)
	bouncer := testserver.StartPgBouncer(t, postgres)
	through := func(settings string) database {
		d := newDatabase(t, journal.PostgreSQL)
		d.DSN = strings.Replace(d.DSN, postgres.Addr, bouncer.Addr, 1) + settings
		return d
	}
	const cure = "default_query_exec_mode=exec"
	synctest.Test(t, func(t *testing.T) {
		c := newCheckout(t, through("&"+cure), ownAPI)
		for _, err := range c.payAtOnce(64) {
			must(t, err)
		}
		equal(t, "orders told", len(c.told()), 64)
	})
	synctest.Test(t, func(t *testing.T) {
		// Later PgBouncers carry prepared statements, and then nothing fails.
		s := newShop(t, through(""))
		for _, err := range s.payAtOnce(64) {
			if err != nil {
				wantOutcome(t, err, payonce.Unknown)
				wantText(t, err, cure)
			}
		}
	})
}

func TestSQLiteConnectionsMayShareACache(t *testing.T) {
	d := newDatabase(t, journal.SQLite)
	d.DSN = "file:" + d.DSN + "&cache=shared"
	c := newCheckout(t, d, ownAPI)
	other := *c.shop
	other.Journal = c.replica()
	var second []error
	var replica sync.WaitGroup
	replica.Go(func() { second = other.payAtOnce(32) })
	first := c.payAtOnce(32)
	replica.Wait()
	for _, err := range append(first, second...) {
		must(t, err)
	}
	equal(t, "charges", len(c.server.Charges()), 32)
}

func TestAnAmbiguousSearchPathIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase(t, journal.PostgreSQL)
		first := newShop(t, d)
		first.paid(order("order", "pm_card"))
		execute(t, first.db, "CREATE SCHEMA shop2")

		both, own := d, d
		both.DSN += "&search_path=shop2,public"
		_, err := journal.Open(t.Context(), both.open(t), nil)
		wantText(t, err, `starts with schema "shop2", but leads to the journal in schema "public"`)

		own.DSN += "&search_path=shop2"
		second := newShop(t, own)
		second.paid(order("order", "pm_other"))
		second.wantCharges("pm_other")
		_, err = journal.Open(t.Context(), both.open(t), nil)
		must(t, err) // now the first schema has a journal of its own
	})
}
