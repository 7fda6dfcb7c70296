package payonce

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	// A refusal because the work is done, perhaps under another key, is not "no money moved".
	alreadyDone = regexp.MustCompile(`(?i)already|duplicate|previously|fully_refunded`)

	tossDecline = regexp.MustCompile(`^(REJECT_|EXCEED_MAX_(DAILY|MONTHLY|ONE|PAYMENT|AUTH|AMOUNT)|` +
		`INVALID_(REJECT_CARD|STOPPED_CARD|CARD_(LOST_OR_STOLEN|EXPIRATION|NUMBER)|PASSWORD)$|FDS_ERROR$|REFUND_REJECTED$)`)

	// Toss reports a failure at the bank or card company with a 400.
	tossUpstreamFailure = regexp.MustCompile(`^FAILED_|_ERROR$|TIMEOUT`)
)

// stateMeaning reads the state of a payment. A reply without one is not the
// provider's, and a state never seen before is no verdict.
func stateMeaning(state string, moved, declined []string) Meaning {
	switch {
	case state == "":
		return MeansRetry
	case slices.Contains(moved, state):
		return MeansSucceeded
	case slices.Contains(declined, state):
		return MeansDeclined
	}
	return MeansPending
}

// unlistedFailure reads an error that the profile has no rule for. A 402 that
// the provider did not explain is not known to be its decline.
func unlistedFailure(status int) Meaning {
	if status == http.StatusPaymentRequired {
		return MeansDoubt
	}
	return statusMeaning(status)
}

// decodeFields fills what it can and leaves the rest zero: no reader draws a
// verdict from a zero field.
func decodeFields[T any](body []byte, fields *T) {
	_ = json.Unmarshal(body, fields)
}

// decodeRequest is decodeFields for the request that resp answers.
func decodeRequest[T any](resp *http.Response, fields *T) {
	if resp.Request.GetBody == nil {
		return
	}
	if body, err := resp.Request.GetBody(); err == nil {
		defer body.Close()
		_ = json.NewDecoder(body).Decode(fields)
	}
}

func stripeResult(_ *http.Response, body []byte) Meaning {
	var r struct {
		Object, Status string
		Captured       *bool
		LastError      *struct{} `json:"last_payment_error"`
	}
	decodeFields(body, &r)
	switch {
	case r.Object == "":
		return MeansRetry
	case r.Object == "transfer", r.Object == "transfer_reversal", r.Object == "fee_refund":
		return MeansSucceeded // these have no status: they exist once the money has moved
	case r.Status == "succeeded" && r.Captured != nil && !*r.Captured:
		return MeansPending
	case r.Status == "requires_payment_method" && r.LastError != nil:
		return MeansDeclined
	}
	return stateMeaning(r.Status, []string{"succeeded", "paid"}, []string{"failed"})
}

func stripeFailure(resp *http.Response, body []byte) Meaning {
	var r struct {
		Error struct {
			Type, Code, Message string
			Intent              struct{ Status string } `json:"payment_intent"`
		}
	}
	decodeFields(body, &r)
	e, status := r.Error, resp.StatusCode
	stored := resp.Header.Get("Idempotent-Replayed") == "true"
	intentMayPay := slices.Contains([]string{"succeeded", "processing", "requires_action", "requires_capture"}, e.Intent.Status)

	if status/100 == 4 && status != http.StatusTooManyRequests {
		switch {
		case e.Code == "idempotency_key_in_use":
			return MeansProcessing
		case e.Type == "idempotency_error":
			return MeansKeyReused
		case intentMayPay, e.Code == "invoice_payment_intent_requires_action", e.Code == "token_in_use":
			return MeansPending
		case status == http.StatusPaymentRequired && e.Type != "":
			return MeansDeclined
		case alreadyDone.MatchString(e.Code + e.Message), // a paid invoice has no code
			e.Code == "payment_intent_unexpected_state" && e.Intent.Status == "":
			return MeansPending
		}
	}

	meaning := unlistedFailure(status)
	if status == http.StatusFailedDependency {
		meaning = MeansDoubt // it failed outside Stripe, after the request began
	}
	switch hint := resp.Header.Get("Stripe-Should-Retry"); {
	case hint == "true" && meaning != MeansBusy:
		return MeansRetry
	case stored && meaning == MeansRefused:
		return MeansNotExecuted
	case !stored && hint != "false":
		return meaning
	case meaning == MeansBusy, meaning == MeansRefused:
		return MeansRefused
	}
	return MeansDoubt
}

func payPalResult(resp *http.Response, body []byte) Meaning {
	type payment struct{ Status string }
	var r struct {
		ID, Status string
		Units      []struct {
			Payments struct{ Captures, Authorizations []payment }
		} `json:"purchase_units"`
	}
	decodeFields(body, &r)
	// A repeat is answered with today's state, so a capture may since have been refunded.
	moved := []string{"COMPLETED", "PARTIALLY_REFUNDED", "REFUNDED"}
	declined := []string{"DECLINED", "DENIED", "FAILED"}
	if r.ID == "" {
		return MeansRetry
	}
	if !strings.Contains(routeOf(resp.Request), "/v2/checkout/orders") {
		return stateMeaning(r.Status, moved, declined)
	}

	// An order is COMPLETED even if its capture was declined or is pending, so
	// only its payments count, and only when they all agree.
	var meanings []Meaning
	for _, unit := range r.Units {
		payments := unit.Payments.Captures
		if len(payments) == 0 {
			payments = unit.Payments.Authorizations
		}
		if len(payments) == 0 {
			return MeansPending
		}
		for _, p := range payments {
			meanings = append(meanings, stateMeaning(p.Status, moved, declined))
		}
	}
	if meanings = slices.Compact(meanings); len(meanings) == 1 {
		return meanings[0]
	}
	return MeansPending
}

func payPalFailure(resp *http.Response, body []byte) Meaning {
	if resp.StatusCode/100 == 5 {
		return MeansRetry // PayPal documents every 5xx as safe to send again
	}
	var r struct {
		Name    string
		Details []struct{ Issue string }
	}
	decodeFields(body, &r)
	issue := r.Name
	if len(r.Details) > 0 {
		issue = cmp.Or(r.Details[0].Issue, issue)
	}
	switch issue {
	case "PREVIOUS_REQUEST_IN_PROGRESS", "ORDER_COMPLETION_IN_PROGRESS":
		return MeansProcessing
	case "DUPLICATE_REQUEST_ID":
		return MeansKeyReused
	case "INSTRUMENT_DECLINED", "TRANSACTION_REFUSED", "PAYER_CANNOT_PAY", "CARD_EXPIRED", "COMPLIANCE_VIOLATION",
		"DECLINED_DUE_TO_RELATED_TXN", "REDIRECT_PAYER_FOR_ALTERNATE_FUNDING", "MAX_NUMBER_OF_PAYMENT_ATTEMPTS_EXCEEDED",
		"PAYER_ACCOUNT_LOCKED_OR_CLOSED", "PAYER_ACCOUNT_RESTRICTED", "PAYEE_BLOCKED_TRANSACTION", "TRANSACTION_BLOCKED_BY_PAYEE":
		return MeansDeclined
	case "AGREEMENT_ALREADY_CANCELLED":
		return MeansRefused
	}
	if alreadyDone.MatchString(issue) {
		return MeansPending
	}
	return unlistedFailure(resp.StatusCode)
}

func tossResult(resp *http.Response, body []byte) Meaning {
	var r struct {
		PaymentKey, OrderID, Status string
		TotalAmount                 float64
		Discount                    *struct{}
		Cancels                     []struct {
			CancelStatus string
			CancelAmount float64
		}
	}
	decodeFields(body, &r)
	if r.PaymentKey == "" {
		return MeansRetry
	}
	if strings.HasSuffix(routeOf(resp.Request), "/cancel") {
		var sent struct{ CancelAmount json.Number }
		decodeRequest(resp, &sent)
		amount, err := sent.CancelAmount.Float64()
		shown := err != nil // a cancel of all that remains names no amount
		for _, c := range r.Cancels {
			if cmp.Or(c.CancelStatus, "DONE") != "DONE" {
				return MeansPending
			}
			shown = shown || c.CancelAmount == amount
		}
		if !shown && len(r.Cancels) > 0 {
			return MeansKeyReused
		}
		return stateMeaning(r.Status, []string{"CANCELED", "PARTIAL_CANCELED"}, nil)
	}

	// Toss does not compare payloads: a reused key gets another order's payment.
	var sent struct {
		OrderID string
		Amount  json.Number // sent as a number or as text
	}
	decodeRequest(resp, &sent)
	amount, err := sent.Amount.Float64()
	if sent.OrderID != "" && sent.OrderID != r.OrderID || err == nil && amount != r.TotalAmount && r.Discount == nil {
		return MeansKeyReused
	}
	return stateMeaning(r.Status, []string{"DONE"}, []string{"ABORTED", "EXPIRED"})
}

func tossFailure(resp *http.Response, body []byte) Meaning {
	var r struct {
		Code  string
		Error struct{ Code string } // the envelope of newer API versions
	}
	decodeFields(body, &r)
	switch code := cmp.Or(r.Code, r.Error.Code); {
	case resp.StatusCode/100 != 4:
		return statusMeaning(resp.StatusCode)
	case code == "IDEMPOTENT_REQUEST_PROCESSING", code == "ALREADY_PROCESSING_REQUEST":
		return MeansProcessing
	case code == "FORBIDDEN_CONSECUTIVE_REQUEST":
		return MeansRetry
	case alreadyDone.MatchString(code):
		return MeansPending
	case tossDecline.MatchString(code):
		return MeansDeclined
	case tossUpstreamFailure.MatchString(code):
		return MeansDoubt
	default:
		return unlistedFailure(resp.StatusCode)
	}
}

func portOneResult(resp *http.Response, body []byte) Meaning {
	var r struct {
		Payment      struct{ PaidAt string }
		Cancellation struct{ Status string }
	}
	decodeFields(body, &r)
	if r.Payment.PaidAt == "" {
		return stateMeaning(r.Cancellation.Status, []string{"SUCCEEDED"}, []string{"FAILED"})
	}
	if strings.HasSuffix(routeOf(resp.Request), "/instant") {
		// A virtual account gets a paidAt when it is issued: only the request tells it from a card.
		var sent struct{ Method struct{ Card *struct{} } }
		if decodeRequest(resp, &sent); sent.Method.Card == nil {
			return MeansPending
		}
	}
	return MeansSucceeded
}

func portOneFailure(resp *http.Response, body []byte) Meaning {
	var r struct{ Type string }
	decodeFields(body, &r)
	switch {
	case r.Type == "IDEMPOTENCY_OUTSTANDING_REQUEST":
		return MeansProcessing
	case r.Type == "PG_PROVIDER":
		return MeansDoubt // a decline or a gateway's timeout, and a resend only replays it
	case r.Type == "BILLING_KEY_ALREADY_DELETED":
		return MeansRefused
	case alreadyDone.MatchString(r.Type):
		return MeansPending
	case strings.HasPrefix(r.Type, "IDEMPOTENCY_"), resp.StatusCode == http.StatusUnprocessableEntity:
		return MeansKeyReused // undocumented, but what the draft that PortOne follows prescribes
	case resp.StatusCode == http.StatusConflict && r.Type != "":
		return MeansRefused
	}
	return unlistedFailure(resp.StatusCode)
}

func ietfResult(resp *http.Response, body []byte) Meaning {
	var r struct{ Status string }
	decodeFields(body, &r)
	switch {
	case len(body) == 0 && resp.StatusCode == http.StatusOK, len(body) > 0 && !json.Valid(body):
		return MeansRetry
	case resp.StatusCode == http.StatusAccepted, r.Status == "":
		return MeansPending
	}
	return stateMeaning(strings.ToLower(r.Status), []string{"succeeded", "completed", "paid"}, []string{"failed", "declined"})
}

func ietfFailure(resp *http.Response, body []byte) Meaning {
	switch resp.StatusCode {
	case http.StatusConflict:
		return MeansProcessing
	case http.StatusUnprocessableEntity:
		return MeansKeyReused
	case http.StatusPaymentRequired:
		if json.Valid(body) {
			return MeansDeclined
		}
	}
	meaning := unlistedFailure(resp.StatusCode)
	if meaning == MeansRefused && alreadyDone.Match(body) {
		return MeansPending
	}
	return meaning
}
