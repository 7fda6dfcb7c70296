package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

func TestMockFindsADoubleChargeAndLogsIt(t *testing.T) {
	mock := startMock(t)
	mock.control("POST", "faults", `{"script":["drop-after"]}`)
	if status, reply := mock.pay("k1", "order-1"); status != 0 {
		t.Errorf("the reply was not dropped: %s", reply)
	}
	_, reply := mock.pay("k1", "order-1")
	wantIn(t, reply, `"paymentId":"pay_1"`)
	wantIn(t, mock.control("GET", "violations", ""), `{"violations":[]}`)
	mock.pay("k2", "order-1")
	mock.pay("k3", "two\nlines")
	wantIn(t, mock.control("GET", "violations", ""), `"kind":"double-charge"`)
	for _, list := range []string{"ledger", "requests"} {
		reply := mock.control("GET", list+"?reference=order-1", "")
		if wantIn(t, reply, "pay_1", "pay_2"); strings.Contains(reply, "pay_3") || strings.Contains(reply, "sk_secret") {
			t.Errorf("%s shows too much: %s", list, reply)
		}
	}

	log := mock.stop(os.Interrupt)
	wantIn(t, log, "control POST /_mock/faults -> 200\n", "#1 POST /payments key=k1 reference=order-1 -> 200, money moved: pay_1 [fault drop-after]\n",
		"stopped: requests=4 charges=3 refunds=0 violations=1\n")
	if lines := strings.Count(log, "\n"); lines != 4+5+1 || strings.Contains(log, "sk_secret") {
		t.Errorf("want a line for each of 9 requests, the totals, and no API key:\n%s", log)
	}
}

func TestMockClockExpiresKeysAndReleasesLateRequests(t *testing.T) {
	mock := startMock(t, "-retention", "10M")
	mock.pay("k1", "")
	mock.control("POST", "clock", `{"advance":"5m"}`)
	_, reply := mock.pay("k1", "")
	wantIn(t, reply, "pay_1")
	mock.control("POST", "clock", `{"advance":"6m"}`)
	_, reply = mock.pay("k1", "")
	wantIn(t, reply, "pay_2")

	mock.control("POST", "faults", `{"script":["late:1h"]}`)
	mock.pay("k2", "")
	wantIn(t, mock.control("GET", "stats", ""), `"charges":2`)
	mock.control("POST", "clock", `{"advance":"1h"}`)
	wantIn(t, mock.control("POST", "wait", ""), `"charges":3`)
}

func TestMockResetReturnsToTheSeededFaults(t *testing.T) {
	statuses := func(mock *mockProcess) (got []int) {
		for i := range 30 {
			status, _ := mock.pay(fmt.Sprint("k", i), "")
			got = append(got, status)
		}
		return got
	}
	mock := startMock(t, "-fault-rate", "50%", "-seed", "7")
	first := statuses(mock)
	mock.control("POST", "faults", `{"sustain":["401"]}`)
	wantIn(t, mock.control("POST", "reset", ""), `"requests":0`)
	wantIn(t, mock.control("GET", "ledger", ""), `{"charges":[],"refunds":[]}`)
	again, other := statuses(mock), statuses(startMock(t, "-fault-rate", "0.5", "-seed", "8"))
	if !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 7 gave\n%v, after a reset\n%v, and seed 8\n%v", first, again, other)
	}
	mock.control("POST", "reset", "")
	mock.control("DELETE", "faults", "")
	if calm := statuses(mock); !slices.Equal(slices.Compact(calm), []int{200}) {
		t.Errorf("with no faults: %v", calm)
	}
}

func TestMockStopsCleanlyWithRequestsInProgress(t *testing.T) {
	mock := startMock(t, "-quiet")
	mock.control("POST", "faults", `{"script":["stall-after","slow:1h"]}`)
	var clients sync.WaitGroup
	var statuses [2]int
	for i := range statuses {
		clients.Go(func() { statuses[i], _ = mock.pay(fmt.Sprint("k", i), "") })
		for arrived := false; !arrived; {
			arrived = strings.Contains(mock.control("GET", "stats", ""), fmt.Sprintf(`"requests":%d`, i+1))
		}
	}
	log := mock.stop(syscall.SIGTERM)
	clients.Wait()
	if statuses != [2]int{0, 200} || strings.Count(log, "\n") != 1 || !strings.Contains(log, "charges=2") {
		t.Errorf("the stalled and the slow request got %v; the log is:\n%s", statuses, log)
	}
}

func TestMockPutsStripesDialectInFrontOfAnUpstream(t *testing.T) {
	var calls atomic.Int32
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"id":"ch_%d","status":"succeeded","path":%q}`, calls.Add(1), r.URL.Path)
	}))
	defer upstream.Close()
	mock := startMock(t, "-upstream", upstream.URL+"/", "-dialect", "Stripe")
	for range 2 {
		_, reply := mock.send("POST", "/v1/charges", "k1", "amount=500&currency=usd&source=tok_visa")
		wantIn(t, reply, `"id":"ch_1"`, `"path":"/v1/charges"`)
	}
	wantIn(t, mock.control("GET", "ledger", ""), `"id":"ch_1"`, `"amount":500`)
}

func TestMockConflictsOnRepeat(t *testing.T) {
	mock := startMock(t, "-conflict-on-repeat")
	mock.pay("k1", "")
	if status, reply := mock.pay("k1", ""); status != http.StatusConflict || reply != "" {
		t.Errorf("got %d %q", status, reply)
	}
}

func TestMockReportsABusyPort(t *testing.T) {
	code, _, stderr := output(t, command(t, "mock", "-addr", startMock(t).url))
	if code != 1 || !strings.Contains(stderr, "picks a free port") {
		t.Errorf("exit %d: %s", code, stderr)
	}
}

func TestMockForgetsTheOldestPastItsMemory(t *testing.T) {
	const payments = 1500
	mock := startMock(t, "-memory", "1", "-quiet")
	for i := range payments {
		mock.pay(fmt.Sprint("k", i), fmt.Sprint("order-", i))
	}
	wantIn(t, mock.control("GET", "stats", ""), fmt.Sprintf(`"charges":%d,`, payments))
	for _, list := range []string{"ledger", "requests"} {
		reply := mock.control("GET", list, "")
		if wantIn(t, reply, fmt.Sprintf(`"order-%d"`, payments-1)); strings.Count(reply, "order-") > 1000 {
			t.Errorf("%s holds %d entries", list, strings.Count(reply, "order-"))
		}
	}
}

func TestMockStaysOnLoopbackUnlessToldOtherwise(t *testing.T) {
	for args, want := range map[string]string{
		"":                             "127.0.0.1:8402",
		"-addr 9000":                   "127.0.0.1:9000",
		"-addr :9000":                  "127.0.0.1:9000",
		"-addr HTTP://localhost:9000/": "localhost:9000",
		"-addr [::1]:0":                "[::1]:0",
		"-addr 0.0.0.0:9000":           "0.0.0.0:9000",
	} {
		if got, err := parseMockFlags(strings.Fields(args)); err != nil || got.addr != want {
			t.Errorf("%q: got %q, %v; want %q", args, got.addr, err, want)
		}
	}
	if got := urlOf(&net.TCPAddr{IP: net.IPv6unspecified, Port: 9000}); got != "http://127.0.0.1:9000" {
		t.Errorf("the URL for every interface is %s", got)
	}
}

func TestMockHelpListsEveryFault(t *testing.T) {
	for _, fault := range mockserver.Faults() {
		wantIn(t, mockOutro, " "+string(fault))
	}
}
