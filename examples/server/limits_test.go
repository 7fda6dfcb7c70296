//go:build linux

package main

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
)

func TestAcceptsWhateverTheSDKSends(t *testing.T) {
	s := openShop(t, startGateway(t).url, time.Minute)
	p := params(1, "pm_card")
	p.Metadata = map[string]string{}
	for i := range 500 {
		p.Metadata[fmt.Sprintf("%03d", i)] = ""
	}
	p.Metadata["000"] = strings.Repeat("<", 32<<10-3*500) // six bytes each in JSON
	for _, key := range []string{"/", "//", ".", "..", "%2F", "a/resolve"} {
		p.Intent, _ = payonce.IntentFromKey(key, time.Now())
		first := s.pay(p)
		if again := s.pay(p); !again.Replayed || !maps.Equal(again.Metadata, p.Metadata) {
			t.Errorf("key %q: the repeat is not a whole replay", key)
		}
		found, lookupErr := s.alice.LookupPayment(t.Context(), p.Intent)
		resolved, resolveErr := s.alice.ResolvePayment(t.Context(), p.Intent)
		if lookupErr != nil || resolveErr != nil || found.ID != first.ID || resolved.ID != first.ID {
			t.Errorf("key %q: lookup and resolve did not find the payment: %v, %v", key, lookupErr, resolveErr)
		}
	}
}
