// Package wire is the driver for payonce's own contract, which docs/openapi.yaml states.
package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Name is what the journal stores as the provider.
const Name = "payonce"

const described = "payonce's own contract"

type driver struct {
	api      provider.API
	declined func(status int, body []byte) bool
}

// New returns the driver. declined is payonce.Config.Declined, and may be nil.
func New(api provider.API, declined func(status int, body []byte) bool) provider.Driver {
	return &driver{api, declined}
}

// requestBody is the body of a request for a payment or a refund.
type requestBody struct {
	PaymentID     string            `json:"paymentId,omitempty"`
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency,omitempty"`
	PaymentMethod string            `json:"paymentMethod,omitempty"`
	Reference     string            `json:"reference,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

var errNoHolds = fmt.Errorf("%s has no holds: %w", described, errors.ErrUnsupported)

func (*driver) Check(r *provider.Request) (string, error) {
	if r.Kind == provider.Hold || r.Kind == provider.Capture {
		return "", errNoHolds
	}
	return "", r.Refuse(described, "Customer", "ReturnURL", "OffSession", "Extra", "AskBuyer")
}

func (d *driver) Send(c *engine.Call, r *provider.Request) provider.Result {
	// Text and numbers always encode.
	body, _ := json.Marshal(requestBody{r.PaymentID, r.Amount, r.Currency, r.PaymentMethod, r.Reference, r.Metadata})
	req := d.request(http.MethodPost, collection(r))
	req.Header["Content-Type"] = []string{"application/json"}
	req.Header["Idempotency-Key"] = []string{r.Key}
	answer := engine.Do(c, step{
		Request: req, Body: body, Moves: true, Endpoint: collection(r), Expired: d.api.Expired(r),
		Read:   reader{d, r}.write,
		Lookup: func() step { return d.aboutKey(r, http.MethodGet) },
	})
	res := provider.Finish(c, &answer.Reply, answer.Value)
	if _, stored := replayMark(answer.Header()); res.State == provider.Declined && answer.Status() == http.StatusPaymentRequired &&
		!stored && !answer.Before.Doubt {
		// Nothing shows that this decline is the server's and not a proxy's.
		c.StepAside()
		found := d.resolve(c, r)
		if found.State == provider.Succeeded || found.State == provider.Running || found.State == provider.Unsure && (c.SeenRunning || c.Over()) {
			return found
		}
	}
	return res
}

func (d *driver) Look(c *engine.Call, r *provider.Request) provider.Result {
	if r.ByID() {
		return provider.Do(c, step{Request: d.request(http.MethodGet, "payments", r.PaymentID), Read: reader{d, r}.byID})
	}
	return checkKind(c, r, d.lookup)
}

func (d *driver) Block(c *engine.Call, r *provider.Request) provider.Result {
	if r.ByID() {
		return provider.Result{Err: errNoHolds}
	}
	return checkKind(c, r, d.resolve)
}

// checkKind runs ask. A bare intent does not say whether it is a payment's or a
// refund's, and the server keeps their keys apart, so it is dead only if it is
// so among both.
func checkKind(c *engine.Call, r *provider.Request, ask func(*engine.Call, *provider.Request) provider.Result) provider.Result {
	res := ask(c, r)
	if res.State != provider.Dead || r.Whole() {
		return res
	}
	other := *r
	if other.Kind = provider.Refund; r.Kind == provider.Refund {
		other.Kind = provider.Pay
	}
	switch found := ask(c, &other); {
	case found.State == provider.Dead, found.State == provider.Absent, errors.Is(found.Err, errNoLookup):
		return res
	case found.State == provider.Unsure:
		return found
	}
	return provider.WrongKind(other.Kind)
}

func (d *driver) lookup(c *engine.Call, r *provider.Request) provider.Result {
	return provider.Do(c, d.aboutKey(r, http.MethodGet))
}

func (d *driver) resolve(c *engine.Call, r *provider.Request) provider.Result {
	return provider.Do(c, d.aboutKey(r, http.MethodPost, "resolve"))
}

func (d *driver) aboutKey(r *provider.Request, method string, action ...string) step {
	path := append([]string{collection(r), "keys", r.Key}, action...)
	return step{Request: d.request(method, path...), Read: reader{d, r}.answer}
}

func (*driver) Account(*engine.Call) (string, error) { return "", nil }

func (*driver) Event(string, http.Header, []byte) (provider.Event, error) {
	return provider.Event{}, fmt.Errorf("%s has no webhooks: %w", described, errors.ErrUnsupported)
}

type step = engine.Step[provider.Result]

func (d *driver) request(method string, segments ...string) *http.Request {
	return d.api.NewRequest(method, "Bearer "+d.api.Key(), segments...)
}

func collection(r *provider.Request) string {
	if r.Kind == provider.Refund {
		return "refunds"
	}
	return "payments"
}
