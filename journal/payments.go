package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// The names of the built-in operations, as [Entry.Operation] shows them. Each
// has its own references. Holds and captures belong to Payments.
const (
	Payments = "payment"
	Refunds  = "refund"
)

var errNoClient = errors.New("the journal was opened without a client")

// Pay makes at most one successful payment for params.Reference, ever. Call it
// as often as you like, from any process: a nil error means that the order is
// paid, and every caller gets the same payment.
//
// The reference is required and compared exactly. params.Intent must be zero,
// since the journal makes the intents. Pay continues the order's last attempt:
//
//   - If the order is paid, Pay returns that payment, or [ErrAlreadyPaid] if the
//     amount or currency differs.
//   - If the same request was declined or abandoned before, Pay returns that
//     result again; see [Journal.PayAgain]. Requests are the same if their amount,
//     currency, payment method, customer, OffSession and provider are.
//   - If it is in doubt, Pay sends the stored request with its key again.
//   - If it is pending, Pay reads the provider, and returns the payment or an
//     error that matches [payonce.ErrPending]; see [payonce.ActionOf].
//   - If another request is open, Pay ends it first, and it may turn out to have
//     won. If it cannot be ended, Pay returns [ErrUnsettled].
//
// If the database cannot be reached, nothing is sent and the outcome is Unknown.
func (j *Journal) Pay(ctx context.Context, params payonce.PaymentParams) (*payonce.Payment, error) {
	return j.pay(ctx, provider.Pay, params, payonce.Intent{})
}

// PayAgain is Pay for a buyer who wants to try the same payment method once
// more. failed is [payonce.IntentOf] the error that reported the decline or
// abandonment. Each failure allows one new attempt, so PayAgain is as safe to
// repeat as Pay.
func (j *Journal) PayAgain(ctx context.Context, params payonce.PaymentParams, failed payonce.Intent) (*payonce.Payment, error) {
	return j.pay(ctx, provider.Pay, params, failed)
}

// Authorize holds the money for an order, by the rules of [Journal.Pay]. A nil
// error means that it is held, or has been captured since; the payment's Status
// says which. The hold lasts until [Journal.Capture], [Journal.Cancel] or its lapse.
func (j *Journal) Authorize(ctx context.Context, params payonce.PaymentParams) (*payonce.Payment, error) {
	return j.pay(ctx, provider.Hold, params, payonce.Intent{})
}

// AuthorizeAgain is to Authorize as [Journal.PayAgain] is to Pay. It also
// renews a hold that has lapsed.
func (j *Journal) AuthorizeAgain(ctx context.Context, params payonce.PaymentParams, failed payonce.Intent) (*payonce.Payment, error) {
	return j.pay(ctx, provider.Hold, params, failed)
}

func (j *Journal) pay(ctx context.Context, kind provider.Kind, params payonce.PaymentParams, failed payonce.Intent) (*payonce.Payment, error) {
	if !params.Intent.IsZero() {
		return nil, ownIntent(params.Intent)
	}
	c := &call{books: j.books, again: failed,
		findRoute: func(context.Context, history) (route, error) { return j.payer, nil }}
	c.wanted = attempt{order: order{Payments, params.Reference}, kind: kind}
	return perform[*payonce.Payment](ctx, c, j.describePayment(&c.wanted, params))
}

func (j *Journal) describePayment(a *attempt, params payonce.PaymentParams) error {
	if j.payer == nil {
		return errNoClient
	}
	p, err := params.Normalize()
	if err != nil {
		return err
	}
	r := clientRequest{Amount: p.Amount, Currency: p.Currency, PaymentMethod: p.PaymentMethod, Reference: p.Reference,
		Metadata: p.Metadata, Customer: p.Customer, Description: p.Description, ReturnURL: p.ReturnURL,
		OffSession: p.OffSession, Extra: p.Extra}
	method := p.PaymentMethod
	// The first release had none of these, and its fingerprints must still match.
	if j.payer.provider != ownContract || j.payer.name != "" {
		method = encode([]any{method, j.payer.provider, j.payer.name, a.kind, p.Customer, p.OffSession})
	}
	a.describe(r, paymentTerms(p.Amount, p.Currency), method)
	j.payer.stamp(a)
	chosen, err := j.payer.check(a)
	if chosen != "" {
		a.ChoseID, a.claim, a.paymentID = true, digest(j.payer.provider+"\x00"+chosen), storableID(chosen)
	}
	return err
}

// Capture takes amount of the money that [Journal.Authorize] holds for an order,
// and releases the rest. 0 stands for the whole amount authorized. It is as safe
// to repeat as [Journal.Pay], and [Journal.Run] finishes one that ends in doubt.
func (j *Journal) Capture(ctx context.Context, reference string, amount int64) (*payonce.Payment, error) {
	c := &call{books: j.books}
	c.wanted = attempt{order: order{Payments, reference}, kind: provider.Capture}
	var hold *attempt
	c.describe = func(h history) error {
		hold = h.last(func(a *attempt) bool { return a.state.oneOf(held, captured, succeeded) && a.kind != provider.Capture })
		switch {
		case len(h) == 0:
			return ErrNotFound
		case h.last(isCancelled) != nil:
			return ErrCancelled
		case hold == nil && h.last(isOpen) != nil:
			return fmt.Errorf("no money is held yet: the order is %v", h.last(isOpen).publicState())
		case hold == nil:
			return errors.New("no money is held for this order: it was not authorized, or its hold has ended")
		}
		authorized, err := decode[clientRequest](hold.request)
		if err != nil {
			return err
		}
		if amount < 0 || amount > authorized.Amount {
			return fmt.Errorf("the amount to capture must be from 1 to %d, or 0 for all, not %d", authorized.Amount, amount)
		}
		r := clientRequest{PaymentID: hold.paymentID, Amount: cmp.Or(amount, authorized.Amount), Reference: reference}
		c.wanted.describe(r, paymentTerms(r.Amount, hold.currency), "capture of "+hold.intent.Key())
		c.wanted.currency, c.wanted.via, c.wanted.provider = hold.currency, hold.via, hold.provider
		return nil
	}
	c.findRoute = func(ctx context.Context, h history) (route, error) { return c.accountToFollow(ctx, h, hold) }
	return perform[*payonce.Payment](ctx, c, nil)
}

// accountToFollow returns the account of an earlier attempt, if it would take the caller's request.
func (c *call) accountToFollow(ctx context.Context, h history, earlier *attempt) (*account, error) {
	acc, err := c.accountOf(ctx, h, earlier)
	if err == nil {
		_, err = acc.check(&c.wanted)
	}
	return acc, err
}

// Refund makes at most one successful refund for params.Reference, by the rules
// of [Journal.Pay]. Each refund of a payment needs a reference of its own. It
// goes to the account that was paid, and [Journal.Run] finishes one that ends in doubt.
func (j *Journal) Refund(ctx context.Context, params payonce.RefundParams) (*payonce.Refund, error) {
	return j.RefundAgain(ctx, params, payonce.Intent{})
}

// RefundAgain is to Refund as [Journal.PayAgain] is to Pay. It also repeats a
// refund that failed after it had succeeded.
func (j *Journal) RefundAgain(ctx context.Context, params payonce.RefundParams, failed payonce.Intent) (*payonce.Refund, error) {
	if !params.Intent.IsZero() {
		return nil, ownIntent(params.Intent)
	}
	c := &call{books: j.books, again: failed}
	c.wanted = attempt{order: order{Refunds, params.Reference}, kind: provider.Refund}
	p, err := params.Normalize()
	var method string
	if len(p.Extra) > 0 {
		method = encode(p.Extra) // it can name the bank account that gets the money
	}
	c.wanted.describe(clientRequest{PaymentID: p.PaymentID, Amount: p.Amount, Reference: p.Reference, Extra: p.Extra},
		fmt.Sprintf("%d of %q", p.Amount, p.PaymentID), method)
	c.findRoute = func(ctx context.Context, _ history) (route, error) { return j.refundAccount(ctx, c, p.PaymentID) }
	return perform[*payonce.Refund](ctx, c, err)
}

// refundAccount returns the account that was paid.
func (j *Journal) refundAccount(ctx context.Context, c *call, paymentID string) (*account, error) {
	found, err := j.store.find(ctx, "payment_id", paymentID)
	if err != nil {
		return nil, err
	}
	var paid *attempt
	for _, a := range found {
		// Two servers may use one id, and then the caller's choice of journal decides.
		if a.operation == Payments && a.state.oneOf(succeeded, duplicate) && a.provider != "" &&
			(paid == nil || j.payer != nil && a.via == j.payer.name) {
			paid = &a
		}
	}
	if paid == nil {
		acc, err := j.accountShowing(ctx, paymentID)
		if err == nil {
			_, err = acc.check(&c.wanted)
		}
		return acc, err
	}
	c.wanted.currency = paid.currency
	h, err := j.store.history(ctx, paid.order)
	if err != nil {
		return nil, err
	}
	return c.accountToFollow(ctx, h, paid)
}

// accountShowing finds the account of a payment that is not recorded, such as
// one that Pay returned while the database was down. With one account, it asks nobody.
func (j *Journal) accountShowing(ctx context.Context, paymentID string) (*account, error) {
	if j.payer == nil {
		return nil, errNoClient
	}
	accounts := []*account{j.payer}
	for _, value := range j.accounts.Range {
		if acc := value.(*account); acc != j.payer {
			accounts = append(accounts, acc)
		}
	}
	if len(accounts) == 1 || j.payer.provider == ownContract { // which may have no reads
		return j.payer, nil
	}
	for _, acc := range accounts {
		asking, cancel := context.WithTimeout(ctx, sideLimit)
		found := acc.Look(asking, provider.Request{Kind: provider.Pay, PaymentID: paymentID})
		if cancel(); found.State == provider.Succeeded {
			return acc, nil
		}
	}
	return nil, errors.New("the journal has not recorded this PaymentID, and none of its accounts could show it as paid")
}

// ownIntent is Unknown because the intent may have been sent without the journal.
func ownIntent(intent payonce.Intent) error {
	return &payonce.Error{Outcome: payonce.Unknown, Intent: intent,
		Err: errors.New("params.Intent must be zero: the journal makes and keeps the intents")}
}

// clientRequest is the stored form of a payment, a hold, a capture or a refund.
type clientRequest struct {
	PaymentID     string            `json:"paymentId,omitempty"`
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency,omitempty"`
	PaymentMethod string            `json:"paymentMethod,omitempty"`
	Reference     string            `json:"reference"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	Customer      string            `json:"customer,omitempty"`
	Description   string            `json:"description,omitempty"`
	ReturnURL     string            `json:"returnUrl,omitempty"`
	OffSession    bool              `json:"offSession,omitempty"`
	Extra         map[string]any    `json:"extra,omitempty"`
}

func (r clientRequest) forProvider(kind provider.Kind) provider.Request {
	return provider.Request{Kind: kind, PaymentID: r.PaymentID, Amount: r.Amount, Currency: r.Currency,
		PaymentMethod: r.PaymentMethod, Reference: r.Reference, Metadata: r.Metadata, Customer: r.Customer,
		Description: r.Description, ReturnURL: r.ReturnURL, OffSession: r.OffSession, Extra: r.Extra}
}

// describe fills in what a stores about its request. Requests with equal terms and method are the same.
func (a *attempt) describe(r clientRequest, terms, method string) {
	a.request, a.terms, a.fingerprint = encode(r), terms, digest(terms+"\x00"+method)
	a.amount, a.currency, a.paymentID = r.Amount, r.Currency, storableID(r.PaymentID)
}

func paymentTerms(amount int64, currency string) string {
	return fmt.Sprintf("%d %s", amount, currency)
}

// check returns why acc would refuse a's request, and the payment id if the caller chose one.
func (acc *account) check(a *attempt) (chosenID string, _ error) {
	stored, err := decode[clientRequest](a.request)
	if err != nil {
		return "", err
	}
	r := stored.forProvider(a.kind)
	// Any key will do, but without one the request would be taken for a read by id.
	r.Key, r.Created = "unsent", time.Now()
	return acc.Check(r)
}

func (o order) builtIn() bool { return o.operation == Payments || o.operation == Refunds }

// decodeValue returns the payment, refund or other result that a holds.
func (b *books) decodeValue(a *attempt) (any, error) {
	if a.builtIn() {
		return decodeBuiltIn(a.operation, a.value)
	}
	if op := b.operation(a.operation); op != nil {
		return op.decode(a.value)
	}
	return nil, fmt.Errorf("this journal does not have the operation %q", a.operation)
}

func decodeBuiltIn(operation, value string) (any, error) {
	if operation == Refunds {
		refund, err := decode[payonce.Refund](value)
		return &refund, err
	}
	payment, err := decode[payonce.Payment](value)
	return &payment, err
}
