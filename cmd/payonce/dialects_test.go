package main

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

// postAs sends a write that must succeed, with its key in each provider's header.
func (p *mockProcess) postAs(authorization, path, body string) string {
	p.t.Helper()
	req, err := http.NewRequest(http.MethodPost, p.url+path, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	const key = "a-key-of-enough-length"
	req.Header = http.Header{"Authorization": {authorization}, "Idempotency-Key": {key}, "Paypal-Request-Id": {key}}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode/100 != 2 {
		p.t.Fatalf("POST %s: %d %s, %v", path, resp.StatusCode, reply, err)
	}
	return string(reply)
}

func TestMockSpeaksTossPortOneAndPayPal(t *testing.T) {
	basic := func(text string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(text)) }
	var answer struct {
		ID    string `json:"id"`
		Token string `json:"access_token"`
	}
	read := func(reply string) {
		if err := json.Unmarshal([]byte(reply), &answer); err != nil {
			t.Fatal(err)
		}
	}
	const order = `"reference":"order-1","amount":500,"currency":"JPY"`
	for name, pay := range map[string]func(*mockProcess){
		"toss": func(mock *mockProcess) {
			read(mock.control("POST", "buyer/approves", `{"apiKey":"sk_secret","paymentMethod":"virtual",`+order+`}`))
			mock.postAs(basic("sk_secret:"), "/v1/payments/confirm", `{"paymentKey":"`+answer.ID+`","orderId":"order-1","amount":500}`)
			mock.control("POST", "buyer/pays", `{"id":"`+answer.ID+`"}`)
		},
		"PortOne": func(mock *mockProcess) {
			mock.postAs("PortOne sk_secret", "/payments/order-1/billing-key", `{"billingKey":"card","orderName":"n","amount":{"total":500},"currency":"JPY"}`)
		},
		"paypal": func(mock *mockProcess) {
			read(mock.control("POST", "buyer/approves", `{"apiKey":"client:sk_secret",`+order+`}`))
			read(mock.postAs(basic("client:sk_secret"), "/v1/oauth2/token", "grant_type=client_credentials"))
			mock.postAs("Bearer "+answer.Token, "/v2/checkout/orders/"+answer.ID+"/capture", "")
		},
	} {
		mock := startMock(t, "-dialect", name)
		pay(mock)
		wantIn(t, mock.control("GET", "ledger?reference=order-1", ""), `"amount":500`, `"currency":"JPY"`)
		if log := mock.stop(os.Interrupt); !strings.Contains(log, "charges=1 refunds=0 violations=0") || strings.Contains(log, "sk_secret") {
			t.Errorf("%s: want one charge, and no API key in the log:\n%s", name, log)
		}
	}
}
