package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/plutov/paypal/v4"
	"github.com/stripe/stripe-go/v85"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

const paypalID, paypalSecret = "speed", "secret"

var dialects = map[string][]mockserver.Option{
	"stripe":  {mockserver.StripeDialect()},
	"toss":    {mockserver.TossDialect()},
	"portone": {mockserver.PortOneDialect()},
	"paypal":  {mockserver.PayPalDialect()},
}

var (
	typedStripe  = typed("Stripe", "stripe", payonce.Stripe, payonce.PaymentParams{Currency: "KRW", PaymentMethod: "pm_card"})
	typedToss    = typed("Toss", "toss", payonce.Toss, payonce.PaymentParams{Currency: "KRW", PaymentMethod: "pm_card", Customer: "buyer-1"})
	typedPortOne = typed("PortOne", "portone", payonce.PortOne, payonce.PaymentParams{Currency: "KRW", PaymentMethod: "pm_card"})
	typedPayPal  = typed("PayPal", "paypal", payonce.PayPal, payonce.PaymentParams{Currency: "USD"})
	plutov       = client{name: "plutov/paypal", dialect: "paypal", open: openPlutov}
)

var onProviders = []workload{
	withStored500s("storm", workload{server: serverSpec{FaultRate: 0.3, Faults: mockserver.Storm()}, payments: 500, perSecond: 50}),
	withStored500s("stall", workload{server: serverSpec{FaultRate: 0.03, Faults: mockserver.Mix{mockserver.StallAfter: 1}}, payments: 500, perSecond: 50}),
	withStored500s("outage", workload{server: serverSpec{Outage: 10 * time.Second}, payments: 500, perSecond: 50}),
	withStored500s("limit", workload{server: serverSpec{Limit: rateLimit}, payments: 500, workers: 64}),
}

var secondRequest = workload{
	name: "latency", about: "no faults and 100 ms of latency, 8 workers", server: serverSpec{Latency: 100 * time.Millisecond},
	clients: []client{typedStripe, stripeGo}, payments: 200, warmUp: 8, workers: 8, atOnce: 2,
}

// withStored500s runs w on every provider. One more write in fifty gets a 500
// that is stored for its key, half of them after the charge.
func withStored500s(name string, w workload) workload {
	const share = 0.02
	mix, total := mockserver.Mix{mockserver.ErrorBefore: share / 2, mockserver.ErrorAfter: share / 2}, 0.0
	for weight := range maps.Values(w.server.Faults) {
		total += weight
	}
	for fault, weight := range w.server.Faults {
		mix[fault] = w.server.FaultRate * weight / total
	}
	w.server.FaultRate, w.server.Faults = w.server.FaultRate+share, mix
	w.name, w.about = name+"+500", "the "+name+" on each provider, with stored 500s"
	w.clients = []client{typedStripe, stripeGo, typedPayPal, plutov, typedToss, typedPortOne}
	w.atOnce, w.someFail = 6, true
	return w
}

// typed returns payonce's own client for a provider.
func typed(name, dialect string, provider payonce.Provider, params payonce.PaymentParams) client {
	return client{name: name, ours: true, dialect: dialect, open: func(srv serverAddress) (payFunc, error) {
		key := apiKey
		if dialect == "paypal" {
			key = paypalID + ":" + paypalSecret
		}
		c, err := payonce.New(payonce.Config{Provider: provider, BaseURL: srv.URL, APIKey: key})
		return func(ctx context.Context, reference string, metadata map[string]string) error {
			p := params
			p.Amount, p.Reference, p.Metadata = amount, reference, metadata
			p.PaymentMethod = cmp.Or(p.PaymentMethod, srv.Orders[reference])
			_, err := c.CreatePayment(ctx, p)
			return err
		}, err
	}}
}

// approveOrders has buyers approve a PayPal order for each payment to come.
func approveOrders(mock *mockserver.Server, spec serverSpec) (map[string]string, error) {
	if spec.Dialect != "paypal" {
		return nil, nil
	}
	orders := map[string]string{}
	for i := range spec.Payments {
		id, err := mock.BuyerApproves(mockserver.Purchase{APIKey: paypalID + ":" + paypalSecret, Reference: orderReference(i), Amount: amount, Currency: "USD"})
		if err != nil {
			return nil, err
		}
		orders[orderReference(i)] = id
	}
	return orders, nil
}

// openPlutov captures under a request id. The library has no retries.
func openPlutov(srv serverAddress) (payFunc, error) {
	c, err := paypal.NewClient(paypalID, paypalSecret, srv.URL)
	return func(ctx context.Context, reference string, _ map[string]string) error {
		order, err := c.CaptureOrderWithPaypalRequestId(ctx, srv.Orders[reference], paypal.CaptureOrderRequest{}, uuid.NewString(), nil)
		if err == nil && order.Status != paypal.OrderStatusCompleted {
			return errors.New("the order is " + order.Status)
		}
		return err
	}, err
}

// provesUnpaid reports whether a client's error lets the merchant say that no
// money moved. A peer is given the benefit of the doubt for any 4xx but 409.
func provesUnpaid(err error) bool {
	if e, ok := errors.AsType[*payonce.Error](err); ok {
		return e.Outcome != payonce.Unknown
	}
	var status int
	if e, ok := errors.AsType[*stripe.Error](err); ok {
		status = e.HTTPStatusCode
	} else if e, ok := errors.AsType[*paypal.ErrorResponse](err); ok {
		status = e.Response.StatusCode
	} else if e, ok := errors.AsType[statusError](err); ok {
		status = int(e)
	}
	return status/100 == 4 && status != http.StatusConflict
}
