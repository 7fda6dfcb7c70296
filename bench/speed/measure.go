package main

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const callerDeadline = 30 * time.Second

// result is what one client did in one workload.
type result struct {
	paid, charges, doubleCharges float64
	requests                     float64 // a payment, lookups included
	p50, p99                     float64 // in ms; a payment not reported as paid takes for ever
	perSecond                    float64
	cpu, allocs                  float64 // µs and allocations a payment, in the client's process
}

// medianOf takes the median of each figure, but the worst of what must never be wrong.
func medianOf(rounds []result) result {
	sorted := func(figure func(result) float64) []float64 {
		values := make([]float64, len(rounds))
		for i, r := range rounds {
			values[i] = figure(r)
		}
		slices.Sort(values)
		return values
	}
	median := func(figure func(result) float64) float64 { return sorted(figure)[len(rounds)/2] }
	worst := slices.MinFunc(rounds, func(a, b result) int {
		return cmp.Or(cmp.Compare(b.doubleCharges, a.doubleCharges), cmp.Compare(a.paid, b.paid))
	})
	return result{
		paid: worst.paid, charges: worst.charges, doubleCharges: worst.doubleCharges,
		requests:  median(func(r result) float64 { return r.requests }),
		p50:       median(func(r result) float64 { return r.p50 }),
		p99:       median(func(r result) float64 { return r.p99 }),
		perSecond: median(func(r result) float64 { return r.perSecond }),
		cpu:       median(func(r result) float64 { return r.cpu }),
		allocs:    median(func(r result) float64 { return r.allocs }),
	}
}

// measure runs one round of w for c, against a server of its own.
func measure(w workload, c client, seed uint64) (result, error) {
	spec := w.server
	spec.Stripe, spec.Seed = c.stripe, seed
	srv, err := startServer(spec)
	if err != nil {
		return result{}, err
	}
	pay, err := c.open(srv.URL)
	if err != nil {
		_, _ = srv.stop()
		return result{}, err
	}

	took := make([]float64, w.warmUp+w.payments)
	one := func(i int) {
		ctx, cancel := context.WithTimeout(context.Background(), callerDeadline)
		defer cancel()
		start := time.Now()
		if took[i] = math.Inf(1); pay(ctx, "order-"+strconv.Itoa(i), w.metadata) == nil {
			took[i] = time.Since(start).Seconds() * 1000
		}
	}
	w.arrive(0, w.warmUp, one)
	runtime.GC()
	before := readUsage()
	w.arrive(w.warmUp, len(took), one)
	after := readUsage()
	stats, err := srv.stop()

	n, counted := float64(w.payments), took[w.warmUp:]
	slices.Sort(counted)
	paid, _ := slices.BinarySearch(counted, math.Inf(1))
	return result{
		paid: float64(paid), charges: float64(stats.Charges - w.warmUp), doubleCharges: float64(stats.Violations),
		requests: float64(stats.Requests-w.warmUp) / n,
		p50:      counted[len(counted)/2], p99: counted[len(counted)*99/100],
		perSecond: n / after.at.Sub(before.at).Seconds(),
		cpu:       float64((after.cpu - before.cpu).Microseconds()) / n,
		allocs:    float64(after.allocs-before.allocs) / n,
	}, err
}

// arrive makes the payments from first up to end: at a steady rate whatever
// became of earlier ones, or else in bursts that each wait for the last.
func (w workload) arrive(first, end int, pay func(int)) {
	var running sync.WaitGroup
	start := time.Now()
	for i := first; i < end; i++ {
		switch n := i - first; {
		case w.burst == 1:
			pay(i)
			continue
		case w.burst == 0:
			time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / time.Duration(w.perSecond))))
		case n%w.burst == 0:
			running.Wait()
		}
		running.Go(func() { pay(i) })
	}
	running.Wait()
}

type usage struct {
	at     time.Time
	cpu    time.Duration
	allocs uint64
}

func readUsage() usage {
	var mem runtime.MemStats
	var process syscall.Rusage
	runtime.ReadMemStats(&mem)
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &process)
	return usage{time.Now(), time.Duration(process.Utime.Nano() + process.Stime.Nano()), mem.Mallocs}
}
