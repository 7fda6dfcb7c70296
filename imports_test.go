package payonce_test

import (
	"os/exec"
	"strings"
	"testing"
)

// TestImportRules holds each package, and all that it links, to ARCHITECTURE.md.
func TestImportRules(t *testing.T) {
	const module = "github.com/payonce/payonce"
	heavy := []string{"modernc.org/", "github.com/jackc/", "github.com/go-sql-driver/", "github.com/redis/", "github.com/lib/pq",
		"github.com/stripe/", "github.com/plutov/", "go.opentelemetry.io/", "github.com/prometheus/"}
	root, internal := module+"\n", module+"/internal/"
	driver := func(name string) (banned []string) {
		for _, other := range []string{"wire", "stripe", "toss", "portone", "paypal", "ietf"} {
			if other != name {
				banned = append(banned, internal+"provider/"+other+"\n")
			}
		}
		return append(banned, root, module+"/mockserver")
	}
	for pkg, banned := range map[string][]string{
		".":                           {module + "/journal", module + "/mockserver", module + "/idempotency", "\ntesting\n"},
		"./internal/engine":           {root, internal + "provider"},
		"./internal/transport":        driver(""),
		"./internal/provider":         driver(""),
		"./internal/provider/wire":    driver("wire"),
		"./internal/provider/stripe":  driver("stripe"),
		"./internal/provider/toss":    driver("toss"),
		"./internal/provider/portone": driver("portone"),
		"./internal/provider/paypal":  driver("paypal"),
		"./journal":                   {module + "/mockserver", module + "/journal/console", "\ntesting\n"},
		"./mockserver":                {root, internal + "provider", internal + "engine"},
		"./idempotency":               {root},
		"./contract":                  {root},
	} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		if err != nil {
			t.Fatalf("go list %s: %v", pkg, err)
		}
		for _, name := range append(banned, heavy...) {
			if strings.Contains(string(deps), name) {
				t.Errorf("%s links %q", pkg, name)
			}
		}
	}
}
