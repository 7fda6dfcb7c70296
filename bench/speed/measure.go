package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const callerDeadline = 30 * time.Second

// result is what one client did in one workload.
type result struct {
	paid, charges, doubleCharges float64
	uncertain                    float64 // neither reported as paid nor proved unpaid
	requests                     float64 // a payment, lookups included
	p99                          float64 // in ms; a payment not reported as paid takes for ever
	paidP99                      float64 // of those reported as paid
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
		paid: worst.paid, uncertain: worst.uncertain, charges: worst.charges, doubleCharges: worst.doubleCharges,
		requests:  median(func(r result) float64 { return r.requests }),
		paidP99:   median(func(r result) float64 { return r.paidP99 }),
		p99:       median(func(r result) float64 { return r.p99 }),
		perSecond: median(func(r result) float64 { return r.perSecond }),
		cpu:       median(func(r result) float64 { return r.cpu }),
		allocs:    median(func(r result) float64 { return r.allocs }),
	}
}

// measure runs one round of w for c, against a server of its own.
func measure(w workload, c client, seed uint64) (result, error) {
	spec := w.server
	spec.Dialect, spec.Seed, spec.Payments = c.dialect, seed, w.warmUp+w.payments
	srv, err := startServer(spec)
	if err != nil {
		return result{}, err
	}
	replicas := make([]payFunc, max(w.replicas, 1))
	for i := range replicas {
		if replicas[i], err = c.open(srv.serverAddress); err != nil {
			_, _ = srv.stop()
			return result{}, err
		}
	}

	took := make([]float64, spec.Payments)
	var uncertain atomic.Int64
	one := func(worker, i int) {
		ctx, cancel := context.WithTimeout(context.Background(), callerDeadline)
		defer cancel()
		start := time.Now()
		err := replicas[worker%len(replicas)](ctx, orderReference(i), w.metadata)
		if took[i] = time.Since(start).Seconds() * 1000; err != nil {
			if took[i] = math.Inf(1); !provesUnpaid(err) {
				uncertain.Add(1)
			}
		}
	}
	stopRenewals := startRenewals(c, replicas[0])
	w.arrive(0, w.warmUp, one)
	if w.atOnce == 0 {
		runtime.GC()
	}
	before := readUsage()
	w.arrive(w.warmUp, len(took), one)
	after := readUsage()
	renewed := stopRenewals()
	stats, err := srv.stop()

	n, counted := float64(w.payments), took[w.warmUp:]
	slices.Sort(counted)
	paid, _ := slices.BinarySearch(counted, math.Inf(1))
	return result{
		paid: float64(paid), uncertain: float64(uncertain.Load()),
		charges: float64(stats.Charges - w.warmUp - renewed), doubleCharges: float64(stats.DoubleCharges),
		requests: float64(stats.Requests) / float64(len(took)+renewed),
		paidP99:  counted[paid*99/100], p99: counted[len(counted)*99/100],
		perSecond: float64(paid) / after.at.Sub(before.at).Seconds(),
		cpu:       float64((after.cpu - before.cpu).Microseconds()) / n,
		allocs:    float64(after.allocs-before.allocs) / n,
	}, err
}

func orderReference(i int) string { return "order-" + strconv.Itoa(i) }

// startRenewals gives c's renewals, if it has any, 64 workers and a start of
// two seconds. stop waits for them to end, and returns how many were paid.
func startRenewals(c client, pay payFunc) (stop func() int) {
	if c.renewals == nil {
		return func() int { return 0 }
	}
	var workers sync.WaitGroup
	var stopped atomic.Bool
	var started, paid atomic.Int64
	for range 64 {
		workers.Go(func() {
			for !stopped.Load() {
				if pay(c.renewals(context.Background()), fmt.Sprint("renewal-", started.Add(1)), nil) == nil {
					paid.Add(1)
				}
			}
		})
	}
	time.Sleep(2 * time.Second)
	return func() int {
		stopped.Store(true)
		workers.Wait()
		return int(paid.Load())
	}
}

// arrive makes the payments from first up to end, in the way that w describes.
func (w workload) arrive(first, end int, pay func(worker, i int)) {
	var running sync.WaitGroup
	defer running.Wait()
	if w.workers > 0 {
		var taken atomic.Int64
		next := func() int { return first + int(taken.Add(1)) - 1 }
		for worker := range w.workers {
			running.Go(func() {
				for i := next(); i < end; i = next() {
					pay(worker, i)
				}
			})
		}
		return
	}
	start := time.Now()
	for i := first; i < end; i++ {
		if n := i - first; w.burst == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / time.Duration(w.perSecond))))
		} else if n%w.burst == 0 {
			running.Wait()
		}
		running.Go(func() { pay(i, i) })
	}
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
