package toss_test

import (
	"testing"

	"github.com/payonce/payonce/internal/provider/providertest"
)

func TestConformance(t *testing.T) {
	t.Run("confirm", func(t *testing.T) { providertest.Run(t, providertest.TossConfirm) })
	t.Run("billing", func(t *testing.T) { providertest.Run(t, providertest.TossBilling) })
}
