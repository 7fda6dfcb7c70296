package mockserver

import (
	"flag"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// maxLastingDepth lets a lasting fault come first, or after one other.
	maxLastingDepth = 2

	scheduleMarker = "/schedule="
	lastingPrefix  = "lasting-"

	// refused turns a connection away with ECONNREFUSED. Only Explore has it, since
	// a handler cannot refuse a connection.
	refused Fault = "refused"
)

// exploredFaults returns every fault, with durations on both sides of a usual
// client's patience: 10s for an attempt and 30s for a call.
func exploredFaults(withResent bool) []fault {
	durations := map[Fault]time.Duration{
		RateLimited: time.Second, Slow: 15 * time.Second, GatewayTimeout: time.Minute, Late: time.Minute,
		StallBefore: 2 * time.Minute, StallAfter: 2 * time.Minute, StallBody: 2 * time.Minute,
	}
	var faults []fault
	for _, name := range append(Faults(), refused) {
		faults = append(faults, fault{name: name, duration: durations[name]})
	}
	if withResent {
		for _, status := range []int{401, 404, 429, 499, 503} {
			faults = append(faults, fault{name: Resent(status)})
		}
	}
	return faults
}

// A schedule is one run of a checkout.
type schedule struct {
	delivery Delivery
	steps    []fault // one for each request in turn, lookups included
	lasting  []fault // for the requests after those, each aimed as for Sustain
	moves    []move  // of the buyer, in order
}

// extensions yields each schedule that adds one fault to s, on a request numbered
// up to last that comes after the buyer's last move.
func (s schedule) extensions(explored []fault, last int, withLasting bool) iter.Seq[schedule] {
	return func(yield func(schedule) bool) {
		for steps := slices.Clip(s.steps); len(steps) < last; steps = slices.Clip(append(steps, fault{})) {
			if len(steps) < s.lastMove() {
				continue
			}
			for _, f := range explored {
				if !yield(schedule{s.delivery, append(steps, f), nil, s.moves}) {
					return
				}
			}
			if !withLasting {
				continue
			}
			for _, f := range explored {
				onLookups := f
				onLookups.aim = atLookups
				if !yield(schedule{s.delivery, steps, []fault{f}, s.moves}) {
					return
				}
				// A lasting refusal already stops lookups.
				if f.name != refused && !yield(schedule{s.delivery, steps, []fault{f, onLookups}, s.moves}) {
					return
				}
			}
		}
	}
}

// faults counts the faults of s, a lasting one as one.
func (s schedule) faults() int {
	n := min(len(s.lasting), 1)
	for _, f := range s.steps {
		if f.name != "" {
			n++
		}
	}
	return n
}

// cost is what the Depth bounds: the faults, and any move of the buyer but the first.
func (s schedule) cost() int { return s.faults() + max(len(s.moves)-1, 0) }

// String returns text that is safe in a regular expression and in single quotes.
func (s schedule) String() string {
	words := []Fault{Fault(s.delivery)}
	for _, f := range s.steps {
		words = append(words, f.text())
	}
	for _, f := range s.lasting {
		words = append(words, lastingPrefix+f.text())
	}
	for _, m := range s.moves {
		words = append(words, Fault(m.String()))
	}
	return joinFaults(words, ",")
}

func parseSchedule(text string) (schedule, error) {
	words := strings.Split(text, ",")
	s := schedule{delivery: Delivery(words[0])}
	if !slices.Contains(deliveries, s.delivery) {
		return s, fmt.Errorf("it must start with one of %q", deliveries)
	}
	for _, word := range words[1:] {
		if m, ok := parseMove(word); ok {
			s.moves = append(s.moves, m)
			continue
		}
		name, lasting := strings.CutPrefix(word, lastingPrefix)
		f, err := Fault(name).parse()
		if Fault(name) == refused {
			f, err = fault{name: refused}, nil
		}
		switch {
		case err != nil:
			return s, err
		case lasting:
			s.lasting = append(s.lasting, f)
		default:
			s.steps = append(s.steps, f)
		}
	}
	return s, nil
}

// replayHint gives the command that runs only s in the named test. The schedule
// stands where a subtest's name would: thousands of real subtests would drown the
// output of go test -v.
func (s schedule) replayHint(test string) string {
	levels := strings.Split(test, "/")
	for i, name := range levels {
		levels[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "'", ".") + "$"
	}
	return fmt.Sprintf("replay it with: go test -run '%s%s%s'", strings.Join(levels, "/"), scheduleMarker, s)
}

// scheduleToReplay returns the schedule that go test -run names, if any.
func scheduleToReplay() (text string, ok bool) {
	if run := flag.Lookup("test.run"); run != nil {
		_, text, ok = strings.Cut(run.Value.String(), scheduleMarker)
	}
	return text, ok
}

// hidesAResend reports whether a fault follows one of [Resent], so that the server
// may be out of reach just when it must be asked.
func (s schedule) hidesAResend() bool {
	faults := slices.Concat(s.steps, s.lasting)
	first := slices.IndexFunc(faults, func(f fault) bool { return f.resentStatus() != 0 })
	return first >= 0 && first < len(faults)-1
}
