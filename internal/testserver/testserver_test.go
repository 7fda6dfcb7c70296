package testserver

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) { Main(m) }

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestDatabasesAreSeparateAndSurviveARestart(t *testing.T) {
	for _, kind := range []*Kind{Postgres, MariaDB} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			s := Start(t, kind)
			db, other := s.OpenDatabase(t), s.OpenDatabase(t)
			db.SetMaxIdleConns(0)
			if _, err := db.Exec("CREATE TABLE t AS SELECT 7 AS n"); err != nil {
				t.Fatal(err)
			}
			if _, err := other.Exec("SELECT n FROM t"); err == nil {
				t.Error("a table is visible from another database")
			}
			s.Stop()
			if listening(s.Addr) {
				t.Error("the server listens after Stop")
			}
			s.Restart(t)
			var n int
			if err := db.QueryRow("SELECT n FROM t").Scan(&n); err != nil || n != 7 {
				t.Errorf("after a restart: %d, %v", n, err)
			}
		})
	}
}

// child runs one test of this binary in another process.
func child(test string, env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), append(env, "TESTSERVER_CHILD=1")...)
	return cmd
}

func TestServerEndsWithAKilledTestBinary(t *testing.T) {
	if os.Getenv("TESTSERVER_CHILD") != "" {
		s := Start(t, Redis)
		fmt.Println("started", s.Addr, s.dir)
		_, _ = os.Stdin.Read(make([]byte, 1)) // until killed
		return
	}
	Shared(t, Redis) // skips if the child would
	cmd := child(t.Name())
	stdin, _ := cmd.StdinPipe()
	defer stdin.Close()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var addr, dir string
	for lines := bufio.NewScanner(stdout); addr == "" && lines.Scan(); {
		_, _ = fmt.Sscanf(lines.Text(), "started %s %s", &addr, &dir)
	}
	defer os.RemoveAll(dir)
	if !listening(addr) {
		t.Errorf("the child's server does not listen on %q", addr)
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	for deadline := time.Now().Add(time.Minute); listening(addr); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server outlived the test binary")
		}
	}
}

func TestMissingBinarySkipsExceptInCI(t *testing.T) {
	if os.Getenv("TESTSERVER_CHILD") != "" {
		Start(t, &Kind{Name: "NoSuchDB", programs: []string{"no-such-db-server"}})
		return
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		out, _ := child(t.Name(), "CI="+ci).CombinedOutput()
		if !strings.Contains(string(out), want) || !strings.Contains(string(out), "no-such-db-server is not installed") {
			t.Errorf("with CI=%q, want %s and the program's name:\n%s", ci, want, out)
		}
	}
}
