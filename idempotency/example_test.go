package idempotency_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/payonce/payonce/idempotency"
)

func Example() {
	once, err := idempotency.New(idempotency.Config{
		Store: &idempotency.MemoryStore{},
		// A real service returns the account that its authentication found.
		Scope: func(*http.Request) string { return "acct_1" },
	})
	if err != nil {
		log.Fatal(err)
	}
	charges := 0
	handler := once.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		charges++
		fmt.Fprintf(w, "{\"paymentId\":\"pay_%d\"}\n", charges)
	}))

	for _, body := range []string{
		`{"amount":50000,"currency":"KRW"}`,
		`{"currency": "KRW", "amount": 50000}`,
		`{"amount":90000,"currency":"KRW"}`,
	} {
		r := httptest.NewRequest(http.MethodPost, "/payments", strings.NewReader(body))
		r.Header.Set("Idempotency-Key", "8e03978e-40d5-43e8-bc93-6894a57f9324")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Printf("%d replayed=%q %s", w.Code, w.Header().Get("Idempotent-Replayed"), w.Body)
	}
	// Output:
	// 200 replayed="false" {"paymentId":"pay_1"}
	// 200 replayed="true" {"paymentId":"pay_1"}
	// 422 replayed="" {"code":"key_reused","error":"this idempotency key was used for a different request"}
}

// Settle gives a key its reply when the handler could not.
func ExampleMiddleware_Settle() {
	once, err := idempotency.New(idempotency.Config{
		Store: &idempotency.MemoryStore{},
		Scope: func(*http.Request) string { return "acct_1" },
		Lease: time.Millisecond,
	})
	if err != nil {
		log.Fatal(err)
	}
	var queued idempotency.Key
	handler := once.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queued, _ = idempotency.KeyFrom(r.Context())
		idempotency.StillRunning(r.Context())
		http.Error(w, "queued", http.StatusConflict)
	}))
	post := func() {
		r := httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Idempotency-Key", "k1")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Print(w.Code, " ", w.Body)
	}

	post()
	time.Sleep(2 * time.Millisecond) // the lease runs out
	paid := &idempotency.Reply{Status: http.StatusOK, Body: []byte("paid\n")}
	if err := once.Settle(context.Background(), queued, paid); err != nil {
		log.Fatal(err)
	}
	post()
	// Output:
	// 409 queued
	// 200 paid
}
