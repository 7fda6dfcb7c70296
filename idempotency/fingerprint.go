package idempotency

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// canonicalRequest is the default fingerprint. Its hash is stored, so any
// change to its output would turn repeats into 422s across an upgrade.
func canonicalRequest(r *http.Request, body []byte) []byte {
	out := appendField(make([]byte, 0, len(body)+64), canonicalForm(r.URL.RawQuery))
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	switch {
	case json.Valid(body): // whatever its label: curl -d calls JSON a form
		c := canonicalizer{in: body, out: append(out, 'j')}
		c.value()
		return c.out
	case strings.EqualFold(strings.TrimSpace(mediaType), "application/x-www-form-urlencoded"):
		return append(append(out, 'f'), canonicalForm(string(body))...)
	default:
		return append(append(out, 'b'), body...)
	}
}

// canonicalForm sorts a form by name. One name's values keep their order.
func canonicalForm(form string) string {
	values, err := url.ParseQuery(form)
	if err != nil {
		return form
	}
	return values.Encode()
}

// canonicalizer rewrites valid JSON so that equal values give equal bytes.
// Decoding into a map would not do: it rounds numbers, drops repeated names
// and takes many times the memory.
type canonicalizer struct {
	in, out, scratch []byte
}

// next skips to the next value or closing bracket and returns its first byte.
func (c *canonicalizer) next() byte {
	c.in = bytes.TrimLeft(c.in, " \t\r\n,:")
	return c.in[0]
}

func (c *canonicalizer) take(n int) []byte {
	token := c.in[:n]
	c.in = c.in[n:]
	return token
}

func (c *canonicalizer) value() {
	switch c.next() {
	case '{':
		c.object()
	case '[':
		c.out = append(c.out, c.take(1)...)
		for c.next() != ']' {
			c.value()
		}
		c.out = append(c.out, c.take(1)...)
	case '"':
		c.out = appendString(c.out, c.take(stringLength(c.in)))
	case 't', 'n':
		c.out = append(c.out, c.take(len("true"))[0])
	case 'f':
		c.out = append(c.out, c.take(len("false"))[0])
	default:
		c.out = appendNumber(c.out, c.take(len(c.in)-len(bytes.TrimLeft(c.in, "+-.0123456789eE"))))
	}
}

// object sorts members by name. Repeats of a name keep their order, since
// parsers disagree on which one counts.
func (c *canonicalizer) object() {
	type member struct{ start, nameEnd, end int }
	members := make([]member, 0, 8)
	c.out = append(c.out, c.take(1)...)
	start := len(c.out)
	for c.next() != '}' {
		m := member{start: len(c.out)}
		c.value()
		m.nameEnd = len(c.out)
		c.value()
		m.end = len(c.out)
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int {
		if order := bytes.Compare(c.out[a.start:a.nameEnd], c.out[b.start:b.nameEnd]); order != 0 {
			return order
		}
		return a.start - b.start
	})
	c.scratch = c.scratch[:0]
	for _, m := range members {
		c.scratch = append(c.scratch, c.out[m.start:m.end]...)
	}
	copy(c.out[start:], c.scratch)
	c.out = append(c.out, c.take(1)...)
}

// stringLength returns the length of the JSON string that b starts with.
func stringLength(b []byte) int {
	for i := 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(b)
}

func appendString(out, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return appendField(append(out, 's'), quoted[1:len(quoted)-1])
	}
	var s string
	if json.Unmarshal(quoted, &s) != nil || strings.ContainsRune(s, utf8.RuneError) {
		// Decoding turns all broken characters into one, so it would merge different strings.
		return appendField(append(out, 'r'), quoted)
	}
	return appendField(append(out, 's'), s)
}

// appendNumber writes a number exactly, as significant digits and an exponent.
func appendNumber(out, number []byte) []byte {
	mantissa, exponent := number, int64(0)
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(string(number[i+1:]), 10, 32); err != nil {
			return appendField(append(out, 'r'), number)
		}
		mantissa = number[:i]
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	digits := bytes.TrimLeft(append(append(make([]byte, 0, 32), whole...), fraction...), "-0")
	significant := bytes.TrimRight(digits, "0")
	if len(significant) == 0 {
		return append(out, '0')
	}
	sign := byte('+')
	if number[0] == '-' {
		sign = '-'
	}
	out = appendField(append(out, sign), significant)
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return append(strconv.AppendInt(out, exponent, 10), ';')
}
