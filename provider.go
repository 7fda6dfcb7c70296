package payonce

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/internal/provider/ietf"
	"github.com/payonce/payonce/internal/provider/paypal"
	"github.com/payonce/payonce/internal/provider/portone"
	"github.com/payonce/payonce/internal/provider/stripe"
	"github.com/payonce/payonce/internal/provider/toss"
)

// maxProviderReply leaves room for a page of a provider's list.
const maxProviderReply = 8 << 20

// The providers follow each company's published documentation, and none has been
// run against a live API. The first four serve both [Config] and
// [TransportConfig]. To change a setting, copy the value.
//
// Under the transport they report Succeeded only when the reply shows that money
// moved. Any other finished write, such as a new customer or a hold on a card,
// reaches the caller untouched and stays Unknown.
var (
	// Stripe is Stripe's API. The transport protects every POST to it.
	Stripe = newProvider(&stripe.Profile)

	// PayPal is PayPal's REST API. The transport protects the calls of Orders v2,
	// Payments v2 and Payouts that take a PayPal-Request-Id. An order's reply
	// shows its captures only with "Prefer: return=representation".
	PayPal = newProvider(&paypal.Profile)

	// Toss is version 1 of the Toss Payments API. The transport protects every
	// POST to it, but not across a change of secret key, by which Toss scopes its keys.
	Toss = newProvider(&toss.Profile)

	// PortOne is version 2 of PortOne's API. The transport protects every write to
	// it, but cannot tell a decline from a gateway's failure, as a [Client] can.
	PortOne = newProvider(&portone.Profile)

	// IETF is for the transport only. It protects every POST and PATCH to a server
	// that follows the IETF's Idempotency-Key draft. The draft leaves retention to
	// the server and says nothing of payments: set KeyRetention, and replace Read
	// if the server reports a payment's state other than in a top-level "status".
	IETF = newProvider(&ietf.Profile)
)

// Provider is a payments API and its idempotency contract. To describe another
// one to [NewTransport], copy [IETF] and change what differs. A [Client] reads
// only KeyRetention and the timeouts.
type Provider struct {
	// KeyHeader is the header that carries the key.
	KeyHeader string
	// QuoteKey puts the key in double quotes, as the IETF draft does.
	QuoteKey bool
	// MinKeyLength and MaxKeyLength bound the key of a tracked intent. Zero is no bound.
	MinKeyLength, MaxKeyLength int
	// KeyRetention is how long the provider is sure to keep a key.
	KeyRetention time.Duration
	// AttemptTimeout and MaxElapsed, if set, replace the defaults of [RetryPolicy].
	AttemptTimeout, MaxElapsed time.Duration
	// Deduplicates reports whether the provider honours the key on this write.
	// Any other write is sent once. It must not read the request's body.
	Deduplicates func(*http.Request) bool
	// Read says what a reply to such a write means. body is the whole body, or
	// nil if it was lost; a 2xx that lost its body is resent without asking.
	// resp.Request is the request, whose GetBody gives its body. resp.Body must not be read.
	Read func(resp *http.Response, body []byte) Meaning

	profile *provider.Profile // nil unless this is, or was copied from, one of ours
}

func newProvider(p *provider.Profile) Provider {
	return Provider{
		KeyHeader: p.KeyHeader, QuoteKey: p.QuoteKey, MinKeyLength: p.MinKeyLength, MaxKeyLength: p.MaxKeyLength,
		KeyRetention: p.KeyRetention, AttemptTimeout: p.AttemptTimeout, MaxElapsed: p.MaxElapsed,
		Deduplicates: p.Deduplicates, profile: p,
		Read: func(resp *http.Response, body []byte) Meaning {
			if m := p.Read(resp, body); m <= engine.NotExecuted {
				return Meaning(m)
			}
			return MeansDoubt // the further meanings call for a lookup, which a transport lacks
		},
	}
}

func (p Provider) isZero() bool { return p.KeyHeader == "" && p.Read == nil }

// rules returns what p's fields do not say.
func (p Provider) rules() *provider.Profile {
	if p.profile == nil {
		return new(provider.Profile)
	}
	return p.profile
}

func (p Provider) check() error {
	switch {
	case p.isZero():
		return errors.New("Provider is required, since resending to a server that ignores keys charges twice")
	case p.KeyHeader == "" || !isVisibleASCII(p.KeyHeader) || strings.ContainsAny(p.KeyHeader, `"(),/:;<=>?@[\]{}`):
		return fmt.Errorf("Provider.KeyHeader must be a header's name, not %q", p.KeyHeader)
	case p.KeyRetention < minSetting:
		return fmt.Errorf("Provider.KeyRetention must be at least 1ms, not %v", p.KeyRetention)
	case p.Deduplicates == nil:
		return errors.New("Provider.Deduplicates is required")
	case p.Read == nil:
		return errors.New("Provider.Read is required")
	case p.forTransport().CheckKey(NewIntent().Key()) != nil:
		return errors.New("Provider.MinKeyLength and MaxKeyLength must allow the 36 characters of a UUID")
	}
	return nil
}

// forTransport returns p's rules, with its fields as the user left them.
func (p Provider) forTransport() *provider.Profile {
	rules := *p.rules()
	rules.KeyHeader, rules.QuoteKey, rules.MinKeyLength, rules.MaxKeyLength = p.KeyHeader, p.QuoteKey, p.MinKeyLength, p.MaxKeyLength
	rules.KeyRetention, rules.Deduplicates = p.KeyRetention, p.Deduplicates
	rules.Read = func(resp *http.Response, body []byte) engine.Meaning { return engine.Meaning(p.Read(resp, body)) }
	return &rules
}
