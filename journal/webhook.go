package journal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/provider"
)

const (
	maxWebhookBytes = 1 << 20
	// webhookLimit bounds the reading done before the reply. Providers wait 10 seconds or more.
	webhookLimit = 5 * time.Second
)

// Webhook returns the handler for the webhooks of j's provider; mount one for
// each [Journal.Via]. secret is the endpoint's signing secret at Stripe and
// PortOne. Toss and PayPal share none, so pass "".
//
// An event is never believed: it only makes the journal read the provider
// sooner than [Journal.Run] would. So repeats, any order of events and events
// about other payments are harmless. The handler answers 200 once it has
// committed that the read is owed, 400 to a bad signature, 413 to a body over
// 1 MiB, and 503 if the database fails.
func (j *Journal) Webhook(secret string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "a webhook is a POST", http.StatusMethodNotAllowed)
			return
		}
		if status, err := j.receive(w, r, secret); err != nil {
			j.log.WarnContext(r.Context(), "payonce journal: a webhook was refused", "status", status, "error", err)
			if status == http.StatusServiceUnavailable {
				err = errors.New("the journal cannot be reached")
			}
			http.Error(w, err.Error(), status)
		}
	})
}

func (j *Journal) receive(w http.ResponseWriter, r *http.Request, secret string) (status int, _ error) {
	if j.payer == nil {
		return http.StatusNotImplemented, errNoClient
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxWebhookBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge, err
	} else if err != nil {
		return http.StatusBadRequest, err
	}
	event, err := j.payer.Event(secret, r.Header, body)
	if errors.Is(err, errors.ErrUnsupported) {
		return http.StatusNotImplemented, err
	} else if err != nil {
		return http.StatusBadRequest, err
	}
	return http.StatusServiceUnavailable, j.hear(r.Context(), event)
}

// hear commits that the attempts which an event may be about must be read, and then reads what it can.
func (j *Journal) hear(ctx context.Context, event provider.Event) error {
	subjects, err := j.subjectsOf(ctx, event)
	if err != nil {
		return err
	}
	var free []attempt
	for _, subject := range subjects {
		readNow := false
		_, err := j.change(ctx, subject.order, nil, false, func(h *history) error {
			readNow = h.at(subject.number).hint()
			return nil
		})
		if err != nil {
			return err
		}
		if readNow {
			free = append(free, subject)
		}
	}
	// From here on nothing can be lost: Run does whatever this leaves undone.
	ctx, deadline := payonce.Bulk(ctx), time.Now().Add(webhookLimit)
	for _, a := range free {
		if h, err := j.store.history(ctx, a.order); err == nil && time.Now().Before(deadline) && h.at(a.number).Hinted {
			_ = j.lookNow(ctx, h, h.at(a.number), time.Until(deadline))
		}
	}
	return nil
}

// hint notes that the provider has news of a, and reports whether the caller should read it now.
func (a *attempt) hint() (readNow bool) {
	if a.Hinted || !a.readable() {
		return a.hintIsDue()
	}
	a.Hinted, a.HeardAt = true, after(max(a.HeardAt, now()), hintInterval)
	// The second keeps Run from racing the caller.
	a.dueAt = max(a.hintDue(), a.leaseUntil, after(now(), time.Second))
	return a.hintIsDue()
}

func (a *attempt) hintIsDue() bool {
	return a.Hinted && a.readable() && a.hintDue() <= now() && !a.leased()
}

// lookNow reads the provider about a, unless a call is at work on it. It says why if it learnt nothing.
func (b *books) lookNow(ctx context.Context, h history, a *attempt, limit time.Duration) error {
	if a.leased() {
		return errBusy
	}
	asking, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r, err := b.routeOf(asking, h, a)
	if err != nil {
		return err
	}
	if !r.can(look) {
		return errors.New("a registered operation cannot be read")
	}
	_, f, err := b.work(ctx, h, h, a.number, task{route: r, verb: look, limit: limit, prompted: true})
	if err == nil && f.State == provider.Unsure {
		return f.err
	}
	return err
}

// subjectsOf returns the attempts at j's provider that an event may change, newest first.
func (j *Journal) subjectsOf(ctx context.Context, event provider.Event) ([]attempt, error) {
	var found []attempt
	for column, value := range map[string]string{"idempotency_key": event.Key, "payment_id": event.PaymentID, "refund_id": event.RefundID} {
		more, err := j.store.find(ctx, column, value)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	if checkName("Reference", event.Reference) == nil {
		h, err := j.store.history(ctx, order{Payments, event.Reference})
		if err != nil {
			return nil, err
		}
		// Attempts that have ended are read only if the event names none.
		named := len(found) > 0
		found = append(found, slices.DeleteFunc(h, func(a attempt) bool { return named && !a.state.open() })...)
	}
	seen := map[job]bool{}
	found = slices.DeleteFunc(found, func(a attempt) bool {
		key := job{a.order, a.number}
		skip := seen[key] || a.provider != j.payer.provider || !a.readable() || a.Hinted && !a.hintIsDue()
		seen[key] = true
		return skip
	})
	slices.SortFunc(found, func(a, b attempt) int { return cmp.Compare(b.createdAt, a.createdAt) })
	return found, nil
}
