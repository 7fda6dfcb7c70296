package paypal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// session is a call that has an access token.
type session struct {
	*engine.Call
	api   provider.API
	token string
}

// pay captures or authorizes an order. The request states no amount, so the
// order is read and compared first. PayPal completes an order once, whatever the key.
func (s session) pay(r *provider.Request) provider.Result {
	id := r.PaymentMethod
	read := func() provider.Step { return s.find(id, judge(r)) }
	before, o := provider.Read(s.Call, s.read(id), judge(r))
	if completed(before) && r.Fresh() && !s.Left && !o.Units[0].markedAs(r.Reference) {
		return provider.Result{State: provider.Mismatch, Err: errCompletedBefore}
	}
	if before.State == provider.Absent && !s.Doubt {
		return provider.Result{State: provider.Dead, Retriable: true, StatusCode: before.StatusCode, Code: failures.Missing,
			Err: errors.New("PaymentParams.PaymentMethod names no PayPal order of this account, or one that has lapsed")}
	}
	if before.State != provider.Ready {
		return before
	}
	action := "capture"
	if r.Kind == provider.Hold {
		action = "authorize"
	}
	fields := map[string]any{}
	maps.Copy(fields, r.Extra)
	moved := failures.Move(s.Call, post(s, r.Key, fields, judge(r), "checkout", "orders", id, action), read)

	var e apiError
	switch provider.DecodeFields(moved.Sent.Body, &e); {
	case moved.Unrun && moved.Code == codeNeedsBuyer:
		moved.State, moved.Action = provider.Waiting, e.Links.action()
	case moved.Unrun && failureMeaning(moved.StatusCode, moved.Code) == engine.Declined:
		moved.State, moved.Action = provider.Failed, e.Links.action()
	}
	if moved.State != provider.Mismatch {
		moved.PaymentID = id
	}
	return moved.Result
}

var errCompletedBefore = errors.New("the PayPal order was completed before this intent, and no custom_id shows that it is this order's")

func completed(res provider.Result) bool {
	return res.State == provider.Succeeded || res.State == provider.Held || res.State == provider.Running
}

// judge says where an order stands, provided that it is the one that r asks for.
func judge(r *provider.Request) func(*order) provider.Result {
	return func(o *order) provider.Result {
		if !o.valid() {
			return provider.Result{}
		}
		res, u := o.result(), &o.Units[0]
		asked := provider.Record{Amount: u.Amount.minorUnits(), Currency: u.Amount.Currency}
		if res.State == provider.Succeeded && res.Kind == provider.Pay {
			asked = res.Record // a hold may be captured in part, but not this
		}
		switch marked := u.markedAs(r.Reference); {
		case r.ByID():
			return res
		case len(o.Units) > 1:
			return provider.Result{State: provider.Mismatch, Err: errSeveralUnits}
		case !marked && r.Reference != "" && res.Reference != "":
			return provider.Result{State: provider.Mismatch, Err: fmt.Errorf(
				"PaymentParams.Reference must be the PayPal order's custom_id or invoice_id, which are %.80q and %.80q", u.CustomID, u.InvoiceID)}
		case !marked && completed(res) && res.CreatedAt.Before(r.Created.Add(-provider.TheirClockSkew)) && !res.CreatedAt.IsZero():
			return provider.Result{State: provider.Mismatch, Err: errCompletedBefore}
		case asked.Amount != r.Amount || asked.Currency != r.Currency:
			res.Reference = r.Reference
			return r.Mismatched(res)
		case res.Kind != r.Kind:
			return provider.Result{State: provider.Mismatch, Err: fmt.Errorf(
				"the PayPal order's intent is %.20q: a payment takes CAPTURE, and a hold takes AUTHORIZE", o.Intent)}
		}
		res.Reference = r.Reference
		return res
	}
}

// capture takes a hold. It is final, so PayPal takes no second one, whatever the key.
func (s session) capture(r *provider.Request) provider.Result {
	held, o := provider.Read(s.Call, s.read(r.PaymentID), judgeCapture(r))
	if held.State != provider.Ready {
		return held
	}
	amount, err := toMoney("CaptureParams", cmp.Or(r.Amount, held.Amount), held.Currency)
	if r.Amount > held.Amount {
		err = fmt.Errorf("CaptureParams.Amount is %d, and only %d is held", r.Amount, held.Amount)
	}
	if err != nil {
		return provider.Result{State: provider.Dead, Err: err}
	}
	write := post(s, r.Key, map[string]any{"amount": amount, "final_capture": true}, func(p *payment) provider.Result {
		res := p.result()
		res.PaymentID, res.Reference = held.PaymentID, held.Reference
		return compareCaptured(r, res)
	}, "payments", "authorizations", o.hold().ID, "capture")
	return failures.Move(s.Call, write, func() provider.Step { return s.find(r.PaymentID, judgeCapture(r)) }).Result
}

// judgeCapture says what an order's state means for the capture of its hold.
func judgeCapture(r *provider.Request) func(*order) provider.Result {
	return func(o *order) provider.Result {
		res := o.result()
		switch res.Kind = ""; res.State {
		case provider.Held:
			res.State = provider.Ready
		case provider.Ready, provider.Waiting:
			return provider.Result{Err: fmt.Errorf("nothing is held: the order is %.40q", o.Status)}
		case provider.Running:
			if len(o.Units[0].Payments.Captures) == 0 {
				return provider.Result{Err: errors.New("nothing is held yet: PayPal is reviewing the authorization")}
			}
		}
		return compareCaptured(r, res)
	}
}

func compareCaptured(r *provider.Request, res provider.Result) provider.Result {
	if res.State == provider.Succeeded && r.Amount != 0 && r.Amount != res.Amount {
		res.State, res.Err = provider.Mismatch, fmt.Errorf("%d of this payment has been captured, not %d", res.Amount, r.Amount)
	}
	return res
}

// void releases an order's hold, if it has one, and lets a read say how that ended.
func (s session) void(r *provider.Request, id string) provider.Result {
	res, o := provider.Read(s.Call, s.read(id), judge(r))
	if res.State != provider.Held && (res.State != provider.Running || o.hold() == nil || o.hold().Status != "PENDING") {
		return res
	}
	failure := provider.Do(s.Call, post(s, "", map[string]any{}, (*payment).holdResult, "payments", "authorizations", o.hold().ID, "void"))
	after := provider.Do(s.Call, s.find(id, judge(r)))
	if after.State == res.State && failure.State == provider.Unsure {
		return failure
	}
	return after
}

func (s session) refunds() provider.Refunder[order] {
	return provider.Refunder[order]{
		Errors: &failures, Read: s.read, Statement: (*order).statement, Write: s.refund, Expired: s.api.Expired,
	}
}

func (s session) refund(r *provider.Request, o *order, key string) (provider.Step, error) {
	captures := o.captures(provider.Succeeded)
	if len(captures) > 1 {
		return provider.Step{}, errors.New("RefundParams.PaymentID names an order that was captured in parts, which payonce does not refund")
	}
	amount, err := toMoney("RefundParams", r.Amount, captures[0].Amount.Currency)
	if err != nil {
		return provider.Step{}, err
	}
	fields, err := r.WithExtra(map[string]any{"amount": amount, "custom_id": r.Note(maxCustomID)})
	return post(s, key, fields, func(p *payment) provider.Result {
		if res := p.refundResult(); res.State != provider.Unsure {
			return r.Refunded(res)
		}
		return provider.Result{}
	}, "payments", "captures", captures[0].ID, "refund"), err
}

func (s session) read(id string) engine.Step[*order] {
	req := s.api.NewRequest(http.MethodGet, "Bearer "+s.token, "v2", "checkout", "orders", id)
	return provider.Get(&failures, req, func(o *order) bool { return o.valid() && o.ID == id })
}

func (s session) find(id string, judge func(*order) provider.Result) provider.Step {
	return provider.Judged(s.read(id), judge)
}

// post returns a write, under key unless that is empty.
func post[T any](s session, key string, fields map[string]any, judge func(*T) provider.Result, path ...string) provider.Step {
	req := s.api.NewRequest(http.MethodPost, "Bearer "+s.token, append([]string{"v2"}, path...)...)
	req.Header.Set("Prefer", "return=representation")
	if key != "" {
		req.Header.Set(keyHeader, provider.FitKey(key, 1, maxKeyLength))
	}
	step := provider.Post(&failures, req, fields, judge)
	read := step.Read
	step.Read = func(r *engine.Reply) (engine.Meaning, provider.Result) {
		meaning, res := read(r)
		if meaning == engine.Declined && !r.OK() && r.Before.Doubt {
			// PayPal does not say that it keeps an error under its key, so a copy that
			// is still on its way could succeed, as when the buyer picks another card.
			return engine.Refused, provider.Result{}
		}
		return meaning, res
	}
	return step
}
