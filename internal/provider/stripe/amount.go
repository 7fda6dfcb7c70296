package stripe

import (
	"fmt"

	"github.com/payonce/payonce/internal/provider"
)

// maxAmount is the most that Stripe takes for any payment method. Most take only eight digits, and say so.
const maxAmount = 999_999_999_999

// decimals returns the decimal places of Stripe's amounts, which in three currencies are not those of ISO 4217.
func decimals(currency string) int {
	switch currency {
	case "ISK", "UGX":
		return 2
	case "MGA":
		return 0
	}
	return provider.Decimals(currency)
}

func toStripe(amount int64, currency string) (int64, error) {
	converted, exact := provider.Rescale(amount, provider.Decimals(currency), decimals(currency))
	switch {
	case !exact:
		return 0, fmt.Errorf("Amount must be a multiple of 100, since Stripe takes only whole %s, not %d minor units", currency, amount)
	case converted > maxAmount:
		return 0, fmt.Errorf("Amount is more than Stripe takes: %d minor units of %s", amount, currency)
	}
	return converted, nil
}

// fromStripe returns 0, which matches no request, for an amount that ISO 4217 cannot express.
func fromStripe(amount int64, currency string) int64 {
	converted, _ := provider.Rescale(amount, decimals(currency), provider.Decimals(currency))
	return converted
}
