package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce/idempotency"
)

const (
	lease = 30 * time.Second
	year  = 365 * 24 * time.Hour
)

// die leaves the key as a replica does that is killed inside its handler.
func die(t *testing.T, cfg idempotency.Config) {
	newService(t, cfg, func(http.ResponseWriter, *http.Request) { runtime.Goexit() }).start()
	synctest.Wait()
}

func TestTheLeaseIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, idempotency.Config{Resumable: true, Retention: time.Second}, takes(time.Hour, "paid"))
		done := s.start()
		for range 500 {
			time.Sleep(7 * time.Second)
			s.post().want(409, unstored, "processing")
		}
		(<-done).want(200, first, "paid")
		s.wantRuns(1)
	})
}

func TestADeadOwnersKeyWaitsForSettle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		cfg := idempotency.Config{Store: &idempotency.MemoryStore{}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		s := newService(t, cfg, nil)
		paid := &idempotency.Reply{Status: 201, Header: http.Header{"Location": {"/payments/1"}}, Body: []byte("found at the gateway")}
		wantSettle := func(reply *idempotency.Reply, want error) {
			t.Helper()
			if err := s.Settle(t.Context(), key, reply); !errors.Is(err, want) {
				t.Errorf("Settle returned %v; want %v", err, want)
			}
		}
		wantSettle(paid, idempotency.ErrNotOrphaned)

		die(t, cfg)
		time.Sleep(lease - time.Second)
		s.post().want(409, unstored, "processing")
		wantSettle(nil, idempotency.ErrNotOrphaned)
		for _, wait := range []time.Duration{time.Second, year} {
			time.Sleep(wait)
			s.post().want(500, unstored, `"outcome_unknown"`)
		}
		s.wantState(idempotency.Orphaned)
		s.post(withBody("another")).want(422, unstored, "key_reused")
		if !strings.Contains(log.String(), "scope=alice method=POST path=/payments key=k1") {
			t.Errorf("the log does not name the key: %s", &log)
		}
		for cause, bad := range map[string]*idempotency.Reply{"Status": {}, "MaxReplyBytes": {Status: 200, Body: make([]byte, 2<<20)}} {
			if err := s.Settle(t.Context(), key, bad); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v; want an error about %s", err, cause)
			}
		}
		wantSettle(paid, nil)
		wantSettle(nil, idempotency.ErrNotOrphaned)
		if got := s.post().want(201, replayed, "found at the gateway"); got.Header().Get("Location") != "/payments/1" {
			t.Errorf("headers: %v", got.Header())
		}
		s.wantRuns(0)

		time.Sleep(year)
		die(t, cfg)
		time.Sleep(lease)
		wantSettle(nil, nil)
		s.post().want(200, first, "run 1")
	})
}

func TestAResumableHandlerRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := idempotency.Config{Store: &idempotency.MemoryStore{}, Resumable: true}
		s := newService(t, cfg, nil)
		outage := newService(t, cfg, func(w http.ResponseWriter, r *http.Request) {
			idempotency.NothingHappened(r.Context())
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		die(t, cfg)
		s.post().want(409, unstored, "processing")
		time.Sleep(lease)
		outage.post().want(503, unstored, "")
		s.post(withBody("another")).want(422, unstored, "key_reused") // the first run may have done something
		s.post().want(200, first, "run 1")

		time.Sleep(year)
		die(t, cfg)
		time.Sleep(24 * time.Hour)
		s.wantState(idempotency.Absent)
	})
}

func TestALateOwner(t *testing.T) {
	// cutOff starts a request that loses touch with the store until just before it ends.
	cutOff := func(t *testing.T, cfg idempotency.Config) <-chan answer {
		l := &link{Store: cfg.Store}
		cfg.Store = l
		done := newService(t, cfg, func(w http.ResponseWriter, _ *http.Request) {
			l.down.Store(true)
			time.Sleep(2*lease + time.Second)
			l.down.Store(false)
			fmt.Fprint(w, "late")
		}).start()
		time.Sleep(lease)
		return done
	}
	for name, test := range map[string]func(*testing.T, idempotency.Config){
		"stores its reply if nobody took over": func(t *testing.T, cfg idempotency.Config) {
			late, s := cutOff(t, cfg), newService(t, cfg, nil)
			s.post().want(500, unstored, "outcome_unknown")
			(<-late).want(200, first, "late")
			s.post().want(200, replayed, "late")
		},
		"cannot overwrite its successor": func(t *testing.T, cfg idempotency.Config) {
			cfg.Resumable = true
			late, s := cutOff(t, cfg), newService(t, cfg, nil)
			s.post().want(200, first, "run 1")
			(<-late).want(200, replayed, "run 1")
			s.post().want(200, replayed, "run 1")
		},
		"does not leave its success to a running successor": func(t *testing.T, cfg idempotency.Config) {
			cfg.Resumable = true
			late := cutOff(t, cfg)
			successor := newService(t, cfg, takes(time.Hour, "successor")).start()
			(<-late).want(200, unstored, "late")
			(<-successor).want(200, first, "successor")
		},
		"cannot overwrite a settlement": func(t *testing.T, cfg idempotency.Config) {
			late := cutOff(t, cfg)
			if err := newService(t, cfg, nil).Settle(t.Context(), key, &idempotency.Reply{Status: 410}); err != nil {
				t.Error(err)
			}
			(<-late).want(200, unstored, "late")
			newService(t, cfg, nil).post().want(410, replayed, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, idempotency.Config{Store: &idempotency.MemoryStore{}}) })
		})
	}
}

// lose drops the key's unfinished record, as a flush does.
func lose(ctx context.Context, store idempotency.Store) {
	rec, _ := store.Get(ctx, key.ID())
	_, _ = store.Release(ctx, idempotency.Claim{ID: key.ID(), Owner: rec.Owner})
}

func TestAnotherRunsRefusalNeverReachesTheOwner(t *testing.T) {
	for name, c := range map[string]struct {
		own, other, want int
		body, mark, text string
		outage           bool
	}{
		"charged":                {200, 400, 200, payload, unstored, "own", false},
		"charged, in an outage":  {200, 400, 200, payload, unstored, "own", true},
		"another payload":        {200, 200, 200, "another", unstored, "own", false},
		"failed":                 {502, 400, 500, payload, unstored, "outcome_unknown", false},
		"refused, other charged": {400, 200, 500, payload, unstored, "outcome_unknown", false},
		"both declined":          {402, 402, 402, payload, replayed, "other", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log strings.Builder
				l := &link{Store: &idempotency.MemoryStore{}}
				other := newService(t, idempotency.Config{Store: l.Store}, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "other", c.other) })
				owner := newService(t, idempotency.Config{Store: l, Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(w http.ResponseWriter, r *http.Request) {
					lose(r.Context(), l)
					other.post(withBody(c.body)).want(c.other, first, "other")
					l.down.Store(c.outage)
					http.Error(w, "own", c.own)
				})
				owner.post().want(c.want, c.mark, c.text)
				l.down.Store(false)
				time.Sleep(lease)
				synctest.Wait()
				other.post(withBody(c.body)).want(c.other, replayed, "other")
				if !strings.Contains(log.String(), fmt.Sprintf("status=%d scope=alice", c.own)) {
					t.Errorf("logged %q", &log)
				}
			})
		})
	}
}

// overtaken is a store whose record changes just after each read.
type overtaken struct {
	idempotency.Store
	change func()
}

func (s overtaken) Get(ctx context.Context, id string) (idempotency.Record, error) {
	defer s.change()
	return s.Store.Get(ctx, id)
}

func TestSettleLosesToAnOwnerThatWakes(t *testing.T) {
	for _, reply := range []*idempotency.Reply{nil, {Status: 410}} {
		for _, want := range []idempotency.State{idempotency.Running, idempotency.Absent} {
			store, owner := &idempotency.MemoryStore{}, idempotency.Claim{ID: key.ID(), Owner: "owner"}
			_, _ = store.Claim(t.Context(), owner)
			s := newService(t, idempotency.Config{Store: overtaken{store, func() {
				owner.Lease = year
				if _, _ = store.Claim(t.Context(), owner); want == idempotency.Absent {
					lose(t.Context(), store)
				}
			}}}, nil)
			if err := s.Settle(t.Context(), key, reply); !errors.Is(err, idempotency.ErrNotOrphaned) {
				t.Errorf("settling a key that is %v with %v returned %v", want, reply, err)
			}
			s.wantState(want)
		}
	}
}

func TestStillRunning(t *testing.T) {
	elsewhere := func(w http.ResponseWriter, r *http.Request) {
		idempotency.StillRunning(r.Context())
		http.Error(w, "queued", http.StatusConflict)
	}
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, idempotency.Config{Resumable: true}, elsewhere)
		s.post().want(409, unstored, "queued")
		s.post(withBody("another")).want(422, unstored, "key_reused")
		s.post().want(409, unstored, "queued")
		s.wantRuns(2)

		s = newService(t, idempotency.Config{}, elsewhere)
		s.post().want(409, unstored, "queued")
		s.post().want(409, unstored, "processing")
		time.Sleep(lease)
		s.post().want(500, unstored, "outcome_unknown")
		s.wantRuns(1)
	})
}

func TestARefusedRequestLeavesItsKeyFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{Store: &idempotency.MemoryStore{}}
		s := newService(t, idempotency.Config{Store: l}, nil)
		l.silent.Store(true)
		start := time.Now()
		s.post().want(503, unstored, `"not_executed"`)
		if waited := time.Since(start); waited != 2*time.Second {
			t.Errorf("the 503 took %v", waited)
		}
		time.Sleep(2 * lease)
		s.wantRuns(0)
		l.silent.Store(false)
		time.Sleep(lease)
		s.post().want(200, first, "run 1")
	})
}

// delayed is a store whose first claim takes effect after its caller has given up.
type delayed struct {
	idempotency.MemoryStore
	used bool
}

func (s *delayed) Claim(ctx context.Context, c idempotency.Claim) (idempotency.Record, error) {
	if s.used {
		return s.MemoryStore.Claim(ctx, c)
	}
	s.used = true
	time.AfterFunc(500*time.Millisecond, func() { _, _ = s.MemoryStore.Claim(ctx, c) })
	return idempotency.Record{}, errors.New("timeout")
}

func TestAClaimThatLandsLateIsWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, idempotency.Config{Store: &delayed{}}, nil)
		s.post().want(503, unstored, "not_executed")
		time.Sleep(lease)
		s.post().want(200, first, "run 1")
	})
}

func TestAReplySurvivesAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{Store: &idempotency.MemoryStore{}}
		s := newService(t, idempotency.Config{Store: l}, func(w http.ResponseWriter, _ *http.Request) {
			l.down.Store(true)
			fmt.Fprint(w, "paid")
		})
		s.post().want(200, unstored, "paid")
		time.Sleep(2 * time.Minute)
		l.down.Store(false)
		time.Sleep(lease)
		s.post().want(200, replayed, "paid")
	})
}

func TestALongOutageLeavesFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{}
		l.down.Store(true)
		s := newService(t, idempotency.Config{Store: l}, nil)
		before := runtime.NumGoroutine()
		for range 3000 {
			s.post().want(503, unstored, "not_executed")
		}
		if left := runtime.NumGoroutine() - before; left > 1100 {
			t.Errorf("%d goroutines are left", left)
		}
		time.Sleep(11 * lease) // the bubble fails if any outlives this
	})
}

func TestRenewalRestoresALostRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &idempotency.MemoryStore{}
		s := newService(t, idempotency.Config{Store: store}, takes(time.Minute, "paid"))
		done := s.start()
		synctest.Wait()
		lose(t.Context(), store)
		s.wantState(idempotency.Absent)
		time.Sleep(lease/3 + time.Second)
		s.post().want(409, unstored, "processing")
		(<-done).want(200, first, "paid")
	})
}

func TestMemoryStoreClockSkipsRetentionButNotLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var skipped time.Duration
		store := &idempotency.MemoryStore{Now: func() time.Time { return time.Now().Add(skipped) }}
		s := newService(t, idempotency.Config{Store: store, Resumable: true}, takes(time.Second, "paid"))
		done := s.start()
		synctest.Wait()
		skipped += year
		s.post().want(409, unstored, "processing")
		(<-done).want(200, first, "paid")
		s.post().want(200, replayed, "paid")
		skipped += year
		s.wantState(idempotency.Absent)
	})
}

func TestAFullMemoryStoreRefusesAndThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, idempotency.Config{Store: &idempotency.MemoryStore{MaxBytes: 10_000}}, takes(0, strings.Repeat("x", 600)))
		for round := range 3 {
			for i := range 10 {
				s.post(withKey(fmt.Sprint(round, "-", i))).want(200, first, "x")
			}
			s.post().want(503, unstored, "not_executed")
			s.post(withKey(fmt.Sprint(round, "-0"))).want(200, replayed, "x")
			time.Sleep(24 * time.Hour)
		}
		s.post().want(200, first, "x")
	})
}
