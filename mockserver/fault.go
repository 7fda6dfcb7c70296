package mockserver

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Fault is something that goes wrong with one request. Its text is a name,
// then optionally a duration, then optionally "@lookups" or "@webhooks":
// "drop-after", "slow:2s", "503@lookups". The zero Fault is [None].
//
// A fault hits every write of a payment or a refund, such as a create, a confirm or
// a cancel, unless it is aimed with [Fault.OnLookups] or [Fault.OnWebhooks].
type Fault string

// The faults. "Before" and "after" refer to the charge.
const (
	// None lets a request through, so that a script can skip it.
	None Fault = "none"

	// DropBefore resets the connection. The request is not executed.
	DropBefore Fault = "drop-before"
	// DropAfter executes the request, then resets the connection.
	DropAfter Fault = "drop-after"
	// CutBody executes the request and hangs up halfway through the reply.
	CutBody Fault = "cut-body"
	// GarbleBody executes the request and replaces the reply's body with HTML.
	GarbleBody Fault = "garble-body"

	// StallBefore neither executes nor answers the request. Like the other
	// stalls it lasts until the client leaves or its duration, if any, is over.
	StallBefore Fault = "stall-before"
	// StallAfter executes the request and never answers.
	StallAfter Fault = "stall-after"
	// StallBody executes the request and falls silent halfway through the reply.
	StallBody Fault = "stall-body"

	// Slow makes the charge take a duration (default 1s), during which repeats
	// get 409.
	Slow Fault = "slow"
	// Late resets the connection and holds the request back, so that it arrives
	// and is executed after a duration (default 1s).
	Late Fault = "late"

	// Unauthorized answers 401. The request is not executed.
	Unauthorized Fault = "401"
	// RateLimited answers 429, with its duration, if any, as Retry-After. The
	// request is not executed.
	RateLimited Fault = "429"
	// Unavailable answers 503 not_executed, with its duration, if any, as
	// Retry-After. The request is not executed.
	Unavailable Fault = "503"
	// BadGateway executes the request and answers 502, as a proxy would.
	BadGateway Fault = "502"
	// GatewayTimeout answers 504 at once, as a proxy would, while the charge
	// runs on for a duration (default 1s).
	GatewayTimeout Fault = "504"
	// ErrorBefore answers 500 without charging, and stores that for the key.
	ErrorBefore Fault = "500-before"
	// ErrorAfter charges, answers 500, and stores that for the key.
	ErrorAfter Fault = "500-after"
)

// Resent returns the fault of a proxy that delivers a request, sends it again to
// another server, and passes on only that server's refusal. The request is
// executed, and the client gets status, from 400 to 599, in the API's own words.
// Its text is "resent-" and the status, as in "resent-503".
func Resent(status int) Fault { return resentPrefix + Fault(strconv.Itoa(status)) }

const (
	resentPrefix         = "resent-"
	defaultFaultDuration = time.Second
)

// An aim is what a fault can hit.
type aim int

const (
	atPayments aim = iota
	atLookups
	atWebhooks
)

var aimSuffixes = [...]Fault{atLookups: "@lookups", atWebhooks: "@webhooks"}

// cutAim returns f without its aim.
func (f Fault) cutAim() (Fault, aim) {
	for _, a := range []aim{atLookups, atWebhooks} {
		if rest, ok := strings.CutSuffix(string(f), string(aimSuffixes[a])); ok {
			return Fault(rest), a
		}
	}
	return f, atPayments
}

func (f Fault) aimed(at aim) Fault {
	f, _ = f.cutAim()
	return f + aimSuffixes[at]
}

// FaultHeader is the header in which a request can name its own fault, as in
// "Mock-Fault: drop-after". That request takes no other, so a test with many
// calls at once can choose which one fails.
const FaultHeader = "Mock-Fault"

// Faults returns every fault but [None] and those of [Resent], without durations.
func Faults() []Fault {
	return []Fault{
		DropBefore, DropAfter, CutBody, GarbleBody, StallBefore, StallAfter, StallBody, Slow, Late,
		Unauthorized, RateLimited, Unavailable, BadGateway, GatewayTimeout, ErrorBefore, ErrorAfter,
	}
}

// For returns f with a duration. The faults that take one say what it means.
func (f Fault) For(d time.Duration) Fault {
	timed, aim := f.cutAim()
	name, _, _ := strings.Cut(string(timed), ":")
	return Fault(name + ":" + d.String()).aimed(aim)
}

// OnLookups returns f aimed at the requests that are no part of a payment or a
// refund: lookups, resolves and reads.
func (f Fault) OnLookups() Fault { return f.aimed(atLookups) }

// OnWebhooks returns f aimed at webhooks. [DropBefore] loses an event for good,
// [DropAfter] sends it again a minute later, and [Late] delays it, so that later
// events overtake it. No other fault can be aimed there.
func (f Fault) OnWebhooks() Fault { return f.aimed(atWebhooks) }

// UnmarshalText accepts the text of a fault, in any letter case and with spaces
// around it. Its error lists the valid names.
func (f *Fault) UnmarshalText(text []byte) error {
	parsed, err := Fault(text).parse()
	if err != nil {
		return err
	}
	*f = parsed.text()
	return nil
}

// fault is a Fault taken apart.
type fault struct {
	name     Fault         // empty for None
	duration time.Duration // zero if none was given
	aim      aim
}

func (f Fault) parse() (fault, error) {
	if f == "" {
		return fault{}, nil
	}
	timed, aim := Fault(strings.ToLower(strings.TrimSpace(string(f)))).cutAim()
	name, duration, hasDuration := strings.Cut(string(timed), ":")
	parsed := fault{name: Fault(strings.TrimSpace(name)), aim: aim}
	if parsed.name != None && parsed.resentStatus() == 0 && !slices.Contains(Faults(), parsed.name) {
		return fault{}, fmt.Errorf("mockserver: unknown fault %.40q: want one of %s, resent-400 to resent-599, or none", f, joinFaults(Faults(), ", "))
	}
	if aim == atWebhooks && !slices.Contains([]Fault{None, DropBefore, DropAfter, Late}, parsed.name) {
		return fault{}, fmt.Errorf("mockserver: fault %q cannot hit webhooks: want drop-before, drop-after, late or none", parsed.name)
	}
	if !hasDuration {
		if parsed.name == None {
			parsed.name = ""
		}
		return parsed, nil
	}
	switch parsed.name {
	case StallBefore, StallAfter, StallBody, Slow, Late, RateLimited, Unavailable, GatewayTimeout:
	default:
		return fault{}, fmt.Errorf("mockserver: fault %q takes no duration", parsed.name)
	}
	var err error
	if parsed.duration, err = time.ParseDuration(strings.TrimSpace(duration)); err != nil || parsed.duration <= 0 {
		return fault{}, fmt.Errorf("mockserver: fault %.40q needs a positive duration, such as %s:2s", f, parsed.name)
	}
	return parsed, nil
}

// resentStatus returns the status of a fault from [Resent], and 0 for any other.
func (f fault) resentStatus() int {
	digits, ok := strings.CutPrefix(string(f.name), resentPrefix)
	if !ok || len(digits) != 3 {
		return 0
	}
	if status, _ := strconv.Atoi(digits); status >= 400 && status <= 599 {
		return status
	}
	return 0
}

func (f fault) text() Fault {
	text := cmp.Or(f.name, None)
	if f.duration > 0 {
		text = text.For(f.duration)
	}
	return text.aimed(f.aim)
}

func joinFaults(faults []Fault, separator string) string {
	names := make([]string, len(faults))
	for i, f := range faults {
		names[i] = string(f)
	}
	return strings.Join(names, separator)
}
