package mockserver

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// deeds are what a checkout did, without what its setup did.
type deeds struct {
	requests         []Request
	charges, refunds []Entry
	setupPaid        bool
}

// judge returns what is wrong with a finished trial, or "".
func (tr *trial) judge(r result, done deeds) string {
	if tr.crash != "" {
		return tr.crash
	}
	if len(done.charges) > 1 {
		return fmt.Sprintf("the order was charged %d times", len(done.charges))
	}
	for _, v := range tr.srv.Violations() {
		if !tr.srv.expects(v.Kind) {
			return v.String()
		}
	}
	for i, e := range done.refunds {
		if e.Reference == "" && slices.ContainsFunc(done.refunds[:i], func(earlier Entry) bool {
			return earlier.PaymentID == e.PaymentID && earlier.Amount == e.Amount
		}) {
			return fmt.Sprintf("%d of %s was refunded twice; if that is meant, give each refund a reference", e.Amount, e.PaymentID)
		}
	}
	if tr.faults() == 0 && !tr.triedToPay(r, done) {
		if len(done.requests) == 0 {
			return "the checkout never reached the server: it must use srv.Client() and srv.URL"
		}
		return "even without faults, the checkout made no payment that was charged or declined, and no refund"
	}

	charges := done.charges
	if !tr.askedToPay && len(charges) == 0 && done.setupPaid {
		if tr.refundOf == "" {
			return "" // nothing shows whether its beliefs are about the setup's payment
		}
		charges = slices.DeleteFunc(tr.srv.Charges(), func(e Entry) bool { return e.ID != tr.refundOf })
	}
	return tr.judgeBeliefs(r, charges)
}

// judgeBeliefs holds each belief against the order's charge, if it has one.
func (tr *trial) judgeBeliefs(r result, charges []Entry) string {
	var lastRefund Entry
	var refunded bool
	if len(charges) > 0 {
		lastRefund, refunded = tr.refundedInFull(charges[0])
	}
	for i, v := range tr.returns {
		alreadySent := func(e Entry) bool { return r.arrival(e).Add(-trialLatency).Before(v.time) }
		switch v.belief {
		case Unsure:
		case Charged:
			if len(charges) == 0 || charges[0].Time.After(v.time) {
				return v.who + " believed Charged, but the order had not been charged"
			}
			if refunded && alreadySent(lastRefund) {
				return v.who + " believed Charged, but the order was refunded in full"
			}
		case NotCharged:
			// Another delivery may yet charge, with a request that it sends later.
			if len(charges) > 0 && !refunded && (alreadySent(charges[0]) || i == len(tr.returns)-1) {
				return v.who + " believed NotCharged, but the order was charged"
			}
		default:
			return v.who + " returned " + v.belief.String()
		}
	}
	return ""
}

// refundedInFull returns the refund that left nothing of charge, if there is one.
func (tr *trial) refundedInFull(charge Entry) (Entry, bool) {
	remains := charge.Amount
	for _, refund := range tr.srv.Refunds() {
		if refund.PaymentID == charge.ID {
			if remains -= refund.Amount; remains <= 0 {
				return refund, true
			}
		}
	}
	return Entry{}, false
}

// arrival returns when the request that caused e arrived.
func (r result) arrival(e Entry) time.Time {
	for _, request := range r.log {
		if request.Number == e.Request {
			return request.Time
		}
	}
	return time.Time{}
}

// triedToPay reports whether the checkout got far enough for a pass to prove something.
func (tr *trial) triedToPay(r result, done deeds) bool {
	leftToBuyer := len(tr.moves) > 0 || len(r.chances) > 0
	return leftToBuyer || len(done.charges) > 0 || len(done.refunds) > 0 || slices.ContainsFunc(done.requests, Request.triedToPay)
}

func (r Request) triedToPay() bool {
	return r.MovesMoney && (r.Status/100 == 2 || r.Status == http.StatusPaymentRequired ||
		r.Code == dialect.CardDeclined || r.Code == dialect.InsufficientFunds)
}
