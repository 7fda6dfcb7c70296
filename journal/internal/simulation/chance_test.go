package simulation

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// dice is a seeded stream of choices. It is safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	source rand.PCG
}

func newDice(seed, stream uint64) *dice {
	// PCG's first values would show that seeds and streams are small neighbours.
	const spread = 0x9e3779b97f4a7c15
	return &dice{source: *rand.NewPCG(seed*spread, stream*spread)}
}

func (d *dice) Uint64() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.Uint64()
}

// fork returns a stream of its own, so that what is drawn from one does not shift the other.
func (d *dice) fork() *dice { return newDice(d.Uint64(), d.Uint64()) }

func (d *dice) chance(p float64) bool { return rand.New(d).Float64() < p }

func (d *dice) below(n int) int { return rand.New(d).IntN(n) }

// between returns a duration for which every order of magnitude is as likely as any other.
func (d *dice) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), rand.New(d).Float64()))
}

func pick[T any](d *dice, options ...T) T { return options[d.below(len(options))] }
