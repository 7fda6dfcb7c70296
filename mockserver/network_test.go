package mockserver_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/payonce/payonce/mockserver"
)

func TestTheMemoryNetworkFailsAsSocketsDo(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *mockserver.Server, c caller) {
		for _, fault := range []mockserver.Fault{mockserver.DropBefore, mockserver.DropAfter, mockserver.Late, mockserver.CutBody} {
			srv.Script(fault)
			err := c.pay("k", "order").err
			if wantReset := fault != mockserver.CutBody; err == nil || errors.Is(err, syscall.ECONNRESET) != wantReset {
				t.Errorf("%s: got %v; want a reset: %v", fault, err, wantReset)
			}
		}
		srv.Close()
		if err := c.pay("k", "order").err; !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("after Close: got %v, want ECONNREFUSED", err)
		}
	})
}
