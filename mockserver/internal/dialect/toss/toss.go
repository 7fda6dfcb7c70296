// Package toss is the mock's Toss Payments: version 2022-11-16 of its core API.
//
// Where Toss does not say what it does, a comment marked "Unconfirmed" gives the
// reading chosen, which is the one hardest on a client.
package toss

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const (
	keyRetention = 15 * 24 * time.Hour
	maxKeyLength = 300
)

type api struct {
	host     dialect.Host
	payments *dialect.Table[string, *payment]  // by paymentKey
	orders   *dialect.Table[orderID, *payment] // the one that was paid, or else the latest tried
	cancels  *dialect.Table[string, *cancel]   // by transactionKey
}

type orderID struct{ account, id string }

// New returns a Toss Payments with no payments.
func New(h dialect.Host) dialect.Dialect {
	return &api{
		host:     h,
		payments: dialect.NewTable[string, *payment](h),
		orders:   dialect.NewTable[orderID, *payment](h),
		cancels:  dialect.NewTable[string, *cancel](h),
	}
}

func (a *api) Route(c *dialect.Call) dialect.Route {
	secret, _ := c.BasicAuth()
	var route dialect.Route
	var id string
	var needsAPISecret bool
	switch target := wire.TargetOf(c); {
	case target.Is("POST /v1/payments/confirm", &id):
		route = a.confirmRoute(c)
	case target.Is("POST /v1/billing/*", &id):
		route, needsAPISecret = a.billingRoute(c, wire.Method(id)), true
	case target.Is("POST /v1/payments/*/cancel", &id):
		route = a.cancelRoute(c, id)
	case target.Is("GET /v1/payments/orders/*", &id):
		route.Run = func() dialect.Reply { return a.show(a.orders.Get(orderID{c.Account, id})) }
		needsAPISecret = true
	case target.Is("GET /v1/payments/*", &id):
		route.Run = func() dialect.Reply { return a.show(a.find(c, id)) }
	}
	route.APIKey = secret

	// A key belongs to one secret, so rotating the secret frees every key.
	if key := c.Header.Get("Idempotency-Key"); key != "" && route.Kind != dialect.Lookup {
		route.Key.Value, route.Key.Scope, route.Key.Retention = key, secret+" "+c.URL.Path, keyRetention
		if err := wire.Length("Idempotency-Key", key, 1, maxKeyLength); err != nil {
			route.Reject = refusal(http.StatusBadRequest, "INVALID_IDEMPOTENCY_KEY", err.Error())
		}
	}
	// Unconfirmed: the code. It is a 404 that does not mean "no such payment".
	if needsAPISecret && strings.Contains(secret, "_gsk_") {
		route.Reject = refusal(http.StatusNotFound, "NOT_FOUND_MERCHANT", "a widget's secret key cannot be used here")
	}
	return route
}

// find returns the caller's payment with this key, or nil.
func (a *api) find(c *dialect.Call, paymentKey string) *payment {
	if p := a.payments.Get(paymentKey); p != nil && p.Account == c.Account {
		return p
	}
	return nil
}

func (a *api) show(p *payment) dialect.Reply {
	if p == nil {
		return refusal(http.StatusNotFound, "NOT_FOUND_PAYMENT", "there is no such payment")
	}
	return dialect.JSON(http.StatusOK, "", p.body(a.host.Now()))
}

var serverCodes = map[string]string{
	dialect.Unauthorized:   "UNAUTHORIZED_KEY",
	dialect.NotFound:       "NOT_FOUND",
	dialect.Processing:     "IDEMPOTENT_REQUEST_PROCESSING",
	dialect.RateLimited:    "TOO_MANY_REQUESTS",
	dialect.OutcomeUnknown: "FAILED_INTERNAL_SYSTEM_PROCESSING",
	dialect.NotExecuted:    "COMMON_ERROR",
}

// Refuse stores a 500 under its key. Unconfirmed: only 4xx are known to be replayed.
func (*api) Refuse(_ *dialect.Call, status int, code, message string) dialect.Reply {
	return dialect.JSON(status, code, failure{Code: serverCodes[code], Message: message})
}

func refusal(status int, tossCode, message string) dialect.Reply {
	logged := dialect.InvalidRequest
	if status == http.StatusNotFound {
		logged = dialect.NotFound
	}
	return dialect.JSON(status, logged, failure{Code: tossCode, Message: message})
}

func invalid(err error) dialect.Reply {
	return refusal(http.StatusBadRequest, "INVALID_REQUEST", err.Error())
}

func (a *api) Act(act dialect.Act) (string, error) {
	if act.Verb == dialect.BuyerApproves {
		return a.authenticate(act)
	}
	p, c := a.payments.Get(act.ID), a.cancels.Get(act.ID)
	switch {
	case c != nil && (act.Verb == dialect.BankSettles || act.Verb == dialect.BankFails):
		return "", a.endRefund(c, act.Verb == dialect.BankSettles)
	case p == nil:
		return "", dialect.ErrNoSuchObject
	case act.Verb == dialect.BuyerPays:
		return "", a.deposit(p)
	case act.Verb == dialect.BankFails:
		return "", a.takeBackDeposit(p)
	}
	return "", fmt.Errorf("the payment is %s, and waits for no challenge or debit", p.status)
}

// Sign signs nothing, whatever the secret: Toss does not sign payment events.
func (*api) Sign(_ string, e dialect.Event, at time.Time) (http.Header, error) {
	h := http.Header{}
	h.Set("Tosspayments-Webhook-Transmission-Id", e.ID)
	h.Set("Tosspayments-Webhook-Transmission-Time", timestamp(at))
	return h, nil
}

// announce sends the webhooks for a payment's new status.
func (a *api) announce(p *payment) {
	if p.billed && len(p.cancels) == 0 {
		return // a billing charge has none
	}
	emit(a, p.Account, func(createdAt string) event[paymentBody] {
		return event[paymentBody]{"PAYMENT_STATUS_CHANGED", createdAt, p.body(a.host.Now())}
	})
	if !p.due.IsZero() {
		emit(a, p.Account, func(createdAt string) depositEvent {
			return depositEvent{createdAt, p.secret(), p.status, p.lastTransaction, p.Reference}
		})
	}
}

func emit[Body any](a *api, account string, body func(createdAt string) Body) {
	a.host.Emit(account, func() dialect.Event {
		createdAt := a.host.Now().In(korea).Format("2006-01-02T15:04:05.000000")
		return dialect.Event{ID: a.newID("whtrans_"), Body: dialect.JSON(0, "", body(createdAt)).Body}
	})
}

func (a *api) newID(prefix string) string { return fmt.Sprintf("%s%012d", prefix, a.host.NextID()) }

func checkOrderID(id string) error {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	if strings.Trim(id, allowed) != "" {
		return errors.New("orderId may hold only letters, digits, - and _")
	}
	return wire.Length("orderId", id, 6, 64)
}
