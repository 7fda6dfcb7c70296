package pgstore_test

import (
	"database/sql"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce/idempotency"
	"github.com/payonce/payonce/idempotency/pgstore"
	"github.com/payonce/payonce/idempotency/storetest"
	"github.com/payonce/payonce/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// open returns a store on a new database. options extend its URL.
func open(t *testing.T, options string) (*pgstore.Store, *sql.DB) {
	t.Helper()
	db, err := sql.Open("pgx", testserver.Shared(t, testserver.Postgres).NewDatabase(t)+options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(16)
	store, err := pgstore.Open(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	return store, db
}

func exec(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	if _, err := db.Exec(statement); err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	for name, options := range map[string]string{
		"defaults":               "",
		"serializable":           "&default_transaction_isolation=serializable",
		"no prepared statements": "&default_query_exec_mode=simple_protocol",
	} {
		t.Run(name, func(t *testing.T) {
			store, _ := open(t, options)
			storetest.Run(t, store)
		})
	}
}

func TestReplicasOpenTogether(t *testing.T) {
	_, db := open(t, "")
	for range 5 {
		exec(t, db, `DROP TABLE payonce_idempotency`)
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				store, err := pgstore.Open(t.Context(), db)
				if err == nil {
					_, err = store.Get(t.Context(), "a")
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
}

func TestOpenNeedsNoRightToCreateAnExistingTable(t *testing.T) {
	_, db := open(t, "")
	db.SetMaxOpenConns(1)
	exec(t, db, `SET ROLE pg_read_all_data`)
	if _, err := pgstore.Open(t.Context(), db); err != nil {
		t.Error(err)
	}
}

func TestExpiredRowsAreDeleted(t *testing.T) {
	store, db := open(t, "")
	exec(t, db, `
		INSERT INTO payonce_idempotency SELECT 'old' || n, 1, 'f', '', false, NULL, 'x', now() - interval '1 second' FROM generate_series(1, 100) n;
		INSERT INTO payonce_idempotency VALUES ('orphan', 1, 'f', 'o', false, '2020-01-01', NULL, 'infinity')`)
	for i := range 7 {
		if _, err := store.Finish(t.Context(), idempotency.Claim{ID: fmt.Sprint(i)}, []byte("x"), time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	var left string
	if err := db.QueryRow(`SELECT string_agg(id, ' ' ORDER BY id) FROM payonce_idempotency`).Scan(&left); left != "0 1 2 3 4 5 6 orphan" {
		t.Errorf("the table has %q, %v", left, err)
	}
}

func TestVersion1Samples(t *testing.T) {
	store, db := open(t, "")
	exec(t, db, `INSERT INTO payonce_idempotency (id, version, fingerprint, owner, resumed, lease_end, reply, expires_at) VALUES
		('a', 1, 'f', '', false, NULL, '\x010332303000', '2999-01-01'),
		('b', 1, 'f', 'o', true, '2020-01-01', NULL, 'infinity'),
		('c', 2, 'f', 'o', false, '2020-01-01', NULL, 'infinity')`)
	for id, want := range map[string]idempotency.Record{
		"a": {State: idempotency.Finished, Fingerprint: "f", Reply: []byte("\x01\x03200\x00")},
		"b": {State: idempotency.Orphaned, Fingerprint: "f", Owner: "o", Resumed: true},
	} {
		if got, err := store.Get(t.Context(), id); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", id, got, err)
		}
	}
	if _, err := store.Claim(t.Context(), idempotency.Claim{ID: "c", Fingerprint: "f", Owner: "o", Resume: true}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later version gave %v", err)
	}
}

func TestATableLaterInTheSearchPathIsAmbiguous(t *testing.T) {
	_, db := open(t, "")
	db.SetMaxOpenConns(1)
	exec(t, db, `CREATE SCHEMA shop2; SET search_path = shop2, public`)
	if _, err := pgstore.Open(t.Context(), db); err == nil || !strings.Contains(err.Error(), `"shop2"`) || !strings.Contains(err.Error(), `"public"`) {
		t.Errorf("got %v; want an error that names both schemas", err)
	}
	if _, err := db.Exec(`SELECT FROM shop2.payonce_idempotency`); err == nil {
		t.Error("Open made an empty table beside the one in use")
	}
	for _, path := range []string{"shop2", "shop2, public", "missing, public"} {
		exec(t, db, `SET search_path = `+path)
		if _, err := pgstore.Open(t.Context(), db); err != nil {
			t.Errorf("with search_path %s: %v", path, err)
		}
	}
}
