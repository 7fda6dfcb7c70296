package mockserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

const (
	maxEndpoints   = 16
	webhookTimeout = 20 * time.Second
	// A webhook that fails is sent again after a pause that doubles each time.
	firstPause  = time.Minute
	resendsLast = 72 * time.Hour
)

// A Webhook says where a server sends its events. It needs a Handler or a URL.
type Webhook struct {
	Handler http.Handler `json:"-"`      // called without a network, so it works in a synctest bubble
	URL     string       `json:"url"`    // on loopback
	Secret  string       `json:"secret"` // signs the events, where the provider does
	APIKey  string       `json:"apiKey"` // names the account whose events are sent; if empty, all are
}

// SendWebhooks adds an endpoint, up to 16, for the events from now until a reset.
// They are sent one at a time and in order, unless a fault is aimed at them with
// [Fault.OnWebhooks]. One that gets no 2xx within 20 seconds is sent again, after a
// minute and then ever less often, for three days on the server's clock.
//
// Signatures carry the receiver's time, which [Server.Advance] does not move. A
// Handler must not close, reset or wait for the server.
func (s *Server) SendWebhooks(to Webhook) error {
	if (to.Handler == nil) == (to.URL == "") {
		return errors.New("mockserver: a webhook needs a Handler or a URL, but not both")
	}
	if to.URL = strings.TrimSpace(to.URL); to.Handler == nil {
		if !isLoopback(to.URL) {
			return errors.New("mockserver: a webhook's URL must be on loopback, such as http://127.0.0.1:8080/stripe")
		}
		to.Handler = http.HandlerFunc(postOverNetwork)
	}
	to.URL = cmp.Or(to.URL, memoryURL+"/")

	w := s.current()
	w.lock()
	defer w.unlock()
	if _, err := w.api.Sign(to.Secret, dialect.Event{}, w.instant); err != nil {
		return fmt.Errorf("mockserver: %w", err)
	}
	if len(w.outbox.endpoints) == maxEndpoints {
		return fmt.Errorf("mockserver: there are %d webhook endpoints already", maxEndpoints)
	}
	to.APIKey = cmp.Or(w.accounts[to.APIKey], to.APIKey)
	w.outbox.endpoints = append(w.outbox.endpoints, &to)
	w.setAlarm()
	return nil
}

func isLoopback(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return addr.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// postOverNetwork sends r to its URL, follows no redirect, and passes on the status.
func postOverNetwork(rw http.ResponseWriter, r *http.Request) {
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		rw.WriteHeader(http.StatusBadGateway)
		return
	}
	resp.Body.Close()
	rw.WriteHeader(resp.StatusCode)
}

// outbox holds the webhooks that are due.
type outbox struct {
	endpoints []*Webhook
	queue     []letter
	sending   bool
}

// A letter is an event on its way to one endpoint.
type letter struct {
	dialect.Event
	to       *Webhook
	book     int
	pause    time.Duration // before the next try
	deadline time.Time
}

func (o *outbox) forgetBefore(book int) {
	o.queue = slices.DeleteFunc(o.queue, func(l letter) bool { return l.book < book })
}

// emit is [dialect.Host.Emit]. The caller holds w.mu.
func (w *world) emit(account string, build func() dialect.Event) {
	var event dialect.Event
	for _, to := range w.outbox.endpoints {
		if to.APIKey != "" && to.APIKey != account {
			continue
		}
		if event.Body == nil {
			event = build()
			w.grow(200 + cap(event.Body))
		}
		l := letter{Event: event, to: to, book: w.newer.number, pause: firstPause, deadline: w.instant.Add(resendsLast)}
		switch f := w.plan[atWebhooks].next(); f.name {
		case DropBefore:
		case Late:
			w.mailAfter(cmp.Or(f.duration, defaultFaultDuration), l)
		case DropAfter:
			w.mailAfter(firstPause, l)
			fallthrough
		default:
			w.mail(l)
		}
	}
}

func (w *world) mailAfter(d time.Duration, l letter) { w.at(w.instant.Add(d), func() { w.mail(l) }) }

// mail queues a letter. The caller holds w.mu.
func (w *world) mail(l letter) {
	if w.ctx.Err() != nil {
		return
	}
	w.outbox.queue = append(w.outbox.queue, l)
	if !w.outbox.sending {
		w.outbox.sending = true
		w.working++
		go w.emptyOutbox()
	}
}

func (w *world) emptyOutbox() {
	w.lock()
	defer w.unlock()
	for len(w.outbox.queue) > 0 && w.ctx.Err() == nil {
		l := w.outbox.queue[0]
		w.outbox.queue[0], w.outbox.queue = letter{}, w.outbox.queue[1:]
		header, _ := w.api.Sign(l.to.Secret, l.Event, time.Now()) // SendWebhooks has tried the secret
		w.unlock()
		taken := l.deliver(w.ctx, header)
		w.lock()
		if pause := l.pause; !taken && w.instant.Add(pause).Before(l.deadline) {
			l.pause *= 2
			w.mailAfter(pause, l)
		}
	}
	w.outbox.sending = false
	w.finishWork()
}

// deliver reports whether the endpoint took the letter.
func (l letter) deliver(ctx context.Context, header http.Header) bool {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, l.to.URL, bytes.NewReader(l.Body))
	if err != nil {
		return false
	}
	r.Header.Set("Content-Type", "application/json")
	for name, values := range header {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	rec := newRecorder()
	return rec.record(l.to.Handler, r) == nil && rec.Status/100 == 2 && ctx.Err() == nil
}
