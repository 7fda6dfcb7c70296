package payonce_test

import (
	"context"
	"fmt"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/mockserver"
)

// exampleClient returns a client that reaches a mock of the provider, in place of its live API.
func exampleClient(dialect mockserver.Option, config payonce.Config) (*payonce.Client, *mockserver.Server) {
	srv := mockserver.New(mockserver.InMemory(), dialect)
	config.BaseURL, config.HTTPClient = srv.URL, srv.Client()
	client, err := payonce.New(config)
	if err != nil {
		panic(err)
	}
	return client, srv
}

// buyerApproves plays the buyer in the provider's own checkout.
func buyerApproves(srv *mockserver.Server, purchase mockserver.Purchase) (id string) {
	id, err := srv.BuyerApproves(purchase)
	if err != nil {
		panic(err)
	}
	return id
}

func Example_toss() {
	ctx, secretKey := context.Background(), "test_sk_shop"
	config := payonce.Config{Provider: payonce.Toss, APIKey: secretKey}
	client, srv := exampleClient(mockserver.TossDialect(), config)
	defer srv.Close()
	paymentKey := buyerApproves(srv, mockserver.Purchase{
		APIKey: secretKey, Reference: "order-1042", Amount: 15_000, Currency: "KRW", PaymentMethod: "virtual",
	})

	_, err := client.CreatePayment(ctx, payonce.PaymentParams{
		Amount: 15_000, Currency: "KRW", PaymentMethod: paymentKey, Reference: "order-1042",
	})
	if deposit := payonce.ActionOf(err); deposit != nil {
		fmt.Println("pay to", deposit.Bank, deposit.Account) // by deposit.Due
	}
	// Output: pay to 88 X000000000001
}

func Example_portOne() {
	ctx, apiSecret, billingKey := context.Background(), "secret_shop", "billing-key-1"
	config := payonce.Config{Provider: payonce.PortOne, APIKey: apiSecret}
	client, srv := exampleClient(mockserver.PortOneDialect(), config)
	defer srv.Close()

	payment, err := client.CreatePayment(ctx, payonce.PaymentParams{
		Amount: 9_900, Currency: "KRW", PaymentMethod: billingKey, Reference: "order-1042", Description: "월간 이용권",
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(payment.Status, payment.Amount, payment.Currency)
	// Output: succeeded 9900 KRW
}

func Example_payPal() {
	ctx, clientID, secret := context.Background(), "shop", "secret"
	config := payonce.Config{Provider: payonce.PayPal, APIKey: clientID + ":" + secret}
	client, srv := exampleClient(mockserver.PayPalDialect(), config)
	defer srv.Close()
	orderID := buyerApproves(srv, mockserver.Purchase{APIKey: config.APIKey, Reference: "order-1042", Amount: 7200, Currency: "USD"})

	payment, err := client.CreatePayment(ctx, payonce.PaymentParams{
		Amount: 7200, Currency: "USD", PaymentMethod: orderID, Reference: "order-1042",
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(payment.Status, payment.Amount, payment.Currency)
	// Output: succeeded 7200 USD
}
