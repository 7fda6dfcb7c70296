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
	// attempt is never sent again and has to be settled by hand.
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
}

// Registered is an operation that runs under a journal.
type Registered[Request, Result any] struct {
	journal    *Journal
	definition Operation[Request, Result]
	operation  *operation
}

// Register adds an operation to j. Do it once, at start-up, so that
// [Journal.Recover] can settle the operation's attempts too.
func Register[Request, Result any](j *Journal, op Operation[Request, Result]) (*Registered[Request, Result], error) {
	if err := checkName("Operation.Name", op.Name); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	if op.Send == nil {
		return nil, errors.New("journal: Operation.Send is required")
	}
	r := bind(j, op)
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
	result, _, err := r.do(ctx, reference, request, failed, nil)
	return result, err
}

// do also reports whether the result came from the journal. If the caller has
// found the request invalid, nothing is sent.
func (r *Registered[Request, Result]) do(ctx context.Context, reference string, request Request, failed payonce.Intent, invalid error) (result Result, replayed bool, _ error) {
	if err := checkName("Reference", reference); err != nil {
		// No such order can have been recorded.
		return result, false, &payonce.Error{Outcome: payonce.NotExecuted, Err: err}
	}
	c := call{Journal: r.journal, op: r.operation, again: failed}
	c.wanted.order = order{r.definition.Name, reference}
	if invalid == nil {
		invalid = r.describe(&c.wanted, request)
	}
	if invalid != nil {
		return result, false, c.refuse(ctx, invalid)
	}
	value, err := c.run(ctx)
	if err != nil {
		return result, false, err
	}
	result, _ = value.(Result) // a nil interface leaves the zero Result
	return result, c.replayed, nil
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
	a.fingerprint = digest(a.terms + "\x00" + method)
	return checkText("Operation.Terms", a.terms)
}

// hasContent reports whether v is, or points to, a struct with a field set.
func hasContent(v any) bool {
	value := reflect.Indirect(reflect.ValueOf(v))
	return value.Kind() == reflect.Struct && !value.IsZero()
}

// operation is an Operation without its types, for the code that all share.
type operation struct {
	send, resolve step // resolve may be nil
	decode        func(result string) (any, error)
	// accept checks a result that a person supplies.
	accept func(a attempt, result any) error
	// keyed is set if send surely carries its intent's key, so that two calls
	// may send at once.
	keyed bool
	// paymentID returns the payment that a result belongs to, if that is known.
	paymentID func(result any) string
}

// step is a call to the server about an attempt.
type step func(context.Context, attempt) (any, error)

func bind[Request, Result any](j *Journal, op Operation[Request, Result]) *Registered[Request, Result] {
	// Even the first send decodes the stored request, so that all are the same.
	erase := func(f func(context.Context, payonce.Intent, Request) (Result, error)) step {
		if f == nil {
			return nil
		}
		return func(ctx context.Context, a attempt) (any, error) {
			request, err := decode[Request](a.request)
			if err != nil {
				return nil, &payonce.Error{Intent: a.intent, Err: err}
			}
			return f(ctx, a.intent, request)
		}
	}
	return &Registered[Request, Result]{j, op, &operation{
		send:    erase(op.Send),
		resolve: erase(op.Resolve),
		decode:  func(result string) (any, error) { return decode[Result](result) },
		accept: func(_ attempt, result any) error {
			if _, ok := result.(Result); !ok {
				return fmt.Errorf("the result is a %T, not a %v", result, reflect.TypeFor[Result]())
			}
			return nil
		},
		paymentID: func(any) string { return "" },
	}}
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
