// Package wire holds what the Toss, PortOne and PayPal dialects have in common:
// paths, JSON bodies, decimal amounts and the names of test payment methods.
package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// MaxAmount is the largest amount, in minor units, that JSON carries exactly.
const MaxAmount = 1<<53 - 1

// A Target is the method of a request, followed by the segments of its path.
type Target []string

// TargetOf returns the target of c.
func TargetOf(c *dialect.Call) Target { return append(Target{c.Method}, c.Segments()...) }

// Is reports whether t fits a pattern such as "GET /payments/*". If so, it stores
// the segment that the star stands for in id.
func (t Target) Is(pattern string, id *string) bool {
	var star string
	i := 0
	for part := range strings.SplitSeq(pattern, "/") {
		switch {
		case i == len(t):
			return false
		case part == "*" && t[i] != "":
			star = t[i]
		case strings.TrimSpace(part) != t[i]:
			return false
		}
		i++
	}
	if i != len(t) {
		return false
	}
	*id = strings.Clone(star) // what is kept must not pin a long path
	return true
}

// Decode reads a JSON object. An empty body is an object without fields.
func Decode[Body any](body []byte) (Body, error) {
	var decoded Body
	if len(body) == 0 {
		return decoded, nil
	}
	err := json.Unmarshal(body, &decoded)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return decoded, fmt.Errorf("%.60s cannot be %.40s", mismatch.Field, mismatch.Value)
	}
	if err != nil {
		return decoded, errors.New("the body is not a JSON object")
	}
	return decoded, nil
}

// Length returns an error that names field unless text has from least to most characters.
func Length(field, text string, least, most int) error {
	if n := utf8.RuneCountInString(text); n < least || n > most {
		return fmt.Errorf("%s must have %d to %d characters", field, least, most)
	}
	return nil
}

// ParseDecimal converts a decimal such as "12.5" to units of 10^-places. It fails
// on a sign, an exponent, more decimals than places, or a result over [MaxAmount].
func ParseDecimal(text string, places int) (units int64, ok bool) {
	whole, fraction, point := strings.Cut(text, ".")
	if text == "" || point && fraction == "" || len(fraction) > places {
		return 0, false
	}
	n, err := strconv.ParseUint(whole+fraction+strings.Repeat("0", places-len(fraction)), 10, 53)
	return int64(n), err == nil
}

// FormatDecimal is the reverse of [ParseDecimal].
func FormatDecimal(units int64, places int) string {
	digits := fmt.Sprintf("%0*d", places+1, units)
	if places == 0 {
		return digits
	}
	return digits[:len(digits)-places] + "." + digits[len(digits)-places:]
}
