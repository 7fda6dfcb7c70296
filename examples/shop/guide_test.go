package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"

	"github.com/payonce/payonce"
)

// The guide's last step would call Stripe, so it is compiled and never run.
var _ = goLive

func goLive(ctx context.Context, db *sql.DB, secretKey, webhookSecret string) error {
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, APIKey: secretKey})
	if err != nil {
		return err
	}
	s, err := openShop(ctx, db, client, "https://shop.example")
	if err != nil {
		return err
	}
	mux := s.routes(webhookSecret)
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		order, err := s.journal.Get(r.Context(), r.PathValue("id"))
		fmt.Fprintln(w, order.State, err)
	})
	return http.ListenAndServe("127.0.0.1:8080", mux)
}
