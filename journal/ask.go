package journal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

// verb is what the provider is asked to do about an attempt.
type verb int

const (
	look  verb = iota // change nothing
	send              // move the money, at most once for the key
	block             // end it, unless it is held or waits for the buyer
	end               // end it, unless it is held
	void              // end it
)

// route reaches the provider of an attempt: an account, or a registered operation.
type route interface {
	can(verb) bool
	// ask does v about a, which is one of h. clean says that no earlier send of a can have run.
	ask(ctx context.Context, v verb, h history, a *attempt, clean bool) finding
	// stamp notes in a that it goes by this route.
	stamp(a *attempt)
}

// finding is what the provider said.
type finding struct {
	provider.Result
	value any            // for Succeeded and Held
	err   *payonce.Error // otherwise

	// about is the number of the attempt that it describes.
	about int
	// unsent is set if no request that can move money left the machine.
	unsent    bool
	untracked bool
	// inferred is set if it holds only as long as nobody else has sent the attempt.
	inferred bool
	// unclaimed is set if the payment id that the caller chose is another order's.
	unclaimed bool
	// keyHasWorked is set if the provider has ever accepted the API key that asked.
	keyHasWorked bool
}

func unsure(a *attempt, cause error) finding { return finding{err: unknown(a, cause)} }

// cannotBeAsked reports whether the API turned the question down, and would again.
func (f *finding) cannotBeAsked() bool {
	if f.State != provider.Unsure {
		return false
	}
	passing := []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}
	return errors.Is(f.err, errors.ErrUnsupported) || f.err.StatusCode/100 == 4 && !slices.Contains(passing, f.err.StatusCode)
}

// letsRefusalStand reports whether the refusal that a met is all that will ever be known of it.
// A 401 can be mended with another API key, unless no key has ever been accepted for a.
func (f *finding) letsRefusalStand(a *attempt) bool {
	return a.state == refused && f.cannotBeAsked() && (f.err.StatusCode != http.StatusUnauthorized || a.credential == "" && !f.keyHasWorked)
}

// routeOf returns the only route by which a may be sent, blocked or judged absent.
func (b *books) routeOf(ctx context.Context, h history, a *attempt) (route, error) {
	if a.provider != "" {
		return b.accountOf(ctx, h, a)
	}
	if op := b.operation(a.via); op != nil {
		return op, nil
	}
	return nil, fmt.Errorf("this journal does not have the operation %q", a.via)
}

// hasRoute reports whether routeOf can possibly succeed.
func (b *books) hasRoute(a *attempt) bool {
	return a.provider == "" && b.operation(a.via) != nil || len(b.accountsAt(a)) > 0
}

const (
	// maxAsk bounds a talk with the provider, and so how long after sentAt a request can leave.
	maxAsk = 15 * time.Minute
	// absenceWait is how long after its last send an attempt may still arrive,
	// at a provider that cannot block it.
	absenceWait = time.Hour
)

// barsKeys reports whether a's provider can make a key that it has not seen dead.
// There, an attempt that a block leaves absent may be held up inside the provider.
func (a *attempt) barsKeys() bool { return a.provider == ownContract || a.provider == "stripe" }

// absentAt returns the time from which a is over if a provider that cannot bar keys has no trace of it.
func (a *attempt) absentAt() int64 {
	if a.Watched { // it met a 500, which the provider has a day to make good
		return after(a.sentAt, 24*time.Hour+absenceWait)
	}
	return after(a.sentAt, absenceWait)
}

// examine does v about a, and follows up an answer that calls for it.
func examine(ctx context.Context, r route, v verb, h history, a *attempt, clean bool) finding {
	began := now()
	f := askSparingHolds(ctx, r, v, h, a, clean)
	f.about, f.inferred = a.number, clean && (f.State == provider.Refused || f.State == provider.Dead)

	switch {
	case f.State == provider.Mismatch && a.ChoseID && a.state.oneOf(doubt, refused):
		f.judgeChoice(a, clean && f.unsent && a.revision == 1)

	case f.State == provider.Dead && a.ChoseID && clean:
		f.unclaimed = true // nothing has shown that the id is this order's

	case f.State == provider.Mismatch && a.kind == provider.Capture && h.last(isHeld) != nil:
		// Another amount may have been captured elsewhere, as in a dashboard.
		hold := h.last(isHeld)
		if g := r.ask(ctx, look, h, hold, false); g.State == provider.Succeeded {
			g.about = hold.number
			return g
		}

	case f.State == provider.Mismatch:
		// The key may have run with a request that it carried before this one.
		for i := a.number - 2; i >= 0 && h[i].intent.Key() == a.intent.Key(); i-- {
			earlier := h[i]
			earlier.intent = a.intent
			if g := askSparingHolds(ctx, r, v, h, &earlier, false); g.isVerdict() {
				g.about = earlier.number
				return g
			}
		}

	case f.State == provider.Failed && a.state.oneOf(doubt, refused, running):
		// No buyer is at work on it, but one could try again until it is blocked.
		if g := askSparingHolds(ctx, r, end, h, withHandle(a, f.Handle), false); g.isVerdict() {
			if g.State == provider.Dead || g.State == provider.Declined {
				g.State, g.err = provider.Declined, declinedAs(f.err)
			}
			g.about, g.ServerFailed = a.number, g.ServerFailed || f.ServerFailed
			return g
		}

	case f.State == provider.Absent && v >= block && !a.barsKeys() && a.state.oneOf(doubt, refused, waiting) && began >= a.absentAt():
		f.State, f.inferred, f.ServerFailed = provider.Dead, true, true
		f.err = &payonce.Error{Intent: a.intent, Outcome: payonce.NotExecuted, Code: "abandoned",
			Err: errors.New("the provider had no trace of it an hour after it was last sent")}
	}
	return f
}

// askSparingHolds makes sure that end voids no hold: it first blocks, which reports one.
func askSparingHolds(ctx context.Context, r route, v verb, h history, a *attempt, clean bool) finding {
	if !r.can(v) {
		return unsure(a, worded{"the operation has no Resolve", errors.ErrUnsupported})
	}
	if v == end && a.kind == provider.Hold {
		if f := r.ask(ctx, block, h, a, clean); f.State != provider.Waiting && f.State != provider.Failed {
			return f
		}
	}
	return r.ask(ctx, v, h, a, clean)
}

func (f *finding) isVerdict() bool {
	return f.State == provider.Succeeded || f.State == provider.Held || f.State == provider.Declined || f.State == provider.Dead
}

func withHandle(a *attempt, handle string) *attempt {
	copied := *a
	if handle != "" {
		copied.Handle = handle
	}
	return &copied
}

// declinedAs returns the error of a failed try once nobody can try again.
func declinedAs(e *payonce.Error) *payonce.Error {
	return &payonce.Error{Outcome: payonce.Declined, Intent: e.Intent, StatusCode: e.StatusCode, Code: e.Code,
		Message: e.Message, RequestID: e.RequestID, PaymentID: e.PaymentID, Attempts: e.Attempts}
}
