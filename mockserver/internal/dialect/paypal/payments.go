package paypal

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

const (
	holdLifetime   = 29 * 24 * time.Hour
	overagePercent = 115 // of a hold that can be captured, by PayPal's default
	maxParts       = 100 // captures of a hold, or refunds of a capture; the mock's own limit
)

// A payment is what an authorization, a capture and a refund have in common.
type payment struct {
	dialect.Movement
	labels
	unit             *unit
	status           string
	created, updated time.Time
}

func (p *payment) account() string { return p.Account }

func (a *api) newPayment(origin dialect.Origin, kind string, u *unit, amount int64, l labels) payment {
	p := payment{Movement: u.movement(origin, a.newID(kind)), labels: l, unit: u, created: a.host.Now()}
	p.Amount = amount
	return p
}

// become sets a payment's status, and with it whether it waits for the bank.
func (a *api) become(p *payment, status string) {
	switch {
	case status == pending:
		a.host.Await(dialect.Bank, p.ID, p.Movement)
	case p.status == pending:
		a.host.Await(dialect.Nobody, p.ID, p.Movement)
	}
	p.status, p.updated = status, a.host.Now()
}

type authorization struct {
	payment
	lapsed bool
}

func (h *authorization) expires() time.Time { return h.created.Add(holdLifetime).Truncate(time.Second) }

func (h *authorization) open() bool {
	return h.status == statusCreated || h.status == pending || h.status == partiallyCaptured
}

func (a *api) authorize(origin dialect.Origin, u *unit) {
	h := &authorization{payment: a.newPayment(origin, "A", u, u.amount, u.labels)}
	u.hold = h
	a.authorizations.Put(h.ID, h)
	switch method := u.order.method; {
	case method.Has(methodDenied):
		a.become(&h.payment, denied)
		return
	case method.Has(wire.Pending):
		a.become(&h.payment, pending)
	default:
		a.hold(h)
	}
	// Unconfirmed: a lapsed hold reads VOIDED. The specification has no status for it.
	a.host.At(h.expires(), func() {
		if h.open() {
			h.lapsed = true
			a.void(h)
		}
	})
}

func (a *api) hold(h *authorization) {
	a.become(&h.payment, statusCreated)
	announce(a, "PAYMENT.AUTHORIZATION.CREATED", "authorization", h)
}

func (a *api) void(h *authorization) {
	a.become(&h.payment, voided)
	announce(a, "PAYMENT.AUTHORIZATION.VOIDED", "authorization", h)
}

// endReview is the word on a pending hold. No webhook tells that one was denied.
func (a *api) endReview(h *authorization, ok bool) error {
	switch {
	case h.status != pending:
		return notPending("authorization", h.status)
	case ok:
		a.hold(h)
	default:
		a.become(&h.payment, denied)
	}
	return nil
}

// voidRoute also voids the rest of a hold that has been captured in part.
func (a *api) voidRoute(c *dialect.Call, id string) dialect.Route {
	route := dialect.Route{Kind: dialect.Step}
	if h := a.authorizations.Get(id); h != nil {
		route.Order = h.Movement
	}
	route.Run = with(c, a.authorizations, id, func(h *authorization) dialect.Reply {
		switch h.status {
		case captured:
			return unprocessable("PREVIOUSLY_CAPTURED", "the authorization has been captured")
		case voided:
			return unprocessable("PREVIOUSLY_VOIDED", "the authorization has been voided")
		case denied:
			return unprocessable("CANNOT_BE_VOIDED", "the authorization was denied")
		}
		if a.void(h); wantsRepresentation(c) {
			return read(h)
		}
		return dialect.Reply{Status: http.StatusNoContent}
	})
	return route
}

type capture struct {
	payment
	final   bool
	refunds []*refund
}

type captureRequest struct {
	Amount    *money `json:"amount"`
	InvoiceID string `json:"invoice_id"`
	Final     bool   `json:"final_capture"`
}

// captureRoute captures a hold. Until a capture is final or takes it all, another can follow.
func (a *api) captureRoute(c *dialect.Call, id string) dialect.Route {
	route := dialect.Route{Kind: dialect.Payment}
	if h := a.authorizations.Get(id); h != nil {
		route.Order, route.Takes = h.Movement, h.unit.order.method.Takes()
	}
	route.Run = with(c, a.authorizations, id, func(h *authorization) dialect.Reply {
		req, err := wire.Decode[captureRequest](c.Body)
		if err != nil {
			return malformed(err)
		}
		l := labels{InvoiceID: cmp.Or(req.InvoiceID, h.InvoiceID), CustomID: h.CustomID}
		if err := l.check(); err != nil {
			return invalid("INVALID_STRING_LENGTH", err)
		}
		var taken int64
		for _, earlier := range h.unit.captures {
			taken += earlier.Amount
		}
		amount, broken := amountOr(req.Amount, h.Amount-taken, h.Currency, "AUTH_CAPTURE_CURRENCY_MISMATCH")
		if broken := cmp.Or(broken, h.checkCapture(taken+amount)); broken != nil {
			return broken.reply()
		}
		if req.Final || taken+amount >= h.Amount {
			a.become(&h.payment, captured)
		} else {
			a.become(&h.payment, partiallyCaptured)
		}
		return created(c, a.capture(c.Origin, h.unit, amount, l, req.Final), "")
	})
	return route
}

// checkCapture returns why the hold's captures cannot come to total, or nil.
func (h *authorization) checkCapture(total int64) *issue {
	switch {
	case h.lapsed:
		return &issue{"AUTHORIZATION_EXPIRED", "the authorization has expired"}
	case h.status == voided:
		return &issue{"AUTHORIZATION_VOIDED", "the authorization has been voided"}
	case h.status == denied:
		return &issue{"AUTHORIZATION_DENIED", "the authorization was denied"}
	case h.status == captured:
		return &issue{"AUTHORIZATION_ALREADY_CAPTURED", "the authorization has been captured"}
	case h.status == pending: // Unconfirmed: the issue's name.
		return &issue{"TRANSACTION_REFUSED", "the authorization is under review"}
	case float64(total)*100 > float64(h.Amount)*overagePercent:
		return &issue{"MAX_CAPTURE_AMOUNT_EXCEEDED", fmt.Sprintf("at most %d%% of an authorization can be captured", overagePercent)}
	case len(h.unit.captures) == maxParts:
		return &issue{"MAX_CAPTURE_COUNT_EXCEEDED", fmt.Sprintf("an authorization can have %d captures", maxParts)}
	}
	return nil
}

func (a *api) capture(origin dialect.Origin, u *unit, amount int64, l labels, final bool) *capture {
	c := &capture{payment: a.newPayment(origin, "C", u, amount, l), final: final}
	u.captures = append(u.captures, c)
	a.captures.Put(c.ID, c)
	switch method := u.order.method; {
	case method.Has(methodDenied):
		a.setCapture(c, declined)
	case method.Has(wire.Pending):
		a.setCapture(c, pending)
	default:
		a.setCapture(c, completed)
	}
	return c
}

func (a *api) setCapture(c *capture, status string) {
	if a.become(&c.payment, status); status == completed {
		a.host.Charge(c.Movement)
	}
	announce(a, "PAYMENT.CAPTURE."+status, "capture", c)
}

// endCapture is the bank's word on a pending capture.
func (a *api) endCapture(c *capture, ok bool) error {
	switch {
	case c.status != pending:
		return notPending("capture", c.status)
	case ok:
		a.setCapture(c, completed)
	default:
		a.setCapture(c, declined)
	}
	return nil
}
