package main

import (
	"os"
	"regexp"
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
	err := run(&out, []workload{
		{name: "healthy", clients: everyone, payments: 8, warmUp: 4, burst: 4, rounds: 1, metadata: largeMetadata()},
		{name: "refused", server: refused, clients: everyone, payments: 2, workers: 2, rounds: 1},
	}, 1)
	for _, row := range []string{`\| +8 \| +8 \| +0 \| +1.00 \|`, `\| +0 \| +0 \| +0 \| +[12].00 \| +never \|`} {
		if n := len(regexp.MustCompile(row).FindAllString(out.String(), -1)); n != len(everyone) {
			t.Errorf("%d rows match %s in:%s", n, row, &out)
		}
	}
	if err == nil || !strings.HasPrefix(err.Error(), "refused: payonce did not pay") {
		t.Errorf("got %v", err)
	}
}
