package providertest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// rulesWithoutBlocks are for the providers that cannot block a request, and list refunds in their payment.
var rulesWithoutBlocks = []rule{
	{"a stale tab pays nothing", ignoresAStaleTab},
	{"a lost payment is found", findsALostPayment},
	{"refunds at once all run", refundsInParallel},
	{"a new API key refunds no more", refundsOnceAcrossKeys},
	{"a refund of another amount is not made", refusesAnotherRefund},
	{"a refund waits for the bank", refundWaits},
	{"a failed refund is declined", refundFails},
	{"an unpaid payment is not refunded", refundsOnlyWhatIsPaid},
	{"any key and reference will do", takesAnyKey},
	{"the mock sees two keys for one refund", flagsARepeatedRefund},
}

func ignoresAStaleTab(s *Shop) {
	if !s.Approved {
		s.T.Skip("the browser submits no id")
	}
	ctx, theirs := s.T.Context(), s.Order(s.Card, false)
	for _, charged := range []int64{0, amount} {
		ours := theirs
		ours.Reference, ours.Intent = "another-order", payonce.NewIntent()
		_, err := s.Client().CreatePayment(ctx, ours)
		s.WantError(payonce.Unknown, err, theirs.Reference)

		// An intent that could not read the payment must not be taken for its owner later.
		s.Mock.Sustain(mockserver.Unavailable.OnLookups())
		_, err = s.Client().CreatePayment(ctx, ours)
		s.Mock.ClearFaults()
		_, err = s.Client().LookupPayment(ctx, s.stored(payonce.IntentOf(err)))
		s.WantError(payonce.Unknown, err, theirs.Reference)
		s.WantMoved(charged, 0)

		_, err = s.Client().CreatePayment(ctx, theirs)
		s.Want(payonce.Succeeded, err)
	}
}

func findsALostPayment(s *Shop) {
	ctx, p := s.T.Context(), s.Order(s.Card, false)
	s.Mock.Script(mockserver.Late.For(5 * time.Minute))
	s.Mock.Sustain(mockserver.DropBefore)
	_, err := s.Client().CreatePayment(ctx, p)
	s.Want(payonce.Unknown, err)
	intent := s.stored(payonce.IntentOf(err))
	_, err = s.Client().ResolvePayment(ctx, intent)
	s.WantError(payonce.Unknown, err, "key_unknown")

	time.Sleep(5 * time.Minute)
	paid, err := s.Client().LookupPayment(ctx, intent)
	if s.Want(payonce.Succeeded, err); paid.Amount != amount || paid.Reference != p.Reference {
		s.T.Errorf("found %+v", paid)
	}
	if _, err = s.Client().LookupPayment(ctx, p.Intent); !s.FindsBare {
		s.WantError(payonce.Unknown, err, "IntentOf(err)")
	}
}

func refundsInParallel(s *Shop) {
	client, paid := s.Client(), s.Pay(false)
	var calls sync.WaitGroup
	errs := make([]error, 8)
	intents := []payonce.Intent{payonce.NewIntent(), payonce.NewIntent(), payonce.NewIntent(), payonce.NewIntent()}
	s.Mock.Sustain(mockserver.Slow) // so that all have read the same balance
	for i := range errs {
		calls.Go(func() {
			_, errs[i] = client.CreateRefund(s.T.Context(), payonce.RefundParams{
				PaymentID: paid.ID, Amount: 1000, Reference: fmt.Sprint("item-", i/2), Intent: intents[i/2],
			})
		})
	}
	calls.Wait()
	s.Want(payonce.Succeeded, errors.Join(errs...))
	s.WantMoved(amount, 4000)
}

func refundsOnceAcrossKeys(s *Shop) {
	p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
	s.Mock.Script(mockserver.Late.For(10 * time.Minute))
	s.Mock.Sustain(mockserver.DropBefore)
	_, err := s.Client().CreateRefund(s.T.Context(), p)
	s.Want(payonce.Unknown, err)
	s.Mock.ClearFaults()

	s.Mock.RotateKey(s.APIKey, s.APIKey+"2")
	s.APIKey += "2"
	_, err = s.Client().CreateRefund(s.T.Context(), p)
	s.Want(payonce.Succeeded, err)
	time.Sleep(time.Hour)
	s.WantMoved(amount, 1000)
}

func refusesAnotherRefund(s *Shop) {
	p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
	first, err := s.Client().CreateRefund(s.T.Context(), p)
	s.Want(payonce.Succeeded, err)
	p.Amount = 2000
	for _, changed := range []payonce.RefundParams{p, {PaymentID: s.Pay(false).ID, Amount: 1000, Intent: first.Intent}} {
		if _, err = s.Client().CreateRefund(s.T.Context(), changed); !errors.Is(err, payonce.ErrKeyReused) {
			s.T.Errorf("got %v, want ErrKeyReused", err)
		}
	}
	s.WantMoved(2*amount, 1000)
}

func refundWaits(s *Shop) {
	s.Card += "_refund_delayed"
	ctx, paid := s.T.Context(), s.Pay(false)
	for _, end := range []struct {
		act  func(string) error
		want payonce.Outcome
	}{{s.Mock.BankFails, payonce.Declined}, {s.Mock.BankSettles, payonce.Succeeded}} {
		p := payonce.RefundParams{PaymentID: paid.ID, Amount: amount, Intent: payonce.NewIntent()}
		_, err := s.Client().CreateRefund(ctx, p)
		if !errors.Is(err, payonce.ErrPending) {
			s.T.Fatalf("got %v, want ErrPending", err)
		}
		s.Must(end.act(s.Mock.Pending()[0].ID))
		_, err = s.Client().LookupRefund(ctx, payonce.IntentOf(err))
		s.Want(end.want, err)
		time.Sleep(50 * 24 * time.Hour)
		_, err = s.Client().CreateRefund(ctx, p)
		s.Want(end.want, err)
	}
	s.WantMoved(amount, amount)
}

func refundFails(s *Shop) {
	s.Card += "_refund_refused"
	p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
	for range 2 {
		_, err := s.Client().CreateRefund(s.T.Context(), p)
		s.Want(payonce.Declined, err)
	}
	s.WantMoved(amount, 0)
}

func refundsOnlyWhatIsPaid(s *Shop) {
	_, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: "NOSUCHID", Amount: amount})
	s.Want(payonce.NotExecuted, err)
	if s.Waits == "" {
		return
	}
	_, err = s.Client().CreatePayment(s.T.Context(), s.Order(s.Waits, false))
	id := s.WantError(payonce.Unknown, err, "pending").PaymentID
	_, err = s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: id, Amount: amount, Intent: payonce.NewIntent()})
	if s.WantError(payonce.NotExecuted, err, "not paid"); len(s.Mock.Pending()) != 1 {
		s.T.Errorf("the refund ended the payment%s", s.log())
	}
}

func takesAnyKey(s *Shop) {
	for key, reference := range map[string]string{"7": `반품 "1" [payonce 8]`, strings.Repeat(`k"]`, 85): strings.Repeat("r", 255)} {
		intent, err := payonce.IntentFromKey(key, time.Now())
		s.Must(err)
		order := s.Order(s.Card, false)
		order.Intent = intent
		paid, err := s.Client().CreatePayment(s.T.Context(), order)
		s.Want(payonce.Succeeded, err)

		intent, err = payonce.IntentFromKey("r"+key[1:], time.Now())
		s.Must(err)
		for range 2 {
			refund, err := s.Client().CreateRefund(s.T.Context(), payonce.RefundParams{PaymentID: paid.ID, Amount: 1000, Reference: reference, Intent: intent})
			if s.Want(payonce.Succeeded, err); refund.Reference != reference {
				s.T.Errorf("the refund's reference is %q, want %q", refund.Reference, reference)
			}
			time.Sleep(50 * 24 * time.Hour)
		}
	}
	s.WantMoved(2*amount, 2000)
}

func flagsARepeatedRefund(s *Shop) {
	s.Mock.Expect(mockserver.DoubleRefund)
	p := payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Reference: "반품-1"}
	for range 2 {
		_, err := s.Client().CreateRefund(s.T.Context(), p)
		s.Want(payonce.Succeeded, err)
	}
	if got := s.Mock.Refunds()[0].Reference; got != p.Reference {
		s.T.Errorf("the ledger has the reference %q, want %q", got, p.Reference)
	}
}
