package journal

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// errLookAgain means that the order has changed since it was read, or is about to.
var errLookAgain = errors.New("look again")

// maxRounds bounds how often one call looks again, which is more than all its waiting takes.
const maxRounds = 2000

var errRestless = errors.New("the order changed under every write to the journal")

// store reads and writes attempts. No transaction is ever open while a request is in flight.
type store struct {
	*database
	insertSQL, updateSQL, touchSQL string
}

// columns are in the order of [row.fields].
const (
	keyColumns   = "operation, reference, attempt"
	valueColumns = "revision, state, lease_until, intent, terms, fingerprint, request, result, " +
		"kind, via, provider, account, credential, currency, untold, settled_by, reason, " +
		"amount, created_at, sent_at, changed_at, due_at, tell_at, reported, idempotency_key, payment_id, refund_id, claim, detail"
	selectAttempts = "SELECT pending, " + valueColumns + ", " + keyColumns + " FROM payonce_journal WHERE "
	whereRow       = " WHERE operation = ? AND reference = ? AND attempt = ?"
)

func newStore(d *database) *store {
	const all = valueColumns + ", " + keyColumns
	// sends and pending are the first release's columns. With these values its Recover passes a row by.
	return &store{
		database:  d,
		insertSQL: d.insertNew("payonce_journal (sends, pending, " + all + ") VALUES (1, 0, ?" + strings.Repeat(", ?", strings.Count(all, ",")) + ")"),
		updateSQL: d.bind("UPDATE payonce_journal SET pending = 0, " + strings.ReplaceAll(valueColumns, ",", " = ?,") + " = ?" + whereRow + " AND revision = ?"),
		touchSQL:  d.bind("UPDATE payonce_journal SET revision = ?" + whereRow + " AND revision = ?"),
	}
}

// row is an attempt with the fields that differ in their stored form.
type row struct {
	attempt
	result     string // the value, or else the failure
	key, extra optional
	reported   int
}

// storedDetail holds the failure when the result column is taken by the value.
type storedDetail struct {
	detail
	Reversal failure `json:"reversal,omitzero"`
}

// fields returns what to scan into, which database/sql also accepts as arguments.
func (r *row) fields() []any {
	return []any{&r.revision, (*string)(&r.state), &r.leaseUntil, &r.intent, &r.terms, &r.fingerprint, &r.request, &r.result,
		(*string)(&r.kind), &r.via, &r.provider, &r.account, &r.credential, &r.currency, &r.untold, &r.settledBy, &r.reason,
		&r.amount, &r.createdAt, &r.sentAt, &r.changedAt, &r.dueAt, &r.tellAt, &r.reported,
		&r.key, (*optional)(&r.paymentID), (*optional)(&r.refundID), (*optional)(&r.claim), &r.extra,
		&r.operation, &r.reference, &r.number}
}

// optional is text that is stored as NULL when empty, and so stays out of the indexes.
type optional string

func (o optional) Value() (driver.Value, error) {
	return sql.NullString{String: string(o), Valid: o != ""}.Value()
}

func (o *optional) Scan(src any) error {
	var s sql.NullString
	err := s.Scan(src)
	*o = optional(s.String)
	return err
}

func encodeRow(a attempt) *row {
	r := &row{attempt: a, result: a.value, key: optional(a.intent.Key())}
	extra := storedDetail{detail: a.detail}
	if a.state.hasValue() {
		extra.Reversal = a.failure
	} else {
		r.result = encode(a.failure)
	}
	if extra != (storedDetail{}) {
		r.extra = optional(encode(extra))
	}
	if a.reported {
		r.reported = 1
	}
	return r
}

// encode is for the journal's own types, which always encode.
func encode(v any) string {
	encoded, _ := json.Marshal(v)
	return string(encoded)
}

func scanAttempt(rows *sql.Rows) (attempt, error) {
	var r row
	var pending int
	if err := rows.Scan(append([]any{&pending}, r.fields()...)...); err != nil {
		return attempt{}, err
	}
	a := r.attempt
	var extra storedDetail
	if r.extra != "" {
		if err := json.Unmarshal([]byte(r.extra), &extra); err != nil {
			return a, fmt.Errorf("the detail of %s %q: %w", a.operation, a.reference, err)
		}
	}
	a.detail, a.failure, a.reported = extra.detail, extra.Reversal, r.reported != 0
	if a.state.hasValue() {
		a.value = r.result
	} else {
		_ = json.Unmarshal([]byte(r.result), &a.failure) // it is empty until a reply is recorded
	}
	if a.createdAt == 0 {
		a.upgrade(pending != 0)
	}
	return a, nil
}

// history returns all the attempts of an order, as they stood at one moment.
func (s *store) history(ctx context.Context, o order) (history, error) {
	h, err := query(ctx, s.database, scanAttempt, selectAttempts+"operation = ? AND reference = ? ORDER BY attempt", o.operation, o.reference)
	for i, a := range h {
		if _, known := publicStates[a.state]; !known {
			return nil, fmt.Errorf("reading the journal: state %q is not known to this release", a.state)
		}
		if a.number != i+1 {
			return nil, fmt.Errorf("reading the journal: attempt %d of the order has been deleted", i+1)
		}
	}
	return h, err
}

// save replaces stored, an order as it was read, with next. It returns the
// order as it now is, or errLookAgain if anybody wrote to it in between. If
// inside is set, it runs in the same transaction.
//
// Every save gives the first attempt a new revision, which thus stands for the
// whole order. That also makes a repeated statement change nothing.
func (s *store) save(ctx context.Context, stored, next history, inside func(context.Context, *sql.Tx) error) (history, error) {
	if inside == nil && slices.Equal(stored, next) {
		return stored, nil
	}
	saved := slices.Clone(next)
	var writes []statement
	for i := range saved {
		a := &saved[i]
		switch unchanged := i < len(stored) && *a == stored[i]; {
		case !unchanged:
			writes = append(writes, s.write(*a))
		case i == 0:
			writes = append(writes, statement{s.touchSQL, []any{a.revision + 1, a.operation, a.reference, a.number, a.revision}})
		default:
			continue
		}
		a.revision++
	}
	err := s.run(ctx, func(ctx context.Context) error {
		if len(writes) == 1 && inside == nil {
			return writes[0].apply(ctx, s.db)
		}
		return s.transact(ctx, func(tx *sql.Tx) error {
			for _, w := range writes {
				if err := w.apply(ctx, tx); err != nil {
					return err
				}
			}
			if inside == nil {
				return nil
			}
			return inside(ctx, tx)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("writing to the journal: %w", err)
	}
	return saved, nil
}

type statement struct {
	sql  string
	args []any
}

// write returns the statement that stores the next revision of a.
func (s *store) write(a attempt) statement {
	r := encodeRow(a)
	r.revision++
	args := r.fields()
	for i, field := range args {
		// Not every driver follows pointers, and none of these can fail.
		args[i], _ = driver.DefaultParameterConverter.ConvertValue(field)
	}
	if a.revision == 0 {
		return statement{s.insertSQL, args}
	}
	return statement{s.updateSQL, append(args, a.revision)}
}

type executor interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// apply returns errLookAgain if the statement changes no row.
func (w statement) apply(ctx context.Context, e executor) error {
	result, err := e.ExecContext(ctx, w.sql, w.args...)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return errLookAgain
	}
	return err
}

// renew moves the end of a's lease without making a new revision.
func (s *store) renew(ctx context.Context, a *attempt, until int64) error {
	return s.exec(ctx, s.bind("UPDATE payonce_journal SET lease_until = ?, due_at = ?"+whereRow+" AND lease_until > 0"),
		until, until, a.operation, a.reference, a.number)
}

// putOffTelling keeps other replicas from a result that is being reported.
func (s *store) putOffTelling(ctx context.Context, a *attempt, until int64) error {
	return s.exec(ctx, s.bind("UPDATE payonce_journal SET tell_at = ?"+whereRow+" AND tell_at > 0"), until, a.operation, a.reference, a.number)
}

// find returns the attempts that have this value in an indexed column.
func (s *store) find(ctx context.Context, column, value string) ([]attempt, error) {
	if checkName(column, value) != nil {
		return nil, nil // no row can hold it
	}
	return query(ctx, s.database, scanAttempt, selectAttempts+column+" = ?", value)
}

// The names of notes: facts about the whole journal, which never change once written.
const (
	hookNote    = "hook since"
	accountNote = "account of "  // and a credential: the provider's id of its account
	witnessNote = "witness for " // and a credential: a payment that belongs to its account
)

// note returns "" if there is none of that name.
func (s *store) note(ctx context.Context, name string) (note string, err error) {
	err = s.row(ctx, "SELECT note FROM payonce_journal_notes WHERE name = ?", []any{name}, &note)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return "", fmt.Errorf("reading the journal: %w", err)
	}
	return note, nil
}

// addNote does nothing if the name has a note already.
func (s *store) addNote(ctx context.Context, name, note string) error {
	if err := s.exec(ctx, s.insertNew("payonce_journal_notes (name, note) VALUES (?, ?)"), name, note); err != nil {
		return fmt.Errorf("writing to the journal: %w", err)
	}
	return nil
}

// witnesses returns the witness notes by credential.
func (s *store) witnesses(ctx context.Context) (map[string]string, error) {
	notes := map[string]string{}
	_, err := query(ctx, s.database, func(rows *sql.Rows) (struct{}, error) {
		var name, note string
		err := rows.Scan(&name, &note)
		if credential, ok := strings.CutPrefix(name, witnessNote); ok {
			notes[credential] = note
		}
		return struct{}{}, err
	}, "SELECT name, note FROM payonce_journal_notes")
	return notes, err
}
