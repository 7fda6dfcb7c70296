package contract_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/contract"
	"github.com/payonce/payonce/mockserver"
)

func ExampleCheck() {
	mock := mockserver.New(mockserver.CoreOnly())
	server := httptest.NewServer(mock)
	defer server.Close()
	defer mock.Close()

	report, err := contract.Check(context.Background(), contract.Config{
		BaseURL:       server.URL,
		APIKey:        "sk_alice",
		OtherAPIKey:   "sk_bob",
		PaymentMethod: "pm_card",
	})
	if err != nil {
		log.Print(err)
		return
	}
	for _, result := range report.Results {
		fmt.Printf("%s: %s\n", result.Rule, result.Status)
	}
	fmt.Println("verdict:", report.Verdict)
	// Output:
	// new payments: passed
	// replay: passed
	// simultaneous duplicates: passed
	// changed payload: not offered
	// reordered JSON: passed
	// missing key: passed
	// client hangs up: passed
	// separate users: passed
	// stored failure: skipped
	// slow charge: skipped
	// lookup: not offered
	// resolve: not offered
	// verdict: passed
}

func ExampleConfig_Plan() {
	plan, err := contract.Config{BaseURL: "https://pay.example", APIKey: "sk_test", PaymentMethod: "pm_card"}.Plan()
	fmt.Println(plan, err)
	// Output: This check makes up to 10 payments of 1000 KRW (minor units) at https://pay.example, and more if the server charges twice. It refunds none. <nil>
}

func TestTheMock(t *testing.T) {
	for name, tc := range map[string]struct {
		options []mockserver.Option
		want    statuses
	}{
		"full":      {nil, nil},
		"core only": {[]mockserver.Option{mockserver.CoreOnly()}, coreLacks},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				srv := mockserver.Start(t, append(tc.options, mockserver.InMemory())...)
				srv.Expect(mockserver.MissingKey, mockserver.KeyReused) // But no double charge.
				srv.Sustain(mockserver.Slow.For(45 * time.Second))
				cfg := fullConfig(srv.URL)
				cfg.Transport = srv.Client().Transport.(*http.Transport)
				report := check(t, cfg)
				if !maps.Equal(notPassed(report), tc.want) || len(report.Payments) != len(srv.Charges()) {
					t.Errorf("want every rule passed but %v, and %d payments; got\n%v", tc.want, len(srv.Charges()), report)
				}
			})
		})
	}
}

// A referee must not share the client's opinions.
func TestImportsNothingElseOfTheModule(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range strings.Fields(string(out)) {
		if strings.Contains(path, "/payonce") && !strings.HasSuffix(path, "/contract") {
			t.Errorf("contract imports %s", path)
		}
	}
}
