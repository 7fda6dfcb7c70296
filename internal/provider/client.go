package provider

import (
	"cmp"
	"context"

	"github.com/payonce/payonce/internal/engine"
)

// Client runs a driver's calls on an engine, under the rules that hold for every provider.
type Client struct {
	Engine *engine.Engine
	Driver Driver
	API    API
	// Askable says that the server can always be asked about a request, and that
	// the driver moves no money until the API key has worked. A refusal that
	// cannot be shown to be final then stays in doubt.
	Askable bool
}

// Ending is how a call ended. Its text holds no secret.
type Ending struct {
	Result
	// Call has the evidence, and the count of attempts.
	Call *engine.Call
	// Unchecked goes with Refused, if the call was over before the key could be blocked.
	Unchecked bool
}

// Send checks r and moves the money. If r is not valid, nothing is sent.
func (cl *Client) Send(ctx context.Context, r *Request) Ending {
	c, invalid := cl.begin(ctx, string(r.Kind), r, !r.Clean)
	res := Result{Err: invalid}
	if invalid == nil {
		res = cl.Driver.Send(c, r)
	}
	if !r.Clean || res.State.telling() || c.Doubt && !c.Rejected {
		return end(c, r, res)
	}

	// All that came back was a refusal. A proxy may have delivered the request
	// all the same, so only the server's word on the key makes it "not executed".
	if c.Left {
		c.StepAside()
		check := *r
		check.Handle, check.Unasked = cmp.Or(res.Handle, r.Handle), true
		switch found := cl.Driver.Block(c, &check); {
		case found.State == Dead:
			res.State, res.Retriable = Dead, true
			return end(c, r, res)
		case found.State.telling():
			c.Ran = true
			return end(c, &check, found)
		case cl.Askable && (found.State == Unsure || c.TurnedAway):
			c.Ran, c.Doubt = true, true
		}
	}
	if !c.Doubt {
		res.State = Refused
	}
	ending := end(c, r, res)
	ending.Unchecked = c.Left && c.Over()
	return ending
}

// Look asks what became of r. operation names the call in logs.
func (cl *Client) Look(ctx context.Context, operation string, r *Request) Ending {
	c, _ := cl.begin(ctx, operation, r, true)
	return end(c, r, cl.Driver.Look(c, r))
}

// Block ends r if the provider can.
func (cl *Client) Block(ctx context.Context, operation string, r *Request) Ending {
	c, _ := cl.begin(ctx, operation, r, true)
	return end(c, r, cl.Driver.Block(c, r))
}

// Account is [Driver.Account].
func (cl *Client) Account(ctx context.Context) (string, error) {
	c, _ := cl.begin(ctx, "account", &Request{}, false)
	id, err := cl.Driver.Account(c)
	return id, c.RedactError(err)
}

// begin also returns why r cannot be sent, if it is whole.
func (cl *Client) begin(ctx context.Context, operation string, r *Request, doubt bool) (_ *engine.Call, invalid error) {
	var paymentID, method string
	if r.Whole() {
		paymentID, invalid = cl.Driver.Check(r)
	}
	if r.PaymentMethod != paymentID {
		method = r.PaymentMethod
	}
	subject := engine.Subject{Operation: operation, Reference: r.Reference, Key: r.Key}
	return cl.Engine.NewCall(ctx, subject, doubt, cl.API.Key(), method), invalid
}

// end takes the secrets out of a result.
func end(c *engine.Call, r *Request, res Result) Ending {
	if res.Handle == "" || len(res.Handle) > MaxHandle { // a server's id can be of any length
		res.Handle = r.Handle
	}
	if res.State == Succeeded {
		return Ending{Result: res, Call: c}
	}
	if res.Action != nil {
		c.Hide(res.Action.ClientSecret)
	}
	if !r.Whole() && r.Kind != Refund && res.State != Unsure {
		res.Message = "" // it may quote the payment method, which this call could not recognise
	}
	switch res.Code {
	case "card_declined", "insufficient_funds", CodeKeyUnknown, "abandoned":
		// Callers compare these, so a payment method named like one must not change them.
	default:
		res.Code = c.Redact(res.Code)
	}
	res.Message, res.RequestID, res.PaymentID = c.Redact(res.Message), c.Redact(res.RequestID), c.Redact(res.PaymentID)
	res.Err = c.RedactError(res.Err)
	return Ending{Result: res, Call: c}
}
