package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/payonce/payonce/idempotency"
)

const (
	paymentsPath = "/payments"
	refundsPath  = "/refunds"
)

type api struct {
	table   table
	gateway *gateway
}

func (a *api) routes(once *idempotency.Middleware) http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{paymentsPath, refundsPath} {
		mux.Handle("POST "+path, once.Wrap(http.HandlerFunc(a.create)))
		// These answer from the table, so they stay true whatever the middleware's store has lost.
		for _, key := range []string{"{key}", "%2F"} { // a wildcard does not match the key "/"
			mux.Handle("GET "+path+"/keys/"+key, byKey(path, a.lookup))
			mux.Handle("POST "+path+"/keys/"+key+"/resolve", byKey(path, a.resolve))
		}
	}
	mux.HandleFunc("GET "+paymentsPath+"/{id}", a.getPayment)
	return mux
}

// create takes a payment or makes a refund. Whoever inserts the key's row calls
// the gateway, and nobody else ever does.
func (a *api) create(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	key, _ := idempotency.KeyFrom(ctx)
	body, _ := io.ReadAll(r.Body) // the middleware holds it in memory
	req, requestHash, invalid := parseRequest(key.Path, body)
	e := newEntry(key, req, requestHash)
	if invalid != nil {
		e.refuse(invalidRequest, invalid.Error())
	}

	inserted, err := a.table.insert(ctx, e)
	if err == nil && !inserted {
		e, err = a.table.byKey(ctx, key.ID())
	}
	switch {
	case errors.Is(err, sql.ErrNoRows): // a refund that cannot be judged until a pending row ends
		if blocker, err := a.table.oldestPending(ctx, req.PaymentID); err == nil {
			a.recoverPending(ctx, blocker, req.PaymentID)
		}
		idempotency.NothingHappened(ctx)
		writeJSON(w, http.StatusServiceUnavailable, problem{Code: "not_executed", Error: "the payment or another refund of it was still pending, so this request was not run"})
		return
	case err != nil:
		idempotency.NothingHappened(ctx)
		writeUnavailable(w, err, "")
		return
	case e.requestHash != requestHash && e.requestHash != "":
		idempotency.NothingHappened(ctx) // leave the key to its own payload
		writeJSON(w, http.StatusUnprocessableEntity, problem{Code: "key_reused", Error: "this idempotency key was used for a different request"})
		return
	case inserted && e.status == pending:
		a.transfer(ctx, e, req.PaymentMethod)
	default:
		a.recoverPending(ctx, e, "")
	}
	if e.status == pending {
		idempotency.StillRunning(ctx)
	}
	writeEntry(w, e)
}

func newEntry(key idempotency.Key, req request, requestHash string) *entry {
	e := &entry{keyID: key.ID(), account: key.Scope, requestHash: requestHash, status: pending, document: document{
		Amount: req.Amount, Currency: req.Currency, Reference: req.Reference, Metadata: req.Metadata,
		IdempotencyKey: key.Value, CreatedAt: time.Now().UTC(),
	}}
	if key.Path == refundsPath {
		e.id = "re_" + rand.Text()
		e.document.RefundID, e.document.PaymentID = e.id, req.PaymentID
	} else {
		e.id = "pay_" + rand.Text()
		e.document.PaymentID = e.id
	}
	return e
}

// transfer moves e's money at the gateway, and asks for the result if the reply is lost.
func (a *api) transfer(ctx context.Context, e *entry, paymentMethod string) {
	t := transfer{Reference: e.keyID, Amount: e.document.Amount, Currency: e.document.Currency}
	if e.document.RefundID != "" {
		t.RefundOf = e.document.PaymentID
	} else {
		t.PaymentMethod = paymentMethod
	}
	result, err := a.gateway.send(ctx, t)
	if err != nil {
		result, err = a.gateway.resolve(ctx, e.keyID)
	}
	a.conclude(ctx, e, result, err)
}

// recoverPending asks the gateway about a pending entry that is older than the
// lease, or whose id the client has named: an id is given out only once the
// gateway has answered, so no replica can still be working on it.
func (a *api) recoverPending(ctx context.Context, e *entry, namedID string) {
	if e.status == pending && (e.stale || e.id == namedID) {
		result, err := a.gateway.resolve(ctx, e.keyID)
		a.conclude(ctx, e, result, err)
	}
}

// conclude sets e to the gateway's result, and records it. If that fails the
// client still gets the result, and the next request that reads the row asks again.
func (a *api) conclude(ctx context.Context, e *entry, result status, err error) {
	if err == nil {
		e.status = result
		err = a.table.conclude(ctx, e)
	}
	if err != nil {
		slog.Error("the row stays pending", "id", e.id, "error", err)
	}
}

// byKey serves a route that names one of path's keys.
func byKey(path string, find func(context.Context, idempotency.Key) (*entry, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		segment, _ := url.PathUnescape(strings.Split(r.URL.EscapedPath(), "/")[3]) // EscapedPath is always valid
		value, err := idempotency.ParseKey(segment)
		if err != nil {
			writeJSON(w, http.StatusBadRequest, problem{Code: "key_invalid", Error: err.Error()})
			return
		}
		e, err := find(r.Context(), idempotency.Key{Scope: accountOf(r), Method: http.MethodPost, Path: path, Value: value})
		switch {
		case errors.Is(err, sql.ErrNoRows):
			writeJSON(w, http.StatusNotFound, problem{Code: "key_unknown", Error: "no request with this key has arrived", IdempotencyKey: value})
		case err != nil:
			writeUnavailable(w, err, value)
		default:
			writeEntry(w, e)
		}
	})
}

func (a *api) lookup(ctx context.Context, key idempotency.Key) (*entry, error) {
	e, err := a.table.byKey(ctx, key.ID())
	if err == nil {
		a.recoverPending(ctx, e, "")
	}
	return e, err
}

// resolve inserts an abandoned row for the key. Either that or a late request's row is committed, never both.
func (a *api) resolve(ctx context.Context, key idempotency.Key) (*entry, error) {
	blocker := newEntry(key, request{}, "")
	blocker.status = abandoned
	if _, err := a.table.insert(ctx, blocker); err != nil {
		return nil, err
	}
	return a.lookup(ctx, key)
}

func (a *api) getPayment(w http.ResponseWriter, r *http.Request) {
	e, err := a.table.payment(r.Context(), a.table.db, accountOf(r), r.PathValue("id"), "")
	switch {
	case errors.Is(err, sql.ErrNoRows):
		writeJSON(w, http.StatusNotFound, problem{Code: notFound, Error: "there is no such payment"})
	case err != nil:
		writeUnavailable(w, err, "")
	default:
		a.recoverPending(r.Context(), e, e.id)
		writeDocument(w, e)
	}
}

type accountKey struct{}

// authenticate looks keys up by hash, so that timing tells nothing about them.
func authenticate(accounts map[string]string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Request-Id", "req_"+rand.Text())
		scheme, apiKey, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		account := accounts[hash([]byte(strings.TrimSpace(apiKey)))]
		if account == "" || !strings.EqualFold(scheme, "Bearer") {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeJSON(w, http.StatusUnauthorized, problem{Code: "unauthorized", Error: "a valid API key is required, as a bearer token"})
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), accountKey{}, account)))
	})
}

func accountOf(r *http.Request) string {
	account, _ := r.Context().Value(accountKey{}).(string)
	return account
}
