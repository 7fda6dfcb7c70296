package stripe

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	maxAmount        = 99_999_999
	maxMetadataKeys  = 50
	maxMetadataKey   = 40
	maxMetadataValue = 500
)

// A form reads a request's parameters, and keeps the first thing wrong with them.
// Stripe refuses such a request before it looks at the idempotency key.
type form struct {
	values  url.Values
	problem *apiError
}

func parseForm(c *dialect.Call) *form {
	text := string(c.Body)
	if c.URL.RawQuery != "" {
		text = c.URL.RawQuery + "&" + text
	}
	values, err := url.ParseQuery(text)
	f := &form{values: values}
	if err != nil {
		f.refuse("", "", "The request is not form-encoded.")
	}
	return f
}

func (f *form) refuse(code, param, message string) {
	if f.problem == nil {
		f.problem = invalid(code, param, message)
	}
}

// A paramSet holds the top-level parameters that an endpoint takes.
type paramSet map[string]bool

func params(names string) paramSet {
	set := paramSet{"expand": true}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

// allow refuses any parameter that is not in known.
func (f *form) allow(known paramSet) {
	var unknown []string
	for field := range f.values {
		if name, _, _ := strings.Cut(field, "["); !known[name] {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		name := dialect.Printable(slices.Min(unknown))
		f.refuse("parameter_unknown", name, "Received unknown parameter: "+name)
	}
}

func (f *form) require(names ...string) {
	for _, name := range names {
		if f.text(name) == "" {
			f.refuse("parameter_missing", name, "Missing required param: "+name+".")
		}
	}
}

func (f *form) text(name string) string { return f.values.Get(name) }

// has reports whether a parameter was given, whole or in parts.
func (f *form) has(name string) bool {
	for field := range f.values {
		if rest, ok := strings.CutPrefix(field, name); ok && (rest == "" || rest[0] == '[') {
			return true
		}
	}
	return false
}

// oneOf returns "" if the parameter was not given.
func (f *form) oneOf(name string, choices ...string) string {
	value := strings.ToLower(f.text(name))
	if f.values.Has(name) && !slices.Contains(choices, value) {
		f.refuse("", name, fmt.Sprintf("Invalid %s: must be one of %s", name, strings.Join(choices, ", ")))
	}
	return value
}

func (f *form) flag(name string) bool { return f.oneOf(name, "true", "false") == "true" }

// integer returns otherwise if the parameter was not given.
func (f *form) integer(name string, least, otherwise int64) int64 {
	if !f.values.Has(name) {
		return otherwise
	}
	n, err := strconv.ParseInt(f.text(name), 10, 64)
	if err != nil || n < least {
		f.refuse("parameter_invalid_integer", name, fmt.Sprintf("%s must be an integer of at least %d.", name, least))
		return otherwise
	}
	return n
}

// amount returns 0 if the parameter was not given.
func (f *form) amount(name string) int64 {
	amount := f.integer(name, 1, 0)
	if amount > maxAmount {
		f.refuse("amount_too_large", name, "An amount can have at most eight digits.")
	}
	return amount
}

// price returns the amount and the currency, which are required.
func (f *form) price() (amount int64, currency string) {
	f.require("amount", "currency")
	amount, currency = f.amount("amount"), strings.ToLower(strings.TrimSpace(f.text("currency")))
	if len(currency) != 3 || strings.Trim(currency, "abcdefghijklmnopqrstuvwxyz") != "" {
		f.refuse("", "currency", "Invalid currency: "+dialect.Printable(currency))
	}
	if (currency == "isk" || currency == "ugx") && amount%100 != 0 {
		f.refuse("", "amount", "An amount in "+currency+" must be divisible by 100.")
	}
	return amount, currency
}

func (f *form) metadata() map[string]string {
	metadata := map[string]string{}
	for field, values := range f.values {
		inner, ok := strings.CutPrefix(field, "metadata[")
		if !ok {
			continue
		}
		key, value := strings.TrimSuffix(inner, "]"), values[len(values)-1]
		if strings.ContainsAny(key, "[]") || utf8.RuneCountInString(key) > maxMetadataKey || utf8.RuneCountInString(value) > maxMetadataValue {
			f.refuse("", "metadata", "Metadata keys can have up to 40 characters and no brackets, and values up to 500 characters.")
		}
		if value != "" {
			metadata[key] = value
		}
	}
	if len(metadata) > maxMetadataKeys {
		f.refuse("", "metadata", "Metadata can have up to 50 keys.")
	}
	return metadata
}

// expands reports whether the request asks for the object at path in place of its id.
func (f *form) expands(path string) bool {
	for field, values := range f.values {
		if strings.HasPrefix(field, "expand[") && slices.ContainsFunc(values, func(value string) bool {
			return value == path || strings.HasPrefix(value, path+".")
		}) {
			return true
		}
	}
	return false
}
