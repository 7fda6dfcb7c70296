package journal

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"strings"
)

// schemaVersion covers the tables and the format of everything stored in them.
const schemaVersion = 2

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

// scriptName returns the file that takes the tables to a version from the one before.
func scriptName(dialect Dialect, version int) string {
	if version == 1 {
		return fmt.Sprintf("schema/%s.sql", dialect)
	}
	return fmt.Sprintf("schema/%s.%d.sql", dialect, version)
}

// Schema returns the SQL script that [Open] runs on a new database, for teams
// that run their own migrations. Once it has been applied, the journal needs
// only to select, insert and update. The package's folder "schema" holds the
// same script as one file for each version, to upgrade existing tables with.
func Schema(dialect Dialect) (string, error) {
	var scripts []string
	for version := 1; version <= schemaVersion; version++ {
		script, err := schemas.ReadFile(scriptName(dialect, version))
		if err != nil {
			return "", fmt.Errorf("journal: dialect %q is not one of %s, %s and %s", dialect, SQLite, PostgreSQL, MySQL)
		}
		scripts = append(scripts, string(script))
	}
	return strings.Join(scripts, "\n"), nil
}

// openStore recognises the database and brings its tables up to date.
func openStore(ctx context.Context, db *sql.DB) (*store, error) {
	dialect, err := detect(ctx, db)
	if err != nil {
		return nil, err
	}
	d := newDatabase(db, dialect)
	if err := d.checkSettings(ctx); err != nil {
		return nil, err
	}
	if err := d.migrate(ctx); err != nil {
		return nil, err
	}
	s := newStore(d)
	return s, s.adopt(ctx)
}

// detect asks the database, since its driver may be wrapped for tracing.
func detect(ctx context.Context, db *sql.DB) (Dialect, error) {
	var version string
	err := newDatabase(db, SQLite).row(ctx, "SELECT version()", nil, &version)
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
// seen by the next one, or might go to another journal.
func (d *database) checkSettings(ctx context.Context) error {
	switch d.dialect {
	case SQLite:
		var file string
		if err := d.row(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'", nil, &file); err != nil {
			return err
		}
		if file == "" && d.db.Stats().MaxOpenConnections != 1 {
			return errors.New("an in-memory SQLite database belongs to one connection and does not survive a crash: " +
				"open a file or, in a test, call db.SetMaxOpenConns(1)")
		}
	case MySQL:
		var autocommit bool
		if err := d.row(ctx, "SELECT @@autocommit + 0", nil, &autocommit); err != nil {
			return fmt.Errorf("checking that the database is MySQL: %w", err)
		}
		if !autocommit {
			return errors.New("autocommit is off, so nothing would be saved: add autocommit=1 to the DSN")
		}
	case PostgreSQL:
		var first, found string
		err := d.row(ctx, "SELECT COALESCE(current_schema(), ''), COALESCE((SELECT nspname FROM pg_namespace n "+
			"JOIN pg_class c ON c.relnamespace = n.oid WHERE c.oid = to_regclass('payonce_journal')), '')", nil, &first, &found)
		if err != nil {
			return fmt.Errorf("checking search_path: %w", err)
		}
		if found != "" && found != first {
			return fmt.Errorf("search_path starts with schema %q, but leads to the journal in schema %q: "+
				"put %[2]q first to use that journal, or leave it out to start another in %[1]q", first, found)
		}
	}
	return nil
}

// migrate may run on many replicas at once. One that loses a race finds that
// the version has moved on.
func (d *database) migrate(ctx context.Context) error {
	var failure error
	for tries := 0; ; tries++ {
		var version int // stays 0 if the table is missing
		readErr := d.row(ctx, "SELECT COALESCE(MAX(version), 0) FROM payonce_journal_schema", nil, &version)
		switch {
		case version == schemaVersion:
			return nil
		case version > schemaVersion:
			return fmt.Errorf("the tables have schema version %d, but this release knows only version %d: upgrade payonce",
				version, schemaVersion)
		case tries == 2*schemaVersion:
			return fmt.Errorf("the tables could not be brought to schema version %d; if you run your own migrations, apply journal/%s: %w",
				version+1, scriptName(d.dialect, version+1), cmp.Or(failure, readErr))
		}
		failure = d.persist(ctx, func() error { return d.applyScript(ctx, version+1) })
	}
}

// applyScript has no time limit of its own, since indexing a large table is slow.
func (d *database) applyScript(ctx context.Context, version int) error {
	script, err := schemas.ReadFile(scriptName(d.dialect, version))
	if err != nil {
		return err
	}
	apply := func(e executor) error {
		for statement := range strings.SplitSeq(strings.TrimRight(string(script), ";\r\n"), ";") {
			// MySQL cannot undo part of a script, so it may meet the columns of an earlier run (1060).
			if _, err := e.ExecContext(ctx, statement); err != nil && !strings.HasPrefix(err.Error(), "Error 1060") {
				return err
			}
		}
		return nil
	}
	if d.dialect == MySQL {
		return apply(d.db)
	}
	return d.transact(ctx, func(tx *sql.Tx) error { return apply(tx) })
}
