package mockserver_test

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/mockserver"
)

func TestPaymentIsChargedOnceAndReplayed(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		body := `{"amount":50000,"currency":" krw","paymentMethod":"pm_card","reference":"주문-1","metadata":{"a":"b"}}`
		first := c.post("/payments", "k1", body).want(t, 200).wantReplayed(t, "false")
		const want = `{"paymentId":"pay_1","status":"succeeded","amount":50000,"currency":"KRW","reference":"주문-1",` +
			`"metadata":{"a":"b"},"idempotencyKey":"k1","createdAt":"2000-01-01T00:00:00Z"}`
		if first.body != want {
			t.Errorf("got  %s\nwant %s", first.body, want)
		}
		reordered := `{ "metadata":{"a":"b"}, "reference":"주문-1","paymentMethod":"pm_card","currency":" krw","amount":50000}`
		again := c.post("/payments", `"k1"`, reordered).want(t, 200, want).wantReplayed(t, "true")
		if id := again.header.Get("Request-Id"); id != "req_2" {
			t.Errorf("Request-Id = %q, want req_2", id)
		}
		c.get("/payments/pay_1").want(t, 200, want).wantReplayed(t, "")

		wantCharges(t, srv, 1)
		got := srv.Charges()[0]
		entry := mockserver.Entry{
			ID: "pay_1", PaymentID: "pay_1", Amount: 50_000, Currency: "KRW", PaymentMethod: "pm_card",
			Reference: "주문-1", Key: "k1", Account: "sk_test", Request: 1, Time: got.Time,
		}
		if got != entry || !got.Time.Equal(time.Now()) {
			t.Errorf("ledger has %+v, want %+v at the present time", got, entry)
		}
	})
}

func TestRefusalsAreStoredAndLookedUp(t *testing.T) {
	for name, tc := range map[string]struct {
		body   string
		status int
		want   string
	}{
		"declined":      {paymentBody(1, "pm_declined", ""), 402, `"code":"card_declined"`},
		"no funds":      {paymentBody(1, "pm_insufficient_funds", ""), 402, `"code":"insufficient_funds"`},
		"zero amount":   {paymentBody(0, "pm_card", ""), 400, "amount must be"},
		"huge amount":   {paymentBody(1<<53, "pm_card", ""), 400, "amount must be"},
		"no method":     {paymentBody(1, "", ""), 400, "payment method"},
		"fraction":      {`{"amount":1.5}`, 400, "amount cannot be number 1.5"},
		"currency":      {`{"amount":1,"currency":"K1W","paymentMethod":"pm_card"}`, 400, "currency must be"},
		"not JSON":      {`amount=1`, 400, "not JSON"},
		"not an object": {`[]`, 400, "not a JSON object"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
				c.post("/payments", "k", tc.body).want(t, tc.status, tc.want).wantReplayed(t, "false")
				c.post("/payments", "k", tc.body).want(t, tc.status, tc.want).wantReplayed(t, "true")
				c.lookup("k").want(t, tc.status, tc.want, `"idempotencyKey":"k"`).wantReplayed(t, "")
				c.resolve("k").want(t, tc.status, tc.want, `"idempotencyKey":"k"`)
				wantCharges(t, srv, 0)
			})
		})
	}
}

func TestKeysAreScopedByAccountAndEndpoint(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		other := c
		other.auth = "bearer sk_other"
		c.pay("k", "order").want(t, 200, "pay_1")
		other.lookup("k").want(t, 404, "key_unknown")
		other.get("/payments/pay_1").want(t, 404, "not_found")
		other.post("/refunds", "k", `{"paymentId":"pay_1","amount":1}`).want(t, 404, "not_found")
		other.pay("k", "order").want(t, 200, "pay_2")
		c.post("/refunds", "k", `{"paymentId":"pay_1","amount":1}`).want(t, 200, "ref_3")
		for _, other.auth = range []string{"", "Bearer ", "Basic c2tfdGVzdDo="} {
			other.pay("k", "order").want(t, 401, "unauthorized").wantReplayed(t, "")
		}
		wantCharges(t, srv, 2)
	})
}

func TestRefundsNeverExceedThePayment(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c.pay("p", "order").want(t, 200)
		c.post("/payments", "d", paymentBody(9, "pm_declined", "")).want(t, 402, `"paymentId":"pay_2"`)
		c.get("/payments/pay_2").want(t, 200, `"status":"failed"`)
		c.post("/refunds", "failed", `{"paymentId":"pay_2","amount":1}`).want(t, 400, "the 0 that remains")

		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				c.post("/refunds", fmt.Sprint("r", i), fmt.Sprintf(`{"paymentId":"pay_1","amount":20000,"reference":"r%d"}`, i))
			})
		}
		wg.Wait()
		refunds := srv.Refunds()
		if len(refunds) != 2 || refunds[0].PaymentID != "pay_1" || refunds[0].Amount != 20_000 {
			t.Fatalf("refunds = %+v, want two of 20000", refunds)
		}
		c.get("/refunds/keys/"+refunds[0].Key).want(t, 200, `"refundId":"ref_3"`, `"currency":"KRW"`)
		c.post("/refunds", "rest", `{"paymentId":"pay_1","amount":10001}`).want(t, 400, "the 10000 that remains").wantReplayed(t, "false")
		c.post("/refunds/keys/new/resolve", "", "").want(t, 410, "abandoned")
		c.post("/refunds", "new", `{"paymentId":"pay_1","amount":1}`).want(t, 410, "abandoned")
	})
}

func TestSimultaneousDuplicatesChargeOnce(t *testing.T) {
	srv := mockserver.Start(t)
	c := callerOf(srv)
	var wg sync.WaitGroup
	for i := range 20 * 8 {
		wg.Go(func() {
			key := fmt.Sprint("k", i/8)
			if a := c.pay(key, key); a.status != 200 && a.status != 409 {
				t.Errorf("got %+v, want 200 or 409", a)
			}
		})
	}
	wg.Wait()
	wantCharges(t, srv, 20)
}

func TestRepeatsMeetARunningRequest(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Expect(mockserver.KeyReused)
		srv.Script(mockserver.Slow.For(48 * time.Hour))
		first := make(chan answer)
		go func() { first <- c.pay("k", "order") }()
		synctest.Wait()
		srv.Advance(25 * time.Hour)
		c.pay("k", "order").want(t, 409, "processing").wantReplayed(t, "")
		c.pay("k", "another").want(t, 422, "key_reused")
		c.lookup("k").want(t, 409, "processing", `"idempotencyKey":"k"`)
		c.resolve("k").want(t, 409, "processing")
		if r := srv.Requests()[0]; r.Done || len(srv.Charges()) != 0 {
			t.Errorf("the slow request is already done: %v", r)
		}
		srv.Advance(23 * time.Hour)
		(<-first).want(t, 200)
		wantCharges(t, srv, 1)
	})
}

func TestKeyExpiresButLookupRemembers(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Expect(mockserver.DoubleCharge)
		c.pay("k", "").want(t, 200, "pay_1")
		c.resolve("gone").want(t, 410)
		time.Sleep(5 * time.Minute)
		srv.Advance(5*time.Minute - time.Second)
		srv.Advance(-time.Hour)
		c.pay("k", "").want(t, 200, "pay_1")
		srv.Advance(time.Second)
		c.lookup("k").want(t, 200, "pay_1")
		c.pay("gone", "").want(t, 410, "abandoned")
		c.pay("k", "").want(t, 200, "pay_2").wantReplayed(t, "false")
		wantCharges(t, srv, 2)
	}, mockserver.KeyRetention(10*time.Minute))
}

func TestResolveRacesWithThePayment(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		paid := 0
		for i := range 300 {
			key := fmt.Sprint("k", i)
			var payment, resolved answer
			var wg sync.WaitGroup
			wg.Go(func() { payment = c.pay(key, key) })
			wg.Go(func() { resolved = c.resolve(key) })
			wg.Wait()
			if (payment.status == 410) != (resolved.status == 410) {
				t.Fatalf("payment got %d and resolve got %d", payment.status, resolved.status)
			}
			if payment.status == 200 {
				paid++
			}
		}
		wantCharges(t, srv, paid)
	})
}

func TestKeysAreText(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *mockserver.Server, c caller) {
		for _, key := range []string{"a/b/resolve", "..", "%2F?#", "keys", strings.Repeat("k", 255)} {
			c.pay(key, "").want(t, 200)
			c.lookup(url.PathEscape(key)).want(t, 200, fmt.Sprintf("%q", key))
		}
		if a := c.lookup(strings.Repeat("k", 256)).want(t, 400, "key_invalid"); strings.Contains(a.body, "idempotencyKey") {
			t.Errorf("a failed lookup reads as the key's verdict: %s", a.body)
		}
	})
}

func TestCoreOnly(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Expect(mockserver.KeyReused, mockserver.MissingKey)
		const payment = `{"paymentId":"pay_1","status":"succeeded","amount":50000,"currency":"KRW"}`
		srv.Script(mockserver.GatewayTimeout)
		c.pay("k", "order")
		check := func(a answer, status int, body string) {
			t.Helper()
			if a.want(t, status, body).wantReplayed(t, ""); strings.Contains(a.body, `"code"`) {
				t.Errorf("the reply has a code: %s", a.body)
			}
		}
		check(c.pay("k", "order"), 409, `{"error":"처리 중"}`)
		check(c.pay("k", "changed"), 409, `{"error":"처리 중"}`)
		srv.Wait()
		check(c.pay("k", "order"), 200, payment)
		check(c.post("/payments", "k", paymentBody(7, "pm_card", "order")), 200, payment)
		check(c.pay("", "order"), 400, "Idempotency-Key")
		check(c.post("/payments", "d", paymentBody(7, "pm_declined", "")), 500, "declined")
		check(c.post("/payments", "d", paymentBody(7, "pm_card", "")), 500, "declined")
		check(c.post("/payments", "i", `{}`), 500, "amount")
		for _, a := range []answer{c.lookup("k"), c.resolve("k"), c.get("/payments/pay_1"), c.post("/refunds", "r", "{}")} {
			check(a, 404, "no such route")
		}
		wantCharges(t, srv, 1)
	}, mockserver.CoreOnly())
}

func TestConflictOnRepeat(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		srv.Expect(mockserver.KeyReused)
		c.pay("k", "order").want(t, 200)
		for _, reference := range []string{"order", "changed"} {
			if a := c.pay("k", reference).wantReplayed(t, ""); a.status != 409 || a.body != "" {
				t.Errorf("got %+v, want an empty 409", a)
			}
		}
		wantCharges(t, srv, 1)
	}, mockserver.ConflictOnRepeat())
}

func TestAResolvedVerdictOutlastsItsKey(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		c.refund("r", 1, "").want(t, 404)
		c.pay("paid", "order").want(t, 200, "pay_1")
		c.post("/payments", "declined", paymentBody(1, "pm_declined", "")).want(t, 402)
		c.post("/payments", "unresolved", paymentBody(1, "pm_declined", "")).want(t, 402)
		c.resolve("declined").want(t, 402)
		for range 2 {
			srv.Advance(25 * time.Hour)
			c.post("/refunds/keys/r/resolve", "", "").want(t, 404, "not_found")
			c.refund("r", 1, "").want(t, 404, "not_found")
			c.pay("declined", "").want(t, 402, "card_declined")
			c.resolve("declined").want(t, 402, "card_declined")
		}
		if stats := srv.Stats(); stats.Charges != 1 || stats.Refunds != 0 {
			t.Errorf("got %+v, want one charge and no refund", stats)
		}
		c.pay("unresolved", "").want(t, 200)
	})
}

func TestASlowMethodTakesASecond(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		body, start := paymentBody(1, "pm_Slow", "order"), time.Now()
		first := make(chan answer, 1)
		go func() { first <- c.post("/payments", "k", body) }()
		time.Sleep(time.Second / 2)
		c.post("/payments", "k", body).want(t, 409, "processing")
		wantCharges(t, srv, 0)
		if (<-first).want(t, 200); time.Since(start) != time.Second {
			t.Errorf("it took %v, want 1s", time.Since(start))
		}
		wantCharges(t, srv, 1)
	})
}
