package dialect

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Segments returns the parts of the request's path: "/a/b%2Fc" gives "a" and "b/c".
func (c *Call) Segments() []string {
	parts := strings.Split(strings.TrimPrefix(c.URL.EscapedPath(), "/"), "/")
	for i := range parts {
		parts[i], _ = url.PathUnescape(parts[i]) // EscapedPath is always valid
	}
	return parts
}

// Credentials returns what follows scheme in the Authorization header, or "".
func (c *Call) Credentials(scheme string) string {
	given, credentials, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	if !strings.EqualFold(given, scheme) {
		return ""
	}
	return strings.TrimSpace(credentials)
}

// BasicAuth returns the user and the password of Basic authentication, if any.
func (c *Call) BasicAuth() (user, password string) {
	user, password, _ = (&http.Request{Header: c.Header}).BasicAuth()
	return user, password
}

// AnyAPIKey returns the user of Basic authentication, or the credentials of any
// other scheme.
func (c *Call) AnyAPIKey() string {
	if user, _, ok := (&http.Request{Header: c.Header}).BasicAuth(); ok {
		return user
	}
	_, credentials, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	return strings.TrimSpace(credentials)
}

// Printable returns a client's text so that it cannot break or flood a line.
func Printable(text string) string {
	const limit = 100
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	if quoted := strconv.Quote(text); len(quoted) != len(text)+2 || strings.Contains(text, " ") {
		return quoted
	}
	return text
}

// DeclineOf returns the code with which every dialect declines a payment method, by
// its name, or "".
func DeclineOf(method string) string {
	switch method = strings.ToLower(method); {
	case strings.Contains(method, "insufficient"):
		return InsufficientFunds
	case strings.Contains(method, "declined"):
		return CardDeclined
	}
	return ""
}
