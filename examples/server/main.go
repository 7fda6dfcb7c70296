// Server is a small payments API with two layers of defence against a double
// charge: the idempotency middleware in front, and behind it a PostgreSQL table
// whose unique key is committed before the gateway is called.
//
// README.md says how to start it.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/pgstore"
	"github.com/payonce/payonce/idempotency/redisstore"
)

const environmentHelp = `
Environment:
  DATABASE_URL  such as postgres://user:password@127.0.0.1:5432/payments
  REDIS_URL     such as redis://127.0.0.1:6379; not needed with -postgres-only
  API_KEYS      comma-separated pairs of key=account; an account may have several keys
`

type settings struct {
	addr, gatewayURL               string
	postgresOnly                   bool
	lease                          time.Duration
	databaseURL, redisURL, apiKeys string
}

func main() {
	s := settings{databaseURL: os.Getenv("DATABASE_URL"), redisURL: os.Getenv("REDIS_URL"), apiKeys: os.Getenv("API_KEYS")}
	flag.StringVar(&s.addr, "addr", "127.0.0.1:8080", "address to listen on")
	flag.StringVar(&s.gatewayURL, "gateway", "http://127.0.0.1:8081", "URL of the card gateway")
	flag.BoolVar(&s.postgresOnly, "postgres-only", false, "keep the middleware's records in PostgreSQL, and use no Redis")
	flag.DurationVar(&s.lease, "lease", 30*time.Second, "how long a silent replica is presumed alive")
	flag.Usage = func() {
		fmt.Fprintln(flag.CommandLine.Output(), "A small payments API that never charges twice.\n\nFlags:")
		flag.PrintDefaults()
		fmt.Fprint(flag.CommandLine.Output(), environmentHelp)
	}
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, func(url string) { fmt.Println(url) })
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends, and then waits for the requests in progress.
func run(ctx context.Context, s settings, listening func(url string)) error {
	accounts, err := parseAPIKeys(s.apiKeys)
	switch {
	case err != nil:
		return err
	case s.databaseURL == "":
		return errors.New("DATABASE_URL is not set")
	case s.redisURL == "" && !s.postgresOnly:
		return errors.New("REDIS_URL is not set; pass -postgres-only to run without Redis")
	case s.lease <= 0:
		return errors.New("-lease must be positive")
	}
	gateway, err := newGateway(s.gatewayURL)
	if err != nil {
		return err
	}
	defer gateway.transport.CloseIdleConnections()

	db, err := sql.Open("pgx", s.databaseURL)
	if err != nil {
		return fmt.Errorf("DATABASE_URL: %w", err)
	}
	defer db.Close()
	db.SetMaxOpenConns(20)
	db.SetMaxIdleConns(20)
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return fmt.Errorf("creating the payments table: %w", err)
	}

	var store idempotency.Store
	if s.postgresOnly {
		if store, err = pgstore.Open(ctx, db); err != nil {
			return err
		}
	} else {
		options, err := redis.ParseURL(s.redisURL)
		if err != nil {
			return errors.New("REDIS_URL is not a URL such as redis://127.0.0.1:6379") // err would show its password
		}
		client := redis.NewClient(options)
		defer client.Close()
		store = redisstore.New(client)
	}
	once, err := idempotency.New(idempotency.Config{
		Store: store,
		Scope: accountOf,
		Lease: s.lease,
		// The table lets one request for each key reach the gateway, however often the handler runs.
		Resumable: true,
	})
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		return err
	}
	listening("http://" + listener.Addr().String())
	a := &api{table: table{db: db, lease: s.lease}, gateway: gateway}
	server := &http.Server{Handler: authenticate(accounts, a.routes(once)), ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background()) // every step of a request has its own time limit
	}
}

// parseAPIKeys returns the account of each key, by the key's hash.
func parseAPIKeys(list string) (map[string]string, error) {
	accounts := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		i := strings.LastIndex(pair, "=") // a key in base64 may end in one
		key, account := strings.TrimSpace(pair[:max(i, 0)]), strings.TrimSpace(pair[i+1:])
		if key == "" || account == "" || accounts[hash([]byte(key))] != "" {
			return nil, errors.New("API_KEYS must be comma-separated pairs of key=account, with no key twice")
		}
		accounts[hash([]byte(key))] = account
	}
	return accounts, nil
}
