package engine

import (
	"errors"
	"regexp"
	"strings"
)

const (
	redacted = "[redacted]"
	// maxQuoted is how much of a server's text goes into an error or a log.
	maxQuoted = 512
	// A secret shorter than this is removed only as a whole word, or it would riddle the text.
	shortSecret = 8
)

// Redact makes text from the server fit for an error or a log.
func (c *Call) Redact(text string) string {
	text = withoutSecrets(text, c.secrets)
	if len(text) > maxQuoted {
		text = text[:maxQuoted] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// RedactError cuts the chain of an error that quotes a secret, as net/http's do of a malformed reply.
func (c *Call) RedactError(err error) error {
	if err == nil {
		return nil
	}
	if text := err.Error(); withoutSecrets(text, c.secrets) != text || len(text) > 2*maxQuoted {
		return errors.New(c.Redact(text))
	}
	return err
}

func withoutSecrets(text string, secrets []string) string {
	for _, secret := range secrets {
		switch {
		case secret == "" || !strings.Contains(text, secret):
		case len(secret) < shortSecret && plainWord.MatchString(secret):
			text = regexp.MustCompile(`\b`+secret+`\b`).ReplaceAllLiteralString(text, redacted)
		default:
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}

var plainWord = regexp.MustCompile(`^\w+$`)
