package idempotency

import (
	"net/http"
	"net/url"
	"strings"
)

// Two routes behind [http.StripPrefix] can have the same Key.Path, and so the
// same records. To keep one from getting the other's reply, a stored reply
// names its mount: the prefix that was stripped. It does so as the removal of a
// header whose name cannot exist, which replicas of any release replay unharmed.
const mountMark = "mount "

var otherMount = problem(http.StatusUnprocessableEntity, "key_reused", "this idempotency key was used for a request to another path")

// mountOf returns the mark of r's mount, or "" if its path was otherwise rewritten.
func mountOf(r *http.Request) string {
	sent, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		return ""
	}
	prefix, ok := strings.CutSuffix(sent.Path, r.URL.Path)
	if !ok {
		return ""
	}
	return mountMark + digest([]byte(prefix))[:16]
}

// fromOtherMount reports whether r was stored under a mount other than this one.
func (r *Reply) fromOtherMount(mount string) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, mountMark) {
			return mount != "" && name != mount
		}
	}
	return false
}
