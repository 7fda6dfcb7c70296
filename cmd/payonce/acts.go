package main

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/payonce/payonce/mockserver"
)

const maxKeyChanges = 1000

// handleActs adds the routes by which a test plays the buyer, the bank and the
// provider's dashboard.
func (c *control) handleActs(mux *http.ServeMux) {
	type object struct {
		ID string `json:"id"`
	}
	type payment struct {
		object
		PaymentMethod string `json:"paymentMethod"`
	}
	const example = `{"id":"pi_1"}`
	for path, do := range map[string]func(string) error{
		"buyer/fails": c.mock.BuyerFails, "bank/settles": c.mock.BankSettles, "bank/fails": c.mock.BankFails,
	} {
		mux.Handle("POST /_mock/"+path, act(c, example, func(o object) error { return do(o.ID) }))
	}
	mux.Handle("POST /_mock/buyer/pays", act(c, example, func(p payment) error { return c.mock.BuyerPays(p.ID, p.PaymentMethod) }))
	mux.Handle("POST /_mock/buyer/approves", endpoint(func(r *http.Request) (approved object, err error) {
		purchase, err := decode[mockserver.Purchase](r, `{"apiKey":"sk_test","reference":"order-1","amount":50000,"currency":"KRW"}`)
		if err == nil {
			approved.ID, err = c.mock.BuyerApproves(purchase)
		}
		return approved, err
	}))
	mux.Handle("GET /_mock/pending", endpoint(func(r *http.Request) (map[string][]mockserver.Pending, error) {
		reference := func(p mockserver.Pending) string { return p.Reference }
		return map[string][]mockserver.Pending{"pending": filter(r, c.mock.Pending(), reference)}, nil
	}))
	mux.Handle("POST /_mock/webhooks", act(c, `{"url":"http://127.0.0.1:8080/hook","secret":"whsec_test"}`, c.mock.SendWebhooks))

	type key struct {
		APIKey string `json:"apiKey"`
	}
	type rotation struct {
		key
		NewKey string `json:"newKey"`
	}
	mux.Handle("POST /_mock/keys/revoke", act(c, `{"apiKey":"sk_old"}`, func(k key) error {
		return c.changeKey(k.APIKey != "", func() { c.mock.RevokeKey(k.APIKey) })
	}))
	mux.Handle("POST /_mock/keys/rotate", act(c, `{"apiKey":"sk_old","newKey":"sk_new"}`, func(r rotation) error {
		return c.changeKey(r.APIKey != "" && r.NewKey != "", func() { c.mock.RotateKey(r.APIKey, r.NewKey) })
	}))
}

// act gives do the request's body, and answers with the totals.
func act[Body any](c *control, example string, do func(Body) error) http.HandlerFunc {
	return endpoint(func(r *http.Request) (mockserver.Stats, error) {
		body, err := decode[Body](r, example)
		if err == nil {
			err = do(body)
		}
		return c.mock.Stats(), err
	})
}

func (c *control) changeKey(named bool, change func()) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	switch {
	case !named:
		return errors.New(`want "apiKey", and to rotate it "newKey"`)
	case c.keyChanges == maxKeyChanges:
		return fmt.Errorf("at most %d keys can be rotated or revoked between two resets", maxKeyChanges)
	}
	c.keyChanges++
	change()
	return nil
}
