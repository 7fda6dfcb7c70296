package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const gatewayTimeout = 20 * time.Second

// gateway calls the card gateway, which moves money on every call: it has no
// idempotency of its own. The command in ./gateway is a stand-in for it.
type gateway struct {
	url       *url.URL
	transport *http.Transport
}

func newGateway(rawURL string) (*gateway, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("-gateway is %q; it must be an http or https URL", rawURL)
	}
	return &gateway{url: u, transport: &http.Transport{MaxIdleConnsPerHost: 100, IdleConnTimeout: time.Minute}}, nil
}

// A transfer is a charge or a refund, named by its scoped key.
type transfer struct {
	Reference     string `json:"reference"`
	Amount        int64  `json:"amount,omitempty"`
	Currency      string `json:"currency,omitempty"`
	PaymentMethod string `json:"paymentMethod,omitempty"`
	RefundOf      string `json:"refundOf,omitempty"`
}

// send moves the money. It must be called at most once for a reference.
func (g *gateway) send(ctx context.Context, t transfer) (status, error) {
	return g.post(ctx, "transfers", t)
}

// resolve returns the result of a transfer. If the gateway has not seen it,
// the gateway blocks its reference, so a paused replica cannot charge later.
func (g *gateway) resolve(ctx context.Context, reference string) (status, error) {
	return g.post(ctx, "resolutions", transfer{Reference: reference})
}

func (g *gateway) post(ctx context.Context, path string, t transfer) (status, error) {
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	body, err := json.Marshal(t)
	if err != nil {
		return pending, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return pending, err
	}
	req.GetBody = nil // or net/http might resend it
	resp, err := g.transport.RoundTrip(req)
	if err != nil {
		return pending, err
	}
	defer resp.Body.Close()
	var reply struct{ Status status }
	if err := json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&reply); err != nil {
		return pending, fmt.Errorf("the gateway answered %s: %w", resp.Status, err)
	}
	switch reply.Status {
	case succeeded, cardDeclined, insufficientFunds, abandoned:
		return reply.Status, nil
	default:
		return pending, fmt.Errorf("the gateway answered %s with status %q", resp.Status, reply.Status)
	}
}
