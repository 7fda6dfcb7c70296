package mockserver_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
)

var longRun = flag.Int("long-run", 12_000, "how many requests the test of bounded memory sends in each round")

// sendRaw writes a payment by hand, so that the server's answer is read even if
// the body never ends.
func sendRaw(t *testing.T, srv *mockserver.Server, headers string, body func(io.Writer)) answer {
	t.Helper()
	dial := srv.Client().Transport.(*http.Transport).DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(t.Context(), "tcp", strings.TrimPrefix(srv.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	sent := make(chan struct{})
	defer func() { conn.Close(); <-sent }()
	go func() {
		defer close(sent)
		fmt.Fprintf(conn, "POST /payments HTTP/1.1\r\nHost: mock\r\nAuthorization: Bearer sk\r\nIdempotency-Key: k\r\n%s\r\n\r\n", headers)
		body(conn)
	}()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	read, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(read), err}
}

// forever writes text again and again, until the connection ends.
func forever(text string, pause time.Duration) func(io.Writer) {
	return func(w io.Writer) {
		for _, err := io.WriteString(w, text); err == nil; _, err = io.WriteString(w, text) {
			time.Sleep(pause)
		}
	}
}

// withinAllocation fails if work allocates more than limit bytes in all, freed or
// not, which is stricter than a cap on the process.
func withinAllocation(t *testing.T, limit uint64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > limit {
		t.Errorf("allocated %d MiB, want at most %d MiB", used>>20, limit>>20)
	}
}

// gzipBomb is about 1 MiB that inflates to 1 GB.
func gzipBomb() string {
	var member bytes.Buffer
	zw := gzip.NewWriter(&member)
	_, _ = zw.Write(make([]byte, 1<<20))
	zw.Close()
	return strings.Repeat(member.String(), 960)
}

func TestHostileRequestsAreRefusedCheaply(t *testing.T) {
	whole := func(text string) func(io.Writer) {
		return func(w io.Writer) { _, _ = io.WriteString(w, text) }
	}
	bomb, nested, spaces := gzipBomb(), `{"metadata":`+strings.Repeat("[", 1_000_000), strings.Repeat(" ", 0x4000)
	for name, tc := range map[string]struct {
		headers string
		body    func(io.Writer)
		status  int
		want    string
	}{
		"1 GB":      {"Content-Length: 1000000000", forever(spaces, 0), 413, "larger than 1 MiB"},
		"endless":   {"Transfer-Encoding: chunked", forever("4000\r\n"+spaces+"\r\n", 0), 413, "larger than 1 MiB"},
		"gzip bomb": {fmt.Sprint("Content-Encoding: gzip\r\nContent-Length: ", len(bomb)), whole(bomb), 415, "compressed"},
		"nested":    {fmt.Sprint("Content-Length: ", len(nested)), whole(nested), 400, "nested more than 64"},
	} {
		t.Run(name, func(t *testing.T) {
			srv := mockserver.Start(t)
			withinAllocation(t, 16<<20, func() { sendRaw(t, srv, tc.headers, tc.body).want(t, tc.status, tc.want) })
			callerOf(srv).pay("k", "order").want(t, 200)
		})
	}
}

func TestSlowSenderIsRefusedAfterFiveSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, _ caller) {
		start := time.Now()
		sendRaw(t, srv, "Content-Length: 1000", forever(" ", 700*time.Millisecond)).want(t, 408, "within 5s")
		if waited := srv.Requests()[0].Time.Sub(start); waited != 5*time.Second {
			t.Errorf("refused after %v, want 5s", waited)
		}
	})
}

func TestUpstreamsGzipBombIsRefusedCheaply(t *testing.T) {
	bomb := gzipBomb()
	srv := mockserver.Start(t, upstreams["URL"](t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = io.WriteString(w, bomb)
	})))
	withinAllocation(t, 16<<20, func() { callerOf(srv).pay("k", "order").want(t, 502, "larger than 1 MiB") })
}

// serve calls the handler without a network.
func serve(srv *mockserver.Server, path, key, body string) {
	r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer sk_test")
	r.Header.Set("Idempotency-Key", key)
	srv.ServeHTTP(httptest.NewRecorder(), r)
}

// serveForm is serve for any path, with the form in the body or in the query.
func serveForm(srv *mockserver.Server, post bool, path, form string) *httptest.ResponseRecorder {
	r := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path, RawQuery: form}, Header: http.Header{"Authorization": {"Bearer sk_test"}}}
	if post {
		r.Method, r.URL.RawQuery, r.Body, r.ContentLength = http.MethodPost, "", io.NopCloser(strings.NewReader(form)), int64(len(form))
	}
	reply := httptest.NewRecorder()
	srv.ServeHTTP(reply, r)
	return reply
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryStaysBoundedOnALongRun(t *testing.T) {
	const limit = 4 << 20
	big := strings.Repeat("x", 100_000)
	for name, tc := range map[string]struct {
		every   int // one request for every so many of the run
		request func(id string) (path, key, body string)
		charges bool
	}{
		"payments":   {1, func(id string) (_, _, _ string) { return "/payments", id, paymentBody(1, "pm_card", id) }, true},
		"violations": {1, func(id string) (_, _, _ string) { return "/payments", id, paymentBody(1, "pm_card", "same") }, true},
		"resolves":   {1, func(id string) (_, _, _ string) { return "/payments/keys/" + id + "/resolve", "", "" }, false},
		"large":      {200, func(id string) (_, _, _ string) { return "/payments", id, paymentBody(1, "pm_card", id+big) }, true},
		"long paths": {200, func(id string) (_, _, _ string) { return "/" + id + "?" + big, id, "" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			before, n, peak := liveHeap(), *longRun/tc.every, 0
			srv := mockserver.New(mockserver.MemoryLimit(limit))
			for i := range n {
				path, key, body := tc.request(fmt.Sprintf("%036d", i))
				if serve(srv, path, key, body); i%(n/20) == 0 {
					peak = max(peak, liveHeap()-before)
					// The default limit is 64 times this one, and promises 30,000.
					if kept := len(srv.Charges()); name == "payments" && kept < min(i, 30_000/64) {
						t.Errorf("only %d payments are kept", kept)
					}
				}
			}
			if t.Logf("%d requests held at most %d KiB", n, peak>>10); peak > limit {
				t.Errorf("want at most %d KiB", limit>>10)
			}
			stats, log := srv.Stats(), srv.Requests()
			if stats.Requests != n || log[len(log)-1].Number != n || tc.charges && stats.Charges != n {
				t.Errorf("after %d requests: %+v, and the log ends at %d", n, stats, log[len(log)-1].Number)
			}
		})
	}
}

func TestRecentKeysSurviveForgetting(t *testing.T) {
	srv := mockserver.New(mockserver.MemoryLimit(256 << 10))
	const n = 1000
	for i := range n {
		for _, id := range []string{fmt.Sprint(i), fmt.Sprint(max(i-20, 0))} {
			serve(srv, "/payments", id, paymentBody(1, "pm_card", id))
		}
	}
	if stats := srv.Stats(); stats.Charges != n || stats.Violations != 0 || len(srv.Charges()) > n/4 {
		t.Errorf("got %+v with %d entries kept, want %d charges, most of them forgotten", stats, len(srv.Charges()), n)
	}
}
