package providertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// Run runs the whole suite against the target's dialect of the mock, on virtual time.
func Run(t *testing.T, target Target) {
	with := func(t *testing.T, check func(*Shop)) { With(t, target, check) }
	Basics(t, with)
	if target.Waits != "" {
		t.Run("a pending payment ends when it is paid", func(t *testing.T) { with(t, waits) })
	}
	if target.Dialect != nil {
		t.Run("a refusal that cannot be checked is in doubt", func(t *testing.T) { with(t, doubtsAnUncheckedRefusal) })
		for _, status := range []int{http.StatusUnauthorized, http.StatusTooManyRequests} {
			t.Run(fmt.Sprint("a refusal that overtakes the request is no verdict/", status), func(t *testing.T) {
				with(t, func(s *Shop) { doubtsAnEarlyRefusal(s, status) })
			})
		}
	}
	if !target.Blocks {
		for _, rule := range rulesWithoutBlocks {
			t.Run(rule.name, func(t *testing.T) { with(t, rule.check) })
		}
	}
	for _, crash := range crashes(target) {
		t.Run("after a crash/"+crash.String(), func(t *testing.T) { with(t, crash.check) })
	}
}

// doubtsAnUncheckedRefusal has a proxy deliver a payment and report a 401, as it does for all that follows.
func doubtsAnUncheckedRefusal(s *Shop) {
	p := s.Order(s.Card, false)
	p.Intent = payonce.Intent{}
	_, err := s.clientOver(roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := s.Transport.RoundTrip(req)
		if err != nil || len(s.Mock.Charges()) == 0 {
			return resp, err
		}
		resp.Body.Close()
		return &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{}, Body: http.NoBody}, nil
	})).CreatePayment(s.T.Context(), p)
	s.Want(payonce.Unknown, err)
	s.WantMoved(amount, 0)
}

// doubtsAnEarlyRefusal has a proxy report a refusal while the payment that it
// delivered is still on its way. A request for a new token then meets another.
func doubtsAnEarlyRefusal(s *Shop, status int) {
	p := s.Order(s.Card, false)
	p.Intent = payonce.Intent{}
	s.Mock.Script(mockserver.Late.For(9 * time.Minute))
	s.Mock.Sustain(mockserver.RateLimited)
	_, err := s.clientOver(roundTripper(func(req *http.Request) (*http.Response, error) {
		if resp, err := s.Transport.RoundTrip(req); err == nil {
			return resp, nil
		}
		if status == http.StatusUnauthorized {
			s.Mock.Script(mockserver.None.OnLookups(), mockserver.Resent(499).OnLookups())
		}
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}, nil
	})).CreatePayment(s.T.Context(), p)
	if s.Mock.Wait(); len(s.Mock.Charges()) > 0 {
		s.Want(payonce.Unknown, err)
	}
}

func waits(s *Shop) {
	ctx, p := s.T.Context(), s.Order(s.Waits, false)
	for range 2 {
		_, err := s.Client().CreatePayment(ctx, p)
		e, _ := errors.AsType[*payonce.Error](err)
		if s.Want(payonce.Unknown, err); !errors.Is(err, payonce.ErrPending) || e.PaymentID == "" {
			s.T.Fatalf("got %v, want ErrPending and an id", err)
		}
		if needsBuyer := s.Mock.Pending()[0].WaitsFor == "buyer"; needsBuyer != (payonce.ActionOf(err) != nil) {
			s.T.Errorf("the server has %+v, and the action is %+v", s.Mock.Pending(), payonce.ActionOf(err))
		}
	}
	s.WantMoved(0, 0)
	s.everybodyPays()
	_, err := s.Client().CreatePayment(ctx, p)
	s.Want(payonce.Succeeded, err)
	s.WantMoved(amount, 0)
}

// everybodyPays has buyers, in old tabs too, and banks pay all that can still be paid.
func (s *Shop) everybodyPays() {
	for _, p := range s.Mock.Pending() {
		act := s.Mock.BankSettles
		if p.WaitsFor == "buyer" {
			act = func(id string) error { return s.Mock.BuyerPays(id, "") }
		}
		if err := act(p.ID); err != nil {
			s.T.Fatal(err)
		}
	}
}

// A crash is a fault on one write of a call, after which the process dies. A new
// one, which holds only the intent as NewIntent made it, follows up after a pause.
type crash struct {
	operation string // pay, decline, capture or refund
	write     int    // from 0
	fault     mockserver.Fault
	pause     time.Duration
	resolve   bool // the new process resolves first, and only then calls again
}

func (c crash) String() string {
	return fmt.Sprintf("%s/write=%d,%s,pause=%v,resolve=%v", c.operation, c.write, c.fault, c.pause, c.resolve)
}

func crashes(target Target) (all []crash) {
	writes := map[string]int{"pay": 1, "decline": 1, "refund": 1}
	if target.Holds {
		writes["capture"] = 1
	}
	if target.Provider.KeyHeader != "" && target.Blocks {
		writes["pay"], writes["decline"] = 2, 3 // create, confirm, and cancel
	}
	for _, operation := range []string{"pay", "decline", "capture", "refund"} {
		for write := range writes[operation] {
			for _, fault := range []mockserver.Fault{
				mockserver.DropBefore, mockserver.DropAfter, mockserver.Late.For(10 * time.Minute), mockserver.GatewayTimeout.For(70 * time.Second),
				mockserver.ErrorBefore, mockserver.ErrorAfter, mockserver.Resent(http.StatusNotFound),
			} {
				for _, pause := range []time.Duration{time.Minute, 50 * 24 * time.Hour} {
					all = append(all, crash{operation, write, fault, pause, false})
					if operation != "capture" {
						all = append(all, crash{operation, write, fault, pause, true})
					}
				}
			}
		}
	}
	return all
}

func (c crash) check(s *Shop) {
	call, resolve, moved := c.prepare(s)
	s.Mock.Script(append(slices.Repeat([]mockserver.Fault{mockserver.None}, c.write), c.fault)...)

	// The process dies once the fault has struck.
	ctx, die := context.WithCancel(s.T.Context())
	defer die()
	dying := s.clientOver(roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := s.Transport.RoundTrip(req)
		if slices.ContainsFunc(s.Mock.Requests(), func(r mockserver.Request) bool { return r.Fault != mockserver.None }) {
			die()
		}
		return resp, err
	}))
	if _ = call(ctx, dying); ctx.Err() == nil {
		s.T.Fatalf("the call made no such write%s", s.log())
	}
	time.Sleep(c.pause)

	var errs []error
	if c.resolve {
		errs = append(errs, resolve(s.T.Context(), s.Client()))
	}
	errs = append(errs, call(s.T.Context(), s.Client()))
	time.Sleep(time.Hour) // for a request that is still on its way
	errs = append(errs, call(s.T.Context(), s.Client()))
	if s.Blocks {
		s.everybodyPays()
	}

	times := moved()
	for i, err := range errs {
		outcome := payonce.OutcomeOf(err)
		switch {
		case times > 1:
			s.T.Fatalf("money moved %d times%s", times, s.log())
		case outcome != payonce.Unknown && (outcome == payonce.Succeeded) != (times == 1):
			s.T.Fatalf("call %d is %v, and money moved %d times: %v%s", i+1, outcome, times, err, s.log())
		case outcome == payonce.Unknown && c.mustBeCertain(s.Target, i == len(errs)-1):
			s.T.Fatalf("call %d left the doubt: %v%s", i+1, err, s.log())
		}
	}
}

// mustBeCertain reports whether Unknown would be a fault of the driver.
func (c crash) mustBeCertain(target Target, last bool) bool {
	switch {
	case c.fault == mockserver.ErrorBefore && (c.operation == "refund" || !target.Blocks):
		return false // a 500 that is replayed may yet be completed
	case c.fault == mockserver.ErrorAfter && c.operation == "decline" && target.HidesDeclines:
		return false
	case c.operation == "refund" && target.Provider.KeyHeader != "" && c.resolve && !last && c.pause < time.Hour:
		return false // it may still be running
	case c.fault == mockserver.ErrorBefore && target.Provider.KeyHeader == "":
		return c.resolve || c.pause > time.Hour // on our own contract, only a resolve gets past it
	case target.Blocks:
		return true
	}
	return last && c.pause < time.Hour
}

type call func(context.Context, *payonce.Client) error

// prepare returns the operation, its resolve, and a count of the times that it has moved money.
func (c crash) prepare(s *Shop) (send, resolve call, moved func() int) {
	charges := func() int { return len(s.Mock.Charges()) }
	switch c.operation {
	case "refund":
		p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
		return withArgument((*payonce.Client).CreateRefund, p), withArgument((*payonce.Client).ResolveRefund, p.Intent),
			func() int { return len(s.Mock.Refunds()) }
	case "capture":
		p := payonce.CaptureParams{PaymentID: s.Pay(true).ID, Amount: 1000, Intent: payonce.NewIntent()}
		return withArgument((*payonce.Client).CapturePayment, p), nil, charges
	}
	p := s.Order(map[string]string{"pay": s.Card, "decline": s.BadCard}[c.operation], false)
	return withArgument((*payonce.Client).CreatePayment, p), withArgument((*payonce.Client).ResolvePayment, p.Intent), charges
}

func withArgument[A, R any](method func(*payonce.Client, context.Context, A) (R, error), argument A) call {
	return func(ctx context.Context, client *payonce.Client) error {
		_, err := method(client, ctx, argument)
		return err
	}
}
