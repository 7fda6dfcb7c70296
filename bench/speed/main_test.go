package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

func TestMain(m *testing.M) {
	if os.Getenv(serverEnv) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// TestEveryClientPays runs the harness in small. It judges counts, never time.
func TestEveryClientPays(t *testing.T) {
	refused := serverSpec{FaultRate: 1, Faults: mockserver.Mix{mockserver.Unauthorized: 1}}
	var out strings.Builder
	counts := func(_ workload, r result) string { return fmt.Sprint(r.paid, r.charges, r.uncertain) }
	providers := onProviders[0].clients
	err := run(&out, []table{
		{"", counts, []workload{
			{name: "healthy", clients: append(everyone, awsAdaptive), payments: 8, warmUp: 4, burst: 4, metadata: largeMetadata()},
			{name: "refused", server: refused, clients: everyone, payments: 2, workers: 2, rounds: 2},
		}},
		{"", counts, []workload{{name: "providers", clients: providers, payments: 3, workers: 1, atOnce: 2}}},
	}, 1)
	for _, row := range []string{
		"| healthy |" + strings.Repeat(" 8 8 0 |", len(everyone)+1),
		"| refused |" + strings.Repeat(" 0 0 0 |", len(everyone)),
		"| providers |" + strings.Repeat(" 3 3 0 |", len(providers)),
	} {
		if !strings.Contains(out.String(), row) {
			t.Errorf("no row is %s in:\n%s", row, &out)
		}
	}
	if err == nil || err.Error() != "refused: payonce did not pay every order\nrefused: transport did not pay every order" {
		t.Errorf("got %v", err)
	}
}
