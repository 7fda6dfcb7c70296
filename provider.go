package payonce

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Provider describes another API's idempotency contract to [NewTransport].
// To write one, copy [IETF] and change what differs.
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
}

func (p Provider) check() error {
	switch {
	case p.KeyHeader == "" && p.Read == nil:
		return errors.New("Provider is required, since resending to a server that ignores keys charges twice")
	case p.KeyHeader == "" || !isVisibleASCII(p.KeyHeader) || strings.ContainsAny(p.KeyHeader, `"(),/:;<=>?@[\]{}`):
		return fmt.Errorf("Provider.KeyHeader must be a header's name, not %q", p.KeyHeader)
	case p.KeyRetention < minSetting:
		return fmt.Errorf("Provider.KeyRetention must be at least 1ms, not %v", p.KeyRetention)
	case p.Deduplicates == nil:
		return errors.New("Provider.Deduplicates is required")
	case p.Read == nil:
		return errors.New("Provider.Read is required")
	case p.checkKey(NewIntent().key) != nil:
		return errors.New("Provider.MinKeyLength and MaxKeyLength must allow the 36 characters of a UUID")
	}
	return nil
}

func (p Provider) checkKey(key string) error {
	if len(key) < p.MinKeyLength {
		return fmt.Errorf("the key has %d characters, and Provider.MinKeyLength is %d", len(key), p.MinKeyLength)
	}
	if p.MaxKeyLength > 0 && len(key) > p.MaxKeyLength {
		return fmt.Errorf("the key has %d characters, and Provider.MaxKeyLength is %d", len(key), p.MaxKeyLength)
	}
	return nil
}

func (p Provider) headerValue(key string) string {
	if p.QuoteKey {
		return strconv.Quote(key) // for printable ASCII, the same as a structured field's string
	}
	return key
}

// keyOf undoes headerValue.
func (p Provider) keyOf(value string) string {
	if key, err := strconv.Unquote(value); p.QuoteKey && err == nil && value[0] == '"' && key != "" {
		return key
	}
	return value
}

// providerDialect reads the replies to one request through the transport.
type providerDialect struct {
	provider *Provider
	req      *http.Request
	write    bool
}

func (d *providerDialect) read(r *reply) {
	switch {
	case r.err != nil && (r.is2xx() || !d.write):
		r.meaning = MeansRetry
	case d.write:
		r.resp.Request = d.req
		r.meaning = d.provider.Read(r.resp, r.body)
		if r.err != nil && r.meaning != MeansBusy && r.meaning != MeansDoubt {
			r.meaning = MeansRetry // the caller's SDK needs the whole reply
		}
	case r.status() < 300:
		r.meaning = MeansSucceeded
	default:
		readFailure(r)
	}
	if !r.is2xx() {
		r.code = providerCode(r.body)
	}
}

// providerCode finds the most exact code in an error body. The message is left
// out: it may quote a payment method, which the transport cannot recognise.
func providerCode(body []byte) string {
	var e struct {
		Code, Name, Type string
		Error            struct{ Code, Type string }
		Details          [1]struct{ Issue string }
	}
	decodeFields(body, &e)
	return cmp.Or(e.Code, e.Error.Code, e.Details[0].Issue, e.Name, e.Type, e.Error.Type)
}

func (d *providerDialect) secrets() []string { return credentials(d.req) }

func credentials(req *http.Request) []string {
	header := req.Header.Get("Authorization")
	user, password, _ := req.BasicAuth()
	return []string{header[strings.LastIndex(header, " ")+1:], user, password}
}
