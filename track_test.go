package payonce_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
