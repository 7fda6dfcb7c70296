// Package paypal is the mock's PayPal: OAuth tokens, Orders v2 and Payments v2.
//
// Where PayPal does not say what it does, a comment marked "Unconfirmed" gives the
// reading chosen, which is the one hardest on a client.
package paypal

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const (
	tokenPath     = "/v1/oauth2/token"
	tokenLifetime = 9 * time.Hour

	orderKeyRetention   = 6 * time.Hour
	paymentKeyRetention = 45 * 24 * time.Hour
	maxKeyLength        = 108
)

type api struct {
	host           dialect.Host
	tokens         *dialect.Table[string, token]
	orders         *dialect.Table[string, *order]
	authorizations *dialect.Table[string, *authorization]
	captures       *dialect.Table[string, *capture]
	refunds        *dialect.Table[string, *refund]
}

type token struct {
	apiKey  string // "clientID:secret"
	expires time.Time
}

// New returns a PayPal with no orders.
func New(h dialect.Host) dialect.Dialect {
	return &api{
		host:           h,
		tokens:         dialect.NewTable[string, token](h),
		orders:         dialect.NewTable[string, *order](h),
		authorizations: dialect.NewTable[string, *authorization](h),
		captures:       dialect.NewTable[string, *capture](h),
		refunds:        dialect.NewTable[string, *refund](h),
	}
}

func (a *api) Route(c *dialect.Call) dialect.Route {
	var route dialect.Route
	var id string
	var retention time.Duration // zero where a key is ignored
	switch target := wire.TargetOf(c); {
	case target.Is("POST "+tokenPath, &id):
		return a.tokenRoute(c)
	case target.Is("POST /v1/notifications/verify-webhook-signature", &id):
		route.Run = func() dialect.Reply { return verifySignature(c.Body) }

	case target.Is("POST /v2/checkout/orders", &id):
		route, retention = a.createRoute(c), orderKeyRetention
	case target.Is("POST /v2/checkout/orders/*/capture", &id):
		route, retention = a.completeRoute(c, id, intentCapture), orderKeyRetention
	case target.Is("POST /v2/checkout/orders/*/authorize", &id):
		route, retention = a.completeRoute(c, id, intentAuthorize), orderKeyRetention
	case target.Is("POST /v2/payments/authorizations/*/capture", &id):
		route, retention = a.captureRoute(c, id), paymentKeyRetention
	case target.Is("POST /v2/payments/authorizations/*/void", &id):
		route = a.voidRoute(c, id)
	case target.Is("POST /v2/payments/captures/*/refund", &id):
		route, retention = a.refundRoute(c, id), paymentKeyRetention

	case target.Is("GET /v2/checkout/orders/*", &id):
		route.Run = with(c, a.orders, id, read)
	case target.Is("GET /v2/payments/authorizations/*", &id):
		route.Run = with(c, a.authorizations, id, read)
	case target.Is("GET /v2/payments/captures/*", &id):
		route.Run = with(c, a.captures, id, read)
	case target.Is("GET /v2/payments/refunds/*", &id):
		route.Run = with(c, a.refunds, id, read)
	}
	if t := a.tokens.Get(c.Credentials("Bearer")); a.host.Now().Before(t.expires) {
		route.APIKey = t.apiKey
	} else if a.host.HasUpstream() {
		route.APIKey = "upstream" // it gives out the tokens, and alone knows whose they are
	}

	// Unconfirmed: a key is for one path, and its body is not compared.
	if key := c.Header.Get("PayPal-Request-Id"); key != "" && retention != 0 {
		route.Key = dialect.Key{Value: key, Scope: c.URL.Path, Retention: retention, OnChange: dialect.ReplayAndFlag}
		if err := wire.Length("PayPal-Request-Id", key, 1, maxKeyLength); err != nil {
			route.Reject = invalid("INVALID_STRING_LENGTH", err)
		}
	}
	return route
}

func (a *api) tokenRoute(c *dialect.Call) dialect.Route {
	clientID, secret := c.BasicAuth()
	if clientID == "" || secret == "" {
		return dialect.Route{}
	}
	apiKey := clientID + ":" + secret
	return dialect.Route{APIKey: apiKey, Run: func() dialect.Reply {
		if form, _ := url.ParseQuery(string(c.Body)); form.Get("grant_type") != "client_credentials" {
			return dialect.JSON(http.StatusBadRequest, dialect.InvalidRequest, oauthError{"unsupported_grant_type", "grant_type must be client_credentials"})
		}
		text := "A21" + a.newID("T")
		a.tokens.Put(text, token{apiKey, a.host.Now().Add(tokenLifetime)})
		return dialect.JSON(http.StatusOK, "", tokenBody{text, "Bearer", int(tokenLifetime.Seconds())})
	}}
}

// A resource is an order, an authorization, a capture or a refund.
type resource interface {
	comparable
	account() string
	body() resourceBody
}

// with returns the work of a route that needs one of the caller's resources.
// Unconfirmed: another account's is answered like one that does not exist.
func with[R resource](c *dialect.Call, table *dialect.Table[string, R], id string, work func(R) dialect.Reply) func() dialect.Reply {
	return func() dialect.Reply {
		var none R
		found := table.Get(id)
		if found == none || found.account() != c.Account {
			return refusal(http.StatusNotFound, dialect.NotFound, "INVALID_RESOURCE_ID", "there is no resource with this id")
		}
		return work(found)
	}
}

func read[R resource](r R) dialect.Reply { return dialect.JSON(http.StatusOK, "", r.body()) }

func wantsRepresentation(c *dialect.Call) bool {
	return strings.Contains(c.Header.Get("Prefer"), "return=representation")
}

// created answers a write that made or completed r. A repeat of its key is answered
// with r as it is by then.
func created[R resource](c *dialect.Call, r R, logged string) dialect.Reply {
	whole := wantsRepresentation(c)
	answer := func(status int) dialect.Reply {
		body := r.body()
		if !whole {
			body = resourceBody{ID: body.ID, Status: body.Status, Links: body.Links}
		}
		return dialect.JSON(status, logged, body)
	}
	reply := answer(http.StatusCreated)
	reply.Again = func() dialect.Reply { return answer(http.StatusOK) }
	return reply
}

func (*api) Refuse(c *dialect.Call, status int, code, message string) dialect.Reply {
	switch {
	case code == dialect.Unauthorized && c.URL.Path == tokenPath:
		return dialect.JSON(status, code, oauthError{"invalid_client", "send a valid client id and secret with Basic authentication"})
	case code == dialect.Unauthorized:
		return dialect.JSON(status, code, oauthError{"invalid_token", "the access token is missing, expired or revoked; get one from " + tokenPath})
	case code == dialect.Processing:
		return refusal(status, code, "PREVIOUS_REQUEST_IN_PROGRESS", message)
	case code == "":
		return dialect.JSON(status, code, errorBody{Message: message})
	}
	return refusal(status, code, "", message)
}

var errorNames = map[int]string{
	http.StatusBadRequest:          "INVALID_REQUEST",
	http.StatusNotFound:            "RESOURCE_NOT_FOUND",
	http.StatusConflict:            "RESOURCE_CONFLICT",
	http.StatusUnprocessableEntity: "UNPROCESSABLE_ENTITY",
	http.StatusTooManyRequests:     "RATE_LIMIT_REACHED",
	http.StatusInternalServerError: "INTERNAL_SERVER_ERROR",
	http.StatusServiceUnavailable:  "SERVICE_UNAVAILABLE",
}

// refusal is an error reply. Unconfirmed: none is stored under its key, so a late
// copy of a request that was refused can still succeed.
func refusal(status int, logged, issue, description string, links ...link) dialect.Reply {
	body := errorBody{Name: errorNames[status], Message: description, Links: links}
	if issue != "" {
		body.Details = []errorDetail{{issue, description}}
	}
	reply := dialect.JSON(status, logged, body)
	reply.NotStored = true
	return reply
}

func invalid(issue string, err error) dialect.Reply {
	return refusal(http.StatusBadRequest, dialect.InvalidRequest, issue, err.Error())
}

func malformed(err error) dialect.Reply { return invalid("MALFORMED_REQUEST_JSON", err) }

// An issue is a rule of PayPal's that a well-formed request breaks.
type issue struct{ name, description string }

func (i *issue) reply() dialect.Reply {
	return refusal(http.StatusUnprocessableEntity, dialect.InvalidRequest, i.name, i.description)
}

func unprocessable(name, description string) dialect.Reply {
	return (&issue{name, description}).reply()
}

func (a *api) Act(act dialect.Act) (string, error) {
	if act.Verb == dialect.BuyerApproves {
		return a.purchase(act)
	}
	o := a.orders.Get(act.ID)
	if act.Verb == dialect.BuyerPays || act.Verb == dialect.BuyerFails {
		switch {
		case o == nil:
			return "", dialect.ErrNoSuchObject
		case o.status == completed:
			return "", errors.New("the order is COMPLETED, and does not wait for the buyer")
		case act.Verb == dialect.BuyerPays:
			a.approve(o, wire.Method(act.Method))
		}
		return "", nil // a buyer who fails can try again until the order lapses
	}

	ok := act.Verb == dialect.BankSettles
	if o != nil {
		act.ID = o.pendingID()
	}
	if h := a.authorizations.Get(act.ID); h != nil {
		return "", a.endReview(h, ok)
	}
	if c := a.captures.Get(act.ID); c != nil {
		return "", a.endCapture(c, ok)
	}
	if r := a.refunds.Get(act.ID); r != nil {
		return "", a.endRefund(r, ok)
	}
	if o != nil {
		return "", notPending("order", o.status)
	}
	return "", dialect.ErrNoSuchObject
}

func notPending(what, status string) error {
	return fmt.Errorf("the %s is %s, and does not wait for the bank", what, status)
}

// newID returns 17 capitals and digits, as PayPal's ids are. The last says what it names.
func (a *api) newID(kind string) string { return fmt.Sprintf("5MK%013d%s", a.host.NextID(), kind) }
