package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/backend"
	"github.com/payonce/payonce/internal/provider"
)

// ownContract is the provider of a client that names none.
const ownContract = "payonce"

// account is a client of the journal: Open's, or one of Via's.
type account struct {
	backend.Client
	name, provider, credential string

	id atomic.Pointer[string] // the provider's id of the account, once it has been asked for
	// introduceAt is when to try next to note whose the credential is.
	introduceAt atomic.Int64
	witnessed   atomic.Bool
	proven      sync.Map // the other credentials known to be this account's
}

func newAccount(name string, c *payonce.Client) *account {
	client := backend.Of(c)
	return &account{Client: client, name: name, provider: client.Provider(), credential: client.Credential()}
}

func (acc *account) knownID() string {
	if id := acc.id.Load(); id != nil {
		return *id
	}
	return ""
}

// stamp makes a an attempt of this account.
func (acc *account) stamp(a *attempt) {
	a.via, a.provider, a.credential, a.account = acc.name, acc.provider, acc.credential, acc.knownID()
}

func (*account) can(verb) bool { return true }

func (acc *account) ask(ctx context.Context, v verb, h history, a *attempt, clean bool) finding {
	r, err := h.request(a)
	if err != nil {
		return unsure(a, err)
	}
	r.Clean, r.Unasked = clean, v == block
	var report backend.Report
	switch v {
	case look:
		report = acc.Look(ctx, r)
	case send:
		report = acc.Send(ctx, r)
	default:
		report = acc.Block(ctx, r)
	}
	f := finding{Result: report.Result, value: report.Value, unsent: !report.Left,
		keyHasWorked: acc.witnessed.Load() || acc.knownID() != ""}
	if f.err, _ = errors.AsType[*payonce.Error](report.Error); f.err != nil {
		f.err.Intent = a.intent
	}
	if f.State == provider.Held && f.value == nil {
		f.value = &payonce.Payment{ID: f.PaymentID, Amount: f.Amount, Currency: f.Currency, Status: string(held),
			Reference: f.Reference, Metadata: f.Metadata, CreatedAt: f.CreatedAt}
	}
	// The first release cannot read an intent that carries a handle.
	switch value := f.value.(type) {
	case *payonce.Payment:
		value.Intent = a.intent
	case *payonce.Refund:
		value.Intent = a.intent
	}
	return f
}

// request returns what the client needs to know of a.
func (h history) request(a *attempt) (provider.Request, error) {
	stored, err := decode[clientRequest](a.request)
	r := stored.forProvider(a.kind)
	r.Key, r.Created, r.Handle = a.intent.Key(), a.intent.CreatedAt(), a.Handle
	if a.kind != provider.Pay {
		return r, err
	}
	for _, earlier := range h[:a.number-1] {
		if earlier.provider == a.provider && earlier.via == a.via && earlier.kind == a.kind {
			r.FirstKey, r.EarlierHandle = cmp.Or(r.FirstKey, earlier.intent.Key()), cmp.Or(earlier.Handle, r.EarlierHandle)
		}
	}
	r.FirstKey = cmp.Or(r.FirstKey, r.Key)
	return r, err
}

// accountsAt returns the accounts at a's provider, with the one of a's name first.
func (b *books) accountsAt(a *attempt) (found []*account) {
	for _, value := range b.accounts.Range {
		acc := value.(*account)
		// Two servers with our own contract may take one API key.
		if otherServer := a.provider == ownContract && a.via != "" && acc.name != a.via; acc.provider == a.provider && !otherServer {
			found = append(found, acc)
		}
	}
	rank := func(acc *account) string {
		if acc.name == a.via {
			return ""
		}
		return " " + acc.name
	}
	slices.SortFunc(found, func(x, y *account) int { return cmp.Compare(rank(x), rank(y)) })
	return found
}

// accountOf returns a client that is proven to be on the account that a was made on.
func (b *books) accountOf(ctx context.Context, h history, a *attempt) (*account, error) {
	candidates := b.accountsAt(a)
	if len(candidates) == 0 {
		return nil, fmt.Errorf("the attempt was made at the provider %q, and this journal has no client for it", a.provider)
	}
	for _, acc := range candidates {
		if _, proven := acc.proven.Load(a.credential); proven || a.credential == acc.credential || a.credential == "" {
			if a.credential == "" && a.state == refused {
				b.introduce(ctx, acc) // to know whether its key has ever worked
			}
			return acc, nil
		}
	}
	for _, acc := range candidates {
		proven, err := b.prove(ctx, acc, h, a)
		if err != nil {
			return nil, err
		}
		if proven {
			acc.proven.Store(a.credential, true)
			return acc, nil
		}
	}
	return nil, errors.New("the attempt was made with another API key, and nothing shows that this journal has a client of that account")
}

// prove reports whether acc's credential and a's belong to one account.
func (b *books) prove(ctx context.Context, acc *account, h history, a *attempt) (bool, error) {
	noted, err := b.store.note(ctx, accountNote+a.credential)
	if err != nil {
		return false, err
	}
	if theirs := cmp.Or(a.account, noted); theirs != "" {
		// Unequal ids prove nothing: two apps of one PayPal merchant have their own.
		if ours, _ := acc.askID(ctx); ours == theirs {
			return true, nil
		}
	}
	witness, err := b.store.note(ctx, witnessNote+a.credential)
	if err != nil || acc.shows(ctx, witness) {
		return err == nil, err
	}
	// An account that has the attempt itself is its account. Only absence proves nothing.
	state := acc.ask(ctx, look, h, a, false).State
	return state.Pending() || slices.Contains([]provider.State{provider.Ready, provider.Held, provider.Succeeded, provider.Declined}, state), nil
}

func (acc *account) askID(ctx context.Context) (string, error) {
	if acc.id.Load() == nil {
		id, err := acc.Account(ctx)
		if err != nil {
			return "", err
		}
		acc.id.Store(new(storableID(id)))
	}
	return acc.knownID(), nil
}

// witness is a payment that was made on an account. Whoever can read it is on that account.
type witness struct {
	Provider  string `json:"provider"`
	ID        string `json:"id"`
	Amount    int64  `json:"amount"`
	Reference string `json:"reference"`
}

func (acc *account) shows(ctx context.Context, note string) bool {
	w, err := decode[witness](note)
	if err != nil {
		return false
	}
	found := acc.Look(ctx, provider.Request{Kind: provider.Pay, PaymentID: w.ID})
	return found.State == provider.Succeeded && found.Amount == w.Amount && cmp.Or(found.Reference, w.Reference) == w.Reference
}

// noteWitness keeps the first payment that a credential makes.
func (b *books) noteWitness(ctx context.Context, acc *account, a *attempt) {
	if a.state != succeeded || a.kind == provider.Refund || a.paymentID == "" || acc.witnessed.Load() {
		return
	}
	if b.store.addNote(ctx, witnessNote+acc.credential, encode(witness{acc.provider, a.paymentID, a.amount, a.reference})) == nil {
		acc.witnessed.Store(true)
	}
}

// introduce notes whose acc's credential is, while it still works: once it has
// been revoked, nothing else could tie its attempts to the next one. It does so
// once, or every minute until it succeeds, and never holds up a payment for long.
func (b *books) introduce(ctx context.Context, acc *account) {
	const never = 1 << 62
	at := acc.introduceAt.Load()
	if now() < at || !acc.introduceAt.CompareAndSwap(at, after(now(), time.Minute)) {
		return
	}
	limit := 2 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4)
	}
	asking, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Cutting a statement short could cost the pool its only connection.
	if b.noteAccount(ctx, asking, acc) {
		acc.introduceAt.Store(never)
	}
}

func (b *books) noteAccount(ctx, asking context.Context, acc *account) (done bool) {
	if id, err := b.store.note(ctx, accountNote+acc.credential); err != nil || id != "" {
		if id != "" {
			acc.id.Store(&id)
		}
		return err == nil
	}
	if id, err := acc.askID(asking); err != nil || id != "" {
		return err == nil && b.store.addNote(ctx, accountNote+acc.credential, id) == nil
	}
	// The provider has no id for it, but it may share an account with an earlier credential.
	witnesses, err := b.store.witnesses(ctx)
	if _, has := witnesses[acc.credential]; err != nil || has {
		acc.witnessed.Store(has)
		return has
	}
	for _, note := range slices.Compact(slices.Sorted(maps.Values(witnesses))) {
		if w, _ := decode[witness](note); w.Provider == acc.provider && acc.shows(asking, note) {
			return b.store.addNote(ctx, witnessNote+acc.credential, note) == nil
		}
	}
	return asking.Err() == nil
}
