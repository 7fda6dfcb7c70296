package payonce

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"

	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
)

func init() {
	backend.Of = func(client any) backend.Client { return journalClient{client.(*Client)} }
	backend.OnlyRefused = func(err error) bool {
		e, ok := errors.AsType[*Error](err)
		return ok && e != nil && e.onlyRefused
	}
}

// journalClient is a Client as the journal sees it.
type journalClient struct{ client *Client }

func (j journalClient) Provider() string { return j.client.name }

func (j journalClient) Credential() string {
	sum := sha256.Sum256([]byte("payonce credential\x00" + j.client.name + "\x00" + j.client.core.API.Key()))
	return hex.EncodeToString(sum[:16])
}

func (j journalClient) Account(ctx context.Context) (string, error) {
	return j.client.core.Account(ctx)
}

func (j journalClient) Check(r provider.Request) (string, error) {
	return j.client.core.Driver.Check(&r)
}

func (j journalClient) Send(ctx context.Context, r provider.Request) backend.Report {
	return j.client.sendRequest(ctx, &r).report(r.Kind)
}

func (j journalClient) Look(ctx context.Context, r provider.Request) backend.Report {
	return conclude(&r, new(j.client.core.Look(ctx, "lookup", &r))).report(r.Kind)
}

func (j journalClient) Block(ctx context.Context, r provider.Request) backend.Report {
	return conclude(&r, new(j.client.core.Block(ctx, "resolve", &r))).report(r.Kind)
}

func (j journalClient) Event(secret string, header http.Header, body []byte) (provider.Event, error) {
	return j.client.core.Driver.Event(secret, header, body)
}

func (r result) report(kind provider.Kind) backend.Report {
	report := backend.Report{Result: r.Result, Left: r.left}
	switch {
	case r.err != nil:
		report.Error = r.err
	case kind == provider.Refund:
		report.Value, _ = r.refund()
	default:
		report.Value, _ = r.payment()
	}
	return report
}
