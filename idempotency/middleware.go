// Package idempotency is net/http middleware that runs a handler once for each
// Idempotency-Key and gives every repeat the same reply.
//
//	no key, or a malformed one       400 key_missing, key_invalid
//	the first request                the handler's reply, Idempotent-Replayed: false
//	a repeat while that one runs     409 processing
//	a repeat afterwards              the stored reply, Idempotent-Replayed: true
//	the key with another payload     422 key_reused
//	a repeat after the owner died    500 outcome_unknown, unless Config.Resumable
//	the store is down                503 not_executed
//
// Records live in a [Store]: [MemoryStore], or those of packages redisstore and
// pgstore. A key is only as durable as its store, so a handler that moves money
// should also put [Key.ID] in a unique column or pass it to its gateway.
package idempotency

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
)

// Middleware deduplicates requests. It is safe for concurrent use.
type Middleware struct {
	cfg      Config
	retrying atomic.Int64 // store writes being retried in the background
}

// Wrap protects next. GET, HEAD, OPTIONS and TRACE pass straight through.
// Authentication and compression belong outside the returned handler.
//
// The reply of next is held back until it is stored, so it cannot stream or
// hijack. Its context is not cancelled when the client hangs up.
//
// If a request passes through m twice, the outer Wrap holds its key. One that
// passes through two Middlewares gets 500 misconfigured.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
			next.ServeHTTP(w, r)
		default:
			m.serve(w, r, next)
		}
	})
}

func (m *Middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	headers := r.Header.Values("Idempotency-Key")
	if len(headers) == 0 && m.cfg.KeyOptional {
		next.ServeHTTP(w, r)
		return
	}
	if outer := executionFrom(r.Context()); outer != nil {
		if value, _ := parseKeyHeader(headers); value == outer.key.Value {
			m.serveNested(w, r, next, outer)
			return
		}
	}
	// The body is read first: net/http would otherwise wait for it, without a
	// time limit, before it sent a refusal.
	body, refusal := m.readBody(w, r)
	var key Key
	if refusal == nil {
		key, refusal = m.keyOf(withBody(r, body), headers)
	}
	if refusal != nil {
		refusal.send(w, "")
		return
	}

	x := &execution{m: m, key: key, mount: mountOf(r), claim: m.newClaim(key, digest(m.cfg.Fingerprint(withBody(r, body), body)))}
	ctx := context.WithValue(context.WithoutCancel(r.Context()), executionKey{}, x)
	x.serve(w, withBody(r.WithContext(ctx), body), next)
}

// serveNested handles a request whose key an outer Wrap already holds. A second
// claim could fail with a temporary 409 or 503, which the outer Wrap would then
// store for good. So m's own Wrap is skipped, and another Middleware's is refused.
func (m *Middleware) serveNested(w http.ResponseWriter, r *http.Request, next http.Handler, outer *execution) {
	if outer.m == m {
		next.ServeHTTP(w, r)
		return
	}
	outer.nothingHappened.Store(true)
	problem(http.StatusInternalServerError, "misconfigured", "the server put this route behind two idempotency middlewares").send(w, "")
}

func (m *Middleware) newClaim(key Key, fingerprint string) Claim {
	c := Claim{ID: key.ID(), Fingerprint: fingerprint, Owner: rand.Text(), Lease: m.cfg.Lease}
	if m.cfg.Resumable {
		c.Expiry = max(m.cfg.Retention, 2*m.cfg.Lease)
	}
	return c
}

func (m *Middleware) keyOf(r *http.Request, headers []string) (Key, *Reply) {
	scope := m.cfg.Scope(r)
	if scope == "" {
		return Key{}, problem(http.StatusUnauthorized, "unauthorized", "the request belongs to no account")
	}
	if len(headers) == 0 {
		return Key{}, problem(http.StatusBadRequest, "key_missing", "the Idempotency-Key header is required")
	}
	value, err := parseKeyHeader(headers)
	if err != nil {
		return Key{}, problem(http.StatusBadRequest, "key_invalid", err.Error())
	}
	return Key{Scope: scope, Method: r.Method, Path: r.URL.Path, Value: value}, nil
}

// State returns the stage that a key has reached. It changes nothing.
func (m *Middleware) State(ctx context.Context, key Key) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.StoreTimeout)
	defer cancel()
	rec, err := m.cfg.Store.Get(ctx, key.ID())
	return rec.State, err
}

// ErrNotOrphaned is returned by [Middleware.Settle] for a key in any other state.
var ErrNotOrphaned = errors.New("idempotency: the key is not orphaned, so there is nothing to settle")

// Settle ends the doubt over an [Orphaned] key, once the application has found
// out what happened. Repeats then get reply, for a full retention period. A nil
// reply says that nothing happened and frees the key; be sure that the old
// owner is dead and not merely paused.
func (m *Middleware) Settle(ctx context.Context, key Key, reply *Reply) error {
	var encoded []byte
	if reply != nil {
		if !isFinalStatus(reply.Status) {
			return fmt.Errorf("idempotency: Reply.Status is %d; it must be from 200 to 999", reply.Status)
		}
		if encoded = reply.encode(); len(encoded) > m.cfg.MaxReplyBytes {
			return fmt.Errorf("idempotency: the reply is over Config.MaxReplyBytes (%d)", m.cfg.MaxReplyBytes)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*m.cfg.StoreTimeout)
	defer cancel()
	rec, err := m.cfg.Store.Get(ctx, key.ID())
	if err != nil || rec.State != Orphaned {
		return cmp.Or(err, ErrNotOrphaned)
	}
	// Taking the key over fails if its owner has renewed since. With no lease,
	// the key is still an orphan should the next step fail.
	c := m.newClaim(key, rec.Fingerprint)
	c.Resume, c.Lease = true, 0
	if rec, err = m.cfg.Store.Claim(ctx, c); err != nil || !rec.heldBy(c) {
		return cmp.Or(err, ErrNotOrphaned)
	}
	if !rec.Resumed { // the owner had just freed the key
		_, err = m.cfg.Store.Release(ctx, c)
		return cmp.Or(err, ErrNotOrphaned)
	}
	return m.settleClaimed(ctx, c, encoded)
}

// settleClaimed stores reply under c, or frees the key if reply is nil.
func (m *Middleware) settleClaimed(ctx context.Context, c Claim, reply []byte) (err error) {
	var done bool
	if reply == nil {
		done, err = m.cfg.Store.Release(ctx, c)
	} else {
		done, err = m.cfg.Store.Finish(ctx, c, reply, m.cfg.Retention)
	}
	if done || err != nil {
		return err
	}
	// A driver that resends a write after a lost answer reports only the second,
	// which changed nothing. The record shows whether the first one worked.
	rec, err := m.cfg.Store.Get(ctx, c.ID)
	if err != nil || rec.Resumed && rec.State != Finished || !bytes.Equal(rec.Reply, reply) {
		return cmp.Or(err, ErrNotOrphaned)
	}
	return nil
}

func (m *Middleware) logError(ctx context.Context, key Key, message string, attrs ...slog.Attr) {
	m.cfg.Logger.LogAttrs(ctx, slog.LevelError, "idempotency: "+message, append(attrs,
		slog.String("scope", key.Scope), slog.String("method", key.Method), slog.String("path", key.Path), slog.String("key", key.Value))...)
}
