package mockserver_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// spyT records what Start would tell a test.
type spyT struct {
	testing.TB
	cleanup func()
	errors  []string
}

func (s *spyT) Cleanup(f func())  { s.cleanup = f }
func (s *spyT) Error(args ...any) { s.errors = append(s.errors, fmt.Sprint(args...)) }

// verdictOn returns the errors with which Start fails a test that does this.
func verdictOn(t *testing.T, test func(*mockserver.Server, caller)) string {
	spy := &spyT{TB: t}
	synctest.Test(t, func(*testing.T) {
		srv := mockserver.Start(spy, mockserver.InMemory())
		test(srv, callerOf(srv))
		spy.cleanup()
	})
	return strings.Join(spy.errors, "\n")
}

func TestStartExplainsADoubleCharge(t *testing.T) {
	got := verdictOn(t, func(srv *mockserver.Server, c caller) {
		srv.Script(mockserver.DropAfter)
		c.pay("k1", "order-1")
		c.pay("other", "order-2")
		time.Sleep(time.Second)
		c.lookup("k1")
		c.pay("k2", "order-1")
	})
	const want = `mockserver: double-charge: reference "order-1" was charged twice (pay_1 and pay_3)
         +0s  POST /payments key=k1 reference=order-1 -> 200, money moved: pay_1 [fault drop-after]
         +1s  GET /payments/keys/k1 -> 200
         +1s  POST /payments key=k2 reference=order-1 -> 200, money moved: pay_3`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestStartFailsOnViolationsUnlessExpected(t *testing.T) {
	refund := func(c caller, key string) {
		c.post("/refunds", key, `{"paymentId":"pay_1","amount":1,"reference":"r"}`)
	}
	for _, tc := range []struct {
		kind  mockserver.ViolationKind
		cause func(*mockserver.Server, caller)
	}{
		{mockserver.MissingKey, func(_ *mockserver.Server, c caller) { c.pay("", "a").want(t, 400, "key_missing") }},
		{mockserver.MissingKey, func(_ *mockserver.Server, c caller) { c.pay("a b", "a").want(t, 400, "key_invalid") }},
		{mockserver.KeyReused, func(_ *mockserver.Server, c caller) { c.pay("k", "a"); c.pay("k", "b") }},
		{mockserver.DoubleRefund, func(_ *mockserver.Server, c caller) { c.pay("k", "a"); refund(c, "1"); refund(c, "2") }},
		{mockserver.DoubleCharge, func(srv *mockserver.Server, c caller) { // by a request still on its way when the test ends
			srv.Script(mockserver.Late.For(time.Hour))
			c.pay("1", "a")
			c.pay("2", "a")
		}},
	} {
		wantText(t, verdictOn(t, tc.cause), "mockserver: "+string(tc.kind)+": ", "+0s  POST /")
		if got := verdictOn(t, func(srv *mockserver.Server, c caller) { srv.Expect(tc.kind); tc.cause(srv, c) }); got != "" {
			t.Errorf("an expected violation failed the test: %s", got)
		}
		wantText(t, verdictOn(t, func(srv *mockserver.Server, _ caller) { srv.Expect(tc.kind) }), string(tc.kind), "there was none")
	}
}

func TestStartAllowsWhatIsNoViolation(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c.post("/payments", "declined", paymentBody(5, "pm_declined", "order"))
		for i, reference := range []string{"order", "Order", "order ", "", ""} {
			c.pay(fmt.Sprint(i), reference)
		}
		wantCharges(t, srv, 5)
	})
}

func TestTimelineStaysShort(t *testing.T) {
	got := verdictOn(t, func(_ *mockserver.Server, c caller) {
		for i := range 500 {
			c.pay(fmt.Sprint(i), "order")
		}
	})
	if wantText(t, got, "key=0 ", "477 more lines", "key=499 "); strings.Count(got, "\n") != 24 {
		t.Errorf("want a message and 24 lines, got:\n%s", got)
	}
}

func TestOnRequestLogsOneSafeLineEach(t *testing.T) {
	lines := make(chan string, 10)
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Script(mockserver.DropBefore, mockserver.Late)
		c.pay("k", "a\nb")
		c.pay("k", "a\nb")
		srv.Wait()
		c.pay("k", "a\nb")
		c.get("/no%0Awhere" + strings.Repeat("x", 1000))
		encoded, err := json.Marshal([]any{srv.Requests(), srv.Charges()})
		if err != nil || strings.Contains(string(encoded), "sk_test") {
			t.Errorf("want JSON without the API key, got %s (error %v)", encoded, err)
		}
	}, mockserver.OnRequest(func(r mockserver.Request) { lines <- r.String() }))
	close(lines)
	var got []string
	for line := range lines {
		got = append(got, line)
	}
	want := []string{
		`#1 POST /payments key=k reference="a\nb" -> not executed [fault drop-before]`,
		`#2 POST /payments key=k reference="a\nb" -> 200, money moved: pay_1 [fault late]`,
		`#3 POST /payments key=k reference="a\nb" -> 200 replayed`,
		`#4 GET "/no\nwhere` + strings.Repeat("x", 91) + `..." -> 404 not_found`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestResetForgetsEverything(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c.pay("k", "a")
		c.pay("k", "b")
		srv.Advance(time.Hour)
		srv.Script(mockserver.Late.For(time.Hour), mockserver.Unavailable)
		c.pay("late", "c")
		srv.Reset()
		time.Sleep(2 * time.Hour)
		if stats := srv.Stats(); stats != (mockserver.Stats{}) || len(srv.Requests()) > 0 || !srv.Now().Equal(time.Now()) {
			t.Errorf("after Reset: %+v at %v", stats, srv.Now())
		}
		c.pay("k", "b").want(t, 200, "pay_1").wantReplayed(t, "false")
	})
}

func TestCloseEndsStallsAndFinishesSlowWork(t *testing.T) {
	for network, start := range networks {
		t.Run(network, func(t *testing.T) {
			srv, c := start(t)
			srv.Script(mockserver.GatewayTimeout.For(time.Hour), mockserver.StallAfter)
			c.pay("slow", "a")
			stalled := make(chan answer)
			go func() { stalled <- c.pay("stalled", "b") }()
			for srv.Stats().Charges == 0 {
				time.Sleep(time.Millisecond)
			}
			srv.Close()
			if a := <-stalled; a.err == nil {
				t.Errorf("the stalled request got %+v", a)
			}
			wantCharges(t, srv, 2)
		})
	}
}

func TestInspectorsReturnCopies(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c.pay("k", "order")
		srv.Charges()[0].Amount = 1
		srv.Requests()[0].Body[0] = '!'
		if srv.Charges()[0].Amount != 50_000 || string(srv.Requests()[0].Body) != paymentBody(50_000, "pm_card", "order") {
			t.Error("a caller changed the server's records")
		}
	})
}

func TestImportsNeitherTheClientNorADriver(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}").Output()
	if err != nil {
		t.Fatal(err)
	}
	const module = "github.com/payonce/payonce"
	for path := range strings.FieldsSeq(string(out)) {
		judged := strings.HasPrefix(path, module+"/internal/provider") || strings.HasPrefix(path, module+"/internal/engine")
		if judged || !strings.HasPrefix(path, module+"/") && path != "github.com/cenkalti/backoff/v4" {
			t.Errorf("mockserver imports %s", path)
		}
	}
}
