// Package portone is the mock's PortOne V2: billing-key payments and their cancels.
//
// Where PortOne does not say what it does, a comment marked "Unconfirmed" gives the
// reading chosen, which is the one hardest on a client.
package portone

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const keyRetention = 3 * time.Hour

type api struct {
	host     dialect.Host
	payments *dialect.Table[paymentID, *payment]
	// An act names no account, so it finds the latest payment with its id.
	latest        *dialect.Table[string, *payment]
	cancellations *dialect.Table[string, *cancellation]
}

type paymentID struct{ account, id string }

// New returns a PortOne with no payments.
func New(h dialect.Host) dialect.Dialect {
	return &api{
		host:          h,
		payments:      dialect.NewTable[paymentID, *payment](h),
		latest:        dialect.NewTable[string, *payment](h),
		cancellations: dialect.NewTable[string, *cancellation](h),
	}
}

func (a *api) Route(c *dialect.Call) dialect.Route {
	var route dialect.Route
	var id string
	switch target := wire.TargetOf(c); {
	case target.Is("POST /payments/*/billing-key", &id):
		route = a.payRoute(c, id)
	case target.Is("POST /payments/*/cancel", &id):
		route = a.cancelRoute(c, id)
	case target.Is("GET /billing-keys/*", &id):
		route.Run = func() dialect.Reply { return dialect.JSON(http.StatusOK, "", billingKeyOf(id)) }
	case target.Is("GET /payments/*", &id):
		route.Run = a.with(c, id, func(p *payment) dialect.Reply { return dialect.JSON(http.StatusOK, "", p.body()) })
	case target.Is("GET /payments/*/transactions", &id):
		route.Run = a.with(c, id, func(p *payment) dialect.Reply { return dialect.JSON(http.StatusOK, "", p.transactions()) })
	}
	route.APIKey = c.Credentials("PortOne")

	// PortOne's reference has shown the key both bare and quoted.
	// Unconfirmed: a key is for one path, and its body is not compared.
	if header := c.Header.Get("Idempotency-Key"); header != "" && route.Kind != dialect.Lookup {
		key := strings.TrimSuffix(strings.TrimPrefix(header, `"`), `"`)
		route.Key.Value, route.Key.Scope, route.Key.Retention = key, c.URL.Path, keyRetention
		if err := wire.Length("Idempotency-Key", key, 16, 256); err != nil {
			route.Reject = invalid(err)
		}
	}
	return route
}

// with returns the work of a route that needs one of the caller's payments.
func (a *api) with(c *dialect.Call, id string, work func(*payment) dialect.Reply) func() dialect.Reply {
	return func() dialect.Reply {
		p := a.payments.Get(paymentID{c.Account, id})
		if p == nil {
			return dialect.JSON(http.StatusNotFound, dialect.NotFound, errorBody{Type: "PAYMENT_NOT_FOUND", Message: "there is no such payment"})
		}
		return work(p)
	}
}

var serverTypes = map[string]string{
	dialect.Unauthorized:   "UNAUTHORIZED",
	dialect.NotFound:       "NOT_FOUND",
	dialect.Processing:     "IDEMPOTENCY_OUTSTANDING_REQUEST",
	dialect.RateLimited:    "TOO_MANY_REQUESTS",
	dialect.OutcomeUnknown: "INTERNAL",
	dialect.NotExecuted:    "SERVICE_UNAVAILABLE",
}

// Refuse reports a failure in the middle of a write as the gateway's.
func (*api) Refuse(c *dialect.Call, status int, code, message string) dialect.Reply {
	if code == dialect.OutcomeUnknown && c.Method == http.MethodPost {
		return gatewayReply(code, gatewayTimeout)
	}
	return dialect.JSON(status, code, errorBody{Type: serverTypes[code], Message: message})
}

var gatewayTimeout = failure{Reason: "the gateway did not answer", Code: "9999", Message: "응답 시간 초과"}

// gatewayReply is the one reply that a decline and a gateway's failure share.
// Unconfirmed: it is stored under its key, like any other.
func gatewayReply(logged string, f failure) dialect.Reply {
	return dialect.JSON(http.StatusBadGateway, logged, errorBody{"PG_PROVIDER", f.Reason, f.Code, f.Message})
}

func refusal(status int, errorType, message string) dialect.Reply {
	return dialect.JSON(status, dialect.InvalidRequest, errorBody{Type: errorType, Message: message})
}

func invalid(err error) dialect.Reply {
	return refusal(http.StatusBadRequest, "INVALID_REQUEST", err.Error())
}

func (a *api) Act(act dialect.Act) (string, error) {
	if act.Verb != dialect.BankSettles && act.Verb != dialect.BankFails {
		return "", errors.New("a buyer has no part in a PortOne billing-key payment")
	}
	if c := a.cancellations.Get(act.ID); c != nil {
		return "", a.endCancellation(c, act.Verb == dialect.BankSettles)
	}
	if p := a.latest.Get(act.ID); p != nil {
		return "", a.endPayment(p, act.Verb == dialect.BankSettles)
	}
	return "", dialect.ErrNoSuchObject
}

// Sign follows Standard Webhooks.
func (*api) Sign(secret string, e dialect.Event, at time.Time) (http.Header, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return nil, errors.New(`a PortOne webhook secret is Base64 after an optional "whsec_", such as whsec_c2VjcmV0`)
	}
	sent := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", e.ID, sent, e.Body)
	return http.Header{
		"Webhook-Id":        {e.ID},
		"Webhook-Timestamp": {sent},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}, nil
}

// announce sends the webhook "Transaction."+what.
func (a *api) announce(what string, p *payment, cancellationID string) {
	a.host.Emit(p.account, func() dialect.Event {
		body := event{Type: "Transaction." + what, Timestamp: a.host.Now().UTC(), Data: eventData{
			PaymentID: p.id, StoreID: accountID("store", p.account), TransactionID: p.last().id, CancellationID: cancellationID,
		}}
		return dialect.Event{ID: a.newID(), Body: dialect.JSON(0, "", body).Body}
	})
}

// newID returns an id in the form of a UUID.
func (a *api) newID() string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", a.host.NextID()) }
