package idempotency_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
)

// memoryCap is how much the child may map beyond what it starts with.
const memoryCap = 256 << 20

// serveCapped is the child: the middleware on its defaults, and at /unprotected
// the same handler without it. It lasts until its standard input closes.
func serveCapped(t *testing.T) {
	readAll := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, "read ", len(body))
	}
	mux := http.NewServeMux()
	mux.Handle("/payments", newService(t, idempotency.Config{}, readAll))
	mux.HandleFunc("/unprotected", readAll)
	server := httptest.NewServer(mux)
	defer server.Close()

	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmData:")
	var kilobytes uint64
	if _, err := fmt.Sscan(line, &kilobytes); err != nil {
		t.Fatal(err)
	}
	limit := kilobytes<<10 + memoryCap
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		t.Fatal(err)
	}
	fmt.Println(server.Listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// repeat reads as its text over and over.
type repeat string

func (r repeat) Read(p []byte) (int, error) { return copy(p, r), nil }

// trickle reads as a byte every 100 ms.
type trickle struct{}

func (trickle) Read(p []byte) (int, error) {
	time.Sleep(100 * time.Millisecond)
	return copy(p, " "), nil
}

// send reads the reply while it is still writing, and returns it as "status body".
func send(t *testing.T, addr, path, headers string, body io.Reader) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nAccount: alice\r\nIdempotency-Key: k1\r\n%s\r\n\r\n", path, headers)
		_, _ = io.Copy(conn, body)
	}()
	defer func() { conn.Close(); <-written }()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	text, _ := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, text)
}

func TestUnderAMemoryCap(t *testing.T) {
	if os.Getenv("SERVE_CAPPED") != "" {
		serveCapped(t)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^TestUnderAMemoryCap$")
	child.Env = append(os.Environ(), "SERVE_CAPPED=1")
	stdin, _ := child.StdinPipe()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	var addr string
	if _, err := fmt.Fscanln(stdout, &addr); err != nil {
		t.Fatal(err)
	}

	var member bytes.Buffer
	zw := gzip.NewWriter(&member)
	_, _ = zw.Write(make([]byte, 2<<20))
	zw.Close()
	bomb := strings.Repeat(member.String(), 480) // under the limit, and nearly 1 GB once inflated
	spaces := repeat(strings.Repeat(" ", 4096))
	length := func(n int) string { return fmt.Sprint("Content-Length: ", n) }
	deep := strings.Repeat("[", 1<<19) + strings.Repeat("]", 1<<19)
	wide := "[" + strings.Repeat("1,", 1<<19-2) + "11]"

	for _, c := range []struct {
		name, headers string
		body          io.Reader
		want          string
	}{
		{"1 GB", length(1 << 30), spaces, `413 {"code":"request_too_large"`},
		{"endless", "Transfer-Encoding: chunked", "1000\r\n" + spaces + "\r\n", `413 {"code":"request_too_large"`},
		{"gzip bomb", "Content-Encoding: gzip\r\n" + length(len(bomb)), strings.NewReader(bomb), `415 {"code":"unsupported_encoding"`},
		{"deep JSON", length(len(deep)), strings.NewReader(deep), `400 {"code":"invalid_request","error":"the request's JSON is nested`},
		{"slow sender", length(10_000), trickle{}, `408 {"code":"request_timeout"`},
		{"the largest body allowed", length(len(wide)), strings.NewReader(wide), "200 read 1048576"},
	} {
		if got := send(t, addr, "/payments", c.headers, c.body); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s; want %s", c.name, got, c.want)
		}
	}

	// The cap is real: without the middleware the same gigabyte kills the child.
	got := send(t, addr, "/unprotected", length(1<<30), io.LimitReader(spaces, 1<<30))
	stdin.Close()
	if child.Wait() == nil {
		t.Errorf("the child survived: %s", got)
	}
}

func TestASlowSenderOnHTTP2(t *testing.T) {
	s := newService(t, idempotency.Config{BodyTimeout: 50 * time.Millisecond}, nil)
	server := httptest.NewUnstartedServer(s)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	stalled, stop := io.Pipe()
	defer stop.Close()
	r, _ := http.NewRequest(http.MethodPost, server.URL, stalled)
	r.Header = newRequest().Header
	resp, err := server.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if s.wantRuns(0); resp.StatusCode != http.StatusRequestTimeout || resp.ProtoMajor != 2 {
		t.Errorf("got %s %s", resp.Proto, resp.Status)
	}
}
