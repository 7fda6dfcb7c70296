package contract

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

func (c *checker) lookupOf(key string) request {
	return request{method: http.MethodGet, path: "/payments/keys/" + key, apiKey: c.cfg.APIKey}
}

func (c *checker) resolveOf(key string) request {
	return request{method: http.MethodPost, path: "/payments/keys/" + key + "/resolve", apiKey: c.cfg.APIKey}
}

// findsFirstPayment asks a key route about the first payment. As for a client,
// an answer counts only if it names the key.
func (c *checker) findsFirstPayment(ctx context.Context, r request, what string) error {
	got, err := c.repeat(ctx, r)
	switch {
	case err != nil:
		return err
	case got.Key == c.first.key && got.paid() && got.ID == c.firstReply.ID:
		return nil
	case got.Key == c.first.key && got.status/100 != 5:
		return failed("the key made %v, but %s got %v", c.firstReply, what, got)
	case got.Key == c.first.key || (got.status/100 == 5 && got.status != http.StatusNotImplemented):
		return fmt.Errorf("%s of a used key got %v", what, got)
	}
	return notOffered("%s of a used key got %v, which does not name the key", what, got)
}

// answersUnused asks a key route about a key that was never sent.
func (c *checker) answersUnused(ctx context.Context, r request, key string, status int, code string) error {
	got, err := c.repeat(ctx, r)
	switch {
	case err != nil:
		return err
	case got.status == status && got.Code == code && got.Key == key:
		return nil
	case got.refused() || got.running() || got.status/100 == 2:
		return failed("an unused key got %v instead of %d %s with the key named", got, status, code)
	}
	return fmt.Errorf("an unused key got %v", got)
}

// keyAnswers are what the key routes said of a key while its payment was being made.
type keyAnswers struct {
	payment           reply
	lookups, resolves []reply
}

// watchKey looks key up and resolves it until ctx ends, and keeps the answers
// that name it. A resolve that overtook the payment would rightly abandon it, so
// resolves wait until a lookup has shown it running, or for settleTime.
func (c *checker) watchKey(ctx context.Context, key string) (seen keyAnswers) {
	start, arrived := time.Now(), false
	for pause := firstPause; sleep(ctx, pause) == nil; pause = min(2*pause, maxPause) {
		got, err := c.send(ctx, c.lookupOf(key))
		if err == nil && got.Key == key {
			seen.lookups = append(seen.lookups, got)
		}
		if arrived = arrived || got.running() || time.Since(start) > settleTime; !arrived {
			continue
		}
		if got, err = c.send(ctx, c.resolveOf(key)); err == nil && got.Key == key {
			seen.resolves = append(seen.resolves, got)
		}
	}
	return seen
}

// whileRunning fails a key route that said the slow payment would not be made.
// Otherwise it returns the end of the evidence.
func (c *checker) whileRunning(answers []reply, what string) (string, error) {
	evidence := "no running payment was seen"
	for _, got := range answers {
		switch {
		case (got.refused() && got.Code != "key_unknown") || (got.status/100 == 2 && got.State == "failed"):
			return "", failed("%s during the slow charge got %v, and then the key made %v", what, got, c.midCharge.payment)
		case got.running():
			evidence = "a running payment gave 409"
		}
	}
	return evidence, nil
}

func (c *checker) lookup(ctx context.Context) (string, error) {
	if err := c.findsFirstPayment(ctx, c.lookupOf(c.first.key), "a lookup"); err != nil {
		return "", err
	}
	running, err := c.whileRunning(c.midCharge.lookups, "a lookup")
	if err != nil {
		return "", err
	}
	unused := c.newPayment().key
	return fmt.Sprintf("a used key gave its %v, and an unused key 404 key_unknown; %s", c.firstReply, running),
		c.answersUnused(ctx, c.lookupOf(unused), unused, http.StatusNotFound, "key_unknown")
}

func (c *checker) resolve(ctx context.Context) (string, error) {
	if err := c.findsFirstPayment(ctx, c.resolveOf(c.first.key), "a resolve"); err != nil {
		return "", err
	}
	running, err := c.whileRunning(c.midCharge.resolves, "a resolve")
	if err != nil {
		return "", err
	}
	late := c.newPayment()
	if err := c.answersUnused(ctx, c.resolveOf(late.key), late.key, http.StatusGone, "abandoned"); err != nil {
		return "", err
	}
	got, err := c.repeat(ctx, late)
	switch {
	case err != nil:
		return "", err
	case got.status == http.StatusGone:
		return fmt.Sprintf("a used key gave its %v; an unused key was abandoned, and a late request with it got 410; %s", c.firstReply, running), nil
	case got.refused() || got.running() || got.status/100 == 2:
		return "", failed("a key was reported abandoned, but a late request with it got %v instead of 410", got)
	}
	return "", fmt.Errorf("a late request with an abandoned key got %v", got)
}
