package paypal_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/mockserver"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire/wiretest"
)

const (
	apiKey = "client:secret"
	day    = 24 * time.Hour

	orders         = "/v2/checkout/orders/"
	authorizations = "/v2/payments/authorizations/"
	captures       = "/v2/payments/captures/"
	refunds        = "/v2/payments/refunds/"

	issue     = "details.0.issue="
	inCapture = "purchase_units.0.payments.captures.0."
	inHold    = "purchase_units.0.payments.authorizations.0."
	charge    = "order-1 +7200 USD"
)

type shop struct{ *wiretest.Shop }

func run(t *testing.T, test func(shop)) {
	wiretest.Run(t, "PayPal-Request-Id", func(s *wiretest.Shop) {
		s.Header.Set("Prefer", "return=representation")
		shop{s}.logIn(apiKey).Want(200, "expires_in=32400")
		test(shop{s})
	}, mockserver.PayPalDialect())
}

func (s shop) logIn(apiKey string) wiretest.Reply {
	s.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(apiKey)))
	reply := s.Post("/v1/oauth2/token", "", "grant_type=client_credentials")
	s.Header.Set("Authorization", "Bearer "+reply.Field("access_token"))
	return reply
}

// wait lets d pass, and then takes a new token.
func (s shop) wait(d time.Duration) {
	s.Advance(d)
	s.logIn(apiKey)
}

func (s shop) approved(method string, hold bool) (orderID string) {
	orderID, err := s.BuyerApproves(mockserver.Purchase{APIKey: apiKey, Reference: "order-1", Amount: 7200, Currency: "USD", PaymentMethod: method, Hold: hold})
	s.Must(err)
	return orderID
}

func (s shop) create(key, units string) wiretest.Reply {
	return s.Post("/v2/checkout/orders", key, `{"intent":"CAPTURE","purchase_units":[`+units+`]}`)
}

func (s shop) capture(key, orderID string) wiretest.Reply {
	return s.Post(orders+orderID+"/capture", key, "{}")
}

func (s shop) paid(method string) (captureID string) {
	return s.capture("pay", s.approved(method, false)).Want(201).Field(inCapture + "id")
}

func (s shop) held(method string) (path string) {
	return authorizations + s.Post(orders+s.approved(method, true)+"/authorize", "hold", "").Want(201, "status=COMPLETED").Field(inHold+"id")
}

func (s shop) refund(key, captureID string, fields ...string) wiretest.Reply {
	return s.Post(captures+captureID+"/refund", key, "{"+strings.Join(append(fields, `"custom_id":"`+key+`"`), ",")+"}")
}

func amount(value, currency string) string {
	return fmt.Sprintf(`"amount":{"value":%q,"currency_code":%q}`, value, currency)
}

func TestOrderIsCapturedOnce(t *testing.T) {
	run(t, func(s shop) {
		s.Listen("hook")
		unit := `{"invoice_id":"order-1","custom_id":"other",` + amount("72.00", "USD") + `}`
		id := s.create("a", unit).Want(201, "status=CREATED", "links.1.rel=approve", "purchase_units.0.reference_id=default").Field("id")
		s.WantPending(id + " buyer")
		s.capture("b", id).Want(422, issue+"ORDER_NOT_APPROVED")
		s.Must(s.BuyerPays(id, ""))
		s.create("a", unit).Want(200, "id="+id, "status=APPROVED") // a repeat shows the order as it is now
		s.Post(orders+id+"/authorize", "c", "").Want(422, issue+"ACTION_DOES_NOT_MATCH_INTENT")
		s.WantLedger()

		captureID := s.capture("b", id).Want(201, "status=COMPLETED", inCapture+"status=COMPLETED", inCapture+"amount.value=72.00").Field(inCapture + "id")
		s.capture("b", id).Want(200, inCapture+"id="+captureID)
		s.capture("d", id).Want(422, issue+"ORDER_ALREADY_CAPTURED")
		s.Refused(s.BuyerPays(id, ""), "COMPLETED")
		s.wait(6 * time.Hour)
		s.capture("b", id).Want(422, issue+"ORDER_ALREADY_CAPTURED")
		s.Get(captures+captureID).Want(200, "invoice_id=order-1", "supplementary_data.related_ids.order_id="+id)
		s.WantLedger(charge)
		s.WantPending()
		s.WantEvents("event_type", "CHECKOUT.ORDER.APPROVED", "PAYMENT.CAPTURE.COMPLETED")[1].Want(200, "resource.supplementary_data.related_ids.order_id="+id)
	})
}

func TestTwoOrdersForOneReferenceAreADoubleCharge(t *testing.T) {
	run(t, func(s shop) {
		s.paid("card")
		s.paid("card")
		s.WantViolation(mockserver.DoubleCharge)
	})
}

func TestUnitsAndCurrencies(t *testing.T) {
	for currency, minorUnits := range map[string]string{"EUR": "500", "JPY": "5", "HUF": "500"} {
		run(t, func(s shop) {
			id := s.create("", `{"reference_id":"a",`+amount("5", currency)+`},{"reference_id":"b","custom_id":"c",`+amount("5", currency)+`}`).Field("id")
			s.Must(s.BuyerPays(id, ""))
			s.capture("a", id).Want(201)
			s.WantLedger("a +"+minorUnits+" "+currency, "c +"+minorUnits+" "+currency)
		})
	}
}

func TestMinimalReplyHidesADeclinedCapture(t *testing.T) {
	run(t, func(s shop) {
		s.Header.Del("Prefer")
		id := s.approved("denied", false)
		s.capture("a", id).Want(201, "status=COMPLETED", "purchase_units=")
		s.refund("r", s.Get(orders+id).Want(200, inCapture+"status=DECLINED").Field(inCapture+"id")).Want(422, issue+"REFUND_NOT_ALLOWED")
		s.WantLedger()
	})
}

func TestBuyerCanRescueAnOrder(t *testing.T) {
	for method, want := range map[string][3]string{
		"declined":  {"INSTRUMENT_DECLINED", "redirect", "APPROVED"},
		"challenge": {"PAYER_ACTION_REQUIRED", "payer-action", "PAYER_ACTION_REQUIRED"},
	} {
		run(t, func(s shop) {
			id := s.approved(method, false)
			s.capture("a", id).Want(422, issue+want[0], "links.0.rel="+want[1])
			s.Get(orders+id).Want(200, "status="+want[2])
			s.Must(s.BuyerFails(id))
			s.capture("a", id).Want(422, issue+want[0])
			s.WantPending(id + " buyer")
			s.Must(s.BuyerPays(id, ""))
			s.capture("a", id).Want(201)
			s.WantLedger(charge)
		})
	}
}

func TestPendingCapture(t *testing.T) {
	run(t, func(s shop) {
		failing := s.paid("pending")
		s.WantPending(failing + " bank")
		s.refund("r", failing).Want(422, issue+"PENDING_CAPTURE")
		s.Must(s.BankFails(failing))
		s.Get(captures+failing).Want(200, "status=DECLINED")

		id := s.approved("pending", false)
		s.capture("a", id).Want(201, inCapture+"status=PENDING", inCapture+"status_details.reason=ECHECK")
		s.WantLedger()
		s.Must(s.BankSettles(id))
		s.capture("a", id).Want(200, inCapture+"status=COMPLETED")
		s.Refused(s.BankFails(id), "does not wait")
		s.WantLedger(charge)
		s.WantPending()
	})
}

func TestOrderLapses(t *testing.T) {
	run(t, func(s shop) {
		id := s.approved("declined", false)
		s.wait(5 * time.Hour)
		s.Must(s.BuyerPays(id, "declined"))
		s.capture("a", id).Want(422)
		s.wait(6*time.Hour - time.Second)
		s.Get(orders + id).Want(200)
		s.wait(time.Second)
		s.Get(orders+id).Want(404, "name=RESOURCE_NOT_FOUND", issue+"INVALID_RESOURCE_ID")
		s.capture("a", id).Want(404)
		s.Refused(s.BuyerPays(id, ""), "no such")
		s.WantPending()
	})
}

func TestHoldIsCaptured(t *testing.T) {
	run(t, func(s shop) {
		hold := s.held("card")
		orderID := s.Get(hold).Want(200, "status=CREATED", "expiration_time=2000-01-30T00:00:00Z").Field("supplementary_data.related_ids.order_id")
		s.Post(orders+orderID+"/authorize", "again", "").Want(422, issue+"ORDER_ALREADY_AUTHORIZED")
		s.Post(hold+"/capture", "a", "{"+amount("82.81", "USD")+"}").Want(422, issue+"MAX_CAPTURE_AMOUNT_EXCEEDED")
		s.Post(hold+"/capture", "a", "{"+amount("1", "EUR")+"}").Want(422, issue+"AUTH_CAPTURE_CURRENCY_MISMATCH")
		s.WantLedger()
		s.Post(hold+"/capture", "a", `{"final_capture":true,`+amount("24", "USD")+"}").Want(201, "status=COMPLETED", "amount.value=24.00")
		s.Post(hold+"/capture", "b", "").Want(422, issue+"AUTHORIZATION_ALREADY_CAPTURED")
		s.Post(hold+"/void", "", "").Want(422, issue+"PREVIOUSLY_CAPTURED")
		s.wait(30 * day)
		s.Get(orders+orderID).Want(200, inHold+"status=CAPTURED", inCapture+"status=COMPLETED")
		s.WantLedger("order-1 +2400 USD")
	})
	run(t, func(s shop) { // without final_capture
		hold := s.held("card")
		s.Post(hold+"/capture", "a", "{"+amount("24", "USD")+"}").Want(201)
		s.Get(hold).Want(200, "status=PARTIALLY_CAPTURED")
		s.Post(hold+"/capture", "b", "").Want(201, "amount.value=48.00")
		s.WantViolation(mockserver.DoubleCharge)
	})
}

func TestHoldEndsWithoutACharge(t *testing.T) {
	run(t, func(s shop) {
		voided, lapsed, denied, reviewed := s.held("card"), s.held("card"), s.held("denied"), s.held("pending")
		s.Listen("hook")
		s.Header.Del("Prefer")
		s.Post(voided+"/void", "v", "").Want(204)
		s.Post(voided+"/void", "v", "").Want(422, issue+"PREVIOUSLY_VOIDED")
		s.Post(voided+"/capture", "a", "").Want(422, issue+"AUTHORIZATION_VOIDED")
		s.Post(denied+"/capture", "a", "").Want(422, issue+"AUTHORIZATION_DENIED")
		s.Post(reviewed+"/capture", "a", "").Want(422, issue+"TRANSACTION_REFUSED")
		s.Must(s.BankSettles(strings.TrimPrefix(reviewed, authorizations)))
		s.wait(29 * day)
		s.Get(lapsed).Want(200, "status=VOIDED")
		s.Post(lapsed+"/capture", "a", "").Want(422, issue+"AUTHORIZATION_EXPIRED")
		s.WantEvents("resource.status", "VOIDED", "CREATED", "VOIDED", "VOIDED")
		s.WantLedger()
		s.WantPending()
	})
}

func TestRefunds(t *testing.T) {
	run(t, func(s shop) {
		id := s.paid("card")
		s.refund("r0", id, amount("72.01", "USD")).Want(422, issue+"REFUND_AMOUNT_EXCEEDED")
		s.refund("r0", id, amount("1", "EUR")).Want(422, issue+"REFUND_CAPTURE_CURRENCY_MISMATCH")
		refundID := s.refund("r1", id, amount("20.00", "USD")).Want(201, "status=COMPLETED").Field("id")
		orderID := s.Get(captures+id).Want(200, "status=PARTIALLY_REFUNDED").Field("supplementary_data.related_ids.order_id")
		s.Get(orders+orderID).Want(200, "purchase_units.0.payments.refunds.0.custom_id=r1")
		s.wait(44 * day)
		s.refund("r1", id, amount("20.00", "USD")).Want(200, "id="+refundID)
		s.WantLedger(charge, "r1 -2000 USD")
		s.wait(day)
		s.refund("r1", id, amount("20.00", "USD")).Want(201)
		s.WantViolation(mockserver.DoubleRefund)
		s.refund("r2", id).Want(201, "amount.value=32.00")
		s.Get(captures+id).Want(200, "status=REFUNDED")
		s.refund("r3", id).Want(422, issue+"CAPTURE_FULLY_REFUNDED")
	})
}

func TestRefundsThatWaitOrFail(t *testing.T) {
	run(t, func(s shop) {
		id := s.paid("refund_delayed")
		s.Listen("hook")
		refundID := s.refund("r", id).Want(201, "status=PENDING").Field("id")
		s.WantPending(refundID + " bank")
		s.WantLedger(charge)
		s.Must(s.BankSettles(refundID))
		s.WantLedger(charge, "r -7200 USD")
		s.Must(s.BankFails(refundID))
		s.Get(refunds+refundID).Want(200, "status=FAILED")
		s.Get(captures+id).Want(200, "status=COMPLETED")
		s.WantLedger(charge)
		s.WantEvents("event_type", "PAYMENT.REFUND.PENDING", "PAYMENT.CAPTURE.REFUNDED", "PAYMENT.REFUND.FAILED")
		s.Must(s.BankSettles(s.Post(captures+id+"/refund", "again", `{"custom_id":"r"}`).Want(201).Field("id")))
		s.WantLedger(charge, "r -7200 USD")
	})
	run(t, func(s shop) {
		s.refund("r", s.paid("refund_refused")).Want(201, "status=FAILED")
		s.WantLedger(charge)
	})
}

func TestTokensAndAccounts(t *testing.T) {
	run(t, func(s shop) {
		path := captures + s.paid("card")
		merchant := s.Get(path).Field("payee.merchant_id")
		s.Advance(9 * time.Hour)
		s.Get(path).Want(401, "error=invalid_token")
		s.logIn("client:").Want(401, "error=invalid_client")
		s.logIn("other:secret")
		s.Get(path).Want(404)

		s.logIn(apiKey)
		s.RotateKey(apiKey, "client:new")
		s.RevokeKey(apiKey)
		s.Get(path).Want(401, "error=invalid_token")
		s.logIn(apiKey).Want(401, "error=invalid_client")
		s.logIn("client:new")
		s.Get(path).Want(200, "payee.merchant_id="+merchant)
	})
}

func TestFaults(t *testing.T) {
	run(t, func(s shop) {
		s.Script(mockserver.RateLimited.OnLookups(), mockserver.ErrorAfter, mockserver.None, mockserver.ErrorBefore, mockserver.GatewayTimeout)
		s.logIn(apiKey).Want(429, "name=RATE_LIMIT_REACHED")
		s.logIn(apiKey)
		id := s.approved("card", false)
		s.capture("a", id).Want(500, "name=INTERNAL_SERVER_ERROR")
		captureID := s.capture("a", id).Want(200).Field(inCapture + "id")
		s.refund("r", captureID).Want(500)
		s.refund("r", captureID).Want(504)
		s.refund("r", captureID).Want(409, issue+"PREVIOUS_REQUEST_IN_PROGRESS")
		s.Wait()
		s.WantLedger(charge, "r -7200 USD")
	})
}

func TestUpstreamJudgesItsOwnTokens(t *testing.T) {
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"access_token":"theirs","seen":%q}`, r.Header.Get("Authorization"))
	})
	wiretest.Run(t, "PayPal-Request-Id", func(s *wiretest.Shop) {
		shop{s}.logIn(apiKey)
		s.Get(orders+"1").Want(200, "seen=Bearer theirs")
	}, mockserver.PayPalDialect(), mockserver.Upstream(upstream))
}

func TestBadInput(t *testing.T) {
	run(t, func(s shop) {
		dollar := "{" + amount("1", "USD") + "}"
		for units, want := range map[string]string{
			"{" + amount("1", "KRW") + "}":     "INVALID_CURRENCY_CODE",
			"{" + amount("0.00", "USD") + "}":  "CANNOT_BE_ZERO_OR_NEGATIVE",
			"{" + amount("1.001", "USD") + "}": "DECIMAL_PRECISION",
			"{" + amount("1.50", "HUF") + "}":  "DECIMALS_NOT_SUPPORTED",
			dollar + "," + dollar:              "DUPLICATE_REFERENCE_ID",
		} {
			s.create("", units).Want(422, issue+want)
		}
		s.create("", "").Want(400, "message=purchase_units must have 1 to 10 items")
		s.create("", `{"amount":{"value":1}}`).Want(400, issue+"MALFORMED_REQUEST_JSON")
		s.create(strings.Repeat("k", 109), dollar).Want(400, issue+"INVALID_STRING_LENGTH")
		_, err := s.BuyerApproves(mockserver.Purchase{APIKey: apiKey, Amount: 150, Currency: "HUF"})
		s.Refused(err, "whole HUF")
		s.WantPending()
	})
}
