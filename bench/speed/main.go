// Speed runs payonce on its defaults beside its peers, over TLS on loopback
// with the server in another process, and prints a table for each workload.
// It exits 1 if payonce leaves a payment unpaid, misreports one or misses a target.
//
// It needs Linux or a BSD, where SSL_CERT_FILE lets every client trust the
// server on its default transport, and about 11,000 open files.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

func main() {
	log.SetFlags(0)
	if spec := os.Getenv(serverEnv); spec != "" {
		if err := serve(spec); err != nil {
			log.Fatal(err)
		}
		return
	}
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	seed := flag.Uint64("seed", 1, "the seed of the first round's faults")
	flag.Usage = func() {
		log.Printf("usage: speed [-seed N] [workload ...]\nworkloads: %s (all by default)", strings.Join(names, ", "))
	}
	flag.Parse()

	var chosen []workload
	for _, name := range flag.Args() {
		i := slices.Index(names, strings.ToLower(name))
		if i < 0 {
			log.Fatalf("no workload is called %q; there are %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, workloads[i])
	}
	if chosen == nil {
		chosen = workloads
	}
	if err := run(os.Stdout, chosen, *seed); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, chosen []workload, seed uint64) error {
	cleanUp, err := trustServers()
	if err != nil {
		return err
	}
	defer cleanUp()

	var misses []error
	for _, w := range chosen {
		results := make([][]result, len(w.clients))
		for round := range w.rounds {
			var clients errgroup.Group
			if !w.sideBySide {
				clients.SetLimit(1)
			}
			for i, c := range w.clients {
				clients.Go(func() error {
					r, err := measure(w, c, seed+uint64(round))
					if results[i] = append(results[i], r); err != nil {
						return fmt.Errorf("%s, %s: %w", w.name, c.name, err)
					}
					return nil
				})
			}
			if err := clients.Wait(); err != nil {
				return err
			}
		}
		misses = append(misses, report(out, w, func(c client) result {
			return medianOf(results[slices.IndexFunc(w.clients, func(other client) bool { return other.name == c.name })])
		})...)
	}
	return errors.Join(misses...)
}

// report prints a Markdown table and the targets, and returns those missed.
func report(out io.Writer, w workload, of func(client) result) (misses []error) {
	const row = "| %-20s | %6s | %7s | %9s | %8s | %8s | %8s | %8s | %6s | %6s |\n"
	fmt.Fprintf(out, "\n%s: %s; %d payments, rounds: %d\n\n", w.name, w.about, w.payments, w.rounds)
	fmt.Fprintf(out, row, "client", "paid", "charged", "uncertain", "requests", "p50 ms", "p99 ms", "a second", "CPU µs", "allocs")
	fmt.Fprintf(out, row, "---", "--:", "--:", "--:", "--:", "--:", "--:", "--:", "--:", "--:")
	for _, c := range w.clients {
		r := of(c)
		cpu, allocs := figure(r.cpu, 0), figure(r.allocs, 0)
		if w.sideBySide { // the clients shared the process
			cpu, allocs = "", ""
		}
		fmt.Fprintf(out, row, c.name, figure(r.paid, 0), figure(r.charges, 0), figure(r.uncertain, 0), figure(r.requests, 2),
			figure(r.p50, 2), figure(r.p99, 1), figure(r.perSecond, 0), cpu, allocs)
		switch {
		case !c.isOurs():
		case r.doubleCharges > 0 || r.charges < r.paid || r.charges > r.paid+r.uncertain:
			misses = append(misses, fmt.Errorf("%s: what %s reported is not what was charged", w.name, c.name))
		case r.paid != float64(w.payments) && !w.someFail:
			misses = append(misses, fmt.Errorf("%s: %s did not pay every order", w.name, c.name))
		}
	}
	if w.targets == nil {
		return misses
	}
	fmt.Fprintln(out)
	for _, t := range w.targets(of) {
		verdict, bound := "holds", "at most"
		if t.atLeast {
			bound = "at least"
		}
		if !t.holds() {
			verdict, misses = "MISSED", append(misses, fmt.Errorf("%s: missed the target for %s", w.name, t.what))
		}
		fmt.Fprintf(out, "%s: %s: %.2f (%s %.2f)\n", verdict, t.what, t.value, bound, t.limit)
	}
	return misses
}

func figure(value float64, decimals int) string {
	if math.IsInf(value, 1) {
		return "never"
	}
	return fmt.Sprintf("%.*f", decimals, value)
}
