package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"

	"github.com/payonce/payonce/internal/provider"
)

// A row that the first release wrote has no created_at. Replicas of that
// release may add such rows long after the migration, so every read upgrades
// them in memory, and adopt stores the upgrade.

var firstStates = map[state]state{"open": doubt, "unsent": refused, "untracked": untracked}

// stripeSecret finds what the first release stored of the text of stripe-go's errors.
var stripeSecret = regexp.MustCompile(`_secret_\w+`)

// upgrade fills in what follows from the first release's columns. unreported is its column "pending".
func (a *attempt) upgrade(unreported bool) {
	if renamed, ok := firstStates[a.state]; ok {
		a.state = renamed
	}
	a.createdAt = max(a.intent.CreatedAt().UnixMilli(), 1)
	a.changedAt, a.sentAt = a.createdAt, a.createdAt
	a.kind, a.via, a.paymentID = provider.Pay, a.operation, storableID(a.failure.PaymentID)
	a.failure.Cause = stripeSecret.ReplaceAllString(a.failure.Cause, "_secret_")
	if a.builtIn() {
		a.via, a.provider = "", ownContract
		// A row that cannot be read keeps its text, and fails the calls that need it.
		request, _ := decode[clientRequest](a.request)
		a.amount, a.currency = request.Amount, request.Currency
		if a.operation == Refunds {
			a.kind, a.paymentID = provider.Refund, request.PaymentID
		}
		if value, err := decodeBuiltIn(a.operation, a.value); err == nil {
			a.noteIDs(value)
		}
	}
	a.reported = !unreported
	// A result that such a replica has returned is still owed to OnSettled, if that is older.
	if a.state.isResult() && (unreported || now() < after(a.createdAt, watchFor)) {
		a.untold, a.tellAt = string(a.state), max(a.createdAt, a.leaseUntil)
	}
	if a.state == doubt || a.state == refused && now() < after(a.createdAt, watchFor) {
		a.dueAt = max(a.createdAt, a.leaseUntil)
	}
}

// adopt stores the upgrade of every row of the first release that no call is
// working on. Replicas may run it together, and it resumes if it is cut short.
func (s *store) adopt(ctx context.Context) error {
	for {
		rows, err := query(ctx, s.database, scanAttempt, selectAttempts+"created_at = 0 AND lease_until <= ? LIMIT 500", now())
		if err != nil || len(rows) == 0 {
			return err
		}
		err = s.run(ctx, func(ctx context.Context) error {
			return s.transact(ctx, func(tx *sql.Tx) error {
				for _, a := range rows {
					a.leaseUntil = 0
					if err := s.write(a).apply(ctx, tx); err != nil && !errors.Is(err, errLookAgain) {
						return err
					}
				}
				return nil
			})
		})
		if err != nil {
			return fmt.Errorf("upgrading rows of schema version 1: %w", err)
		}
	}
}
