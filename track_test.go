package payonce_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
)

func TestTheTwinOfAWriteInDoubtIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{writes: steps{respond(500, ""), paid}}
		client := s.through(t)
		got, err := post(t.Context(), client, acmeURL, "amount=1")
		first := checked(t, payonce.Unknown, got, err).Intent
		for i := range 10 {
			time.Sleep(time.Minute)
			got, err = post(t.Context(), client, acmeURL, "amount=1", "X-Cloud-Trace-Context", fmt.Sprint(i))
			if e := checked(t, payonce.Unknown, got, err); e.Intent != first || e.MayHaveExecuted {
				t.Fatalf("the twin got %#v", e)
			}
		}
		s.wantSent(t, 1)

		ctx, op := payonce.Track(t.Context(), first)
		if _, _ = post(ctx, client, acmeURL, "amount=1"); op.Err() != nil {
			t.Fatal(op.Err())
		}
		s.wantSent(t, 2)
		if _, err = post(t.Context(), client, acmeURL, "amount=1"); err != nil || s.sent[2].key == first.Key() {
			t.Errorf("once the first was settled, the next buyer sent %+v: %v", s.sent[2], err)
		}
	})
}

func TestADoubtIsForgottenWithItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{writes: steps{respond(500, ""), paid}}
		client := s.through(t)
		_, _ = post(t.Context(), client, acmeURL, "amount=1")
		_, other := post(t.Context(), client, acmeURL, "amount=2")
		time.Sleep(acme.KeyRetention + time.Second)
		if _, err := post(t.Context(), client, acmeURL, "amount=1"); err != nil || other != nil || s.sent[2].key == s.sent[0].key {
			t.Errorf("sent %+v: %v, %v", s.sent, other, err)
		}
	})
}

func TestTrackKeepsTheShopsOwnKey(t *testing.T) {
	s := &script{writes: steps{reset, reset, reset, respond(401, ""), paid}}
	client := s.through(t)
	for _, want := range []payonce.Outcome{payonce.Unknown, payonce.Unknown, payonce.Succeeded} { // three deliveries of a job
		ctx, op := payonce.Track(t.Context(), payonce.Intent{})
		_, _ = post(ctx, client, acmeURL, "amount=1", "Idempotency-Key", "order-1042")
		if op.Outcome() != want || op.Intent().Key() != "order-1042" {
			t.Errorf("the operation has the key %q, and ended as %v", op.Intent().Key(), op.Err())
		}
	}
	s.wantSent(t, 5)
}

func TestTrackSendsNothingWhenTwoKeysMayBeReliedOn(t *testing.T) {
	s := &script{writes: steps{paid}}
	ctx, op := payonce.Track(t.Context(), payonce.Intent{})
	stored := op.Intent()
	_, err := post(ctx, s.through(t), acmeURL, "amount=1", "Idempotency-Key", "order-1042")
	wantText(t, err, "a key of its own")
	if s.wantSent(t, 0); op.Intent() != stored || op.Outcome() != payonce.Unknown {
		t.Errorf("the operation ended as %v", op.Err())
	}
}

func stripeThrough(t *testing.T, s *script) *http.Client {
	return through(t, payonce.TransportConfig{Provider: payonce.Stripe, Base: s.transport(), Retry: quick})
}

func TestTrackReplacesOnlyAKeyThatTheSDKHasJustMade(t *testing.T) {
	for age, replaced := range map[time.Duration]bool{0: true, time.Minute: false} {
		s := &script{writes: steps{respond(401, "")}}
		ctx, op := payonce.Track(t.Context(), payonce.Intent{})
		key := fmt.Sprint(time.Now().Add(-age).UnixNano(), "_a-Z_09")
		_, _ = post(ctx, stripeThrough(t, s), acmeURL+"/v1/charges", "amount=1", "Idempotency-Key", key)
		if (s.sent[0].key != key) != replaced || (op.Outcome() == payonce.NotExecuted) != replaced {
			t.Errorf("a key made %v ago went out as %s: %v", age, s.sent[0].key, op.Err())
		}
	}
}

type sdkError struct{ body string }

func (e *sdkError) Error() string { return e.body }

func TestAChallengeUnderTheTransportIsPendingAndShowsNoSecret(t *testing.T) {
	const body = `{"error":{"type":"card_error","code":"authentication_required",` +
		`"payment_intent":{"id":"pi_1","status":"requires_payment_method","client_secret":"pi_1_secret_2"}}}`
	ctx, op := payonce.Track(t.Context(), payonce.NewIntent())
	got, err := post(ctx, stripeThrough(t, &script{writes: steps{respond(402, body)}}), acmeURL+"/v1/payment_intents", "confirm=true")
	if err != nil || got.body != body {
		t.Fatalf("the SDK got %v, %v", got, err)
	}
	err = op.Wrap(&sdkError{got.body})
	e := checked[page](t, payonce.Unknown, nil, err)
	if !errors.Is(err, payonce.ErrPending) || e.PaymentID != "pi_1" || payonce.ActionOf(err).ClientSecret != "pi_1_secret_2" {
		t.Errorf("got %#v", e)
	}
	if text := fmt.Sprintf("%v %+v %#v", err, err, e); strings.Contains(text, "_secret_") || !errors.As(err, new(*sdkError)) {
		t.Errorf("want the SDK's error inside, and no secret in %s", text)
	}
}

func TestOnlyTheTransportCanProveThatNothingButRefusalsCame(t *testing.T) {
	for name, tc := range map[string]struct {
		script *script
		method string
		want   bool
	}{
		"refused":         {&script{writes: steps{respond(429, ""), respond(401, "")}}, http.MethodPost, true},
		"after a reset":   {&script{writes: steps{reset, respond(401, "")}}, http.MethodPost, false},
		"pending":         {&script{writes: steps{respond(202, "")}}, http.MethodPost, false},
		"a read failed":   {&script{lookups: steps{reset}}, http.MethodGet, true},
		"no write at all": {&script{lookups: steps{paid}}, http.MethodGet, false},
	} {
		ctx, op := payonce.Track(t.Context(), payonce.NewIntent())
		_, _ = fetch(ctx, tc.script.through(t), tc.method, acmeURL, "")
		if backend.OnlyRefused(op.Err()) != tc.want || errors.Is(op.Err(), payonce.ErrUntracked) != (name == "no write at all") {
			t.Errorf("%s: got %#v", name, op.Err())
		}
	}
	if backend.OnlyRefused(&payonce.Error{Intent: payonce.NewIntent()}) {
		t.Error("an error that a user built was taken for proof")
	}
}

func TestAGatewaysDeclineAfterDoubtIsNoVerdictUnderTheDraft(t *testing.T) {
	gateway := respond(402, `{"message":"plan exceeded"}`)
	for want, replies := range map[payonce.Outcome]steps{payonce.Declined: {gateway}, payonce.Unknown: {reset, gateway}} {
		ctx, op := payonce.Track(t.Context(), payonce.NewIntent())
		cfg := payonce.TransportConfig{Provider: payonce.IETF, Base: (&script{writes: replies}).transport(), Retry: quick}
		if _, _ = post(ctx, through(t, cfg), acmeURL, "{}"); op.Outcome() != want {
			t.Errorf("got %v, want %v", op.Err(), want)
		}
	}
}

func TestAProxysPlainTextReachesTheError(t *testing.T) {
	s := &script{writes: steps{respond(502, "upstream connect error for "+apiKey+strings.Repeat(".", 5000))}}
	_, err := post(t.Context(), stripeThrough(t, s), acmeURL+"/v1/charges", "amount=1", "Authorization", "Bearer "+apiKey)
	if wantText(t, err, "upstream connect error"); len(err.Error()) > 1000 || strings.Contains(err.Error(), apiKey) {
		t.Errorf("want a bounded piece without the API key: %v", err)
	}
}

func TestTrackBindsToOneWrite(t *testing.T) {
	s := &script{writes: steps{respond(200, "token"), respond(402, ""), paid}, lookups: steps{paid}}
	client := s.through(t)
	ctx, op := payonce.Track(t.Context(), payonce.NewIntent())
	_, _ = fetch(ctx, client, http.MethodGet, acmeURL+"/customers", "")
	_, _ = post(ctx, client, acmeURL+"/token", "grant")
	if e := checked[page](t, payonce.Unknown, nil, op.Err()); !errors.Is(e, payonce.ErrUntracked) || !e.MayHaveExecuted {
		t.Errorf("before the write: %#v", e)
	}
	_, _ = post(ctx, client, acmeURL+"/charges", "card=1", "Idempotency-Key", "sdk-1")
	_, _ = post(ctx, client, acmeURL+"/charges", "card=2", "Idempotency-Key", "sdk-2")
	_, _ = post(ctx, client, acmeURL+"/refunds", "card=1", "Idempotency-Key", "sdk-1")
	for i, want := range []string{"", op.Intent().Key(), "sdk-2", "sdk-1"} {
		if s.sent[i].key != want {
			t.Errorf("write %d had key %q, want %q", i, s.sent[i].key, want)
		}
	}
	if err := op.Err(); op.Outcome() != payonce.Unknown || payonce.OutcomeOf(err) != payonce.Unknown || !errors.Is(err, payonce.ErrUntracked) {
		t.Errorf("after later writes, the write is %v and the error is %v", op.Outcome(), err)
	}
}

func TestSecondWriteIsRefusedWhileTheFirstIsUnknown(t *testing.T) {
	for first, sent := range map[int]int{202: 1, 500: 1, 200: 2} {
		s := &script{writes: steps{respond(first, ""), paid}}
		client := s.through(t)
		ctx, op := payonce.Track(t.Context(), payonce.Intent{})
		_, _ = post(ctx, client, acmeURL+"/customers", "name=Kim")
		got, err := post(ctx, client, acmeURL+"/charges", "amount=1")
		if len(s.sent) != sent || errors.Is(op.Err(), payonce.ErrUntracked) {
			t.Fatalf("after a %d, sent %+v: %v", first, s.sent, op.Err())
		}
		if sent == 1 {
			wantText(t, checked(t, payonce.Unknown, got, err), "track only the payment")
		} else if s.sent[1].key == s.sent[0].key || op.Err() != nil {
			t.Errorf("sent %+v: %v", s.sent, op.Err())
		}
	}
}

func TestOnlySuccessIsForGood(t *testing.T) {
	for first, want := range map[int]payonce.Outcome{200: payonce.Succeeded, 402: payonce.Unknown} {
		s := &script{writes: steps{respond(first, ""), reset}}
		client := s.through(t)
		ctx, op := payonce.Track(t.Context(), payonce.Intent{})
		for range 2 {
			_, _ = post(ctx, client, acmeURL+"/capture", "")
		}
		if s.wantSent(t, 4); op.Outcome() != want {
			t.Errorf("a %d and then resets ended as %v", first, op.Err())
		}
	}
}

func TestFailedTokenRequestIsNotUntracked(t *testing.T) {
	s := &script{writes: steps{respond(503, ""), paid, paid, reset}}
	client := s.through(t)
	ctx, op := payonce.Track(t.Context(), payonce.NewIntent())
	for i, step := range []struct {
		method, path string
		untracked    bool
	}{{"POST", "/token", false}, {"POST", "/token", true}, {"DELETE", "/hold", true}, {"POST", "/token", true}} {
		_, _ = fetch(ctx, client, step.method, acmeURL+step.path, "")
		if e := checked[page](t, payonce.Unknown, nil, op.Err()); errors.Is(e, payonce.ErrUntracked) != step.untracked || e.MayHaveExecuted != step.untracked {
			t.Errorf("after step %d: %v", i, op.Err())
		}
	}
}

func TestTrackGuardsTheIntent(t *testing.T) {
	old, _ := payonce.IntentFromKey("old", time.Now().Add(-55*time.Minute))
	long, _ := payonce.IntentFromKey(strings.Repeat("k", 41), time.Now())
	for intent, want := range map[payonce.Intent]string{old: "Provider.KeyRetention", long: "Provider.MaxKeyLength"} {
		s := &script{writes: steps{paid}}
		ctx, op := payonce.Track(t.Context(), intent)
		got, err := post(ctx, s.through(t), acmeURL, "amount=1")
		wantText(t, checked(t, payonce.Unknown, got, err), want)
		if s.wantSent(t, 0); errors.Is(op.Err(), payonce.ErrKeyExpired) != (intent == old) {
			t.Error(op.Err())
		}
	}
}

func TestRetriesFromAboveKeepTheKeyAndTheDoubt(t *testing.T) {
	for name, tc := range map[string]struct {
		track bool
		keys  [2]string // that the SDK sets on its two tries
	}{
		"own key": {keys: [2]string{"sdk", "sdk"}},
		"tracked": {track: true}, "tracked, new keys": {true, [2]string{"sdk-1", "sdk-2"}},
	} {
		for _, second := range []httpmock.Responder{respond(401, ""), respond(429, "")} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := &script{writes: steps{reset, second}}
					client := through(t, payonce.TransportConfig{Base: s.transport(), Retry: payonce.RetryPolicy{MaxAttempts: 1}})
					ctx, op := payonce.Track(t.Context(), payonce.Intent{})
					if !tc.track {
						ctx = t.Context()
					}
					for _, key := range []string{tc.keys[0], tc.keys[1], tc.keys[1]} {
						got, err := post(ctx, client, acmeURL, "amount=1", "Idempotency-Key", key)
						wantOutcome(t, payonce.Unknown, got, err)
						time.Sleep(119 * time.Second)
					}
					if s.wantSent(t, 3); !checked[page](t, payonce.Unknown, nil, op.Err()).MayHaveExecuted {
						t.Error("the first try is forgotten")
					}
				})
			})
		}
	}
}

func TestKeyChosenElsewhereIsNeverNotExecuted(t *testing.T) {
	client := through(t, payonce.TransportConfig{Base: roundTripFunc(noConnection), Retry: quick})
	for key, want := range map[string]payonce.Outcome{"": payonce.NotExecuted, "order-1042": payonce.Unknown} {
		got, err := post(t.Context(), client, acmeURL, "amount=1", "Idempotency-Key", key)
		if e := checked(t, want, got, err); e.MayHaveExecuted || e.Intent.Key() != cmp.Or(key, e.Intent.Key()) {
			t.Errorf("got %#v", e)
		}
	}
}
