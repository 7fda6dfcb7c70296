package providertest

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

var depth = flag.Int("depth", 1, "how many requests in a row Explore faults; 2 takes minutes")

// Explore has the mock search the client's calls for a second charge, a second refund or a false outcome.
func Explore(t *testing.T, target Target) {
	explore := func(name string, setup func(*Shop) mockserver.Checkout, options ...mockserver.ExploreOption) {
		for _, dialect := range target.Dialect {
			options = append(options, dialect)
		}
		t.Run(name, func(t *testing.T) {
			mockserver.Explore(t, func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
				s := shopAt(t, target, srv)
				s.retry = payonce.RetryPolicy{MaxAttempts: 3, MaxElapsed: 20 * time.Second} // a lasting fault then costs few requests
				return setup(s)
			}, append(options, mockserver.Depth(*depth), mockserver.ResendingProxy(true))...)
		})
	}
	twice := []mockserver.ExploreOption{mockserver.TwiceAtOnce, mockserver.TwiceAfterExpiry}

	explore("pay", func(s *Shop) mockserver.Checkout { return s.checkout(s.Order(s.Card, false)) }, twice...)
	explore("decline", func(s *Shop) mockserver.Checkout { return s.checkout(s.Order(s.BadCard, false)) })
	if target.Waits != "" {
		explore("wait", func(s *Shop) mockserver.Checkout { return s.checkout(s.Order(s.Waits, false)) })
	}
	explore("pay without an intent", func(s *Shop) mockserver.Checkout {
		p := s.Order(s.Card, false)
		p.Intent = payonce.Intent{}
		return s.checkout(p)
	})
	explore("refund", func(s *Shop) mockserver.Checkout {
		client, p := s.Client(), payonce.RefundParams{PaymentID: s.Pay(false).ID, Amount: 1000, Intent: payonce.NewIntent()}
		return func(ctx context.Context) mockserver.Belief {
			_, err := client.CreateRefund(ctx, p)
			if outcome := payonce.OutcomeOf(err); outcome != payonce.Unknown && (err == nil) != (len(s.Mock.Refunds()) == 1) {
				s.T.Errorf("the refund is %v, and the server made %d: %v", outcome, len(s.Mock.Refunds()), err)
			}
			return mockserver.Unsure
		}
	}, twice...)
	if target.Holds {
		explore("capture", func(s *Shop) mockserver.Checkout {
			client, p := s.Client(), payonce.CaptureParams{PaymentID: s.Pay(true).ID, Amount: 1000, Intent: payonce.NewIntent()}
			return func(ctx context.Context) mockserver.Belief {
				_, err := client.CapturePayment(ctx, p)
				return belief(err)
			}
		})
	}
}

// checkout pays, and resolves what stays in doubt.
func (s *Shop) checkout(p payonce.PaymentParams) mockserver.Checkout {
	client := s.Client()
	return func(ctx context.Context) mockserver.Belief {
		_, err := client.CreatePayment(ctx, p)
		if payonce.OutcomeOf(err) == payonce.Unknown {
			_, err = client.ResolvePayment(ctx, payonce.IntentOf(err))
		}
		return belief(err)
	}
}

func belief(err error) mockserver.Belief {
	switch payonce.OutcomeOf(err) {
	case payonce.Succeeded:
		return mockserver.Charged
	case payonce.Unknown:
		return mockserver.Unsure
	}
	return mockserver.NotCharged
}
