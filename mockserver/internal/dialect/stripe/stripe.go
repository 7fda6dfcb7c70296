// Package stripe is the mock's dialect for Stripe's v1 API: PaymentIntents, charges,
// refunds and their webhooks. It follows Stripe's published specification, and has
// not been compared with the live API.
package stripe

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	apiVersion   = "2026-03-25.dahlia" // of the objects in replies and events
	maxKeyLength = 255
)

type server struct {
	host     dialect.Host
	payments *dialect.Table[string, *payment] // by their own ids and their charges'
	refunds  *dialect.Table[string, *refund]

	intentList *history[*payment]
	refundList *history[*refund]
	indexes    map[indexKey]*index
}

// New returns a Stripe with no objects.
func New(host dialect.Host) dialect.Dialect {
	indexes := map[indexKey]*index{}
	host.OnForget(func() { clear(indexes) })
	return &server{
		host: host, payments: dialect.NewTable[string, *payment](host), refunds: dialect.NewTable[string, *refund](host),
		intentList: newHistory[*payment](host), refundList: newHistory[*refund](host), indexes: indexes,
	}
}

// A request is a call with its parameters.
type request struct {
	*dialect.Call
	*form
}

func (s *server) Route(c *dialect.Call) dialect.Route {
	r := request{c, parseForm(c)}
	route := s.route(r)
	route.APIKey = c.AnyAPIKey()
	if c.Method == http.MethodPost {
		route.Key = dialect.Key{Value: strings.TrimSpace(c.Header.Get("Idempotency-Key")), OnChange: dialect.RefuseAndFlag, Mark: markStored}
	}
	switch {
	case len(route.Key.Value) > maxKeyLength:
		route.Key.Value = ""
		route.Reject = invalid("", "", "An idempotency key can have at most 255 characters.").reply()
	case s.host.HasUpstream(): // which judges the parameters, and knows the objects
		if route.Kind == dialect.Step || strings.HasSuffix(c.URL.Path, "/capture") {
			route.Kind = dialect.Lookup
		}
	case r.problem != nil:
		route.Reject = r.problem.reply()
	}
	return route
}

func (s *server) route(r request) dialect.Route {
	parts := r.Segments()
	if len(parts) < 2 || len(parts) > 4 || parts[0] != "v1" {
		return dialect.Route{}
	}
	var id string
	if len(parts) > 2 && parts[2] != "search" {
		id, parts[2] = parts[2], "{id}"
	}
	read := func(run func() dialect.Reply) dialect.Route { return dialect.Route{Run: run} }

	switch r.Method + " " + strings.Join(parts[1:], "/") {
	case "POST payment_intents":
		return s.createIntent(r)
	case "POST payment_intents/{id}":
		return s.updateIntent(r, id)
	case "POST payment_intents/{id}/confirm":
		return s.confirmIntent(r, id)
	case "POST payment_intents/{id}/capture":
		return s.captureIntent(r, id)
	case "POST payment_intents/{id}/cancel":
		return s.cancelIntent(r, id)
	case "POST charges":
		return s.createCharge(r)
	case "POST refunds":
		return s.createRefund(r)
	case "GET payment_intents/{id}":
		return s.onIntent(r, id, dialect.Lookup, func(*payment) *apiError { return nil })
	case "GET payment_intents":
		return s.listIntents(r)
	case "GET payment_intents/search":
		return s.searchIntents(r)
	case "GET charges/{id}":
		return read(func() dialect.Reply { return s.getCharge(r, id) })
	case "GET refunds/{id}":
		return read(func() dialect.Reply { return s.getRefund(r, id) })
	case "GET refunds":
		return s.listRefunds(r)
	case "GET account":
		return read(func() dialect.Reply {
			return ok(accountObject{ID: "acct_" + digest(r.Account), Object: "account", Country: "US", ChargesEnabled: true})
		})
	}
	return dialect.Route{}
}

// markStored tells an SDK that a repeat would only get this reply again.
func markStored(h http.Header, replayed bool) {
	if h.Set("Stripe-Should-Retry", "false"); replayed {
		h.Set("Idempotent-Replayed", "true")
	}
}

func (*server) Refuse(_ *dialect.Call, status int, code, message string) dialect.Reply {
	e := &apiError{status: status, Type: "invalid_request_error", Message: message}
	switch {
	case code == dialect.Processing:
		e.Code = "idempotency_key_in_use"
	case code == dialect.KeyReused:
		e.Type, e.status = "idempotency_error", http.StatusBadRequest
	case code == dialect.RateLimited:
		e.Code = "rate_limit"
	case status >= http.StatusInternalServerError:
		e.Type = "api_error"
	}
	return e.reply()
}

func (*server) Sign(secret string, e dialect.Event, at time.Time) (http.Header, error) {
	if secret == "" {
		return nil, errors.New("a Stripe webhook needs a secret, such as whsec_test")
	}
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%d.%s", at.Unix(), e.Body)
	return http.Header{"Stripe-Signature": {fmt.Sprintf("t=%d,v1=%x", at.Unix(), mac.Sum(nil))}}, nil
}

// emit sends the account an event about an object as it is now.
func emit[Object any](s *server, account, eventType string, object func() Object) {
	s.host.Emit(account, func() dialect.Event {
		e := eventObject[Object]{
			ID: "evt_" + strconv.Itoa(s.host.NextID()), Object: "event", APIVersion: apiVersion,
			Created: s.host.Now().Unix(), Type: eventType,
		}
		e.Data.Object = object()
		return dialect.Event{ID: e.ID, Body: ok(e).Body}
	})
}

// A record is what every stored object has.
type record struct {
	id, account string
	number      int // rises with the time of creation
	created     int64
	metadata    map[string]string
}

func (s *server) newRecord(prefix, account string, metadata map[string]string) record {
	number := s.host.NextID()
	return record{id: prefix + strconv.Itoa(number), account: account, number: number, created: s.host.Now().Unix(), metadata: metadata}
}

func (r *record) base() *record { return r }

func referenceIn(metadata map[string]string) string {
	return cmp.Or(metadata["reference"], metadata["order_id"])
}

// digest makes an id that does not give its text away.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

// isoAmount converts an amount of Stripe's to ISO 4217 minor units.
func isoAmount(amount int64, currency string) int64 {
	switch currency {
	case "isk", "ugx":
		return amount / 100
	case "mga":
		return amount * 100
	}
	return amount
}
