package toss

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

const (
	codeStaleBalance = "NOT_MATCHES_REFUNDABLE_AMOUNT"
	codeNoSession    = "NOT_FOUND_PAYMENT_SESSION"
)

var failures = provider.Errors{
	Decode: decodeError, Meaning: failureMeaning, Missing: "NOT_FOUND_PAYMENT",
	Lasting: []string{
		"NOT_FOUND_BILLING", "NOT_FOUND_BILLING_KEY", "INVALID_BILL_KEY_REQUEST", // sources differ on the name
		"ALREADY_REMOVED_BILLING_KEY", "NOT_MATCHES_CUSTOMER_KEY", "BELOW_MINIMUM_AMOUNT",
		"EXCEED_MAX_REFUND_DUE", "NOT_ALLOWED_PARTIAL_REFUND", "EXCEED_CANCEL_AMOUNT_DISCOUNT_AMOUNT",
		"INVALID_BANK", "INVALID_REFUND_ACCOUNT_INFO", "INVALID_REFUND_ACCOUNT_NUMBER",
	},
}

var (
	// workMayBeDone are refusals that say that the work is done or under way, perhaps under another key.
	workMayBeDone = []string{
		"ALREADY_PROCESSED_PAYMENT", "ALREADY_COMPLETED_PAYMENT", "DUPLICATED_ORDER_ID", "DUPLICATED_REQUEST",
		"ALREADY_CANCELED_PAYMENT", "ALREADY_REFUND_PAYMENT", "ALREADY_REFUNDING_PAYMENT", "NOT_CANCELABLE_AMOUNT", codeStaleBalance,
	}

	decline = regexp.MustCompile(`^(REJECT_|EXCEED_MAX_(DAILY|MONTHLY|ONE|PAYMENT|AUTH|AMOUNT)|` +
		`(INVALID_(REJECT_CARD|STOPPED_CARD|CARD_(LOST_OR_STOLEN|EXPIRATION|NUMBER)|PASSWORD|ACCOUNT_INFO_RE_REGISTER)|` +
		`RESTRICTED_TRANSFER_ACCOUNT|NOT_SUPPORTED_CARD_TYPE|FDS_ERROR|REFUND_REJECTED)$)`)

	// Toss reports a failure at the bank or card company with a 400.
	upstreamFailure = regexp.MustCompile(`^FAILED_|_ERROR$|TIMEOUT`)
)

type failure struct{ Code, Message string }

func decodeError(body []byte) (code, message string) {
	var r struct {
		failure
		Error failure // the envelope of newer API versions
	}
	provider.DecodeFields(body, &r)
	return cmp.Or(r.Code, r.Error.Code), cmp.Or(r.Message, r.Error.Message)
}

func failureMeaning(status int, code string) engine.Meaning {
	switch {
	case status/100 != 4:
	case code == "IDEMPOTENT_REQUEST_PROCESSING", code == "ALREADY_PROCESSING_REQUEST":
		return engine.Processing
	case code == "FORBIDDEN_CONSECUTIVE_REQUEST":
		return engine.Retry
	case slices.Contains(workMayBeDone, code):
		return engine.Pending
	case decline.MatchString(code):
		return engine.Declined
	case upstreamFailure.MatchString(code):
		return engine.Doubt
	}
	return engine.StatusMeaning(status, code != "")
}
