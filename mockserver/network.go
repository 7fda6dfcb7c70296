package mockserver

import (
	"context"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// memoryURL is the address of an in-memory server. No socket can listen on port
// 0, so code that forgets Server.Client reaches nothing.
const memoryURL = "http://127.0.0.1:0"

// pipeListener is a network with one host, made of channels alone so that it
// works inside a synctest bubble.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
	refuse func() bool // asked for each dial
}

func newPipeListener(refuse func() bool) *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{}), refuse: refuse}
}

// dial connects to the listener, whatever the address.
func (l *pipeListener) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	if l.refuse == nil || !l.refuse() {
		client, server := net.Pipe()
		reset := new(atomic.Bool)
		select {
		case l.conns <- pipe{server, reset}:
			return pipe{client, reset}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.closed:
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: l.Addr(), Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// A pipe is one end of an in-memory connection.
type pipe struct {
	net.Conn
	reset *atomic.Bool // shared by both ends
}

// SetLinger makes Close reset the connection if seconds is 0, as it does for TCP.
func (p pipe) SetLinger(seconds int) error {
	p.reset.Store(seconds == 0)
	return nil
}

func (p pipe) Read(b []byte) (int, error) {
	n, err := p.Conn.Read(b)
	return n, p.explain("read", err)
}

func (p pipe) Write(b []byte) (int, error) {
	n, err := p.Conn.Write(b)
	return n, p.explain("write", err)
}

// explain returns the error that a socket would give in place of err.
func (p pipe) explain(op string, err error) error {
	if err != nil && p.reset.Load() {
		return &net.OpError{Op: op, Net: "tcp", Err: os.NewSyscallError(op, syscall.ECONNRESET)}
	}
	return err
}
