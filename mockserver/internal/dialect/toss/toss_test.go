package toss_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire/wiretest"
)

const (
	secret        = "test_sk_shop"
	day           = 24 * time.Hour
	refundAccount = `"refundReceiveAccount":{"bank":"88","accountNumber":"110123","holderName":"김"}`
)

type shop struct{ *wiretest.Shop }

func run(t *testing.T, test func(shop)) {
	wiretest.Run(t, "Idempotency-Key", func(s *wiretest.Shop) {
		shop{s}.use(secret)
		test(shop{s})
	}, mockserver.TossDialect())
}

func (s shop) use(secret string) {
	s.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(secret+":")))
}

func (s shop) authenticate(method string) (paymentKey string) {
	paymentKey, err := s.BuyerApproves(mockserver.Purchase{APIKey: secret, Reference: "order-1", Amount: 1000, Currency: "KRW", PaymentMethod: method})
	s.Must(err)
	return paymentKey
}

func (s shop) confirm(key, paymentKey string) wiretest.Reply {
	return s.Post("/v1/payments/confirm", key, fmt.Sprintf(`{"paymentKey":%q,"orderId":"order-1","amount":1000}`, paymentKey))
}

func (s shop) bill(key, billingKey string) wiretest.Reply {
	return s.Post("/v1/billing/"+billingKey, key, `{"customerKey":"c-1","orderId":"order-1","orderName":"티셔츠 외 2건","amount":1000}`)
}

func (s shop) cancel(key, paymentKey string, fields ...string) wiretest.Reply {
	return s.Post("/v1/payments/"+paymentKey+"/cancel", key, "{"+strings.Join(append(fields, `"cancelReason":"`+key+`"`), ",")+"}")
}

func TestConfirm(t *testing.T) {
	run(t, func(s shop) {
		s.Listen("")
		pk := s.authenticate("card")
		s.Get("/v1/payments/"+pk).Want(200, "status=IN_PROGRESS", "approvedAt=")
		s.Get("/v1/payments/orders/order-1").Want(404, "code=NOT_FOUND_PAYMENT")
		s.Post("/v1/payments/confirm", "a", `{"paymentKey":"`+pk+`","orderId":"order-2","amount":1000}`).Want(404, "code=NOT_FOUND_PAYMENT_SESSION")
		s.Post("/v1/payments/confirm", "b", `{"paymentKey":"`+pk+`","orderId":"order-1","amount":999}`).Want(403, "code=FORBIDDEN_REQUEST")
		s.WantLedger()

		s.confirm("c", pk).Want(200, "status=DONE", "totalAmount=1000", "balanceAmount=1000", "method=카드", "approvedAt=2000-01-01T09:00:00+09:00")
		s.confirm("c", pk).Want(200, "status=DONE")
		s.confirm("d", pk).Want(400, "code=ALREADY_PROCESSED_PAYMENT")
		s.confirm("e", s.authenticate("card")).Want(400, "code=DUPLICATED_ORDER_ID")
		s.Get("/v1/payments/orders/order-1").Want(200, "paymentKey="+pk)
		s.WantLedger("order-1 +1000 KRW")
		s.WantEvents("data.status", "DONE")[0].Want(200, "eventType=PAYMENT_STATUS_CHANGED", "data.paymentKey="+pk)
	})
}

func TestDollarsHaveDecimals(t *testing.T) {
	run(t, func(s shop) {
		pk, err := s.BuyerApproves(mockserver.Purchase{APIKey: secret, Reference: "order-1", Amount: 1050, Currency: "USD"})
		s.Must(err)
		s.Post("/v1/payments/confirm", "a", `{"paymentKey":"`+pk+`","orderId":"order-1","amount":10.5}`).Want(200, "totalAmount=10.50")
		s.cancel("r", pk, `"cancelAmount":0.25`).Want(200, "balanceAmount=10.25")
		s.WantLedger("order-1 +1050 USD", "r -25 USD")
	})
}

func TestSessionExpires(t *testing.T) {
	run(t, func(s shop) {
		s.Listen("")
		pk := s.authenticate("card")
		time.Sleep(10*time.Minute - time.Second)
		s.Get("/v1/payments/"+pk).Want(200, "status=IN_PROGRESS")
		time.Sleep(time.Second)
		s.confirm("a", pk).Want(404, "code=NOT_FOUND_PAYMENT_SESSION")
		s.Get("/v1/payments/"+pk).Want(200, "status=EXPIRED", "failure.code=EXPIRED_PAYMENT", "method=")
		s.cancel("r", pk).Want(403, "code=NOT_CANCELABLE_PAYMENT")
		s.WantEvents("data.status", "EXPIRED")
		s.WantLedger()
	})
}

func TestBillingKeys(t *testing.T) {
	for _, c := range []struct {
		billingKey string
		status     int
		code, read string
	}{
		{"b2s=", 200, "", "DONE"},
		{"declined", 403, "REJECT_CARD_COMPANY", "ABORTED"},
		{"insufficient", 403, "REJECT_CARD_PAYMENT", "ABORTED"},
		{"gateway_failed", 400, "PROVIDER_ERROR", "ABORTED"},
		{"gateway_charged", 400, "PROVIDER_ERROR", "DONE"},
		{"deleted", 400, "ALREADY_REMOVED_BILLING_KEY", ""},
		{"other_customer", 400, "NOT_MATCHES_CUSTOMER_KEY", ""},
	} {
		t.Run(c.billingKey, func(t *testing.T) {
			run(t, func(s shop) {
				s.Listen("")
				s.bill("a", c.billingKey).Want(c.status, "code="+c.code)
				s.bill("a", c.billingKey).Want(c.status, "code="+c.code)
				if got := s.Get("/v1/payments/orders/order-1").Field("status"); got != c.read {
					t.Errorf("the order reads %q, want %q", got, c.read)
				}
				if again := s.bill("b", "card"); c.read == "DONE" {
					again.Want(400, "code=DUPLICATED_ORDER_ID")
				} else {
					again.Want(200, "type=BILLING", "orderName=티셔츠 외 2건")
				}
				s.WantLedger("order-1 +1000 KRW")
				s.WantEvents("eventType")
			})
		})
	}
}

func TestVirtualAccount(t *testing.T) {
	run(t, func(s shop) {
		s.Listen("")
		pk := s.authenticate("virtual")
		issued := s.confirm("a", pk).Want(200, "status=WAITING_FOR_DEPOSIT", "virtualAccount.dueDate=2000-01-08T09:00:00+09:00")
		s.WantPending(pk + " buyer")
		s.WantEvents("status", "", "WAITING_FOR_DEPOSIT")
		s.WantLedger()

		s.Must(s.BuyerPays(pk, ""))
		s.WantEvents("status", "", "DONE")[1].Want(200, "orderId=order-1", "secret="+issued.Field("secret"), "paymentKey=")
		s.confirm("a", pk).Want(200, "status=WAITING_FOR_DEPOSIT") // a replay is stale
		s.WantLedger("order-1 +1000 KRW")

		s.Must(s.BankFails(pk))
		s.Get("/v1/payments/"+pk).Want(200, "status=WAITING_FOR_DEPOSIT", "approvedAt=")
		s.WantLedger()
		s.Must(s.BuyerPays(pk, ""))
		s.WantPending()

		s.cancel("r0", pk).Want(400, "code=INVALID_REFUND_ACCOUNT_NUMBER")
		first := s.cancel("r1", pk, refundAccount, `"cancelAmount":400`).Want(200, "virtualAccount.refundStatus=NONE", "cancels.0.cancelStatus=DONE")
		refundID := first.Field("lastTransactionKey")
		s.Get("/v1/payments/"+pk).Want(200, "virtualAccount.refundStatus=PENDING")
		s.WantPending(refundID + " bank")
		s.WantLedger("order-1 +1000 KRW")
		s.Must(s.BankSettles(refundID))
		s.Get("/v1/payments/"+pk).Want(200, "virtualAccount.refundStatus=COMPLETED")
		s.WantLedger("order-1 +1000 KRW", "r1 -400 KRW")
		s.Must(s.BankFails(refundID))
		s.Get("/v1/payments/"+pk).Want(200, "virtualAccount.refundStatus=PARTIAL_FAILED", "balanceAmount=600")
		s.WantLedger("order-1 +1000 KRW")
	})
}

func TestFailedRefundOfADepositStaysCancelled(t *testing.T) {
	run(t, func(s shop) {
		pk := s.confirm("a", s.authenticate("virtual")).Field("paymentKey")
		s.Must(s.BuyerPays(pk, ""))
		s.Must(s.BankFails(s.cancel("r", pk, refundAccount).Field("lastTransactionKey")))
		s.Get("/v1/payments/"+pk).Want(200, "status=CANCELED", "virtualAccount.refundStatus=FAILED")
		s.WantLedger("order-1 +1000 KRW")
		s.WantPending()
	})
}

func TestUnpaidAccountEnds(t *testing.T) {
	run(t, func(s shop) {
		pk := s.confirm("a", s.authenticate("virtual")).Field("paymentKey")
		s.cancel("r1", pk, `"cancelAmount":1`).Want(403, "code=NOT_ALLOWED_PARTIAL_REFUND_WAITING_DEPOSIT")
		s.cancel("r2", pk).Want(200, "status=CANCELED", "approvedAt=")
		s.Refused(s.BuyerPays(pk, ""), "CANCELED")
		s.bill("b", "card").Want(400, "code=DUPLICATED_ORDER_ID")
		s.WantPending()
		s.WantLedger()
	})
	run(t, func(s shop) {
		pk := s.confirm("a", s.authenticate("virtual")).Field("paymentKey")
		s.Advance(7 * day)
		s.Get("/v1/payments/"+pk).Want(200, "status=WAITING_FOR_DEPOSIT", "virtualAccount.expired=true")
		s.Refused(s.BuyerPays(pk, ""), "due date")
		s.WantPending()
	})
}

func TestOpenAccountCanChargeAnOrderTwice(t *testing.T) {
	run(t, func(s shop) {
		pk := s.confirm("a", s.authenticate("virtual")).Field("paymentKey")
		s.bill("b", "card").Want(200)
		s.Must(s.BuyerPays(pk, ""))
		s.WantViolation(mockserver.DoubleCharge)
	})
}

func TestCancels(t *testing.T) {
	run(t, func(s shop) {
		pk := s.bill("a", "card").Field("paymentKey")
		s.cancel("r1", pk, `"cancelAmount":1001`).Want(403, "code=NOT_CANCELABLE_AMOUNT")
		s.cancel("r2", pk, `"cancelAmount":400`, `"refundableAmount":1000`).Want(200, "status=PARTIAL_CANCELED", "cancels.0.cancelReason=r2", "cancels.0.refundableAmount=600")
		s.cancel("r3", pk, `"cancelAmount":400`, `"refundableAmount":1000`).Want(400, "code=NOT_MATCHES_REFUNDABLE_AMOUNT")
		s.cancel("r4", pk).Want(403, "code=FORBIDDEN_CONSECUTIVE_REQUEST")
		time.Sleep(time.Second)
		s.cancel("r4", pk).Want(200, "status=PARTIAL_CANCELED", "balanceAmount=0")
		s.cancel("r5", pk).Want(403, "code=NOT_CANCELABLE_AMOUNT")
		s.WantLedger("order-1 +1000 KRW", "r2 -400 KRW", "r4 -600 KRW")
	})
	run(t, func(s shop) {
		pk := s.bill("a", "card").Field("paymentKey")
		s.Refused(s.BankFails(s.cancel("r1", pk).Want(200, "status=CANCELED").Field("lastTransactionKey")), "final")
		s.cancel("r2", pk).Want(400, "code=ALREADY_CANCELED_PAYMENT")
	})
	run(t, func(s shop) {
		s.cancel("r", s.bill("a", "refund_refused").Field("paymentKey")).Want(400, "code=REFUND_REJECTED")
		s.WantLedger("order-1 +1000 KRW")
	})
}

func TestDelayedCancelFailsAndIsRepeated(t *testing.T) {
	run(t, func(s shop) {
		pk := s.bill("a", "refund_delayed").Field("paymentKey")
		id := s.cancel("r1", pk).Want(200, "cancels.0.cancelStatus=IN_PROGRESS").Field("lastTransactionKey")
		s.Listen("")
		s.Must(s.BankFails(id))
		s.WantEvents("data.cancelStatus", "ABORTED")
		s.Get("/v1/payments/"+pk).Want(200, "status=DONE", "balanceAmount=1000")
		time.Sleep(time.Second)
		s.Must(s.BankSettles(s.cancel("r2", pk).Field("lastTransactionKey")))
		s.WantLedger("order-1 +1000 KRW", "r2 -1000 KRW")
	})
}

func TestKeyEndsWithItsSecretOrAfterFifteenDays(t *testing.T) {
	for name, free := range map[string]func(shop){
		"rotation": func(s shop) { s.RotateKey(secret, "test_sk_new"); s.use("test_sk_new") },
		"age":      func(s shop) { s.Advance(day) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(s shop) {
				pk := s.bill("a", "card").Field("paymentKey")
				s.cancel("r", pk, `"cancelAmount":100`).Want(200)
				s.Advance(14 * day)
				s.cancel("r", pk, `"cancelAmount":100`).Want(200, "balanceAmount=900")
				free(s)
				s.cancel("r", pk, `"cancelAmount":100`).Want(200, "balanceAmount=800")
				s.WantViolation(mockserver.DoubleRefund)
			})
		})
	}
}

func TestKeyWithAnotherBodyIsReplayed(t *testing.T) {
	run(t, func(s shop) {
		s.confirm("a", s.authenticate("declined")).Want(403)
		s.confirm("a", s.authenticate("card")).Want(403)
		s.WantViolation(mockserver.KeyReused)
	})
}

func TestAccounts(t *testing.T) {
	run(t, func(s shop) {
		pk := s.authenticate("card")
		mine := s.Get("/v1/payments/" + pk).Field("mId")
		s.use("test_sk_other")
		s.Get("/v1/payments/" + pk).Want(404)
		s.confirm("a", pk).Want(404)
		if theirs := s.bill("a", "card").Want(200).Field("mId"); theirs == mine {
			t.Errorf("two accounts are both %q", mine)
		}
		s.use("test_gsk_widget")
		s.Get("/v1/payments/orders/order-1").Want(404, "code=NOT_FOUND_MERCHANT")
		s.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(secret))) // no colon
		s.Get("/v1/payments/"+pk).Want(401, "code=UNAUTHORIZED_KEY")
	})
}

func TestFaults(t *testing.T) {
	run(t, func(s shop) {
		s.Script(mockserver.ErrorAfter, mockserver.DropAfter, mockserver.None, mockserver.GatewayTimeout)
		s.bill("a", "card").Want(500, "code=FAILED_INTERNAL_SYSTEM_PROCESSING")
		pk := s.Get("/v1/payments/orders/order-1").Want(200, "status=DONE").Field("paymentKey")
		s.cancel("r1", pk, `"cancelAmount":1`).Want(0)
		s.bill("a", "card").Want(500)
		s.cancel("r2", pk).Want(504)
		s.cancel("r2", pk).Want(409, "code=IDEMPOTENT_REQUEST_PROCESSING")
		s.Wait()
		s.WantLedger("order-1 +1000 KRW", "r1 -1 KRW", "r2 -999 KRW")
	})
}

func TestBadInput(t *testing.T) {
	run(t, func(s shop) {
		for body, cause := range map[string]string{
			`[]`:                                "JSON object",
			`{"orderId":1}`:                     "orderId",
			`{"amount":1.5}`:                    "amount",
			`{"amount":"1"}`:                    "amount",
			`{"amount":1,"orderId":"short"}`:    "6 to 64",
			`{"amount":1,"orderId":"order #1"}`: "letters",
			`{"amount":1,"orderId":"order-1"}`:  "customerKey",
			`{"amount":1,"orderId":"order-1","customerKey":"c-1"}`: "orderName",
		} {
			if got := s.Post("/v1/billing/card", body, body).Want(400, "code=INVALID_REQUEST").Field("message"); !strings.Contains(got, cause) {
				t.Errorf("%s: %q does not name %q", body, got, cause)
			}
		}
		s.bill(strings.Repeat("k", 301), "card").Want(400, "code=INVALID_IDEMPOTENCY_KEY")
		s.Get("/v1/nothing").Want(404, "code=NOT_FOUND")
		_, err := s.BuyerApproves(mockserver.Purchase{APIKey: secret, Reference: "1", Amount: 1, Currency: "KRW"})
		s.Refused(err, "6 to 64")
		s.Refused(s.BuyerPays("nothing", ""), "no such")
		s.WantLedger()
	})
}
