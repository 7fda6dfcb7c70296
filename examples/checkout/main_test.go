package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestPaysOnceThroughALostReplyAndA409(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	want := regexp.MustCompile(`(?s)^attempt 1 .* 504 .*attempt 2 .* 409 .* 200 OK\nsucceeded: .*charges on the server: 1\n`)
	if !want.MatchString(out.String()) {
		t.Errorf("printed:\n%s", &out)
	}
}
