// Package providers holds the recipes of docs/transport.md. Its tests run them,
// on loopback, against servers that give each provider's documented replies.
package providers

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/plutov/paypal/v4"
	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
)

// Order is what the merchant wants to be paid for.
type Order struct {
	ID     string
	Amount int64
	Method string // a card, a billing key or a payment key
}

// NewHTTPClient returns a client for one provider, to be shared by all calls.
func NewHTTPClient(p payonce.Provider) (*http.Client, error) {
	rt, err := payonce.NewTransport(payonce.TransportConfig{Provider: p})
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: rt}, nil
}

// NewStripe returns stripe-go on hc.
func NewStripe(hc *http.Client, secretKey string, config stripe.BackendConfig) *stripe.Client {
	config.HTTPClient = hc
	return stripe.NewClient(secretKey, stripe.WithBackends(stripe.NewBackendsWithConfig(&config)))
}

// PayStripe charges a card.
func PayStripe(ctx context.Context, sc *stripe.Client, intent payonce.Intent, o Order) (*stripe.PaymentIntent, error) {
	ctx, op := payonce.Track(ctx, intent)
	pi, err := sc.V1PaymentIntents.Create(ctx, stripeParams(o))
	return pi, op.Wrap(err)
}

func stripeParams(o Order) *stripe.PaymentIntentCreateParams {
	return &stripe.PaymentIntentCreateParams{
		Amount: new(o.Amount), Currency: new("krw"), PaymentMethod: new(o.Method), Confirm: new(true),
		PaymentMethodTypes: []*string{new("card")}, Metadata: map[string]string{"order_id": o.ID},
	}
}

// NewPayPal returns plutov/paypal on hc.
func NewPayPal(hc *http.Client, clientID, secret, apiBase string) (*paypal.Client, error) {
	pc, err := paypal.NewClient(clientID, secret, apiBase)
	if err != nil {
		return nil, err
	}
	pc.SetHTTPClient(hc)
	pc.SetReturnRepresentation() // without it, a reply does not show whether the capture succeeded
	return pc, nil
}

// PayPayPal captures an order that the buyer has approved.
func PayPayPal(ctx context.Context, pc *paypal.Client, intent payonce.Intent, orderID string) (*paypal.CaptureOrderResponse, error) {
	ctx, op := payonce.Track(ctx, intent)
	captured, err := pc.CaptureOrder(ctx, orderID, paypal.CaptureOrderRequest{})
	return captured, op.Wrap(err)
}

// API is a JSON API that is called with plain net/http.
type API struct {
	Client                 *http.Client
	BaseURL, Authorization string
}

// post returns the provider's reply, if any, and an error unless money moved.
func (api API) post(ctx context.Context, intent payonce.Intent, path string, params map[string]any) ([]byte, error) {
	body, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	ctx, op := payonce.Track(ctx, intent)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, api.BaseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", api.Authorization)
	req.Header.Set("Content-Type", "application/json")
	resp, err := api.Client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	return reply, op.Wrap(err)
}

// PayToss confirms a payment. Authorization is "Basic " and the Base64 of the secret key and a colon.
func PayToss(ctx context.Context, api API, intent payonce.Intent, o Order) ([]byte, error) {
	return api.post(ctx, intent, "/v1/payments/confirm",
		map[string]any{"paymentKey": o.Method, "orderId": o.ID, "amount": o.Amount})
}

// PayPortOne charges a billing key. Authorization is "PortOne " and the API secret.
func PayPortOne(ctx context.Context, api API, intent payonce.Intent, o Order) ([]byte, error) {
	return api.post(ctx, intent, "/payments/"+url.PathEscape(o.ID)+"/billing-key",
		map[string]any{"billingKey": o.Method, "orderName": o.ID, "amount": map[string]int64{"total": o.Amount}, "currency": "KRW"})
}

// PayIETF charges a card on a server that follows the draft.
func PayIETF(ctx context.Context, api API, intent payonce.Intent, o Order) ([]byte, error) {
	return api.post(ctx, intent, "/charges", map[string]any{"card": o.Method, "order": o.ID, "amount": o.Amount})
}
