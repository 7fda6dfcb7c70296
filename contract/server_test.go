package contract_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/contract"
)

// A server is a payments API that keeps the contract, except as its fields say.
// It shares no code with the mock, so that each is a check on the other.
type server struct {
	// Ways to keep the contract.
	core       bool          // no codes, replay marks, fingerprints or key routes
	queues     bool          // a duplicate waits for the first request instead of getting 409
	unmarked   bool          // no replay marks
	latency    time.Duration // of a charge
	replayLock time.Duration // for which a replay holds the key, so that others get 409

	// Ways to break it.
	keysOnBody       bool
	wrongAmount      bool
	forgets          bool
	alwaysConflicts  bool
	claimGap         time.Duration // between finding a key free and taking it
	refusesRunning   bool
	keysOnAmount     bool
	relabels         bool
	comparesBytes    bool
	keysOnBytes      bool
	keyOptional      bool
	onHangUp         func(s *server, scoped string, rec *record)
	sharesKeys       bool
	sharesLookups    bool
	freesOnFailure   bool
	lockLasts        time.Duration
	lookupForgets    bool
	resolveIsNoBlock bool
	findsAnyAccount  string // this key route, "lookup" or "resolve", gives the key's latest record
	abandonsRunning  string // this key route answers 410 for a running key
	unlocksOnFailure bool   // but keeps the fingerprint

	mu      sync.Mutex
	records map[string]*record
	latest  map[string]*record // by key alone
	charges []string           // the account and key of each
}

type record struct {
	body    string
	params  params
	started time.Time
	done    chan struct{}
	status  int // zero while running
	reply   map[string]any

	unlocked, replaying bool
}

type params struct {
	Amount        int64  `json:"amount"`
	Currency      string `json:"currency"`
	PaymentMethod string `json:"paymentMethod"`
}

func freeKey(s *server, scoped string, _ *record) { delete(s.records, scoped) }
func unlockKey(_ *server, _ string, rec *record)  { rec.unlocked = true }
func leaveLocked(*server, string, *record)        {}
func storeError(_ *server, _ string, rec *record) {
	rec.status, rec.reply = 500, map[string]any{"error": "context canceled"}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	raw, _ := io.ReadAll(r.Body)
	account, known := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer sk_")
	key, isKeyRoute := strings.CutPrefix(r.URL.Path, "/payments/keys/")
	if s.sharesKeys || (s.sharesLookups && isKeyRoute) {
		account = "alice"
	}
	s.mu.Lock()
	var status int
	var reply map[string]any
	switch {
	case !known:
		status, reply = s.refusal(401, "unauthorized")
	case r.URL.Path == "/payments":
		status, reply = s.create(w, r, account, string(raw))
	case isKeyRoute && !s.core:
		key, resolve := strings.CutSuffix(key, "/resolve")
		status, reply = s.find(account, key, resolve)
		reply["idempotencyKey"] = key
	default:
		status, reply = s.refusal(404, "not_found")
	}
	body, _ := json.Marshal(reply)
	s.mu.Unlock()
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func (s *server) refusal(status int, code string) (int, map[string]any) {
	if s.core {
		return status, map[string]any{"error": "처리할 수 없습니다"}
	}
	return status, map[string]any{"error": code, "code": code}
}

func (s *server) find(account, key string, resolve bool) (int, map[string]any) {
	scoped, route := account+key, "lookup"
	if resolve {
		route = "resolve"
	}
	rec := s.records[scoped]
	if s.findsAnyAccount == route {
		rec = s.latest[key]
	}
	switch {
	case rec != nil && rec.status == 0 && s.abandonsRunning == route:
		return s.refusal(410, "abandoned")
	case rec != nil && rec.status == 0:
		return s.refusal(409, "processing")
	case rec != nil && (resolve || !s.lookupForgets):
		return rec.status, rec.reply
	case !resolve:
		return s.refusal(404, "key_unknown")
	}
	rec = &record{}
	rec.status, rec.reply = s.refusal(410, "abandoned")
	if !s.resolveIsNoBlock {
		s.records[scoped] = rec
	}
	return rec.status, rec.reply
}

// unlocked lets other requests in while wait runs.
func (s *server) unlocked(wait func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	wait()
}

func (s *server) create(w http.ResponseWriter, r *http.Request, account, body string) (int, map[string]any) {
	var p params
	if json.Unmarshal([]byte(body), &p) != nil {
		return s.refusal(400, "invalid_request")
	}
	key := r.Header.Get("Idempotency-Key")
	scoped := account + key
	switch {
	case key == "" && !s.keyOptional:
		return s.refusal(400, "key_missing")
	case s.keysOnBody:
		scoped = body
	case s.keysOnAmount:
		scoped += fmt.Sprint(p.Amount)
	case s.keysOnBytes:
		scoped += fmt.Sprint(strings.HasPrefix(body, `{"amount"`))
	}
	rec := s.records[scoped]
	rerun := rec != nil && rec.unlocked && rec.params == p
	if rec != nil && !rerun && (rec.status != 0 || s.lockLasts == 0 || time.Since(rec.started) < s.lockLasts) {
		return s.repeat(w, rec, p, body)
	}
	if s.claimGap > 0 {
		s.unlocked(func() { time.Sleep(s.claimGap) })
	}
	rec = &record{body: body, params: p, started: time.Now(), done: make(chan struct{})}
	defer close(rec.done)
	s.records[scoped], s.latest[key] = rec, rec
	status, reply := s.charge(account+key, p)
	var hungUp <-chan struct{}
	if s.onHangUp != nil {
		hungUp = r.Context().Done()
	}
	latency, left := s.latency, false
	if p.PaymentMethod == "pm_slow" {
		latency = 40 * s.latency
	}
	s.unlocked(func() {
		select {
		case <-time.After(latency):
		case <-hungUp:
			left = true
		}
	})
	if left {
		s.onHangUp(s, scoped, rec)
		return status, reply
	}
	rec.status, rec.reply = status, reply
	rec.unlocked = s.unlocksOnFailure && status != 200
	if s.forgets || (s.freesOnFailure && status != 200) {
		delete(s.records, scoped)
	}
	s.mark(w, false)
	return status, reply
}

func (s *server) charge(key string, p params) (int, map[string]any) {
	switch {
	case p.PaymentMethod == "pm_declined" && s.core:
		return s.refusal(500, "")
	case p.PaymentMethod == "pm_declined":
		return s.refusal(402, "card_declined")
	case s.wrongAmount:
		p.Amount *= 100
	}
	s.charges = append(s.charges, key)
	return 200, payment(fmt.Sprint("pay_", len(s.charges)), p)
}

func payment(id any, p params) map[string]any {
	return map[string]any{"paymentId": id, "status": "succeeded", "amount": p.Amount, "currency": p.Currency}
}

func (s *server) repeat(w http.ResponseWriter, rec *record, p params, body string) (int, map[string]any) {
	if s.queues && rec.status == 0 {
		s.unlocked(func() { <-rec.done })
	}
	switch {
	case rec.status == 410:
	case s.alwaysConflicts:
		return 409, nil
	case s.relabels && rec.status == 200:
		return 200, payment(rec.reply["paymentId"], p)
	case !s.core && (p != rec.params || (s.comparesBytes && body != rec.body)):
		return s.refusal(422, "key_reused")
	case rec.status == 0 && s.refusesRunning:
		return s.refusal(400, "invalid_request")
	case rec.status == 0 || rec.replaying:
		return s.refusal(409, "processing")
	case s.replayLock > 0:
		rec.replaying = true
		s.unlocked(func() { time.Sleep(s.replayLock) })
		rec.replaying = false
	}
	s.mark(w, true)
	return rec.status, rec.reply
}

func (s *server) mark(w http.ResponseWriter, replayed bool) {
	if !s.core && !s.unmarked {
		w.Header().Set("Idempotent-Replayed", fmt.Sprint(replayed))
	}
}

func (s *server) handler() http.Handler {
	s.records, s.latest = map[string]*record{}, map[string]*record{}
	return s
}

// doubleCharges counts the charges beyond the first for each key.
func (s *server) doubleCharges() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := map[string]bool{}
	for _, key := range s.charges {
		keys[key] = true
	}
	return len(s.charges) - len(keys)
}

func fullConfig(url string) contract.Config {
	return contract.Config{
		BaseURL: url, APIKey: "sk_alice", OtherAPIKey: "sk_bob",
		PaymentMethod: "pm_card", FailingPaymentMethod: "pm_declined", SlowPaymentMethod: "pm_slow",
	}
}

// serveInMemory serves h inside a synctest bubble, where sockets cannot be used.
func serveInMemory(t *testing.T, h http.Handler) contract.Config {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	srv := &http.Server{Handler: h}
	go func() { _ = srv.Serve(listener) }()
	t.Cleanup(func() {
		srv.Close()
		time.Sleep(time.Hour) // Virtual: lets charges that were cut off run to their end.
	})
	cfg := fullConfig("http://localhost")
	cfg.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		select {
		case listener.conns <- server:
			return client, nil
		case <-listener.closed:
			return nil, net.ErrClosed
		}
	}}
	return cfg
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { close(l.closed); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
