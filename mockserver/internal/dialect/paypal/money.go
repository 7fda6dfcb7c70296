package paypal

import (
	"slices"
	"strings"

	"github.com/payonce/payonce/mockserver/internal/dialect"
	"github.com/payonce/payonce/mockserver/internal/dialect/wire"
)

var currencies = strings.Fields("AUD BRL CAD CHF CNY CZK DKK EUR GBP HKD HUF ILS JPY MXN MYR NOK NZD PHP PLN SEK SGD THB TWD USD")

type money struct {
	Currency string `json:"currency_code"`
	Value    string `json:"value"`
}

// precision returns the decimals that PayPal takes for a currency, and how many
// ISO 4217 minor units the last of them is worth.
func precision(currency string) (places int, minorUnits int64) {
	switch currency {
	case "JPY":
		return 0, 1
	case "HUF", "TWD":
		return 0, 100
	}
	return 2, 1
}

func moneyOf(m dialect.Movement) money {
	places, minorUnits := precision(m.Currency)
	return money{m.Currency, wire.FormatDecimal(m.Amount/minorUnits, places)}
}

// minorUnits returns the amount as the ledger counts it.
func (m money) minorUnits() (int64, *issue) {
	places, minorUnits := precision(m.Currency)
	amount, ok := wire.ParseDecimal(m.Value, places)
	switch {
	case !slices.Contains(currencies, m.Currency):
		return 0, &issue{"INVALID_CURRENCY_CODE", "the currency must be one of " + strings.Join(currencies, ", ")}
	case strings.HasPrefix(m.Value, "-") || ok && amount == 0:
		return 0, &issue{"CANNOT_BE_ZERO_OR_NEGATIVE", "the amount must be more than zero"}
	case !ok && places == 0:
		return 0, &issue{"DECIMALS_NOT_SUPPORTED", "an amount of " + m.Currency + " must be a whole number"}
	case !ok:
		return 0, &issue{"DECIMAL_PRECISION", "the amount must be a number with at most two decimals"}
	}
	return amount * minorUnits, nil
}

// amountOr returns a request's optional amount, or else rest. One that is not in
// currency breaks the rule named mismatch.
func amountOr(m *money, rest int64, currency, mismatch string) (int64, *issue) {
	switch {
	case m == nil:
		return rest, nil
	case m.Currency != currency:
		return 0, &issue{mismatch, "the currency must be " + currency}
	}
	return m.minorUnits()
}
