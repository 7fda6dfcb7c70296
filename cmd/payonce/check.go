package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/payonce/payonce/contract"
)

const checkIntro = `Usage: payonce check [flags] URL

Probes the server whose payments are at URL/payments, and reports each rule of
the idempotency contract as passed, failed, not offered, inconclusive or skipped.
It makes real payments, and says how many first: aim it at a test environment.

  PAYONCE_API_KEY=sk_test payonce check -payment-method pm_card http://127.0.0.1:8080
`

const checkOutro = `
Exit status: 0 if the server honours the contract, 1 if it does not, 2 if the
check could not tell. It cannot see a server lose its keys later.
`

// asFlags rewrites the field names in a contract.Config error as what the user typed.
var asFlags = strings.NewReplacer(
	"contract: ", "",
	"BaseURL", "the URL",
	"OtherAPIKey", "-other-api-key (or PAYONCE_OTHER_API_KEY)",
	"APIKey", "-api-key (or PAYONCE_API_KEY)",
	"PaymentMethod", "-payment-method",
	"Amount", "-amount",
	"Currency", "-currency",
	"Timeout", "-timeout",
	"AllowInsecureHTTP", "-allow-insecure-http",
)

func runCheck(ctx context.Context, args []string) (int, error) {
	var cfg contract.Config
	flags := flag.NewFlagSet("check", flag.ContinueOnError)
	flags.StringVar(&cfg.APIKey, "api-key", "", "bearer `token`; required, here or in PAYONCE_API_KEY")
	flags.StringVar(&cfg.PaymentMethod, "payment-method", "", "payment `method` to charge, which must succeed; required")
	flags.StringVar(&cfg.OtherAPIKey, "other-api-key", "", "`token` of a second account, here or in PAYONCE_OTHER_API_KEY; checks that users are kept apart")
	flags.StringVar(&cfg.FailingPaymentMethod, "failing-payment-method", "", "`method` that is declined or fails; checks that a failure is stored")
	flags.StringVar(&cfg.SlowPaymentMethod, "slow-payment-method", "", "`method` that succeeds slowly; checks that the lock lasts as long as the charge")
	flags.Int64Var(&cfg.Amount, "amount", 1000, "amount of each payment, in minor `units`")
	flags.StringVar(&cfg.Currency, "currency", "KRW", "currency `code` of each payment")
	flags.DurationVar(&cfg.Timeout, "timeout", time.Minute, "longest wait for one answer")
	flags.BoolVar(&cfg.AllowInsecureHTTP, "allow-insecure-http", false, "send API keys over plain http beyond loopback")
	asJSON := flags.Bool("json", false, "print the report as JSON")
	dryRun := flags.Bool("dry-run", false, "say how many payments the check would make, send nothing, and exit 2")
	operands, err := parseFlags(flags, args, checkIntro, checkOutro)
	if err != nil {
		return exitUnsure, err
	}
	if len(operands) != 1 {
		return exitUnsure, fmt.Errorf("want one URL, got %d arguments (see -help)", len(operands))
	}
	if cfg.Amount == 0 {
		return exitUnsure, errors.New("-amount must be at least 1") // Zero would mean the default.
	}
	cfg.BaseURL = operands[0]
	cfg.APIKey = cmp.Or(cfg.APIKey, os.Getenv("PAYONCE_API_KEY"))
	cfg.OtherAPIKey = cmp.Or(cfg.OtherAPIKey, os.Getenv("PAYONCE_OTHER_API_KEY"))

	plan, err := cfg.Plan()
	if err != nil {
		return exitUnsure, errors.New(asFlags.Replace(err.Error()))
	}
	fmt.Fprintln(os.Stderr, plan)
	if *dryRun {
		return exitUnsure, nil
	}
	report, err := contract.Check(ctx, cfg)
	if err != nil {
		return exitUnsure, err
	}
	if *asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Print("\n", report)
	}
	switch {
	case err == nil && report.Verdict == contract.Passed:
		return exitOK, nil
	case report.Verdict == contract.Failed:
		return exitFailed, err
	}
	return exitUnsure, err
}
