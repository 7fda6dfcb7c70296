package main

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"
)

//go:embed schema.sql
var schema string

const queryTimeout = 5 * time.Second

// A status is what became of a key. Only pending ever changes. All but the
// first two are also the error codes that the client sees.
type status string

const (
	pending           status = "pending"
	succeeded         status = "succeeded"
	cardDeclined      status = "card_declined"
	insufficientFunds status = "insufficient_funds"
	abandoned         status = "abandoned"
	invalidRequest    status = "invalid_request"
	notFound          status = "not_found"
)

// An entry is one row of the payments table.
type entry struct {
	keyID, id, account, requestHash string
	status                          status
	document                        document
	stale                           bool // older than the lease
}

// A document is a payment or a refund as the API shows it.
type document struct {
	RefundID       string            `json:"refundId,omitempty"`
	PaymentID      string            `json:"paymentId,omitempty"`
	Status         string            `json:"status,omitempty"`
	Amount         int64             `json:"amount"`
	Currency       string            `json:"currency"`
	Reference      string            `json:"reference,omitempty"`
	Metadata       map[string]string `json:"metadata,omitempty"`
	IdempotencyKey string            `json:"idempotencyKey"`
	CreatedAt      time.Time         `json:"createdAt"`
	Refusal        string            `json:"refusal,omitempty"` // why the request was refused, if it was
}

func (e *entry) refuse(s status, reason string) { e.status, e.document.Refusal = s, reason }

// table is the permanent record. Nothing in it expires.
type table struct {
	db    *sql.DB
	lease time.Duration
}

// insert commits e unless its key has a row already, and reports whether it
// did. That is true for at most one call for each key, ever. It also leaves out
// a refund that cannot be judged yet.
func (t table) insert(ctx context.Context, e *entry) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tx, err := t.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return false, err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after Commit, or with the connection gone

	var refundOf sql.NullString
	if e.status == pending && e.document.RefundID != "" {
		if judged, err := t.checkRefund(ctx, tx, e); !judged || err != nil {
			return false, err
		}
		refundOf = sql.NullString{String: e.document.PaymentID, Valid: e.status == pending}
	}
	document, err := json.Marshal(e.document)
	if err != nil {
		return false, err
	}
	result, err := tx.ExecContext(ctx, `
		INSERT INTO payments (key_id, version, id, account, request_hash, status, amount, refund_of, document)
		VALUES ($1, 1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (key_id) DO NOTHING`,
		e.keyID, e.id, e.account, e.requestHash, e.status, e.document.Amount, refundOf, string(document))
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows == 1, errors.Join(err, tx.Commit())
}

// checkRefund refuses e unless its payment has that much left. A refusal is
// permanent, so judged is false while the answer depends on a pending row. The
// payment stays locked until tx ends, so that simultaneous refunds take turns.
func (t table) checkRefund(ctx context.Context, tx *sql.Tx, e *entry) (judged bool, err error) {
	payment, err := t.payment(ctx, tx, e.account, e.document.PaymentID, "FOR UPDATE")
	if errors.Is(err, sql.ErrNoRows) {
		e.refuse(notFound, "there is no such payment")
		return true, nil
	} else if err != nil {
		return false, err
	}
	var refunded, reserved int64
	err = tx.QueryRowContext(ctx, `
		SELECT coalesce(sum(amount) FILTER (WHERE status = 'succeeded'), 0), coalesce(sum(amount) FILTER (WHERE status = 'pending'), 0)
		FROM payments WHERE refund_of = $1`, payment.id).Scan(&refunded, &reserved)
	e.document.Currency = payment.document.Currency
	switch left := payment.document.Amount - refunded; {
	case err != nil || payment.status == pending:
		return false, err
	case payment.status != succeeded:
		e.refuse(invalidRequest, "the payment has not succeeded")
	case e.document.Amount > left:
		e.refuse(invalidRequest, fmt.Sprintf("only %d of the payment is left to refund", left))
	case e.document.Amount > left-reserved:
		return false, nil
	}
	return true, nil
}

// conclude records the gateway's result for a pending entry.
func (t table) conclude(ctx context.Context, e *entry) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	_, err := t.db.ExecContext(ctx, `UPDATE payments SET status = $2 WHERE key_id = $1 AND status = 'pending'`, e.keyID, e.status)
	return err
}

// A querier is a database or a transaction.
type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (t table) byKey(ctx context.Context, keyID string) (*entry, error) {
	return t.find(ctx, t.db, `key_id = $1`, keyID)
}

// oldestPending returns the first pending row among a payment and its refunds.
func (t table) oldestPending(ctx context.Context, id string) (*entry, error) {
	return t.find(ctx, t.db, `(id = $1 OR refund_of = $1) AND status = 'pending' ORDER BY created_at LIMIT 1`, id)
}

var paymentID = regexp.MustCompile(`^pay_[A-Z2-7]+$`)

// payment returns one of an account's payments, or sql.ErrNoRows.
func (t table) payment(ctx context.Context, q querier, account, id, lock string) (*entry, error) {
	if !paymentID.MatchString(id) {
		return nil, sql.ErrNoRows
	}
	return t.find(ctx, q, `id = $1 AND account = $2 AND status <> 'invalid_request' `+lock, id, account)
}

func (t table) find(ctx context.Context, q querier, where string, args ...any) (*entry, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var (
		e        entry
		version  int
		document []byte
		age      float64
	)
	err := q.QueryRowContext(ctx, `
		SELECT key_id, version, id, account, request_hash, status, document, extract(epoch FROM now() - created_at)::float8
		FROM payments WHERE `+where, args...).Scan(&e.keyID, &version, &e.id, &e.account, &e.requestHash, &e.status, &document, &age)
	if err != nil {
		return nil, err
	}
	if version != 1 {
		return nil, fmt.Errorf("payment %s has format version %d; this release reads version 1", e.id, version)
	}
	e.stale = age > t.lease.Seconds()
	return &e, json.Unmarshal(document, &e.document)
}
