package contract

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

type rule struct {
	name, cost string
	// payments is the most that the probe makes on a server that keeps the rule.
	payments int
	// foundation is set if no later rule can be judged unless this one passes.
	foundation bool
	// missing names what an optional rule needs and the Config lacks.
	missing func(Config) string
	// probe returns the evidence of a pass, or else an error; see finding.
	probe func(*checker, context.Context) (string, error)
}

var rules = []rule{
	{
		name: "new payments", probe: (*checker).newPayments, payments: 2, foundation: true,
		cost: "An order is shipped against a payment that was made for something else.",
	},
	{
		name: "replay", probe: (*checker).replay,
		cost: "After a lost reply, the retry charges again or never learns of the payment.",
	},
	{
		name: "simultaneous duplicates", probe: (*checker).simultaneous, payments: bursts,
		cost: "Without an atomic claim on the key, a double click or an early retry charges twice.",
	},
	{
		name: "changed payload", probe: (*checker).changedPayload, payments: 1,
		cost: "A key reused by mistake charges again, or gets the old payment as if the new amount were paid.",
	},
	{
		name: "reordered JSON", probe: (*checker).reorderedJSON, payments: 1,
		cost: "A retry encoded by another process or proxy charges again, or is refused although it was paid.",
	},
	{
		name: "missing key", probe: (*checker).missingKey,
		cost: "A client that forgets the header gets no error, and charges again on every retry.",
	},
	{
		name: "client hangs up", probe: (*checker).hangUp, payments: hangUps,
		cost: "A client's timeout leads to a second charge, or to a payment whose outcome nobody can learn.",
	},
	{
		name: "separate users", probe: (*checker).separateUsers, payments: 2,
		missing: func(cfg Config) string { return ifEmpty(cfg.OtherAPIKey, "the API key of a second account") },
		cost:    "One user is shown another user's payment, or can block it, by sending the same key.",
	},
	{
		name: "stored failure", probe: (*checker).storedFailure,
		missing: func(cfg Config) string { return ifEmpty(cfg.FailingPaymentMethod, "a payment method that fails") },
		cost:    "A handler that fails after the charge runs again on the retry, and charges twice.",
	},
	{
		name: "slow charge", probe: (*checker).slowCharge, payments: 1,
		missing: func(cfg Config) string { return ifEmpty(cfg.SlowPaymentMethod, "a payment method that is slow") },
		cost:    "With a lock that is absent or never renewed, a slow charge is repeated, and the late worker may overwrite the stored result.",
	},
	{
		name: "lookup", probe: (*checker).lookup,
		cost: "A client cannot learn an outcome without sending the payment again, which is unsafe once the key may have expired.",
	},
	{
		name: "resolve", probe: (*checker).resolve,
		cost: "A client can never be sure that an unanswered payment will not be made after all.",
	},
}

func ifEmpty(value, what string) string {
	if value == "" {
		return what
	}
	return ""
}

// sameAs judges the answer to a repeat, described by what, of a finished payment.
func (r reply) sameAs(first reply, what string) error {
	switch {
	case r.paid() && r.ID != first.ID:
		return failed("charged twice: the key made %v, and %s got %v", first, what, r)
	case r.paid() && (r.Amount != first.Amount || r.Currency != first.Currency || !bytes.Equal(r.CreatedAt, first.CreatedAt)):
		return failed("the key made %v, and %s got that id with another amount, currency or time: %s", first, what, r.text)
	case r.paid():
		return nil
	case r.running():
		return failed("the key made %v, but %s kept getting %v", first, what, r)
	case r.refused() || r.status/100 == 2:
		return failed("the key made %v, but %s got %v", first, what, r)
	}
	return fmt.Errorf("the key made %v, but %s got %v", first, what, r)
}

// replays repeats r and expects the payment first.
func (c *checker) replays(ctx context.Context, r request, first reply, what string) error {
	got, err := c.repeat(ctx, r)
	if err != nil {
		return err
	}
	return got.sameAs(first, what)
}

// newPayments shows that ids tell payments apart, which every other rule relies on.
func (c *checker) newPayments(ctx context.Context) (string, error) {
	c.first = c.newPayment()
	var made [2]reply
	for i, r := range []request{c.first, c.newPayment()} {
		got, err := c.pay(ctx, r)
		if err != nil {
			return "", err
		}
		if got.Amount != r.amount || !strings.EqualFold(got.Currency, c.cfg.Currency) {
			return "", failed("a payment of %d %s was answered with %s", r.amount, c.cfg.Currency, got.text)
		}
		made[i] = got
	}
	if made[0].ID == made[1].ID {
		return "", failed("two keys with equal fields both got %v", made[0])
	}
	c.firstReply = made[0]
	return fmt.Sprintf("two keys with equal fields made %v and %v", made[0], made[1]), nil
}

func (c *checker) replay(ctx context.Context) (string, error) {
	const repeats = 3 // More than one, to reach more than one replica.
	for range repeats {
		if err := c.replays(ctx, c.first, c.firstReply, "a repeat"); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%d repeats all got %v", repeats, c.firstReply), nil
}

func (c *checker) changedPayload(ctx context.Context) (string, error) {
	r := c.newPayment()
	first, err := c.pay(ctx, r)
	if err != nil {
		return "", err
	}
	changed := r.withOtherAmount()
	what := fmt.Sprintf("the same key with amount %d", changed.amount)
	got, err := c.repeat(ctx, changed)
	if err != nil {
		return "", err
	}
	// Some servers refuse a reused key with 409 rather than 422.
	if !got.refused() && !got.running() {
		if err := got.sameAs(first, what); err != nil {
			return "", err
		}
	}
	if err := c.replays(ctx, r, first, "a true repeat after a changed one"); err != nil {
		return "", err
	}
	c.refusesReuse = true
	if got.paid() {
		return "", notOffered("%s got the old %v instead of 422; the core allows that, so clients must compare the amount", what, got)
	}
	return fmt.Sprintf("%s got %v", what, got), nil
}

func (c *checker) reorderedJSON(ctx context.Context) (string, error) {
	const what = "the same JSON with other spacing and field order"
	r := c.newPayment()
	first, err := c.pay(ctx, r)
	if err != nil {
		return "", err
	}
	r.reordered = true
	return fmt.Sprintf("%s got the same %v", what, first), c.replays(ctx, r, first, what)
}

func (c *checker) missingKey(ctx context.Context) (string, error) {
	r := c.newPayment()
	r.key = ""
	// Only 429 is waited out: with no key, a resend after any 5xx could charge again.
	got, err := c.send(ctx, r)
	if err == nil && got.status == http.StatusTooManyRequests && got.retryAfter <= c.cfg.Timeout {
		if err = sleep(ctx, max(got.retryAfter, maxPause)); err == nil {
			got, err = c.send(ctx, r)
		}
	}
	if err != nil {
		return "", err
	}
	evidence := fmt.Sprintf("a request without Idempotency-Key got %v", got)
	switch {
	case got.status/100 == 2 || got.status == http.StatusPaymentRequired:
		return "", failed("%s", evidence)
	case got.refused():
		return evidence, nil
	}
	return "", fmt.Errorf("%s", evidence)
}

func (c *checker) separateUsers(ctx context.Context) (string, error) {
	mine := c.newPayment()
	first, err := c.pay(ctx, mine)
	if err != nil {
		return "", err
	}
	theirs := mine
	theirs.apiKey = c.cfg.OtherAPIKey
	// hides sends r with an API key that must not be shown the payment.
	hides := func(payment reply, apiKey string, r request, what string) (reply, error) {
		r.apiKey = apiKey
		got, err := c.repeat(ctx, r)
		if err == nil && got.status/100 == 2 && got.ID == payment.ID {
			err = failed("with %s, one user got the other's %v (or both API keys belong to one account)", what, payment)
		}
		return got, err
	}
	// The second user looks before paying: a payment of their own could cover up a leak.
	lookup, resolve := c.lookupOf(mine.key), c.resolveOf(mine.key)
	read := request{method: http.MethodGet, path: "/payments/" + url.PathEscape(first.ID)}
	_, lookupErr := hides(first, theirs.apiKey, lookup, "a lookup of the key")
	_, readErr := hides(first, theirs.apiKey, read, "a read of the id")
	got, err := hides(first, theirs.apiKey, theirs, "the same request and key")
	if err := worst(err, lookupErr, readErr); err != nil {
		return "", err
	}
	if !got.paid() {
		// A key of their own shows whether the second user can pay at all.
		theirs.key = c.newPayment().key
		if _, err := c.pay(ctx, theirs); err != nil {
			return "", fmt.Errorf("as the second user, %w", err)
		}
		if got.refused() || got.running() {
			return "", failed("the second user can pay, but under the first user's key got %v", got)
		}
		return "", fmt.Errorf("under the first user's key, the second user got %v", got)
	}
	_, lookupErr = hides(got, mine.apiKey, lookup, "a lookup of the key")
	_, mineErr := hides(got, mine.apiKey, resolve, "a resolve of the key")
	_, theirsErr := hides(first, theirs.apiKey, resolve, "a resolve of the key")
	return fmt.Sprintf("under one key, the first user got %v and the second %v", first, got),
		worst(lookupErr, mineErr, theirsErr, c.replays(ctx, mine, first, "the first user's repeat after the second user's request"))
}

// storedFailure cannot tell a replayed error from a fresh one by its text, so it
// also offers a good payment method under the key: a server that kept the key
// makes no payment.
func (c *checker) storedFailure(ctx context.Context) (string, error) {
	good := c.newPayment()
	bad := good
	bad.paymentMethod = c.cfg.FailingPaymentMethod
	first, err := c.ask(ctx, bad, c.cfg.Timeout)
	if err != nil {
		return "", err
	}
	declined := first.status == http.StatusPaymentRequired || (first.status/100 == 2 && first.State == "failed")
	if !declined && first.status != http.StatusInternalServerError {
		return "", fmt.Errorf("the failing payment method got %v, which is neither a decline nor a 500", first)
	}
	again, err := c.repeat(ctx, bad)
	if err == nil && again.status == first.status && again.ID == first.ID && again.replayed == "" {
		again, err = c.repeatAsPair(ctx, bad)
	}
	if err != nil {
		return "", err
	}
	switch {
	case again.running():
		return "", failed("the key failed with %v, but a repeat kept getting %v", first, again)
	case again.paid() || again.replayed == "false" || (again.status == first.status && (again.ID != first.ID || again.heldKey > 0)):
		return "", failed("the handler ran again: the key failed with %v, and a repeat got %v%s", first, again, again.origin())
	case again.status != first.status:
		return "", fmt.Errorf("the key failed with %v, but a repeat got %v", first, again)
	case !c.refusesReuse:
		return "", errNeedsReuse
	}
	other, err := c.repeat(ctx, good)
	if err != nil {
		return "", err
	}
	switch {
	case other.paid():
		return "", failed("the failure freed the key: it failed with %v, and then made %v", first, other)
	case other.status != first.status && !other.refused() && !other.running():
		return "", fmt.Errorf("the key failed with %v, and with a good payment method got %v", first, other)
	}
	return fmt.Sprintf("the key failed with %v, made no payment with a good payment method, and gave a repeat the same status%s",
		first, again.origin()), nil
}
