package contract

import (
	"fmt"
	"strings"
)

// Status is what the checker found out about one rule, or about all of them.
type Status string

const (
	// Passed means that the server was seen to keep the rule.
	Passed Status = "passed"
	// Failed means that the server was seen to break the rule.
	Failed Status = "failed"
	// NotOffered means that the server lacks an addition to the contract's
	// core. It does not count against the verdict.
	NotOffered Status = "not offered"
	// Inconclusive means that the replies did not settle the question.
	Inconclusive Status = "inconclusive"
	// Skipped means that the rule needs a [Config] field that was not set. It
	// does not count against the verdict.
	Skipped Status = "skipped"
)

// Result is the finding for one rule.
type Result struct {
	Rule   string `json:"rule"`
	Status Status `json:"status"`
	// Evidence says what was sent and what came back. API keys and payment
	// methods are masked, even if the server echoes them.
	Evidence string `json:"evidence"`
	// Cost says what happens to customers of a server that lacks the rule.
	Cost string `json:"cost"`
}

// Report is the outcome of a [Check]. It encodes as `payonce check -json` prints it.
type Report struct {
	URL string `json:"url"`
	// Verdict is Failed if any rule failed, else Inconclusive if any rule was,
	// else Passed.
	Verdict Status   `json:"verdict"`
	Results []Result `json:"results"`
	// Payments holds the id of every payment that the checker was shown, so
	// that they can be refunded or compared with the ledger.
	Payments []string `json:"payments"`
	// Unseen lists the faults that no check from outside can rule out.
	Unseen []string `json:"unseen"`
}

func unseen() []string {
	return []string{
		"Keys lost later. A server that forgets a key (Redis flushed or failed over, eviction, short retention) charges twice, and no client can make up for it.",
		"A server killed between the charge and the save, or one that hangs while its store is down and charges after the client has left.",
		"A second charge that no reply shows. Compare the payments above with the gateway's own records.",
	}
}

func (r *Report) add(result Result) {
	r.Results = append(r.Results, result)
	switch {
	case r.Verdict == Failed || result.Status == Failed:
		r.Verdict = Failed
	case r.Verdict == Inconclusive || result.Status == Inconclusive:
		r.Verdict = Inconclusive
	default:
		r.Verdict = Passed
	}
}

// String gives the report as plain text.
func (r *Report) String() string {
	const row = "%-13s %-24s %s\n"
	var b strings.Builder
	counts := map[Status]int{}
	for _, result := range r.Results {
		counts[result.Status]++
		fmt.Fprintf(&b, row, result.Status, result.Rule, result.Evidence)
		if result.Status == Failed || result.Status == NotOffered {
			fmt.Fprintf(&b, row, "", "", "Cost: "+result.Cost)
		}
	}
	fmt.Fprintf(&b, "\nPayments seen (%d):", len(r.Payments))
	for _, id := range r.Payments {
		b.WriteString(" " + quote(id))
	}
	b.WriteString("\n\nThis check cannot see:\n")
	for _, fault := range r.Unseen {
		fmt.Fprintf(&b, "  - %s\n", fault)
	}
	var tally []string
	for _, status := range []Status{Passed, Failed, NotOffered, Inconclusive, Skipped} {
		if counts[status] > 0 {
			tally = append(tally, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	fmt.Fprintf(&b, "\nVerdict: %s (%s)\n", r.Verdict, strings.Join(tally, ", "))
	return b.String()
}
