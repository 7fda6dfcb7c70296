package main

import (
	"crypto/rand"
	"database/sql"
	_ "embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/journal/console"
)

//go:embed pages.html
var pagesHTML string

var pages = template.Must(template.New("").Parse(pagesHTML))

// storefront is the pages around the checkout.
type storefront struct {
	*shop
	mock *mockStripe // nil with a sandbox
}

// handler adds the pages and the console to the checkout's routes.
func (s storefront) handler(mux *http.ServeMux) (http.Handler, error) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { render(w, "home", nil) })
	mux.HandleFunc("POST /orders", s.newOrder)
	mux.HandleFunc("GET /orders/{id}", s.orderPage)

	// The demo is on loopback, so it lets everybody in. A real shop asks its own login.
	admin, err := console.New(s.journal, console.Config{Authorize: func(*http.Request) (string, bool) { return "demo", true }})
	if err != nil {
		return nil, err
	}
	mux.Handle("/console", admin)
	mux.Handle("/console/", admin)

	var handler http.Handler = mux
	if s.mock != nil {
		handler = s.mock.around(mux)
	}
	return http.NewCrossOriginProtection().Handler(handler), nil
}

func (s storefront) newOrder(w http.ResponseWriter, r *http.Request) {
	id := "order-" + rand.Text()[:8]
	if _, err := s.db.ExecContext(r.Context(), "INSERT INTO orders VALUES ($1, 4200)", id); err != nil {
		fail(w, err)
		return
	}
	showOrder(w, r, id)
}

func (s storefront) orderPage(w http.ResponseWriter, r *http.Request) {
	page := struct {
		ID        string
		State     journal.State // empty before the first try
		Shipments int
		Stripe    *stripeView
	}{ID: r.PathValue("id")}

	order, err := s.journal.Get(r.Context(), page.ID)
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		fail(w, err)
		return
	}
	page.State = order.State
	err = s.db.QueryRowContext(r.Context(),
		"SELECT (SELECT COUNT(*) FROM shipments WHERE order_id = id) FROM orders WHERE id = $1", page.ID).Scan(&page.Shipments)
	if errors.Is(err, sql.ErrNoRows) {
		http.NotFound(w, r)
		return
	} else if err != nil {
		fail(w, err)
		return
	}
	// A buyer can be back from the bank before the webhook has come.
	if order.State == journal.InDoubt || order.State == journal.Pending && r.URL.Query().Has("payment_intent") {
		w.Header().Set("Refresh", "2; url="+r.URL.EscapedPath())
	}
	if s.mock != nil {
		page.Stripe = s.mock.view(page.ID)
	}
	render(w, "order", page)
}

func showOrder(w http.ResponseWriter, r *http.Request, id string) {
	http.Redirect(w, r, "/orders/"+url.PathEscape(id), http.StatusSeeOther)
}

func render(w http.ResponseWriter, page string, data any) {
	if err := pages.ExecuteTemplate(w, page, data); err != nil {
		slog.Error("a page was cut short", "page", page, "error", err)
	}
}

func fail(w http.ResponseWriter, err error) {
	slog.Error("a request failed", "error", err)
	http.Error(w, "Something went wrong. Please try again.", http.StatusInternalServerError)
}
