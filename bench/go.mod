module github.com/payonce/payonce/bench

go 1.26.0

require (
	github.com/aws/aws-sdk-go-v2 v1.51.2
	github.com/go-resty/resty/v2 v2.17.2
	github.com/google/uuid v1.6.0
	github.com/hashicorp/go-retryablehttp v0.7.8
	github.com/plutov/paypal/v4 v4.8.0
	github.com/payonce/payonce v0.0.0
	github.com/stripe/stripe-go/v85 v85.0.0
	golang.org/x/sync v0.24.0
	golang.org/x/time v0.12.0
)

require (
	github.com/aws/smithy-go v1.32.0 // indirect
	github.com/cenkalti/backoff/v4 v4.3.0 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/standard-webhooks/standard-webhooks/libraries v1.3.0 // indirect
	github.com/stretchr/testify v1.9.0 // indirect
	golang.org/x/net v0.43.0 // indirect
)

replace github.com/payonce/payonce => ../
