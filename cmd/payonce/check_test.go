package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/payonce/payonce/contract"
)

func TestCheckPassesTheMock(t *testing.T) {
	t.Parallel()
	mock := startMock(t)
	cmd := command(t, "check", mock.url+"/", "--payment-method=pm_card", "-json", "-failing-payment-method", "pm_declined")
	cmd.Env = append(cmd.Env, "PAYONCE_API_KEY=sk_alice\n", "PAYONCE_OTHER_API_KEY=sk_bob")
	code, stdout, stderr := output(t, cmd)
	var report contract.Report
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || code != 0 || report.Verdict != contract.Passed {
		t.Fatalf("exit %d, %v:\n%s%s", code, err, stdout, stderr)
	}
	for _, r := range report.Results {
		if r.Status != contract.Passed && r.Rule != "slow charge" {
			t.Errorf("%+v", r)
		}
	}
	wantIn(t, stderr, "up to 12 payments of 1000 KRW")
	wantIn(t, mock.control("GET", "stats", ""), fmt.Sprintf(`"charges":%d,`, len(report.Payments)))
}

func TestCheckExitStatus(t *testing.T) {
	t.Parallel()
	var payments atomic.Int32
	ignoresKeys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"paymentId":"pay_%d","status":"succeeded","amount":1000,"currency":"KRW"}`, payments.Add(1))
	}))
	defer ignoresKeys.Close()
	locked := startMock(t)
	locked.control("POST", "faults", `{"sustain":["401"]}`)

	for _, tc := range []struct {
		url  string
		code int
		want []string
	}{
		{startMock(t, "-dialect", "core").url, 0, []string{"not offered", "Verdict: passed", "cannot see", "Keys lost later"}},
		{ignoresKeys.URL, 1, []string{"charged twice", "Cost: ", "Verdict: failed"}},
		{locked.url, 2, []string{"check the API key", "Verdict: inconclusive"}},
		{"http://127.0.0.1:0", 2, []string{"no answer", "Verdict: inconclusive"}},
	} {
		code, stdout, _ := output(t, command(t, "check", "-api-key", "sk_test", "-payment-method", "pm_card", tc.url))
		if code != tc.code {
			t.Errorf("exit %d, want %d:\n%s", code, tc.code, stdout)
		}
		wantIn(t, stdout, tc.want...)
	}
}

func TestDryRunSendsNothing(t *testing.T) {
	mock := startMock(t)
	code, _, stderr := output(t, command(t, "check", mock.url, "-api-key", "k", "-payment-method", "pm", "-amount", "50", "-currency", "usd", "-dry-run"))
	wantIn(t, fmt.Sprint(code, " ", stderr), "2 This check makes up to 10 payments of 50 USD")
	wantIn(t, mock.control("GET", "stats", ""), `"requests":0`)
}
