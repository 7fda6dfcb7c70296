package idempotency

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	// A failed store write is retried for retryLeases times the lease.
	retryLeases = 10
	// maxRetrying limits how many claims are being withdrawn in the background at once.
	maxRetrying = 1024
)

// An execution is one keyed request on its way through the middleware.
type execution struct {
	m     *Middleware
	key   Key
	mount string // see mountMark
	claim Claim

	nothingHappened, stillRunning atomic.Bool // set by the handler
}

func (x *execution) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx, cfg := r.Context(), &x.m.cfg
	claim := x.claim
	claim.Resume = cfg.Resumable
	var rec Record
	err := x.callStore(ctx, func(ctx context.Context) (err error) {
		rec, err = cfg.Store.Claim(ctx, claim)
		return err
	})
	switch {
	case err != nil:
		if !errors.Is(err, errMemoryFull) && x.m.retrying.Load() < maxRetrying {
			x.withdrawLater(ctx)
		}
		problem(http.StatusServiceUnavailable, "not_executed", "the idempotency store is unavailable, so this request was not run").send(w, "")
	case rec.heldBy(x.claim):
		x.run(w, r, next)
	default:
		x.answerFrom(ctx, w, rec)
	}
}

// answerFrom replies from the record of an earlier request with the same key.
func (x *execution) answerFrom(ctx context.Context, w http.ResponseWriter, rec Record) {
	switch {
	case rec.Fingerprint != x.claim.Fingerprint:
		keyReused.send(w, "")
	case rec.State == Finished:
		reply, err := decodeReply(rec.Reply)
		if err != nil {
			x.m.logError(ctx, x.key, "cannot replay", slog.Any("error", err))
			outcomeUnknown("the request was run, but its stored reply cannot be read").send(w, "")
			return
		}
		if reply.fromOtherMount(x.mount) {
			otherMount.send(w, "")
			return
		}
		reply.send(w, "true")
	case rec.State == Orphaned && !x.m.cfg.Resumable:
		x.m.logError(ctx, x.key, "the key is orphaned and waits for Settle")
		outcomeUnknown("the first request with this key was interrupted, and may have taken effect").send(w, "")
	default:
		processing.send(w, "")
	}
}

var (
	keyReused  = problem(http.StatusUnprocessableEntity, "key_reused", "this idempotency key was used for a different request")
	processing = problem(http.StatusConflict, "processing", "the first request with this key is still running")
)

// run calls the handler under the claim, then stores its reply or frees the key, and answers.
func (x *execution) run(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx, cfg := r.Context(), &x.m.cfg
	out := &recorder{client: w, header: w.Header().Clone(), room: cfg.MaxReplyBytes}
	returned := x.callHandler(out, r, next)
	reply := &out.reply
	switch {
	case !returned:
		reply = outcomeUnknown("the handler failed, and the request may have taken effect")
	case out.overflowed:
		x.m.logError(ctx, x.key, "the reply is over Config.MaxReplyBytes and cannot be replayed")
		reply = outcomeUnknown(fmt.Sprintf("the request was run and answered %d, but the reply was over the limit of %d bytes that can be stored", reply.Status, cfg.MaxReplyBytes))
	}

	replayed := ""
	switch {
	case returned && x.stillRunning.Load():
		if cfg.Resumable {
			x.writeOrRetry(ctx, x.endLease)
		}
	case returned && x.nothingHappened.Load(), returned && !out.overflowed && !cfg.ShouldStore(reply.Status):
		x.writeOrRetry(ctx, x.release)
	default:
		reply, replayed = x.finish(ctx, reply)
	}
	if !out.overflowed {
		reply.send(w, replayed)
	} else if !returned {
		panic(http.ErrAbortHandler) // half a reply has left, and must not pass for a whole one
	}
}

// callHandler renews the lease for as long as the handler runs, and reports
// whether it returned rather than panicked.
func (x *execution) callHandler(w *recorder, r *http.Request, next http.Handler) (returned bool) {
	ctx, stop := r.Context(), make(chan struct{})
	go func() {
		for ticks := time.Tick(x.claim.Lease / 3); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				_ = x.callStore(ctx, x.renew) // the next tick tries again
			}
		}
	}()
	defer func() {
		stop <- struct{}{} // waits out a renewal, which could otherwise undo a release
		if cause := recover(); cause != nil {
			x.m.logError(ctx, x.key, "the handler panicked", slog.Any("panic", cause), slog.String("stack", string(debug.Stack())))
		}
	}()
	next.ServeHTTP(w, r)
	_, _ = w.Write(nil) // completes the reply of a handler that wrote no body
	return true
}

// finish stores a reply, and returns what to send and its Idempotent-Replayed.
// If another request has taken the key meanwhile, its reply may contradict what
// this run did, so the client gets that reply only if it has the same status.
func (x *execution) finish(ctx context.Context, reply *Reply) (_ *Reply, replayed string) {
	if x.mount != "" {
		reply.Header[x.mount] = nil
	}
	cfg, encoded := &x.m.cfg, reply.encode()
	var other *Record // read only if the write succeeds at once, since a retry may set it later
	written := x.writeOrRetry(ctx, func(ctx context.Context) error {
		if ok, err := cfg.Store.Finish(ctx, x.claim, encoded, cfg.Retention); ok || err != nil {
			return err
		}
		rec, _ := cfg.Store.Get(ctx, x.claim.ID) // on failure the zero Record matches no reply
		// An equal record is this very write, which the driver or a retry sent twice.
		if !bytes.Equal(rec.Reply, encoded) || rec.Fingerprint != x.claim.Fingerprint {
			other = &rec
			x.m.logError(ctx, x.key, "a reply was discarded, because the key was settled or taken by another request", slog.Int("status", reply.Status))
		}
		return nil
	})
	if !written {
		return reply, ""
	}
	if other == nil {
		return reply, "false"
	}
	if stored, err := decodeReply(other.Reply); err == nil && stored.Status == reply.Status && other.Fingerprint == x.claim.Fingerprint {
		return stored, "true"
	}
	if reply.Status < http.StatusBadRequest {
		return reply, ""
	}
	return outcomeUnknown("another request took over this key, and either may have taken effect"), ""
}

// renew extends the lease, or restores a record that the store has lost.
func (x *execution) renew(ctx context.Context) error {
	_, err := x.m.cfg.Store.Claim(ctx, x.claim)
	return err
}

// endLease leaves the record for the next repeat to resume.
func (x *execution) endLease(ctx context.Context) error {
	c := x.claim
	c.Lease = 0
	_, err := x.m.cfg.Store.Claim(ctx, c)
	return err
}

// release undoes the claim. A resumed key is not freed, since its earlier
// owner may have done something.
func (x *execution) release(ctx context.Context) error {
	rec, err := x.m.cfg.Store.Get(ctx, x.claim.ID)
	switch {
	case err != nil || !rec.heldBy(x.claim):
		return err
	case rec.Resumed:
		return x.endLease(ctx)
	}
	_, err = x.m.cfg.Store.Release(ctx, x.claim)
	return err
}

// withdrawLater undoes a claim that got no answer. The store may have written it,
// or may yet, which would orphan a key whose handler never ran. So it looks four times.
func (x *execution) withdrawLater(ctx context.Context) {
	looks := 0
	x.retryLater(ctx, func(ctx context.Context) error {
		if err := x.release(ctx); err != nil {
			return err
		}
		if looks++; looks < 4 {
			return errors.New("the claim may still be on its way")
		}
		return nil
	})
}

// callStore runs a store operation under the timeout, and logs its failure.
func (x *execution) callStore(ctx context.Context, op func(context.Context) error) error {
	err := x.withTimeout(ctx, op)
	if err != nil {
		x.m.logError(ctx, x.key, "the store failed", slog.Any("error", err))
	}
	return err
}

func (x *execution) withTimeout(ctx context.Context, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, x.m.cfg.StoreTimeout)
	defer cancel()
	return op(ctx)
}

// writeOrRetry reports whether op succeeded at once. If not, it is retried in the
// background, so that a short outage neither holds up the client nor orphans the key.
func (x *execution) writeOrRetry(ctx context.Context, op func(context.Context) error) bool {
	err := x.callStore(ctx, op)
	if err != nil {
		x.retryLater(ctx, op)
	}
	return err == nil
}

func (x *execution) retryLater(ctx context.Context, op func(context.Context) error) {
	x.m.retrying.Add(1)
	go func() {
		defer x.m.retrying.Add(-1)
		lease := x.claim.Lease
		schedule := backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(lease/100), backoff.WithMaxInterval(lease/6), backoff.WithMaxElapsedTime(retryLeases*lease))
		if err := backoff.Retry(func() error { return x.withTimeout(ctx, op) }, schedule); err != nil {
			x.m.logError(ctx, x.key, "gave up on the store; the key may be left orphaned", slog.Any("error", err))
		}
	}()
}
