// Gateway is a stand-in card gateway for the example server. It has no
// idempotency: every transfer that it is sent moves money, and is counted.
//
//	POST /transfers     charge or refund, unless the reference is blocked
//	POST /resolutions   a reference's result; an unseen one is blocked for good
//	GET  /transfers     every transfer so far
//
// It declines pm_declined and pm_insufficient_funds, and answers a second after
// it has charged pm_slow. It keeps everything in memory and has no authentication.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

type transfer struct {
	Reference     string `json:"reference"`
	Amount        int64  `json:"amount,omitempty"`
	Currency      string `json:"currency,omitempty"`
	PaymentMethod string `json:"paymentMethod,omitempty"`
	RefundOf      string `json:"refundOf,omitempty"`
	Status        string `json:"status"`
}

type gateway struct {
	mu        sync.Mutex
	transfers []transfer
	results   map[string]string // by reference
}

func (g *gateway) execute(t transfer) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.results[t.Reference] == "abandoned":
		t.Status = "abandoned"
	case t.PaymentMethod == "pm_declined":
		t.Status = "card_declined"
	case t.PaymentMethod == "pm_insufficient_funds":
		t.Status = "insufficient_funds"
	default:
		t.Status = "succeeded"
	}
	g.transfers, g.results[t.Reference] = append(g.transfers, t), t.Status
	return t.Status
}

func (g *gateway) resolve(t transfer) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.results[t.Reference] == "" {
		g.results[t.Reference] = "abandoned"
	}
	return g.results[t.Reference]
}

func (g *gateway) list(w http.ResponseWriter, _ *http.Request) {
	g.mu.Lock()
	transfers := append([]transfer{}, g.transfers...)
	g.mu.Unlock()
	_ = json.NewEncoder(w).Encode(transfers)
}

func handle(decide func(transfer) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var t transfer
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&t) != nil || t.Reference == "" {
			http.Error(w, "the body must be JSON with a reference", http.StatusBadRequest)
			return
		}
		t.Status = decide(t)
		if t.PaymentMethod == "pm_slow" {
			time.Sleep(time.Second)
		}
		_ = json.NewEncoder(w).Encode(t)
	}
}

func main() {
	addr := flag.String("addr", "127.0.0.1:8081", "address to listen on")
	flag.Parse()
	g := &gateway{results: map[string]string{}}
	mux := http.NewServeMux()
	mux.Handle("POST /transfers", handle(g.execute))
	mux.Handle("POST /resolutions", handle(g.resolve))
	mux.HandleFunc("GET /transfers", g.list)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("http://" + listener.Addr().String())
	log.Fatal((&http.Server{Handler: mux, ReadTimeout: time.Minute}).Serve(listener))
}
