//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/payonce/payonce/internal/testserver"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_SERVER") != "" {
		main()
		return
	}
	dir, err := os.MkdirTemp("", "gateway")
	if err != nil {
		panic(err)
	}
	gatewayProgram = filepath.Join(dir, "gateway")
	testserver.Main(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(dir)
		os.Exit(code)
	}))
}

var (
	gatewayProgram string
	buildGateway   = sync.OnceValues(func() ([]byte, error) {
		return exec.Command("go", "build", "-buildvcs=false", "-o", gatewayProgram, "./gateway").CombinedOutput()
	})
)

// A process is a child that has printed its URL.
type process struct {
	url string
	cmd *exec.Cmd
}

func startProcess(t *testing.T, env []string, program string, args ...string) *process {
	t.Helper()
	cmd := exec.Command(program, append(args, "-addr", "127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var log strings.Builder
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if text := log.String(); strings.Contains(text, "DATA RACE") || strings.Contains(text, "panic") {
			t.Errorf("%s logged:\n%s", program, text)
		} else if t.Failed() {
			t.Logf("the log of %s ends:\n%s", program, text[max(0, len(text)-2000):])
		}
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("%s printed no URL: %v", program, err)
	}
	return &process{url: strings.TrimSpace(line), cmd: cmd}
}

func (p *process) signal(t *testing.T, s syscall.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		t.Fatal(err)
	}
}

func startGateway(t *testing.T) *process {
	t.Helper()
	if out, err := buildGateway(); err != nil {
		t.Fatalf("building the gateway: %v\n%s", err, out)
	}
	return startProcess(t, nil, gatewayProgram)
}

const apiKeys = "sk_alice=alice, sk_alice_new=alice, sk_bob=bob"

// startReplica runs this program's main, on Redis unless redisURL is empty.
func startReplica(t *testing.T, databaseURL, redisURL, gatewayURL string, lease time.Duration) *process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"-gateway", gatewayURL, "-lease", lease.String()}
	if redisURL == "" {
		args = append(args, "-postgres-only")
	}
	env := []string{"RUN_AS_SERVER=1", "DATABASE_URL=" + databaseURL, "REDIS_URL=" + redisURL, "API_KEYS=" + apiKeys}
	return startProcess(t, env, self, args...)
}

var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// ledger returns the status of every transfer that the gateway was sent, by
// amount. Tests give each payment an amount of its own.
func ledger(t *testing.T, gateway *process) map[int64][]status {
	t.Helper()
	resp, err := oneShot.Get(gateway.url + "/transfers")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var transfers []struct {
		Amount int64
		Status status
	}
	if err := json.NewDecoder(resp.Body).Decode(&transfers); err != nil {
		t.Fatal(err)
	}
	byAmount := map[int64][]status{}
	for _, transfer := range transfers {
		byAmount[transfer.Amount] = append(byAmount[transfer.Amount], transfer.Status)
	}
	return byAmount
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
