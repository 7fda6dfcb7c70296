package testserver

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	_ "github.com/go-sql-driver/mysql" // MariaDB.Driver
	_ "github.com/jackc/pgx/v5/stdlib" // Postgres.Driver
)

// Kind is a server program and the way to run it.
type Kind struct {
	Name   string
	Driver string // its database/sql driver, which this package registers; empty for Redis

	programs    []string // the server, then its tools
	crashSignal string
	install     func(*Server) error
	flags       func(*Server) []string
	ping        func(*Server) error
	dsn         func(s *Server, database int64) string // database 0 always exists
}

// Postgres is PostgreSQL.
var Postgres = &Kind{
	Name: "PostgreSQL", Driver: "pgx",
	programs:    []string{"postgres", "initdb"},
	crashSignal: "QUIT", // unlike KILL, it ends the workers and frees shared memory
	install: func(s *Server) error {
		return s.setUp(s.password, "initdb", "--pgdata=data", "--username=test", "--auth=password",
			"--pwfile=secret", "--encoding=UTF8", "--no-locale", "--no-sync")
	},
	flags: func(s *Server) []string {
		return []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port),
			"--unix_socket_directories=", "--fsync=off", "--max_connections=300"}
	},
	ping: pingSQL,
	dsn: func(s *Server, database int64) string {
		name := "postgres"
		if database > 0 {
			name = fmt.Sprint("test", database)
		}
		return fmt.Sprintf("postgres://test:%s@%s/%s?sslmode=disable", s.password, s.Addr, name)
	},
}

// MariaDB is MariaDB, with its default character set and collation.
var MariaDB = &Kind{
	Name: "MariaDB", Driver: "mysql",
	programs:    []string{"mariadbd", "mariadb-install-db"},
	crashSignal: "KILL",
	install: func(s *Server) error {
		grant := fmt.Sprintf("GRANT ALL ON *.* TO test@'127.0.0.1' IDENTIFIED BY '%s' WITH GRANT OPTION;\n", s.password)
		return s.setUp(grant, "mariadb-install-db", append(mariaDBFlags(s), "--skip-test-db")...)
	},
	flags: func(s *Server) []string {
		return append(mariaDBFlags(s), "--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.port), "--socket=",
			"--init-file="+filepath.Join(s.dir, "secret"), "--max-connections=300")
	},
	ping: pingSQL,
	dsn: func(s *Server, database int64) string {
		name := ""
		if database > 0 {
			name = fmt.Sprint("test", database)
		}
		return fmt.Sprintf("test:%s@tcp(%s)/%s", s.password, s.Addr, name)
	},
}

func mariaDBFlags(s *Server) []string {
	return []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir,
		"--skip-name-resolve", "--innodb-flush-log-at-trx-commit=2", "--innodb-log-file-size=32M"}
}

// Redis is Redis.
var Redis = &Kind{
	Name:        "Redis",
	programs:    []string{"redis-server"},
	crashSignal: "KILL",
	install:     func(*Server) error { return nil },
	flags: func(s *Server) []string {
		return []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--requirepass", s.password,
			"--databases", "1024", "--save", ""}
	},
	ping: pingRedis,
	dsn: func(s *Server, database int64) string {
		return fmt.Sprintf("redis://:%s@%s/%d", s.password, s.Addr, database)
	},
}

// setUp writes the file "secret" and runs the tool that creates the server's files.
func (s *Server) setUp(secret, tool string, args ...string) error {
	if err := os.WriteFile(filepath.Join(s.dir, "secret"), []byte(secret), 0o600); err != nil {
		return err
	}
	if err := handOver(filepath.Join(s.dir, "secret")); err != nil {
		return err
	}
	if out, err := s.command(find(tool), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", tool, err, out)
	}
	return nil
}

func pingSQL(s *Server) error { return s.exec("SELECT 1") }

func pingRedis(s *Server) error {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(startTimeout)); err != nil {
		return err
	}
	fmt.Fprintf(conn, "AUTH %s\r\nPING\r\n", s.password)
	replies := bufio.NewReader(conn)
	for _, want := range []string{"+OK\r\n", "+PONG\r\n"} {
		if got, _ := replies.ReadString('\n'); got != want {
			return fmt.Errorf("it answered %q", got)
		}
	}
	return nil
}
