package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// A table shows some workloads, with a row for each and a column for each client.
type table struct {
	legend    string
	cell      func(workload, result) string
	workloads []workload
}

// A row is a workload and its result for each client, by name.
type row struct {
	workload
	results map[string]result
}

func (r row) of(c client) result { return r.results[c.name] }

func latencyCell(w workload, r result) string {
	if math.IsInf(r.p99, 1) {
		return fmt.Sprintf("%.0f%%/%.2f", math.Floor(100*r.paid/float64(w.payments)), r.requests)
	}
	return fmt.Sprintf("%s/%.2f", seconds(r.p99), r.requests)
}

func certaintyCell(_ workload, r result) string {
	return fmt.Sprintf("%.0f/%.0f/%s", r.paid, r.uncertain, seconds(r.paidP99))
}

func rateCell(_ workload, r result) string { return fmt.Sprintf("%.0f", r.perSecond) }

func costCell(_ workload, r result) string { return fmt.Sprintf("%.0f/%.0f", r.cpu, r.allocs) }

func seconds(ms float64) string {
	switch {
	case math.IsInf(ms, 1):
		return "–"
	case ms >= 10_000:
		return fmt.Sprintf("%.1f", ms/1000)
	}
	return fmt.Sprintf("%.2f", ms/1000)
}

func printRow(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

// printHeader aligns every column but the first to the right.
func printHeader(out io.Writer, title string, names ...string) {
	printRow(out, append([]string{title}, names...)...)
	fmt.Fprintf(out, "|---|%s\n", strings.Repeat("--:|", len(names)))
}

func (t table) print(out io.Writer, rows []row) {
	var names []string
	for _, r := range rows {
		for _, c := range r.clients {
			if !slices.Contains(names, c.name) {
				names = append(names, c.name)
			}
		}
	}
	printHeader(out, t.legend, names...)
	for _, r := range rows {
		cells := []string{r.name}
		for _, name := range names {
			cell := ""
			if result, ran := r.results[name]; ran {
				cell = t.cell(r.workload, result)
			}
			cells = append(cells, cell)
		}
		printRow(out, cells...)
	}
	fmt.Fprintln(out)
}

// printTargets returns the targets that were missed.
func printTargets(out io.Writer, rows []row) (misses []error) {
	printHeader(out, "Figure", "Target", "Measured")
	for _, r := range rows {
		if r.targets == nil {
			continue
		}
		for _, t := range r.targets(r.of) {
			what, bound, value := r.name+": "+t.what, "≤", fmt.Sprintf("%.2f", t.value)
			if t.atLeast {
				bound = "≥"
			}
			if !t.holds() {
				value, misses = value+", missed", append(misses, fmt.Errorf("missed the target for %s", what))
			}
			printRow(out, what, fmt.Sprintf("%s%.3g", bound, t.limit), value)
		}
	}
	return misses
}

// faults returns what payonce got wrong, however fast it was.
func (r row) faults() (faults []error) {
	for _, c := range r.clients {
		fault := func(what string) { faults = append(faults, fmt.Errorf("%s: %s %s", r.name, c.name, what)) }
		switch got := r.of(c); {
		case !c.ours:
		case got.doubleCharges > 0 || got.charges < got.paid || got.charges > got.paid+got.uncertain:
			fault("reported what was not charged, or denied what was")
		case got.charges > got.paid:
			fault(fmt.Sprintf("left %.0f charged payments uncertain", got.charges-got.paid))
		case got.paid != float64(r.payments) && !r.someFail:
			fault("did not pay every order")
		case got.uncertain > 0 && c.dialect == "stripe":
			fault("left a payment on Stripe uncertain")
		}
	}
	return faults
}
