package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
)

// Profile is all that stands behind one of payonce's Provider values: the rules
// for a transport under the provider's SDK, and the driver for a client.
type Profile struct {
	// Name is in lower case. The journal stores it.
	Name    string
	BaseURL string
	// New is nil for a profile that serves only the transport. Its error names what is wrong with the API key.
	New func(API) (Driver, error)

	// These are as in payonce.Provider.
	KeyHeader                                string
	QuoteKey                                 bool
	MinKeyLength, MaxKeyLength               int
	KeyRetention, AttemptTimeout, MaxElapsed time.Duration
	Deduplicates                             func(*http.Request) bool
	Read                                     func(resp *http.Response, body []byte) engine.Meaning

	// Describe, if set, gives the State, PaymentID and Action of the payment in a
	// reply that Read found pending or declined. The state is Unsure if it shows none.
	Describe func(body []byte) Result
	// KeyTime, if set, returns when the provider's SDK made a key, or the zero time for a key that it did not make.
	KeyTime func(key string) time.Time
}

// CheckKey returns why the provider would refuse a key.
func (p *Profile) CheckKey(key string) error {
	if len(key) < p.MinKeyLength {
		return fmt.Errorf("the key has %d characters, and Provider.MinKeyLength is %d", len(key), p.MinKeyLength)
	}
	if p.MaxKeyLength > 0 && len(key) > p.MaxKeyLength {
		return fmt.Errorf("the key has %d characters, and Provider.MaxKeyLength is %d", len(key), p.MaxKeyLength)
	}
	return nil
}

type mayHaveRunKey struct{}

// WithMayHaveRun marks ctx as that of a write of which an earlier request may have run.
func WithMayHaveRun(ctx context.Context) context.Context {
	return context.WithValue(ctx, mayHaveRunKey{}, true)
}

// MayHaveRun reports whether ctx comes from [WithMayHaveRun].
func MayHaveRun(ctx context.Context) bool { return ctx.Value(mayHaveRunKey{}) != nil }

// tokenRoute matches the requests for an access token.
var tokenRoute = regexp.MustCompile(`/oauth2?/|/(access[-_])?token$|/token/refresh$|/login/api-secret$`)

// IsTokenRequest reports whether req asks for an access token. SDKs do that
// under the payment's context, and it must not take the payment's key.
func IsTokenRequest(req *http.Request) bool { return tokenRoute.MatchString(Route(req)) }

// Route returns req's path in lower case. It stays escaped, so that a slash in an id stays inside its segment.
func Route(req *http.Request) string {
	return strings.ToLower(path.Clean("/" + strings.TrimPrefix(req.URL.EscapedPath(), "/")))
}

// WritesTo builds a Profile.Deduplicates. It matches pattern anywhere in the route, since a gateway may add a prefix.
func WritesTo(pattern string, methods ...string) func(*http.Request) bool {
	routes := regexp.MustCompile(pattern)
	return func(req *http.Request) bool {
		route := Route(req)
		return slices.Contains(methods, req.Method) && routes.MatchString(route) && !tokenRoute.MatchString(route)
	}
}

// ReadWith builds a Profile.Read. success reads a 2xx from one of the routes
// that move money, and failure reads any whole reply that is not a 2xx.
func ReadWith(moves *regexp.Regexp, success, failure func(*http.Response, []byte) engine.Meaning) func(*http.Response, []byte) engine.Meaning {
	return func(resp *http.Response, body []byte) engine.Meaning {
		switch status := resp.StatusCode; {
		case status/100 == 4 && status != http.StatusTooManyRequests && body == nil:
			return engine.Retry // the part that was lost may have said "already paid"
		case status/100 != 2:
			return failure(resp, body)
		case moves.MatchString(Route(resp.Request)):
			return success(resp, body)
		case len(body) == 0 || json.Valid(body):
			return engine.Pending
		}
		return engine.Retry
	}
}

// StateMeaning reads a provider's word for the state of a payment. A reply
// without one is not the provider's, and a word never seen before is no verdict.
func StateMeaning(state string, moved, declined []string) engine.Meaning {
	switch {
	case state == "":
		return engine.Retry
	case slices.Contains(moved, state):
		return engine.Succeeded
	case slices.Contains(declined, state):
		return engine.Declined
	}
	return engine.Pending
}

// DecodeFields fills what it can and leaves the rest zero. No reader may draw a verdict from a zero field.
func DecodeFields[T any](body []byte, fields *T) { _ = json.Unmarshal(body, fields) }

// DecodeRequest is DecodeFields for the request that resp answers.
func DecodeRequest[T any](resp *http.Response, fields *T) {
	if resp.Request.GetBody == nil {
		return
	}
	if body, err := resp.Request.GetBody(); err == nil {
		defer body.Close()
		_ = json.NewDecoder(body).Decode(fields)
	}
}
