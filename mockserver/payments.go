package mockserver

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	maxAmount       = 1<<53 - 1
	statusSucceeded = "succeeded"
	statusFailed    = "failed"
	declineMessage  = "the card was declined"
)

// An order is a request for a payment or a refund.
type order struct {
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentMethod string            `json:"paymentMethod"`
	PaymentID     string            `json:"paymentId"`
	Reference     string            `json:"reference"`
	Metadata      map[string]string `json:"metadata"`

	wholeAmount bool // a refund of all that remains
}

func (o order) validate(kind routeKind) error {
	switch {
	case !o.wholeAmount && (o.Amount < 1 || o.Amount > maxAmount):
		return fmt.Errorf("amount must be an integer from 1 to %d", int64(maxAmount))
	case kind == refundRoute && o.PaymentID == "":
		return errors.New("the id of the payment to refund is missing")
	case kind == refundRoute:
		return nil
	case len(o.Currency) != 3 || strings.Trim(o.Currency, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "":
		return errors.New("currency must be three letters, such as KRW")
	case o.PaymentMethod == "":
		return errors.New("the payment method is missing")
	}
	return nil
}

// A transaction is an order that the server has recorded.
type transaction struct {
	order
	id, key  string
	endpoint string
	created  time.Time
}

// A payment is a transaction that charged or was declined.
type payment struct {
	transaction
	account     string
	declineCode string // empty if it succeeded
	refunded    int64
}

func (p *payment) status() string {
	if p.declineCode != "" {
		return statusFailed
	}
	return statusSucceeded
}

// backend does what the request asks, with no regard to its key.
func (c *call) backend() reply {
	w := c.world
	what := func() string { return printable(c.logged.Method) + " " + printable(c.logged.Path) }
	switch {
	case c.route.kind == unknownRoute:
		return c.refusal(http.StatusNotFound, codeNotFound, "no such route: "+what())
	case w.cfg.upstream != nil:
		return c.forward()
	case c.route.needsUpstream:
		return c.refusal(http.StatusNotFound, codeNotFound, "the mock needs an upstream for "+what()+
			": by itself it answers only charges, refunds and payment intents with confirm=true")
	case c.route.kind == readRoute:
		return c.getPayment()
	}
	if err := cmp.Or(c.invalid, c.order.validate(c.route.kind)); err != nil {
		return c.refusal(http.StatusBadRequest, codeInvalidRequest, err.Error())
	}
	if strings.Contains(strings.ToLower(c.order.PaymentMethod), "slow") {
		w.sleepUntil(w.ctx, w.now().Add(time.Second))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if c.route.kind == refundRoute {
		return c.refund()
	}
	return c.pay()
}

// pay charges or declines. The caller holds c.world.mu.
func (c *call) pay() reply {
	w := c.world
	p := &payment{transaction: c.transact("pay_"), account: c.logged.Account}
	w.newer.payments[p.id] = p
	w.grow(300 + len(c.logged.Body) + 80*len(p.Metadata))

	switch method := strings.ToLower(p.PaymentMethod); {
	case strings.Contains(method, "insufficient"):
		p.declineCode = codeInsufficientFunds
	case strings.Contains(method, "declined"):
		p.declineCode = codeCardDeclined
	default:
		w.post(c, p.id, p.order)
		return w.cfg.dialect.payment(p)
	}
	return w.cfg.dialect.decline(p)
}

// refund pays back no more than remains. The caller holds c.world.mu.
func (c *call) refund() reply {
	p := c.findPayment(c.order.PaymentID)
	if p == nil {
		return c.noSuchPayment()
	}
	remains := p.Amount - p.refunded
	if p.declineCode != "" {
		remains = 0
	}
	if c.order.Amount > remains || remains == 0 {
		return c.refusal(http.StatusBadRequest, codeInvalidRequest, fmt.Sprintf("amount is more than the %d that remains of the payment", remains))
	}
	r := c.transact("ref_")
	if r.Currency = p.Currency; r.wholeAmount {
		r.Amount = remains
	}
	p.refunded += r.Amount
	c.world.post(c, r.id, r.order)
	return c.world.cfg.dialect.refund(&r)
}

func (c *call) getPayment() reply {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	if p := c.findPayment(c.route.id); p != nil {
		return c.world.cfg.dialect.payment(p)
	}
	return c.noSuchPayment()
}

func (c *call) noSuchPayment() reply {
	return c.refusal(http.StatusNotFound, codeNotFound, "no such payment")
}

// findPayment returns nil unless the payment is the account's own. The caller
// holds c.world.mu.
func (c *call) findPayment(id string) *payment {
	if p := cmp.Or(c.world.newer.payments[id], c.world.older.payments[id]); p != nil && p.account == c.logged.Account {
		return p
	}
	return nil
}

// transact gives the order an id. The caller holds c.world.mu.
func (c *call) transact(prefix string) transaction {
	c.world.lastID++
	return transaction{
		order: c.order, id: prefix + strconv.Itoa(c.world.lastID), key: c.logged.Key,
		endpoint: c.route.endpoint, created: c.world.now().UTC().Truncate(time.Millisecond),
	}
}
