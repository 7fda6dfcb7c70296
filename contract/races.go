package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	bursts    = 3
	burstSize = 8
	hangUps   = 3
	// gateTime frees a burst from a server that takes one connection at a time.
	gateTime = 2 * time.Second
	// settleTime is allowed for a request that was cut off to reach the handler.
	settleTime = 500 * time.Millisecond
)

var errNeedsReuse = errors.New(`this rule finds out whether a key is held by changing the request, which "changed payload" did not show to be safe`)

// An answer is the end of a request that ran in the background.
type answer struct {
	reply
	err error
}

// A gate opens when all have arrived, or after gateTime.
type gate struct {
	absent atomic.Int32
	open   chan struct{}
}

func newGate(n int) *gate {
	g := &gate{open: make(chan struct{})}
	g.absent.Store(int32(n))
	return g
}

func (g *gate) arrive() {
	if g.absent.Add(-1) == 0 {
		close(g.open)
	}
}

func (g *gate) wait() {
	select {
	case <-g.open:
	case <-time.After(gateTime):
	}
}

// burst sends n copies of r at one moment, and returns their answers as they
// come. The headers wait until every copy has a connection, and the bodies until
// all the headers are out, so the copies meet whichever the server acts on. The
// caller drains the channel.
func (c *checker) burst(ctx context.Context, r request, n int) <-chan answer {
	var finished sync.WaitGroup
	connected, announced := newGate(n), newGate(n)
	answers := make(chan answer, n)
	for range n {
		finished.Go(func() {
			hasConnected, hasAnnounced := sync.OnceFunc(connected.arrive), sync.OnceFunc(announced.arrive)
			r := r
			r.beforeBody = sync.OnceFunc(func() { hasAnnounced(); announced.wait() })
			got, err := c.send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
				GotConn: func(httptrace.GotConnInfo) { hasConnected(); connected.wait() },
			}), r)
			// A copy that ended early must not hold up the others.
			hasConnected()
			hasAnnounced()
			answers <- answer{got, err}
		})
	}
	go func() { finished.Wait(); close(answers) }()
	return answers
}

// onePayment judges the answers to copies of r that overlapped. It returns the
// one payment among them, and how many copies got that payment or a 409.
func (c *checker) onePayment(ctx context.Context, r request, answers []answer, what string) (payment reply, admitted int, err error) {
	i := slices.IndexFunc(answers, func(a answer) bool { return a.paid() })
	if i < 0 {
		odd := answers[max(0, slices.IndexFunc(answers, func(a answer) bool { return !a.running() }))]
		return reply{}, 0, cmp.Or(odd.err, fmt.Errorf("no request made a payment; one got %v", odd.reply))
	}
	payment = answers[i].reply
	var doubt error
	for _, a := range answers {
		if a.busy() {
			continue
		}
		admitted++
		if a.running() {
			continue
		}
		err := cmp.Or(a.err, a.sameAs(payment, what))
		if _, ok := errors.AsType[*finding](err); ok {
			return reply{}, 0, err
		}
		doubt = cmp.Or(doubt, err)
	}
	return payment, admitted, cmp.Or(c.replays(ctx, r, payment, "a later repeat"), doubt)
}

func (c *checker) simultaneous(ctx context.Context) (string, error) {
	conflicts := 0
	for range bursts {
		r := c.newPayment()
		var answers []answer
		for a := range c.burst(ctx, r, burstSize) {
			answers = append(answers, a)
			if a.running() {
				conflicts++
			}
		}
		_, admitted, err := c.onePayment(ctx, r, answers, "a copy sent at the same moment")
		if err != nil {
			return "", err
		}
		if admitted < 2 {
			return "", fmt.Errorf("%d of %d copies got 429 or 503, so no two of them met", burstSize-admitted, burstSize)
		}
	}
	return fmt.Sprintf("%d bursts of %d copies made one payment each; %d copies got 409", bursts, burstSize, conflicts), nil
}

func (c *checker) slowCharge(ctx context.Context) (string, error) {
	r := c.newPayment()
	r.paymentMethod = c.cfg.SlowPaymentMethod
	start := time.Now()
	var first answer
	charging, finish := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer finish()
		first.reply, first.err = c.send(ctx, r)
	}()
	watched := make(chan keyAnswers)
	go func() { watched <- c.watchKey(charging, r.key) }()
	var repeats []answer
	var lastAdmitted time.Duration
	for pause := firstPause; sleep(charging, pause) == nil; pause = min(2*pause, maxPause) {
		sentAt := time.Since(start)
		got, err := c.send(ctx, r)
		repeats = append(repeats, answer{got, err})
		if got.paid() || got.running() {
			lastAdmitted = sentAt
		}
		if got.paid() {
			break // Either the first has ended or this one charged too: do not add to it.
		}
	}
	<-done
	if seen := <-watched; first.paid() {
		seen.payment = first.reply
		c.midCharge = seen
	}
	if first.err != nil {
		return "", first.err
	}
	payment, admitted, err := c.onePayment(ctx, r, append([]answer{first}, repeats...), "a repeat sent while it ran")
	if err != nil {
		return "", err
	}
	if admitted < 2 {
		return "", errors.New("the slow payment ended before a repeat reached it")
	}
	return fmt.Sprintf("repeats sent up to %v into the charge made only %v; a lock that expires later would not show",
		lastAdmitted.Round(time.Millisecond), payment), nil
}

// hangUp cuts a request off and finds out what became of its key. The best
// moment is when a duplicate's 409 proves that the request is running. Servers
// that queue duplicates, or are too quick for that, are cut off by the clock.
func (c *checker) hangUp(ctx context.Context) (string, error) {
	if !c.refusesReuse {
		return "", errNeedsReuse
	}
	if r := c.newPayment(); c.hangUpOnConflict(ctx, r) {
		return c.afterHangUp(ctx, r, true, "while a duplicate's 409 showed the request running")
	}
	if r := c.newPayment(); c.hangUpAfter(ctx, r, c.latency/2) {
		return c.afterHangUp(ctx, r, false, "half-way through a payment's usual time")
	}
	r := c.newPayment()
	c.hangUpAfter(ctx, r, 0) // No client can leave sooner, so this counts even if the reply was quicker.
	return c.afterHangUp(ctx, r, false, "as soon as the request was written")
}

// hangUpOnConflict reports whether one of two copies got 409 and the other was cut off.
func (c *checker) hangUpOnConflict(ctx context.Context, r request) bool {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	answers := c.burst(ctx, r, 2)
	witness := <-answers
	if witness.running() {
		hangUp()
	}
	cut := false
	for a := range answers {
		cut = witness.running() && a.err != nil
	}
	return cut
}

// hangUpAfter reports whether r was cut off, that long after it was written.
func (c *checker) hangUpAfter(ctx context.Context, r request, delay time.Duration) bool {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var cut atomic.Bool
	_, err := c.send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) {
			cut.Store(info.Err == nil)
			time.AfterFunc(delay, hangUp)
		},
	}), r)
	return err != nil && cut.Load()
}

// afterHangUp has never seen the first reply, so a plain repeat could not tell a
// replay from a second charge. Another amount under the key is paid only if the
// server has let the key go; its refusal shows no more than a kept fingerprint.
func (c *checker) afterHangUp(ctx context.Context, r request, wasRunning bool, when string) (string, error) {
	when = "the client hung up " + when
	forgotten := func(got reply) error {
		if wasRunning {
			return failed("%s; the server let the key go, and ran it again to make %v%s", when, got, got.origin())
		}
		return fmt.Errorf("%s, and the key then made a new %v: the server either never began the first request or let its key go", when, got)
	}
	if !wasRunning {
		if err := sleep(ctx, settleTime); err != nil {
			return "", err
		}
	}
	// Watch until well after the first request should have ended.
	const looks = 10
	remembered := false
	for range looks {
		if err := sleep(ctx, max(2*c.latency/looks, time.Millisecond)); err != nil {
			return "", err
		}
		got, err := c.ask(ctx, r.withOtherAmount(), 0)
		if err != nil {
			return "", err
		}
		if got.paid() && got.Amount != r.amount {
			return "", forgotten(got)
		}
		remembered = got.paid() || got.refused() || got.running()
	}
	got, err := c.repeatAsPair(ctx, r)
	if err == nil && got.status == http.StatusInternalServerError {
		got, err = c.ask(ctx, r, c.cfg.Timeout) // A second 500 is a stored one.
	}
	switch {
	case err != nil:
		return "", err
	case got.paid() && (got.replayed == "false" || got.heldKey > 0):
		return "", forgotten(got)
	case got.paid() && remembered:
		return fmt.Sprintf("%s; another amount made no payment, and a repeat got %v%s", when, got, got.origin()),
			c.replays(ctx, r, got, "a later repeat")
	case got.running():
		return "", failed("%s, and %v later the key still got %v", when, c.cfg.Timeout, got)
	case got.status == http.StatusInternalServerError:
		return "", failed("%s, which broke off the payment: a repeat got %v", when, got)
	}
	return "", fmt.Errorf("%s, and a repeat got %v", when, got)
}
