package paypal

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

// Unconfirmed: an order that is not completed vanishes this long after it was made
// or last approved. PayPal has no status for it.
const orderLifetime = 6 * time.Hour

const (
	intentCapture   = "CAPTURE"
	intentAuthorize = "AUTHORIZE"

	defaultReferenceID = "default"
	maxUnits           = 10
)

// The statuses that orders and payments have.
const (
	statusCreated       = "CREATED"
	approved            = "APPROVED"
	payerActionRequired = "PAYER_ACTION_REQUIRED"
	completed           = "COMPLETED"
	pending             = "PENDING"
	declined            = "DECLINED"
	denied              = "DENIED"
	failed              = "FAILED"
	voided              = "VOIDED"
	captured            = "CAPTURED"
	partiallyCaptured   = "PARTIALLY_CAPTURED"
)

// The words in a payment method's name that only this dialect knows.
const (
	methodChallenge = "challenge" // the buyer must return to PayPal before the order completes
	methodDenied    = "denied"    // the order completes, with a declined capture or a denied hold
)

type order struct {
	id, owner, intent, status string
	method                    wire.Method // empty until the buyer approves
	units                     []*unit
	created, lapses           time.Time
}

func (o *order) account() string { return o.owner }

// A unit is a purchase unit, with the payments made on it.
type unit struct {
	unitFields
	order    *order
	amount   int64
	hold     *authorization
	captures []*capture
}

// movement is the unit's money, under the reference that the shop gave it.
func (u *unit) movement(origin dialect.Origin, id string) dialect.Movement {
	reference := cmp.Or(u.InvoiceID, u.CustomID)
	if reference == "" && u.ReferenceID != defaultReferenceID {
		reference = u.ReferenceID
	}
	return dialect.Movement{
		Origin: origin, ID: id, Amount: u.amount, Currency: u.Amount.Currency, Method: string(u.order.method), Reference: reference,
	}
}

// pendingID returns the id of a payment in the order that waits for the bank, if any.
func (o *order) pendingID() string {
	for _, u := range o.units {
		if u.hold != nil && u.hold.status == pending {
			return u.hold.ID
		}
		if i := slices.IndexFunc(u.captures, func(c *capture) bool { return c.status == pending }); i >= 0 {
			return u.captures[i].ID
		}
	}
	return ""
}

type createRequest struct {
	Intent string              `json:"intent"`
	Units  []unitFields        `json:"purchase_units"`
	Source map[string]struct{} `json:"payment_source"`
}

func (a *api) createRoute(c *dialect.Call) dialect.Route {
	req, err := wire.Decode[createRequest](c.Body)
	route := dialect.Route{Kind: dialect.Step}
	if len(req.Units) > 0 {
		route.Order = (&unit{unitFields: req.Units[0], order: &order{}}).movement(dialect.Origin{}, "")
	}
	route.Run = func() dialect.Reply {
		if err != nil {
			return malformed(err)
		}
		if err := req.check(); err != nil {
			return invalid("INVALID_PARAMETER_VALUE", err)
		}
		o, broken := a.create(c.Account, req)
		if broken != nil {
			return broken.reply()
		}
		a.await(dialect.InvitedBuyer, o)
		return created(c, o, "")
	}
	return route
}

func (r createRequest) check() error {
	if r.Intent != intentCapture && r.Intent != intentAuthorize {
		return errors.New("intent must be CAPTURE or AUTHORIZE")
	}
	if len(r.Units) == 0 || len(r.Units) > maxUnits {
		return fmt.Errorf("purchase_units must have 1 to %d items", maxUnits)
	}
	for source := range r.Source {
		if source != "paypal" {
			return errors.New("the only payment_source that the mock has is paypal")
		}
	}
	for _, u := range r.Units {
		if err := cmp.Or(wire.Length("reference_id", u.ReferenceID, 0, 256), u.check()); err != nil {
			return err
		}
	}
	return nil
}

// create makes an order. Unconfirmed: the account allows an invoice_id to be used twice.
func (a *api) create(account string, req createRequest) (*order, *issue) {
	o := &order{owner: account, intent: req.Intent, status: statusCreated, created: a.host.Now()}
	if len(req.Source) > 0 {
		o.status = payerActionRequired
	}
	if req.Intent == intentAuthorize && len(req.Units) > 1 {
		return nil, &issue{"UNSUPPORTED_INTENT", "an order to authorize can have only one purchase unit"}
	}
	for _, fields := range req.Units {
		fields.ReferenceID = cmp.Or(fields.ReferenceID, defaultReferenceID)
		if slices.ContainsFunc(o.units, func(u *unit) bool { return u.ReferenceID == fields.ReferenceID }) {
			return nil, &issue{"DUPLICATE_REFERENCE_ID", "each purchase unit needs a reference_id of its own"}
		}
		amount, broken := fields.Amount.minorUnits()
		if broken != nil {
			return nil, broken
		}
		o.units = append(o.units, &unit{unitFields: fields, order: o, amount: amount})
	}
	o.id = a.newID("O")
	a.prolong(o)
	return o, nil
}

// prolong starts an order's lifetime afresh.
func (a *api) prolong(o *order) {
	a.orders.Put(o.id, o)
	lapses := a.host.Now().Add(orderLifetime)
	if lapses.Equal(o.lapses) {
		return
	}
	o.lapses = lapses
	a.host.At(lapses, func() {
		if o.status != completed && o.lapses.Equal(lapses) {
			a.await(dialect.Nobody, o)
			a.orders.Delete(o.id)
		}
	})
}

func (a *api) await(who dialect.Party, o *order) {
	a.host.Await(who, o.id, o.units[0].movement(dialect.Origin{Account: o.owner}, o.id))
}

// purchase creates an order, with the reference as its custom_id, and approves it.
func (a *api) purchase(act dialect.Act) (string, error) {
	if _, minorUnits := precision(act.Currency); act.Amount%minorUnits != 0 {
		return "", fmt.Errorf("PayPal takes only whole %s", act.Currency)
	}
	req := createRequest{Intent: intentCapture, Units: []unitFields{{
		Amount: moneyOf(dialect.Movement{Amount: act.Amount, Currency: act.Currency}), labels: labels{CustomID: act.Reference},
	}}}
	if act.Hold {
		req.Intent = intentAuthorize
	}
	if err := req.check(); err != nil {
		return "", fmt.Errorf("the reference is the custom_id, and %w", err)
	}
	o, broken := a.create(act.Account, req)
	if broken != nil {
		return "", errors.New(broken.description)
	}
	a.approve(o, wire.Method(act.Method))
	return o.id, nil
}

// approve is the buyer's choice of a funding source, which replaces any earlier one.
func (a *api) approve(o *order, method wire.Method) {
	o.status, o.method = approved, cmp.Or(method, "paypal")
	a.prolong(o)
	a.await(dialect.Nobody, o)
	announce(a, "CHECKOUT.ORDER.APPROVED", "checkout-order", o)
}

// completeRoute captures or authorizes an order.
func (a *api) completeRoute(c *dialect.Call, id, intent string) dialect.Route {
	route := dialect.Route{Kind: dialect.Payment, Holds: intent == intentAuthorize}
	if o := a.orders.Get(id); o != nil {
		route.Order, route.Takes = o.units[0].movement(dialect.Origin{}, ""), o.method.Takes()
	}
	route.Run = with(c, a.orders, id, func(o *order) dialect.Reply {
		switch _, err := wire.Decode[struct{}](c.Body); {
		case err != nil:
			return malformed(err)
		case o.intent != intent:
			return unprocessable("ACTION_DOES_NOT_MATCH_INTENT", "the order's intent is "+o.intent)
		case o.status == completed && intent == intentCapture:
			return unprocessable("ORDER_ALREADY_CAPTURED", "an order can be captured once")
		case o.status == completed:
			return unprocessable("ORDER_ALREADY_AUTHORIZED", "an order can be authorized once")
		case o.method == "":
			return unprocessable("ORDER_NOT_APPROVED", "the buyer has not approved the order")
		}
		return a.complete(c, o)
	})
	return route
}

func (a *api) complete(c *dialect.Call, o *order) dialect.Reply {
	switch {
	case o.method.Decline() != "":
		// The buyer can choose another source for the same order. Unconfirmed: it stays APPROVED.
		a.await(dialect.InvitedBuyer, o)
		return refusal(http.StatusUnprocessableEntity, o.method.Decline(), "INSTRUMENT_DECLINED", "the funding source was declined", o.buyerLink("redirect"))
	case o.method.Has(methodChallenge):
		o.status = payerActionRequired
		a.await(dialect.InvitedBuyer, o)
		return refusal(http.StatusUnprocessableEntity, dialect.CardDeclined, payerActionRequired, "the buyer must return to PayPal", o.buyerLink("payer-action"))
	}
	o.status = completed
	a.orders.Put(o.id, o)
	for _, u := range o.units {
		if o.intent == intentAuthorize {
			a.authorize(c.Origin, u)
		} else {
			a.capture(c.Origin, u, u.amount, u.labels, true)
		}
	}
	if o.method.Has(methodDenied) {
		return created(c, o, dialect.CardDeclined)
	}
	return created(c, o, "")
}
