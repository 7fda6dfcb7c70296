package console

import (
	"errors"
	"net/http"
	"slices"

	"github.com/payonce/payonce/journal"
)

// order is one reference of any operation.
type order struct {
	State    journal.State
	Attempts []journal.Entry
}

var errNoOrder = problem{http.StatusNotFound, "The journal has no such order."}

// order returns the one that the query names.
func (v visit) order() (order, error) {
	operation, reference := v.query("operation"), v.query("reference")
	if operation == journal.Payments {
		o, err := v.journal.Get(v.r.Context(), reference)
		if errors.Is(err, journal.ErrNotFound) {
			err = errNoOrder
		}
		return order{o.State, o.Attempts}, err
	}
	if operation == "" || reference == "" {
		return order{}, errNoOrder
	}
	attempts, err := v.attemptsOf(operation, reference)
	if err != nil {
		return order{}, err
	} else if len(attempts) == 0 {
		return order{}, errNoOrder
	}
	o := order{attempts[len(attempts)-1].State, attempts}
	for _, e := range attempts {
		if e.Err == nil {
			o.State = e.State
		}
	}
	return o, nil
}

func (v visit) attemptsOf(operation, reference string) ([]journal.Entry, error) {
	attempts, err := v.find(operation, reference, func(e journal.Entry) bool { return e.Reference == reference })
	slices.SortFunc(attempts, func(a, b journal.Entry) int { return a.Attempt - b.Attempt })
	return attempts, err
}

func (v visit) refundsOf(payment journal.Entry) ([]journal.Entry, error) {
	if payment.PaymentID == "" {
		return nil, nil
	}
	return v.find(journal.Refunds, payment.PaymentID, func(e journal.Entry) bool {
		// Two servers may use one id. What a registered operation paid is refunded through a client.
		return e.PaymentID == payment.PaymentID && (e.Via == payment.Via || payment.Provider == "")
	})
}

// find narrows a search, which matches references, keys and ids alike.
func (v visit) find(operation, text string, keep func(journal.Entry) bool) (found []journal.Entry, _ error) {
	for e, err := range v.journal.List(v.r.Context(), journal.Filter{Operation: operation, Search: text}) {
		if err != nil {
			return nil, err
		}
		if keep(e) {
			found = append(found, e)
		}
	}
	return found, nil
}

// Subject returns the last attempt that says what the order is for.
func (o order) Subject() journal.Entry {
	subject := o.Attempts[0]
	for _, e := range o.Attempts {
		if e.State != journal.Cancelled && subject.Err != nil {
			subject = e
		}
	}
	return subject
}

// CanCheck reports whether asking the provider could change anything.
func (o order) CanCheck() bool {
	return slices.ContainsFunc(o.Attempts, func(e journal.Entry) bool {
		return e.Provider != "" && !is(e.State, journal.Paid, journal.Captured, journal.Duplicate, journal.Cancelled)
	})
}

func (o order) CanCancel() bool {
	return o.Attempts[0].Operation == journal.Payments && !is(o.State, journal.Paid, journal.Duplicate, journal.Cancelled)
}

func (order) IsOpen(e journal.Entry) bool {
	return is(e.State, journal.InDoubt, journal.Refused, journal.Pending)
}

// CanSucceed reports whether a person may record that an attempt moved money.
func (o order) CanSucceed(e journal.Entry) bool {
	return o.IsOpen(e) || is(e.State, journal.Held, journal.Declined, journal.NotExecuted)
}

func is(s journal.State, oneOf ...journal.State) bool { return slices.Contains(oneOf, s) }

type orderPage struct {
	order
	Refunds []journal.Entry
	Checked bool
	Failure string
}

func (v visit) showOrder() error { return v.renderOrder(http.StatusOK, "") }

func (v visit) renderOrder(status int, failure string) error {
	o, err := v.order()
	if err != nil {
		return err
	}
	p := orderPage{order: o, Checked: v.query("checked") != "" && failure == "", Failure: failure}
	for _, e := range o.Attempts {
		if e.Operation == journal.Payments && is(e.State, journal.Paid, journal.Duplicate) {
			refunds, err := v.refundsOf(e)
			if err != nil {
				return err
			}
			p.Refunds = append(p.Refunds, refunds...)
		}
	}
	v.render(status, "order", o.Attempts[0].Reference, p)
	return nil
}
