package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver"
)

const mockIntro = `Usage: payonce mock [flags]

Runs a payments server that keeps idempotency keys, injects faults and counts the
money that moves. It prints its URL on standard output and a line for each request
on standard error. Any API key is an account. The payment methods pm_declined and
pm_insufficient are declined, and others succeed.

  curl http://127.0.0.1:8402/_mock/faults -d '{"script":["drop-after"]}'
  curl http://127.0.0.1:8402/payments -H 'Authorization: Bearer sk_test' -H 'Idempotency-Key: k1' \
    -d '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"order-1"}'
  curl http://127.0.0.1:8402/_mock/ledger
`

const mockOutro = `
Payments API:
  POST /payments, GET /payments/{id}, POST /refunds {"paymentId","amount","reference"}
  GET /payments/keys/{key}, POST /payments/keys/{key}/resolve, and the same under /refunds

Control API:
` + controlHelp + `
Faults ("before" and "after" refer to the charge):
  drop-before, drop-after    reset the connection
  cut-body, garble-body      charge, then send half of the reply, or HTML
  stall-before, stall-after  never answer, or hang up after a time (stall-after:5s)
  stall-body                 charge, then fall silent half-way through the reply
  slow                       take 1s (or slow:5s) to charge; repeats get 409
  late                       reset the connection, and charge 1s (or late:5s) later
  401, 429, 503              refuse without charging; 429:2s and 503:2s add Retry-After
  502                        charge, then answer as a proxy would
  504                        answer at once, while the charge takes 1s (or 504:5s)
  500-before, 500-after      answer 500, and store that for the key
  resent-404, resent-503...  charge, then refuse with any status from 400 to 599
  none                       let a request through
Faults hit each write of a payment or a refund. Add @lookups, as in 503@lookups, to
hit the rest, or @webhooks to lose (drop-before), repeat (drop-after) or delay (late)
an event.
`

// shutdownTime is how long replies in progress get to reach their clients.
const shutdownTime = 2 * time.Second

// mockSettings is what the flags of `payonce mock` come to.
type mockSettings struct {
	addr    string
	random  randomFaults
	options []mockserver.Option
	quiet   bool
}

func runMock(ctx context.Context, args []string) (int, error) {
	settings, err := parseMockFlags(args)
	if err != nil {
		return exitUnsure, err
	}
	logger := log.New(os.Stderr, "", log.Ltime)
	requestLog := logger
	if settings.quiet {
		requestLog = log.New(io.Discard, "", 0)
	}
	mock := mockserver.New(append(settings.options, mockserver.OnRequest(func(r mockserver.Request) { requestLog.Print(r) }))...)
	defer mock.Close()
	handler, err := newControl(mock, settings.random, requestLog)
	if err != nil {
		return exitUnsure, err
	}

	listener, err := net.Listen("tcp", settings.addr)
	if err != nil {
		return exitFailed, fmt.Errorf("%w (-addr 127.0.0.1:0 picks a free port)", err)
	}
	fmt.Println(urlOf(listener.Addr().(*net.TCPAddr)))

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10, ErrorLog: logger}
	server.RegisterOnShutdown(mock.Close) // Ends the stalls that Shutdown would wait for.
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return exitFailed, err
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTime)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	mock.Close()
	stats := mock.Stats()
	logger.Printf("stopped: requests=%d charges=%d refunds=%d violations=%d", stats.Requests, stats.Charges, stats.Refunds, stats.Violations)
	return exitOK, nil
}

func parseMockFlags(args []string) (mockSettings, error) {
	s := mockSettings{addr: "127.0.0.1:8402", random: randomFaults{Rate: new(0.0)}}
	flags := flag.NewFlagSet("mock", flag.ContinueOnError)
	option := func(name, usage string, parse func(string) (mockserver.Option, error)) {
		flags.Func(name, usage, func(text string) error {
			option, err := parse(strings.TrimSpace(text))
			s.options = append(s.options, option)
			return err
		})
	}
	flags.Func("addr", "`host:port` to listen on; a port alone means loopback, and port 0 a free one (default "+s.addr+")", func(text string) (err error) {
		s.addr, err = parseAddr(text)
		return err
	})
	flags.Func("fault-rate", "`share` of payments and refunds that meet a random fault, such as 0.3 or 30% (default 0)", func(text string) (err error) {
		*s.random.Rate, err = parseRate(text)
		return err
	})
	flags.Uint64Var(&s.random.Seed, "seed", 1, "`number` from which random faults are drawn; the same seed gives the same faults")
	option("retention", "how long a key is kept, as a `duration` such as 10m (default 24h, or the provider's own)", func(text string) (mockserver.Option, error) {
		d, err := parseDuration(text)
		return mockserver.KeyRetention(d), err
	})
	option("upstream", "`URL` of a server, such as stripe-mock, to put the keys, faults and ledger in front of", func(text string) (mockserver.Option, error) {
		proxy, err := mockserver.Proxy(text)
		return mockserver.Upstream(proxy), err
	})
	option("memory", "about how many `MiB` of records to hold, in a process up to twice that size; past that, the oldest keys and entries are forgotten (default 256)", func(text string) (mockserver.Option, error) {
		mib, err := strconv.ParseUint(text, 10, 16)
		if err != nil || mib == 0 {
			return nil, errors.New("want a whole number of MiB from 1 to 65535")
		}
		return mockserver.MemoryLimit(int(mib) << 20), nil
	})
	var dialect mockserver.Option
	flags.Func("dialect", "`name` of the API: "+dialectNames()+"; full is the whole contract, and core is POST /payments alone (default full)", func(text string) (err error) {
		dialect, err = parseDialect(text)
		return err
	})
	conflict := flags.Bool("conflict-on-repeat", false, "answer every repeat of a key with an empty 409")
	flags.BoolVar(&s.quiet, "quiet", false, "log no requests")
	operands, err := parseFlags(flags, args, mockIntro, mockOutro)
	if err != nil {
		return s, err
	}
	if len(operands) > 0 {
		return s, fmt.Errorf("unexpected argument %q: give an address with -addr, or a server to forward to with -upstream", operands[0])
	}
	if dialect != nil {
		s.options = append(s.options, dialect)
	}
	if *conflict {
		s.options = append(s.options, mockserver.ConflictOnRepeat())
	}
	return s, nil
}

// parseAddr leaves loopback only for a host that is spelt out.
func parseAddr(text string) (string, error) {
	text = strings.TrimRight(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "http://"), "/")
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", errors.New("want a port, or a host and port such as 127.0.0.1:8402")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// urlOf returns a URL that a client on this machine can use.
func urlOf(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return fmt.Sprintf("http://127.0.0.1:%d", addr.Port)
	}
	return "http://" + addr.String()
}

func parseRate(text string) (float64, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	rate, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		rate /= 100
	}
	if inRange := rate >= 0 && rate <= 1; err != nil || !inRange {
		return 0, errors.New("want a share from 0 to 1, or a percentage such as 30%")
	}
	return rate, nil
}
