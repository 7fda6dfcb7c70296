CREATE TABLE IF NOT EXISTS payonce_journal (
    operation   TEXT    NOT NULL,
    reference   TEXT    NOT NULL,
    attempt     INTEGER NOT NULL,
    revision    INTEGER NOT NULL,
    state       TEXT    NOT NULL,
    sends       INTEGER NOT NULL,
    pending     INTEGER NOT NULL,
    lease_until INTEGER NOT NULL,
    intent      TEXT    NOT NULL,
    terms       TEXT    NOT NULL,
    fingerprint TEXT    NOT NULL,
    request     TEXT    NOT NULL,
    result      TEXT    NOT NULL,
    PRIMARY KEY (operation, reference, attempt)
);

CREATE INDEX IF NOT EXISTS payonce_journal_pending ON payonce_journal (pending) WHERE pending = 1;

CREATE TABLE IF NOT EXISTS payonce_journal_schema (version INTEGER PRIMARY KEY);

INSERT INTO payonce_journal_schema VALUES (1) ON CONFLICT DO NOTHING;
