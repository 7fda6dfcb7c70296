package portone

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// PortOne states no limits, so these are payonce's own.
const maxPaymentID, maxReason = 255, 200

type driver struct {
	api     provider.API
	refunds provider.Refunder[payment]
	// accepted says that the API key has worked. Until then a read goes first,
	// since a 401 to the charge itself could be a proxy's, after delivering it.
	accepted atomic.Bool
}

func newDriver(api provider.API) (provider.Driver, error) {
	d := &driver{api: api}
	d.refunds = provider.Refunder[payment]{
		Errors: &failures, Read: d.read, Statement: (*payment).statement, Write: d.refund, Stale: codeStaleBalance,
	}
	return d, nil
}

func (*driver) Check(r *provider.Request) (string, error) {
	if r.Kind == provider.Hold || r.Kind == provider.Capture {
		return "", fmt.Errorf("there are no holds on PortOne's billing keys: %w", errors.ErrUnsupported)
	}
	if _, set := r.Extra["storeId"]; set {
		return "", errors.New(`Extra["storeId"] would put the payment where a lookup cannot find it: use that store's API secret`)
	}
	if r.Kind == provider.Refund {
		return "", provider.CheckID("RefundParams.PaymentID", r.PaymentID, "a paymentId", maxPaymentID)
	}
	_, err := paymentFields(r)
	return "", err
}

func paymentFields(r *provider.Request) (map[string]any, error) {
	if err := r.Refuse("PortOne", "AskBuyer", "ReturnURL"); err != nil {
		return nil, err
	}
	if r.Description == "" && r.Reference == "" {
		return nil, errors.New("PaymentParams.Description or Reference is required at PortOne, as its orderName")
	}
	data, _ := json.Marshal(customData{r.Key, r.Reference, r.Metadata})
	fields := map[string]any{
		"billingKey": r.PaymentMethod, "orderName": cmp.Or(r.Description, r.Reference), "customData": string(data),
		"amount": map[string]any{"total": r.Amount}, "currency": r.Currency,
	}
	if r.Customer != "" {
		fields["customer"] = map[string]any{"id": r.Customer}
	}
	return r.WithExtra(fields)
}

// A payment's handle is its paymentId, a space, and the transactionId of the
// latest failure that was seen under it. Every release must read this form.
func splitHandle(handle string) (paymentID, failedTransaction string) {
	paymentID, failedTransaction, _ = strings.Cut(handle, " ")
	return paymentID, failedTransaction
}

// paymentID returns the id that PortOne pays at most once. The journal's attempts
// of one order share it. Every release must derive the same.
func paymentID(r *provider.Request) string {
	sum := sha256.Sum256([]byte(cmp.Or(r.FirstKey, r.Key)))
	known, _ := splitHandle(r.Handle)
	return cmp.Or(r.PaymentID, known, hex.EncodeToString(sum[:16]))
}

func remember(r *provider.Request, res provider.Result) provider.Result {
	_, failed := splitHandle(cmp.Or(r.Handle, r.EarlierHandle))
	res.Handle = cmp.Or(res.Handle, paymentID(r)+" "+failed)
	return res
}

func (d *driver) Send(c *engine.Call, r *provider.Request) provider.Result {
	if r.Kind == provider.Refund {
		return d.refunds.Send(c, r)
	}
	return remember(r, d.pay(c, r))
}

func (d *driver) Look(c *engine.Call, r *provider.Request) provider.Result {
	return d.look(c, r, provider.Mismatch)
}

// Block can only look. But once another attempt has paid the paymentId, even for another amount, r never can.
func (d *driver) Block(c *engine.Call, r *provider.Request) provider.Result {
	return d.look(c, r, provider.Dead)
}

func (d *driver) look(c *engine.Call, r *provider.Request, ifTaken provider.State) provider.Result {
	if r.Kind == provider.Refund {
		return d.refunds.Look(c, r)
	}
	res := provider.Do(c, d.find(r, ifTaken))
	if !r.Whole() && r.Handle == "" && (res.State == provider.Absent || res.State == provider.Unsure) {
		return res // the intent may be a refund's, which a handle would mark as a payment's
	}
	return remember(r, res)
}

// Account has nothing to ask: PortOne names the store only in its payments.
func (*driver) Account(*engine.Call) (string, error) { return "", nil }

func (d *driver) pay(c *engine.Call, r *provider.Request) provider.Result {
	read := func() provider.Step { return d.find(r, provider.Mismatch) }
	if !r.Fresh() || !d.accepted.Load() {
		if before := provider.Do(c, read()); before.State != provider.Absent {
			return before
		}
		d.accepted.Store(true)
	}
	id := paymentID(r)
	fields, _ := paymentFields(r) // Check has passed
	moved := failures.Move(c, provider.Post(&failures, d.post(r.Key, id, "billing-key"), fields, func(reply *writeReply) provider.Result {
		// The reply shows no amount, and a key that was sent before may replay another request's.
		if reply.Payment.PaidAt == "" || !r.Fresh() {
			return provider.Result{}
		}
		return provider.Result{State: provider.Succeeded, Record: provider.Record{
			PaymentID: id, Amount: r.Amount, Currency: r.Currency, Reference: r.Reference, Metadata: r.Metadata,
			CreatedAt: provider.ParseTime(reply.Payment.PaidAt),
		}}
	}), read)
	if moved.Sent.OK() && !moved.Sent.Before.Ran {
		moved.Replayed = false // the read before it showed nothing
	}
	return moved.Result
}

// find reads r's payment. ifTaken is the state for one that another key paid on other terms.
func (d *driver) find(r *provider.Request, ifTaken provider.State) provider.Step {
	return provider.Judged(d.read(paymentID(r)), func(p *payment) provider.Result {
		res, own := p.result(), p.customData().Key == r.Key
		_, earlierFailure := splitHandle(r.EarlierHandle)
		switch {
		case r.ByID():
		case res.State == provider.Declined && (!own || p.TransactionID == earlierFailure):
			return provider.Result{State: provider.Absent, Handle: p.ID + " " + p.TransactionID} // an earlier attempt's failure
		case r.Differs(res.Record):
			mismatch := r.Mismatched(res)
			if !own && res.State == provider.Succeeded {
				mismatch.State = ifTaken
			}
			return mismatch
		case res.State == provider.Declined:
			res.Handle = p.ID + " " + p.TransactionID
		default:
			res.Shared = !own
		}
		return res
	})
}

// refund states the balance that was read, so PortOne refuses it if any other cancel has run since.
func (d *driver) refund(r *provider.Request, p *payment, key string) (provider.Step, error) {
	fields, err := r.WithExtra(map[string]any{
		"reason": r.Note(maxReason), "amount": r.Amount, "currentCancellableAmount": p.statement().Less(provider.Succeeded, provider.Running),
	})
	return provider.Post(&failures, d.post(key, r.PaymentID, "cancel"), fields, func(reply *writeReply) provider.Result {
		if reply.Cancellation.ID == "" || reply.Cancellation.Status == "" {
			return provider.Result{}
		}
		return r.Refunded(reply.Cancellation.result(p.Currency))
	}), err
}

func (d *driver) read(id string) engine.Step[*payment] {
	req := d.api.NewRequest(http.MethodGet, "PortOne "+d.api.Key(), "payments", id)
	return provider.Get(&failures, req, func(p *payment) bool { return p.ID == id && p.Status != "" })
}

func (d *driver) post(key, id, action string) *http.Request {
	req := d.api.NewRequest(http.MethodPost, "PortOne "+d.api.Key(), "payments", id, action)
	escapes := len(strconv.Quote(key)) - len(`""`) - len(key) // PortOne may count them
	req.Header[keyHeader] = []string{strconv.Quote(provider.FitKey(key, minKeyLength, maxKeyLength-escapes))}
	return req
}

func (*driver) Event(secret string, header http.Header, body []byte) (provider.Event, error) {
	webhook, err := standardwebhooks.NewWebhook(strings.TrimSpace(secret))
	if err != nil {
		return provider.Event{}, errors.New(`the webhook's secret is required for PortOne, as Base64 after "whsec_"`)
	}
	if err := webhook.Verify(body, header); err != nil {
		return provider.Event{}, fmt.Errorf("the Webhook-Signature header: %w", err)
	}
	var event struct {
		Data struct{ PaymentID, CancellationID string }
	}
	provider.DecodeFields(body, &event)
	return provider.Event{PaymentID: event.Data.PaymentID, RefundID: event.Data.CancellationID}, nil
}
