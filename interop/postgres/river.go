package postgres

import (
	"context"
	"database/sql"
	"errors"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

// Renewal is the job that charges a subscription for one month.
type Renewal struct {
	Subscription, Month string
	Customer, Card      string
	Cents               int64
}

// Kind names the job to River.
func (Renewal) Kind() string { return "renewal" }

// Shipment is the job that ships a paid order.
type Shipment struct{ Order string }

// Kind names the job to River.
func (Shipment) Kind() string { return "shipment" }

// OpenWithRiver returns a journal and a River client that share db, which has River's
// tables. cfg.Workers must have a worker for Shipment. Start the client, and run the journal.
func OpenWithRiver(ctx context.Context, db *sql.DB, client *payonce.Client, cfg *river.Config) (*journal.Journal, *river.Client[*sql.Tx], error) {
	renewals := new(renewer)
	river.AddWorker(cfg.Workers, renewals)
	// With this driver River takes a *sql.Tx, which is what OnSettled has.
	jobs, err := river.NewClient(riverdatabasesql.New(db), cfg)
	if err != nil {
		return nil, nil, err
	}
	// The job commits with the payment's result: never without it, and never twice.
	renewals.journal, err = journal.Open(ctx, db, client, journal.OnSettled(func(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
		if e.State != journal.Paid {
			return nil
		}
		_, err := jobs.InsertTx(ctx, tx, Shipment{Order: e.Reference}, nil)
		return err
	}))
	return renewals.journal, jobs, err
}

type renewer struct {
	river.WorkerDefaults[Renewal]
	journal *journal.Journal
}

// Work may run any number of times, since the reference names the month and not the job.
func (w *renewer) Work(ctx context.Context, job *river.Job[Renewal]) error {
	ctx, r := payonce.Bulk(ctx), job.Args
	params := payonce.PaymentParams{
		Reference: r.Subscription + "/" + r.Month, Amount: r.Cents, Currency: "EUR",
		Customer: r.Customer, PaymentMethod: r.Card, OffSession: true,
	}
	_, err := w.journal.Pay(ctx, params)
	if payonce.OutcomeOf(err) == payonce.NotExecuted {
		// Run abandons a payment that stays in doubt. This one is still owed, and Pay alone would not try again.
		_, err = w.journal.PayAgain(ctx, params, payonce.IntentOf(err))
	}
	switch {
	case errors.Is(err, payonce.ErrPending):
		return nil // Run follows it, and OnSettled hears how it ends
	case payonce.OutcomeOf(err) == payonce.Declined, errors.Is(err, journal.ErrCancelled), errors.Is(err, journal.ErrAlreadyPaid):
		return river.JobCancel(err) // a retry would get the same answer
	}
	return err // River's retry continues the same payment
}
