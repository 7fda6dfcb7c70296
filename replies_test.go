package payonce_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jarcoal/httpmock"

	"github.com/payonce/payonce"
)

func paidWith(old, replacement string) string { return strings.Replace(paidBody, old, replacement, 1) }

func declinedInKorean(_ int, body []byte) bool { return bytes.Contains(body, []byte("한도 초과")) }

// TestReplyTable plays each row of the table in docs/reference.md: the reply to
// every attempt, and then the same reply after one that was lost.
func TestReplyTable(t *testing.T) {
	type effect struct {
		resend            bool
		alone, afterDoubt payonce.Outcome
	}
	var (
		resendInDoubt = effect{true, payonce.Unknown, payonce.Unknown}
		stopInDoubt   = effect{false, payonce.Unknown, payonce.Unknown}
		resendClean   = effect{true, payonce.NotExecuted, payonce.Unknown}
		stopClean     = effect{false, payonce.NotExecuted, payonce.Unknown}
	)
	verdict := func(o payonce.Outcome) effect { return effect{false, o, o} }

	for name, tc := range map[string]struct {
		reply httpmock.Responder
		effect
	}{
		"200 cut short":           {cutShort(200), resendInDoubt},
		"200 stalled":             {stalledBody(200), resendInDoubt},
		"200 truncated quietly":   {respond(200, paidBody[:40]), resendInDoubt},
		"200 oversized":           {respond(200, paidBody+strings.Repeat(" ", 1<<20)), resendInDoubt},
		"200 {}":                  {respond(200, "{}"), resendInDoubt},
		"200 null":                {respond(200, "null"), resendInDoubt},
		"200 HTML":                {respond(200, "<html>ok</html>"), resendInDoubt},
		"204":                     {respond(204, ""), resendInDoubt},
		"200 without id":          {respond(200, paidWith(`"pay_1"`, `""`)), resendInDoubt},
		"200 without status":      {respond(200, paidWith(`"succeeded"`, `null`)), resendInDoubt},
		"200 numeric reference":   {respond(200, paidWith(`}`, `,"reference":7}`)), resendInDoubt},
		"200 other amount":        {respond(200, paidWith("50000", "49000")), stopInDoubt},
		"200 succeeded":           {paid, verdict(payonce.Succeeded)},
		"201 in other case":       {respond(201, strings.NewReplacer("succeeded", "SUCCEEDED", "KRW", "krw").Replace(paidBody)), verdict(payonce.Succeeded)},
		"200 odd extras":          {respond(200, paidWith(`}`, `,"createdAt":17,"metadata":{"n":1},"x":[]}`)), verdict(payonce.Succeeded)},
		"200 failed":              {respond(200, paidWith("succeeded", "failed")), verdict(payonce.Declined)},
		"200 pending":             {respond(200, paidWith("succeeded", "pending")), stopInDoubt},
		"200 status never seen":   {respond(200, paidWith("succeeded", "authorised")), stopInDoubt},
		"402":                     {respond(402, `{"error":"no","code":"card_declined"}`), effect{false, payonce.Declined, payonce.Unknown}},
		"402 cut short":           {cutShort(402), resendInDoubt},
		"402 HTML":                {respond(402, "<h1>Hosting suspended</h1>"), stopInDoubt},
		"402 empty, stored":       {stored(402, ""), verdict(payonce.Declined)},
		"500 that Declined takes": {respond(500, `{"error":"한도 초과"}`), verdict(payonce.Declined)},
		"409 processing":          {respond(409, `{"code":"processing"}`), resendInDoubt},
		"409 in Korean":           {respond(409, `{"error":"처리 중"}`), resendInDoubt},
		"409 empty":               {respond(409, ""), resendInDoubt},
		"409 HTML":                {respond(409, "<h1>Conflict</h1>"), resendInDoubt},
		"409 numeric code":        {respond(409, `{"code":409}`), resendInDoubt},
		"409 nested processing":   {respond(409, `{"error":{"code":"processing"}}`), resendInDoubt},
		"409 another code":        {respond(409, `{"code":"already_paid"}`), stopInDoubt},
		"409 another, stored":     {stored(409, `{"error":{"code":"already_paid"}}`), stopInDoubt},
		"302":                     {respond(302, "", "Location", "/api/v1/payments/pay_1"), stopInDoubt},
		"307":                     {respond(307, "", "Location", "/elsewhere"), stopInDoubt},
		"302 malformed":           {respond(302, "", "Location", "http://[::"), stopInDoubt},
		"429":                     {respond(429, ""), resendClean},
		"429 stalled":             {stalledBody(429), resendClean},
		"503 not_executed":        {respond(503, `{"code":"not_executed"}`), resendClean},
		"408":                     {respond(408, ""), resendInDoubt},
		"425":                     {respond(425, ""), resendInDoubt},
		"502":                     {respond(502, "<html>Bad Gateway</html>"), resendInDoubt},
		"503":                     {respond(503, ""), resendInDoubt},
		"504":                     {respond(504, ""), resendInDoubt},
		"502 stored":              {stored(502, ""), stopInDoubt},
		"408 stored":              {stored(408, ""), stopInDoubt},
		"reset":                   {reset, resendInDoubt},
		"silence":                 {silent, resendInDoubt},
		"refused, untraced":       {httpmock.NewErrorResponder(errors.New("connect: connection refused")), resendInDoubt},
		"error that reads as TLS": {httpmock.NewErrorResponder(errors.New("certificate is not trusted")), resendInDoubt},
		"500":                     {respond(500, `{"error":"실패"}`), stopInDoubt},
		"500 cut short":           {cutShort(500), stopInDoubt},
		"501":                     {respond(501, ""), stopInDoubt},
		"500 with Retry-After":    {respond(500, "", "Retry-After", "1"), resendInDoubt},
		"410 abandoned":           {respond(410, `{"code":"abandoned"}`), verdict(payonce.NotExecuted)},
		"400 stored":              {stored(400, `{"code":"invalid_request"}`), verdict(payonce.NotExecuted)},
		"422 key_reused":          {stored(422, `{"code":"key_reused"}`), stopInDoubt},
		"422 cut short":           {cutShort(422), resendInDoubt},
		"400":                     {respond(400, `{"code":"invalid_request"}`), stopClean},
		"401":                     {respond(401, ""), stopClean},
		"404":                     {noRoute, stopInDoubt},
		"403":                     {respond(403, `{"code":"forbidden"}`), stopInDoubt},
		"499":                     {respond(499, ""), stopInDoubt},
		"410 plain":               {respond(410, ""), stopInDoubt},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := payonce.Config{Declined: declinedInKorean, Retry: payonce.RetryPolicy{MaxAttempts: 3, AttemptTimeout: time.Second}}
				alone, afterDoubt := 1, 2
				if tc.resend {
					alone, afterDoubt = 3, 3
				}

				s := &script{writes: steps{tc.reply}}
				payment, err := s.client(t, cfg).CreatePayment(t.Context(), order)
				e := checked(t, tc.alone, payment, err)
				s.wantSent(t, alone)
				if e != nil && (e.Intent.Key() != s.sent[0].key || e.Attempts != alone || e.MayHaveExecuted != (tc.alone == payonce.Unknown)) {
					t.Errorf("the error is %#v", e)
				}
				for _, got := range s.queried {
					if !strings.Contains(got.uri, "/keys/") {
						t.Errorf("followed a redirect to %s", got.uri)
					}
				}

				s = &script{writes: steps{reset, tc.reply}}
				payment, err = s.client(t, cfg).CreatePayment(t.Context(), order)
				wantOutcome(t, tc.afterDoubt, payment, err)
				s.wantSent(t, afterDoubt)

				s = &script{writes: steps{tc.reply}}
				payment, err = s.client(t, cfg).CreatePayment(t.Context(), withIntent(order, payonce.NewIntent()))
				if e := checked(t, tc.afterDoubt, payment, err); e != nil && e.MayHaveExecuted != (tc.alone == payonce.Unknown || name == "402") {
					t.Errorf("with a supplied intent, MayHaveExecuted is %v", e.MayHaveExecuted)
				}
			})
		})
	}
}

func TestAnotherRequestsPaymentIsKeyReused(t *testing.T) {
	for name, reply := range map[string]httpmock.Responder{
		"amount":           respond(200, paidWith("50000", "49000")),
		"currency":         respond(200, paidWith("KRW", "JPY")),
		"reference":        respond(200, paidWith("}", `,"reference":"order-1043"}`)),
		"key":              respond(200, paidWith("}", `,"idempotencyKey":"other"}`)),
		"amount, declined": respond(200, paidWith(`"succeeded","amount":50000`, `"failed","amount":1`)),
		"422":              respond(422, `{"code":"key_reused"}`),
	} {
		t.Run(name, func(t *testing.T) {
			s := &script{writes: steps{reply}, lookups: steps{respond(200, paidAnswer)}}
			payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
			if e := checked(t, payonce.Unknown, payment, err); !errors.Is(err, payonce.ErrKeyReused) || e.PaymentID != "" {
				t.Errorf("got %#v", e)
			}
			s.wantSent(t, 1)
			if len(s.queried) != 0 {
				t.Error("asked the lookup, whose answer is about the other request")
			}
		})
	}
}

func TestRefundMustMatch(t *testing.T) {
	const refunded = `{"refundId":"re_1","paymentId":"pay_1","status":"succeeded","amount":100,"currency":"KRW"}`
	for body, want := range map[string]payonce.Outcome{
		refunded: payonce.Succeeded,
		strings.Replace(refunded, "pay_1", "pay_2", 1): payonce.Unknown,
		strings.Replace(refunded, "100", "200", 1):     payonce.Unknown,
		paidWith("50000", "100"):                       payonce.Unknown,
	} {
		s := &script{writes: steps{respond(200, body)}}
		client := s.client(t, payonce.Config{Retry: payonce.RetryPolicy{MaxAttempts: 1}})
		refund, err := client.CreateRefund(t.Context(), payonce.RefundParams{PaymentID: "pay_1", Amount: 100})
		wantOutcome(t, want, refund, err)
	}
}

func TestPendingKeepsThePaymentID(t *testing.T) {
	s := &script{writes: steps{respond(200, paidWith("succeeded", "pending"))}}
	payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
	if e := checked(t, payonce.Unknown, payment, err); e.PaymentID != "pay_1" {
		t.Errorf("PaymentID is %q", e.PaymentID)
	}
	wantText(t, err, "pending")
}

func TestErrorBodies(t *testing.T) {
	for body, want := range map[string][2]string{
		`{"error":"잘못된 요청","code":"bad"}`:                         {"bad", "잘못된 요청"},
		`{"error":{"code":"bad","message":"nested"}}`:             {"bad", "nested"},
		`{"type":"about:blank","title":"Bad","detail":"problem"}`: {"", "problem"},
		`{"title":"Bad","status":400}`:                            {"", "Bad"},
		`{"code":400,"message":"numeric"}`:                        {"", "numeric"},
		"plain\ntext\n":                                           {"", "plain\ntext"},
		"<!doctype html><p>Bad":                                   {"", ""},
		`[1]`:                                                     {"", ""},
		"":                                                        {"", ""},
		strings.Repeat("가", 1000):                                 {"", strings.Repeat("가", 170) + "…"},
	} {
		s := &script{writes: steps{respond(400, body, "Request-Id", "req_1")}}
		payment, err := s.client(t, payonce.Config{}).CreatePayment(t.Context(), order)
		e := checked(t, payonce.NotExecuted, payment, err)
		if got := [2]string{e.Code, e.Message}; got != want || e.StatusCode != http.StatusBadRequest || e.RequestID != "req_1" || strings.Contains(e.Error(), "\n") {
			t.Errorf("%.40q gave %#v, want %q", body, e, want)
		}
	}
}

func TestSecretsStayOutOfErrorsAndLogs(t *testing.T) {
	for _, method := range []string{"pm_4242424242", "pm_x", "pm/+="} {
		echo := "bad " + apiKey + " and " + method
		for name, reply := range map[string]httpmock.Responder{
			"json":       respond(400, fmt.Sprintf(`{"error":%q,"code":%[1]q,"paymentId":%[1]q}`, echo), "Request-Id", echo),
			"escaped":    respond(400, `{"error":"`+strings.ReplaceAll(echo, "k", `\u006b`)+`"}`),
			"text":       respond(502, echo),
			"at the cut": respond(400, strings.Repeat(".", 500)+echo),
			"status":     respond(200, paidWith("succeeded", echo)),
			"transport":  httpmock.NewErrorResponder(fmt.Errorf("malformed HTTP response %q", echo)),
		} {
			var out bytes.Buffer
			s := &script{writes: steps{reply}}
			client := s.client(t, payonce.Config{
				Retry:     payonce.RetryPolicy{MaxAttempts: 1},
				Logger:    slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug})),
				OnAttempt: func(_ context.Context, a payonce.Attempt) { fmt.Fprintf(&out, "%+v", a) },
			})
			p := order
			p.PaymentMethod = method
			_, err := client.CreatePayment(t.Context(), p)
			fmt.Fprintf(&out, "%#v %+v", err, client)
			for ; err != nil; err = errors.Unwrap(err) {
				out.WriteString(err.Error())
			}
			if text := out.String(); strings.Contains(text, apiKey[:8]) || strings.Contains(text, method) || !strings.Contains(text, "[redacte") {
				t.Errorf("%s, %s: %s", name, method, text)
			}
		}
	}
}

func TestShortSecretLeavesTheCodeWhole(t *testing.T) {
	s := &script{writes: steps{respond(402, `{"error":"bank refused k","code":"card_declined"}`)}}
	p := order
	p.PaymentMethod = "declined"
	payment, err := s.client(t, payonce.Config{APIKey: "k"}).CreatePayment(t.Context(), p)
	if e := checked(t, payonce.Declined, payment, err); e.Code != "card_declined" || e.Message != "bank refused [redacted]" {
		t.Errorf("got %#v", e)
	}
}

func TestShortSecretLeavesErrorsMatchable(t *testing.T) {
	old, _ := payonce.IntentFromKey("old", time.Now().Add(-time.Hour))
	for intent, want := range map[payonce.Intent]error{old: payonce.ErrKeyExpired, {}: payonce.ErrKeyReused} {
		s := &script{writes: steps{respond(422, `{"code":"key_reused"}`)}}
		if _, err := s.client(t, payonce.Config{APIKey: "key"}).CreatePayment(t.Context(), withIntent(order, intent)); !errors.Is(err, want) {
			t.Error(err)
		}
	}
}

func TestReadsShowNoPaymentMethod(t *testing.T) {
	for _, reply := range (steps{
		respond(402, `{"error":"pm_4242 was declined","code":"card_declined","idempotencyKey":"$KEY"}`),
		respond(200, `{"paymentId":"pay_1","status":"failed","error":"pm_4242 was declined","code":"card_declined","idempotencyKey":"$KEY"}`),
	}) {
		payment, err := (&script{lookups: steps{reply}}).client(t, payonce.Config{}).ResolvePayment(t.Context(), payonce.NewIntent())
		if e := checked(t, payonce.Declined, payment, err); e.Message != "" || e.Code != "card_declined" {
			t.Errorf("got %#v", e)
		}
	}
}

func TestVerdictBeatsCancelledContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := newClient(t, payonce.Config{BaseURL: scriptedURL, HTTPClient: &http.Client{
		Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) { cancel(); return paid(req) }),
	}})
	payment, err := client.CreatePayment(ctx, order)
	wantOutcome(t, payonce.Succeeded, payment, err)
}

func FuzzReply(f *testing.F) {
	for _, body := range []string{paidBody, paidAnswer, "", "null", `{"error":{"code":"processing"}}`, `{"code":"abandoned","idempotencyKey":"$KEY"}`, apiKey} {
		for _, status := range []uint16{200, 402, 404, 409, 410, 500} {
			f.Add(status, body, "")
		}
	}
	f.Fuzz(func(t *testing.T, status uint16, body, replayed string) {
		reply := respond(int(status%600), body, "Idempotent-Replayed", replayed)
		s := &script{writes: steps{reply}, lookups: steps{reply}}
		client := s.client(t, payonce.Config{Retry: payonce.RetryPolicy{MaxAttempts: 1}})
		payment, err := client.CreatePayment(t.Context(), withIntent(order, payonce.NewIntent()))
		outcome, class := payonce.OutcomeOf(err), status%600/100
		wantOutcome(t, outcome, payment, err)
		switch {
		case err == nil && (class != 2 || payment.ID == "" || payment.Amount != order.Amount || payment.Currency != order.Currency):
			t.Errorf("succeeded with %+v", payment)
		case outcome == payonce.Declined && class != 2 && status%600 != 402, outcome == payonce.NotExecuted && class != 4:
			t.Errorf("the outcome is %v", outcome)
		case err != nil && (strings.Contains(err.Error(), apiKey) || strings.Contains(err.Error(), "\n") || len(err.Error()) > 8<<10):
			t.Errorf("the error is %q", err)
		}
	})
}
