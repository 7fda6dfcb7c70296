package contract

import (
	"context"
	"fmt"
	"time"
)

// runTime is the least time for which a repeat must hold its key to be taken
// for a run of the handler.
const runTime = 50 * time.Millisecond

// repeatAsPair repeats r, whose first request should have ended, in a way that
// can tell an unmarked replay from a second run. It sends two copies at once, and
// sets heldKey if one got 409 while the other worked on, on a server that needs
// no lock to replay.
func (c *checker) repeatAsPair(ctx context.Context, r request) (reply, error) {
	answers := c.burst(ctx, r, 2)
	early := <-answers
	start := time.Now()
	late := <-answers
	lead := time.Since(start)
	if err := worst(early.err, late.err); err != nil {
		return reply{}, err
	}
	if early.paid() && late.paid() {
		if err := late.sameAs(early.reply, "a copy sent at the same moment"); err != nil {
			return reply{}, err
		}
	}
	if early.running() && !late.running() && !late.busy() && late.replayed == "" && lead >= runTime && c.replaysWithoutLock(ctx) {
		late.heldKey = lead
	}
	// Of two answers, the one that is less surely a replay counts.
	if late.running() || late.busy() || late.replayed == "true" {
		early, late = late, early
	}
	for _, a := range []answer{late, early} {
		if !a.running() && !a.busy() {
			return a.reply, nil
		}
	}
	return c.ask(ctx, r, c.cfg.Timeout)
}

// replaysWithoutLock reports whether bursts of a finished payment draw no 409.
func (c *checker) replaysWithoutLock(ctx context.Context) bool {
	replayed := true
	for range bursts {
		for a := range c.burst(ctx, c.first, burstSize) {
			replayed = replayed && a.paid() && a.ID == c.firstReply.ID
		}
	}
	return replayed
}

// origin ends a sentence about a repeat with what is known of how it was answered.
func (r reply) origin() string {
	switch {
	case r.heldKey > 0:
		return fmt.Sprintf(", %v after a copy of it got 409, whereas simultaneous replays drew none", r.heldKey.Round(time.Millisecond))
	case r.replayed == "true":
		return ", marked as a replay"
	case r.replayed == "false":
		return ", marked as no replay"
	}
	return ", not marked as a replay, so a second run is not ruled out"
}
