package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// pgBouncerConfig takes PostgreSQL's port and PgBouncer's own.
const pgBouncerConfig = `
[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 2
`

// StartPgBouncer runs PgBouncer in transaction mode before a PostgreSQL server,
// for this test alone. It serves the same databases and user at its own Addr.
func StartPgBouncer(t testing.TB, postgres *Server) *Server {
	t.Helper()
	return Start(t, &Kind{
		Name: "PgBouncer", Driver: Postgres.Driver,
		programs:    []string{"pgbouncer"},
		crashSignal: "KILL",
		install: func(s *Server) error {
			if err := os.WriteFile(filepath.Join(s.dir, "users"), fmt.Appendf(nil, "%q %q\n", "test", postgres.password), 0o644); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(s.dir, "pgbouncer.ini"), fmt.Appendf(nil, pgBouncerConfig, postgres.port, s.port), 0o644)
		},
		flags: func(*Server) []string { return []string{"pgbouncer.ini"} },
		ping:  pingSQL,
		dsn: func(s *Server, database int64) string {
			return strings.Replace(postgres.kind.dsn(postgres, database), postgres.Addr, s.Addr, 1)
		},
	})
}
