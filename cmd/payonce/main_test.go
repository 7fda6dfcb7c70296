package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

const runMainEnv = "PAYONCE_TEST_RUN_MAIN"

// TestMain lets the test binary stand in for the command, so that tests run
// main in a process of its own, under the race detector when they are.
func TestMain(m *testing.M) {
	if os.Getenv(runMainEnv) != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), runMainEnv+"=1", "PAYONCE_API_KEY=", "PAYONCE_OTHER_API_KEY=", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) (code int, stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &log
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), log.String()
}

// A mockProcess is a running `payonce mock`.
type mockProcess struct {
	t   *testing.T
	url string
	cmd *exec.Cmd
	log bytes.Buffer
}

func startMock(t *testing.T, args ...string) *mockProcess {
	t.Helper()
	p := &mockProcess{t: t, cmd: command(t, append([]string{"mock", "-addr", "127.0.0.1:0"}, args...)...)}
	p.cmd.Stderr = &p.log
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.cmd.Wait() }) // The end of the test's context kills it.
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if p.url = strings.TrimSpace(line); err != nil || !strings.HasPrefix(p.url, "http://127.0.0.1:") {
		t.Fatalf("first line %q: %v", line, err)
	}
	return p
}

// stop signals the process, requires a clean exit, and returns its log.
func (p *mockProcess) stop(signal os.Signal) string {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%v\n%s", err, &p.log)
	}
	return p.log.String()
}

// send returns status 0 if no whole reply came.
func (p *mockProcess) send(method, path, key, body string) (status int, reply string) {
	req, err := http.NewRequest(method, p.url+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	req.Header.Set("Authorization", "Bearer sk_secret")
	req.Header.Set("Idempotency-Key", key)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded") // What curl -d sends.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	raw, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(raw)
}

func (p *mockProcess) pay(key, reference string) (status int, reply string) {
	quoted, _ := json.Marshal(reference)
	return p.send("POST", "/payments", key, `{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":`+string(quoted)+`}`)
}

func (p *mockProcess) control(method, path, body string) string {
	p.t.Helper()
	status, reply := p.send(method, "/_mock/"+path, "", body)
	if status != http.StatusOK {
		p.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestBadUsageNamesTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"":                     "Usage:",
		"serve":                "must be a command",
		"mock -port 1":         "not defined: -port",
		"mock 8402":            "-addr",
		"mock -addr localhost": "want a port",
		"mock -fault-rate 30":  "such as 30%",
		"mock -fault-rate NaN": "from 0 to 1",
		"mock -retention 7d":   "s, m or h",
		"mock -retention 0s":   "positive",
		"mock -dialect adyen":  "want one of core, full",
		"mock -upstream here":  "must be a URL",
		"mock -memory 0":       "MiB",

		"check -api-key k -payment-method pm":                              "want one URL",
		"check http://127.0.0.1:0 -payment-method pm":                      "-api-key (or PAYONCE_API_KEY) is required",
		"check http://127.0.0.1:0 -api-key k":                              "-payment-method is required",
		"check 127.0.0.1:0 -api-key k -payment-method pm":                  "must start with http://",
		"check http://127.0.0.1:0 -api-key k -payment-method pm -amount 0": "-amount must be",
		"check -dry-run http://pay.example -api-key k -payment-method pm":  "-allow-insecure-http",
	} {
		code, stdout, stderr := output(t, command(t, strings.Fields(args)...))
		if code != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("payonce %s: exit %d, want 2 and %q; printed %q and %q", args, code, want, stdout, stderr)
		}
	}
}

func TestHelp(t *testing.T) {
	for args, want := range map[string]string{
		"--help": "payonce check", "help help": "payonce check", "mock -h": "/_mock/faults", "help mock": "-fault-rate", "check http://127.0.0.1:0 --help": "Exit status",
	} {
		if code, stdout, _ := output(t, command(t, strings.Fields(args)...)); code != 0 || !strings.Contains(stdout, want) {
			t.Errorf("payonce %s: exit %d, want 0 and %q in:\n%s", args, code, want, stdout)
		}
	}
}
