package journal_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

type charge struct {
	Order, Card string
	Amount      int64
}

// chargeOperation posts a charge in Stripe's dialect, as an SDK would.
func chargeOperation(client *http.Client, baseURL string) journal.Operation[charge, string] {
	return journal.Operation[charge, string]{
		Name:  "stripe.charge",
		Terms: func(c charge) string { return fmt.Sprint(c.Amount, " KRW") },
		Send: func(ctx context.Context, intent payonce.Intent, c charge) (string, error) {
			ctx, op := payonce.Track(ctx, intent)
			id, _ := createPaymentIntent(ctx, client, baseURL, c)
			return id, op.Err()
		},
	}
}

func createPaymentIntent(ctx context.Context, client *http.Client, baseURL string, c charge) (string, error) {
	form := url.Values{"amount": {fmt.Sprint(c.Amount)}, "currency": {"krw"}, "payment_method": {c.Card},
		"confirm": {"true"}, "metadata[reference]": {c.Order}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/v1/payment_intents", strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer sk_test")
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Idempotency-Key", payonce.NewIntent().Key())
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var reply struct{ ID string }
	err = json.NewDecoder(resp.Body).Decode(&reply)
	return reply.ID, err
}

// useStripe gives the shop a journal without a client, and returns a way to
// charge under it that checks the outcome.
func (s *shop) useStripe(client *http.Client) func(order, card string, want payonce.Outcome) (string, error) {
	var err error
	s.Journal, err = journal.Open(s.t.Context(), s.db, nil)
	must(s.t, err)
	charges, err := journal.Register(s.Journal, chargeOperation(client, s.server.URL))
	must(s.t, err)
	return func(order, card string, want payonce.Outcome) (string, error) {
		s.t.Helper()
		id, err := charges.Do(s.t.Context(), order, charge{order, card, 50_000})
		wantOutcome(s.t, err, want)
		return id, err
	}
}

func (s *shop) stripeClient() *http.Client {
	transport, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe, Base: s})
	must(s.t, err)
	return &http.Client{Transport: transport}
}

func TestAnotherProvidersCallUnderTheJournal(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		do := s.useStripe(s.stripeClient())
		s.server.Sustain(mockserver.Unauthorized)
		_, _ = do("order", "pm_card", payonce.NotExecuted)
		s.server.ClearFaults()
		_, _ = do("order", "pm_declined", payonce.Declined)

		s.server.Sustain(mockserver.DropAfter)
		_, _ = do("order", "pm_card", payonce.Unknown)
		s.server.ClearFaults()
		s.sendsNothing(func() {
			_, err := do("order", "pm_other", payonce.Unknown)
			wantError(t, err, journal.ErrUnsettled)
		})
		entry := only(t, s.recovered(journal.Recovery{}), payonce.Succeeded)
		equal(t, "result", entry.Result, any(s.server.Charges()[0].ID))

		time.Sleep(25 * time.Hour)
		id, _ := do("order", "pm_declined", payonce.Succeeded)
		equal(t, "result", any(id), entry.Result)
		s.wantCharges("pm_card")
		wantText(t, s.unpaid(order("order", "pm_card"), payonce.NotExecuted), "without a client")
	}, mockserver.StripeDialect())
}

func TestAnOldEntryWithoutResolveWaitsForAPerson(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		withoutOperation := s.Journal
		do := s.useStripe(s.stripeClient())
		s.server.Sustain(mockserver.DropAfter)
		_, _ = do("order", "pm_card", payonce.Unknown)
		s.server.ClearFaults()
		s.sendsNothing(func() {
			must(t, withoutOperation.Recover(t.Context(), journal.Recovery{
				Report: func(context.Context, journal.Entry) error { return errors.New("reported") }}))
			time.Sleep(25 * time.Hour)
			equal(t, "reports", len(s.recovered(journal.Recovery{}))+len(s.recovered(always(true))), 0)
			_, err := do("order", "pm_card", payonce.Unknown)
			wantError(t, err, payonce.ErrKeyExpired)
		})
		entry := only(t, s.unsettled(), payonce.Unknown)
		wantText(t, s.Settle(t.Context(), entry, payonce.Succeeded, 7), "not a string")
		must(t, s.Settle(t.Context(), entry, payonce.Succeeded, "pi_found"))
		id, _ := do("order", "pm_card", payonce.Succeeded)
		equal(t, "result", id, "pi_found")
	}, mockserver.StripeDialect())
}

func TestACallThatWentAroundTheTransportIsNeverSentAgain(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		do := s.useStripe(s.server.Client())
		s.server.Script(mockserver.Slow.For(time.Minute))
		var clicks sync.WaitGroup
		for range 2 {
			clicks.Go(func() { _, _ = do("order", "pm_card", payonce.Unknown) })
		}
		clicks.Wait()
		for _, card := range []string{"pm_card", "pm_other"} {
			_, err := do("order", card, payonce.Unknown)
			wantError(t, err, payonce.ErrUntracked)
		}
		equal(t, "reports", len(s.recovered(always(true))), 0)
		wantError(t, only(t, s.unsettled(), payonce.Unknown).Err, payonce.ErrUntracked)
		equal(t, "requests sent", s.sent(), 1)
	}, mockserver.StripeDialect())
}

func TestOnlyAnErrorAboutTheIntentIsBelieved(t *testing.T) {
	errSDK := errors.New("the SDK's own error")
	for name, test := range map[string]struct {
		err   func(payonce.Intent) error
		want  payonce.Outcome
		calls int32 // of Send, in two deliveries
	}{
		"foreign":   {func(payonce.Intent) error { return errSDK }, payonce.Unknown, 2},
		"no intent": {func(payonce.Intent) error { return &payonce.Error{Outcome: payonce.NotExecuted, Err: errSDK} }, payonce.Unknown, 2},
		"another intent": {func(payonce.Intent) error {
			return &payonce.Error{Outcome: payonce.Declined, Intent: payonce.NewIntent(), Err: errSDK}
		}, payonce.Unknown, 1},
		"key reused": {func(i payonce.Intent) error {
			return &payonce.Error{Intent: i, Err: errors.Join(errSDK, payonce.ErrKeyReused)}
		}, payonce.Unknown, 2},
		"wrapped": {func(i payonce.Intent) error {
			return errors.Join(errSDK, &payonce.Error{Outcome: payonce.Declined, Intent: i})
		}, payonce.Declined, 1},
	} {
		t.Run(name, func(t *testing.T) {
			j, err := journal.Open(t.Context(), newDatabase(t, journal.SQLite).open(t), nil)
			must(t, err)
			var calls atomic.Int32
			op, err := journal.Register(j, journal.Operation[int, int]{Name: "op",
				Send: func(_ context.Context, intent payonce.Intent, _ int) (int, error) {
					calls.Add(1)
					return 0, test.err(intent)
				}})
			must(t, err)
			_, err = op.Do(t.Context(), "order", 1)
			wantOutcome(t, err, test.want)
			wantError(t, err, errSDK)
			_, err = op.Do(t.Context(), "order", 1)
			wantOutcome(t, err, test.want)
			equal(t, "calls of Send", calls.Load(), test.calls)
		})
	}
}

func TestOperationsAndRequestsAreChecked(t *testing.T) {
	j, err := journal.Open(t.Context(), newDatabase(t, journal.SQLite).open(t), nil)
	must(t, err)
	echo := func(_ context.Context, _ payonce.Intent, request any) (any, error) { return request, nil }
	op, err := journal.Register(j, journal.Operation[any, any]{Name: "echo", Send: echo})
	must(t, err)
	for want, bad := range map[string]journal.Operation[any, any]{
		"Name is required":   {Send: echo},
		"Send is required":   {Name: "other"},
		`"echo" is taken`:    {Name: "echo", Send: echo},
		`"payment" is taken`: {Name: journal.Payments, Send: echo},
	} {
		_, err := journal.Register(j, bad)
		wantText(t, err, want)
	}
	for want, request := range map[string]any{
		"as JSON":           func() {},
		"the limit is":      strings.Repeat("x", 1<<20),
		"export the fields": &struct{ amount int }{5},
	} {
		_, err := op.Do(t.Context(), "order", request)
		wantOutcome(t, err, payonce.NotExecuted)
		wantText(t, err, want)
	}

	for range 2 {
		result, err := op.Do(t.Context(), "order", int64(1<<62+1))
		must(t, err)
		equal(t, "a large number", fmt.Sprint(result), "4611686018427387905")
	}
	_, err = op.Do(t.Context(), "order", 2)
	wantError(t, err, journal.ErrAlreadyPaid)
}

func TestWaitingForAStuckCallEnds(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		op, err := journal.Register(s.Journal, journal.Operation[int, int]{Name: "stuck",
			Send: func(context.Context, payonce.Intent, int) (int, error) {
				time.Sleep(3 * time.Minute)
				return 1, nil
			}})
		must(t, err)
		var stuck sync.WaitGroup
		defer stuck.Wait()
		stuck.Go(func() { _, _ = op.Do(t.Context(), "order", 1) })
		time.Sleep(time.Second)

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err = op.Do(ctx, "order", 1)
		wantOutcome(t, err, payonce.Unknown)
		wantError(t, err, context.Canceled)
		_, err = op.Do(t.Context(), "order", 1)
		wantOutcome(t, err, payonce.Unknown)
		wantError(t, err, journal.ErrUnsettled)
	})
}

func TestAnUnreadableRowNeverLooksUnpaid(t *testing.T) {
	inEachShop(t, func(t *testing.T, s *shop) {
		s.paid(order("paid", "pm_card"))
		s.leaveInDoubt(order("in doubt", "pm_card"), mockserver.DropAfter)
		execute(t, s.db, "UPDATE payonce_journal SET request = '[', result = '['")
		s.sendsNothing(func() {
			wantError(t, s.unpaid(order("paid", "pm_card"), payonce.Unknown), journal.ErrAlreadyPaid)
			wantText(t, s.unpaid(order("in doubt", "pm_card"), payonce.Unknown), "reading a stored")
		})
	})
}
