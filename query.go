package payonce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// endpoint is /payments or /refunds.
type endpoint struct {
	url     *url.URL
	refunds bool
	writes  gate
}

// order is the body of a request for a payment or a refund.
type order struct {
	PaymentID     string            `json:"paymentId,omitempty"`
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency,omitempty"`
	PaymentMethod string            `json:"paymentMethod,omitempty"`
	Reference     string            `json:"reference,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

// query is one call of a Client, and the dialect of the wire contract. It has
// an order if it writes, an id if it reads by id, and otherwise only an intent.
type query struct {
	client   *Client
	endpoint *endpoint
	intent   Intent
	order    *order
	id       string
}

// create is the one path on which a Client moves money.
func (c *Client) create(ctx context.Context, e *endpoint, supplied Intent, o *order) (*record, error) {
	q := &query{client: c, endpoint: e, intent: supplied, order: o}
	if supplied.IsZero() {
		q.intent = NewIntent()
	} else if err := checkKey(supplied.key); err != nil {
		return nil, unsent(supplied, fmt.Errorf("Intent: %w", err))
	}
	body, err := json.Marshal(o)
	if err != nil {
		return nil, unsent(supplied, err)
	}
	req := c.newRequest(http.MethodPost, e.url)
	req.Header["Content-Type"] = []string{"application/json"}
	req.Header["Idempotency-Key"] = []string{q.intent.key}
	return q.run(&call{ctx: ctx, gate: &e.writes, body: body, lookups: q, doubt: !supplied.IsZero()}, req)
}

// follow looks an intent up with GET, or resolves it with POST.
func (c *Client) follow(ctx context.Context, e *endpoint, intent Intent, method string) (*record, error) {
	if intent.IsZero() {
		return nil, &Error{Err: errors.New("the intent is zero: pass the one that was sent, such as IntentOf(err)")}
	}
	q := &query{client: c, endpoint: e, intent: intent}
	req := q.lookupRequest()
	if method == http.MethodPost {
		req.Method, req.URL = method, under(req.URL, "resolve")
	}
	return q.ask(ctx, req)
}

// ask makes a call that cannot move money, and so cannot prove that none moved by failing.
func (q *query) ask(ctx context.Context, req *http.Request) (*record, error) {
	return q.run(&call{ctx: ctx, gate: &q.client.reads, doubt: true}, req)
}

func (q *query) run(c *call, req *http.Request) (*record, error) {
	c.engine, c.dialect, c.intent = &q.client.engine, q, q.intent
	if err := c.run(req); err != nil {
		c.warn(err)
		return nil, err
	}
	return c.last.record, nil
}

func (q *query) lookupRequest() *http.Request {
	return q.client.newRequest(http.MethodGet, under(q.endpoint.url, "keys", q.intent.key))
}

func (q *query) secrets() []string {
	if q.order == nil {
		return []string{q.client.apiKey()}
	}
	return []string{q.client.apiKey(), q.order.PaymentMethod}
}

func (c *Client) newRequest(method string, u *url.URL) *http.Request {
	own := *u // a RoundTripper that rewrites it must not affect other calls
	return &http.Request{Method: method, URL: &own, Header: http.Header{
		"Authorization": {"Bearer " + c.apiKey()},
		"Accept":        {"application/json"},
		"User-Agent":    {"payonce-go"},
	}}
}
