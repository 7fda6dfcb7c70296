package journal

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"strings"
)

// schemaVersion covers the tables and the format of everything stored in them.
const schemaVersion = 1

// Dialect names a kind of database.
type Dialect string

// The supported databases. MySQL includes MariaDB.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgresql"
	MySQL      Dialect = "mysql"
)

//go:embed schema/*.sql
var schemas embed.FS

// Schema returns the SQL script that [Open] runs on a new database, for teams
// that run their own migrations. Once it has been applied, the journal needs
// only to select, insert and update.
func Schema(dialect Dialect) (string, error) {
	script, err := schemas.ReadFile("schema/" + string(dialect) + ".sql")
	if err != nil {
		return "", fmt.Errorf("journal: dialect %q is not one of %s, %s and %s", dialect, SQLite, PostgreSQL, MySQL)
	}
	return string(script), nil
}

// openStore recognises the database and creates the tables if they are missing.
func openStore(ctx context.Context, db *sql.DB) (*store, error) {
	dialect, err := detect(ctx, db)
	if err != nil {
		return nil, err
	}
	s := newStore(db, dialect)
	if err := s.checkSettings(ctx); err != nil {
		return nil, err
	}
	const readVersion = "SELECT MAX(version) FROM payonce_journal_schema"
	var version int
	if s.value(ctx, readVersion, &version) != nil {
		if err := s.createTables(ctx); err != nil {
			return nil, fmt.Errorf("creating the tables: %w", err)
		}
		if err := s.value(ctx, readVersion, &version); err != nil {
			return nil, fmt.Errorf("reading the schema version: %w", err)
		}
	}
	if version != schemaVersion {
		return nil, fmt.Errorf("the tables have schema version %d, but this release knows only version %d: upgrade payonce",
			version, schemaVersion)
	}
	return s, nil
}

// detect asks the database, since its driver may be wrapped for tracing.
func detect(ctx context.Context, db *sql.DB) (Dialect, error) {
	var version string
	err := newStore(db, SQLite).value(ctx, "SELECT version()", &version)
	switch {
	case err != nil && strings.Contains(err.Error(), "no such function"):
		return SQLite, nil
	case err != nil:
		return "", fmt.Errorf("reaching the database: %w", err)
	case strings.Contains(version, "PostgreSQL"):
		return PostgreSQL, nil
	default:
		return MySQL, nil
	}
}

// checkSettings refuses a database on which a finished statement would not be
// seen by the next one.
func (s *store) checkSettings(ctx context.Context) error {
	switch s.dialect {
	case SQLite:
		var file string
		if err := s.value(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'", &file); err != nil {
			return err
		}
		if file == "" && s.db.Stats().MaxOpenConnections != 1 {
			return errors.New("an in-memory SQLite database belongs to one connection and does not survive a crash: " +
				"open a file or, in a test, call db.SetMaxOpenConns(1)")
		}
	case MySQL:
		var autocommit bool
		if err := s.value(ctx, "SELECT @@autocommit + 0", &autocommit); err != nil {
			return fmt.Errorf("checking that the database is MySQL: %w", err)
		}
		if !autocommit {
			return errors.New("autocommit is off, so nothing would be saved: add autocommit=1 to the DSN")
		}
	}
	return nil
}

// createTables may run on many replicas at once: every statement can be
// repeated, and the version is written last.
func (s *store) createTables(ctx context.Context) error {
	script, err := Schema(s.dialect)
	if err != nil {
		return err
	}
	for statement := range strings.SplitSeq(strings.TrimRight(script, ";\r\n"), ";") {
		if _, err := s.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
