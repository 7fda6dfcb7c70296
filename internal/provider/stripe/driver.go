package stripe

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// Version is the API version that every request names.
const Version = "2026-09-30.endive"

// An intent's objects are all created in a window around its time, by Stripe's
// clock. That bounds what must be listed to find them, and once the window has
// closed, absence is a verdict. Every release must keep these values, since
// one may look for what another has made.
const (
	windowBefore = 15 * time.Minute // allows for a merchant's clock that runs ahead
	windowAfter  = 23 * time.Hour   // an hour short of the life of a key
	// listLag is how long after its creation an object is sure to be listed.
	listLag = 5 * time.Minute
)

type driver struct {
	api provider.API
	// sendFor is how long after its time an intent may still be sent.
	sendFor    time.Duration
	unfinished bookmarks
}

func newDriver(api provider.API) (provider.Driver, error) {
	if strings.HasPrefix(api.Key(), "pk_") {
		return nil, errors.New("APIKey is Stripe's publishable key: use the secret key")
	}
	return &driver{api: api.WithoutSuffix("/v1"), sendFor: min(windowAfter, api.Retention-api.Retention/24)}, nil
}

func (d *driver) Send(c *engine.Call, r *provider.Request) provider.Result {
	switch r.Kind {
	case provider.Refund:
		return d.checkOtherPayment(c, r, d.refund(c, r))
	case provider.Capture:
		return d.capture(c, r)
	}
	return d.pay(c, r)
}

func (d *driver) Look(c *engine.Call, r *provider.Request) provider.Result {
	if err := checkID(r); err != nil {
		return provider.Result{Err: err}
	}
	switch r.Kind {
	case provider.Refund:
		return d.checkKind(c, r, d.findRefund(c, r).Result)
	case provider.Capture:
		return provider.Do(c, d.readCapture(r))
	}
	return d.checkKind(c, r, d.findPayment(c, r))
}

func (d *driver) Block(c *engine.Call, r *provider.Request) provider.Result {
	if err := checkID(r); err != nil {
		return provider.Result{Err: err}
	}
	switch r.Kind {
	case provider.Refund:
		return d.checkKind(c, r, d.blockRefund(c, r))
	case provider.Capture:
		return d.Look(c, r) // only a void would stop it
	}
	return d.checkKind(c, r, d.blockPayment(c, r, r.Unasked))
}

type account struct {
	ID, Object string
	Currency   string `json:"default_currency"`
}

func (d *driver) readAccount(c *engine.Call) *engine.Answer[account] {
	return engine.Do(c, engine.Step[account]{Request: d.get(nil, "account"), Quick: true,
		Read: func(r *engine.Reply) (engine.Meaning, account) {
			var a account
			if provider.DecodeFields(r.Body, &a); r.OK() && a.Object == "account" && a.ID != "" {
				return engine.Succeeded, a
			}
			return readError(r), account{}
		},
	})
}

func (d *driver) Account(c *engine.Call) (string, error) {
	answer := d.readAccount(c)
	switch id, status := answer.Value.ID, answer.Status(); {
	case id != "" && strings.Contains(d.api.Key(), "_live_"):
		return id + " live", nil // test mode has the same id, and none of the payments
	case id != "":
		return id + " test", nil
	case status == http.StatusForbidden, status == http.StatusNotFound:
		return "", nil // a restricted key may not read its account
	}
	return "", provider.Failure(c, &answer.Reply)
}

// inWindow reports whether an object that Stripe creates at the given time may serve r.
func (d *driver) inWindow(r *provider.Request, at time.Time) bool {
	return !at.Before(r.Created.Add(-windowBefore)) && !at.After(r.Created.Add(d.sendFor))
}

// errOutsideWindow explains an intent that is dead because of its time.
var errOutsideWindow = errors.New("the intent is more than 23 hours old by Stripe's clock, or this machine's clock is wrong")

// stripeTime returns the time of a reply by Stripe's clock, if it shows it, and else by ours.
func stripeTime(r *engine.Reply) time.Time {
	if at, err := http.ParseTime(r.Header().Get("Date")); err == nil {
		return at
	}
	return time.Now()
}

type step = engine.Step[provider.Result]

func (d *driver) request(method string, path []string) *http.Request {
	req := d.api.NewRequest(method, "Bearer "+d.api.Key(), append([]string{"v1"}, path...)...)
	req.Header["Stripe-Version"] = []string{Version}
	return req
}

func (d *driver) get(query url.Values, path ...string) *http.Request {
	req := d.request(http.MethodGet, path)
	req.URL.RawQuery = query.Encode()
	return req
}

// post returns a write that moves no money, under key unless that is empty.
func (d *driver) post(key string, form url.Values, read func(*engine.Reply) (engine.Meaning, provider.Result), path ...string) step {
	req := d.request(http.MethodPost, path)
	req.Header["Content-Type"] = []string{"application/x-www-form-urlencoded"}
	if key != "" {
		req.Header["Idempotency-Key"] = []string{key}
	}
	return step{Request: req, Body: []byte(form.Encode()), Endpoint: "writes", Quick: true, Read: read}
}

// moving makes s a write that moves money, whose fate lookup tells.
func moving(s step, lookup func() step) step {
	s.Moves, s.Quick, s.Lookup = true, false, lookup
	return s
}

var errNotStripe = errors.New("the reply is not the object that was asked for")

// readError reads a reply to a read that does not hold what was asked for.
func readError(r *engine.Reply) engine.Meaning {
	noteError(r)
	if r.OK() || r.Status() >= 500 {
		return engine.Retry
	}
	return engine.ReadFailure(r)
}

// writeError reads a reply to a write that does not hold what was asked for.
func writeError(r *engine.Reply) engine.Meaning {
	e, status := noteError(r), r.Status()
	switch hint := r.Header().Get("Stripe-Should-Retry"); {
	case r.OK(), r.Err != nil:
		return engine.Retry
	case e.Code == "idempotency_key_in_use":
		return engine.Processing
	case e.Type == "idempotency_error" && status == http.StatusConflict:
		return engine.Processing
	case e.Type == "idempotency_error":
		return engine.KeyReused
	case status >= 500 && (replayed(r.Header()) || hint == "false"), status == http.StatusFailedDependency:
		return engine.Doubt
	case status >= 500:
		return engine.Retry // if Stripe has stored it, the replay will say so
	case status == http.StatusPaymentRequired && e.fromStripe():
		return engine.Refused
	case hint == "true" && status != http.StatusTooManyRequests:
		return engine.Retry
	}
	return engine.StatusMeaning(status, e.fromStripe())
}

func noteError(r *engine.Reply) apiError {
	e := decodeError(r.Body)
	r.Code, r.Message = e.code(), e.Message
	switch {
	case r.OK() && r.Err == nil:
		r.Err = errNotStripe
	case e.Message == "" && r.Status() >= 500:
		r.Message = provider.PlainText(r.Body)
	case e.Param != "" && !strings.Contains(e.Message, e.Param):
		r.Message += " (" + e.Param + ")"
	}
	return e
}

// futile reports whether sending a write again would only get the same reply,
// while other requests may well work.
func futile(r *engine.Reply) bool {
	switch r.Meaning {
	case engine.Doubt, engine.Rejected, engine.KeyReused:
		return r.Status() != 0
	case engine.Refused:
		return r.Status() != 0 && r.Status() != http.StatusUnauthorized
	}
	return false
}

// explain puts the reason for a failed write on the verdict that followed it. If
// no verdict did, the failure stands.
func explain(failed, after provider.Result) provider.Result {
	failed.ServerFailed = failed.ServerFailed || failed.StatusCode >= 500
	switch after.State {
	case provider.Dead:
		if failed.State, failed.Retriable = provider.Dead, true; failed.StatusCode == http.StatusPaymentRequired && failed.Code != "" {
			failed.State, failed.Retriable = provider.Declined, false
		}
		return failed
	case provider.Unsure, provider.Absent, provider.Ready:
		return failed
	}
	after.ServerFailed = failed.ServerFailed
	return after
}
