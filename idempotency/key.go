package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

const maxKeyLength = 255

// A Key is a client's idempotency key together with its scope.
type Key struct {
	Scope  string // from Config.Scope
	Method string // such as "POST"
	Path   string // the request's URL.Path as the middleware sees it
	Value  string // the client's key, as ParseKey returns it
}

// ID returns 64 hexadecimal digits that identify the key in its scope: the
// value to pass to a gateway or to put in a unique column. It is the same in
// every process and release.
func (k Key) ID() string {
	b := make([]byte, 0, 256)
	for _, field := range [...]string{k.Scope, k.Method, k.Path, k.Value} {
		b = appendField(b, field)
	}
	return digest(b)
}

// ParseKey returns the key in a header value or a path segment: 1 to 255
// visible ASCII characters, bare or as a quoted string. Both forms are the
// same key. Its errors are fit to show to the client.
func ParseKey(s string) (string, error) {
	key := strings.Trim(s, " \t")
	if strings.HasPrefix(key, `"`) {
		var ok bool
		if key, ok = unquote(key); !ok {
			return "", errors.New("the idempotency key starts with a quote but is not one quoted string")
		}
	}
	if len(key) == 0 || len(key) > maxKeyLength {
		return "", fmt.Errorf("the idempotency key has %d bytes; it must have 1 to %d", len(key), maxKeyLength)
	}
	if i := strings.IndexFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }); i >= 0 {
		return "", fmt.Errorf("the idempotency key has byte %#02x at offset %d; only visible ASCII is allowed", key[i], i)
	}
	return key, nil
}

// unquote reads a string of RFC 8941, whose only escapes are \" and \\.
func unquote(s string) (string, bool) {
	var key []byte
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '"':
			return string(key), i == len(s)-1
		case '\\':
			if i++; i == len(s) || s[i] != '"' && s[i] != '\\' {
				return "", false
			}
		}
		key = append(key, s[i])
	}
	return "", false
}

// parseKeyHeader accepts a repeated header only if it repeats one key.
func parseKeyHeader(values []string) (string, error) {
	var first string
	for _, value := range values {
		key, err := ParseKey(value)
		if err != nil {
			return "", err
		}
		if first != "" && key != first {
			return "", errors.New("the request has several Idempotency-Key headers that differ")
		}
		first = key
	}
	return first, nil
}

// appendField prefixes a field with its length, so that fields cannot run together.
func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}
