// Package contract is the mock's dialect for the project's own wire contract, as
// docs/openapi.yaml states it.
package contract

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	codeKeyMissing = "key_missing"
	codeKeyInvalid = "key_invalid"
	codeKeyUnknown = "key_unknown"
)

type server struct {
	host     dialect.Host
	core     bool
	payments *dialect.Table[string, *payment]
}

// New returns the whole contract.
func New(host dialect.Host) dialect.Dialect { return newServer(host, false) }

// NewCore returns the least that a server must offer: POST /payments, with no error
// codes and no mark on a replay.
func NewCore(host dialect.Host) dialect.Dialect { return newServer(host, true) }

func newServer(host dialect.Host, core bool) *server {
	return &server{host: host, core: core, payments: dialect.NewTable[string, *payment](host)}
}

func (s *server) Route(c *dialect.Call) dialect.Route {
	route := s.route(c)
	if route.APIKey = c.Credentials("Bearer"); s.host.HasUpstream() {
		route.APIKey = c.AnyAPIKey()
	}
	return route
}

func (s *server) route(c *dialect.Call) dialect.Route {
	parts := c.Segments()
	n, get, post := len(parts), c.Method == http.MethodGet, c.Method == http.MethodPost
	aboutKey := n >= 3 && parts[1] == "keys" && (parts[0] == "payments" || parts[0] == "refunds")
	switch {
	case post && c.URL.Path == "/payments":
		return s.write(c, dialect.Payment)
	case s.core:
		return dialect.Route{Local: true}
	case aboutKey && get && n == 3:
		return s.lookup(c, "/"+parts[0], parts[2], false)
	case aboutKey && post && n == 4 && parts[3] == "resolve":
		return s.lookup(c, "/"+parts[0], parts[2], true)
	case get && n == 2 && parts[0] == "payments":
		return dialect.Route{Run: func() dialect.Reply { return s.getPayment(c, parts[1]) }}
	case post && (c.URL.Path == "/refunds" || s.host.HasUpstream()):
		return s.write(c, kindOf(c.URL.Path))
	}
	return dialect.Route{}
}

// kindOf guesses what a POST to any API does.
func kindOf(path string) dialect.Kind {
	switch path = strings.ToLower(path); {
	case strings.Contains(path, "refund"), strings.Contains(path, "cancel"):
		return dialect.Refund
	case strings.Contains(path, "void"), strings.Contains(path, "authorize"):
		return dialect.Step
	}
	return dialect.Payment
}

// write is the route of a request that must carry a key.
func (s *server) write(c *dialect.Call, kind dialect.Kind) dialect.Route {
	o, invalid := readOrder(c.Body, kind)
	route := dialect.Route{Kind: kind, Order: o.movement(), Run: func() dialect.Reply {
		switch {
		case invalid != nil && s.core:
			return s.refusal(http.StatusInternalServerError, dialect.InvalidRequest, invalid.Error())
		case invalid != nil:
			return s.refusal(http.StatusBadRequest, dialect.InvalidRequest, invalid.Error())
		case kind == dialect.Refund:
			return s.refund(c, o)
		}
		return s.pay(c, o)
	}}
	if invalid == nil && strings.Contains(strings.ToLower(o.PaymentMethod), "slow") {
		route.Takes = time.Second
	}
	route.Key = dialect.Key{Scope: c.URL.Path, OnChange: dialect.RefuseAndFlag, Mark: markReplay}
	if s.core {
		route.Key.OnChange, route.Key.Mark = dialect.ReplayAndFlag, nil
	}
	route.Key.Value, route.Reject = s.keyOf(c.Header.Values("Idempotency-Key"))
	return route
}

func markReplay(h http.Header, replayed bool) {
	h.Set("Idempotent-Replayed", strconv.FormatBool(replayed))
}

// keyOf returns the one key that the headers hold, or a refusal.
func (s *server) keyOf(headers []string) (key string, refusal dialect.Reply) {
	if len(headers) == 0 {
		return "", s.refusal(http.StatusBadRequest, codeKeyMissing, "the Idempotency-Key header is required")
	}
	for _, header := range headers {
		next, err := idempotency.ParseKey(header)
		if err != nil {
			return "", s.refusal(http.StatusBadRequest, codeKeyInvalid, err.Error())
		}
		if key != "" && next != key {
			return "", s.refusal(http.StatusBadRequest, codeKeyInvalid, "the Idempotency-Key headers differ")
		}
		key = next
	}
	return key, dialect.Reply{}
}

// lookup is the route of a lookup or a resolve.
func (s *server) lookup(c *dialect.Call, endpoint, text string, resolve bool) dialect.Route {
	key, err := idempotency.ParseKey(text)
	if err != nil {
		return dialect.Route{Reject: s.refusal(http.StatusBadRequest, codeKeyInvalid, err.Error())}
	}
	return dialect.Route{AboutKey: key, Local: true, Run: func() dialect.Reply {
		state := s.host.Inquire(c.Account, dialect.Key{Value: c.Key, Scope: endpoint}, resolve)
		switch {
		case state.Abandoned:
			return aboutKey(key, http.StatusGone, dialect.Abandoned, "this key was abandoned, and no request with it will be executed")
		case state.Running:
			return aboutKey(key, http.StatusConflict, dialect.Processing, "the request with this key is still running")
		case state.Result.Status == 0:
			return aboutKey(key, http.StatusNotFound, codeKeyUnknown, "no request with this key has been executed")
		}
		var fields map[string]json.RawMessage
		if json.Unmarshal(state.Result.Body, &fields) != nil || fields == nil {
			return aboutKey(key, http.StatusInternalServerError, dialect.OutcomeUnknown, "the upstream's reply was not a JSON object")
		}
		fields["idempotencyKey"], _ = json.Marshal(key) // a string always marshals
		return dialect.JSON(state.Result.Status, state.Result.Code, fields)
	}}
}

// wireError is the body of an error reply.
type wireError struct {
	Error          string `json:"error"`
	Code           string `json:"code,omitempty"`
	PaymentID      string `json:"paymentId,omitempty"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// aboutKey is a refusal that names its key, and so is a verdict on it.
func aboutKey(key string, status int, code, message string) dialect.Reply {
	return dialect.JSON(status, code, wireError{Error: message, Code: code, IdempotencyKey: key})
}

func (s *server) Refuse(c *dialect.Call, status int, code, message string) dialect.Reply {
	switch {
	case code == dialect.Abandoned:
		return aboutKey(c.Key, status, code, message)
	case code == dialect.Processing && s.core:
		message = "처리 중"
	}
	return s.refusal(status, code, message)
}

func (s *server) refusal(status int, code, message string) dialect.Reply {
	if s.core {
		return dialect.JSON(status, code, wireError{Error: message})
	}
	return dialect.JSON(status, code, wireError{Error: message, Code: code})
}

func (*server) Act(dialect.Act) (string, error) {
	return "", errors.New("only a provider's dialect has buyers and banks")
}

func (*server) Sign(string, dialect.Event, time.Time) (http.Header, error) {
	return nil, errors.New("only a provider's dialect has webhooks")
}
