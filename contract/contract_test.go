package contract_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/payonce/payonce/contract"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, cfg contract.Config) *contract.Report {
	t.Helper()
	report, err := contract.Check(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// statuses maps rules to what they were found to be.
type statuses map[string]contract.Status

// notPassed leaves out the rules that passed.
func notPassed(report *contract.Report) statuses {
	found := statuses{}
	for _, r := range report.Results {
		if r.Status != contract.Passed {
			found[r.Rule] = r.Status
		}
	}
	return found
}

func result(t *testing.T, report *contract.Report, rule string) contract.Result {
	t.Helper()
	for _, r := range report.Results {
		if r.Rule == rule {
			return r
		}
	}
	t.Fatalf("no rule %q in\n%v", rule, report)
	return contract.Result{}
}

var coreLacks = statuses{"changed payload": contract.NotOffered, "lookup": contract.NotOffered, "resolve": contract.NotOffered}

func TestSoundServersPass(t *testing.T) {
	for name, tc := range map[string]struct {
		server *server
		want   statuses
	}{
		"full":                    {&server{latency: time.Second}, nil},
		"full, queues duplicates": {&server{latency: time.Second, queues: true}, nil},
		"core":                    {&server{latency: time.Second, core: true}, coreLacks},
		"core, queues duplicates": {&server{latency: time.Second, core: true, queues: true}, coreLacks},
		"marks no replay":         {&server{latency: time.Second, unmarked: true}, nil},
		"locks to replay":         {&server{latency: time.Second, unmarked: true, replayLock: time.Millisecond}, nil},
		"locks to replay, slowly": {&server{latency: time.Second, unmarked: true, replayLock: time.Second}, nil},
		"core, locks to replay":   {&server{latency: time.Second, core: true, replayLock: time.Second}, coreLacks},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := serveInMemory(t, tc.server.handler())
				report := check(t, cfg)
				if report.Verdict != contract.Passed || !maps.Equal(notPassed(report), tc.want) {
					t.Errorf("want every rule passed but %v, got\n%v", tc.want, report)
				}
				plan, _ := cfg.Plan()
				var most int
				_, _ = fmt.Sscanf(plan, "This check makes up to %d", &most)
				if made := len(tc.server.charges); made > most || made != len(report.Payments) || tc.server.doubleCharges() > 0 {
					t.Errorf("%d charges for keys %v; the report lists %d and the plan was: %s", made, tc.server.charges, len(report.Payments), plan)
				}
			})
		})
	}
}

func TestEachRuleFailsItsBrokenServer(t *testing.T) {
	broken := []struct {
		name     string
		server   *server
		rule     string
		evidence string
		// alone is set if no other rule may fail.
		alone bool
	}{
		{"deduplicates by body", &server{keysOnBody: true}, "new payments", "two keys with equal fields both got", true},
		{"charges another amount", &server{wrongAmount: true}, "new payments", "100000", true},
		{"stores nothing", &server{forgets: true}, "replay", "charged twice", false},
		{"answers every repeat with 409", &server{core: true, alwaysConflicts: true}, "replay", "kept getting 409", false},
		{"has no atomic claim", &server{claimGap: time.Millisecond}, "simultaneous duplicates", "charged twice", true},
		{"has no atomic claim, core", &server{core: true, claimGap: time.Millisecond}, "simultaneous duplicates", "charged twice", true},
		{"refuses a duplicate of a running payment", &server{refusesRunning: true}, "simultaneous duplicates", "got 400", false},
		{"pays a changed amount", &server{core: true, keysOnAmount: true}, "changed payload", "charged twice", true},
		{"calls the old payment the new amount", &server{relabels: true}, "changed payload", "another amount", true},
		{"compares bytes", &server{comparesBytes: true}, "reordered JSON", "got 422", true},
		{"keys on bytes", &server{core: true, keysOnBytes: true}, "reordered JSON", "charged twice", true},
		{"takes a payment without a key", &server{keyOptional: true}, "missing key", "got payment", true},
		{"frees the key on a hang-up", &server{onHangUp: freeKey}, "client hangs up", "ran it again", true},
		{"frees the key on a hang-up, core", &server{core: true, onHangUp: freeKey}, "client hangs up", "ran it again", true},
		{"unlocks on a hang-up", &server{onHangUp: unlockKey}, "client hangs up", "marked as no replay", true},
		{"unlocks on a hang-up, unmarked", &server{unmarked: true, onHangUp: unlockKey}, "client hangs up", "a copy of it got 409", true},
		{"stays locked after a hang-up", &server{onHangUp: leaveLocked}, "client hangs up", "still got 409", true},
		{"cancels the handler on a hang-up", &server{core: true, onHangUp: storeError}, "client hangs up", "broke off", true},
		{"shares keys between users", &server{sharesKeys: true}, "separate users", "the same request and key", true},
		{"shares lookups between users", &server{sharesLookups: true}, "separate users", "a lookup of the key", true},
		{"looks up the latest payment of any user", &server{findsAnyAccount: "lookup"}, "separate users", "a lookup of the key", true},
		{"resolves to the latest payment of any user", &server{findsAnyAccount: "resolve"}, "separate users", "a resolve of the key", true},
		{"unlocks after a failure", &server{unlocksOnFailure: true}, "stored failure", "marked as no replay", true},
		{"unlocks after a failure, unmarked", &server{unmarked: true, unlocksOnFailure: true}, "stored failure", "a copy of it got 409", true},
		{"runs again after a failure", &server{freesOnFailure: true}, "stored failure", "ran again", true},
		{"runs again after a failure, core", &server{core: true, freesOnFailure: true}, "stored failure", "ran again", true},
		{"runs again after a failure, core, queues", &server{core: true, queues: true, freesOnFailure: true}, "stored failure", "freed the key", true},
		{"never renews its lock", &server{lockLasts: 30 * time.Second}, "slow charge", "charged twice", true},
		{"denies a used key", &server{lookupForgets: true}, "lookup", "key_unknown", true},
		{"calls a running key abandoned", &server{abandonsRunning: "lookup"}, "lookup", "during the slow charge got 410", true},
		{"abandons a running key", &server{abandonsRunning: "resolve"}, "resolve", "during the slow charge got 410", true},
		{"pays an abandoned key", &server{resolveIsNoBlock: true}, "resolve", "late request", true},
	}
	covered := map[string]bool{}
	var rules []contract.Result
	for _, tc := range broken {
		covered[tc.rule] = true
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.server.latency = time.Second
				report := check(t, serveInMemory(t, tc.server.handler()))
				rules = report.Results
				got := result(t, report, tc.rule)
				if report.Verdict != contract.Failed || got.Status != contract.Failed || !strings.Contains(got.Evidence, tc.evidence) {
					t.Errorf("want %q failed with %q, got\n%v", tc.rule, tc.evidence, report)
				}
				if !strings.Contains(report.String(), "Cost: "+got.Cost) || got.Cost == "" {
					t.Errorf("the report does not say what the failure costs:\n%v", report)
				}
				if strings.Contains(got.Evidence, "charged twice") && tc.server.doubleCharges() == 0 {
					t.Errorf("the ledger has no double charge, yet: %s", got.Evidence)
				}
				for rule, status := range notPassed(report) {
					if tc.alone && rule != tc.rule && status == contract.Failed {
						t.Errorf("%q is blamed too:\n%v", rule, report)
					}
				}
			})
		})
	}
	for _, r := range rules {
		if !covered[r.Rule] {
			t.Errorf("no broken server for %q", r.Rule)
		}
	}
}

// These servers run keys twice in a way that no reply shows.
func TestAnUnseenRerunIsNotDenied(t *testing.T) {
	for name, srv := range map[string]*server{
		"client hangs up": {latency: time.Second, unmarked: true, replayLock: time.Second, onHangUp: unlockKey},
		"stored failure":  {latency: time.Second, unmarked: true, replayLock: time.Second, unlocksOnFailure: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := result(t, check(t, serveInMemory(t, srv.handler())), name)
			if !strings.Contains(got.Evidence, "a second run is not ruled out") {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestOverTLSWithAPathPrefix(t *testing.T) {
	for name, tc := range map[string]struct {
		server *server
		want   statuses
	}{
		"sound": {&server{latency: 20 * time.Millisecond}, statuses{"slow charge": contract.Skipped}},
		"frees the key on a hang-up": {
			&server{latency: 500 * time.Millisecond, onHangUp: freeKey},
			statuses{"slow charge": contract.Skipped, "client hangs up": contract.Failed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv := httptest.NewUnstartedServer(http.StripPrefix("/v1", tc.server.handler()))
			srv.EnableHTTP2, srv.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
			srv.StartTLS()
			defer srv.Close()
			cfg := fullConfig(" " + srv.URL + "/v1/ ")
			cfg.Transport, cfg.SlowPaymentMethod, cfg.Currency = srv.Client().Transport.(*http.Transport), "", " usd"
			if report := check(t, cfg); !maps.Equal(notPassed(report), tc.want) {
				t.Errorf("want %v, got\n%v", tc.want, report)
			}
		})
	}
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestNothingPassesWithoutAPayment(t *testing.T) {
	for evidence, h := range map[string]http.HandlerFunc{
		"check the API key":        answering(401, `{"error":"인증 실패"}`),
		"check the URL":            answering(404, "<h1>Not Found</h1>"),
		"not followed":             answering(307, ""),
		"check the payment method": answering(500, `{"error":"card declined"}`),
		`has a "paymentId"`:        answering(200, "<html>Welcome</html>"),
		"too busy":                 answering(429, ""),
		"409":                      answering(409, ""),
		"no answer":                func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"timed out after 1m":       func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Minute) },
		"larger than 1 MiB": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		},
	} {
		t.Run(evidence, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				report := check(t, serveInMemory(t, h))
				for _, r := range report.Results {
					if r.Status != contract.Inconclusive {
						t.Errorf("%s: %s", r.Rule, r.Status)
					}
				}
				if report.Verdict != contract.Inconclusive || !strings.Contains(report.Results[0].Evidence, evidence) {
					t.Errorf("want inconclusive with %q, got\n%v", evidence, report)
				}
			})
		})
	}
}

// An outage that begins at any request leaves a sound server neither passed nor failed.
func TestAnOutageAtAnyPointIsInconclusive(t *testing.T) {
	for name, outage := range map[string]http.HandlerFunc{
		"502":     answering(502, "Bad Gateway"),
		"dropped": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		for healthy, reached := int32(0), true; reached; healthy++ {
			synctest.Test(t, func(t *testing.T) {
				h := (&server{latency: 50 * time.Millisecond}).handler()
				var requests atomic.Int32
				report := check(t, serveInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if requests.Add(1) > healthy {
						outage(w, r)
						return
					}
					h.ServeHTTP(w, r)
				})))
				if reached = requests.Load() > healthy; reached && report.Verdict != contract.Inconclusive {
					t.Errorf("%s after %d requests:\n%v", name, healthy, report)
				}
			})
		}
	}
}

func TestWhatCannotBeToldIsInconclusive(t *testing.T) {
	for name, tc := range map[string]struct {
		server *server
		change func(*contract.Config)
		rule   string
	}{
		"the second API key is wrong":      {&server{latency: time.Second}, func(c *contract.Config) { c.OtherAPIKey = "nobody" }, "separate users"},
		"the failing method succeeds":      {&server{latency: time.Second}, func(c *contract.Config) { c.FailingPaymentMethod = "pm_visa" }, "stored failure"},
		"the slow method is quick":         {&server{latency: time.Millisecond}, func(c *contract.Config) { c.SlowPaymentMethod = "pm_visa" }, "slow charge"},
		"a lost key may never have come":   {&server{latency: time.Second, queues: true, onHangUp: freeKey}, func(*contract.Config) {}, "client hangs up"},
		"the slow method outlasts Timeout": {&server{latency: time.Second}, func(c *contract.Config) { c.Timeout = 10 * time.Second }, "slow charge"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := serveInMemory(t, tc.server.handler())
				tc.change(&cfg)
				report := check(t, cfg)
				if report.Verdict != contract.Inconclusive || !maps.Equal(notPassed(report), statuses{tc.rule: contract.Inconclusive}) {
					t.Errorf("want only %q inconclusive, got\n%v", tc.rule, report)
				}
			})
		})
	}
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := (&server{latency: time.Second}).handler()
		var requests atomic.Int32
		cfg := serveInMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1)%4 == 1 {
				w.Header().Set("Retry-After", "2")
				answering(429, "slow down")(w, r)
				return
			}
			h.ServeHTTP(w, r)
		}))
		cfg.SlowPaymentMethod = ""
		if report := check(t, cfg); report.Verdict != contract.Passed {
			t.Error(report)
		}
	})
}

func TestCancellingStopsPayments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := &server{latency: time.Second}
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		start := time.Now()
		report, err := contract.Check(ctx, serveInMemory(t, srv.handler()))
		if err != nil || report.Verdict != contract.Inconclusive || time.Since(start) != 2500*time.Millisecond || len(srv.charges) != 3 {
			t.Errorf("after %v and %d charges: %v\n%v", time.Since(start), len(srv.charges), err, report)
		}
	})
}

func TestServerTextIsMaskedAndHarmless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := check(t, serveInMemory(t, answering(400, "\x1b[2J\nsk_alice pm_card "+strings.Repeat("가", 5000)))).String()
		if strings.Contains(text, "sk_alice") || strings.Contains(text, "pm_card") || strings.Contains(text, "\x1b") ||
			!strings.Contains(text, `\n*** *** 가`) || len(text) > 4000 {
			t.Error(text)
		}
	})
}

func TestAShortSecretIsMaskedAsAWholeWord(t *testing.T) {
	for _, tc := range []struct{ apiKey, text, want string }{
		{"k", "idempotency key ok: Bearer k, k", "idempotency key ok: Bearer ***, ***"},
		{"k=", "Bearer k= or k=", "Bearer *** or ***"},
		{"sk_bob", "Bearer%20sk_bob1", "Bearer%20***1"},
		{"(k\xff\xfe", "Bearer (k\xff\xfe.", "Bearer ***."},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := serveInMemory(t, answering(400, tc.text))
			cfg.APIKey, cfg.OtherAPIKey = tc.apiKey, ""
			if got := check(t, cfg).Results[0].Evidence; !strings.Contains(got, tc.want) {
				t.Errorf("want %q in %s", tc.want, got)
			}
		})
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	for _, tc := range []struct {
		want   string
		change func(*contract.Config)
	}{
		{"BaseURL must start", func(c *contract.Config) { c.BaseURL = "localhost:8080" }},
		{"BaseURL must not", func(c *contract.Config) { c.BaseURL = "https://me:hunter2@localhost" }},
		{"BaseURL must not", func(c *contract.Config) { c.BaseURL = "https://localhost?v=1" }},
		{"AllowInsecureHTTP", func(c *contract.Config) { c.BaseURL = "http://pay.example" }},
		{"APIKey is required", func(c *contract.Config) { c.APIKey = " " }},
		{"APIKey holds", func(c *contract.Config) { c.APIKey = "hunter2\nX: y" }},
		{"OtherAPIKey", func(c *contract.Config) { c.OtherAPIKey = c.APIKey }},
		{"PaymentMethod", func(c *contract.Config) { c.PaymentMethod = "" }},
		{"Amount", func(c *contract.Config) { c.Amount = -1 }},
		{"Amount", func(c *contract.Config) { c.Amount = 1<<53 - 1 }},
		{"Currency", func(c *contract.Config) { c.Currency = "원" }},
		{"Timeout", func(c *contract.Config) { c.Timeout = -1 }},
	} {
		cfg := fullConfig("http://localhost")
		tc.change(&cfg)
		if _, err := cfg.Plan(); err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q, got %v", tc.want, err)
		}
	}
}

// recorder keeps a failure from reaching the test that provoked it.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Error(args ...any) { r.failure = fmt.Sprint(args...) }

func TestTestFailsUnlessPassed(t *testing.T) {
	for want, h := range map[string]http.Handler{
		"":                      (&server{latency: time.Second, core: true}).handler(),
		"Verdict: failed":       (&server{latency: time.Second, keyOptional: true}).handler(),
		"Verdict: inconclusive": answering(401, ""),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &recorder{TB: t}
			contract.Test(r, serveInMemory(t, h))
			if !strings.Contains(r.failure, want) || (want == "") != (r.failure == "") {
				t.Errorf("want a failure with %q, got %q", want, r.failure)
			}
		})
	}
}
