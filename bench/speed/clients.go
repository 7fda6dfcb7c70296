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
	name    string
	ours    bool   // whether payonce answers for its outcomes
	dialect string // of its server; empty for our own contract
	open    func(serverAddress) (payFunc, error)
	// renewals, if set, prepares the context of the renewals that run beside the measured payments.
	renewals func(context.Context) context.Context
}

var (
	payonceClient = client{name: "payonce", ours: true, open: openPayonce}
	stripeGo      = client{name: "stripe-go", dialect: "stripe", open: func(srv serverAddress) (payFunc, error) { return openStripe(srv.URL, nil), nil }}
	stripeOnOurs  = client{name: "transport", ours: true, dialect: "stripe", open: openStripeOnTransport}
	retryable     = client{name: "retryablehttp", open: openRetryable}
	restyTuned    = client{name: "resty", open: openResty}
	awsAdaptive   = client{name: "AWS", open: openAWS}
	floor         = client{name: "net/http", open: openFloor}

	besideRenewals = client{name: "without Bulk", ours: true, open: openPayonce, renewals: func(ctx context.Context) context.Context { return ctx }}
	besideBulk     = client{name: "with Bulk", ours: true, open: openPayonce, renewals: payonce.Bulk}
)

func openPayonce(srv serverAddress) (payFunc, error) {
	c, err := payonce.New(payonce.Config{BaseURL: srv.URL, APIKey: apiKey})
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

func openStripeOnTransport(srv serverAddress) (payFunc, error) {
	rt, err := payonce.NewTransport(payonce.TransportConfig{Provider: payonce.Stripe})
	pay := openStripe(srv.URL, &http.Client{Transport: rt})
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		ctx, op := payonce.Track(ctx, payonce.Intent{})
		return op.Wrap(pay(ctx, reference, metadata))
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

func openRetryable(srv serverAddress) (payFunc, error) {
	c := retryablehttp.NewClient()
	c.Logger = nil
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		body, err := json.Marshal(newPaymentRequest(reference, metadata))
		if err != nil {
			return err
		}
		req, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, srv.URL+"/payments", body)
		if err != nil {
			return err
		}
		setHeaders(req.Header, uuid.NewString())
		resp, err := c.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return statusError(resp.StatusCode)
		}
		var reply paymentReply
		return errors.Join(json.NewDecoder(resp.Body).Decode(&reply), wantSucceeded(reply.Status))
	}, nil
}

// quiet is a resty.Logger that logs nothing.
type quiet struct{}

func (quiet) Errorf(string, ...any) {}
func (quiet) Warnf(string, ...any)  {}
func (quiet) Debugf(string, ...any) {}

func openResty(srv serverAddress) (payFunc, error) {
	c := resty.New().SetLogger(quiet{}).SetRetryCount(10).SetTimeout(10 * time.Second).
		AddRetryCondition(func(r *resty.Response, err error) bool {
			return err != nil || r.StatusCode() == http.StatusConflict || r.StatusCode() == http.StatusTooManyRequests || r.StatusCode() >= 500
		})
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		var reply paymentReply
		req := c.R().SetContext(ctx).SetBody(newPaymentRequest(reference, metadata)).SetResult(&reply)
		setHeaders(req.Header, uuid.NewString())
		resp, err := req.Post(srv.URL + "/payments")
		if err == nil && resp.IsError() {
			return statusError(resp.StatusCode())
		}
		return errors.Join(err, wantSucceeded(reply.Status))
	}, nil
}

// openFloor is the least that a payment can cost: one pooled round trip, with
// no retry, no random key, and no JSON encoded or decoded.
func openFloor(srv serverAddress) (payFunc, error) {
	c := &http.Client{Transport: newPool()}
	var encode sync.Once
	var tail []byte // all payments of a run have the same metadata
	return func(ctx context.Context, reference string, metadata map[string]string) error {
		encode.Do(func() {
			tail, _ = json.Marshal(newPaymentRequest("", metadata))
			tail = bytes.Replace(tail[1:], []byte(`,"reference":""`), nil, 1)
		})
		body := fmt.Appendf(nil, `{"reference":%q,%s`, reference, tail)
		return post(ctx, c, srv.URL, reference, body)
	}, nil
}

func newPool() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 1024, ForceAttemptHTTP2: true}
}

// statusError is a reply other than 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprint("HTTP ", int(e)) }

// post sends a payment once, and reads the reply without decoding it.
func post(ctx context.Context, c *http.Client, url, key string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/payments", bytes.NewReader(body))
	if err != nil {
		return err
	}
	setHeaders(req.Header, key)
	resp, err := c.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode == http.StatusOK {
		return err
	}
	return statusError(resp.StatusCode)
}
