package engine

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

// MaxHandshakes bounds the connections being opened to one address. It does not bound those in use.
const MaxHandshakes = 64

// NewPool returns the connection pool used when the caller brings none.
func NewPool(attemptTimeout time.Duration) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&dialer{net: net.Dialer{Timeout: attemptTimeout}}).dial,
		TLSHandshakeTimeout: attemptTimeout,
		ForceAttemptHTTP2:   true,
		// net/http keeps 2, so every burst would pay for new handshakes.
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		// A dead HTTP/2 connection must be noticed within one attempt, or it swallows the next too.
		HTTP2: &http.HTTP2Config{SendPingTimeout: attemptTimeout * 2 / 5, PingTimeout: attemptTimeout * 2 / 5},
	}
}

// dialer queues new connections. net/http opens one for every request that
// finds the pool empty, and finishes it even if the request has meanwhile got
// another, so a crowd of calls would pay for a handshake each.
type dialer struct {
	net   net.Dialer
	slots sync.Map // of address to chan struct{}
}

// exchangeKey finds, in a dial's context, the exchange that asked for it.
type exchangeKey struct{}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	found, _ := d.slots.LoadOrStore(address, make(chan struct{}, MaxHandshakes))
	slots := found.(chan struct{})
	select {
	case slots <- struct{}{}:
	case <-x.ctx.Done():
		return nil, context.Cause(x.ctx)
	}
	release := sync.OnceFunc(func() { <-slots })
	if x.served() {
		release()
		return nil, errors.New("the request no longer needs a connection")
	}
	conn, err := d.net.DialContext(ctx, network, address)
	if err != nil || !x.tls {
		release()
		return conn, err
	}
	return &handshakingConn{conn, release}, nil
}

// handshakingConn gives up its slot once the server has answered the TLS hello.
type handshakingConn struct {
	net.Conn
	release func()
}

func (c *handshakingConn) Read(p []byte) (int, error) {
	defer c.release()
	return c.Conn.Read(p)
}

func (c *handshakingConn) Close() error {
	c.release()
	return c.Conn.Close()
}
