package stripe

import (
	"cmp"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// The parameters that Stripe's specification gives each endpoint.
const (
	sharedParams = ` amount_details capture_method excluded_payment_method_types hooks payment_details payment_method
		payment_method_data payment_method_options payment_method_types receipt_email setup_future_usage shipping `
	confirmOnlyParams = ` confirmation_token error_on_requires_action mandate mandate_data off_session radar_options
		return_url use_stripe_sdk client_secret `
	updateOnlyParams = ` amount application_fee_amount currency customer customer_account description metadata
		payment_method_configuration statement_descriptor statement_descriptor_suffix transfer_data transfer_group `
)

var (
	createParams  = params(sharedParams + confirmOnlyParams + updateOnlyParams + "automatic_payment_methods confirm confirmation_method on_behalf_of source")
	confirmParams = params(sharedParams + confirmOnlyParams)
	updateParams  = params(sharedParams + updateOnlyParams)
	cancelParams  = params("cancellation_reason")
	captureParams = params(`amount_details amount_to_capture application_fee_amount final_capture hooks metadata
		payment_details statement_descriptor statement_descriptor_suffix transfer_data`)
)

// A confirmation is what a request says of how to pay.
type confirmation struct {
	method, returnURL string
	buyer             presence
}

func (f *form) confirmation() confirmation {
	c := confirmation{method: cmp.Or(f.text("payment_method"), f.text("source"), f.text("confirmation_token")), returnURL: f.text("return_url")}
	if c.method == "" && f.has("payment_method_data") {
		c.method = "pm_" + cmp.Or(f.text("payment_method_data[card][token]"), f.text("payment_method_data[type]"))
	}
	if f.flag("error_on_requires_action") {
		c.buyer = noChallenges
	}
	if off := f.oneOf("off_session", "true", "false", "one_off", "recurring"); off != "" && off != "false" {
		c.buyer = offSession
	}
	return c
}

func (c confirmation) takes() time.Duration {
	if behaviorOf(c.method).slow {
		return time.Second
	}
	return 0
}

func (f *form) captureMethod() string {
	return f.oneOf("capture_method", "automatic", "automatic_async", "manual")
}

// draft returns a payment that is not yet stored.
func (r request) draft() *payment {
	p := &payment{record: record{metadata: r.metadata()}, customer: r.text("customer"), description: r.text("description")}
	p.amount, p.currency = r.price()
	return p
}

// store gives a draft its id.
func (s *server) store(r request, prefix string, p *payment) {
	p.record, p.origin = s.newRecord(prefix, r.Account, p.metadata), r.Origin
	s.payments.Put(p.id, p)
}

func (s *server) createIntent(r request) dialect.Route {
	r.allow(createParams)
	p, c, confirm := r.draft(), r.confirmation(), r.flag("confirm")
	p.method, p.captureMethod = c.method, cmp.Or(r.captureMethod(), "automatic_async")
	if r.flag("automatic_payment_methods[enabled]") {
		p.automatic = &automaticMethods{Enabled: true, AllowRedirects: cmp.Or(r.oneOf("automatic_payment_methods[allow_redirects]", "always", "never"), "always")}
		if r.has("payment_method_types") {
			r.refuse("", "automatic_payment_methods", "You may only specify one of these parameters: automatic_payment_methods, payment_method_types.")
		}
	}
	for _, name := range []string{"off_session", "return_url", "error_on_requires_action"} {
		if !confirm && r.values.Has(name) {
			r.refuse("", name, "The parameter `"+name+"` cannot be passed when creating a PaymentIntent unless `confirm` is set to true.")
		}
	}

	route := dialect.Route{Kind: dialect.Step, Order: p.movement(p.amount), Holds: p.captureMethod == "manual"}
	if confirm {
		route.Kind, route.Takes = dialect.Payment, c.takes()
	}
	route.Run = func() dialect.Reply {
		refusal := p.checkMethod(c.method)
		if confirm {
			refusal = p.checkConfirmation(&c)
		}
		if refusal != nil {
			return refusal.reply()
		}
		s.store(r, "pi_", p)
		p.secret = p.id + "_secret_" + digest(p.id+p.account)
		s.intentList.add(p)
		if p.method == "" {
			s.enter(p, requiresMethod, "created")
		} else {
			s.enter(p, requiresConfirmation, "created")
		}
		if confirm {
			return r.answer(p, s.confirm(p, c))
		}
		return r.answer(p, nil)
	}
	return route
}

// answer is the refusal, if there is one, or else the PaymentIntent.
func (r request) answer(p *payment, refusal *apiError) dialect.Reply {
	if refusal != nil {
		return refusal.reply()
	}
	return ok(p.intentObject(r.expands("latest_charge")))
}

// checkConfirmation fills in c's method, and returns why it cannot go ahead, or nil.
func (p *payment) checkConfirmation(c *confirmation) *apiError {
	// A customer stands for their default source.
	if c.method = cmp.Or(c.method, p.method, p.customer); c.method == "" {
		return invalid("payment_intent_unexpected_state", "", "You cannot confirm this PaymentIntent because it's missing a payment method.")
	}
	if p.automatic != nil && p.automatic.AllowRedirects != "never" && c.returnURL == "" && c.buyer != offSession {
		return invalid("", "", "Some of this PaymentIntent's payment methods might redirect your customer, so you must provide a `return_url`, "+
			"or set `automatic_payment_methods[allow_redirects]` to `never`.")
	}
	return p.checkMethod(c.method)
}

func (s *server) confirm(p *payment, c confirmation) *apiError {
	p.returnURL = c.returnURL
	return s.try(p, c.method, c.buyer)
}

// onIntent is the route of a request that does something to a PaymentIntent, and
// answers with it.
func (s *server) onIntent(r request, id string, kind dialect.Kind, do func(*payment) *apiError) dialect.Route {
	route := dialect.Route{Kind: kind, Run: func() dialect.Reply {
		p := s.findIntent(r.Account, id)
		if p == nil {
			return noSuch("payment_intent", id, "").reply()
		}
		p.listed = nil
		return r.answer(p, do(p))
	}}
	if p := s.payments.Get(id); p != nil {
		route.Order = p.movement(p.amount)
	}
	return route
}

func (s *server) findIntent(account, id string) *payment {
	if p := s.payments.Get(id); p != nil && p.account == account && p.id == id && !p.direct {
		return p
	}
	return nil
}

func (p *payment) unexpectedState(verb string) *apiError {
	return invalid("payment_intent_unexpected_state", "", "You cannot "+verb+" this PaymentIntent because it has a status of "+p.status+".").about(p)
}

func (s *server) confirmIntent(r request, id string) dialect.Route {
	r.allow(confirmParams)
	c, captureMethod := r.confirmation(), r.captureMethod()
	route := s.onIntent(r, id, dialect.Payment, func(p *payment) *apiError {
		if !p.confirmable() {
			return p.unexpectedState("confirm")
		}
		p.captureMethod = cmp.Or(captureMethod, p.captureMethod)
		if refusal := p.checkConfirmation(&c); refusal != nil {
			return refusal
		}
		p.origin = r.Origin
		return s.confirm(p, c)
	})
	route.Takes, route.Holds = c.takes(), captureMethod == "manual"
	return route
}

func (s *server) captureIntent(r request, id string) dialect.Route {
	r.allow(captureParams)
	amount, metadata := r.amount("amount_to_capture"), r.metadata()
	return s.onIntent(r, id, dialect.Payment, func(p *payment) *apiError {
		switch {
		case p.status != requiresCapture:
			return p.unexpectedState("capture")
		case amount > p.amount:
			return invalid("amount_too_large", "amount_to_capture", "The amount to capture is greater than the amount you can capture.").about(p)
		}
		p.origin = r.Origin
		s.addMetadata(p, metadata)
		s.receive(p, cmp.Or(amount, p.amount))
		return nil
	})
}

func (s *server) cancelIntent(r request, id string) dialect.Route {
	r.allow(cancelParams)
	reason := r.oneOf("cancellation_reason", "abandoned", "duplicate", "fraudulent", "requested_by_customer")
	return s.onIntent(r, id, dialect.Step, func(p *payment) *apiError {
		if !p.confirmable() && p.status != requiresCapture {
			return p.unexpectedState("cancel")
		}
		s.cancel(p, reason)
		return nil
	})
}

func (s *server) updateIntent(r request, id string) dialect.Route {
	r.allow(updateParams)
	amount, method, metadata := r.amount("amount"), r.text("payment_method"), r.metadata()
	return s.onIntent(r, id, dialect.Step, func(p *payment) *apiError {
		if (amount != 0 || method != "") && !p.confirmable() {
			return p.unexpectedState("update")
		}
		if refusal := p.checkMethod(method); refusal != nil {
			return refusal
		}
		p.amount, p.description = cmp.Or(amount, p.amount), cmp.Or(r.text("description"), p.description)
		if s.addMetadata(p, metadata); method != "" {
			p.method, p.status = method, requiresConfirmation
		}
		return nil
	})
}

func (s *server) addMetadata(p *payment, metadata map[string]string) {
	for key, value := range metadata {
		if p.updated == nil {
			p.updated = map[string]int64{}
		}
		p.metadata[key], p.updated[key] = value, s.host.Now().Unix()
		if x := s.indexes[indexKey{p.account, key}]; x != nil {
			x.add(p, value)
		}
	}
}

// createCharge serves the API that came before PaymentIntents, which has no challenges.
func (s *server) createCharge(r request) dialect.Route {
	p, c := r.draft(), r.confirmation()
	c.method = cmp.Or(c.method, p.customer)
	if p.direct, p.method = true, c.method; c.method == "" {
		r.require("source")
	}
	if r.oneOf("capture", "true", "false") == "false" {
		p.captureMethod = "manual"
	}
	return dialect.Route{Kind: dialect.Payment, Order: p.movement(p.amount), Holds: p.captureMethod == "manual", Takes: c.takes(), Run: func() dialect.Reply {
		if refusal := p.checkMethod(c.method); refusal != nil {
			return refusal.reply()
		}
		s.store(r, "ch_", p)
		if refusal := s.try(p, c.method, noChallenges); refusal != nil {
			return refusal.reply()
		}
		return ok(p.chargeObject(p.charge))
	}}
}

func (s *server) getCharge(r request, id string) dialect.Reply {
	if p := s.payments.Get(id); p != nil && p.account == r.Account {
		for c := p.charge; c != nil; c = c.earlier {
			if c.id == id {
				return ok(p.chargeObject(c))
			}
		}
	}
	return noSuch("charge", id, "").reply()
}
