package payonce_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/payonce/payonce"
)

func TestKeysAreUUIDv4WhateverOtherPackagesDo(t *testing.T) {
	uuid.SetRand(bytes.NewReader(make([]byte, 32))) // repeats, then fails
	defer uuid.SetRand(nil)
	v4 := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	seen := map[string]bool{}
	for range 1000 {
		key := payonce.NewIntent().Key()
		if seen[key] || !v4.MatchString(key) {
			t.Fatalf("got key %q", key)
		}
		seen[key] = true
	}
}

func TestIntentFormatVersion1(t *testing.T) {
	const text = "v1.1798903800123456789.order.1042/a"
	var intent payonce.Intent
	if err := intent.Scan(" " + text + "\r\n"); err != nil {
		t.Fatal(err)
	}
	made := time.Date(2027, 1, 2, 15, 30, 0, 123456789, time.UTC)
	if value, _ := intent.Value(); intent.Key() != "order.1042/a" || !intent.CreatedAt().Equal(made) || value != text {
		t.Errorf("got key %q, made %v, stored as %q", intent.Key(), intent.CreatedAt(), value)
	}
}

func TestIntentFormatVersion2(t *testing.T) {
	const text = "v2.1798903800123456789.refund.order%2F%EC%A3%BC+1%2E2.order.1042/a"
	var intent payonce.Intent
	if err := intent.Scan(text); err != nil {
		t.Fatal(err)
	}
	if intent.Key() != "order.1042/a" || intent.CreatedAt().UnixNano() != 1798903800123456789 || intent.String() != text {
		t.Errorf("got key %q, made %v, stored as %q", intent.Key(), intent.CreatedAt(), intent)
	}
}

// The file was written by the first release, with the key and the time of each intent beside its text.
func TestIntentsOfTheFirstReleaseStayReadable(t *testing.T) {
	data, err := os.ReadFile("testdata/intents-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored []struct {
		Intent  payonce.Intent
		Key     string
		Created time.Time
	}
	if err := json.Unmarshal(data, &stored); err != nil || len(stored) == 0 {
		t.Fatalf("read %d intents: %v", len(stored), err)
	}
	for _, s := range stored {
		text, _ := json.Marshal(s.Intent)
		if s.Intent.Key() != s.Key || !s.Intent.CreatedAt().Equal(s.Created) || !bytes.Contains(data, text) {
			t.Errorf("read %s, want the key %q made at %v", text, s.Key, s.Created)
		}
	}
}

func TestIntentSurvivesStorage(t *testing.T) {
	for _, intent := range []payonce.Intent{payonce.NewIntent(), {}} {
		fromJSON, fromColumn := payonce.NewIntent(), payonce.NewIntent()
		text, err1 := json.Marshal(intent)
		value, err2 := intent.Value()
		if err := errors.Join(err1, err2, json.Unmarshal(text, &fromJSON), fromColumn.Scan(value)); err != nil {
			t.Fatal(err)
		}
		if fromJSON != intent || fromColumn != intent {
			t.Errorf("%v came back as %v and %v", intent, fromJSON, fromColumn)
		}
	}
}

func TestBadIntents(t *testing.T) {
	for text, want := range map[string]string{
		"6f1c0f5e-7c0a-4a57-9d3b-0a5f4f3f8f11": "IntentFromKey",
		"v1.12.":                               "not an intent",
		"v1.12.a\r\nb":                         "not an intent",
		"v2.12.key":                            "not an intent",
		"v2.12.lend.pi_1.key":                  "not an intent",
		"v2.12.pay.%zz.key":                    "not an intent",
		"v3.12.key":                            `format "v3"`,
		"v1.12." + strings.Repeat("k", 3000):   "at most 2048",
	} {
		wantText(t, new(payonce.Intent).Scan([]byte(text)), want)
	}
	wantText(t, new(payonce.Intent).Scan(7), "text column")

	for key, want := range map[string]string{
		" ": "1 to 255", strings.Repeat("k", 256): "1 to 255", "a b": "visible ASCII", "a\r\nX: y": "visible ASCII", "주문": "visible ASCII", `"k"`: "quote",
	} {
		_, err := payonce.IntentFromKey(key, time.Now())
		wantText(t, err, want)
	}
	for _, firstUsed := range []time.Time{{}, time.Now().Add(time.Hour), time.Now().AddDate(500, 0, 0)} {
		_, err := payonce.IntentFromKey("k", firstUsed)
		wantText(t, err, "firstUsed")
	}
}

func FuzzIntent(f *testing.F) {
	for _, text := range []string{"v1.1.k", "k", " v1.-1.a.b ", "v1.1.a b", "v1.+1.\xff"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var parsed payonce.Intent
		_ = parsed.UnmarshalText([]byte(text))
		fromKey, _ := payonce.IntentFromKey(text, time.Now())
		for _, intent := range []payonce.Intent{parsed, fromKey} {
			var again payonce.Intent
			if err := again.Scan(intent.String()); err != nil || again != intent {
				t.Errorf("%q came back as %q: %v", intent, again, err)
			}
		}
	})
}

func TestOutcomeOfOtherErrors(t *testing.T) {
	intent := payonce.NewIntent()
	wrapped := fmt.Errorf("checkout: %w", &payonce.Error{Outcome: payonce.Declined, Intent: intent})
	if payonce.OutcomeOf(wrapped) != payonce.Declined || payonce.IntentOf(wrapped) != intent {
		t.Error("did not see through the wrapping")
	}
	for _, err := range []error{errors.New("foreign"), &payonce.Error{}, (*payonce.Error)(nil)} {
		if payonce.OutcomeOf(err) != payonce.Unknown || !payonce.IntentOf(err).IsZero() {
			t.Errorf("%#v is not Unknown", err)
		}
	}
}
