package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	maxReply    = 1 << 20
	maxEvidence = 160 // characters of the server's text quoted in one place
	firstPause  = 50 * time.Millisecond
	maxPause    = time.Second
	// saveTime is how long a key may still answer 409 once its payment was
	// delivered: some servers reply first and save afterwards.
	saveTime = 5 * time.Second
)

// A checker holds what one run has learnt about the server.
type checker struct {
	cfg       Config
	transport *http.Transport
	secrets   *regexp.Regexp

	unfounded    error         // why no further rule can be tried
	first        request       // the first payment, which later rules refer to,
	firstReply   reply         // and its answer
	latency      time.Duration // of the quickest new payment
	refusesReuse bool          // a changed amount under a used key makes no payment
	midCharge    keyAnswers    // about the slow payment, if it succeeded

	mu       sync.Mutex
	payments []string
}

func newChecker(cfg Config) *checker {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if cfg.Transport != nil {
		transport = cfg.Transport.Clone()
	}
	// One HTTP/1.1 connection a request: net/http never resends by itself, a
	// hang-up closes a socket, and duplicates spread over a balancer's replicas.
	transport.DisableKeepAlives = true
	transport.MaxConnsPerHost = 0
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}

	secrets := secretsPattern(cfg.APIKey, cfg.OtherAPIKey, cfg.PaymentMethod, cfg.FailingPaymentMethod, cfg.SlowPaymentMethod)
	return &checker{cfg: cfg, transport: transport, secrets: secrets, latency: cfg.Timeout, payments: []string{}}
}

var shortWord = regexp.MustCompile(`^\w{1,5}$`)

// secretsPattern matches a secret anywhere, except that a short one must stand
// as a whole word: it is bound to occur inside others.
func secretsPattern(secrets ...string) *regexp.Regexp {
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // One may start with another.
	var patterns []string
	for _, secret := range secrets {
		switch {
		case shortWord.MatchString(secret):
			patterns = append(patterns, `\b`+secret+`\b`)
		case secret != "":
			// Going through runes reads invalid UTF-8 as regexp does.
			patterns = append(patterns, regexp.QuoteMeta(string([]rune(secret))))
		}
	}
	return regexp.MustCompile(strings.Join(patterns, "|"))
}

func (c *checker) mask(text string) string { return c.secrets.ReplaceAllLiteralString(text, "***") }

// A request is one call to the server. Probes copy one and change a field.
type request struct {
	method, path string
	apiKey, key  string

	amount        int64 // zero for a request without a body
	paymentMethod string
	reordered     bool   // the same JSON value in other bytes
	beforeBody    func() // runs between the headers and the body
}

// newPayment has only the core's fields, which every server accepts.
func (c *checker) newPayment() request {
	return request{
		method: http.MethodPost, path: "/payments", apiKey: c.cfg.APIKey, key: uuid.NewString(),
		amount: c.cfg.Amount, paymentMethod: c.cfg.PaymentMethod,
	}
}

func (r request) withOtherAmount() request {
	r.amount++
	return r
}

func (r request) body(currency string) string {
	layout := `{"amount":%[1]d,"currency":%[2]q,"paymentMethod":%[3]s}`
	if r.reordered {
		layout = `{ "paymentMethod": %[3]s, "currency": %[2]q, "amount": %[1]d }`
	}
	paymentMethod, _ := json.Marshal(r.paymentMethod) // A string always encodes.
	return fmt.Sprintf(layout, r.amount, currency, paymentMethod)
}

type heldBody struct {
	io.Reader
	wait func()
}

func (b heldBody) Read(p []byte) (int, error) {
	if b.wait != nil {
		b.wait()
	}
	return b.Reader.Read(p)
}

// A reply is a whole answer. Fields that the body lacks are zero.
type reply struct {
	status     int
	replayed   string // the Idempotent-Replayed header
	retryAfter time.Duration
	text       string        // the start of the body, masked and quoted
	heldKey    time.Duration // how long the request was seen to run; see repeatAsPair
	replyBody
}

type replyBody struct {
	ID        string          `json:"paymentId"`
	State     string          `json:"status"`
	Amount    int64           `json:"amount"`
	Currency  string          `json:"currency"`
	CreatedAt json.RawMessage `json:"createdAt"`
	Key       string          `json:"idempotencyKey"`
	Code      string          `json:"code"`
}

// paid reports a payment that moved money or may yet do so.
func (r reply) paid() bool {
	return r.status/100 == 2 && r.ID != "" && r.State != "" && r.State != "failed"
}

func (r reply) running() bool { return r.status == http.StatusConflict }

func (r reply) busy() bool {
	return r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable
}

// refused reports a 4xx about the request itself, as opposed to the caller's
// credentials or the moment that it chose.
func (r reply) refused() bool {
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout,
		http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	}
	return r.status/100 == 4
}

func (r reply) String() string {
	if r.paid() {
		return fmt.Sprintf("payment %s of %d", quote(r.ID), r.Amount)
	}
	return fmt.Sprintf("%d %s", r.status, r.text)
}

// quote makes the server's text short, and harmless to a terminal.
func quote(text string) string {
	short := fmt.Sprintf("%.*s", maxEvidence, text)
	if len(short) < len(text) {
		short += "..."
	}
	if strings.Contains(short, `"`) && !strings.ContainsFunc(short, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return "`" + strings.ToValidUTF8(short, "?") + "`"
	}
	return strconv.Quote(short)
}

// send makes exactly one request, and follows no redirect.
func (c *checker) send(ctx context.Context, r request) (reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.cfg.Timeout, fmt.Errorf("timed out after %v", c.cfg.Timeout))
	defer cancel()
	got, err := c.exchange(ctx, r)
	if err != nil {
		// The text of a protocol error quotes what the server sent.
		cause := cmp.Or(context.Cause(ctx), err).Error()
		return reply{}, fmt.Errorf("no answer to %s %s: %s", r.method, r.path, quote(c.mask(cause)))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if got.paid() && !slices.Contains(c.payments, got.ID) {
		c.payments = append(c.payments, got.ID)
	}
	return got, nil
}

func (c *checker) exchange(ctx context.Context, r request) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, c.cfg.BaseURL+r.path, nil)
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Authorization", "Bearer "+r.apiKey)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "payonce-check")
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	if r.amount != 0 {
		body := r.body(c.cfg.Currency)
		req.Body, req.ContentLength = io.NopCloser(heldBody{strings.NewReader(body), r.beforeBody}), int64(len(body))
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if err != nil {
		return reply{}, err
	}
	if len(body) > maxReply {
		return reply{}, errors.New("the reply is larger than 1 MiB")
	}
	got := reply{
		status:   resp.StatusCode,
		replayed: strings.ToLower(resp.Header.Get("Idempotent-Replayed")),
		text:     quote(c.mask(strings.TrimSpace(string(body)))),
	}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32); err == nil {
		got.retryAfter = time.Duration(seconds) * time.Second
	}
	_ = json.Unmarshal(body, &got.replyBody) // Errors come in any shape; what does not fit stays zero.
	return got, nil
}

// ask sends r until the server admits it, and waits out 409 for as long as
// patience. The reply is a 409 only if that time ran out.
func (c *checker) ask(ctx context.Context, r request, patience time.Duration) (reply, error) {
	start := time.Now()
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		got, err := c.send(ctx, r)
		if err != nil {
			return reply{}, err
		}
		wait := max(pause, got.retryAfter)
		switch elapsed := time.Since(start); {
		case got.running() && elapsed < patience:
			wait = min(wait, patience-elapsed)
		case !got.busy():
			return got, nil
		case elapsed+wait > c.cfg.Timeout:
			return reply{}, fmt.Errorf("the server was too busy to answer within %v: %v", c.cfg.Timeout, got)
		}
		if err := sleep(ctx, wait); err != nil {
			return reply{}, err
		}
	}
}

// repeat sends r under a key whose first request has been answered.
func (c *checker) repeat(ctx context.Context, r request) (reply, error) {
	return c.ask(ctx, r, min(saveTime, c.cfg.Timeout))
}

// pay makes a new payment. Anything else is an error.
func (c *checker) pay(ctx context.Context, r request) (reply, error) {
	start := time.Now()
	got, err := c.ask(ctx, r, c.cfg.Timeout)
	if err != nil {
		return reply{}, err
	}
	if !got.paid() {
		return reply{}, fmt.Errorf("POST /payments with a new key made no payment: %v%s", got, advice(got.status))
	}
	c.latency = min(c.latency, time.Since(start))
	return got, nil
}

func advice(status int) string {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "; check the API key"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status/100 == 3:
		return "; check the URL, which should end before /payments (redirects are not followed)"
	case status/100 == 2:
		return `; a payment has a "paymentId" and a "status" other than "failed", both text`
	}
	return "; check the payment method, amount and currency"
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
