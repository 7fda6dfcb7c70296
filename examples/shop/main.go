// Shop is a small web shop on loopback, with the journal's console. By default
// it needs only Go: it runs on SQLite and on the mock's Stripe, and keeps nothing.
//
// checkout.go is all that a real shop needs. The other files are the demo around it.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
)

type options struct {
	port     int
	postgres string
	sandbox  bool
	stripe   stripeAccount
}

type stripeAccount struct{ url, key, webhookSecret string }

func main() {
	var o options
	flag.IntVar(&o.port, "port", 8080, "the port on 127.0.0.1; 0 finds a free one")
	flag.StringVar(&o.postgres, "postgres", "", "the `URL` of a PostgreSQL database, in place of SQLite")
	flag.BoolVar(&o.sandbox, "sandbox", false, "use a Stripe sandbox in place of the mock: set STRIPE_SECRET_KEY and, for webhooks, STRIPE_WEBHOOK_SECRET")
	flag.StringVar(&o.stripe.url, "stripe-url", "", "with -sandbox, the `URL` of the API if it is not Stripe's own")
	flag.Parse()
	o.stripe.key = strings.TrimSpace(os.Getenv("STRIPE_SECRET_KEY"))
	o.stripe.webhookSecret = strings.TrimSpace(os.Getenv("STRIPE_WEBHOOK_SECRET"))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves the shop until ctx ends.
func run(ctx context.Context, o options, out io.Writer) error {
	if o.sandbox && !strings.HasPrefix(o.stripe.key, "sk_test_") && !strings.HasPrefix(o.stripe.key, "rk_test_") {
		return errors.New("-sandbox needs a STRIPE_SECRET_KEY that starts with sk_test_ or rk_test_: this demo never takes a live key")
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", o.port))
	if err != nil {
		return fmt.Errorf("%w; choose another with -port", err)
	}
	defer listener.Close()
	url := "http://" + listener.Addr().String()

	db, closeDB, err := openDatabase(o.postgres)
	if err != nil {
		return err
	}
	defer closeDB()

	var mock *mockStripe
	if !o.sandbox {
		if mock, err = startMockStripe(url); err != nil {
			return err
		}
		defer mock.close()
		o.stripe = mock.account
	}
	client, err := payonce.New(payonce.Config{Provider: payonce.Stripe, BaseURL: o.stripe.url, APIKey: o.stripe.key})
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s, err := openShop(ctx, db, client, url)
	if err != nil {
		return err
	}
	handler, err := storefront{s, mock}.handler(s.routes(o.stripe.webhookSecret))
	if err != nil {
		return err
	}

	fmt.Fprintf(out, "Shop:    %s\nConsole: %[1]s/console\n", url)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// openDatabase opens PostgreSQL, or without a URL a SQLite file that closeDB removes.
func openDatabase(postgres string) (db *sql.DB, closeDB func(), err error) {
	if postgres != "" {
		db, err = sql.Open("pgx", postgres)
		return db, func() { db.Close() }, err
	}
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		return nil, nil, err
	}
	if db, err = sql.Open("sqlite", filepath.Join(dir, "shop.db")); err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer
	return db, func() { db.Close(); os.RemoveAll(dir) }, nil
}
