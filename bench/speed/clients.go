package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/go-resty/resty/v2"
	"github.com/google/uuid"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
)

const (
	apiKey = "sk_test_speed"
	amount = 50_000
)

// payFunc takes one payment, and returns nil if its client says that it was paid.
type payFunc func(ctx context.Context, reference string, metadata map[string]string) error

// A client is one way for a merchant to pay.
type client struct {
	name   string
	stripe bool // speaks Stripe's dialect
	open   func(url string) (payFunc, error)
}

var (
	payonceClient = client{name: "payonce", open: openPayonce}
	stripeGo      = client{name: "stripe-go", stripe: true, open: func(url string) (payFunc, error) { return openStripe(url, nil), nil }}
	stripeOnOurs  = client{name: "stripe-go on payonce", stripe: true, open: openStripeOnTransport}
	retryable     = client{name: "retryablehttp", open: openRetryable}
	restyTuned    = client{name: "resty", open: openResty}
	floor         = client{name: "net/http", open: openFloor}
)

func openPayonce(url string) (payFunc, error) {
	c, err := payonce.New(payonce.Config{BaseURL: url, APIKey: apiKey})
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		_, err := c.CreatePayment(ctx, payonce.PaymentParams{
			Amount: amount, Currency: "KRW", PaymentMethod: "pm_card", Reference: reference, Metadata: metadata,
		})
		return err
	}, err
}

// openStripe uses stripe-go's own HTTP client if hc is nil.
func openStripe(url string, hc *http.Client) payFunc {
	config := &stripe.BackendConfig{URL: &url, HTTPClient: hc, LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull}}
	if hc != nil {
		config.MaxNetworkRetries = new(int64(0))
	}
	sc := stripe.NewClient(apiKey, stripe.WithBackends(stripe.NewBackendsWithConfig(config)))
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		params := &stripe.PaymentIntentCreateParams{
			Amount: new(int64(amount)), Currency: new("krw"), PaymentMethod: new("pm_card"), Confirm: new(true),
			Metadata: map[string]string{"reference": reference},
		}
		maps.Copy(params.Metadata, metadata)
		intent, err := sc.V1PaymentIntents.Create(ctx, params)
		if err != nil {
			return err
		}
		return wantSucceeded(string(intent.Status))
	}
}

func openStripeOnTransport(url string) (payFunc, error) {
	rt, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe})
	pay := openStripe(url, &http.Client{Transport: rt})
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		ctx, op := payonce.Track(ctx, payonce.Intent{})
		return errors.Join(pay(ctx, reference, metadata), op.Err())
	}, err
}

type paymentRequest struct {
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentMethod string            `json:"paymentMethod"`
	Reference     string            `json:"reference"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

type paymentReply struct {
	PaymentID, Status, Currency, Reference string
	Amount                                 int64
	Metadata                               map[string]string
}

func newPaymentRequest(reference string, metadata map[string]string) paymentRequest {
	return paymentRequest{amount, "KRW", "pm_card", reference, metadata}
}

func setHeaders(h http.Header, key string) {
	h.Set("Authorization", "Bearer "+apiKey)
	h.Set("Content-Type", "application/json")
	h.Set("Idempotency-Key", key)
}

func wantSucceeded(status string) error {
	if status != "succeeded" {
		return fmt.Errorf("the status is %q", status)
	}
	return nil
}

func openRetryable(url string) (payFunc, error) {
	c := retryablehttp.NewClient()
	c.Logger = nil
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		body, err := json.Marshal(newPaymentRequest(reference, metadata))
		if err != nil {
			return err
		}
		req, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, url+"/payments", body)
		if err != nil {
			return err
		}
		setHeaders(req.Header, uuid.NewString())
		resp, err := c.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		var reply paymentReply
		return errors.Join(json.NewDecoder(resp.Body).Decode(&reply), wantSucceeded(reply.Status))
	}, nil
}

// quiet is a resty.Logger that logs nothing.
type quiet struct{}

func (quiet) Errorf(string, ...any) {}
func (quiet) Warnf(string, ...any)  {}
func (quiet) Debugf(string, ...any) {}

func openResty(url string) (payFunc, error) {
	c := resty.New().SetLogger(quiet{}).SetRetryCount(10).SetTimeout(10 * time.Second).
		AddRetryCondition(func(r *resty.Response, err error) bool {
			return err != nil || r.StatusCode() == http.StatusConflict || r.StatusCode() == http.StatusTooManyRequests || r.StatusCode() >= 500
		})
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		var reply paymentReply
		req := c.R().SetContext(ctx).SetBody(newPaymentRequest(reference, metadata)).SetResult(&reply)
		setHeaders(req.Header, uuid.NewString())
		_, err := req.Post(url + "/payments")
		return errors.Join(err, wantSucceeded(reply.Status))
	}, nil
}

// openFloor is the least that a payment can cost: one pooled round trip, with
// no retry, no random key, and no JSON encoded or decoded.
func openFloor(url string) (payFunc, error) {
	c := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, ForceAttemptHTTP2: true}}
	var encode sync.Once
	var tail []byte // all payments of a run have the same metadata
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		encode.Do(func() {
			tail, _ = json.Marshal(newPaymentRequest("", metadata))
			tail = bytes.Replace(tail[1:], []byte(`,"reference":""`), nil, 1)
		})
		body := fmt.Appendf(nil, `{"reference":%q,%s`, reference, tail)
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/payments", bytes.NewReader(body))
		if err != nil {
			return err
		}
		setHeaders(req.Header, reference)
		resp, err := c.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode == http.StatusOK {
			return err
		}
		return errors.New(resp.Status)
	}, nil
}
