package idempotency

// Retrying reports whether any store write is being retried in the background.
func (m *Middleware) Retrying() bool { return m.retrying.Load() > 0 }
