package provider

import (
	"errors"
	"fmt"
	"time"
)

// ClockSkew is how far ahead of this machine's clock an intent may have been made.
const ClockSkew = time.Minute

// TheirClockSkew allows for the difference between a provider's clock and the one that timed an intent.
const TheirClockSkew = 15 * time.Minute

// ErrKeyExpired is payonce.ErrKeyExpired.
var ErrKeyExpired = errors.New("the intent is too old to send safely")

// Expiry returns a guard for [engine.Step.Expired]. It fails once a key is in or
// past the last tenth of retention, or lies so far in the future that its age
// cannot be told. setting names where retention came from.
func Expiry(created time.Time, retention time.Duration, setting string) func() error {
	return func() error {
		age := time.Since(created)
		if age < retention-retention/10 && age >= -ClockSkew {
			return nil
		}
		return fmt.Errorf("%w: it was made %v ago, %s is %v, and no lookup could tell what became of it",
			ErrKeyExpired, age.Round(time.Second), setting, retention)
	}
}
