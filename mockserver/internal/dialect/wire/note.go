package wire

import "regexp"

var keyInNote = regexp.MustCompile(` ?\[payonce \S+\]$`)

// RefundReference returns the shop's name for a refund: its reason, less the key
// that payonce's client adds. Two keys for one refund then count as a repeat.
func RefundReference(reason string) string { return keyInNote.ReplaceAllString(reason, "") }
