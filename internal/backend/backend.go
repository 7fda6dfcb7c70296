// Package backend lets the journal use more of a payonce.Client than its public
// methods. Package payonce fills in the functions, since it imports this one.
package backend

import (
	"context"
	"net/http"

	"github.com/payonce/payonce/internal/provider"
)

// Client is one account at one provider. Each request is whole, with valid and
// normalized params, unless it is by id.
type Client interface {
	// Provider returns "payonce" for our own contract, else "stripe", "toss", "portone" or "paypal".
	Provider() string
	// Credential returns a digest of the API key, which is safe to store. Equal
	// digests prove one account.
	Credential() string
	// Account asks for an id of the account that outlasts its API keys. It
	// returns "" and no error where the provider has none, or the key may not read it.
	Account(context.Context) (string, error)

	// Check returns why the provider would refuse r, without sending anything.
	// paymentID is set where the caller chose the payment, as with a PayPal
	// order or a Toss paymentKey: such an id must belong to one reference.
	Check(r provider.Request) (paymentID string, err error)
	// Send moves the money at most once for the key, at any age. Before it
	// reports Refused, it tries to block the key.
	Send(context.Context, provider.Request) Report
	// Look changes nothing.
	Look(context.Context, provider.Request) Report
	// Block looks, and then ends the intent if it can. Where the provider has no
	// way to, it reports what Look would, such as Absent or Ready.
	Block(context.Context, provider.Request) Report

	// Event checks a webhook's signature, where the provider has a shared secret,
	// and says what it is about. The error matches errors.ErrUnsupported on our
	// own contract. An event of no interest is empty, and no error.
	Event(secret string, header http.Header, body []byte) (provider.Event, error)
}

// Report is a result, with what a public method would have returned for it.
type Report struct {
	provider.Result
	// Left is whether a request of this call that can move money left the machine.
	Left bool
	// Value is a *payonce.Payment, or a *payonce.Refund for a refund. It is set
	// for Succeeded, and for Held if the request is for a hold.
	Value any
	// Error is a *payonce.Error if Value is nil. Its text holds no secret.
	Error error
}

var (
	// Of returns the backend of a *payonce.Client.
	Of func(client any) Client

	// OnlyRefused reports whether the first *payonce.Error in err was made by a
	// client or a tracked operation whose requests all met the API's own
	// refusals, or never left the machine. No error that a user builds passes.
	OnlyRefused func(err error) bool
)

// SentBefore marks ctx as that of a write that an earlier call may have executed.
func SentBefore(ctx context.Context) context.Context { return provider.WithMayHaveRun(ctx) }
