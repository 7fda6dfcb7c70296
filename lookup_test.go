package payonce_test

import (
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/payonce/payonce"
)

func TestWhatALookupsAnswerSettles(t *testing.T) {
	for name, tc := range map[string]struct {
		answer httpmock.Responder
		want   payonce.Outcome
	}{
		"paid":                   {respond(200, paidAnswer), payonce.Succeeded},
		"failed":                 {respond(200, strings.Replace(paidAnswer, "succeeded", "failed", 1)), payonce.Declined},
		"declined":               {answer(402, "card_declined"), payonce.Declined},
		"abandoned":              {answer(410, "abandoned"), payonce.NotExecuted},
		"refused":                {answer(400, "invalid_request"), payonce.NotExecuted},
		"pending":                {respond(200, strings.Replace(paidAnswer, "succeeded", "pending", 1)), payonce.Unknown},
		"running":                {answer(409, "processing"), payonce.Unknown},
		"key unknown":            {keyUnknown, payonce.Unknown},
		"not found":              {answer(404, "not_found"), payonce.Unknown},
		"unauthorised":           {answer(401, "unauthorized"), payonce.Unknown},
		"throttled":              {answer(429, "rate_limited"), payonce.Unknown},
		"down":                   {answer(503, "not_executed"), payonce.Unknown},
		"no such route":          {noRoute, payonce.Unknown},
		"paid, no key named":     {paid, payonce.Unknown},
		"paid, other key":        {respond(200, strings.Replace(paidAnswer, "$KEY", "other", 1)), payonce.Unknown},
		"declined, no key named": {respond(402, `{"code":"card_declined"}`), payonce.Unknown},
		"abandoned, other key":   {respond(410, `{"code":"abandoned","idempotencyKey":"other"}`), payonce.Unknown},
		"stored 400, no key":     {stored(400, `{"code":"invalid_request"}`), payonce.Unknown},
		"reset":                  {reset, payonce.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &script{writes: steps{reset, respond(401, "")}, lookups: steps{tc.answer}}
				client := s.client(t, payonce.Config{})
				payment, err := client.CreatePayment(t.Context(), order)
				wantOutcome(t, tc.want, payment, err)
				if want := "/api/v1/payments/keys/" + s.sent[0].key; (len(s.queried) == 1) == (name == "running") || s.queried[0].uri != want || s.queried[0].key != "" {
					t.Errorf("asked %+v, want %s without a key, and again only while it is running", s.queried, want)
				}

				payment, err = client.LookupPayment(t.Context(), payonce.NewIntent())
				wantOutcome(t, tc.want, payment, err)
				payment, err = client.ResolvePayment(t.Context(), payonce.NewIntent())
				if e := checked(t, tc.want, payment, err); e != nil && e.MayHaveExecuted {
					t.Error("a resolve cannot execute anything")
				}
				s.wantSent(t, 2)
			})
		})
	}
}

func TestLookupOfAnotherAmountIsKeyReused(t *testing.T) {
	s := &script{writes: steps{respond(500, "")}, lookups: steps{respond(200, strings.Replace(paidAnswer, "50000", "1", 1))}}
	payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
	if wantOutcome(t, payonce.Unknown, payment, err); !errors.Is(err, payonce.ErrKeyReused) {
		t.Error(err)
	}
}

func TestKeyUnknownCountsOnlyWithTheKey(t *testing.T) {
	s := &script{lookups: steps{keyUnknown, respond(404, `{"code":"key_unknown"}`)}}
	client := s.client(t, payonce.Config{})
	for _, want := range []string{"key_unknown", ""} {
		payment, err := client.LookupPayment(t.Context(), payonce.NewIntent())
		if e := checked(t, payonce.Unknown, payment, err); e.Code != want {
			t.Errorf("the code is %q, want %q", e.Code, want)
		}
	}
}

func TestServerErrorIsResentOnlyIfTheKeyIsUnknown(t *testing.T) {
	running := answer(409, "processing")
	for name, tc := range map[string]struct {
		writes, lookups steps
		want            payonce.Outcome
		sent            int
	}{
		"key unknown":           {steps{respond(500, ""), paid}, steps{keyUnknown}, payonce.Succeeded, 2},
		"charged":               {steps{respond(500, ""), paid}, steps{respond(200, paidAnswer)}, payonce.Succeeded, 1},
		"running, then charged": {steps{respond(500, ""), paid}, steps{running, running, respond(200, paidAnswer)}, payonce.Succeeded, 1},
		"running, then freed":   {steps{respond(500, ""), paid}, steps{running, keyUnknown}, payonce.Succeeded, 2},
		"lookup down":           {steps{respond(500, ""), paid}, steps{respond(503, "")}, payonce.Unknown, 1},
		"stored for good":       {steps{stored(500, ""), respond(500, "", "Idempotent-Replayed", "true")}, steps{keyUnknown}, payonce.Unknown, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &script{writes: tc.writes, lookups: tc.lookups}
				payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
				wantOutcome(t, tc.want, payment, err)
				s.wantSent(t, tc.sent)
			})
		})
	}
}

func TestLookupBesideASilentAttempt(t *testing.T) {
	slowly := func(d time.Duration) httpmock.Responder {
		return func(req *http.Request) (*http.Response, error) {
			select {
			case <-time.After(d):
				return paid(req)
			case <-req.Context().Done():
				return nil, req.Context().Err()
			}
		}
	}
	running := answer(409, "processing")
	for name, tc := range map[string]struct {
		writes, lookups steps
		policy          payonce.RetryPolicy
		sent, asked     int
		took            time.Duration // give or take a first wait
	}{
		"reply lost":    {writes: steps{silent}, lookups: steps{respond(200, paidAnswer)}, sent: 1, asked: 1, took: 2 * time.Second},
		"request lost":  {writes: steps{silent, paid}, lookups: steps{keyUnknown}, sent: 2, asked: 1, took: 2 * time.Second},
		"still running": {writes: steps{silent}, lookups: steps{running, running, respond(200, paidAnswer)}, sent: 1, asked: 3, took: 4 * time.Second},
		"no lookups":    {writes: steps{silent, silent, paid}, sent: 3, asked: 2, took: 20*time.Second + 100*time.Millisecond},
		"lookup silent": {writes: steps{slowly(3 * time.Second)}, lookups: steps{silent}, sent: 1, asked: 1, took: 3 * time.Second},
		"still connecting": {writes: steps{func(req *http.Request) (*http.Response, error) {
			httptrace.ContextClientTrace(req.Context()).GetConn("")
			return slowly(5 * time.Second)(req)
		}}, lookups: steps{keyUnknown}, sent: 1, took: 5 * time.Second},
		"prompt reply":    {writes: steps{slowly(1900 * time.Millisecond)}, sent: 1, took: 1900 * time.Millisecond},
		"slow way":        {writes: steps{slowly(2500 * time.Millisecond)}, lookups: steps{keyUnknown}, sent: 2, asked: 2, took: 4500 * time.Millisecond},
		"only attempt":    {writes: steps{slowly(2500 * time.Millisecond)}, lookups: steps{keyUnknown}, policy: payonce.RetryPolicy{MaxAttempts: 1}, sent: 1, asked: 1, took: 2500 * time.Millisecond},
		"before time out": {writes: steps{silent}, lookups: steps{respond(200, paidAnswer)}, policy: payonce.RetryPolicy{MaxElapsed: time.Second}, sent: 1, asked: 1, took: 900 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, start := &script{writes: tc.writes, lookups: tc.lookups}, time.Now()
				payment, err := s.client(t, payonce.Config{Retry: tc.policy}).CreatePayment(t.Context(), order)
				wantOutcome(t, payonce.Succeeded, payment, err)
				s.wantSent(t, tc.sent)
				if took := time.Since(start); len(s.queried) != tc.asked || (took-tc.took).Abs() > 150*time.Millisecond {
					t.Errorf("took %v and %d lookups, want %v and %d", took, len(s.queried), tc.took, tc.asked)
				}
			})
		})
	}
}

func TestPanicBesideAnAttemptReachesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer func() {
			if got := recover(); got != "bug" {
				t.Errorf("recovered %v", got)
			}
		}()
		s := &script{writes: steps{silent}, lookups: steps{answer(409, "processing")}}
		_, _ = s.client(t, payonce.Config{Declined: func(int, []byte) bool { panic("bug") }}).CreatePayment(t.Context(), order)
	})
}

func TestOldIntentIsLookedUpFirst(t *testing.T) {
	for name, tc := range map[string]struct {
		age     time.Duration
		lookups steps
		want    payonce.Outcome
		sent    int
		expired bool
	}{
		"young":             {age: 9*time.Minute - time.Second, want: payonce.Succeeded, sent: 1},
		"last tenth":        {age: 9 * time.Minute, expired: true},
		"lookup down":       {age: time.Hour, lookups: steps{respond(503, "")}, expired: true},
		"key not named":     {age: time.Hour, lookups: steps{respond(404, `{"code":"key_unknown"}`)}, expired: true},
		"never arrived":     {age: time.Hour, lookups: steps{reset, keyUnknown}, want: payonce.Succeeded, sent: 1},
		"charged":           {age: time.Hour, lookups: steps{respond(200, paidAnswer)}, want: payonce.Succeeded},
		"declined":          {age: time.Hour, lookups: steps{answer(402, "card_declined")}, want: payonce.Declined},
		"running all along": {age: time.Hour, lookups: steps{answer(409, "processing")}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				intent := payonce.NewIntent()
				time.Sleep(tc.age)
				s := &script{writes: steps{paid}, lookups: tc.lookups}
				payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), withIntent(order, intent))
				wantOutcome(t, tc.want, payment, err)
				s.wantSent(t, tc.sent)
				if errors.Is(err, payonce.ErrKeyExpired) != tc.expired {
					t.Errorf("the error is %v", err)
				} else if tc.expired {
					wantText(t, err, "Config.KeyRetention", "10m")
				}
			})
		})
	}
}

func TestIntentThatGrowsOldDuringACallIsNotResent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := &script{writes: steps{reset}}, time.Now()
		payment, err := s.client(t, payonce.Config{KeyRetention: 5 * time.Second}).CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Unknown, payment, err)
		if last := s.sent[len(s.sent)-1].at.Sub(start); !errors.Is(err, payonce.ErrKeyExpired) || last >= 4500*time.Millisecond {
			t.Errorf("last sent after %v: %v", last, err)
		}
	})
}

func TestIntentFromTheFutureIsNotSentBlindly(t *testing.T) {
	var intent payonce.Intent
	if err := intent.UnmarshalText([]byte("v1.9000000000000000000.k")); err != nil {
		t.Fatal(err)
	}
	s := &script{writes: steps{paid}}
	if _, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), withIntent(order, intent)); !errors.Is(err, payonce.ErrKeyExpired) {
		t.Error(err)
	}
	s.wantSent(t, 0)
}

func TestGetPayment(t *testing.T) {
	for name, tc := range map[string]struct {
		replies steps
		want    payonce.Outcome
	}{
		"paid":          {steps{reset, respond(503, ""), cutShort(200), paid}, payonce.Succeeded},
		"failed":        {steps{respond(200, paidWith("succeeded", "failed"))}, payonce.Declined},
		"pending":       {steps{respond(200, paidWith("succeeded", "pending"))}, payonce.Unknown},
		"another one":   {steps{respond(200, paidWith("pay_1", "pay_2"))}, payonce.Unknown},
		"missing":       {steps{stored(404, `{"code":"not_found"}`)}, payonce.Unknown},
		"unpaid API":    {steps{respond(402, "")}, payonce.Unknown},
		"ever throttle": {steps{respond(429, "")}, payonce.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				payment, err := (&script{lookups: tc.replies}).client(t, payonce.Config{}).GetPayment(t.Context(), " pay_1\n")
				wantOutcome(t, tc.want, payment, err)
			})
		})
	}
}

func TestKeysAndIDsStayTextInAPath(t *testing.T) {
	for text, want := range map[string]string{"a/b?c#d%2F": "a%2Fb%3Fc%23d%252F", "..": "%2E%2E", ".": "%2E", "../x": "..%2Fx"} {
		s := &script{}
		client := s.client(t, payonce.Config{})
		intent, err := payonce.IntentFromKey(text, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = client.GetPayment(t.Context(), text)
		_, _ = client.LookupRefund(t.Context(), intent)
		_, _ = client.ResolvePayment(t.Context(), intent)
		for i, want := range []string{"GET /api/v1/payments/" + want, "GET /api/v1/refunds/keys/" + want, "POST /api/v1/payments/keys/" + want + "/resolve"} {
			if got := s.queried[i].method + " " + s.queried[i].uri; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}
