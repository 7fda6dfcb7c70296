package main

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/mockserver"
)

// serverEnv holds a serverSpec in the child process, and makes it the server.
const serverEnv = "SPEED_SERVER"

// serverSpec says how the server behaves.
type serverSpec struct {
	Dialect   string
	HTTP2     bool
	Seed      uint64
	FaultRate float64
	Faults    mockserver.Mix
	Outage    time.Duration // from the first request
	Limit     int           // requests a second
	Latency   time.Duration // of each request within the limit
	Queue     *pausingQueue
	Payments  int // that the client will make
}

type serverAddress struct {
	URL, Certificate string
	// Orders holds, by reference, the id of a PayPal order that a buyer has approved.
	Orders map[string]string
}

// totals is what a server saw. Requests include those that it refused.
type totals struct{ Requests, Charges, DoubleCharges int }

// serve runs the mock over TLS on loopback. It prints its address, and its
// totals once standard input is closed.
func serve(specText string) error {
	var spec serverSpec
	if err := json.Unmarshal([]byte(specText), &spec); err != nil {
		return err
	}
	mock := mockserver.New(dialects[spec.Dialect]...)
	orders, err := approveOrders(mock, spec)
	if err != nil {
		return err
	}
	if err := mock.Randomize(spec.Seed, spec.FaultRate, spec.Faults); err != nil {
		return err
	}
	start := sync.OnceFunc(func() {
		if spec.Outage > 0 {
			mock.Sustain(mockserver.Unavailable, mockserver.Unavailable.OnLookups())
			time.AfterFunc(spec.Outage, func() {
				mock.ClearFaults()
				_ = mock.Randomize(spec.Seed, spec.FaultRate, spec.Faults) // it has passed once
			})
		}
	})
	var requests atomic.Int64
	handler := spec.front(mock)
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start()
		requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	srv.EnableHTTP2, srv.Config.ErrorLog = spec.HTTP2, log.New(io.Discard, "", 0)
	srv.StartTLS()

	out := json.NewEncoder(os.Stdout)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: srv.Certificate().Raw})
	if err := out.Encode(serverAddress{srv.URL, string(certificate), orders}); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	mock.Close()
	doubles := slices.DeleteFunc(mock.Violations(), func(v mockserver.Violation) bool { return v.Kind != mockserver.DoubleCharge })
	return out.Encode(totals{int(requests.Load()), mock.Stats().Charges, len(doubles)})
}

// front puts the spec's limit, latency and queue before the mock.
func (spec serverSpec) front(h http.Handler) http.Handler {
	if spec.Queue != nil {
		h = withDelay(h, spec.Queue.delays())
	}
	if spec.Latency > 0 {
		h = withDelay(h, func() time.Duration { return spec.Latency })
	}
	if spec.Limit > 0 {
		h = withLimit(h, spec.Limit)
	}
	return h
}

// server is the mock in a process of its own, which ends with this one.
type server struct {
	serverAddress
	cmd *exec.Cmd
	in  io.Closer
	out *json.Decoder
}

func startServer(spec serverSpec) (*server, error) {
	self, selfErr := os.Executable()
	specText, specErr := json.Marshal(spec)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), serverEnv+"="+string(specText)), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(selfErr, specErr, inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{cmd: cmd, in: in, out: json.NewDecoder(out)}
	if err := s.out.Decode(&s.serverAddress); err != nil {
		return nil, fmt.Errorf("starting the server: %w", errors.Join(err, cmd.Wait()))
	}
	return s, nil
}

func (s *server) stop() (stats totals, err error) {
	err = errors.Join(s.in.Close(), s.out.Decode(&stats), s.cmd.Wait())
	return stats, err
}

// trustServers makes the servers' certificate, which is always the same, this
// process's only root. Every client can then run on its own default transport.
func trustServers() (cleanUp func(), err error) {
	s, err := startServer(serverSpec{})
	if err != nil {
		return nil, err
	}
	if _, err := s.stop(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "speed-*.pem")
	if err != nil {
		return nil, err
	}
	_, err = file.WriteString(s.Certificate)
	return func() { os.Remove(file.Name()) }, errors.Join(err, file.Close(), os.Setenv("SSL_CERT_FILE", file.Name()))
}
