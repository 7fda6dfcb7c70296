package stripe

import (
	"net/http"
	"strings"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// A behavior is what a payment method does. As with Stripe's test methods, its name
// decides: pm_card_chargeDeclinedLostCard holds the word "lostcard".
type behavior struct {
	methodType string
	missing    bool // Stripe does not know it
	spent      bool // it was used once without a customer
	slow       bool

	challenge      bool // 3-D Secure
	setUpAhead     bool // it needs no challenge off session
	decline        *decline
	staysPending   bool // a debit that waits for an act of the bank
	disputed       bool
	pendingRefunds bool
	failingRefunds bool
}

func (b behavior) debit() bool { return b.methodType != "card" }

type decline struct{ word, code, declineCode, message string }

// declines are tried in order.
var declines = []decline{
	{"insufficient", "card_declined", "insufficient_funds", "Your card has insufficient funds."},
	{"lostcard", "card_declined", "lost_card", "Your card was declined."},
	{"stolencard", "card_declined", "stolen_card", "Your card was declined."},
	{"fraudulent", "card_declined", "fraudulent", "Your card was declined."},
	{"radarblock", "card_declined", "fraudulent", "Your card was declined."},
	{"velocitylimit", "card_declined", "card_velocity_exceeded", "Your card was declined for repeated attempts."},
	{"expiredcard", "expired_card", "expired_card", "Your card has expired."},
	{"incorrectcvc", "incorrect_cvc", "incorrect_cvc", "Your card's security code is incorrect."},
	{"processingerror", "processing_error", "processing_error", "An error occurred while processing your card."},
	{"accountclosed", "account_closed", "", "The bank account has been closed."},
	{"noaccount", "no_account", "", "The bank account could not be located."},
	{"notauthorized", "debit_not_authorized", "", "The account's holder did not authorize the debit."},
	{"customerfail", "card_declined", "generic_decline", "Your card was declined."},
	{"declined", "card_declined", "generic_decline", "Your card was declined."},
}

var (
	needsChallenge  = &decline{"", "authentication_required", "authentication_required", "This payment requires authentication."}
	failedChallenge = &decline{"", "payment_intent_authentication_failure", "", "The payment method has failed authentication."}
	failedDebit     = &decline{"", "insufficient_funds", "", "The bank account has insufficient funds."}
)

func behaviorOf(method string) behavior {
	name := strings.ToLower(method)
	has := func(word string) bool { return strings.Contains(name, word) }
	b := behavior{
		methodType: "card", missing: has("missing"), spent: has("spent"), slow: has("slow"),
		challenge:  has("authenticationrequired") || has("threedsecure") && has("required") || has("challenge"),
		setUpAhead: has("setupforoffsession"), staysPending: has("processing"), disputed: has("dispute"),
		pendingRefunds: has("pendingrefund"), failingRefunds: has("refundfail"),
	}
	for i := range declines {
		if has(declines[i].word) {
			b.decline = &declines[i]
			break
		}
	}
	switch {
	case has("bankaccount"):
		b.methodType = "us_bank_account"
	case has("sepa"):
		b.methodType = "sepa_debit"
	}
	if b.debit() && (has("insufficient") || has("declined") || has("_failed")) {
		b.decline = failedDebit
	}
	return b
}

// refusal returns why a request cannot use the method at all, or nil.
func (b behavior) refusal(method string) *apiError {
	switch {
	case b.missing:
		return noSuch("PaymentMethod", method, "payment_method")
	case b.spent:
		return invalid("", "", "The provided PaymentMethod was previously used without being attached to a Customer, and may not be used again.")
	}
	return nil
}

func (d *decline) apiError(method string) *apiError {
	e := &apiError{
		status: http.StatusPaymentRequired, logCode: dialect.CardDeclined, Type: "card_error", Code: d.code,
		DeclineCode: d.declineCode, Message: d.message, PaymentMethod: &methodObject{ID: method, Object: "payment_method"},
	}
	switch {
	case d.declineCode == dialect.InsufficientFunds:
		e.logCode = dialect.InsufficientFunds
	case d == failedChallenge:
		e.Type = "invalid_request_error"
	}
	return e
}
