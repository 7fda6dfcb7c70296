package portone_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire/wiretest"
)

const webhookSecret = "whsec_c2VjcmV0" // "secret"

type shop struct{ *wiretest.Shop }

func run(t *testing.T, test func(shop)) {
	wiretest.Run(t, "Idempotency-Key", func(s *wiretest.Shop) {
		s.Header.Set("Authorization", "PortOne secret")
		test(shop{s})
	}, mockserver.PortOneDialect())
}

func quoted(key string) string { return fmt.Sprintf(`"%016s"`, key) }

func (s shop) pay(key, paymentID, billingKey string) wiretest.Reply {
	return s.Post("/payments/"+paymentID+"/billing-key", quoted(key),
		`{"billingKey":"`+billingKey+`","orderName":"월 구독","amount":{"total":1000},"currency":"KRW","customData":"{\"reference\":\"order-1\"}"}`)
}

func (s shop) cancel(key string, fields ...string) wiretest.Reply {
	return s.Post("/payments/p1/cancel", quoted(key), "{"+strings.Join(append(fields, `"reason":"`+key+`"`), ",")+"}")
}

func TestPaymentIDIsPaidOnce(t *testing.T) {
	run(t, func(s shop) {
		s.Get("/payments/p1").Want(404, "type=PAYMENT_NOT_FOUND")
		s.pay("a", "p1", "declined").Want(502, "type=PG_PROVIDER")
		first := s.Get("/payments/p1").Want(200, "status=FAILED", "amount.paid=0", "failure.pgCode=3095").Field("transactionId")
		s.pay("b", "p1", "card").Want(200, "payment.paidAt=2000-01-01T00:00:00Z")
		second := s.Get("/payments/p1").Want(200, "status=PAID", "id=p1", "orderName=월 구독", "amount.paid=1000", "failure=").Field("transactionId")
		if first == second {
			t.Errorf("both attempts are %q", first)
		}
		s.Get("/payments/p1/transactions").Want(200, "items.0.id="+first, "items.0.status=FAILED", "items.1.id="+second, "items.1.paymentId=p1")

		s.pay("a", "p1", "declined").Want(502) // a replay is stale
		s.pay("c", "p1", "card").Want(409, "type=ALREADY_PAID")
		s.Advance(3*time.Hour - time.Second)
		s.pay("b", "p1", "card").Want(200)
		s.Advance(time.Second)
		s.pay("b", "p1", "card").Want(409, "type=ALREADY_PAID")
		s.WantLedger("order-1 +1000 KRW")
	})
}

func TestLedgerKnowsTheOrderBehindTwoPaymentIDs(t *testing.T) {
	run(t, func(s shop) {
		s.pay("a", "p1", "card").Want(200)
		s.pay("b", "p2", "card").Want(200)
		s.WantViolation(mockserver.DoubleCharge)
	})
	run(t, func(s shop) {
		s.Post("/payments/p1/billing-key", "a-key-without-quotes", `{"billingKey":"card","orderName":"n","amount":{"total":5},"currency":"USD","customData":"text"}`).Want(200)
		s.WantLedger("p1 +5 USD")
	})
}

func TestOnlyAReadExplainsAGatewayError(t *testing.T) {
	charge := []string{"order-1 +1000 KRW"}
	for _, c := range []struct {
		billingKey, now, later string
		ledger                 []string
	}{
		{"insufficient", "FAILED", "FAILED", nil},
		{"gateway_failed", "FAILED", "FAILED", nil},
		{"gateway_charged", "PAID", "PAID", charge},
		{"gateway_late", "READY", "PAID", charge},
		{"pending", "PAY_PENDING", "PAY_PENDING", nil},
	} {
		t.Run(c.billingKey, func(t *testing.T) {
			run(t, func(s shop) {
				s.pay("a", "p1", c.billingKey).Want(502, "type=PG_PROVIDER")
				s.Get("/payments/p1").Want(200, "status="+c.now)
				s.WantLedger(c.ledger...)
				time.Sleep(30 * time.Second)
				s.Get("/payments/p1").Want(200, "status="+c.later)
			})
		})
	}
}

func TestPendingPayment(t *testing.T) {
	run(t, func(s shop) {
		s.Listen(webhookSecret)
		s.pay("a", "p1", "pending")
		s.WantPending("p1 bank")
		s.pay("b", "p1", "card").Want(409, "type=ALREADY_PAID")
		s.cancel("r").Want(409, "type=PAYMENT_NOT_PAID")
		s.Must(s.BankFails("p1"))
		s.pay("c", "p1", "pending")
		s.Must(s.BankSettles("p1"))
		s.Refused(s.BankFails("p1"), "PAID")
		s.WantPending()
		s.WantLedger("order-1 +1000 KRW")
		s.WantEvents("type", "Transaction.PayPending", "Transaction.Failed", "Transaction.PayPending", "Transaction.Paid")
	})
}

func TestAttemptsAreLimited(t *testing.T) {
	run(t, func(s shop) {
		for i := range 10 {
			s.pay(fmt.Sprint(i), "p1", "declined").Want(502)
		}
		s.pay("last", "p1", "card").Want(400, "type=MAX_TRANSACTION_COUNT_REACHED")
	})
}

func TestCancels(t *testing.T) {
	run(t, func(s shop) {
		s.cancel("r0").Want(404, "type=PAYMENT_NOT_FOUND")
		s.pay("a", "p1", "card")
		s.Listen(webhookSecret)
		s.cancel("r1", `"amount":1001`).Want(409, "type=CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT")
		id := s.cancel("r2", `"amount":400`, `"currentCancellableAmount":1000`).Want(200, "cancellation.status=SUCCEEDED").Field("cancellation.id")
		s.cancel("r3", `"amount":400`, `"currentCancellableAmount":1000`).Want(409, "type=CANCELLABLE_AMOUNT_CONSISTENCY_BROKEN")
		s.Get("/payments/p1").Want(200, "status=PARTIAL_CANCELLED", "amount.cancelled=400", "cancellations.0.reason=r2")
		s.cancel("r4").Want(200, "cancellation.totalAmount=600")
		s.Get("/payments/p1").Want(200, "status=CANCELLED")
		s.cancel("r5").Want(409, "type=PAYMENT_ALREADY_CANCELLED")
		s.pay("b", "p1", "card").Want(409, "type=ALREADY_PAID")
		s.WantLedger("order-1 +1000 KRW", "r2 -400 KRW", "r4 -600 KRW")
		s.WantEvents("type", "Transaction.PartialCancelled", "Transaction.Cancelled")[0].Want(200, "data.cancellationId="+id)
	})
}

func TestCancelsThatWaitOrFail(t *testing.T) {
	run(t, func(s shop) {
		s.pay("a", "p1", "refund_delayed")
		id := s.cancel("r1").Want(200, "cancellation.status=REQUESTED").Field("cancellation.id")
		s.WantPending(id + " bank")
		s.Get("/payments/p1").Want(200, "status=PAID", "amount.cancelled=0")
		s.cancel("r2", `"amount":1`).Want(409, "type=CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT")
		s.WantLedger("order-1 +1000 KRW")
		s.Must(s.BankSettles(id))
		s.WantLedger("order-1 +1000 KRW", "r1 -1000 KRW")
		s.Must(s.BankFails(id))
		s.Get("/payments/p1").Want(200, "status=PAID", "cancellations.0.status=FAILED")
		s.Refused(s.BankSettles(id), "FAILED")
		s.WantLedger("order-1 +1000 KRW")
		s.WantPending()
	})
	run(t, func(s shop) {
		s.pay("a", "p1", "refund_refused")
		s.cancel("r").Want(502, "type=PG_PROVIDER")
		s.Get("/payments/p1").Want(200, "status=PAID", "cancellations.0.status=FAILED")
		s.WantLedger("order-1 +1000 KRW")
	})
}

func TestWebhookSignature(t *testing.T) {
	run(t, func(s shop) {
		s.Listen(webhookSecret)
		s.pay("a", "p1", "card")
		e := s.WantEvents("data.paymentId", "p1")[0]
		mac := hmac.New(sha256.New, []byte("secret"))
		fmt.Fprintf(mac, "%s.%d.%s", e.Header.Get("Webhook-Id"), time.Now().Unix(), e.Body)
		if got, want := e.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)); got != want {
			t.Errorf("the signature is %q, want %q", got, want)
		}
		s.Refused(s.SendWebhooks(mockserver.Webhook{Handler: s.Server, Secret: "not base64"}), "Base64")
	})
}

func TestAccounts(t *testing.T) {
	run(t, func(s shop) {
		s.pay("a", "p1", "card")
		store := s.Get("/payments/p1").Field("storeId")
		s.RotateKey("secret", "new")
		s.RevokeKey("secret")
		s.Get("/payments/p1").Want(401, "type=UNAUTHORIZED")
		s.Header.Set("Authorization", "PortOne new")
		s.Get("/payments/p1").Want(200, "storeId="+store)
		s.Header.Set("Authorization", "PortOne other")
		s.Get("/payments/p1").Want(404)
	})
}

func TestFaults(t *testing.T) {
	run(t, func(s shop) {
		s.Script(mockserver.ErrorBefore, mockserver.ErrorAfter, mockserver.GatewayTimeout)
		s.pay("a", "p1", "card").Want(502, "type=PG_PROVIDER")
		s.Get("/payments/p1").Want(404)
		s.pay("b", "p1", "card").Want(502, "type=PG_PROVIDER")
		s.cancel("r").Want(504)
		s.cancel("r").Want(409, "type=IDEMPOTENCY_OUTSTANDING_REQUEST")
		s.Wait()
		s.WantLedger("order-1 +1000 KRW", "r -1000 KRW")
	})
}

func TestBadInput(t *testing.T) {
	run(t, func(s shop) {
		const named = `{"billingKey":"b","orderName":"n"`
		for body, cause := range map[string]string{
			`{`:                               "JSON object",
			`{"customData":{}}`:               "customData",
			`{}`:                              "billingKey",
			`{"billingKey":"b"}`:              "orderName",
			named + `,"amount":{"total":-1}}`: "amount.total",
			named + `,"amount":{"total":1},"currency":"krw"}`: "currency",
		} {
			if got := s.Post("/payments/p1/billing-key", quoted(body), body).Want(400, "type=INVALID_REQUEST").Field("message"); !strings.Contains(got, cause) {
				t.Errorf("%s: %q does not name %q", body, got, cause)
			}
		}
		s.pay("a", strings.Repeat("p", 41), "card").Want(400, "message=paymentId must have 1 to 40 characters")
		s.pay("b", "p1", "deleted").Want(409, "type=BILLING_KEY_ALREADY_DELETED")
		s.Post("/payments/p1/billing-key", `"short"`, "{}").Want(400, "message=Idempotency-Key must have 16 to 256 characters")
		s.Refused(s.BuyerPays("p1", ""), "no part")
		s.WantLedger()
	})
}
