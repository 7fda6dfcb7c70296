// Orders shows the journal surviving a crash. It starts a mock payments server
// and runs a shop as a child process, which dies just after a card is charged.
// The restarted shop recovers the payment from its SQLite file, and is then
// handed the same order again.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal"
	"github.com/payonce/payonce/mockserver"
)

// lease is how long a crashed call is taken to be running. It is shorter than
// the default of 10 seconds only so that the example ends soon.
const lease = 500 * time.Millisecond

func main() {
	run := demonstrate
	if len(os.Args) == 4 {
		run = func() error { return shop(context.Background(), os.Args[1], os.Args[2], os.Args[3] == "crash") }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// demonstrate runs the shop twice against one server and one database.
func demonstrate() error {
	mock := mockserver.New()
	server := httptest.NewServer(mock)
	defer server.Close()
	defer mock.Close()

	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	runShop := func(mode string) error {
		cmd := exec.Command(self, server.URL, filepath.Join(dir, "shop.db"), mode)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	}

	if runShop("crash") == nil {
		return errors.New("the shop was meant to crash")
	}
	fmt.Printf("server: %d charge; the shop died without recording it\n", len(mock.Charges()))
	time.Sleep(lease)
	if err := runShop("restart"); err != nil {
		return err
	}
	fmt.Printf("server: %d charge in all\n", len(mock.Charges()))
	return nil
}

// shop is what a merchant writes, apart from the crash.
func shop(ctx context.Context, serverURL, file string, crash bool) error {
	config := payonce.Config{BaseURL: serverURL, APIKey: "sk_test"}
	if crash {
		config.OnAttempt = func(context.Context, payonce.Attempt) { die() }
	}
	client, err := payonce.New(config)
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", file)
	if err != nil {
		return err
	}
	defer db.Close()
	j, err := journal.Open(ctx, db, client, journal.WithLease(lease))
	if err != nil {
		return err
	}

	fmt.Println("shop:   starting")
	err = j.Recover(ctx, journal.Recovery{Report: func(_ context.Context, e journal.Entry) error {
		fmt.Printf("shop:   recovered %s (%s): %v\n", e.Reference, e.Terms, e.State)
		return nil // having shipped the order, if it is Paid
	}})
	if err != nil {
		return err
	}

	fmt.Println("shop:   the queue delivers order-1042")
	payment, err := j.Pay(ctx, payonce.PaymentParams{
		Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card", Reference: "order-1042"})
	if err != nil {
		return err
	}
	fmt.Printf("shop:   order-1042 is paid by %s (replayed: %t)\n", payment.ID, payment.Replayed)
	return nil
}

// die ends the process as SIGKILL does, with no chance to clean up.
func die() {
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Kill()
	}
	os.Exit(1)
}
