package provider_test

import (
	"testing"

	"github.com/payonce/payonce/internal/provider"
)

func TestParseDecimal(t *testing.T) {
	for _, c := range []struct {
		text, currency string
		want           int64 // -1 if it must be refused
	}{
		{"19.99", "USD", 1999}, {"19.9", "USD", 1990}, {"019", "USD", 1900}, {"0.29", "USD", 29}, {"1.234", "KWD", 1234},
		{"15000.00", "KRW", 15000}, {"1.0E7", "KRW", 10_000_000}, {"90071992547409.91", "USD", 1<<53 - 1},
		{"19.999", "USD", -1}, {"1.5", "JPY", -1}, {"-1", "USD", -1}, {"", "USD", -1}, {"1/2", "USD", -1},
		{"0x10", "USD", -1}, {"1e99", "USD", -1}, {"1e999999999", "USD", -1},
	} {
		if got, exact := provider.ParseDecimal(c.text, c.currency); exact != (c.want >= 0) || exact && got != c.want {
			t.Errorf("%q %s is %d (exact: %v), want %d", c.text, c.currency, got, exact, c.want)
		}
	}
}
