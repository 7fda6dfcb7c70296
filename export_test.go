package payonce

import "net/http"

// PoolOf returns a client's default pool, for tests to give it a certificate.
func PoolOf(c *Client) *http.Transport { return c.core.Engine.Base.(*http.Transport) }
