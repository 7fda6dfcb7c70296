package mockserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// objectSize is about what a dialect keeps for a write or an act, besides its text.
const objectSize = 600

// A call is one request on its way through the server.
type call struct {
	dialect.Call
	world   *world
	request *http.Request // its body has been read into Body
	logged  *Request
	route   dialect.Route
	badBody *badBody
	fault   fault
	started func() // called when slow work has claimed its key

	record   *keyRecord
	replayed bool
	entryID  string
}

// ServeHTTP answers one request. Faults that break the connection may panic with
// http.ErrAbortHandler, so it must run under an http.Server.
func (s *Server) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	c := s.admit(rw, r)
	w := c.world

	switch c.fault.name {
	case DropBefore, refused: // refused, if its connection was already open
		w.conclude(c, reply{})
		resetConnection(rw)
	case DropAfter:
		c.run()
		resetConnection(rw)
	case CutBody:
		c.sendHalf(rw, c.run())
		panic(http.ErrAbortHandler)
	case GarbleBody:
		c.send(rw, proxyPage(c.run().Status))
	case StallBefore:
		w.conclude(c, reply{})
		c.stall(r.Context())
	case StallAfter:
		c.run()
		c.stall(r.Context())
	case StallBody:
		c.sendHalf(rw, c.run())
		c.stall(r.Context())
	case Late:
		go func() {
			c.delay()
			c.run()
		}()
		resetConnection(rw)
	case Unauthorized:
		c.turnAway(rw, http.StatusUnauthorized)
	case RateLimited:
		c.turnAway(rw, http.StatusTooManyRequests)
	case Unavailable:
		c.turnAway(rw, http.StatusServiceUnavailable)
	case BadGateway:
		c.run()
		c.send(rw, proxyPage(http.StatusBadGateway))
	case GatewayTimeout:
		started := make(chan struct{})
		c.started = sync.OnceFunc(func() { close(started) })
		go func() {
			defer c.started()
			c.run()
		}()
		<-started // so that a prompt repeat cannot overtake this request
		c.send(rw, proxyPage(http.StatusGatewayTimeout))
	default:
		answer := c.run()
		if status := c.fault.resentStatus(); status != 0 {
			answer = c.refusalAtTheDoor(status)
		}
		c.send(rw, answer)
	}
}

// run answers the request as a healthy network would have it answered.
func (c *call) run() (answer reply) {
	defer func() { c.world.conclude(c, answer) }()
	if refusal := c.check(); refusal.Status != 0 {
		return refusal
	}
	if c.route.Key.Value != "" {
		return c.runOnce()
	}
	return c.disturb(c.work)
}

// check returns the refusal, if any, that comes before the request's key is used.
func (c *call) check() reply {
	w := c.world
	w.lock()
	defer w.unlock()
	switch {
	case c.badBody != nil:
		return c.refuse(c.badBody.status, c.badBody.code, c.badBody.message)
	case c.route.APIKey == "":
		return c.refuse(http.StatusUnauthorized, dialect.Unauthorized, "the request has no valid credentials; the mock takes any API key")
	case w.revoked[c.route.APIKey]:
		return c.refuse(http.StatusUnauthorized, dialect.Unauthorized, "the API key has been revoked")
	case c.logged.MovesMoney && c.route.Key.Value == "":
		w.violate(MissingKey, c.logged.Number, "POST "+dialect.Printable(c.logged.Path)+" had no valid idempotency key")
	}
	return c.route.Reject
}

// work does what the request asks, with no regard to its key.
func (c *call) work() reply {
	w := c.world
	if w.cfg.upstream != nil && !c.route.Local {
		return c.forward()
	}
	if c.route.Takes > 0 {
		w.sleepUntil(w.ctx, w.now().Add(c.route.Takes))
	}
	w.lock()
	defer w.unlock()
	if c.route.Run == nil {
		return c.refuse(http.StatusNotFound, dialect.NotFound, "no such route: "+dialect.Printable(c.Method)+" "+dialect.Printable(c.logged.Path))
	}
	return c.doing(c.route.Run)
}

// doing runs work, and credits the request with any money that it moves. The caller
// holds c.world.mu.
func (c *call) doing(work func() reply) reply {
	w := c.world
	w.running = c
	defer func() { w.running = nil }()
	answer := work()
	if c.Method != http.MethodGet {
		w.grow(objectSize + 3*len(c.Body))
	}
	return answer
}

// disturb does work under the faults that act inside the server.
func (c *call) disturb(work func() reply) reply {
	switch c.fault.name {
	case Slow, GatewayTimeout:
		c.started()
		c.delay()
	case ErrorAfter:
		work()
		fallthrough
	case ErrorBefore:
		return c.refusal(http.StatusInternalServerError, dialect.OutcomeUnknown, "the server failed")
	}
	return work()
}

// delay waits until the fault's duration has passed since the request arrived.
func (c *call) delay() {
	c.world.sleepUntil(c.world.ctx, c.logged.Time.Add(cmp.Or(c.fault.duration, defaultFaultDuration)))
}

// stall holds the connection in silence, then aborts it.
func (c *call) stall(client context.Context) {
	ctx, cancel := context.WithCancel(client)
	defer cancel()
	defer context.AfterFunc(c.world.ctx, cancel)()
	if c.fault.duration > 0 {
		c.world.sleepUntil(ctx, c.logged.Time.Add(c.fault.duration))
	} else {
		<-ctx.Done()
	}
	panic(http.ErrAbortHandler)
}

// turnAway refuses the request without executing it.
func (c *call) turnAway(rw http.ResponseWriter, status int) {
	if d := c.fault.duration; d > 0 {
		rw.Header().Set("Retry-After", strconv.FormatInt(int64((d-1)/time.Second)+1, 10))
	}
	answer := c.refusalAtTheDoor(status)
	c.world.conclude(c, answer)
	c.send(rw, answer)
}

// refusalAtTheDoor is the reply of a server that has not looked at the key.
func (c *call) refusalAtTheDoor(status int) reply {
	switch status {
	case http.StatusUnauthorized:
		return c.refusal(status, dialect.Unauthorized, "the API key is not valid")
	case http.StatusNotFound:
		return c.refusal(status, dialect.NotFound, "no such route")
	case http.StatusTooManyRequests:
		return c.refusal(status, dialect.RateLimited, "too many requests")
	case http.StatusServiceUnavailable:
		return c.refusal(status, dialect.NotExecuted, "the service is unavailable; nothing was executed")
	}
	return c.refusal(status, "", "the request was refused")
}

// refusal is an error reply in the dialect's words.
func (c *call) refusal(status int, code, message string) reply {
	c.world.lock()
	defer c.world.unlock()
	return c.refuse(status, code, message)
}

// refuse is refusal, for a caller that holds c.world.mu.
func (c *call) refuse(status int, code, message string) reply {
	answer := c.world.api.Refuse(&c.Call, status, code, message)
	answer.Code = code
	answer.NotStored = answer.NotStored || code == dialect.NotExecuted
	return answer
}

// resetConnection ends an HTTP/1.1 connection with a TCP reset, or an HTTP/2
// stream with RST_STREAM.
func resetConnection(rw http.ResponseWriter) {
	conn, _, err := http.NewResponseController(rw).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(0) // without it the client sees a plain close, which will do
	}
	conn.Close()
}
