package paypal

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/payonce/payonce/internal/engine"
	"github.com/payonce/payonce/internal/provider"
)

// tokens gives all of a client's calls one access token, fetched by the first that needs it.
type tokens struct {
	api provider.API

	mu     sync.Mutex
	latest *grant
}

// A grant is one request for a token. Its other fields are set when done is closed.
type grant struct {
	done    chan struct{}
	token   string
	renewAt time.Time
	// failure is set if the request failed. It is nil, like the token, if its call gave up first.
	failure *provider.Result
}

// spent reports whether the request is over, and has no token that is fit to use.
func (g *grant) spent(rejected string) bool {
	select {
	case <-g.done:
		return g.token == "" || g.token == rejected || !time.Now().Before(g.renewAt)
	default:
		return false
	}
}

// get returns a token, or "" and why there is none. rejected is a token that has met a 401.
func (t *tokens) get(c *engine.Call, rejected string) (string, provider.Result) {
	for {
		t.mu.Lock()
		g := t.latest
		first := g == nil || g.spent(rejected)
		if first {
			g = &grant{done: make(chan struct{})}
			t.latest = g
		}
		t.mu.Unlock()

		if first {
			failure := t.fetch(c, g)
			return g.token, failure
		}
		if err := g.await(c); err != nil {
			return "", provider.Result{Err: fmt.Errorf("waiting for an access token: %w", err)}
		}
		if g.failure != nil {
			return "", *g.failure
		}
		if g.token != "" {
			return g.token, provider.Result{}
		}
	}
}

func (g *grant) await(c *engine.Call) error {
	select {
	case <-g.done:
		return nil
	default:
	}
	ctx, cancel := context.WithDeadlineCause(c.Context(), c.Deadline(), errors.New("no time left"))
	defer cancel()
	select {
	case <-g.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *tokens) fetch(c *engine.Call, g *grant) provider.Result {
	defer close(g.done)
	_, secret, _ := strings.Cut(t.api.Key(), ":")
	credentials := base64.StdEncoding.EncodeToString([]byte(t.api.Key()))
	c.Hide(secret)
	c.Hide(credentials)

	type reply struct {
		Token   string `json:"access_token"`
		Seconds int32  `json:"expires_in"`
	}
	req := t.api.NewRequest(http.MethodPost, "Basic "+credentials, "v1", "oauth2", "token")
	req.Header["Content-Type"] = []string{"application/x-www-form-urlencoded"}
	step := provider.Get(&failures, req, func(r *reply) bool { return r.Token != "" })
	step.Body, step.Endpoint = []byte("grant_type=client_credentials"), "tokens"
	asked := time.Now().Round(0) // the wall clock, which runs on through a suspend
	answer := engine.Do(c, step)
	if r := answer.Value; r != nil {
		life := time.Duration(r.Seconds) * time.Second
		g.token, g.renewAt = r.Token, asked.Add(life-life/10)
		return provider.Result{}
	}
	failure := provider.Finish(c, &answer.Reply, provider.Result{})
	failure.Message = c.Redact(failure.Message) // other calls get it too
	if answer.Meaning == engine.Refused && answer.Status() != 0 {
		g.failure = &failure
	}
	return failure
}
