package providertest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/payonce/payonce"
)

// Call is a request through the transport, written as "METHOD /path" or "METHOD /path body".
type Call string

// Spellings returns the call as it is, behind a gateway's prefix, and with a trailing slash and a query.
func (c Call) Spellings(t *testing.T) (requests []*http.Request) {
	t.Helper()
	method, rest, _ := strings.Cut(string(c), " ")
	path, body, _ := strings.Cut(rest, " ")
	for _, spelling := range []string{path, "/gateway/pay" + path, "/" + path + "/?expand=all"} {
		req, err := http.NewRequest(method, "http://127.0.0.1"+spelling, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		requests = append(requests, req)
	}
	return requests
}

// Reply is a row of the table that a provider's Read must agree with. It is an
// alias so that go vet allows rows without field names.
type Reply = struct {
	Name   string
	Call   Call
	Status int
	Body   string
	Want   payonce.Meaning
}

// Replies has p read each reply with the given header.
func Replies(t *testing.T, p payonce.Provider, header http.Header, replies []Reply) {
	t.Helper()
	for _, r := range replies {
		t.Run(r.Name, func(t *testing.T) {
			for _, req := range r.Call.Spellings(t) {
				if !p.Deduplicates(req) {
					t.Errorf("%s is not deduplicated", req.URL)
				}
				resp := &http.Response{StatusCode: r.Status, Header: header, Request: req}
				if got := p.Read(resp, []byte(r.Body)); got != r.Want {
					t.Errorf("%s: %d %s has meaning %v, want %v", req.URL, r.Status, r.Body, got, r.Want)
				}
			}
		})
	}
}
