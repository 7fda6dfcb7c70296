package payonce

// Meaning is what one reply says about a write. It decides whether the write
// is sent again and what its [Outcome] is.
//
// Doubt is sticky: once a request may have run, the outcome is [Unknown] until
// a reply means Succeeded, Declined or NotExecuted. Those three are verdicts.
type Meaning int

const (
	// MeansDoubt says that the request may have run, and that resending is useless or unsafe.
	MeansDoubt Meaning = iota
	// MeansRetry says that the request may have run, and that a resend will tell.
	MeansRetry
	// MeansProcessing says that the first request with this key is still running.
	MeansProcessing
	// MeansBusy says that this request did not run, and may be resent.
	MeansBusy
	// MeansRefused says that this request did not run, and would be refused
	// again. It says nothing about earlier requests with the same key.
	MeansRefused
	// MeansKeyReused says that the key belongs to a different request.
	MeansKeyReused
	// MeansPending is a whole answer in which money has not moved yet, but may.
	MeansPending
	// MeansSucceeded is the verdict that the write was done.
	MeansSucceeded
	// MeansDeclined is the verdict that the payment was tried and refused.
	MeansDeclined
	// MeansNotExecuted is the verdict that no request with this key ran or will run.
	MeansNotExecuted
)
