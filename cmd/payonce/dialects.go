package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/payonce/payonce/mockserver"
)

// dialects holds the values of -dialect. The default needs no option.
var dialects = map[string]mockserver.Option{
	"full":    nil,
	"core":    mockserver.CoreOnly(),
	"stripe":  mockserver.StripeDialect(),
	"toss":    mockserver.TossDialect(),
	"portone": mockserver.PortOneDialect(),
	"paypal":  mockserver.PayPalDialect(),
}

func dialectNames() string { return strings.Join(slices.Sorted(maps.Keys(dialects)), ", ") }

func parseDialect(name string) (mockserver.Option, error) {
	option, ok := dialects[strings.ToLower(strings.TrimSpace(name))]
	if !ok {
		return nil, errors.New("want one of " + dialectNames())
	}
	return option, nil
}
