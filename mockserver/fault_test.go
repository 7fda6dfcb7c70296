package mockserver_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// networks start a server on each transport that faults must work over.
var networks = map[string]func(*testing.T) (*mockserver.Server, caller){
	"memory": func(t *testing.T) (*mockserver.Server, caller) {
		srv := mockserver.Start(t, mockserver.InMemory())
		return srv, callerOf(srv)
	},
	"loopback": func(t *testing.T) (*mockserver.Server, caller) {
		srv := mockserver.Start(t)
		return srv, callerOf(srv)
	},
	"TLS":   func(t *testing.T) (*mockserver.Server, caller) { return behindTLS(t, false) },
	"HTTP2": func(t *testing.T) (*mockserver.Server, caller) { return behindTLS(t, true) },
}

func behindTLS(t *testing.T, http2 bool) (*mockserver.Server, caller) {
	srv := mockserver.New()
	front := httptest.NewUnstartedServer(srv)
	front.EnableHTTP2 = http2
	front.StartTLS()
	t.Cleanup(front.Close)
	t.Cleanup(srv.Close)
	c := callerOf(srv)
	c.client, c.url = front.Client(), front.URL
	return srv, c
}

func TestEachFaultOnEachNetwork(t *testing.T) {
	const brief = 5 * time.Millisecond
	cases := []struct {
		fault   mockserver.Fault
		status  int  // that the client sees; 0 for none
		broken  bool // whether the client gets an error
		body    string
		charges int
		repeat  int // the status of a repeat
	}{
		{mockserver.DropBefore, 0, true, "", 0, 200},
		{mockserver.DropAfter, 0, true, "", 1, 200},
		{mockserver.CutBody, 200, true, `{"paymentId"`, 1, 200},
		{mockserver.GarbleBody, 200, false, "<html>", 1, 200},
		{mockserver.StallBefore.For(brief), 0, true, "", 0, 200},
		{mockserver.StallAfter.For(brief), 0, true, "", 1, 200},
		{mockserver.StallBody.For(brief), 200, true, `{"paymentId"`, 1, 200},
		{mockserver.Slow.For(brief), 200, false, "succeeded", 1, 200},
		{mockserver.Late.For(brief), 0, true, "", 1, 200},
		{mockserver.Unauthorized, 401, false, "unauthorized", 0, 200},
		{mockserver.RateLimited, 429, false, "rate_limited", 0, 200},
		{mockserver.Unavailable, 503, false, "not_executed", 0, 200},
		{mockserver.BadGateway, 502, false, "Bad Gateway", 1, 200},
		{mockserver.GatewayTimeout.For(brief), 504, false, "Gateway Timeout", 1, 200},
		{mockserver.ErrorBefore, 500, false, "outcome_unknown", 0, 500},
		{mockserver.ErrorAfter, 500, false, "outcome_unknown", 1, 500},
		{mockserver.Resent(401), 401, false, "unauthorized", 1, 200},
		{mockserver.Resent(404), 404, false, "not_found", 1, 200},
		{mockserver.Resent(499), 499, false, "refused", 1, 200},
		{mockserver.Resent(503), 503, false, "not_executed", 1, 200},
	}
	if len(cases) != len(mockserver.Faults())+4 {
		t.Fatalf("%d cases for %d faults", len(cases), len(mockserver.Faults()))
	}
	for network, start := range networks {
		for _, tc := range cases {
			t.Run(network+"/"+string(tc.fault), func(t *testing.T) {
				srv, c := start(t)
				srv.Script(tc.fault)
				a := c.pay("k", "order")
				if a.status != tc.status || (a.err != nil) != tc.broken || !strings.Contains(a.body, tc.body) {
					t.Errorf("got %d %q (error %v), want %+v", a.status, a.body, a.err, tc)
				}
				srv.Wait()
				wantCharges(t, srv, tc.charges)
				if log := srv.Requests(); len(log) != 1 || log[0].Fault != tc.fault || !log[0].Done {
					t.Errorf("log = %v, want one finished request with the fault", log)
				}
				c.lookup("k").want(t, []int{404, 200}[tc.charges])
				if c.pay("k", "order").want(t, tc.repeat); tc.repeat == 200 {
					wantCharges(t, srv, 1)
				}
			})
		}
	}
}

func TestStallLastsUntilTheClientLeaves(t *testing.T) {
	for _, fault := range []mockserver.Fault{mockserver.StallBefore, mockserver.StallAfter, mockserver.StallBody} {
		inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
			srv.Script(fault)
			impatient := *c.client
			impatient.Timeout, c.client = time.Hour, &impatient
			start := time.Now()
			if a := c.pay("k", "order"); a.err == nil || time.Since(start) != time.Hour {
				t.Errorf("%s: got %+v after %v, want a timeout after 1h", fault, a, time.Since(start))
			}
		})
	}
}

func TestGatewayTimeoutLeavesTheChargeRunning(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Script(mockserver.GatewayTimeout)
		c.pay("k", "order")
		time.Sleep(999 * time.Millisecond)
		c.pay("k", "order").want(t, 409)
		wantCharges(t, srv, 0)
		time.Sleep(2 * time.Millisecond)
		c.pay("k", "order").want(t, 200).wantReplayed(t, "true")
	})
}

func TestLateRequestChargesUnlessResolved(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Sustain(mockserver.Late.For(time.Minute))
		c.pay("left", "a")
		c.pay("resolved", "b")
		c.lookup("left").want(t, 404, "key_unknown")
		c.resolve("resolved").want(t, 410, "abandoned", `"idempotencyKey":"resolved"`)
		srv.Wait()
		c.lookup("left").want(t, 200)
		c.lookup("resolved").want(t, 410)
		wantCharges(t, srv, 1)
	})
}

func TestStoredErrorWithoutAChargeCanBeAbandoned(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Script(mockserver.ErrorBefore)
		c.pay("k", "order").want(t, 500).wantReplayed(t, "false")
		c.pay("k", "order").want(t, 500).wantReplayed(t, "true")
		c.resolve("k").want(t, 410)
		c.pay("k", "order").want(t, 410)
	})
}

func TestRetryAfterIsRoundedUp(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		for fault, want := range map[mockserver.Fault]string{"429": "", "429:1ms": "1", "429:2s": "2", "503:2500ms": "3"} {
			srv.Script(fault)
			if got := c.pay("k", "").wantReplayed(t, "").header.Get("Retry-After"); got != want {
				t.Errorf("%s: Retry-After = %q, want %q", fault, got, want)
			}
		}
	})
}

func TestScriptThenSustainThenRandom(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		if err := srv.Randomize(1, 1, mockserver.Mix{mockserver.Unauthorized: 1}); err != nil {
			t.Fatal(err)
		}
		srv.Sustain(mockserver.Unavailable)
		srv.Script(mockserver.RateLimited, mockserver.ErrorBefore.OnLookups(), mockserver.None)
		if n := srv.Stats().Scripted; n != 3 {
			t.Errorf("Scripted = %d, want 3", n)
		}
		c.pay("a", "a").want(t, 429)
		c.pay("a", "a").want(t, 200)
		c.pay("a", "a").want(t, 503)
		c.pay("a", "a").want(t, 503)
		c.lookup("a").want(t, 500)
		c.lookup("a").want(t, 200)
		srv.Sustain(mockserver.None, mockserver.Unavailable.OnLookups())
		c.pay("a", "a").want(t, 401)
		c.resolve("a").want(t, 503)
		srv.ClearFaults()
		c.pay("a", "a").want(t, 200)
		c.resolve("a").want(t, 200)
	})
}

func TestStormIsSeededAndInProportion(t *testing.T) {
	draw := func(seed uint64, n int, lookups bool) (faults []mockserver.Fault) {
		inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
			if err := srv.Randomize(seed, 0.3, mockserver.Storm()); err != nil {
				t.Fatal(err)
			}
			for range n {
				if c.pay("k", "order"); lookups && c.lookup("k").err != nil {
					t.Error("the storm hit a lookup")
				}
			}
			for _, r := range srv.Requests() {
				if r.MovesMoney {
					faults = append(faults, r.Fault)
				}
			}
		})
		return faults
	}
	const n = 6000
	faults := draw(1, n, false)
	if !slices.Equal(faults[:200], draw(1, 200, true)) || slices.Equal(faults[:200], draw(2, 200, false)) {
		t.Error("the faults do not follow from the seed alone")
	}
	shares := map[mockserver.Fault]float64{}
	for _, f := range faults {
		shares[f] += 1.0 / n
	}
	const sixth = 0.26 / 6
	for f, want := range map[mockserver.Fault]float64{
		"none": 0.7, "504": 0.04, "drop-before": sixth, "drop-after": sixth, "cut-body": sixth, "429": sixth, "502": sixth, "503": sixth,
	} {
		if deviation := math.Sqrt(want * (1 - want) / n); math.Abs(shares[f]-want) > 3*deviation {
			t.Errorf("%s hit %.3f of requests, want %.3f", f, shares[f], want)
		}
	}
}

func TestRandomizeRefusesBadInput(t *testing.T) {
	srv := mockserver.New()
	for _, tc := range []struct {
		rate float64
		mix  mockserver.Mix
		want string
	}{
		{30, nil, "between 0 and 1"},
		{math.NaN(), nil, "between 0 and 1"},
		{1, mockserver.Mix{"flood": 1}, `unknown fault "flood"`},
		{1, mockserver.Mix{"503": -1}, "negative"},
		{1, mockserver.Mix{"503": math.MaxFloat64, "502": math.MaxFloat64}, "too large"},
		{1, mockserver.Mix{"503": 0}, "zero"},
	} {
		wantText(t, fmt.Sprint(srv.Randomize(1, tc.rate, tc.mix)), tc.want)
	}
}

func TestFaultText(t *testing.T) {
	var got []mockserver.Fault
	if err := json.Unmarshal([]byte(`[" Drop-After ","slow: 90s@LOOKUPS","none@lookups",""]`), &got); err != nil {
		t.Fatal(err)
	}
	want := []mockserver.Fault{mockserver.DropAfter, mockserver.Slow.OnLookups().For(90 * time.Second), mockserver.None.OnLookups(), mockserver.None}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for text, want := range map[string]string{
		"500": "500-before, 500-after", "502:1s": "takes no duration", "slow:2": "such as slow:2s", "late:-1s": "positive",
		"resent-200": "resent-400 to resent-599", "resent-0404": "unknown fault", "resent-404:1s": "takes no duration",
	} {
		wantText(t, fmt.Sprint(new(mockserver.Fault).UnmarshalText([]byte(text))), want)
	}
}

func FuzzFaultText(f *testing.F) {
	for _, seed := range []string{"drop-after", "slow:2s@lookups", " 429 : 1h ", "none:1s", "@lookups"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second mockserver.Fault
		if first.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := second.UnmarshalText([]byte(first)); err != nil || second != first {
			t.Errorf("%q read as %q, then as %q (error %v)", text, first, second, err)
		}
	})
}

func TestARequestNamesItsOwnFault(t *testing.T) {
	srv := mockserver.Start(t)
	srv.Script(mockserver.Unavailable)
	for i, c := range []struct {
		fault           string
		status, charges int
	}{{" 500-After ", 500, 1}, {"none", 200, 2}, {"drop-sideways", 400, 2}, {"", 503, 2}} {
		key := strings.Repeat("k", i+1)
		req, err := http.NewRequest(http.MethodPost, srv.URL+"/payments", strings.NewReader(paymentBody(500, "pm_card", key)))
		if err != nil {
			t.Fatal(err)
		}
		req.Header = http.Header{"Authorization": {"Bearer sk_test"}, "Idempotency-Key": {key}, mockserver.FaultHeader: {c.fault}}
		resp, err := srv.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if charges := len(srv.Charges()); resp.StatusCode != c.status || charges != c.charges {
			t.Errorf("fault %q: status %d and %d charges, want %d and %d", c.fault, resp.StatusCode, charges, c.status, c.charges)
		}
	}
}
