package stripe

import (
	"cmp"
	"fmt"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

var refundParams = params(`amount charge currency customer instructions_email metadata origin payment_intent reason
	refund_application_fee reverse_transfer`)

type refund struct {
	record
	origin         dialect.Origin
	of             *payment
	amount         int64
	status, reason string
}

func (r *refund) movement() dialect.Movement {
	return dialect.Movement{
		Origin: r.origin, ID: r.id, PaymentID: r.of.id, Amount: isoAmount(r.amount, r.of.currency),
		Currency: r.of.currency, Reference: referenceIn(r.metadata),
	}
}

// object expands what the request asks for under prefix. The form may be empty.
func (r *refund) object(f *form, prefix string) refundObject {
	p := r.of
	o := refundObject{
		head:   head{r.id, "refund", r.status, r.amount, p.currency, r.metadata, r.created},
		Reason: orNull(r.reason),
		Charge: expandable(p.charge.id, f.expands(prefix+"charge"), func() chargeObject { return p.chargeObject(p.charge) }),
	}
	if !p.direct {
		o.PaymentIntent = expandable(p.id, f.expands(prefix+"payment_intent"), func() intentObject { return p.intentObject(false) })
	}
	if r.status == failed {
		o.FailureReason = "expired_or_canceled_card"
	}
	return o
}

// paymentParam returns the parameter by which a request names a payment.
func (f *form) paymentParam() string {
	if f.text("charge") != "" {
		return "charge"
	}
	return "payment_intent"
}

// namedPayment returns the payment that the request names, or a refusal.
func (s *server) namedPayment(r request) (*payment, *apiError) {
	param := r.paymentParam()
	if p := s.payments.Get(r.text(param)); p != nil && p.account == r.Account {
		return p, nil
	}
	return nil, noSuch(param, r.text(param), param)
}

func (s *server) createRefund(r request) dialect.Route {
	r.allow(refundParams)
	r.require(r.paymentParam())
	amount, metadata := r.amount("amount"), r.metadata()
	reason := r.oneOf("reason", "duplicate", "fraudulent", "requested_by_customer")
	order := dialect.Movement{PaymentID: r.text(r.paymentParam()), Amount: amount, Reference: referenceIn(metadata)}
	if p := s.payments.Get(order.PaymentID); p != nil {
		order.PaymentID = p.id
	}
	return dialect.Route{Kind: dialect.Refund, Order: order, Run: func() dialect.Reply {
		p, refusal := s.namedPayment(r)
		if refusal == nil {
			refusal = p.checkRefund(amount)
		}
		if refusal != nil {
			return refusal.reply()
		}
		made := &refund{record: s.newRecord("re_", r.Account, metadata), origin: r.Origin, of: p, amount: cmp.Or(amount, p.received-p.refunded), reason: reason}
		s.beginRefund(made)
		return ok(made.object(r.form, ""))
	}}
}

func (p *payment) checkRefund(amount int64) *apiError {
	remains := p.received - p.refunded
	switch {
	case p.status != succeeded:
		return invalid("", "", p.id+" does not have a successful charge to refund.")
	case p.charge.behavior.disputed:
		return invalid("charge_disputed", "", "Charge "+p.charge.id+" has been charged back; cannot issue a refund.")
	case remains == 0:
		return invalid("charge_already_refunded", "", "Charge "+p.charge.id+" has already been refunded.")
	case amount > remains:
		return invalid("", "amount", fmt.Sprintf("Refund amount (%d) is greater than unrefunded amount on charge (%d)", amount, remains))
	}
	return nil
}

func (s *server) beginRefund(r *refund) {
	p, b := r.of, r.of.charge.behavior
	p.refunded, p.refunds = p.refunded+r.amount, append(p.refunds, r)
	s.refunds.Put(r.id, r)
	s.refundList.add(r)

	first, then := succeeded, dialect.BankSettles
	if b.pendingRefunds || b.debit() {
		first = pending
	}
	if b.failingRefunds {
		then = dialect.BankFails
	}
	s.enterRefund(r, first, "created")
	if first == pending || b.failingRefunds {
		s.host.At(s.host.Now().Add(bankTakes), func() { _ = s.actOnRefund(r, then) }) // the bank may have acted sooner
	}
}

func (s *server) enterRefund(r *refund, status, event string) {
	waitsFor := dialect.Nobody
	switch status {
	case pending:
		waitsFor = dialect.Bank
	case succeeded:
		s.host.Refund(r.movement())
	case failed:
		if r.of.refunded -= r.amount; r.status == succeeded {
			s.host.Reverse(r.id)
		}
	}
	r.status = status
	s.host.Await(waitsFor, r.id, r.movement())
	emit(s, r.account, "refund."+event, func() refundObject { return r.object(&form{}, "") })
}

func (s *server) actOnRefund(r *refund, verb dialect.Verb) error {
	switch {
	case verb == dialect.BankSettles && r.status == pending:
		s.enterRefund(r, succeeded, "updated")
	case verb == dialect.BankFails && r.status != failed:
		s.enterRefund(r, failed, failed)
	default:
		return fmt.Errorf("%s does not wait for that: its status is %s", r.id, r.status)
	}
	return nil
}

func (s *server) getRefund(r request, id string) dialect.Reply {
	if found := s.refunds.Get(id); found != nil && found.account == r.Account {
		return ok(found.object(r.form, ""))
	}
	return noSuch("refund", id, "").reply()
}
