package stripe

import (
	"encoding/json"
	"net/http"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

func ok[Body any](body Body) dialect.Reply { return dialect.JSON(http.StatusOK, "", body) }

// orNull makes a zero value encode as null, as Stripe has it.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// expandable is a field that holds null, an id, or the whole object.
func expandable[Object any](id string, expand bool, object func() Object) json.RawMessage {
	switch {
	case id == "":
		return nil
	case expand:
		return ok(object()).Body
	}
	return json.RawMessage(`"` + id + `"`) // the mock's ids need no escaping
}

type apiError struct {
	status  int
	logCode string

	Type          string        `json:"type"`
	Code          string        `json:"code,omitempty"`
	DeclineCode   string        `json:"decline_code,omitempty"`
	Message       string        `json:"message"`
	Param         string        `json:"param,omitempty"`
	Charge        string        `json:"charge,omitempty"`
	PaymentMethod *methodObject `json:"payment_method,omitempty"`
	PaymentIntent *intentObject `json:"payment_intent,omitempty"`
}

func invalid(code, param, message string) *apiError {
	return &apiError{
		status: http.StatusBadRequest, logCode: dialect.InvalidRequest,
		Type: "invalid_request_error", Code: code, Param: param, Message: message,
	}
}

// noSuch is a 404 for an id in the path, and a 400 for one in the named parameter.
func noSuch(object, id, param string) *apiError {
	e := invalid("resource_missing", param, "No such "+object+": '"+dialect.Printable(id)+"'")
	if e.logCode = dialect.NotFound; param == "" {
		e.status, e.Param = http.StatusNotFound, "id"
	}
	return e
}

// about returns a copy of e that holds the PaymentIntent as it is now.
func (e apiError) about(p *payment) *apiError {
	if !p.direct {
		e.PaymentIntent = new(p.intentObject(false))
	}
	return &e
}

func (e *apiError) reply() dialect.Reply {
	return dialect.JSON(e.status, e.logCode, struct {
		Error *apiError `json:"error"`
	}{e})
}

// head holds the fields that PaymentIntents, charges and refunds share.
type head struct {
	ID       string            `json:"id"`
	Object   string            `json:"object"`
	Status   string            `json:"status"`
	Amount   int64             `json:"amount"`
	Currency string            `json:"currency"`
	Metadata map[string]string `json:"metadata"`
	Created  int64             `json:"created"`
}

type intentObject struct {
	head
	AmountCapturable        int64             `json:"amount_capturable"`
	AmountReceived          int64             `json:"amount_received"`
	AutomaticPaymentMethods *automaticMethods `json:"automatic_payment_methods"`
	CanceledAt              *int64            `json:"canceled_at"`
	CancellationReason      *string           `json:"cancellation_reason"`
	CaptureMethod           string            `json:"capture_method"`
	ClientSecret            string            `json:"client_secret"`
	Customer                *string           `json:"customer"`
	Description             *string           `json:"description"`
	LastPaymentError        *apiError         `json:"last_payment_error"`
	LatestCharge            json.RawMessage   `json:"latest_charge"`
	Livemode                bool              `json:"livemode"`
	NextAction              *nextAction       `json:"next_action"`
	PaymentMethod           *string           `json:"payment_method"`
}

type automaticMethods struct {
	AllowRedirects string `json:"allow_redirects"`
	Enabled        bool   `json:"enabled"`
}

type nextAction struct {
	Type          string            `json:"type"`
	RedirectToURL map[string]string `json:"redirect_to_url,omitempty"`
	UseStripeSDK  map[string]string `json:"use_stripe_sdk,omitempty"`
}

type methodObject struct {
	ID     string `json:"id"`
	Object string `json:"object"`
}

func (p *payment) intentObject(withCharge bool) intentObject {
	o := intentObject{
		head:           head{p.id, "payment_intent", p.status, p.amount, p.currency, p.metadata, p.created},
		AmountReceived: p.received, AutomaticPaymentMethods: p.automatic,
		CanceledAt: orNull(p.canceledAt), CancellationReason: orNull(p.cancelReason), CaptureMethod: p.captureMethod,
		ClientSecret: p.secret, Customer: orNull(p.customer), Description: orNull(p.description),
		LastPaymentError: p.lastError, PaymentMethod: orNull(p.method),
	}
	if p.charge != nil {
		o.LatestCharge = expandable(p.charge.id, withCharge, func() chargeObject { return p.chargeObject(p.charge) })
	}
	switch {
	case p.status == requiresCapture:
		o.AmountCapturable = p.amount
	case p.status == requiresAction && p.returnURL != "":
		o.NextAction = &nextAction{Type: "redirect_to_url", RedirectToURL: map[string]string{
			"url":        "https://hooks.stripe.invalid/3d_secure?payment_intent=" + p.id + "&payment_intent_client_secret=" + p.secret,
			"return_url": p.returnURL,
		}}
	case p.status == requiresAction:
		o.NextAction = &nextAction{Type: "use_stripe_sdk", UseStripeSDK: map[string]string{"type": "stripe_3ds2_fingerprint"}}
	}
	return o
}

type chargeObject struct {
	head
	AmountCaptured       int64         `json:"amount_captured"`
	AmountRefunded       int64         `json:"amount_refunded"`
	Captured             bool          `json:"captured"`
	Disputed             bool          `json:"disputed"`
	FailureCode          *string       `json:"failure_code"`
	Livemode             bool          `json:"livemode"`
	Paid                 bool          `json:"paid"`
	PaymentIntent        *string       `json:"payment_intent"`
	PaymentMethod        string        `json:"payment_method"`
	PaymentMethodDetails methodDetails `json:"payment_method_details"`
	Refunded             bool          `json:"refunded"`
}

type methodDetails struct {
	Type string `json:"type"`
	Card struct {
		CaptureBefore int64 `json:"capture_before"`
	} `json:"card,omitzero"`
}

func (p *payment) chargeObject(c *charge) chargeObject {
	o := chargeObject{
		head:        head{c.id, "charge", c.status, p.amount, p.currency, p.metadata, c.created},
		FailureCode: orNull(c.failureCode), Paid: c.status == succeeded, PaymentIntent: p.intentID(),
		PaymentMethod: c.method, PaymentMethodDetails: methodDetails{Type: c.behavior.methodType},
	}
	if o.Paid {
		o.AmountCaptured, o.AmountRefunded, o.Captured = p.received, p.refunded, p.received > 0
		o.Refunded, o.Disputed = o.Captured && p.refunded == p.received, c.behavior.disputed
		o.PaymentMethodDetails.Card.CaptureBefore = c.captureBefore
	}
	return o
}

type refundObject struct {
	head
	Charge        json.RawMessage `json:"charge"`
	FailureReason string          `json:"failure_reason,omitempty"`
	PaymentIntent json.RawMessage `json:"payment_intent"`
	Reason        *string         `json:"reason"`
}

// listObject is a list without its field "data".
type listObject struct {
	Object   string `json:"object"`
	HasMore  bool   `json:"has_more"`
	NextPage string `json:"next_page,omitempty"` // of a search
	URL      string `json:"url"`
}

type accountObject struct {
	ID             string `json:"id"`
	Object         string `json:"object"`
	Country        string `json:"country"`
	ChargesEnabled bool   `json:"charges_enabled"`
}

type eventObject[Object any] struct {
	ID         string `json:"id"`
	Object     string `json:"object"`
	APIVersion string `json:"api_version"`
	Created    int64  `json:"created"`
	Livemode   bool   `json:"livemode"`
	Type       string `json:"type"`
	Data       struct {
		Object Object `json:"object"`
	} `json:"data"`
}
