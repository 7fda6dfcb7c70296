package mockserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxBody     = 1 << 20 // of a request, and of an upstream's reply
	bodyTimeout = 5 * time.Second
)

// A call is one request on its way through the server.
type call struct {
	world    *world
	request  *http.Request // its body has been read into logged.Body
	logged   *Request
	route    route
	order    order
	invalid  error // why the body is not an order
	badKey   error // why logged.Key is not a key
	rejected reply // set if the request is refused before its key is looked at
	fault    fault
	started  func() // called when slow work has claimed its key

	record   *keyRecord
	code     string // of the reply, if this request executed
	executed bool
	replayed bool
	entryID  string
}

// ServeHTTP answers one request. Faults that break the connection may panic with
// http.ErrAbortHandler, so it must run under an http.Server.
func (s *Server) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	c := s.admit(rw, r)
	w := c.world
	rw.Header().Set("Request-Id", "req_"+strconv.Itoa(c.logged.Number))

	switch c.fault.name {
	case DropBefore, refused: // refused, if its connection was already open
		w.conclude(c, reply{})
		resetConnection(rw)
	case DropAfter:
		c.run()
		resetConnection(rw)
	case CutBody:
		c.run().sendHalf(rw)
		panic(http.ErrAbortHandler)
	case GarbleBody:
		proxyPage(c.run().status).send(rw)
	case StallBefore:
		w.conclude(c, reply{})
		c.stall(r.Context())
	case StallAfter:
		c.run()
		c.stall(r.Context())
	case StallBody:
		c.run().sendHalf(rw)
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
		proxyPage(http.StatusBadGateway).send(rw)
	case GatewayTimeout:
		started := make(chan struct{})
		c.started = sync.OnceFunc(func() { close(started) })
		go func() {
			defer c.started()
			c.run()
		}()
		<-started // so that a prompt repeat cannot overtake this request
		proxyPage(http.StatusGatewayTimeout).send(rw)
	default:
		answer := c.run()
		if status := c.fault.resentStatus(); status != 0 {
			answer = c.refusalAtTheDoor(status)
		}
		answer.send(rw)
	}
}

// admit reads a request, picks its fault and logs it.
func (s *Server) admit(rw http.ResponseWriter, r *http.Request) *call {
	c := &call{started: func() {}}
	body, rejected := s.readBody(rw, r)
	c.route = s.dialect.route(r, body)
	if c.route.kind == unknownRoute && s.upstream != nil && s.dialect == (fullDialect{}) {
		c.route = upstreamRoute(r)
	}
	c.logged = &Request{
		Method: r.Method, Path: r.URL.Path, Account: s.account(r), Key: c.route.key,
		Body: body, MovesMoney: c.route.movesMoney(),
	}
	if c.route.writes() {
		c.logged.Key = r.Header.Get(keyHeader)
	}
	c.logged.Key, c.badKey = parseKey(c.logged.Key)
	if c.rejected = rejected; rejected.status == 0 && c.logged.Account == "" {
		c.rejected = s.dialect.refusal(http.StatusUnauthorized, codeUnauthorized, "send any API key as Authorization: Bearer <key>")
	}
	if c.logged.MovesMoney {
		c.order, c.invalid = s.dialect.order(body)
		c.logged.Reference = c.order.Reference
	}
	// What is kept must not pin the rest of a long request line or header.
	for _, kept := range []*string{
		&c.logged.Method, &c.logged.Path, &c.logged.Account, &c.logged.Key, &c.logged.Reference, &c.route.endpoint,
	} {
		*kept = strings.Clone(*kept)
	}
	if s.nextFault != nil && rejected.status == 0 {
		c.fault = s.nextFault(c) // as it is sent, so that the next dial meets the next fault
	}
	time.Sleep(s.latency)

	s.mu.Lock()
	defer s.mu.Unlock()
	c.world = s.world
	if s.nextFault == nil && rejected.status == 0 { // a fault would hide why it was rejected
		c.fault = s.plan.lane(!c.logged.MovesMoney).next()
	}
	c.logged.Fault = c.fault.text()
	c.request = r.WithContext(c.world.ctx) // work goes on when the client leaves
	c.world.arrive(c.logged)
	return c
}

// readBody returns the request's body, or a refusal if it is too large, too slow
// or compressed.
func (s *Server) readBody(rw http.ResponseWriter, r *http.Request) ([]byte, reply) {
	if r.ContentLength == 0 {
		return nil, reply{}
	}
	// A ResponseWriter that cannot set deadlines leaves them to its own server.
	control := http.NewResponseController(rw)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	refuse := func(status int, code, message string) ([]byte, reply) {
		rw.Header().Set("Connection", "close")
		return nil, s.dialect.refusal(status, code, message)
	}
	const tooLarge = "the request body is larger than 1 MiB"
	if r.ContentLength > maxBody {
		return refuse(http.StatusRequestEntityTooLarge, "request_too_large", tooLarge)
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "unsupported_encoding", "the request body must not be compressed")
	}
	body, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(http.StatusRequestEntityTooLarge, "request_too_large", tooLarge)
	}
	if err != nil {
		return refuse(http.StatusRequestTimeout, "request_timeout", fmt.Sprintf("the whole request body did not arrive within %v", bodyTimeout))
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, reply{}
}

// account returns the request's API key, or "" if it has none.
func (cfg *config) account(r *http.Request) string {
	scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(credentials)
	}
	if cfg.dialect != (stripeDialect{}) && cfg.upstream == nil {
		return ""
	}
	if user, _, ok := r.BasicAuth(); ok {
		return user
	}
	return strings.TrimSpace(credentials)
}

// run answers the request as a healthy network would have it answered.
func (c *call) run() (answer reply) {
	defer func() { c.world.conclude(c, answer) }()
	switch {
	case c.rejected.status != 0:
		return c.rejected
	case c.route.writes():
		return c.write()
	case c.route.kind == lookupRoute || c.route.kind == resolveRoute:
		return c.disturb(c.lookUp)
	}
	return c.disturb(c.backend)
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
		return c.refusal(http.StatusInternalServerError, codeOutcomeUnknown, "the server failed")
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
	answer.send(rw)
}

// refusalAtTheDoor is the reply of a server that has not looked at the key.
func (c *call) refusalAtTheDoor(status int) reply {
	switch status {
	case http.StatusUnauthorized:
		return c.refusal(status, codeUnauthorized, "the API key is not valid")
	case http.StatusNotFound:
		return c.refusal(status, codeNotFound, "no such route")
	case http.StatusTooManyRequests:
		return c.refusal(status, codeRateLimited, "too many requests")
	case http.StatusServiceUnavailable:
		return c.refusal(status, codeNotExecuted, "the service is unavailable; nothing was executed")
	}
	return c.refusal(status, "", "the request was refused")
}

func (c *call) refusal(status int, code, message string) reply {
	return c.world.cfg.dialect.refusal(status, code, message)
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
