package provider

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/engine"
)

// Refunder makes and finds refunds at a provider that lists them in their
// payment, a T. Each refund carries its key in a note, and the payment is read
// before every send, so a refund runs once even after its key is forgotten.
type Refunder[T any] struct {
	Errors *Errors
	// Read is the read of a payment, and Statement what it shows.
	Read      func(paymentID string) engine.Step[*T]
	Statement func(*T) Statement
	// Write is the request for r's refund of the payment as it was read, under the given key.
	Write func(r *Request, payment *T, key string) (Step, error)
	// Stale, if set, is the code for a write that stated a balance which has changed since.
	Stale string
	// Expired is set where a refund may be listed without its note. It is the guard from [API.Expired].
	Expired func(*Request) func() error
}

// Statement is a payment and its refunds.
type Statement struct {
	Payment Result
	// Refunds have their note in place of a Reference.
	Refunds []Result
}

// Less returns the payment's amount less its refunds that are in these states.
func (s Statement) Less(states ...State) int64 {
	left := s.Payment.Amount
	for _, refund := range s.Refunds {
		if slices.Contains(states, refund.State) {
			left -= refund.Amount
		}
	}
	return left
}

// Find returns r's refund, or Absent.
func (s Statement) Find(r *Request) Result {
	id, key := ParseHandle(r.Handle).Detail, FitKey(r.Key, 1, maxNotedKey)
	for _, refund := range s.Refunds {
		if _, noted := SplitNote(refund.Reference); noted == key || id != "" && id == refund.RefundID {
			return r.Refunded(refund)
		}
	}
	return Result{State: Absent}
}

// Refunded returns the result for a refund that was made under r's key.
func (r *Request) Refunded(refund Result) Result {
	if refund.Amount != r.Amount {
		return Result{State: Mismatch, Err: fmt.Errorf("its refund is of %d, not %d", refund.Amount, r.Amount)}
	}
	noted, _ := SplitNote(refund.Reference)
	refund.Reference, refund.PaymentID = cmp.Or(r.Reference, noted), r.PaymentID
	return refund
}

// A note ends with its key. Every release must write and read this form.
const (
	noteMark    = "[payonce "
	maxNotedKey = 64
)

// Note returns the text by which r's refund is found. It starts with r's
// reference if the whole then has at most limit characters.
func (r *Request) Note(limit int) string {
	mark := noteMark + FitKey(r.Key, 1, maxNotedKey) + "]"
	if note := r.Reference + " " + mark; r.Reference != "" && utf8.RuneCountInString(note) <= limit {
		return note
	}
	return mark
}

// SplitNote undoes [Request.Note]. The key is empty for any other text.
func SplitNote(note string) (reference, key string) {
	at := strings.LastIndex(note, noteMark)
	if at < 0 || !strings.HasSuffix(note, "]") {
		return "", ""
	}
	return strings.TrimSuffix(note[:at], " "), note[at+len(noteMark) : len(note)-1]
}

// Look finds r's refund.
func (f Refunder[T]) Look(c *engine.Call, r *Request) Result {
	if h := ParseHandle(r.Handle); !r.Whole() {
		if h.ID == "" {
			return Result{Err: ErrBare}
		}
		full := *r
		full.Amount, full.PaymentID = h.Amount, h.ID
		r = &full
	}
	return rememberRefund(r, Do(c, Judged(f.Read(r.PaymentID), f.judge(r))))
}

// Send makes r's refund, unless the payment shows it.
func (f Refunder[T]) Send(c *engine.Call, r *Request) Result {
	if h := ParseHandle(r.Handle); h.Detail != "" && h.ID != r.PaymentID {
		return Result{State: Mismatch, Err: errors.New("it has refunded another payment")}
	}
	return rememberRefund(r, f.send(c, r))
}

func (f Refunder[T]) send(c *engine.Call, r *Request) Result {
	var refused Moved
	for key := r.Key; ; {
		found, payment := Read(c, f.Read(r.PaymentID), f.judge(r))
		if errors.Is(found.Err, errTwin) {
			if found.Err = f.Expired(r)(); found.Err != nil {
				return found
			}
		} else if payment == nil || found.State != Absent {
			return found
		}
		if refused.Unrun {
			// The key may now replay that refusal. Requests that state one balance
			// cannot both succeed, so each balance can have a key of its own.
			next := FitKey(r.Key, 1, maxNotedKey) + "-" + strconv.FormatInt(f.Statement(payment).Less(Succeeded, Running), 10)
			if next == key {
				return refused.Result
			}
			key = next
		}
		write, err := f.Write(r, payment, key)
		if err != nil {
			return Result{State: Dead, Err: err}
		}
		refused = f.Errors.Move(c, write, func() Step { return Judged(f.Read(r.PaymentID), f.judge(r)) })
		if !refused.Unrun || f.Stale == "" || refused.Sent.Code != f.Stale {
			return refused.Result
		}
	}
}

// errTwin stands for a refund that only the replay of its key can tell from r's.
var errTwin = errors.New("the payment has a refund of this amount that does not show whose it is")

func (f Refunder[T]) judge(r *Request) func(*T) Result {
	return func(payment *T) Result {
		s := f.Statement(payment)
		twin := func(refund Result) bool {
			_, key := SplitNote(refund.Reference)
			return key == "" && refund.Amount == r.Amount && (refund.CreatedAt.IsZero() || refund.CreatedAt.After(r.Created.Add(-TheirClockSkew)))
		}
		switch found, left := s.Find(r), s.Less(Succeeded); {
		case found.State != Absent:
			return found
		case s.Payment.State == Unsure:
			return Result{Err: s.Payment.Err}
		case s.Payment.State != Succeeded:
			return Result{State: Dead, Retriable: true, Err: fmt.Errorf("RefundParams.PaymentID names a payment that is not paid: it is %v", s.Payment.State)}
		case f.Expired != nil && slices.ContainsFunc(s.Refunds, twin):
			return Result{Err: errTwin}
		case r.Amount > left:
			return Result{State: Dead, Err: fmt.Errorf("RefundParams.Amount is %d, and only %d is left to refund", r.Amount, left)}
		}
		return Result{State: Absent}
	}
}

func rememberRefund(r *Request, res Result) Result {
	if res.State != Mismatch {
		res.Handle = Handle{Amount: r.Amount, ID: r.PaymentID, Detail: cmp.Or(res.RefundID, ParseHandle(r.Handle).Detail)}.String()
	}
	return res
}
