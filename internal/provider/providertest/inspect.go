package providertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
	"github.com/payonce/payonce/mockserver"
)

// Must ends the test if err is not nil.
func (s *Shop) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatalf("%v%s", err, s.log())
	}
}

// WantError ends the test unless err has the outcome, and each of the texts in its own. It returns err's fields.
func (s *Shop) WantError(outcome payonce.Outcome, err error, texts ...string) payonce.Error {
	s.T.Helper()
	s.Want(outcome, err)
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			s.T.Fatalf("%q does not say %q%s", err, text, s.log())
		}
	}
	e, _ := errors.AsType[*payonce.Error](err)
	return *e
}

// Writes returns the requests to move money that the mock has received.
func (s *Shop) Writes() []mockserver.Request {
	return slices.DeleteFunc(s.Mock.Requests(), func(r mockserver.Request) bool { return !r.MovesMoney })
}

// WantWrite holds the latest of Writes to the end of a path, and to a body in JSON.
func (s *Shop) WantWrite(path, body string) {
	s.T.Helper()
	var got, want any
	writes := s.Writes()
	last := writes[len(writes)-1]
	s.Must(errors.Join(json.Unmarshal(last.Body, &got), json.Unmarshal([]byte(body), &want)))
	if !strings.HasSuffix(last.Path, path) || !reflect.DeepEqual(got, want) {
		s.T.Errorf("the server received %s %s, want %s %s", last.Path, last.Body, path, body)
	}
}

// Refuses checks that each change to valid params is refused unsent, with an error that has its key in it.
func (s *Shop) Refuses(changes map[string]func(*payonce.PaymentParams)) {
	s.T.Helper()
	for text, change := range changes {
		p := s.Order(s.Card, false)
		p.Intent = payonce.Intent{}
		change(&p)
		_, err := s.Client().CreatePayment(s.T.Context(), p)
		s.WantError(payonce.NotExecuted, err, text)
	}
	if len(s.Mock.Requests()) > 0 {
		s.T.Errorf("something was sent%s", s.log())
	}
}

// Rewriting returns a client that gets each reply's body as rewrite changes it.
func (s *Shop) Rewriting(rewrite func(req *http.Request, body string) string) *payonce.Client {
	return s.clientOver(roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := s.Transport.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		body = []byte(rewrite(req, string(body)))
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		return resp, err
	}))
}

// Events has the mock send its webhooks to the driver. The function returns what
// the driver has made of those since its last call.
func (s *Shop) Events(secret string) func() []provider.Event {
	var mu sync.Mutex
	var events []provider.Event
	client := backend.Of(s.Client())
	s.Must(s.Mock.SendWebhooks(mockserver.Webhook{Secret: secret, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		event, err := client.Event(secret, r.Header, body)
		if err != nil {
			s.T.Errorf("the webhook %s was refused: %v", body, err)
		}
		mu.Lock()
		defer mu.Unlock()
		events = append(events, event)
	})}))
	return func() (since []provider.Event) {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		since, events = events, nil
		return since
	}
}

// WantEvents holds what Events has heard to want.
func (s *Shop) WantEvents(got []provider.Event, want ...provider.Event) {
	s.T.Helper()
	if !slices.Equal(got, want) {
		s.T.Errorf("the events are %+v, want %+v", got, want)
	}
}
