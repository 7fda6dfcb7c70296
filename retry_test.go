package payonce_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/payonce/payonce"
)

// waits pays through replies, and returns the pauses that the server saw between attempts.
func waits(t *testing.T, policy payonce.RetryPolicy, replies steps) (pauses []time.Duration) {
	s := &script{writes: replies}
	_, _ = s.client(t, payonce.Config{Retry: policy}).CreatePayment(t.Context(), order)
	for i := 1; i < len(s.sent); i++ {
		pauses = append(pauses, s.sent[i].at.Sub(s.sent[i-1].at))
	}
	return pauses
}

func TestBackoffIsExponentialWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := map[time.Duration]bool{}
		for range 20 {
			mean := 50 * time.Millisecond
			pauses := waits(t, payonce.RetryPolicy{MaxAttempts: 9}, steps{reset})
			for i, pause := range pauses {
				if pause < mean/2 || pause > mean*3/2+1 {
					t.Errorf("wait %d is %v, want %v ± 50%%", i+1, pause, mean)
				}
				mean = min(2*mean, 2*time.Second*2/3-1)
			}
			seen[pauses[0]], seen[pauses[7]] = true, true
		}
		if len(seen) < 38 {
			t.Errorf("only %d of 40 waits differ", len(seen))
		}
	})
}

func TestProcessingWaitsGrowGently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses := waits(t, payonce.RetryPolicy{}, steps{respond(409, "")})
		if last := pauses[len(pauses)-1]; pauses[5] > 500*time.Millisecond || last < time.Second || last > 2*time.Second {
			t.Errorf("waited %v", pauses)
		}
	})
}

func TestWaitsStayInBoundsForAnyPolicy(t *testing.T) {
	duration := rapid.Custom(func(t *rapid.T) time.Duration {
		return time.Duration(rapid.Int64Range(int64(time.Millisecond), int64(24*time.Hour)).Draw(t, "ns"))
	})
	for seed := range 50 {
		a, b := duration.Example(seed), duration.Example(1000+seed)
		policy := payonce.RetryPolicy{MaxAttempts: 100, MaxElapsed: 24 * time.Hour, InitialBackoff: min(a, b), MaxBackoff: max(a, b)}
		synctest.Test(t, func(t *testing.T) {
			for _, pause := range waits(t, policy, steps{respond(409, ""), respond(429, "")}) {
				if pause < policy.InitialBackoff/3-1 || pause > policy.MaxBackoff {
					t.Fatalf("waited %v under %+v", pause, policy)
				}
			}
		})
	}
}

func TestRetryAfterIsAFloor(t *testing.T) {
	for value, floor := range map[string]time.Duration{
		"3": 3 * time.Second, " 1.5 ": 1500 * time.Millisecond,
		"Mon, 01 Jan 2024 00:00:04 GMT": 4 * time.Second, // by the server's clock, not ours
		"Mon, 01 Jan 2018 00:00:00 GMT": 0, "0": 0, "-5": 0, "soon": 0, "NaN": 0,
	} {
		for _, status := range []int{409, 429, 502, 503} {
			synctest.Test(t, func(t *testing.T) {
				reply := respond(status, "", "Retry-After", value, "Date", "Mon, 01 Jan 2024 00:00:00 GMT")
				pauses := waits(t, payonce.RetryPolicy{}, steps{reply, reply, paid})
				if len(pauses) != 2 || pauses[0] <= floor || pauses[0] > floor*6/5+300*time.Millisecond || pauses[0] == pauses[1] {
					t.Errorf("%d with Retry-After %q: waited %v", status, value, pauses)
				}
			})
		}
	}
}

func TestWaitThatCannotFitEndsTheCallAtOnce(t *testing.T) {
	for _, value := range []string{"26", "9223372037", strings.Repeat("9", 400), "Fri, 31 Dec 9999 23:59:59 GMT"} {
		synctest.Test(t, func(t *testing.T) {
			s, start := &script{writes: steps{respond(429, "", "Retry-After", value)}}, time.Now()
			payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
			wantOutcome(t, payonce.NotExecuted, payment, err)
			wantText(t, err, "no time left")
			if s.wantSent(t, 1); time.Since(start) != 0 {
				t.Errorf("Retry-After %.20s took %v", value, time.Since(start))
			}
		})
	}
}

func FuzzRetryAfter(f *testing.F) {
	for _, value := range []string{"1", "1e309", "-0", "Inf", "0x1p4", "Sat, 01 Jan 2000 00:00:09 GMT"} {
		f.Add(value, "Sat, 01 Jan 2000 00:00:00 GMT")
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		synctest.Test(t, func(t *testing.T) {
			for _, pause := range waits(t, payonce.RetryPolicy{}, steps{respond(429, "", "Retry-After", value, "Date", date), paid}) {
				if pause < 25*time.Millisecond || pause > 25*time.Second {
					t.Errorf("waited %v", pause)
				}
			}
		})
	})
}

func TestOnlyTheCallersDeadlineMatchesDeadlineExceeded(t *testing.T) {
	for name, replies := range map[string]steps{"silent": {silent}, "throttled": {respond(503, "", "Retry-After", "60")}, "failing": {reset}} {
		synctest.Test(t, func(t *testing.T) {
			for limit, want := range map[time.Duration]bool{5 * time.Second: true, time.Minute: false} {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				start := time.Now()
				payment, err := (&script{writes: replies}).client(t, payonce.Config{}).CreatePayment(ctx, order)
				cancel()
				wantOutcome(t, payonce.Unknown, payment, err)
				if errors.Is(err, context.DeadlineExceeded) != want || time.Since(start) > min(limit, 25*time.Second) {
					t.Errorf("%s, with %v: after %v, %v", name, limit, time.Since(start), err)
				}
			}
		})
	}
}

func TestEndedContextSendsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := &script{writes: steps{paid}}
	for intent, want := range map[payonce.Intent]payonce.Outcome{{}: payonce.NotExecuted, payonce.NewIntent(): payonce.Unknown} {
		payment, err := s.client(t, payonce.Config{}).CreatePayment(ctx, withIntent(order, intent))
		if e := checked(t, want, payment, err); !errors.Is(err, context.Canceled) || e.MayHaveExecuted {
			t.Errorf("got %#v", e)
		}
	}
	s.wantSent(t, 0)
}

func TestOnAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []payonce.Attempt
		s := &script{writes: steps{reset, respond(409, "", "X-Request-Id", "req_2"), paid.Delay(30 * time.Millisecond)}}
		client := s.client(t, payonce.Config{OnAttempt: func(_ context.Context, a payonce.Attempt) { got = append(got, a) }})
		payment, err := client.CreatePayment(t.Context(), order)
		wantOutcome(t, payonce.Succeeded, payment, err)
		key := payment.Intent.Key()
		want := []payonce.Attempt{
			{Number: 1, Key: key, Err: got[0].Err, Wait: s.sent[1].at.Sub(s.sent[0].at)},
			{Number: 2, Key: key, StatusCode: 409, RequestID: "req_2", Wait: s.sent[2].at.Sub(s.sent[1].at)},
			{Number: 3, Key: key, StatusCode: 200},
		}
		for i := range want {
			want[i].Operation, want[i].Reference = "pay", order.Reference
		}
		want[2].Duration = 30 * time.Millisecond
		if wantText(t, got[0].Err, "reset"); len(got) != 3 || [3]payonce.Attempt(got) != [3]payonce.Attempt(want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

// failingWhile returns a client whose writes get a 503 while failing says so, and their count.
func failingWhile(t *testing.T, failing func(*http.Request) bool) (*payonce.Client, *atomic.Int64) {
	var writes atomic.Int64
	return newClient(t, payonce.Config{BaseURL: scriptedURL, HTTPClient: &http.Client{
		Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			time.Sleep(time.Millisecond)
			if req.Method == http.MethodGet {
				return paid(req)
			}
			if writes.Add(1); failing(req) {
				return respond(503, "")(req)
			}
			return paid(req)
		}),
	}}), &writes
}

func TestCallsSitOutAnOutageTogether(t *testing.T) {
	// A fast server gets its backlog over few connections, and a slow one still gets it in time.
	for latency, want := range map[time.Duration]struct {
		atOnce int64
		took   time.Duration
	}{time.Millisecond: {50, 11 * time.Second}, time.Second: {700, 15 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var running atomic.Int64
			client, writes := failingWhile(t, func(*http.Request) bool {
				if time.Since(start) < 10*time.Second {
					return true
				}
				defer running.Add(-1)
				if n := running.Add(1); n == want.atOnce {
					t.Errorf("%d requests at once", n)
				}
				time.Sleep(latency)
				return false
			})
			var calls sync.WaitGroup
			for range 1000 {
				calls.Go(func() {
					if _, err := client.CreatePayment(t.Context(), order); err != nil {
						t.Error(err)
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			calls.Wait()
			if n, took := writes.Load(), time.Since(start); n > 1100 || took > want.took {
				t.Errorf("1000 payments took %d requests and %v", n, took)
			}
		})
	}
}

func TestCallHeldBackAndNeverSentIsNotExecuted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent sync.Map
		client, _ := failingWhile(t, func(req *http.Request) bool { sent.Store(req.Header.Get("Idempotency-Key"), true); return true })
		var calls sync.WaitGroup
		var held atomic.Int64
		for range 500 {
			calls.Go(func() {
				_, err := client.CreatePayment(t.Context(), order)
				want := payonce.Unknown
				if _, ok := sent.Load(payonce.IntentOf(err).Key()); !ok {
					want = payonce.NotExecuted
					held.Add(1)
				}
				if payonce.OutcomeOf(err) != want {
					t.Errorf("want %v: %v", want, err)
				}
			})
			time.Sleep(2 * time.Millisecond)
		}

		start := time.Now()
		if _, err := client.GetPayment(t.Context(), "pay_1"); err != nil || time.Since(start) != time.Millisecond {
			t.Errorf("a read took %v: %v", time.Since(start), err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Microsecond, cancel)
		if _, err := client.CreatePayment(ctx, order); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelling a held call gave %v", err)
		}
		if calls.Wait(); held.Load() < 300 {
			t.Errorf("only %d calls were held back", held.Load())
		}
	})
}

func TestBadRequestsDoNotHoldUpHealthyOnes(t *testing.T) {
	type badKey struct{}
	// More than a few bad requests in a row look like an outage, until a healthy call has probed.
	for bad, firstTakes := range map[int]time.Duration{1: time.Millisecond, 7: time.Millisecond, 200: 251 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := failingWhile(t, func(req *http.Request) bool { return req.Context().Value(badKey{}) != nil })
			var calls sync.WaitGroup
			for range bad {
				calls.Go(func() { _, _ = client.CreatePayment(context.WithValue(t.Context(), badKey{}, true), order) })
			}
			limit := firstTakes
			for range 5 {
				time.Sleep(3 * time.Second)
				start := time.Now()
				if _, err := client.CreatePayment(t.Context(), order); err != nil || time.Since(start) > limit {
					t.Errorf("beside %d bad requests, a healthy one took %v: %v", bad, time.Since(start), err)
				}
				limit = time.Millisecond
			}
			calls.Wait()
		})
	}
}
