package payonce_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

func mockClient(t *testing.T, srv *mockserver.Server, cfg payonce.Config) *payonce.Client {
	cfg.BaseURL, cfg.HTTPClient = srv.URL, srv.Client()
	return newClient(t, cfg)
}

// onMock runs test on virtual time, with a default client of a mock.
func onMock(t *testing.T, test func(*testing.T, *mockserver.Server, *payonce.Client), options ...mockserver.Option) {
	synctest.Test(t, func(t *testing.T) {
		srv := mockserver.Start(t, append(options, mockserver.InMemory())...)
		test(t, srv, mockClient(t, srv, payonce.Config{}))
	})
}

// onBothContracts runs test on a core-only server, where a charge whose reply
// is lost for good stays Unknown, and on a full one, where the lookup finds it.
func onBothContracts(t *testing.T, test func(t *testing.T, srv *mockserver.Server, client *payonce.Client, lostReply payonce.Outcome)) {
	for name, tc := range map[string]struct {
		options   []mockserver.Option
		lostReply payonce.Outcome
	}{"core": {[]mockserver.Option{mockserver.CoreOnly()}, payonce.Unknown}, "full": {nil, payonce.Succeeded}} {
		t.Run(name, func(t *testing.T) {
			onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) { test(t, srv, client, tc.lostReply) }, tc.options...)
		})
	}
}

func writesTo(srv *mockserver.Server) (writes []mockserver.Request) {
	for _, r := range srv.Requests() {
		if r.MovesMoney {
			writes = append(writes, r)
		}
	}
	return writes
}

// wantCharges checks the ledger, and that all writes were the same request.
func wantCharges(t *testing.T, srv *mockserver.Server, n int) {
	t.Helper()
	srv.Wait()
	if got := srv.Charges(); len(got) != n {
		t.Errorf("the server charged %+v, want %d charges", got, n)
	}
	writes := writesTo(srv)
	for _, w := range writes {
		if w.Key != writes[0].Key || !bytes.Equal(w.Body, writes[0].Body) {
			t.Errorf("sent %v after %v", w, writes[0])
		}
	}
}

func TestOneChargeThroughEachFaultOnRealSockets(t *testing.T) {
	const short = 20 * time.Millisecond
	for _, fault := range []mockserver.Fault{
		mockserver.DropBefore, mockserver.DropAfter, mockserver.CutBody, mockserver.GarbleBody,
		mockserver.StallBefore.For(short), mockserver.StallAfter.For(short), mockserver.StallBody.For(short),
		mockserver.Late.For(short), mockserver.GatewayTimeout.For(short),
		mockserver.RateLimited, mockserver.Unavailable, mockserver.BadGateway,
	} {
		t.Run(string(fault), func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, serve serveFunc) {
				srv := mockserver.New(mockserver.CoreOnly())
				defer srv.Close()
				srv.Script(fault, fault)
				payment, err := clientOf(t, serve(srv.ServeHTTP), payonce.RetryPolicy{InitialBackoff: time.Millisecond}).CreatePayment(t.Context(), order)
				wantOutcome(t, payonce.Succeeded, payment, err)
				if wantCharges(t, srv, 1); payment.ID != srv.Charges()[0].ID || len(writesTo(srv)) < 3 {
					t.Errorf("got %+v after %v", payment, srv.Requests())
				}
			})
		})
	}
}

func TestChargedButTheReplyNeverDecodes(t *testing.T) {
	onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, lostReply payonce.Outcome) {
		srv.Sustain(mockserver.GarbleBody)
		payment, err := client.CreatePayment(t.Context(), order)
		e := checked(t, lostReply, payment, err)
		if wantCharges(t, srv, 1); e != nil && e.Intent.Key() != srv.Charges()[0].Key {
			t.Errorf("the error has intent %v", e.Intent)
		}
	})
}

func TestChargedThenRefusedToTheEnd(t *testing.T) {
	for _, refusal := range []mockserver.Fault{mockserver.RateLimited, mockserver.Unauthorized} {
		onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, lostReply payonce.Outcome) {
			srv.Script(mockserver.DropAfter)
			srv.Sustain(refusal)
			payment, err := client.CreatePayment(t.Context(), order)
			wantOutcome(t, lostReply, payment, err)
			wantCharges(t, srv, 1)
		})
	}
}

func TestFirstRequestOutlastsTheCall(t *testing.T) {
	onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, _ payonce.Outcome) {
		srv.Script(mockserver.Slow.For(40 * time.Second))
		payment, err := client.CreatePayment(t.Context(), order)
		if e := checked(t, payonce.Unknown, payment, err); e.StatusCode != http.StatusConflict {
			t.Error(err)
		}
		payment, err = client.CreatePayment(t.Context(), withIntent(order, payonce.IntentOf(err)))
		wantOutcome(t, payonce.Succeeded, payment, err)
		wantCharges(t, srv, 1)
	})
}

func TestHalfABodyThenSilence(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		srv.Script(mockserver.StallBody)
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)
		writes := writesTo(srv)
		if wantCharges(t, srv, 1); len(writes) != 2 || writes[1].Time.Sub(writes[0].Time).Truncate(time.Second) != 10*time.Second {
			t.Errorf("sent %v", writes)
		}
	}, mockserver.CoreOnly())
}

func TestEachIntentHasItsOwnKey(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		p := payonce.PaymentParams{Amount: 100, Currency: " krw", PaymentMethod: "pm_card", Metadata: map[string]string{"주문": "<&>"}}
		before := p
		before.Metadata = maps.Clone(p.Metadata)
		first, err1 := client.CreatePayment(t.Context(), p)
		second, err2 := client.CreatePayment(t.Context(), p)
		if err := errors.Join(err1, err2); err != nil {
			t.Fatal(err)
		}
		refund, err := client.CreateRefund(t.Context(), payonce.RefundParams{PaymentID: first.ID, Amount: 100})
		wantOutcome(t, payonce.Succeeded, refund, err)
		keys := map[string]bool{first.Intent.Key(): true, second.Intent.Key(): true, refund.Intent.Key(): true}
		if len(keys) != 3 || len(srv.Charges()) != 2 || srv.Refunds()[0].Key != refund.Intent.Key() {
			t.Errorf("sent %v", srv.Requests())
		}
		if !reflect.DeepEqual(p, before) {
			t.Errorf("the params became %+v", p)
		}
	})
}

func TestContextEndsDuringAWait(t *testing.T) {
	// A 429 leaves doubt too: the call is over before the key can be resolved.
	for _, fault := range []mockserver.Fault{mockserver.DropAfter, mockserver.RateLimited} {
		onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, _ payonce.Outcome) {
			srv.Script(fault, mockserver.RateLimited.For(20*time.Second))
			ctx, cancel := context.WithCancel(t.Context())
			start := time.Now()
			time.AfterFunc(time.Second, cancel)
			payment, err := client.CreatePayment(ctx, order)
			e := checked(t, payonce.Unknown, payment, err)
			if !errors.Is(err, context.Canceled) || time.Since(start) != time.Second || e.Intent.Key() != srv.Requests()[0].Key {
				t.Errorf("after %v: %v", time.Since(start), err)
			}
		})
	}
}

func TestChargedIntentResumedAfter25Hours(t *testing.T) {
	onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, lostReply payonce.Outcome) {
		p := withIntent(order, payonce.NewIntent())
		payment, err := client.CreatePayment(t.Context(), p)
		wantOutcome(t, payonce.Succeeded, payment, err)
		time.Sleep(25 * time.Hour)
		payment, err = client.CreatePayment(t.Context(), p)
		wantOutcome(t, lostReply, payment, err)
		if wantCharges(t, srv, 1); len(writesTo(srv)) != 1 || err != nil && !errors.Is(err, payonce.ErrKeyExpired) {
			t.Errorf("sent %v: %v", srv.Requests(), err)
		}
	})
}

func TestChangedAmountUnderOneIntent(t *testing.T) {
	onBothContracts(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client, _ payonce.Outcome) {
		srv.Expect(mockserver.KeyReused)
		p := withIntent(order, payonce.NewIntent())
		_, _ = client.CreatePayment(t.Context(), p)
		p.Amount++
		payment, err := client.CreatePayment(t.Context(), p)
		if wantOutcome(t, payonce.Unknown, payment, err); !errors.Is(err, payonce.ErrKeyReused) || len(srv.Charges()) != 1 {
			t.Error(err)
		}
	})
}

func TestDeclines(t *testing.T) {
	p := order
	p.PaymentMethod = "pm_declined"
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		srv.Script(mockserver.DropAfter)
		payment, err := client.CreatePayment(t.Context(), p)
		e := checked(t, payonce.Declined, payment, err)
		if wantCharges(t, srv, 0); e.Code != "card_declined" || e.RequestID == "" {
			t.Errorf("got %#v", e)
		}
		payment, err = client.GetPayment(t.Context(), e.PaymentID)
		wantOutcome(t, payonce.Declined, payment, err)
	})
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		payment, err := client.CreatePayment(t.Context(), p)
		e := checked(t, payonce.Unknown, payment, err) // a bare 500 may follow a charge
		client = mockClient(t, srv, payonce.Config{Declined: func(status int, body []byte) bool {
			return status == 500 && bytes.Contains(body, []byte(e.Message))
		}})
		payment, err = client.CreatePayment(t.Context(), withIntent(p, e.Intent))
		wantOutcome(t, payonce.Declined, payment, err)
		wantCharges(t, srv, 0)
	}, mockserver.CoreOnly())
}

func TestServerThatAnswersEveryRepeatWith409(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		srv.Script(mockserver.DropAfter)
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Unknown, payment, err)
		wantCharges(t, srv, 1)
	}, mockserver.CoreOnly(), mockserver.ConflictOnRepeat())
}

func TestResolveBlocksARequestThatArrivesLate(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		srv.Script(mockserver.Late.For(time.Minute), mockserver.Unauthorized)
		payment, err := client.CreatePayment(t.Context(), order)
		intent := checked(t, payonce.Unknown, payment, err).Intent
		payment, err = client.LookupPayment(t.Context(), intent)
		wantOutcome(t, payonce.Unknown, payment, err)
		payment, err = client.ResolvePayment(t.Context(), intent)
		wantOutcome(t, payonce.NotExecuted, payment, err)
		for _, pause := range []time.Duration{2 * time.Minute, 25 * time.Hour} {
			time.Sleep(pause)
			payment, err = client.CreatePayment(t.Context(), withIntent(order, intent))
			wantOutcome(t, payonce.NotExecuted, payment, err)
		}
		wantCharges(t, srv, 0)
	})
}

func TestEveryWayToAPaymentAgrees(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		p := withIntent(order, payonce.NewIntent())
		p.Metadata = map[string]string{"note": strings.Repeat("<", 32<<10-4)} // the largest request there is
		created, err1 := client.CreatePayment(t.Context(), p)
		again, err2 := client.CreatePayment(t.Context(), p)
		found, err3 := client.LookupPayment(t.Context(), p.Intent)
		resolved, err4 := client.ResolvePayment(t.Context(), p.Intent)
		got, err5 := client.GetPayment(t.Context(), srv.Charges()[0].ID)
		if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
			t.Fatal(err)
		}
		if !again.Replayed || !got.Intent.IsZero() || !created.CreatedAt.Equal(time.Now()) {
			t.Errorf("got %+v and %+v", again, got)
		}
		again.Replayed, got.Intent = false, p.Intent
		want := payonce.Payment{
			ID: srv.Charges()[0].ID, Amount: p.Amount, Currency: p.Currency, Status: "succeeded",
			Reference: p.Reference, Metadata: p.Metadata, CreatedAt: created.CreatedAt, Intent: p.Intent,
		}
		for i, payment := range []*payonce.Payment{created, again, found, resolved, got} {
			if !reflect.DeepEqual(*payment, want) {
				t.Errorf("way %d gave %.200v", i, *payment)
			}
		}
	})
}

func TestRefunds(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, client *payonce.Client) {
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)

		srv.Script(mockserver.GatewayTimeout, mockserver.CutBody)
		p := payonce.RefundParams{PaymentID: payment.ID, Amount: 30_000, Reference: "return-1"}
		refund, err := client.CreateRefund(t.Context(), p)
		wantOutcome(t, payonce.Succeeded, refund, err)
		found, err := client.LookupRefund(t.Context(), refund.Intent)
		if wantOutcome(t, payonce.Succeeded, found, err); found.ID != srv.Refunds()[0].ID || found.PaymentID != payment.ID || found.Amount != p.Amount {
			t.Errorf("found %+v", found)
		}

		for _, p := range []payonce.RefundParams{{PaymentID: payment.ID, Amount: 30_000}, {PaymentID: "pay_none", Amount: 1}} {
			srv.Script(mockserver.DropAfter)
			refund, err = client.CreateRefund(t.Context(), p)
			refund, err = client.ResolveRefund(t.Context(), checked(t, payonce.NotExecuted, refund, err).Intent)
			wantOutcome(t, payonce.NotExecuted, refund, err)
		}
		if len(srv.Refunds()) != 1 {
			t.Errorf("refunded %+v", srv.Refunds())
		}
	})
}

func TestConcurrentCallsShareOneClient(t *testing.T) {
	srv := mockserver.Start(t)
	if err := srv.Randomize(1, 0.3, mockserver.Mix{mockserver.DropAfter: 1, mockserver.CutBody: 1, mockserver.Slow.For(10 * time.Millisecond): 1}); err != nil {
		t.Fatal(err)
	}
	client := newClient(t, payonce.Config{BaseURL: srv.URL + "/", Retry: payonce.RetryPolicy{InitialBackoff: time.Millisecond}})
	var calls sync.WaitGroup
	for i := range 50 {
		p := withIntent(order, payonce.NewIntent())
		p.Reference = strconv.Itoa(i)
		for range 4 {
			calls.Go(func() {
				if payment, err := client.CreatePayment(t.Context(), p); err != nil || payment.Reference != p.Reference {
					t.Errorf("got %+v, %v", payment, err)
				}
			})
		}
	}
	if calls.Wait(); len(srv.Charges()) != 50 {
		t.Errorf("%d charges", len(srv.Charges()))
	}
}

func TestLog(t *testing.T) {
	onMock(t, func(t *testing.T, srv *mockserver.Server, _ *payonce.Client) {
		var out bytes.Buffer
		client := mockClient(t, srv, payonce.Config{Logger: slog.New(slog.NewTextHandler(&out, nil))})
		_, _ = client.CreatePayment(t.Context(), payonce.PaymentParams{Amount: 1, Currency: "KRW", PaymentMethod: "pm_card"})
		srv.Script(mockserver.BadGateway, mockserver.Unauthorized)
		_, err := client.CreatePayment(t.Context(), order)
		intent, lines := payonce.IntentOf(err), strings.Split(strings.TrimSpace(out.String()), "\n")
		want := []string{
			fmt.Sprintf(`level=INFO msg="payonce attempt" operation=pay reference=order-1042 key=%s attempt=1 status=502 error=<nil> duration=`, intent.Key()),
			fmt.Sprintf(`level=WARN msg="payonce outcome unknown" operation=pay reference=order-1042 key=%s intent=%s`, intent.Key(), intent),
		}
		if len(lines) != 2 || !strings.Contains(lines[0], want[0]) || !strings.Contains(lines[1], want[1]) {
			t.Errorf("logged %q, want %q", lines, want)
		}
	}, mockserver.CoreOnly())
}
