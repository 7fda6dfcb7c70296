package main

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
)

const schema = `
CREATE TABLE IF NOT EXISTS orders    (id TEXT PRIMARY KEY, cents BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS shipments (order_id TEXT NOT NULL)`

type shop struct {
	db      *sql.DB
	journal *journal.Journal
	url     string // where buyers reach the shop
}

// openShop keeps the journal in the shop's own database.
func openShop(ctx context.Context, db *sql.DB, client *payonce.Client, url string) (*shop, error) {
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	j, err := journal.Open(ctx, db, client, journal.OnSettled(ship), journal.WithLogger(slog.Default()))
	if err != nil {
		return nil, err
	}
	go j.Run(ctx) // settles whatever is open, until ctx ends
	return &shop{db, j, url}, nil
}

// ship commits together with the payment's result, so exactly once.
func ship(ctx context.Context, tx *sql.Tx, e journal.Entry) error {
	if e.State != journal.Paid {
		return nil
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO shipments VALUES ($1)", e.Reference)
	return err
}

func (s *shop) routes(webhookSecret string) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{id}/pay", s.pay)
	mux.Handle("POST /stripe", s.journal.Webhook(webhookSecret))
	return mux
}

// pay is safe to repeat: a double click or another card never charges twice.
func (s *shop) pay(w http.ResponseWriter, r *http.Request) {
	ctx, id := r.Context(), r.PathValue("id")
	var cents int64
	if err := s.db.QueryRowContext(ctx, "SELECT cents FROM orders WHERE id = $1", id).Scan(&cents); err != nil {
		http.Error(w, "The order could not be found.", http.StatusNotFound)
		return
	}
	orderPage := s.url + "/orders/" + id

	_, err := s.journal.Pay(ctx, payonce.PaymentParams{
		Reference: id, Amount: cents, Currency: "EUR",
		PaymentMethod: r.FormValue("card"), ReturnURL: orderPage,
	})
	if action := payonce.ActionOf(err); action != nil && action.URL != "" {
		http.Redirect(w, r, action.URL, http.StatusSeeOther) // 3-D Secure, at the buyer's bank
		return
	}
	if err != nil {
		slog.InfoContext(ctx, "no payment yet", "order", id, "error", err)
	}
	http.Redirect(w, r, orderPage, http.StatusSeeOther) // it shows what journal.Get says
}
