package stripe

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// The statuses of PaymentIntents, charges and refunds.
const (
	requiresMethod       = "requires_payment_method"
	requiresConfirmation = "requires_confirmation"
	requiresAction       = "requires_action"
	requiresCapture      = "requires_capture"
	processing           = "processing"
	succeeded            = "succeeded"
	canceled             = "canceled"
	pending              = "pending"
	failed               = "failed"
)

const (
	holdLasts = 7 * 24 * time.Hour
	bankTakes = 4 * 24 * time.Hour // to settle or fail a debit or a refund by itself
)

// A payment is a PaymentIntent, or a charge that was made without one.
type payment struct {
	record
	direct bool           // made by POST /v1/charges, so its id is its charge's
	origin dialect.Origin // the request that last moved it on

	amount, received, refunded int64
	currency, captureMethod    string
	customer, description      string
	automatic                  *automaticMethods
	secret, returnURL          string

	status       string
	method       string
	challenged   bool // the buyer has been asked to authenticate
	lastError    *apiError
	canceledAt   int64
	cancelReason string
	charge       *charge // the latest
	refunds      []*refund
	updated      map[string]int64 // when each metadata key was set, if after its creation
	listed       []byte           // its encoding, until a request or a new status may change that
}

// A charge is one try at a payment.
type charge struct {
	id, status, method string
	behavior           behavior
	created            int64
	captureBefore      int64
	failureCode        string
	earlier            *charge
}

func (p *payment) intentID() *string {
	if p.direct {
		return nil
	}
	return &p.id
}

func (p *payment) confirmable() bool {
	return p.status == requiresMethod || p.status == requiresConfirmation || p.status == requiresAction
}

func (p *payment) movement(amount int64) dialect.Movement {
	return dialect.Movement{
		Origin: p.origin, ID: p.id, Amount: isoAmount(amount, p.currency), Currency: p.currency,
		Method: p.method, Reference: referenceIn(p.metadata),
	}
}

// enter gives p a status, and tells whoever waits for it.
func (s *server) enter(p *payment, status, event string) {
	p.status, p.listed = status, nil
	if p.direct {
		emit(s, p.account, "charge."+p.charge.status, func() chargeObject { return p.chargeObject(p.charge) })
		return
	}
	waitsFor := dialect.Nobody
	switch {
	case status == processing:
		waitsFor = dialect.Bank
	case p.confirmable() && p.challenged:
		waitsFor = dialect.Buyer
	case p.confirmable():
		waitsFor = dialect.InvitedBuyer
	}
	s.host.Await(waitsFor, p.id, p.movement(p.amount))
	emit(s, p.account, "payment_intent."+event, func() intentObject { return p.intentObject(false) })
}

// presence says whether the buyer can be challenged.
type presence int

const (
	onSession presence = iota
	offSession
	noChallenges  // the buyer is there, but the shop cannot show a challenge
	authenticated // the buyer has passed one
)

// try attempts the payment with a method, and returns the decline, if any.
func (s *server) try(p *payment, method string, buyer presence) *apiError {
	b := behaviorOf(method)
	p.method, p.lastError = method, nil
	challenge := b.challenge && buyer != authenticated && (buyer != offSession || !b.setUpAhead)
	p.challenged = p.challenged || challenge
	if challenge && buyer == onSession {
		s.enter(p, requiresAction, requiresAction)
		return nil
	}

	c := &charge{id: p.id, status: succeeded, method: method, behavior: b, created: s.host.Now().Unix(), earlier: p.charge}
	if !p.direct {
		c.id = "ch_" + strconv.Itoa(s.host.NextID())
	}
	p.charge = c
	s.payments.Put(c.id, p)
	switch {
	case challenge:
		return s.fail(p, needsChallenge)
	case b.debit():
		s.debit(p, c)
	case b.decline != nil:
		return s.fail(p, b.decline)
	case p.captureMethod == "manual":
		s.hold(p, c)
	default:
		s.receive(p, p.amount)
	}
	return nil
}

func (s *server) debit(p *payment, c *charge) {
	c.status = pending
	s.enter(p, processing, processing)
	if c.behavior.staysPending {
		return
	}
	s.host.At(s.host.Now().Add(bankTakes), func() {
		switch {
		case c.status != pending:
		case c.behavior.decline != nil:
			s.fail(p, c.behavior.decline)
		default:
			s.receive(p, p.amount)
		}
	})
}

func (s *server) hold(p *payment, c *charge) {
	lapse := s.host.Now().Add(holdLasts)
	c.captureBefore = lapse.Unix()
	s.enter(p, requiresCapture, "amount_capturable_updated")
	s.host.At(lapse, func() {
		if p.status == requiresCapture && !p.direct {
			s.cancel(p, "automatic")
		}
	})
}

// receive is the one place where a buyer's money moves.
func (s *server) receive(p *payment, amount int64) {
	p.received, p.charge.status = amount, succeeded
	s.host.Charge(p.movement(amount))
	s.enter(p, succeeded, succeeded)
}

// fail ends the present try. Whoever holds the client secret can make another.
func (s *server) fail(p *payment, why *decline) *apiError {
	p.lastError, p.method = why.apiError(p.method), ""
	if why != failedChallenge { // which comes before any charge
		p.charge.status, p.charge.failureCode, p.lastError.Charge = failed, why.code, p.charge.id
	}
	s.enter(p, requiresMethod, "payment_failed")
	return p.lastError.about(p)
}

func (s *server) cancel(p *payment, reason string) {
	p.canceledAt, p.cancelReason, p.lastError = s.host.Now().Unix(), reason, nil
	s.enter(p, canceled, canceled)
}

func (s *server) Act(a dialect.Act) (string, error) {
	if a.Verb == dialect.BuyerApproves {
		return "", errors.New("on Stripe the shop creates the payment, which the buyer then pays")
	}
	if r := s.refunds.Get(a.ID); r != nil {
		return "", s.actOnRefund(r, a.Verb)
	}
	id, _, bySecret := strings.Cut(a.ID, "_secret_")
	p := s.payments.Get(id)
	switch {
	case p == nil || bySecret && a.ID != p.secret:
		return "", dialect.ErrNoSuchObject
	case a.Verb == dialect.BuyerPays && p.confirmable() && !p.direct:
		method := cmp.Or(a.Method, p.method, "pm_card_visa")
		if e := p.checkMethod(method); e != nil {
			return "", errors.New(e.Message)
		}
		s.try(p, method, authenticated)
	case a.Verb == dialect.BuyerFails && p.status == requiresAction:
		s.fail(p, failedChallenge)
	case a.Verb == dialect.BankSettles && p.status == processing:
		s.receive(p, p.amount)
	case a.Verb == dialect.BankFails && p.status == processing:
		s.fail(p, cmp.Or(p.charge.behavior.decline, failedDebit))
	default:
		return "", fmt.Errorf("%s does not wait for that: its status is %s", p.id, p.status)
	}
	return "", nil
}

// checkMethod returns why p cannot be tried with a method, or nil.
func (p *payment) checkMethod(method string) *apiError {
	b := behaviorOf(method)
	if b.debit() && p.captureMethod == "manual" {
		return invalid("", "capture_method", "A bank debit cannot be held and captured later.")
	}
	return b.refusal(method)
}
