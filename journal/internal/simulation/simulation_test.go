package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	orderCount = flag.Int("orders", ordersPerWorld, "how many orders each scenario gets")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first world; each further world takes the next")
	replay     = flag.String("replay", "", "run the world of -seed again and again until this order fails, as in order-007")
	timelines  = flag.Int("timelines", 3, "how many failed orders of a scenario are shown in full")
	show       = flag.String("show", "", "print the timeline of this order in each world, as in order-007")
)

const maxReplays = 200

func TestSimulation(t *testing.T) {
	debug.SetGCPercent(1000) // a world is small, and all of it soon garbage
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			total, began := report{events: counts{}}, time.Now()
			worlds, stride := (*orderCount+ordersPerWorld-1)/ordersPerWorld, uint64(1)
			if *replay != "" {
				worlds, stride = maxReplays, 0
			}
			disk := openDisk(t)
			for i := 0; i < worlds && (*replay == "" || !t.Failed()); i++ {
				total.add(t, simulate(t, s, *firstSeed+uint64(i)*stride, disk))
			}
			t.Logf("%d orders in %v\n%s", total.orders, time.Since(began).Round(time.Millisecond), total)
			for _, e := range s.mustSee {
				if total.events[e] == 0 && *firstSeed == 1 && *replay == "" {
					t.Errorf("nothing was counted as %q under %q, so the simulation has stopped testing that", e.name, e.group)
				}
			}
		})
	}
}

// simulate runs one world to its end, and judges it.
func simulate(t *testing.T, s scenario, seed uint64, d *disk) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, s, seed, d)
		w.live()
		w.audit()
	})
	return w
}

// report sums up worlds.
type report struct {
	orders, failed int
	wrongs         [len(wrongNames)]int // in orders
	events         counts
}

func (r *report) add(t *testing.T, w *world) {
	r.orders += len(w.orders)
	for e, n := range w.events {
		r.events[e] += n
	}
	for _, o := range w.orders {
		if o.reference == *show {
			t.Logf("seed %d, %s:\n%s", w.seed, o.reference, w.timeline(o))
		}
		findings := o.judge()
		if len(findings) == 0 || *replay != "" && o.reference != *replay {
			continue
		}
		for kind := range r.wrongs {
			if slices.ContainsFunc(findings, func(f finding) bool { return f.wrong == wrong(kind) }) {
				r.wrongs[kind]++
			}
		}
		switch r.failed++; {
		case r.failed <= *timelines:
			t.Errorf("seed %d, %s: %s\n%sreplay it with: go test ./journal/internal/simulation -run '^TestSimulation$/^%s$' -seed %[1]d -replay %[2]s",
				w.seed, o.reference, findings, w.timeline(o), w.scenario.name)
		case r.failed <= 100:
			t.Errorf("seed %d, %s: %s", w.seed, o.reference, findings[0])
		}
	}
}

func (r report) String() string {
	var b strings.Builder
	for kind, name := range wrongNames {
		fmt.Fprintf(&b, "%9d  %s\n", r.wrongs[kind], name)
	}
	group := ""
	for _, e := range slices.SortedFunc(maps.Keys(r.events), func(a, b event) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name))
	}) {
		separator := ", "
		if e.group != group {
			group, separator = e.group, "\n"+e.group+": "
		}
		fmt.Fprintf(&b, "%s%s %d", separator, e.name, r.events[e])
	}
	return b.String()
}
