package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/payonce/payonce/mockserver"
)

const (
	controlPrefix   = "/_mock"
	maxControlBody  = 64 << 10
	controlBodyTime = 5 * time.Second
	maxScripted     = 10_000
	maxAhead        = 100 * 365 * 24 * time.Hour
)

const controlHelp = `  POST   /_mock/faults      {"script": ["drop-after", "503"]}  for the next requests, one each
                            {"sustain": ["503", "503@lookups"]}  for every request
                            {"random": {"rate": 0.3, "seed": 1, "mix": {"502": 2, "slow": 1}}}
  DELETE /_mock/faults      end all three kinds
  POST   /_mock/clock       {"advance": "25h"}; GET reads the clock
  POST   /_mock/wait        return once slow and late requests have been executed
  GET    /_mock/ledger      the charges and refunds that moved money; ?reference= filters
  GET    /_mock/requests    the log; ?reference= filters
  GET    /_mock/violations  double charges, missing keys and reused keys
  GET    /_mock/stats       totals
  GET    /_mock/pending     what waits for a buyer or a bank; ?reference= filters
  POST   /_mock/buyer/pays  {"id": "pi_1", "paymentMethod": "pm_card_visa"}; also buyer/fails
  POST   /_mock/buyer/approves  {"apiKey", "reference", "amount", "currency", "paymentMethod", "hold"}
  POST   /_mock/bank/settles    {"id": "re_3"}; also bank/fails
  POST   /_mock/webhooks    {"url": "http://127.0.0.1:8080/hook", "secret": "whsec_test"}
  POST   /_mock/keys/rotate {"apiKey": "sk_old", "newKey": "sk_new"}; keys/revoke takes {"apiKey"}
  POST   /_mock/reset       forget everything, and return to the faults of the flags
`

// control serves the mock, and the control API in front of it.
type control struct {
	mock    *mockserver.Server
	initial randomFaults // from the flags
	routes  http.Handler
	log     *log.Logger

	changing   sync.Mutex // makes a limit's check and the change one step
	keyChanges int        // since the last reset
}

type randomFaults struct {
	Rate *float64       `json:"rate"`
	Seed uint64         `json:"seed"`
	Mix  mockserver.Mix `json:"mix"`
}

func (f randomFaults) applyTo(mock *mockserver.Server) error {
	if f.Rate == nil {
		return errors.New(`"random" needs a "rate" from 0 to 1`)
	}
	return mock.Randomize(f.Seed, *f.Rate, f.Mix)
}

func newControl(mock *mockserver.Server, initial randomFaults, requestLog *log.Logger) (*control, error) {
	c := &control{mock: mock, initial: initial, log: requestLog}
	mux := http.NewServeMux()
	mux.Handle("POST /_mock/faults", endpoint(c.addFaults))
	mux.Handle("DELETE /_mock/faults", c.action(mock.ClearFaults))
	mux.Handle("POST /_mock/clock", endpoint(c.advance))
	mux.Handle("GET /_mock/clock", endpoint(c.clock))
	mux.Handle("POST /_mock/wait", c.action(mock.Wait))
	mux.Handle("GET /_mock/ledger", endpoint(c.ledger))
	mux.Handle("GET /_mock/requests", endpoint(c.requests))
	mux.Handle("GET /_mock/violations", endpoint(c.violations))
	mux.Handle("GET /_mock/stats", c.action(func() {}))
	mux.Handle("POST /_mock/reset", endpoint(c.reset))
	c.handleActs(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "No such method and path. The control API is:\n"+controlHelp, http.StatusNotFound)
	})
	// The API has no password, so web pages open in the developer's browser are kept out.
	c.routes = http.NewCrossOriginProtection().Handler(mux)
	return c, initial.applyTo(mock)
}

func (c *control) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A base URL that ends in a slash gives "//_mock/...".
	path := "/" + strings.ToLower(strings.Trim(r.URL.Path, "/"))
	if path != controlPrefix && !strings.HasPrefix(path, controlPrefix+"/") {
		c.mock.ServeHTTP(w, r)
		return
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = path, ""
	r.Body = http.MaxBytesReader(w, r.Body, maxControlBody)
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(controlBodyTime)) // An http.Server supports it.
	c.routes.ServeHTTP(loggedWriter{w, func(status int) {
		c.log.Printf("control %.10s %.100s -> %d", r.Method, r.URL.EscapedPath(), status)
	}}, r)
}

// loggedWriter needs handlers to call WriteHeader, even for a 200.
type loggedWriter struct {
	http.ResponseWriter
	log func(status int)
}

func (w loggedWriter) WriteHeader(status int) {
	w.log(status)
	w.ResponseWriter.WriteHeader(status)
}

// endpoint answers with f's result as JSON, or with its error as a 400.
func endpoint[T any](f func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		result, err := f(r)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": strings.Replace(err.Error(), "mockserver: ", "", 1)})
			return
		}
		w.WriteHeader(http.StatusOK)
		_ = json.NewEncoder(w).Encode(result) // Fails only if the client has left.
	}
}

// action runs f and answers with the totals.
func (c *control) action(f func()) http.HandlerFunc {
	return endpoint(func(*http.Request) (mockserver.Stats, error) {
		f()
		return c.mock.Stats(), nil
	})
}

// decode is strict, since a misspelt field would leave a test running without its faults.
func decode[T any](r *http.Request, example string) (T, error) {
	var value T
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&value)
	if err == nil {
		if _, end := decoder.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("text follows the JSON value")
		}
	}
	if err != nil {
		return value, fmt.Errorf("want at most 64 KiB of JSON such as %s: %w", example, err)
	}
	return value, nil
}

// A faultList also reads the faults named after a status as numbers: [503, "slow"].
type faultList []mockserver.Fault

func (l *faultList) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if err := json.Unmarshal(data, &items); err != nil {
		return errors.New("faults come as a list")
	}
	*l = make(faultList, len(items))
	for i, item := range items {
		text := string(item)
		_ = json.Unmarshal(item, &text) // What is not a string keeps its own text.
		if err := (*l)[i].UnmarshalText([]byte(text)); err != nil {
			return err
		}
	}
	return nil
}

// addFaults applies all of a request or none of it.
func (c *control) addFaults(r *http.Request) (mockserver.Stats, error) {
	faults, err := decode[struct {
		Script  faultList     `json:"script"`
		Sustain faultList     `json:"sustain"`
		Random  *randomFaults `json:"random"`
	}](r, `{"script":["drop-after"]}`)
	if err != nil {
		return mockserver.Stats{}, err
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	switch {
	case faults.Script == nil && faults.Sustain == nil && faults.Random == nil:
		err = errors.New(`want "script", "sustain" or "random"`)
	case c.mock.Stats().Scripted+len(faults.Script) > maxScripted:
		err = fmt.Errorf("at most %d faults can wait in the script", maxScripted)
	case faults.Random != nil:
		err = faults.Random.applyTo(c.mock)
	}
	if err != nil {
		return mockserver.Stats{}, err
	}
	c.mock.Script(faults.Script...)
	c.mock.Sustain(faults.Sustain...)
	return c.mock.Stats(), nil
}

type clockReply struct {
	Now time.Time `json:"now"`
}

func (c *control) clock(*http.Request) (clockReply, error) {
	return clockReply{c.mock.Now().UTC()}, nil
}

func (c *control) advance(r *http.Request) (clockReply, error) {
	body, err := decode[struct {
		Advance string `json:"advance"`
	}](r, `{"advance":"25h"}`)
	if err != nil {
		return clockReply{}, err
	}
	d, err := parseDuration(body.Advance)
	if err != nil {
		return clockReply{}, fmt.Errorf("advance: %w", err)
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	if time.Until(c.mock.Now().Add(d)) > maxAhead {
		return clockReply{}, errors.New("the clock can be at most 100 years ahead")
	}
	c.mock.Advance(d)
	return c.clock(r)
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d <= 0 {
		return 0, errors.New("want a positive duration in s, m or h, such as 90s or 25h")
	}
	return d, nil
}

func (c *control) reset(*http.Request) (mockserver.Stats, error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.keyChanges = 0
	c.mock.Reset()
	return c.mock.Stats(), c.initial.applyTo(c.mock)
}

func (c *control) ledger(r *http.Request) (map[string][]mockserver.Entry, error) {
	reference := func(e mockserver.Entry) string { return e.Reference }
	return map[string][]mockserver.Entry{
		"charges": filter(r, c.mock.Charges(), reference),
		"refunds": filter(r, c.mock.Refunds(), reference),
	}, nil
}

func (c *control) requests(r *http.Request) (map[string][]mockserver.Request, error) {
	reference := func(r mockserver.Request) string { return r.Reference }
	return map[string][]mockserver.Request{"requests": filter(r, c.mock.Requests(), reference)}, nil
}

func (c *control) violations(*http.Request) (map[string][]mockserver.Violation, error) {
	return map[string][]mockserver.Violation{"violations": orEmpty(c.mock.Violations())}, nil
}

// filter keeps the items with the reference that r asks for, if it asks for one.
func filter[T any](r *http.Request, items []T, reference func(T) string) []T {
	if wanted, ok := r.URL.Query()["reference"]; ok {
		items = slices.DeleteFunc(items, func(item T) bool { return !slices.Contains(wanted, reference(item)) })
	}
	return orEmpty(items)
}

// orEmpty makes a list encode as [] rather than null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
