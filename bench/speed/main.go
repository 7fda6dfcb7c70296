// Speed runs payonce on its defaults beside its peers, over TLS on loopback
// with the server in another process, and prints the Markdown tables of
// docs/performance.md. It exits 1 if payonce leaves a payment unpaid, misreports
// one or misses a target.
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
	for _, t := range tables {
		for _, w := range t.workloads {
			names = append(names, w.name)
		}
	}
	seed := flag.Uint64("seed", 1, "the seed of the first round's faults")
	flag.Usage = func() {
		log.Printf("usage: speed [-seed N] [workload ...]\nworkloads: %s (all by default)", strings.Join(names, ", "))
	}
	flag.Parse()

	chosen := strings.Fields(strings.ToLower(strings.Join(flag.Args(), " ")))
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			log.Fatalf("no workload is called %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	for i := range tables {
		tables[i].workloads = slices.DeleteFunc(tables[i].workloads, func(w workload) bool {
			return len(chosen) > 0 && !slices.Contains(chosen, w.name)
		})
	}
	if err := run(os.Stdout, tables, *seed); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, tables []table, seed uint64) error {
	cleanUp, err := trustServers()
	if err != nil {
		return err
	}
	defer cleanUp()

	var all []row
	var faults []error
	for _, t := range tables {
		var rows []row
		for _, w := range t.workloads {
			r, err := w.run(seed)
			if err != nil {
				return err
			}
			rows, faults = append(rows, r), append(faults, r.faults()...)
		}
		if all = append(all, rows...); rows != nil {
			t.print(out, rows)
		}
	}
	return errors.Join(append(faults, printTargets(out, all)...)...)
}

// run measures each client in each round. The clients take turns.
func (w workload) run(seed uint64) (row, error) {
	log.Printf("%s: %s", w.name, w.about)
	var runs errgroup.Group
	runs.SetLimit(max(w.atOnce, 1))
	rounds := make([][]result, len(w.clients))
	for i := range rounds {
		rounds[i] = make([]result, max(w.rounds, 1))
	}
	for round := range rounds[0] {
		for i, c := range w.clients {
			runs.Go(func() (err error) {
				if rounds[i][round], err = measure(w, c, seed+uint64(round)); err != nil {
					return fmt.Errorf("%s, %s: %w", w.name, c.name, err)
				}
				return nil
			})
		}
	}
	err, r := runs.Wait(), row{w, map[string]result{}}
	for i, c := range w.clients {
		r.results[c.name] = medianOf(rounds[i])
	}
	return r, err
}
