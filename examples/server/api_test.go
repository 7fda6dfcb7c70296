//go:build linux

package main

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/contract"
	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/internal/testserver"
)

func newClient(t *testing.T, url, apiKey string, retry payonce.RetryPolicy) *payonce.Client {
	t.Helper()
	client, err := payonce.New(payonce.Config{BaseURL: url, APIKey: apiKey, Retry: retry})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func execSQL(t *testing.T, databaseURL, statement string, args ...any) {
	t.Helper()
	db, err := sql.Open("pgx", databaseURL)
	if err == nil {
		defer db.Close()
		_, err = db.Exec(statement, args...)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// A shop is one replica with databases of its own.
type shop struct {
	t                     *testing.T
	databaseURL, redisURL string
	replica               *process
	alice                 *payonce.Client
}

func openShop(t *testing.T, gatewayURL string, lease time.Duration) *shop {
	s := &shop{
		t:           t,
		databaseURL: testserver.Shared(t, testserver.Postgres).NewDatabase(t),
		redisURL:    testserver.Shared(t, testserver.Redis).NewDatabase(t),
	}
	s.replica = startReplica(t, s.databaseURL, s.redisURL, gatewayURL, lease)
	s.alice = s.client("sk_alice")
	return s
}

func (s *shop) client(apiKey string) *payonce.Client {
	return newClient(s.t, s.replica.url, apiKey, payonce.RetryPolicy{})
}

func (s *shop) flush() { forgetKeys(s.t, s.databaseURL, s.redisURL) }

func (s *shop) pay(p payonce.PaymentParams) *payonce.Payment {
	s.t.Helper()
	payment, err := s.alice.CreatePayment(s.t.Context(), p)
	if err != nil {
		s.t.Fatal(err)
	}
	return payment
}

func params(amount int64, method string) payonce.PaymentParams {
	return payonce.PaymentParams{Amount: amount, Currency: "KRW", PaymentMethod: method, Intent: payonce.NewIntent()}
}

// failure returns a check that a call's results are this outcome and code.
// The check returns the error's payment id.
func failure[T any](t *testing.T, outcome payonce.Outcome, code string) func(*T, error) string {
	return func(_ *T, err error) string {
		t.Helper()
		e, ok := errors.AsType[*payonce.Error](err)
		if !ok || e.Outcome != outcome || e.Code != code {
			t.Fatalf("got %v; want %v with code %q", err, outcome, code)
		}
		return e.PaymentID
	}
}

func wantLedger(t *testing.T, gateway *process, want map[int64][]status) {
	t.Helper()
	if got := ledger(t, gateway); !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the gateway has %v; want %v", got, want)
	}
}

func TestPassesTheChecker(t *testing.T) {
	gateway := startGateway(t)
	for name, redisURL := range map[string]string{"Redis": testserver.Shared(t, testserver.Redis).NewDatabase(t), "PostgreSQL alone": ""} {
		t.Run(name, func(t *testing.T) {
			replica := startReplica(t, testserver.Shared(t, testserver.Postgres).NewDatabase(t), redisURL, gateway.url, time.Minute)
			report, err := contract.Check(t.Context(), contract.Config{
				BaseURL: replica.url, APIKey: "sk_alice", OtherAPIKey: "sk_bob",
				PaymentMethod: "pm_card", FailingPaymentMethod: "pm_declined", SlowPaymentMethod: "pm_slow",
			})
			if err != nil || len(report.Results) == 0 {
				t.Fatalf("got %v, %v", report, err)
			}
			for _, result := range report.Results {
				if result.Status != contract.Passed {
					t.Errorf("%+v", result)
				}
			}
		})
	}
}

func TestTheTableOutlivesRedis(t *testing.T) {
	gateway := startGateway(t)
	s, ctx := openShop(t, gateway.url, time.Minute), t.Context()
	paid, declined, blocked := params(1, "pm_card"), params(2, "pm_insufficient_funds"), params(3, "pm_card")
	paid.Reference, paid.Metadata = "주문'; --", map[string]string{"note": "a\x00b"}
	paid.Intent, _ = payonce.IntentFromKey(`../a?b#c%2F'\`, time.Now())
	first := s.pay(paid)
	declinedID := failure[payonce.Payment](t, payonce.Declined, "insufficient_funds")(s.alice.CreatePayment(ctx, declined))
	failure[payonce.Payment](t, payonce.Unknown, "key_unknown")(s.alice.LookupPayment(ctx, blocked.Intent))
	failure[payonce.Payment](t, payonce.NotExecuted, "abandoned")(s.alice.ResolvePayment(ctx, blocked.Intent))
	s.flush()

	changed := paid
	changed.Amount = 4
	failure[payonce.Payment](t, payonce.Unknown, "key_reused")(s.alice.CreatePayment(ctx, changed))
	for name, call := range map[string]func() (*payonce.Payment, error){
		"resend":          func() (*payonce.Payment, error) { return s.alice.CreatePayment(ctx, paid) },
		"rotated API key": func() (*payonce.Payment, error) { return s.client("sk_alice_new").CreatePayment(ctx, paid) },
		"lookup":          func() (*payonce.Payment, error) { return s.alice.LookupPayment(ctx, paid.Intent) },
		"resolve":         func() (*payonce.Payment, error) { return s.alice.ResolvePayment(ctx, paid.Intent) },
		"get":             func() (*payonce.Payment, error) { return s.alice.GetPayment(ctx, first.ID) },
	} {
		got, err := call()
		if err != nil || got.ID != first.ID || got.Reference != paid.Reference || !maps.Equal(got.Metadata, paid.Metadata) || !got.CreatedAt.Equal(first.CreatedAt) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, first)
		}
	}
	failure[payonce.Payment](t, payonce.Declined, "insufficient_funds")(s.alice.CreatePayment(ctx, declined))
	if _, err := s.alice.GetPayment(ctx, declinedID); payonce.OutcomeOf(err) != payonce.Declined {
		t.Errorf("reading the declined payment: %v", err)
	}
	failure[payonce.Payment](t, payonce.NotExecuted, "abandoned")(s.alice.CreatePayment(ctx, blocked))

	bob := s.client("sk_bob")
	failure[payonce.Payment](t, payonce.Unknown, "not_found")(bob.GetPayment(ctx, first.ID))
	failure[payonce.Payment](t, payonce.Unknown, "key_unknown")(bob.LookupPayment(ctx, paid.Intent))
	failure[payonce.Payment](t, payonce.NotExecuted, "unauthorized")(s.client("sk_nobody").CreatePayment(ctx, payonce.PaymentParams{Amount: 5, Currency: "KRW", PaymentMethod: "pm_card"}))
	wantLedger(t, gateway, map[int64][]status{1: {succeeded}, 2: {insufficientFunds}})
}

func TestRefundsNeverExceedThePayment(t *testing.T) {
	gateway := startGateway(t)
	s, ctx := openShop(t, gateway.url, time.Minute), t.Context()
	payment := s.pay(params(100, "pm_card"))

	refunds := make([]payonce.RefundParams, 10)
	outcomes := make([]payonce.Outcome, len(refunds))
	var wg sync.WaitGroup
	for i := range refunds {
		refunds[i] = payonce.RefundParams{PaymentID: payment.ID, Amount: 30, Intent: payonce.NewIntent()}
		wg.Go(func() {
			_, err := s.alice.CreateRefund(ctx, refunds[i])
			outcomes[i] = payonce.OutcomeOf(err)
		})
	}
	wg.Wait()
	s.flush()
	totals := map[payonce.Outcome]int{}
	for i, refund := range refunds {
		totals[outcomes[i]]++
		_, resent := s.alice.CreateRefund(ctx, refund)
		_, lookedUp := s.alice.LookupRefund(ctx, refund.Intent)
		if payonce.OutcomeOf(resent) != outcomes[i] || payonce.OutcomeOf(lookedUp) != outcomes[i] {
			t.Errorf("a refund was %v; resent it is %v, and looked up %v", outcomes[i], resent, lookedUp)
		}
	}
	if totals[payonce.Succeeded] != 3 || totals[payonce.NotExecuted] != 7 {
		t.Errorf("outcomes: %v", totals)
	}

	declinedID := failure[payonce.Payment](t, payonce.Declined, "card_declined")(s.alice.CreatePayment(ctx, params(2, "pm_declined")))
	failure[payonce.Refund](t, payonce.NotExecuted, "invalid_request")(s.alice.CreateRefund(ctx, payonce.RefundParams{PaymentID: declinedID, Amount: 1}))
	failure[payonce.Refund](t, payonce.NotExecuted, "not_found")(s.client("sk_bob").CreateRefund(ctx, payonce.RefundParams{PaymentID: payment.ID, Amount: 1}))
	wantLedger(t, gateway, map[int64][]status{100: {succeeded}, 30: {succeeded, succeeded, succeeded}, 2: {cardDeclined}})
}

func TestARowLeftPendingRefusesNoRefund(t *testing.T) {
	gateway := startGateway(t)
	s, ctx := openShop(t, gateway.url, time.Minute), t.Context()
	read, refunded := s.pay(params(1, "pm_card")), s.pay(params(2, "pm_card"))
	// The payments' results were never recorded, and a dead replica's refund never reached the gateway.
	execSQL(t, s.databaseURL, `UPDATE payments SET status = 'pending'`)
	execSQL(t, s.databaseURL, `INSERT INTO payments (key_id, version, id, account, request_hash, status, amount, refund_of, document, created_at)
		VALUES ('dead', 1, 're_DEAD', 'alice', 'x', 'pending', 1, $1, '{}', now() - interval '1 hour')`, read.ID)

	if got, err := s.alice.GetPayment(ctx, read.ID); err != nil || got.Status != "succeeded" {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, payment := range []*payonce.Payment{read, refunded} {
		if _, err := s.alice.CreateRefund(ctx, payonce.RefundParams{PaymentID: payment.ID, Amount: payment.Amount}); err != nil {
			t.Error(err)
		}
	}
	wantLedger(t, gateway, map[int64][]status{1: {succeeded, succeeded}, 2: {succeeded, succeeded}})
}

func TestBadRequestsAreRefusedForGood(t *testing.T) {
	gateway := startGateway(t)
	s := openShop(t, gateway.url, time.Minute)
	send := func(method, path, key, body string) (int, string) {
		req, _ := http.NewRequest(method, s.replica.url+path, strings.NewReader(body))
		req.Header = http.Header{"Authorization": {"bearer  sk_alice"}, "Idempotency-Key": {key}}
		resp, err := oneShot.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(text)
	}
	keys501 := `"last":""`
	for i := range 500 {
		keys501 += fmt.Sprintf(`,"%d":""`, i)
	}
	for _, c := range []struct {
		path, body, cause string
		status            int
	}{
		{"/payments", ``, "JSON object", 400},
		{"/payments", `[1]`, "JSON object", 400},
		{"/payments", `{"amount":1.5}`, "amount must be of type int64", 400},
		{"/payments", `{"amount":9007199254740992,"currency":"KRW","paymentMethod":"pm_card"}`, "amount must be from", 400},
		{"/payments", `{"amount":1,"currency":"WONS","paymentMethod":"pm_card"}`, "currency", 400},
		{"/payments", `{"amount":1,"currency":" krw","paymentMethod":" "}`, "paymentMethod", 400},
		{"/payments", `{"amount":1,"reference":"` + strings.Repeat("x", 256) + `"}`, "reference", 400},
		{"/payments", `{"amount":1,"metadata":{"k":"` + strings.Repeat("<", 32<<10) + `"}}`, "metadata", 400},
		{"/payments", `{"amount":1,"metadata":{` + keys501 + `}}`, "metadata", 400},
		{"/refunds", `{"amount":1}`, "paymentId", 400},
		{"/refunds", `{"amount":1,"paymentId":"` + strings.Repeat("x", 256) + `"}`, "paymentId", 400},
		{"/refunds", `{"amount":1,"paymentId":"pay_\u0000"}`, "no such payment", 404},
	} {
		key := payonce.NewIntent().Key()
		status, reply := send(http.MethodPost, c.path, key, c.body)
		if status != c.status || !strings.Contains(reply, c.cause) {
			t.Errorf("%s: got %d %s", c.body, status, reply)
		}
		s.flush()
		if again, lookup := send(http.MethodGet, c.path+"/keys/"+key, "", ""); again != status || lookup != reply {
			t.Errorf("%s: the lookup gave %d %s", c.body, again, lookup)
		}
		if status, reply := send(http.MethodPost, c.path, key, `{"amount":2,"currency":"KRW","paymentMethod":"pm_card"}`); status != http.StatusUnprocessableEntity {
			t.Errorf("%s: the key with a new body gave %d %s", c.body, status, reply)
		}
	}
	if status, reply := send(http.MethodGet, "/payments/keys/a%20b", "", ""); status != http.StatusBadRequest || !strings.Contains(reply, "key_invalid") {
		t.Errorf("a lookup of a bad key gave %d %s", status, reply)
	}
	wantLedger(t, gateway, nil)
}

// interpose puts a hook between the server and the gateway's /transfers.
func interpose(t *testing.T, gateway *process, hook func(w http.ResponseWriter, r *http.Request, forward http.Handler)) string {
	target, _ := url.Parse(gateway.url)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = oneShot.Transport
	mux := http.NewServeMux()
	mux.Handle("/", forward)
	mux.HandleFunc("/transfers", func(w http.ResponseWriter, r *http.Request) { hook(w, r, forward) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// This is the replica that pauses between its commit and its call to the gateway.
func TestAChargeThatArrivesAfterRecoveryIsBlocked(t *testing.T) {
	gateway := startGateway(t)
	held, proceed := make(chan struct{}), make(chan struct{})
	s := openShop(t, interpose(t, gateway, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		close(held)
		select {
		case <-proceed:
			forward.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}), 200*time.Millisecond)

	p := params(1, "pm_card")
	first := make(chan error, 1)
	go func() {
		_, err := s.alice.CreatePayment(t.Context(), p)
		first <- err
	}()
	<-held
	failure[payonce.Payment](t, payonce.NotExecuted, "abandoned")(s.alice.ResolvePayment(t.Context(), p.Intent))
	close(proceed)
	failure[payonce.Payment](t, payonce.NotExecuted, "abandoned")(nil, <-first)
	await(t, "the late charge", func() bool { return len(ledger(t, gateway)) > 0 })
	wantLedger(t, gateway, map[int64][]status{1: {abandoned}})
}

func TestALostGatewayReplyIsNotResent(t *testing.T) {
	gateway := startGateway(t)
	var deliver atomic.Bool
	s := openShop(t, interpose(t, gateway, func(_ http.ResponseWriter, r *http.Request, forward http.Handler) {
		if deliver.Load() {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	}), time.Minute)
	failure[payonce.Payment](t, payonce.NotExecuted, "abandoned")(s.alice.CreatePayment(t.Context(), params(1, "pm_card")))
	deliver.Store(true)
	s.pay(params(2, "pm_card"))
	wantLedger(t, gateway, map[int64][]status{2: {succeeded}})
}

func TestShutdownFinishesTheChargeInProgress(t *testing.T) {
	gateway := startGateway(t)
	s := openShop(t, gateway.url, time.Minute)
	result := make(chan error, 1)
	go func() {
		_, err := s.alice.CreatePayment(t.Context(), params(1, "pm_slow"))
		result <- err
	}()
	await(t, "the charge", func() bool { return len(ledger(t, gateway)) > 0 })
	s.replica.signal(t, syscall.SIGTERM)
	if err := errors.Join(<-result, s.replica.cmd.Wait()); err != nil {
		t.Error(err)
	}
}

func TestReadsAVersion1Row(t *testing.T) {
	s := openShop(t, startGateway(t).url, time.Minute)
	key := idempotency.Key{Scope: "alice", Method: "POST", Path: "/payments", Value: "k1"}
	execSQL(t, s.databaseURL, `INSERT INTO payments (key_id, version, id, account, request_hash, status, amount, document)
		VALUES ($1, 1, 'pay_OLD', 'alice', '0c1e12efc5a8c6a19aa934dd7fbf2e8f1e0514afcbb2c3c011baf804e1f9ff6d', 'succeeded', 7,
		'{"paymentId":"pay_OLD","amount":7,"currency":"KRW","idempotencyKey":"k1","createdAt":"2026-01-02T03:04:05Z"}')`, key.ID())
	p := params(7, "pm_card")
	p.Intent, _ = payonce.IntentFromKey("k1", time.Now())
	if got := s.pay(p); got.ID != "pay_OLD" || got.CreatedAt.Year() != 2026 {
		t.Errorf("got %+v", got)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	databaseURL := testserver.Shared(t, testserver.Postgres).NewDatabase(t)
	for cause, change := range map[string]func(*settings){
		"API_KEYS must":           func(s *settings) { s.apiKeys = "secret" },
		"no key twice":            func(s *settings) { s.apiKeys = "secret=a,secret=b" },
		"DATABASE_URL is not set": func(s *settings) { s.databaseURL = "" },
		"-postgres-only":          func(s *settings) { s.postgresOnly = false },
		"REDIS_URL is not a URL":  func(s *settings) { s.postgresOnly, s.redisURL = false, "redis://:secret@127.0.0.1:port" },
		"-gateway":                func(s *settings) { s.gatewayURL = "127.0.0.1:8081" },
		"-lease":                  func(s *settings) { s.lease = 0 },
	} {
		s := settings{addr: "127.0.0.1:0", gatewayURL: "http://127.0.0.1:8081", postgresOnly: true, lease: time.Second, databaseURL: databaseURL, apiKeys: apiKeys}
		change(&s)
		ctx, stop := context.WithCancel(t.Context())
		err := run(ctx, s, func(string) { stop() })
		stop()
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v; want an error that says %q", err, cause)
		}
	}
}
