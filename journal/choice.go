package journal

import (
	"cmp"
	"context"
	"errors"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// At Toss and PayPal the caller chooses the payment, by an id that came from a browser.

// takeClaim makes sure that a payment id that the caller chose belongs to no other order.
func (c *call) takeClaim(ctx context.Context, a *attempt) error {
	owners, err := c.store.find(ctx, "claim", a.claim)
	switch {
	case err != nil || len(owners) == 0:
		return err
	case owners[0].order != a.order:
		return errors.New("PaymentMethod names a payment that belongs to another reference")
	}
	a.claim = "" // an earlier attempt of this order holds it
	return nil
}

// checkChoice keeps a payment id from a stale tab from ending an attempt that is going well.
func (c *call) checkChoice(ctx context.Context, h history) error {
	trial := c.wanted
	trial.intent = payonce.NewIntent()
	r, err := c.findRoute(ctx, h)
	if err = cmp.Or(err, c.takeClaim(ctx, &trial)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sideLimit)
	defer cancel()
	if h = h.with(trial); r.ask(ctx, look, h, h.at(len(h)), false).State == provider.Mismatch {
		return errors.New("the provider has this PaymentMethod for another order, amount or currency")
	}
	return nil
}

// judgeChoice follows up a payment that the caller chose, and that is not what a
// asks for. Unless it is marked as another order's, it may have been changed
// after a's request left: a PayPal capture states no amount.
func (f *finding) judgeChoice(a *attempt, neverSent bool) {
	switch {
	case neverSent, f.Found == provider.Unsure, f.Found == provider.Declined, f.Found == provider.Dead:
		f.State, f.Retriable, f.unclaimed, f.PaymentID, f.Handle = provider.Dead, true, true, "", ""
		f.err = &payonce.Error{Intent: a.intent, Outcome: payonce.NotExecuted, Code: f.Code, Message: f.Message, Err: f.Err}
	case f.Found == provider.Succeeded:
		f.value = &payonce.Payment{ID: f.PaymentID, Amount: f.Amount, Currency: f.Currency, Status: string(succeeded),
			Reference: a.reference, CreatedAt: f.CreatedAt, Intent: a.intent}
	}
}
