// Package contract checks whether a running payments server honours its
// idempotency keys. It makes real payments, so aim it at a test environment.
//
// The checker sees replies, not the ledger, and only for the seconds that it
// runs. It cannot see a server lose its keys later; [Report.Unseen] lists what
// a clean report leaves open.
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
