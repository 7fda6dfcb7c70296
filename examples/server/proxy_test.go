//go:build linux

package main

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/testserver"
	"github.com/payonce/payonce/journal"
)

// One replica dies after it has charged. nginx resends the request to a second,
// which has lost Redis, and passes on only that one's "not executed".
func TestARefusalFromAResendingProxyNeverLeadsToASecondCharge(t *testing.T) {
	const (
		resend   = `location / { proxy_pass http://backend; proxy_next_upstream error timeout non_idempotent; }`
		coreOnly = `location /payments/keys/ { return 404; }`
	)
	for name, c := range map[string]struct{ locations, nextCard string }{
		"the same card":            {resend, "pm_slow"},
		"another card":             {resend, "pm_card"},
		"the same card, core only": {resend + coreOnly, "pm_slow"},
		"another card, core only":  {resend + coreOnly, "pm_card"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			postgres, redis, gateway := testserver.Shared(t, testserver.Postgres), testserver.Start(t, testserver.Redis), startGateway(t)
			databaseURL, redisURL := postgres.NewDatabase(t), redis.NewDatabase(t)+"?max_retries=-1"
			doomed := startReplica(t, databaseURL, redisURL, gateway.url, time.Second)
			spare := startReplica(t, databaseURL, redisURL, gateway.url, time.Second)
			upstream := strings.ReplaceAll(fmt.Sprintf("server %s; server %s backup;", doomed.url, spare.url), "http://", "")
			j := openJournal(t, postgres.OpenDatabase(t), "http://"+testserver.StartNginx(t, upstream, c.locations).Addr)

			order := payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_slow", Reference: "order-1"}
			first := make(chan error)
			go func() {
				_, err := j.Pay(t.Context(), order)
				first <- err
			}()
			await(t, "the charge", func() bool { return len(ledger(t, gateway)) > 0 })
			redis.Stop()
			doomed.signal(t, syscall.SIGKILL)
			err := <-first
			t.Logf("the first call returned: %v", err)
			if c.locations == resend && payonce.OutcomeOf(err) == payonce.NotExecuted {
				t.Error("a charged order was reported as not executed, although the server could be asked")
			}

			redis.Restart(t)
			order.PaymentMethod = c.nextCard
			await(t, "the order to be paid", func() bool {
				_, err := j.Pay(t.Context(), order)
				return err == nil
			})
			if got := ledger(t, gateway)[order.Amount]; !slices.Equal(got, []status{succeeded}) {
				t.Errorf("the gateway made the transfers %v; want one that succeeded", got)
			}
		})
	}
}

func openJournal(t *testing.T, db *sql.DB, baseURL string) *journal.Journal {
	t.Helper()
	client, err := payonce.New(payonce.Config{BaseURL: baseURL, APIKey: "sk_alice", HTTPClient: oneShot, Retry: payonce.RetryPolicy{MaxAttempts: 2}})
	if err != nil {
		t.Fatal(err)
	}
	j, err := journal.Open(t.Context(), db, client)
	if err != nil {
		t.Fatal(err)
	}
	return j
}
