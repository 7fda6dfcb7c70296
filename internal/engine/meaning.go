package engine

import "net/http"

// Meaning is what one reply says about a key. A reply is given its meaning
// once, and [state.next] alone decides what follows from it.
type Meaning int

// The first ten have the values of payonce.Meaning.
const (
	// Doubt says that the request may have run, and that resending is useless or unsafe.
	Doubt Meaning = iota
	// Retry says that the request may have run, and that a resend will tell.
	Retry
	// Processing says that the first request with this key is still running.
	Processing
	// Busy says that this request did not run, and may be resent.
	Busy
	// Refused is the API's word that this request did not run, and would be
	// refused again. It says nothing about earlier requests with the same key.
	Refused
	// KeyReused says that the key belongs to a different request.
	KeyReused
	// Pending is a whole answer in which money has not moved yet, but may.
	Pending
	// Succeeded is the verdict that the request was done.
	Succeeded
	// Declined is the verdict that the payment was tried and refused.
	Declined
	// NotExecuted is the verdict that no request with this key ran or will run.
	NotExecuted

	// Rejected is a refusal that the API does not define. A proxy may have made
	// it up after delivering the request, so it adds doubt.
	Rejected
	// Broken says that the server failed midway. The request is resent only if
	// the lookup answers Absent.
	Broken
	// Absent is a lookup's answer that no request with the key has run so far.
	Absent
)

// Verdict reports whether m settles whether money moved.
func (m Meaning) Verdict() bool { return m == Succeeded || m == Declined || m == NotExecuted }

// Answered reports whether no further request under the key can add anything to m for now.
func (m Meaning) Answered() bool { return m.Verdict() || m == KeyReused || m == Pending }

func (m Meaning) addsDoubt() bool { return m != Busy && m != Refused }

// failing reports whether m is a sign of a server or network in trouble.
func (m Meaning) failing() bool { return m == Retry || m == Busy }

// StatusMeaning is what the status of a failed write means when nothing else in
// the reply says more. own is whether the reply is recognisably the API's.
func StatusMeaning(status int, own bool) Meaning {
	switch status {
	case http.StatusConflict:
		return Doubt
	case http.StatusTooManyRequests:
		return Busy
	case http.StatusUnauthorized:
		return Refused
	case http.StatusPaymentRequired: // only the API's reader can tell its decline from a host's unpaid bill
		return Rejected
	case http.StatusRequestTimeout, http.StatusTooEarly,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return Retry
	}
	switch {
	case status/100 != 4:
		return Doubt
	case own && http.StatusText(status) != "": // proxies have statuses of their own, such as 499
		return Refused
	}
	return Rejected
}

// ReadFailure is the meaning of a failed request that moves no money, which is never a verdict.
func ReadFailure(r *Reply) Meaning {
	m := StatusMeaning(r.Status(), true)
	switch {
	case r.Err != nil:
		return Retry
	case m.failing():
		return m
	}
	return Refused
}
