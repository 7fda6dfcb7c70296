// Package portonesdk_test has PortOne's own SDK drive the mock's PortOne and verify
// its webhooks. TypeScript then holds every reply against the SDK's types.
package portonesdk_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

const webhookSecret = "whsec_c2VjcmV0"

type webhook struct {
	Header http.Header
	Body   string
}

func TestSDK(t *testing.T) {
	dir := install(t)
	srv := mockserver.Start(t, mockserver.PortOneDialect())
	srv.Expect(mockserver.MissingKey) // the SDK cannot send one
	srv.RevokeKey("revoked")
	var webhooks []webhook
	must(t, srv.SendWebhooks(mockserver.Webhook{Secret: webhookSecret, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // it is in memory
		webhooks = append(webhooks, webhook{r.Header, string(body)})
	})}))

	run(t, dir, "node", "pay.js", srv.URL)
	srv.Wait()
	srv.Close()
	var ledger []string
	for _, e := range slices.Concat(srv.Charges(), srv.Refunds()) {
		ledger = append(ledger, fmt.Sprint(e.Reference, " ", e.Amount))
	}
	if want := []string{"order-p1 1000", "order-p2 1000", "order-p3 1000", "order-p5 1000", "변심 400", "변심 600"}; !slices.Equal(ledger, want) {
		t.Errorf("the ledger is %q, want %q", ledger, want)
	}

	text, err := json.Marshal(webhooks)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "webhooks.json"), text, 0o600))
	verified := strings.Fields(strings.ReplaceAll(run(t, dir, "node", "verify.js", webhookSecret), "Transaction.", ""))
	// On a slow machine the late gateway's own Paid may follow these.
	want := []string{"Failed", "Paid", "PartialCancelled", "Cancelled", "Paid", "Paid", "CancelPending", "PayPending"}
	if len(verified) < len(want) || !slices.Equal(verified[:len(want)], want) {
		t.Errorf("the SDK verified %q, want %q", verified, want)
	}

	run(t, dir, "node", "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "seen.ts")
}

// install returns a folder with the scripts and the packages that they need.
func install(t *testing.T) string {
	if _, err := exec.LookPath("npm"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("PortOne's SDK needs Node.js and npm: ", err)
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	run(t, dir, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	return dir
}

// run returns a program's standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var problems strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &problems
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &problems)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
