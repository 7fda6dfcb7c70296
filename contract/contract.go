// Package contract checks whether a running payments server honours its
// idempotency keys. It makes real payments, so aim it at a test environment.
//
// The checker sees replies, not the ledger, and only for the seconds that it
// runs. It cannot see a server lose its keys later; [Report.Unseen] lists what
// a clean report leaves open.
//
// # How it reasons
//
// Requests hold only amount, currency and paymentMethod, each on an HTTP/1.1
// connection of its own. The checker waits out 429 and 503, and follows no
// redirect. A server may make duplicates wait instead of answering 409. The
// package shares no code with the client or the mock.
//
// After a hang-up the checker has not seen the first reply, so it sends the key
// with an amount that is one higher: only a server that let the key go will pay
// that. This is a failure if a duplicate's 409 had shown the first request
// running. Otherwise that request may never have arrived, and the rule is inconclusive.
//
// A refusal of a changed request shows only that the server remembers the key's
// fields: it may still run a true repeat again. So after a hang-up or a failure
// the checker also reads Idempotent-Replayed, and sends two repeats at once.
// Without that header, it counts a second run if one repeat gets 409 and the
// other works on for 50 ms or more, provided that bursts of a finished payment
// draw no 409, since a server may take a lock to replay.
package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
)

// Check probes the server, one rule after another. The error is for a bad
// Config only, in which case nothing was sent. A server that cannot be reached,
// or a context that ends, gives a report with [Inconclusive] rules.
func Check(ctx context.Context, cfg Config) (*Report, error) {
	cfg, err := cfg.normalize()
	if err != nil {
		return nil, err
	}
	c := newChecker(cfg)
	report := &Report{URL: cfg.BaseURL, Unseen: unseen()}
	for _, r := range rules {
		report.add(c.judge(ctx, r))
	}
	report.Payments = c.payments
	return report, nil
}

// Test runs [Check] and fails t, with the report, unless the verdict is [Passed].
func Test(t testing.TB, cfg Config) {
	t.Helper()
	report, err := Check(t.Context(), cfg)
	switch {
	case err != nil:
		t.Error(err)
	case report.Verdict != Passed:
		t.Error(report)
	default:
		t.Log(report)
	}
}

// A finding ends a probe with a status other than Passed. Any other error from
// a probe is Inconclusive, so that no mishap can be taken for a pass.
type finding struct {
	status   Status
	evidence string
}

func (f *finding) Error() string { return f.evidence }

func failed(format string, args ...any) error {
	return &finding{Failed, fmt.Sprintf(format, args...)}
}

func notOffered(format string, args ...any) error {
	return &finding{NotOffered, fmt.Sprintf(format, args...)}
}

// worst returns the first finding among errs, or else the first error.
func worst(errs ...error) error {
	if f, ok := errors.AsType[*finding](errors.Join(errs...)); ok {
		return f
	}
	return cmp.Or(errs...)
}

func (c *checker) judge(ctx context.Context, r rule) Result {
	if r.missing != nil {
		if what := r.missing(c.cfg); what != "" {
			return Result{Rule: r.name, Status: Skipped, Evidence: "needs " + what, Cost: r.cost}
		}
	}
	evidence, err := c.probe(ctx, r)
	if err == nil {
		return Result{Rule: r.name, Status: Passed, Evidence: evidence, Cost: r.cost}
	}
	result := Result{Rule: r.name, Status: Inconclusive, Evidence: err.Error(), Cost: r.cost}
	if f, ok := errors.AsType[*finding](err); ok {
		result.Status = f.status
	}
	if r.foundation {
		c.unfounded = fmt.Errorf("not tried, since %q did not pass", r.name)
	}
	return result
}

func (c *checker) probe(ctx context.Context, r rule) (evidence string, err error) {
	if c.unfounded != nil {
		return "", c.unfounded
	}
	if ctx.Err() != nil {
		return "", fmt.Errorf("not tried: %w", context.Cause(ctx))
	}
	return r.probe(c, ctx)
}
