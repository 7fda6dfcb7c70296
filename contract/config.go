package contract

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode"
)

// maxAmount leaves room for the changed amount, one higher, below 2^53.
const maxAmount = 1<<53 - 2

// Config says which server to check and what the checker may spend there.
type Config struct {
	// BaseURL is the address under which POST /payments is served. Required.
	BaseURL string
	// APIKey is sent as a bearer token. Required.
	APIKey string
	// PaymentMethod is charged for every payment, and must succeed. Required.
	PaymentMethod string

	// OtherAPIKey belongs to another account. It enables "separate users".
	OtherAPIKey string
	// FailingPaymentMethod is declined or fails. It enables "stored failure".
	FailingPaymentMethod string
	// SlowPaymentMethod succeeds, ideally after more time than the server's
	// lock lasts. It enables "slow charge".
	SlowPaymentMethod string

	// Amount of each payment, in minor units. The default is 1000.
	Amount int64
	// Currency of each payment. The default is KRW.
	Currency string
	// Timeout bounds the wait for one answer, including the time spent waiting
	// out 409, 429 and 503. The default is one minute.
	Timeout time.Duration
	// Transport supplies TLS settings, a proxy or a dialer. It is cloned.
	Transport *http.Transport
	// AllowInsecureHTTP lets API keys travel over plain http beyond loopback.
	AllowInsecureHTTP bool
}

// Plan says in a sentence how many payments [Check] will make, or reports what
// is wrong with the Config. It sends nothing.
func (cfg Config) Plan() (string, error) {
	cfg, err := cfg.normalize()
	if err != nil {
		return "", err
	}
	payments := 0
	for _, r := range rules {
		if r.missing == nil || r.missing(cfg) == "" {
			payments += r.payments
		}
	}
	return fmt.Sprintf("This check makes up to %d payments of %d %s (minor units) at %s, and more if the server charges twice. It refunds none.",
		payments, cfg.Amount, cfg.Currency, cfg.BaseURL), nil
}

func (cfg Config) normalize() (Config, error) {
	for _, field := range []*string{
		&cfg.BaseURL, &cfg.APIKey, &cfg.OtherAPIKey, &cfg.Currency,
		&cfg.PaymentMethod, &cfg.FailingPaymentMethod, &cfg.SlowPaymentMethod,
	} {
		*field = strings.TrimSpace(*field)
	}
	cfg.BaseURL = strings.TrimRight(cfg.BaseURL, "/")
	cfg.Amount = cmp.Or(cfg.Amount, 1000)
	cfg.Currency = strings.ToUpper(cmp.Or(cfg.Currency, "KRW"))
	cfg.Timeout = cmp.Or(cfg.Timeout, time.Minute)
	if err := cmp.Or(cfg.validateURL(), cfg.validate()); err != nil {
		return Config{}, fmt.Errorf("contract: %w", err)
	}
	return cfg, nil
}

func (cfg Config) validate() error {
	switch {
	case cfg.APIKey == "":
		return errors.New("APIKey is required")
	case strings.ContainsFunc(cfg.APIKey, unicode.IsControl):
		return errors.New("APIKey holds a control character")
	case strings.ContainsFunc(cfg.OtherAPIKey, unicode.IsControl):
		return errors.New("OtherAPIKey holds a control character")
	case cfg.OtherAPIKey == cfg.APIKey:
		return errors.New("OtherAPIKey must belong to another account, but both keys are the same")
	case cfg.PaymentMethod == "":
		return errors.New("PaymentMethod is required, since the check makes payments")
	case cfg.Amount < 1 || cfg.Amount > maxAmount:
		return fmt.Errorf("Amount must be from 1 to %d minor units, not %d", int64(maxAmount), cfg.Amount)
	case len(cfg.Currency) != 3 || strings.ContainsFunc(cfg.Currency, func(r rune) bool { return r < 'A' || r > 'Z' }):
		return fmt.Errorf("Currency must be three letters, such as KRW, not %q", cfg.Currency)
	case cfg.Timeout < 0:
		return fmt.Errorf("Timeout must be positive, not %v", cfg.Timeout)
	}
	return nil
}

// validateURL never quotes the URL, which may hold a password.
func (cfg Config) validateURL() error {
	u, err := url.Parse(cfg.BaseURL)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("BaseURL must start with http:// or https:// and name a host")
	}
	if u.User != nil || strings.ContainsAny(cfg.BaseURL, "?#") {
		return errors.New("BaseURL must not hold a user, a query or a fragment")
	}
	ip, _ := netip.ParseAddr(u.Hostname()) // A name gives the zero Addr, which is not loopback.
	loopback := ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
	if u.Scheme == "http" && !loopback && !cfg.AllowInsecureHTTP {
		return errors.New("BaseURL would send the API key over plain http beyond loopback: use https or set AllowInsecureHTTP")
	}
	return nil
}
