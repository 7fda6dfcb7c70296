// Package testserver runs private PostgreSQL, MariaDB, Redis and nginx servers
// for tests, from the installed binaries. Each listens on 127.0.0.1 only and ends
// with the test binary, however that ends. The databases have random passwords.
//
// A test that needs a missing binary is skipped, or fails if CI=true.
package testserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// startTimeout is generous because tests share small, busy machines.
const startTimeout = 2 * time.Minute

// Server is one running server.
type Server struct {
	Addr string // host:port, the same after a restart

	kind      *Kind
	args      []string
	dir       string
	port      int
	password  string
	databases atomic.Int64
	lifeline  io.Closer     // closing it kills the server; nil while stopped
	exited    chan struct{} // closed once the server has gone
}

// Start runs a server for this test alone. It does not flush to disk, unless
// args, which are added to its command line, say so.
func Start(t testing.TB, kind *Kind, args ...string) *Server {
	t.Helper()
	s := start(t, kind, args)
	t.Cleanup(s.remove)
	return s
}

var shared struct {
	sync.Mutex
	servers map[*Kind]*Server
}

// Shared returns the one server of its kind that the package's tests share, and
// so must not stop. A package that calls it must call [Main].
func Shared(t testing.TB, kind *Kind) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[*Kind]*Server{}
	}
	if shared.servers[kind] == nil {
		shared.servers[kind] = start(t, kind, nil)
	}
	return shared.servers[kind]
}

// Main is a TestMain: it runs the tests, removes the shared servers, checks for
// leaked goroutines and exits.
func Main(m *testing.M, options ...goleak.Option) {
	goleak.VerifyTestMain(suite{m}, options...)
}

type suite struct{ m *testing.M }

func (s suite) Run() int {
	code := s.m.Run()
	for _, server := range shared.servers {
		server.remove()
	}
	return code
}

// NewDatabase creates an empty database and returns its address: a DSN for
// sql.Open with the kind's Driver, or a URL for redis.ParseURL.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	n := s.databases.Add(1)
	if s.kind.Driver != "" {
		if err := s.exec(fmt.Sprintf("CREATE DATABASE test%d", n)); err != nil {
			t.Fatalf("creating a %s database: %v", s.kind.Name, err)
		}
	}
	return s.kind.dsn(s, n)
}

// OpenDatabase opens a new, empty SQL database until the test ends.
func (s *Server) OpenDatabase(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(s.kind.Driver, s.NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// Stop kills the server as a crash would, and waits until it has gone.
func (s *Server) Stop() {
	if s.lifeline != nil {
		s.lifeline.Close()
		<-s.exited
		s.lifeline = nil
	}
}

// Restart stops the server if it is running, then starts it on the same port
// and files. SQL databases keep what was committed. Redis comes back empty,
// unless it was started with "--appendonly", "yes".
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Stop()
	if err := s.launch(); err != nil {
		t.Fatalf("restarting %s: %v", s.kind.Name, err)
	}
}

func start(t testing.TB, kind *Kind, args []string) *Server {
	t.Helper()
	for _, program := range kind.programs {
		if find(program) != "" {
			continue
		}
		report := t.Skipf
		if os.Getenv("CI") == "true" {
			report = t.Fatalf
		}
		report("this test needs %s, but %s is not installed", kind.Name, program)
	}
	dir, err := os.MkdirTemp("", "testserver")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{kind: kind, args: args, dir: dir, password: rand.Text()}
	if err := s.create(); err != nil {
		s.remove()
		t.Fatalf("starting %s: %v", kind.Name, err)
	}
	return s
}

func (s *Server) create() error {
	if err := handOver(s.dir); err != nil {
		return err
	}
	if err := s.pickPort(); err != nil {
		return err
	}
	if err := s.kind.install(s); err != nil {
		return err
	}
	return s.launch()
}

// pickPort finds a free port below the ephemeral range, so that no outgoing
// connection takes it while the server is stopped.
func (s *Server) pickPort() (err error) {
	for range 20 {
		s.port = 10_000 + mathrand.N(20_000)
		s.Addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port))
		var probe net.Listener
		if probe, err = net.Listen("tcp", s.Addr); err == nil {
			return probe.Close()
		}
	}
	return err
}

// supervise is a shell script that starts a watchdog and then execs the server.
// The watchdog signals the server when standard input closes, which happens
// even if the test binary is killed.
const supervise = `exec 3<&0; signal=$1; shift; (read -r _ <&3; kill -s "$signal" 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-`

func (s *Server) launch() error {
	cmd := s.command("/bin/sh", slices.Concat(
		[]string{"-c", supervise, "sh", s.kind.crashSignal, find(s.kind.programs[0])}, s.kind.flags(s), s.args)...)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.lifeline, s.exited = lifeline, exited
	go func() {
		_ = cmd.Wait() // it only ever ends by a signal or with the reason in its log
		close(exited)
	}()
	for deadline := time.Now().Add(startTimeout); ; {
		if err = s.kind.ping(s); err == nil {
			return nil
		}
		select {
		case <-exited:
			err = errors.New("it exited")
		case <-time.After(20 * time.Millisecond):
			if time.Now().Before(deadline) {
				continue
			}
		}
		s.Stop()
		return fmt.Errorf("%w\n%s", err, &log)
	}
}

func (s *Server) remove() {
	s.Stop()
	os.RemoveAll(s.dir)
}

func (s *Server) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = isolated()
	return cmd
}

// exec runs a statement in the server's administrative database.
func (s *Server) exec(statement string) error {
	db, err := sql.Open(s.kind.Driver, s.kind.dsn(s, 0))
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// offPath holds the places where Debian installs servers outside a user's PATH.
var offPath = []string{"/usr/lib/postgresql/*/bin", "/usr/sbin"}

// find returns the path of a program, or "" if it is not installed.
func find(program string) string {
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	for _, dir := range offPath {
		if paths, _ := filepath.Glob(filepath.Join(dir, program)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	return ""
}
