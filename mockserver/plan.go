package mockserver

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
)

// A Mix gives faults their relative weights in a random draw.
type Mix map[Fault]float64

// Storm returns the mix of a bad day. At a rate of 0.3, 26% of requests meet, in
// equal shares, a reset before or after the charge, a cut body, a 429 without
// Retry-After, a 502 or a 503, and 4% get a 504 while the charge runs on for 1s.
func Storm() Mix {
	return Mix{
		DropBefore: 13, DropAfter: 13, CutBody: 13, RateLimited: 13, BadGateway: 13, Unavailable: 13,
		GatewayTimeout: 12,
	}
}

// Script queues faults for the next requests, one each, after any that are
// already queued. Faults aimed at lookups or webhooks form queues of their own. A
// script comes before [Server.Sustain], which comes before [Server.Randomize].
//
// Script panics on an invalid fault: read text from outside the program with
// [Fault.UnmarshalText].
func (s *Server) Script(faults ...Fault) {
	parsed := mustParse(faults)
	w := s.current()
	w.lock()
	defer w.unlock()
	for _, f := range parsed {
		lane := &w.plan[f.aim]
		lane.script = append(lane.script, f)
	}
}

// Sustain makes a fault hit every request until [Server.ClearFaults]. There is
// one such fault for payments, one for lookups and one for webhooks, and a
// later one replaces an earlier one. A whole outage is
//
//	srv.Sustain(mockserver.Unavailable, mockserver.Unavailable.OnLookups())
//
// Like [Server.Script], it panics on an invalid fault.
func (s *Server) Sustain(faults ...Fault) {
	parsed := mustParse(faults)
	w := s.current()
	w.lock()
	defer w.unlock()
	for _, f := range parsed {
		w.plan[f.aim].sustained = f
	}
}

// Randomize faults a share of requests, from 0 to 1, with faults drawn from mix,
// or from [Storm] if mix is empty. The same seed gives the nth request the same
// fault, however many lookups come between. Lookups and webhooks are faulted, at the
// same rate, only if the mix holds faults aimed at them.
//
// It replaces the last call, unless it returns an error.
func (s *Server) Randomize(seed uint64, rate float64, mix Mix) error {
	if !(rate >= 0 && rate <= 1) {
		return fmt.Errorf("mockserver: fault rate %v is not between 0 and 1", rate)
	}
	if len(mix) == 0 {
		mix = Storm()
	}
	var next plan
	for i := range next {
		next[i].random = lottery{rate: rate, source: rand.New(rand.NewPCG(seed, uint64(i)+1))}
	}
	var total float64
	for _, name := range slices.Sorted(maps.Keys(mix)) {
		f, err := name.parse()
		if err != nil {
			return err
		}
		weight := mix[name]
		if total += weight; !(weight >= 0) || math.IsInf(total, 0) {
			return fmt.Errorf("mockserver: weight %v of fault %q is negative or too large", weight, f.text())
		}
		next[f.aim].random.add(f, weight)
	}
	if total == 0 {
		return errors.New("mockserver: every weight in the mix is zero")
	}
	w := s.current()
	w.lock()
	defer w.unlock()
	for i := range next {
		w.plan[i].random = next[i].random
	}
	return nil
}

// ClearFaults ends scripted, sustained and random faults. Requests that have
// already met one run their course.
func (s *Server) ClearFaults() {
	w := s.current()
	w.lock()
	defer w.unlock()
	w.plan = plan{}
}

func mustParse(faults []Fault) []fault {
	parsed := make([]fault, len(faults))
	for i, f := range faults {
		var err error
		if parsed[i], err = f.parse(); err != nil {
			panic(err)
		}
	}
	return parsed
}

// plan holds the faults to come, by their aim.
type plan [len(aimSuffixes)]lane

// lane holds the faults for one kind of request.
type lane struct {
	script    []fault
	sustained fault
	random    lottery
}

func (l *lane) next() fault {
	switch {
	case len(l.script) > 0:
		f := l.script[0]
		l.script = l.script[1:]
		return f
	case l.sustained.name != "":
		return l.sustained
	}
	return l.random.draw()
}

// lottery draws faults by weight.
type lottery struct {
	rate   float64
	source *rand.Rand
	faults []fault
	upTo   []float64 // running total of the weights
	total  float64
}

func (l *lottery) add(f fault, weight float64) {
	if weight > 0 {
		l.total += weight
		l.faults, l.upTo = append(l.faults, f), append(l.upTo, l.total)
	}
}

func (l *lottery) draw() fault {
	if len(l.faults) == 0 || l.source.Float64() >= l.rate {
		return fault{}
	}
	i, _ := slices.BinarySearch(l.upTo, l.source.Float64()*l.total)
	return l.faults[i]
}
