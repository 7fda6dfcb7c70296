package wire_test

import (
	"testing"

	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

func TestDecimals(t *testing.T) {
	for text, want := range map[string]int64{"12": 1200, "12.5": 1250, "0.05": 5, ".5": 50, "90071992547409.91": wire.MaxAmount} {
		if got, ok := wire.ParseDecimal(text, 2); !ok || got != want {
			t.Errorf("%q is %d, %v; want %d", text, got, ok, want)
		}
		if again, _ := wire.ParseDecimal(wire.FormatDecimal(want, 2), 2); again != want {
			t.Errorf("%d came back as %d", want, again)
		}
	}
	for _, text := range []string{"", ".", "1.", "1.234", "-1", "+1", "1e3", "1.2.3", "1_0", `"1"`, "90071992547409.92"} {
		if got, ok := wire.ParseDecimal(text, 2); ok {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestTarget(t *testing.T) {
	target := wire.Target{"GET", "payments", "a/b"}
	for pattern, want := range map[string]string{
		"GET /payments/*": "a/b", "POST /payments/*": "", "GET /payments": "", "GET /payments/*/cancel": "", "GET /*/other": "",
	} {
		var id string
		if fits := target.Is(pattern, &id); fits != (want != "") || id != want {
			t.Errorf("%s: got %v and %q, want %q", pattern, fits, id, want)
		}
	}
}
