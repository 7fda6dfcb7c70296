package mockserver_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

var depth = flag.Int("depth", 1, "the Depth of the slower searches")

type setup = func(*testing.T, *mockserver.Server) mockserver.Checkout

var twice = []mockserver.ExploreOption{mockserver.TwiceAtOnce, mockserver.TwiceInTurn, mockserver.TwiceAfterExpiry}

var servers = map[string]mockserver.Option{"full": mockserver.KeyRetention(24 * time.Hour), "core": mockserver.CoreOnly()}

func sdk(t *testing.T, srv *mockserver.Server) *payonce.Client {
	t.Helper()
	client, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: "sk_test", HTTPClient: srv.Client()})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

var orders int

// newOrder returns an order with a reference of its own.
func newOrder() payonce.PaymentParams {
	orders++
	return payonce.PaymentParams{Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: fmt.Sprint("order-", orders)}
}

func beliefOf(_ *payonce.Payment, err error) mockserver.Belief {
	switch payonce.OutcomeOf(err) {
	case payonce.Succeeded:
		return mockserver.Charged
	case payonce.Unknown:
		return mockserver.Unsure
	}
	return mockserver.NotCharged
}

// withSDK makes a setup of a checkout that is given a client and an order with an intent.
func withSDK(checkout func(context.Context, *payonce.Client, payonce.PaymentParams) mockserver.Belief) setup {
	return func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
		client, order := sdk(t, srv), newOrder()
		order.Intent = payonce.NewIntent()
		return func(ctx context.Context) mockserver.Belief { return checkout(ctx, client, order) }
	}
}

var (
	payOnce = withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
		return beliefOf(client.CreatePayment(ctx, order))
	})
	payThenResolve = withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
		if belief := beliefOf(client.CreatePayment(ctx, order)); belief != mockserver.Unsure {
			return belief
		}
		return beliefOf(client.ResolvePayment(ctx, order.Intent))
	})
	payThenResend = withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
		if belief := beliefOf(client.CreatePayment(ctx, order)); belief != mockserver.Unsure {
			return belief
		}
		return beliefOf(client.CreatePayment(ctx, order))
	})
)

// withHTTP makes a setup of a checkout on plain net/http, which tries three times
// under the keys that it is given.
func withHTTP(key func(order payonce.PaymentParams, attempt int) string) setup {
	return func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
		c, order := callerOf(srv), newOrder()
		return func(context.Context) mockserver.Belief {
			for attempt := range 3 {
				if a := c.pay(key(order, attempt), order.Reference); a.err == nil && a.status == http.StatusOK {
					return mockserver.Charged
				}
				time.Sleep(time.Second)
			}
			return mockserver.Unsure
		}
	}
}

var (
	orderAsKey    = withHTTP(func(order payonce.PaymentParams, _ int) string { return order.Reference })
	amountAsKey   = withHTTP(func(order payonce.PaymentParams, _ int) string { return fmt.Sprint(order.Amount) })
	newKeyEachTry = withHTTP(func(order payonce.PaymentParams, attempt int) string {
		return fmt.Sprint(order.Reference, "-", attempt)
	})
)

func TestExplorePassesAPlainCheckout(t *testing.T) {
	t.Run("SDK", func(t *testing.T) { mockserver.Explore(t, payOnce) })
	t.Run("empty 409s", func(t *testing.T) {
		mockserver.Explore(t, payOnce, mockserver.ConflictOnRepeat(), mockserver.Depth(*depth))
	})
	t.Run("HTTP", func(t *testing.T) { mockserver.Explore(t, orderAsKey, mockserver.Depth(max(*depth, 2))) })
}

func TestExplorePassesSafeFollowUps(t *testing.T) {
	for name, checkout := range map[string]setup{"resolve": payThenResolve, "resend": payThenResend} {
		for server, option := range servers {
			t.Run(name+"/"+server, func(t *testing.T) {
				mockserver.Explore(t, checkout, append(twice, mockserver.AfterAnotherOrder, option, mockserver.Depth(*depth))...)
			})
		}
	}
}

func TestExploreCatches(t *testing.T) {
	for name, tc := range map[string]struct {
		checkout setup
		option   mockserver.ExploreOption
		problem  string
		schedule string
	}{
		"a new key on each retry": {newKeyEachTry, nil, "charged 2 times", "once,drop-after"},
		"Unknown treated as failed": {withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
			if _, err := client.CreatePayment(ctx, order); err != nil {
				return mockserver.NotCharged
			}
			return mockserver.Charged
		}), nil, "believed NotCharged, but the order was charged", "once,504:1m0s"},
		"Unknown treated as paid": {withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
			_, _ = client.CreatePayment(ctx, order)
			return mockserver.Charged
		}), nil, "believed Charged, but the order had not been charged", "once,401"},
		"calling again after an error": {withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
			order.Intent = payonce.Intent{}
			if _, err := client.CreatePayment(ctx, order); err == nil {
				return mockserver.Charged
			}
			return beliefOf(client.CreatePayment(ctx, order))
		}), nil, "charged 2 times", "once,504:1m0s"},
		"an unknown key treated as failed": {func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
			c := callerOf(srv)
			return func(context.Context) mockserver.Belief {
				if c.pay("k", "order"); c.lookup("k").status == http.StatusNotFound {
					return mockserver.NotCharged
				}
				return mockserver.Unsure
			}
		}, nil, "only now is pay_1 charged", "once,late:1m0s"},
		"a key made from the amount":          {amountAsKey, mockserver.AfterAnotherOrder, "key-reused", "after-another-order"},
		"the order id as key, delivered late": {orderAsKey, mockserver.TwiceAfterExpiry, "charged 2 times", "twice-after-expiry"},
		"no key":                              {withHTTP(func(payonce.PaymentParams, int) string { return "" }), nil, "missing-key", "once"},
		"a double click past a paid flag": {func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
			client, order := sdk(t, srv), newOrder()
			var paid sync.Map
			return func(ctx context.Context) mockserver.Belief {
				if _, ok := paid.Load(order.Reference); ok {
					return mockserver.Charged
				}
				belief := beliefOf(client.CreatePayment(ctx, order))
				if belief == mockserver.Charged {
					paid.Store(order.Reference, true)
				}
				return belief
			}
		}, mockserver.TwiceAtOnce, "charged 2 times", "twice-at-once"},
		"a redelivery with a new intent": {withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
			order.Intent = payonce.Intent{}
			return beliefOf(client.CreatePayment(ctx, order))
		}), mockserver.TwiceInTurn, "charged 2 times", "twice-in-turn"},
	} {
		t.Run(name, func(t *testing.T) {
			var options []mockserver.ExploreOption
			if tc.option != nil {
				options = append(options, tc.option)
			}
			failure, _ := mockserver.Search(t, tc.checkout, options...)
			wantText(t, failure, tc.problem, "/schedule="+tc.schedule+"'")
		})
	}
}

// stubborn makes n requests under one key, and gets it wrong if its rule holds
// for the faults that they met.
func stubborn(n int, wrong func(faults string) bool) setup {
	return func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
		return func(context.Context) mockserver.Belief {
			var faults []string
			for range n {
				fault := mockserver.Fault("refused")
				if !errors.Is(callerOf(srv).pay("k", "order").err, syscall.ECONNREFUSED) {
					fault = srv.Requests()[srv.Stats().Requests-1].Fault
				}
				faults = append(faults, string(fault))
			}
			if wrong(strings.Join(faults, ",")) {
				return mockserver.Belief(9)
			}
			return mockserver.Unsure
		}
	}
}

func TestExploreTriesEverySequence(t *testing.T) {
	seen := map[string]bool{}
	failure, _ := mockserver.Search(t, stubborn(2, func(faults string) bool { seen[faults] = true; return false }), mockserver.ResendingProxy(true))
	if n := len(mockserver.Faults()) + 7; failure != "" || len(seen) != n*n { // with none, refused and five resent
		t.Errorf("two requests met %d sequences of faults, want %d; failure: %s", len(seen), n*n, failure)
	}

	for _, sequence := range []string{"drop-before,401,503", "none,cut-body,none,502", "none,none,none,none,502"} {
		failure, _ := mockserver.Search(t, stubborn(strings.Count(sequence, ",")+1, func(faults string) bool { return faults == sequence }))
		wantText(t, failure, "returned Belief(9)", "/schedule=once,"+sequence+"'")
	}

	failure, _ = mockserver.Search(t, stubborn(9, func(faults string) bool { return strings.Count(faults, "503") == 9 }))
	wantText(t, failure, "(9 times)", "/schedule=once,lasting-503'")
}

func TestExploreAcceptsHonestCheckouts(t *testing.T) {
	for name, checkout := range map[string]setup{
		"a decline": withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
			order.PaymentMethod = "pm_declined"
			return beliefOf(client.CreatePayment(ctx, order))
		}),
		"a refund in full": withSDK(func(ctx context.Context, client *payonce.Client, order payonce.PaymentParams) mockserver.Belief {
			if payment, err := client.CreatePayment(ctx, order); err == nil {
				if _, err := client.CreateRefund(ctx, payonce.RefundParams{PaymentID: payment.ID, Amount: order.Amount}); err == nil {
					return mockserver.NotCharged
				}
			}
			return mockserver.Unsure
		}),
		"never giving up": func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
			return func(context.Context) mockserver.Belief {
				for status := 0; status != 200 && status != 500; time.Sleep(10 * time.Second) {
					status = callerOf(srv).pay("k", "order").status
				}
				return mockserver.Unsure
			}
		},
	} {
		t.Run(name, func(t *testing.T) { mockserver.Explore(t, checkout, mockserver.Depth(1)) })
	}
}

func TestExploreRefusesAnEmptyProof(t *testing.T) {
	doing := func(work func(caller)) setup {
		return func(_ *testing.T, srv *mockserver.Server) mockserver.Checkout {
			return func(context.Context) mockserver.Belief {
				work(callerOf(srv))
				return mockserver.Unsure
			}
		}
	}
	for want, work := range map[string]func(caller){
		"never reached the server": func(c caller) {
			c.client = &http.Client{Transport: &http.Transport{}}
			c.pay("k", "order")
		},
		"no payment that was charged or declined": func(c caller) { c.post("/payments", "k", "{}") },
		"the checkout panicked: no card":          func(caller) { panic("no card") },
	} {
		failure, tried := mockserver.Search(t, doing(work))
		if wantText(t, failure, want); tried != 1 {
			t.Errorf("%s: tried %d schedules, want 1", want, tried)
		}
	}
	failure, _ := mockserver.Search(t, payOnce, mockserver.Depth(0))
	wantText(t, failure, "at least 1")
	failure, _ = mockserver.Search(t, payOnce, mockserver.Delivery("thrice"))
	wantText(t, failure, `unknown Delivery "thrice"`)
}

// inChild runs the tests that pattern selects in a process of their own.
func inChild(t *testing.T, pattern string) (output string, passed bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern)
	cmd.Env = append(os.Environ(), "MOCKSERVER_TEST_CHILD=1")
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func isChild() bool { return os.Getenv("MOCKSERVER_TEST_CHILD") != "" }

func TestExploreFailsTheTestAndItsCommandReplays(t *testing.T) {
	if isChild() {
		t.Run("the shop's (old) code", func(t *testing.T) {
			mockserver.Explore(t, func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
				t.Log("set up")
				return stubborn(4, func(faults string) bool { return faults == "late:1m0s,503,503,503" })(t, srv)
			})
		})
		return
	}
	output, passed := inChild(t, "^"+t.Name()+"$")
	command := regexp.MustCompile(`go test -run '(.*)'`).FindStringSubmatch(output)
	if passed || command == nil {
		t.Fatalf("want a failure with a command, got:\n%s", output)
	}
	output, passed = inChild(t, command[1])
	if wantText(t, output, command[0], "Belief(9)"); passed || strings.Count(output, "set up") != 1 {
		t.Errorf("want one schedule that fails, got:\n%s", output)
	}

	test, _, _ := strings.Cut(command[1], "schedule=")
	output, passed = inChild(t, test+"schedule=once,502,refused")
	if wantText(t, output, "[fault 502]", "a connection is refused"); !passed {
		t.Errorf("want a schedule that passes, got:\n%s", output)
	}
	output, _ = inChild(t, test+"schedule=once,flood")
	wantText(t, output, "FAIL", `unknown fault "flood"`)
}

func TestExploreExplainsABrokenShop(t *testing.T) {
	for name, tc := range map[string]struct {
		setup setup
		want  []string
	}{
		"fatal": {func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
			return func(context.Context) mockserver.Belief {
				if callerOf(srv).pay("k", "order").status == http.StatusUnauthorized {
					t.Fatal("my own check")
				}
				return mockserver.Unsure
			}
		}, []string{"my own check", "[fault 401]", "/schedule=once,401'"}},
		"leak": {func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
			go func() { select {} }()
			return payOnce(t, srv)
		}, []string{"t.Cleanup should stop", "/schedule=once'"}},
		"mutex": {func(t *testing.T, srv *mockserver.Server) mockserver.Checkout {
			var mu sync.Mutex
			checkout := payOnce(t, srv)
			return func(ctx context.Context) mockserver.Belief {
				mu.Lock()
				defer mu.Unlock()
				return checkout(ctx)
			}
		}, []string{"waits for a sync.Mutex", "/schedule="}},
	} {
		t.Run(name, func(t *testing.T) {
			if isChild() {
				if name == "mutex" {
					mockserver.SetHangTimeout(300 * time.Millisecond)
				}
				mockserver.Explore(t, tc.setup, mockserver.TwiceAtOnce)
				return
			}
			output, passed := inChild(t, t.Name())
			if wantText(t, output, tc.want...); passed {
				t.Error("the test passed")
			}
		})
	}
}
