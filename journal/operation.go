package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
)

const (
	maxNameBytes    = 255
	maxRequestBytes = 1 << 20
)

// Operation describes a call that moves money, such as one through a
// provider's SDK. Request and Result are stored as JSON, so they must survive
// encoding/json and stay readable by later versions of the program. A request
// may take 1 MiB.
type Operation[Request, Result any] struct {
	// Name sets the operation's references apart from all others, and must never
	// change. [Payments] and [Refunds] are taken.
	Name string

	// Send makes the call under the intent, which may have been sent before. It
	// passes the intent to [payonce.Track] and returns the Err of the tracked
	// operation, or hands the intent to a [payonce.Client]. All that it sends
	// must follow from the request.
	//
	// A nil error means that money moved. Only a [*payonce.Error] that carries
	// this intent can say that it did not; any other error is Unknown. After
	// [payonce.ErrUntracked], or an error that carries another intent, the
	// attempt is never sent again and has to be settled by hand. The error's
	// own text may hold a secret, so the journal neither stores nor shows it:
	// reach it with [errors.As].
	Send func(context.Context, payonce.Intent, Request) (Result, error)

	// Resolve, if the provider can do it, ends the doubt about an intent without
	// moving money: it returns the result, or makes sure that the intent can
	// never execute and returns a [*payonce.Error] with that intent and the
	// outcome NotExecuted or Declined. Without it, only Send can end the doubt.
	Resolve func(context.Context, payonce.Intent, Request) (Result, error)

	// Terms says what the order is for, as in "50000 KRW". Once an order has
	// succeeded, a request on the same terms gets its result and any other gets
	// [ErrAlreadyPaid]. Terms appear in errors. Nil compares whole requests.
	Terms func(Request) string

	// Method names the means of payment. Requests with the same terms and method
	// are one attempt, whatever else differs. Nil compares whole requests, which
	// then must hold nothing that varies between deliveries, such as the time.
	Method func(Request) string

	// PaysOrders makes the operation pay the same orders as [Journal.Pay], so
	// that each is paid at most once by either. Result must then be
	// *payonce.Payment, and Terms give minor units and currency, as in "4200 EUR".
	// An order that it has paid, or may have, before this was set is not paid again.
	PaysOrders bool
}

// Registered is an operation that runs under a journal.
type Registered[Request, Result any] struct {
	books      *books
	definition Operation[Request, Result]
	operation  *operation
}

// Register adds an operation to j. Do it once, at start-up, so that
// [Journal.Run] and [Journal.Recover] can settle the operation's attempts too.
func Register[Request, Result any](j *Journal, op Operation[Request, Result]) (*Registered[Request, Result], error) {
	if err := checkName("Operation.Name", op.Name); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	if op.Send == nil {
		return nil, errors.New("journal: Operation.Send is required")
	}
	if op.PaysOrders && (op.Terms == nil || reflect.TypeFor[Result]() != reflect.TypeFor[*payonce.Payment]()) {
		return nil, errors.New("journal: with Operation.PaysOrders, Terms is required and Result must be *payonce.Payment")
	}
	r := &Registered[Request, Result]{j.books, op, bind(op)}
	if op.Name != Payments && op.Name != Refunds {
		if _, taken := j.operations.LoadOrStore(op.Name, r.operation); !taken {
			return r, nil
		}
	}
	return nil, fmt.Errorf("journal: Operation.Name %q is taken", op.Name)
}

// Do makes the operation succeed at most once for reference, by the rules of
// [Journal.Pay].
func (r *Registered[Request, Result]) Do(ctx context.Context, reference string, request Request) (Result, error) {
	return r.DoAgain(ctx, reference, request, payonce.Intent{})
}

// DoAgain is to Do as [Journal.PayAgain] is to Pay.
func (r *Registered[Request, Result]) DoAgain(ctx context.Context, reference string, request Request, failed payonce.Intent) (Result, error) {
	c := &call{books: r.books, again: failed,
		findRoute: func(context.Context, history) (route, error) { return r.operation, nil }}
	c.wanted = attempt{order: order{r.definition.Name, reference}, kind: provider.Pay, via: r.definition.Name}
	if r.definition.PaysOrders {
		c.wanted.operation = Payments
	}
	return perform[Result](ctx, c, r.describe(&c.wanted, request))
}

// perform runs a call, unless its request is invalid.
func perform[Result any](ctx context.Context, c *call, invalid error) (result Result, _ error) {
	if err := checkName("Reference", c.wanted.reference); err != nil {
		// No such order can have been recorded.
		return result, &payonce.Error{Outcome: payonce.NotExecuted, Err: err}
	}
	if invalid != nil {
		return result, c.refuse(ctx, invalid)
	}
	value, err := c.run(ctx)
	if err != nil {
		return result, err
	}
	if c.replayed && c.wanted.builtIn() {
		switch v := value.(type) {
		case *payonce.Payment:
			v.Replayed = true
		case *payonce.Refund:
			v.Replayed = true
		}
	}
	result, _ = value.(Result) // a nil interface leaves the zero Result
	return result, nil
}

// describe fills in what an attempt stores about its request.
func (r *Registered[Request, Result]) describe(a *attempt, request Request) error {
	encoded, err := json.Marshal(request)
	switch {
	case err != nil:
		return fmt.Errorf("the request cannot be stored as JSON: %w", err)
	case len(encoded) > maxRequestBytes:
		return fmt.Errorf("the request takes %d bytes as JSON, and the limit is %d", len(encoded), maxRequestBytes)
	case string(encoded) == "{}" && hasContent(request):
		return fmt.Errorf("the request cannot be stored as JSON: export the fields of %T", request)
	}
	a.request = string(encoded)
	if r.definition.Terms != nil {
		a.terms = r.definition.Terms(request)
	} else {
		a.terms = "request " + digest(a.request)
	}
	method := a.request
	if r.definition.Method != nil {
		method = r.definition.Method(request)
	}
	if r.definition.PaysOrders {
		method += "\x00operation " + a.via
		_, _ = fmt.Sscanf(a.terms, "%d %3s", &a.amount, &a.currency) // the comparison below says if it failed
		if a.terms != paymentTerms(a.amount, strings.ToUpper(a.currency)) {
			return fmt.Errorf("with Operation.PaysOrders, Terms must be like \"4200 EUR\", not %.40q", a.terms)
		}
	}
	a.fingerprint = digest(a.terms + "\x00" + method)
	return checkText("Operation.Terms", a.terms)
}

// hasContent reports whether v is, or points to, a struct with a field set.
func hasContent(v any) bool {
	value := reflect.Indirect(reflect.ValueOf(v))
	return value.Kind() == reflect.Struct && !value.IsZero()
}

// operation is an Operation without its types. It is the route of its attempts.
type operation struct {
	send, resolve func(context.Context, *attempt) (any, error) // resolve may be nil
	decode        func(result string) (any, error)
	// accept checks the type of a result that a person supplies.
	accept     func(result any) error
	paysOrders bool
}

func (b *books) operation(name string) *operation {
	found, _ := b.operations.Load(name)
	op, _ := found.(*operation)
	return op
}

// checkOwnReferences fails if an operation that now pays orders has paid o, or
// may have, at a time when it had references of its own.
func (b *books) checkOwnReferences(ctx context.Context, o order) error {
	for name, op := range b.operations.Range {
		if o.operation != Payments || !op.(*operation).paysOrders {
			continue
		}
		h, err := b.store.history(ctx, order{name.(string), o.reference})
		if err != nil {
			return unknown(&attempt{}, err)
		}
		if e := h.refuse(fmt.Errorf("the operation %q has this reference", name)); e.Outcome == payonce.Unknown {
			return e
		}
	}
	return nil
}

func bind[Request, Result any](op Operation[Request, Result]) *operation {
	// Even the first send decodes the stored request, so that all are the same.
	erase := func(f func(context.Context, payonce.Intent, Request) (Result, error)) func(context.Context, *attempt) (any, error) {
		if f == nil {
			return nil
		}
		return func(ctx context.Context, a *attempt) (any, error) {
			request, err := decode[Request](a.request)
			if err != nil {
				return nil, unreadableRequest{err}
			}
			return f(ctx, a.intent, request)
		}
	}
	return &operation{
		paysOrders: op.PaysOrders,
		send:       erase(op.Send),
		resolve:    erase(op.Resolve),
		decode:     func(result string) (any, error) { return decode[Result](result) },
		accept: func(result any) error {
			if _, ok := result.(Result); !ok {
				return fmt.Errorf("the result is a %T, not a %v", result, reflect.TypeFor[Result]())
			}
			return nil
		},
	}
}

type unreadableRequest struct{ error }

func (*operation) stamp(*attempt) {}

func (op *operation) can(v verb) bool { return v == send || v != look && op.resolve != nil }

func (op *operation) ask(ctx context.Context, v verb, _ history, a *attempt, clean bool) finding {
	if !clean {
		ctx = backend.SentBefore(ctx)
	}
	if v != send {
		value, err := op.resolve(ctx, a)
		return interpret(a, value, err, false)
	}
	value, err := op.send(ctx, a)
	f := interpret(a, value, err, clean)
	if f.State == provider.Refused && op.resolve != nil {
		// A proxy may have delivered the request all the same.
		ctx, cancel := context.WithTimeout(ctx, sideLimit)
		defer cancel()
		switch found := op.ask(ctx, block, nil, a, false); {
		case found.State == provider.Dead:
			f.State, f.Retriable = provider.Dead, true
		case found.State != provider.Unsure:
			return found
		}
	}
	return f
}

// interpret believes an error only about the intent that it names.
func interpret(a *attempt, value any, err error, clean bool) finding {
	if err == nil {
		return finding{Result: provider.Result{State: provider.Succeeded}, value: value}
	}
	f := finding{err: &payonce.Error{Intent: a.intent, Err: conceal(err), MayHaveExecuted: true}}
	e, _ := errors.AsType[*payonce.Error](err)
	switch {
	case errors.Is(err, payonce.ErrUntracked):
		f.untracked = true
		return f
	case e == nil || e.Intent.IsZero() || e.Outcome == payonce.Succeeded:
		return f
	case e.Intent.Key() != a.intent.Key():
		f.untracked, f.err.Err = true, fmt.Errorf("%w: it used another intent than the journal's: %w", payonce.ErrUntracked, f.err.Err)
		return f
	}
	f.err = &payonce.Error{Outcome: e.Outcome, Intent: a.intent, StatusCode: e.StatusCode, Code: e.Code, Message: e.Message,
		RequestID: e.RequestID, PaymentID: e.PaymentID, Attempts: e.Attempts, Err: conceal(err)}
	f.StatusCode, f.PaymentID = e.StatusCode, e.PaymentID
	switch action, onlyRefused := payonce.ActionOf(err), backend.OnlyRefused(err); {
	// Whatever its outcome, a refusal does not show that the key is dead.
	case onlyRefused && clean:
		f.State, f.err.Outcome = provider.Refused, payonce.NotExecuted
	case onlyRefused:
		f.err.Outcome = payonce.Unknown
	case e.Outcome == payonce.Declined:
		f.State = provider.Declined
	case e.Outcome == payonce.NotExecuted:
		f.State = provider.Dead
	case action != nil:
		f.State, f.Action = provider.Waiting, &provider.Action{Due: action.Due}
	case errors.Is(err, payonce.ErrPending):
		f.State = provider.Running
	case errors.Is(err, payonce.ErrKeyReused):
		f.State = provider.Mismatch
	default:
		f.err.MayHaveExecuted = true
	}
	return f
}

// conceal keeps the text of an SDK's error, which may hold a client secret, out
// of the journal and its errors.
func conceal(err error) error {
	if _, ours := errors.AsType[unreadableRequest](err); ours {
		return err
	}
	for _, known := range []error{payonce.ErrUntracked, payonce.ErrPending, payonce.ErrKeyReused, payonce.ErrKeyExpired,
		context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, known) {
			return worded{known.Error(), err}
		}
	}
	return worded{"the operation's Send or Resolve failed", err}
}

func decode[T any](stored string) (T, error) {
	var value T
	decoder := json.NewDecoder(strings.NewReader(stored))
	decoder.UseNumber() // an amount in a map[string]any must not become a float
	if err := decoder.Decode(&value); err != nil {
		return value, fmt.Errorf("reading a stored %v: %w", reflect.TypeFor[T](), err)
	}
	return value, nil
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

func checkName(field, name string) error {
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("%s is required", field)
	}
	if len(name) > maxNameBytes {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", field, len(name), maxNameBytes)
	}
	return checkText(field, name)
}

// checkText admits what every database stores unchanged.
func checkText(field, text string) error {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s must be UTF-8 text without NUL", field)
	}
	return nil
}
