package console

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/journal"
)

// states are in the order in which the totals show them.
var states = []journal.State{
	journal.Paid, journal.Refunded, journal.Held, journal.Captured, journal.Pending, journal.InDoubt,
	journal.Declined, journal.NotExecuted, journal.Refused, journal.Cancelled, journal.Reversed, journal.Duplicate,
}

// tones are the style's classes. A state without one is grey.
var tones = map[journal.State]string{
	journal.Paid: "good", journal.Refunded: "good", journal.Pending: "wait", journal.Held: "wait",
	journal.InDoubt: "warn", journal.Refused: "warn", journal.Duplicate: "bad",
}

// story says what became of an attempt.
func story(e journal.Entry) string {
	refund := e.Operation == journal.Refunds
	switch e.State {
	case journal.InDoubt:
		return "No answer has settled it, so the money may or may not have moved."
	case journal.Refused:
		return "Every request was turned away, as happens with a wrong API key or a rate limit."
	case journal.Pending:
		return "The provider has it, and the money has not moved yet."
	case journal.Held:
		return "The money is reserved until it is captured, voided or lapses."
	case journal.Captured:
		return "The money was reserved, and a later attempt captured it."
	case journal.Paid:
		return "The money moved."
	case journal.Refunded:
		return "The money went back to the buyer."
	case journal.Duplicate:
		if refund {
			return "This refund went through as well as another, so the buyer got the money twice."
		}
		return "Money moved for an order that was already paid or cancelled. It must be refunded, and not shipped."
	case journal.Reversed:
		if refund {
			return "The refund failed after it had succeeded, so it did not reach the buyer."
		}
		return "The hold was voided or lapsed. No money moved."
	case journal.Declined:
		return "It was declined. No money moved."
	case journal.NotExecuted:
		return "It never went through, and never can. No money moved."
	case journal.Cancelled:
		return "The order was cancelled, and can no longer be paid."
	}
	return ""
}

// replyOf returns the last thing that was learnt of an attempt, where that adds to its story.
func replyOf(e journal.Entry) string {
	switch e.State {
	case journal.Held, journal.Captured, journal.Duplicate, journal.Cancelled:
		return ""
	}
	return explain(e.Err)
}

// explain returns an error's text without the parts that are meant for a log.
func explain(err error) string {
	if err == nil {
		return ""
	}
	e, ok := errors.AsType[*payonce.Error](err)
	if !ok {
		return err.Error()
	}
	var parts []string
	if e.Message != "" {
		parts = append(parts, strings.TrimSuffix(e.Message, "."))
	}
	if e.StatusCode >= 300 {
		parts = append(parts, strings.TrimSpace(fmt.Sprint("HTTP ", e.StatusCode, " ", e.Code)))
	} else if e.Code != "" {
		parts = append(parts, e.Code)
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	return strings.Join(parts, "; ")
}

func kindOf(e journal.Entry) string {
	if e.Operation != journal.Payments && e.Operation != journal.Refunds {
		return e.Operation
	}
	return cmp.Or(map[string]string{"hold": "Hold", "capture": "Capture", "refund": "Refund", "cancel": "Cancellation"}[e.Kind], "Payment")
}

func providerOf(e journal.Entry) string {
	name := cmp.Or(map[string]string{"stripe": "Stripe", "toss": "Toss", "portone": "PortOne", "paypal": "PayPal"}[e.Provider], e.Provider)
	if name != "" && e.Via != "" {
		return name + " (" + e.Via + ")"
	}
	return name + e.Via
}

// amountOf writes an amount as people do: 12.50 USD, 50,000 KRW.
func amountOf(e journal.Entry) string {
	switch {
	case e.State == journal.Cancelled:
		return ""
	case e.Amount == 0:
		return e.Terms
	case e.Currency == "":
		return grouped(e.Amount) + " minor units" // a refund of a payment that the journal never saw
	}
	whole, fraction := split(e.Amount, e.Currency)
	return grouped(whole) + fraction + " " + e.Currency
}

// split turns minor units into whole units and a fraction such as ".50", which is empty for won or yen.
func split(minor int64, currency string) (whole int64, fraction string) {
	places := provider.Decimals(currency)
	if places == 0 {
		return minor, ""
	}
	unit, _ := provider.Rescale(1, 0, places)
	return minor / unit, fmt.Sprintf(".%0*d", places, minor%unit)
}

// grouped puts commas into a number that is not negative.
func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func span(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprint(int(d.Seconds()), " s")
	case d < 2*time.Hour:
		return fmt.Sprint(int(d.Minutes()), " min")
	case d < 2*day:
		return fmt.Sprint(int(d.Hours()), " hours")
	}
	return fmt.Sprint(int(d/day), " days")
}

func ago(t time.Time) string {
	if time.Since(t) < time.Second {
		return "just now"
	}
	return span(time.Since(t)) + " ago"
}

// due allows a minute, in which Run or Recover should have come by.
func due(t time.Time) string {
	switch ahead := time.Until(t); {
	case ahead >= time.Second:
		return "Due in " + span(ahead)
	case ahead < -time.Minute:
		return "Overdue by " + span(-ahead)
	}
	return "Due now"
}
