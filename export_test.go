package payonce

import "net/http"

// PoolOf returns a client's default pool, for tests to give it a certificate.
func PoolOf(c *Client) *http.Transport { return c.engine.base.(*http.Transport) }

// MaxHandshakes is the default pool's bound on connections being opened.
const MaxHandshakes = maxHandshakes
