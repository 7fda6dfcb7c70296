package provider

import (
	"math/big"
	"regexp"
	"strings"
)

// Decimals returns how many decimal places ISO 4217 gives a currency, in upper case.
func Decimals(currency string) int {
	has := func(codes string) bool { return len(currency) == 3 && strings.Contains(codes, currency) }
	switch {
	case has("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"):
		return 0
	case has("BHD IQD JOD KWD LYD OMR TND"):
		return 3
	case has("CLF UYW"):
		return 4
	}
	return 2
}

// Rescale converts an amount from one number of decimal places to another, and
// reports whether that is exact. The amount has at most 53 bits, and the places differ by at most 3.
func Rescale(amount int64, from, to int) (_ int64, exact bool) {
	for ; from < to; from++ {
		amount *= 10
	}
	for ; from > to; from-- {
		if amount%10 != 0 {
			return 0, false
		}
		amount /= 10
	}
	return amount, true
}

var decimal = regexp.MustCompile(`^\d{1,20}(\.\d{1,20})?([eE]\+?\d{1,2})?$`)

// ParseDecimal converts an amount in major units to the currency's minor units, and reports whether that is exact.
func ParseDecimal(text, currency string) (_ int64, exact bool) {
	if !decimal.MatchString(text) {
		return 0, false
	}
	amount, _ := new(big.Rat).SetString(text)
	scale, _ := Rescale(1, 0, Decimals(currency))
	if amount.Mul(amount, big.NewRat(scale, 1)); !amount.IsInt() || !amount.Num().IsInt64() {
		return 0, false
	}
	return amount.Num().Int64(), true
}

// FormatDecimal writes an amount whose last places digits are its fraction.
func FormatDecimal(amount int64, places int) string {
	scale, _ := Rescale(1, 0, places)
	return big.NewRat(amount, scale).FloatString(places)
}
