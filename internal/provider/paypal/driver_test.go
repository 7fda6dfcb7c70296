package paypal_test

import (
	"testing"

	"github.com/payonce/payonce/internal/provider/providertest"
)

func TestConformance(t *testing.T) { providertest.Run(t, providertest.PayPal) }
