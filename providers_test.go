package payonce_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/payonce/payonce"
)

var providerProfiles = map[string]payonce.Provider{
	"Stripe": payonce.Stripe, "PayPal": payonce.PayPal, "Toss": payonce.Toss, "PortOne": payonce.PortOne, "IETF": payonce.IETF,
}

// providerCall is a request written as "METHOD /path" or "METHOD /path body".
type providerCall string

func (c providerCall) request(t *testing.T, prefix, suffix string) *http.Request {
	t.Helper()
	method, rest, _ := strings.Cut(string(c), " ")
	path, body, _ := strings.Cut(rest, " ")
	req, err := http.NewRequest(method, "http://127.0.0.1"+prefix+path+suffix, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

// spellings returns the call as it is, behind a gateway's prefix, and with a trailing slash and a query.
func (c providerCall) spellings(t *testing.T) []*http.Request {
	return []*http.Request{c.request(t, "", ""), c.request(t, "/gateway/pay", ""), c.request(t, "/", "/?expand=all")}
}

type providerReply struct {
	name   string
	call   providerCall
	status int
	body   string
	want   payonce.Meaning
}

// checkProviderReplies reads each reply with the given header lines.
func checkProviderReplies(t *testing.T, p payonce.Provider, header http.Header, replies []providerReply) {
	t.Helper()
	for _, r := range replies {
		t.Run(r.name, func(t *testing.T) {
			for _, req := range r.call.spellings(t) {
				if !p.Deduplicates(req) {
					t.Errorf("%s is not deduplicated", req.URL)
				}
				resp := &http.Response{StatusCode: r.status, Header: header, Request: req}
				if got := p.Read(resp, []byte(r.body)); got != r.want {
					t.Errorf("%s: %d %s has meaning %v, want %v", req.URL, r.status, r.body, got, r.want)
				}
			}
		})
	}
}

func TestProvidersAreValid(t *testing.T) {
	for name, p := range providerProfiles {
		if _, err := payonce.NewTransport(payonce.TransportConfig{Provider: p}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestProvidersLeaveUnprotectedWritesAlone(t *testing.T) {
	for name, calls := range map[string][]providerCall{
		"Stripe": {"POST /oauth/token", "POST /oauth/deauthorize", "DELETE /v1/customers/cus_1", "GET /v1/charges"},
		"PayPal": {
			"POST /v1/oauth2/token", "PATCH /v2/checkout/orders/O1", "POST /v2/checkout/orders/O1/confirm-payment-source",
			"POST /v2/checkout/orders/O1/track", "POST /v1/payments/sale/S1/refund", "POST /v1/notifications/webhooks",
		},
		"Toss":    {"POST /v1/brandpay/authorizations/access-token", "DELETE /v1/billing/bk_1", "POST /v2/payouts"},
		"PortOne": {"POST /login/api-secret", "POST /token/refresh", "GET /payments/p1"},
		"IETF":    {"POST /oauth2/token", "POST /connect/Token", "PUT /payments/1", "DELETE /payments/1"},
	} {
		for _, call := range calls {
			for _, req := range call.spellings(t) {
				if providerProfiles[name].Deduplicates(req) {
					t.Errorf("%s would resend %s %s", name, req.Method, req.URL)
				}
			}
		}
	}
}

func TestProvidersReadRepliesThatAreNotTheirOwn(t *testing.T) {
	for name, call := range map[string]providerCall{
		"Stripe": "POST /v1/payment_intents", "PayPal": "POST /v2/checkout/orders/O1/capture",
		"Toss": "POST /v1/payments/confirm", "PortOne": "POST /payments/p1/billing-key", "IETF": "POST /payments",
	} {
		t.Run(name, func(t *testing.T) {
			p := providerProfiles[name]
			replies := []providerReply{
				{"HTML", call, 200, `<html>OK</html>`, payonce.MeansRetry},
				{"empty", call, 200, ``, payonce.MeansRetry},
				{"half", call, 200, `{"id":"1","object":"charge","status":"succeeded","amo`, payonce.MeansRetry},
				{"redirect", call, 302, ``, payonce.MeansDoubt},
				{"firewall", call, 403, `<html>Forbidden</html>`, payonce.MeansDoubt},
				{"throttled", call, 429, ``, payonce.MeansBusy},
				{"bad gateway", call, 502, `<html>Bad Gateway</html>`, payonce.MeansRetry},
				{"gateway timeout", call, 504, ``, payonce.MeansRetry},
			}
			if name != "IETF" {
				replies = append(replies,
					providerReply{"empty object", call, 200, `{}`, payonce.MeansRetry},
					providerReply{"null", call, 200, `null`, payonce.MeansRetry},
					providerReply{"health check", call, 200, `{"status":"succeeded"}`, payonce.MeansRetry},
					providerReply{"unexplained 402", call, 402, `<html></html>`, payonce.MeansDoubt},
					providerReply{"unexplained 409", call, 409, ``, payonce.MeansDoubt})
			}
			checkProviderReplies(t, p, nil, replies)

			lost := &http.Response{StatusCode: http.StatusConflict, Request: call.request(t, "", "")}
			if got := p.Read(lost, nil); got != payonce.MeansRetry {
				t.Errorf("a 409 that lost its body has meaning %v, want a resend", got)
			}
		})
	}
}

func TestPayPalReplies(t *testing.T) {
	const (
		create    = "POST /v2/checkout/orders"
		capture   = "POST /v2/checkout/orders/O1/capture"
		authorize = "POST /v2/checkout/orders/O1/authorize"
		settle    = "POST /v2/payments/authorizations/A1/capture"
		refund    = "POST /v2/payments/captures/C1/refund"
	)
	order := func(kind string, statuses ...string) string {
		units := make([]string, len(statuses))
		for i, status := range statuses {
			units[i] = `{"payments":{"` + kind + `":[{"status":"` + status + `"}]}}`
		}
		return `{"id":"O1","status":"COMPLETED","purchase_units":[` + strings.Join(units, ",") + `]}`
	}
	issue := func(issue string) string {
		return `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"` + issue + `"}]}`
	}
	checkProviderReplies(t, payonce.PayPal, nil, []providerReply{
		{"captured", capture, 201, order("captures", "COMPLETED"), payonce.MeansSucceeded},
		{"created and captured", create, 201, order("captures", "COMPLETED", "COMPLETED"), payonce.MeansSucceeded},
		{"repeat after a refund", capture, 200, order("captures", "REFUNDED"), payonce.MeansSucceeded},
		{"decline in a completed order", capture, 201, order("captures", "DECLINED"), payonce.MeansDeclined},
		{"under review", capture, 201, order("captures", "PENDING"), payonce.MeansPending},
		{"half paid", capture, 201, order("captures", "COMPLETED", "DECLINED"), payonce.MeansPending},
		{"a unit without payments", capture, 201, `{"id":"O1","purchase_units":[{"payments":{"captures":[{"status":"COMPLETED"}]}},{}]}`, payonce.MeansPending},
		{"minimal reply", capture, 201, `{"id":"O1","status":"COMPLETED"}`, payonce.MeansPending},
		{"only created", create, 201, `{"id":"O1","status":"CREATED"}`, payonce.MeansPending},
		{"held", authorize, 201, order("authorizations", "CREATED"), payonce.MeansPending},
		{"hold denied", authorize, 201, order("authorizations", "DENIED"), payonce.MeansDeclined},
		{"hold captured", settle, 201, `{"id":"C1","status":"COMPLETED"}`, payonce.MeansSucceeded},
		{"hold's capture declined", settle, 201, `{"id":"C1","status":"DECLINED"}`, payonce.MeansDeclined},
		{"refunded", refund, 201, `{"id":"R1","status":"COMPLETED"}`, payonce.MeansSucceeded},
		{"refund pending", refund, 201, `{"id":"R1","status":"PENDING"}`, payonce.MeansPending},
		{"voided", "POST /v2/payments/authorizations/A1/void", 204, ``, payonce.MeansPending},
		{"payout queued", "POST /v1/payments/payouts", 201, `{"batch_header":{"batch_status":"PENDING"}}`, payonce.MeansPending},

		{"decline", capture, 422, issue("INSTRUMENT_DECLINED"), payonce.MeansDeclined},
		{"already captured", capture, 422, issue("ORDER_ALREADY_CAPTURED"), payonce.MeansPending},
		{"invoice paid before", capture, 422, issue("DUPLICATE_INVOICE_ID"), payonce.MeansPending},
		{"already refunded", refund, 422, issue("CAPTURE_FULLY_REFUNDED"), payonce.MeansPending},
		{"agreement ended", capture, 422, issue("AGREEMENT_ALREADY_CANCELLED"), payonce.MeansRefused},
		{"not approved", capture, 422, issue("ORDER_NOT_APPROVED"), payonce.MeansRefused},
		{"PayPal is capturing", capture, 422, issue("ORDER_COMPLETION_IN_PROGRESS"), payonce.MeansProcessing},
		{"running", refund, 409, issue("PREVIOUS_REQUEST_IN_PROGRESS"), payonce.MeansProcessing},
		{"other conflict", refund, 409, `{"name":"RESOURCE_CONFLICT"}`, payonce.MeansDoubt},
		{"other payload", capture, 400, `{"name":"DUPLICATE_REQUEST_ID"}`, payonce.MeansKeyReused},
		{"token expired", capture, 401, `{"error":"invalid_token"}`, payonce.MeansRefused},
		{"internal error", capture, 500, `{"name":"INTERNAL_SERVER_ERROR"}`, payonce.MeansRetry},
	})
}

func TestTossReplies(t *testing.T) {
	const (
		confirm = `POST /v1/payments/confirm {"orderId":"o1","amount":15000}`
		billing = `POST /v1/billing/a%2Fb= {"orderId":"o1","amount":"15000"}`
		cancel  = `POST /v1/payments/pk_1/cancel {"cancelReason":"asked"}`
	)
	payment := func(status, more string) string {
		return `{"paymentKey":"pk_1","orderId":"o1","totalAmount":15000,"status":"` + status + `"` + more + `}`
	}
	code := func(code string) string { return `{"code":"` + code + `","message":"오류"}` }
	checkProviderReplies(t, payonce.Toss, nil, []providerReply{
		{"paid", confirm, 200, payment("DONE", `,"discount":null`), payonce.MeansSucceeded},
		{"billed", billing, 200, payment("DONE", ""), payonce.MeansSucceeded},
		{"waiting for deposit", confirm, 200, payment("WAITING_FOR_DEPOSIT", ""), payonce.MeansPending},
		{"virtual account issued", "POST /v1/virtual-accounts", 200, payment("WAITING_FOR_DEPOSIT", ""), payonce.MeansPending},
		{"aborted", confirm, 200, payment("ABORTED", ""), payonce.MeansDeclined},
		{"cancelled is not paid", confirm, 200, payment("CANCELED", ""), payonce.MeansPending},
		{"another order's payment", `POST /v1/payments/confirm {"orderId":"o2","amount":15000}`, 200, payment("DONE", ""), payonce.MeansKeyReused},
		{"another amount", `POST /v1/billing/bk {"orderId":"o1","amount":"9000"}`, 200, payment("DONE", ""), payonce.MeansKeyReused},
		{"discounted", `POST /v1/billing/bk {"orderId":"o1","amount":16000}`, 200, payment("DONE", `,"discount":{"amount":1000}`), payonce.MeansSucceeded},
		{"refunded", cancel, 200, payment("PARTIAL_CANCELED", `,"cancels":[{},{"cancelStatus":"DONE"}]`), payonce.MeansSucceeded},
		{"refund running", cancel, 200, payment("PARTIAL_CANCELED", `,"cancels":[{"cancelStatus":"DONE"},{"cancelStatus":"IN_PROGRESS"}]`), payonce.MeansPending},
		{"part refunded", `POST /v1/payments/pk_1/cancel {"cancelAmount":5000}`, 200, payment("PARTIAL_CANCELED", `,"cancels":[{"cancelAmount":1000},{"cancelAmount":5000}]`), payonce.MeansSucceeded},
		{"another refund's reply", `POST /v1/payments/pk_1/cancel {"cancelAmount":5000}`, 200, payment("PARTIAL_CANCELED", `,"cancels":[{"cancelAmount":1000}]`), payonce.MeansKeyReused},
		{"paid is not refunded", cancel, 200, payment("DONE", ""), payonce.MeansPending},
		{"billing key issued", "POST /v1/billing/authorizations/issue", 200, `{"billingKey":"bk"}`, payonce.MeansPending},

		{"decline", confirm, 403, code("REJECT_CARD_PAYMENT"), payonce.MeansDeclined},
		{"stopped card", billing, 400, code("INVALID_STOPPED_CARD"), payonce.MeansDeclined},
		{"fraud check", confirm, 403, code("FDS_ERROR"), payonce.MeansDeclined},
		{"decline in an envelope", confirm, 403, `{"error":` + code("REJECT_CARD_COMPANY") + `}`, payonce.MeansDeclined},
		{"already paid", confirm, 400, code("ALREADY_PROCESSED_PAYMENT"), payonce.MeansPending},
		{"order id paid before", billing, 400, code("DUPLICATED_ORDER_ID"), payonce.MeansPending},
		{"already cancelled", cancel, 400, code("ALREADY_CANCELED_PAYMENT"), payonce.MeansPending},
		{"running", confirm, 409, code("IDEMPOTENT_REQUEST_PROCESSING"), payonce.MeansProcessing},
		{"running under another key", confirm, 400, code("ALREADY_PROCESSING_REQUEST"), payonce.MeansProcessing},
		{"throttled", cancel, 403, code("FORBIDDEN_CONSECUTIVE_REQUEST"), payonce.MeansRetry},
		{"bank failed", confirm, 400, code("PROVIDER_ERROR"), payonce.MeansDoubt},
		{"card company failed", confirm, 400, code("CARD_PROCESSING_ERROR"), payonce.MeansDoubt},
		{"session over", confirm, 404, code("NOT_FOUND_PAYMENT_SESSION"), payonce.MeansRefused},
		{"internal error", confirm, 500, code("FAILED_PAYMENT_INTERNAL_SYSTEM_PROCESSING"), payonce.MeansDoubt},
	})
}

func TestPortOneReplies(t *testing.T) {
	const (
		bill   = "POST /payments/order%2F1/billing-key"
		cancel = "POST /payments/p1/cancel"
		paid   = `{"payment":{"pgTxId":"tx_1","paidAt":"2026-01-02T03:04:05Z"}}`
	)
	checkProviderReplies(t, payonce.PortOne, nil, []providerReply{
		{"billed", bill, 200, paid, payonce.MeansSucceeded},
		{"card", `POST /payments/p1/instant {"method":{"card":{}}}`, 200, paid, payonce.MeansSucceeded},
		{"virtual account issued", `POST /payments/p1/instant {"method":{"virtualAccount":{},"card":null}}`, 200, paid, payonce.MeansPending},
		{"confirmed, by any method", "POST /payments/p1/confirm", 200, `{"pgTxId":"tx_1","paidAt":"2026-01-02T03:04:05Z"}`, payonce.MeansPending},
		{"refunded", cancel, 200, `{"cancellation":{"status":"SUCCEEDED"}}`, payonce.MeansSucceeded},
		{"refund requested", cancel, 200, `{"cancellation":{"status":"REQUESTED"}}`, payonce.MeansPending},
		{"refund failed", cancel, 200, `{"cancellation":{"status":"FAILED"}}`, payonce.MeansDeclined},
		{"scheduled", "POST /payments/p1/schedule", 200, `{"schedule":{"id":"s1"}}`, payonce.MeansPending},
		{"billing key deleted", "DELETE /billing-keys/bk", 200, `{}`, payonce.MeansPending},

		{"running", bill, 409, `{"type":"IDEMPOTENCY_OUTSTANDING_REQUEST"}`, payonce.MeansProcessing},
		{"already paid", bill, 409, `{"type":"ALREADY_PAID"}`, payonce.MeansPending},
		{"already cancelled", cancel, 409, `{"type":"PAYMENT_ALREADY_CANCELLED"}`, payonce.MeansPending},
		{"billing key gone", bill, 409, `{"type":"BILLING_KEY_ALREADY_DELETED"}`, payonce.MeansRefused},
		{"more than was paid", cancel, 409, `{"type":"CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT"}`, payonce.MeansRefused},
		{"other payload", bill, 422, `{}`, payonce.MeansKeyReused},
		{"gateway error", bill, 502, `{"type":"PG_PROVIDER","pgCode":"1","pgMessage":"한도초과"}`, payonce.MeansDoubt},
		{"unauthorized", bill, 401, `{"type":"UNAUTHORIZED"}`, payonce.MeansRefused},
	})
}

func TestIETFReplies(t *testing.T) {
	const pay = "POST /payments"
	checkProviderReplies(t, payonce.IETF, nil, []providerReply{
		{"a gateway's 402", "POST /charges", 402, "<h1>Hosting suspended</h1>", payonce.MeansDoubt},
		{"paid", pay, 201, `{"status":"succeeded"}`, payonce.MeansSucceeded},
		{"paid, in capitals", "PATCH /payments/1", 200, `{"status":"COMPLETED"}`, payonce.MeansSucceeded},
		{"decline in a 201", pay, 201, `{"status":"Declined"}`, payonce.MeansDeclined},
		{"pending", pay, 200, `{"status":"pending"}`, payonce.MeansPending},
		{"only accepted", pay, 202, `{"status":"succeeded"}`, payonce.MeansPending},
		{"result in another field", pay, 200, `{"resultCode":"Refused"}`, payonce.MeansPending},
		{"no content", "POST /customers", 204, ``, payonce.MeansPending},
		{"key missing", pay, 400, `{"title":"Idempotency-Key is missing"}`, payonce.MeansRefused},
		{"already paid", pay, 400, `{"title":"This order is already paid"}`, payonce.MeansPending},
		{"decline", pay, 402, `{}`, payonce.MeansDeclined},
		{"running", pay, 409, `{"title":"A request is outstanding for this Idempotency-Key"}`, payonce.MeansProcessing},
		{"other payload", pay, 422, `{"title":"Idempotency-Key is already used"}`, payonce.MeansKeyReused},
		{"internal error", pay, 500, `{}`, payonce.MeansDoubt},
	})
}
