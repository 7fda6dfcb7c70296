package contract

import (
	"context"
	"fmt"
	"net/http"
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

func (c *checker) lookup(ctx context.Context) (string, error) {
	if err := c.findsFirstPayment(ctx, c.lookupOf(c.first.key), "a lookup"); err != nil {
		return "", err
	}
	unused := c.newPayment().key
	return fmt.Sprintf("a used key gave its %v, and an unused key 404 key_unknown", c.firstReply),
		c.answersUnused(ctx, c.lookupOf(unused), unused, http.StatusNotFound, "key_unknown")
}

func (c *checker) resolve(ctx context.Context) (string, error) {
	if err := c.findsFirstPayment(ctx, c.resolveOf(c.first.key), "a resolve"); err != nil {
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
		return fmt.Sprintf("a used key gave its %v; an unused key was abandoned, and a late request with it got 410", c.firstReply), nil
	case got.refused() || got.running() || got.status/100 == 2:
		return "", failed("a key was reported abandoned, but a late request with it got %v instead of 410", got)
	}
	return "", fmt.Errorf("a late request with an abandoned key got %v", got)
}
