module github.com/payonce/payonce/bench

go 1.26.0

require github.com/payonce/payonce v0.0.0

require (
	github.com/go-resty/resty/v2 v2.17.2 // indirect
	github.com/plutov/paypal/v4 v4.8.0 // indirect
	github.com/stripe/stripe-go/v85 v85.0.0 // indirect
	golang.org/x/net v0.43.0 // indirect
)

replace github.com/payonce/payonce => ../
