package stripe_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider/providertest"
	"github.com/payonce/payonce/mockserver"
)

func TestABareIntentIsFoundAmongThousands(t *testing.T) {
	onStripe(t, "", func(t *testing.T, s *providertest.Shop) {
		client := s.Client()
		others := func(n int) {
			for range n {
				_, err := client.CreatePayment(t.Context(), s.Order(payonce.AskBuyer, false))
				_ = pending(s, err)
				time.Sleep(time.Second)
			}
		}
		others(500)
		prompt, late, never := s.Order(visa, false), s.Order(visa, false), s.Order(visa, false)
		for _, p := range []payonce.PaymentParams{prompt, late} {
			_, err := client.CreatePayment(t.Context(), p)
			must(t, err)
			others(750)
		}
		for _, pause := range []time.Duration{time.Minute, month} {
			time.Sleep(pause)
			for p, want := range map[*payonce.PaymentParams]payonce.Outcome{&prompt: payonce.Succeeded, &late: payonce.Succeeded, &never: payonce.NotExecuted} {
				_, err := s.Client().ResolvePayment(t.Context(), p.Intent)
				s.Want(want, err)
			}
		}
		s.WantMoved(2*4200, 0)
	})
}

func TestAnIntentIsSentOnlyWithinItsWindow(t *testing.T) {
	for age, want := range map[time.Duration]payonce.Outcome{
		23*time.Hour - time.Minute: payonce.Succeeded, 23*time.Hour + time.Minute: payonce.NotExecuted, month: payonce.NotExecuted,
	} {
		onStripe(t, age.String(), func(t *testing.T, s *providertest.Shop) {
			p := s.Order(visa, false)
			time.Sleep(age)
			_, err := s.Client().CreatePayment(t.Context(), p)
			s.Want(want, err)
			time.Sleep(month)
			_, err = s.Client().LookupPayment(t.Context(), p.Intent)
			s.Want(want, err)
		})
	}
	onStripe(t, "a clock that is a day behind Stripe's", func(t *testing.T, s *providertest.Shop) {
		s.Mock.Advance(24 * time.Hour)
		_, err := s.Client().CreatePayment(t.Context(), s.Order(visa, false))
		if s.Want(payonce.NotExecuted, err); !strings.Contains(err.Error(), "clock") {
			t.Errorf("%q does not name the cause", err)
		}
		s.WantMoved(0, 0)
	})
}

func TestAResolveThatRacesTheCallAgreesWithIt(t *testing.T) {
	for _, method := range []string{visa, payonce.AskBuyer} {
		for write := range 2 {
			for _, fault := range []mockserver.Fault{mockserver.Slow, mockserver.Late, mockserver.StallBefore, mockserver.StallAfter} {
				onStripe(t, fmt.Sprint(method, write, fault), func(t *testing.T, s *providertest.Shop) {
					s.Mock.Script([]mockserver.Fault{mockserver.None, fault.For(3 * time.Second)}[1-write:]...)
					p, paid := s.Order(method, false), make(chan error)
					go func() {
						_, err := s.Client().CreatePayment(t.Context(), p)
						paid <- err
					}()
					time.Sleep(10 * time.Millisecond)
					_, resolved := s.Client().ResolvePayment(t.Context(), p.Intent)
					if action := payonce.ActionOf(<-paid); action != nil {
						_ = s.Mock.BuyerPays(action.ClientSecret, visa) // the ledger shows whether that worked
					}
					s.Mock.Wait()
					s.Want([]payonce.Outcome{payonce.NotExecuted, payonce.Succeeded}[len(s.Mock.Charges())], resolved)
				})
			}
		}
	}
}
