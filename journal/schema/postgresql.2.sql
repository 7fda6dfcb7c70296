-- Takes a journal from schema version 1 to 2. Replicas of the first release may keep running.
-- Run it in one transaction.
INSERT INTO payonce_journal_schema VALUES (2);

ALTER TABLE payonce_journal
    ADD COLUMN kind            TEXT NOT NULL DEFAULT '',
    ADD COLUMN via             TEXT NOT NULL DEFAULT '',
    ADD COLUMN provider        TEXT NOT NULL DEFAULT '',
    ADD COLUMN account         TEXT NOT NULL DEFAULT '',
    ADD COLUMN credential      TEXT NOT NULL DEFAULT '',
    ADD COLUMN currency        TEXT NOT NULL DEFAULT '',
    ADD COLUMN untold          TEXT NOT NULL DEFAULT '',
    ADD COLUMN settled_by      TEXT NOT NULL DEFAULT '',
    ADD COLUMN reason          TEXT NOT NULL DEFAULT '',
    ADD COLUMN amount          BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN created_at      BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN sent_at         BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN changed_at      BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN due_at          BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN tell_at         BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN reported        BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN idempotency_key TEXT,
    ADD COLUMN payment_id      TEXT,
    ADD COLUMN refund_id       TEXT,
    ADD COLUMN claim           TEXT,
    ADD COLUMN detail          TEXT;

CREATE INDEX payonce_journal_due ON payonce_journal (due_at, operation, reference, attempt) WHERE due_at > 0;
CREATE INDEX payonce_journal_tell ON payonce_journal (reported, tell_at, operation, reference, attempt) WHERE tell_at > 0;
CREATE INDEX payonce_journal_created ON payonce_journal (created_at);
CREATE INDEX payonce_journal_operation ON payonce_journal (operation, created_at) WHERE operation <> 'payment';
CREATE INDEX payonce_journal_state ON payonce_journal (state, created_at);
CREATE INDEX payonce_journal_key ON payonce_journal (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX payonce_journal_payment ON payonce_journal (payment_id) WHERE payment_id IS NOT NULL;
CREATE INDEX payonce_journal_refund ON payonce_journal (refund_id) WHERE refund_id IS NOT NULL;
CREATE UNIQUE INDEX payonce_journal_claim ON payonce_journal (claim) WHERE claim IS NOT NULL;

CREATE TABLE payonce_journal_notes (name TEXT PRIMARY KEY, note TEXT NOT NULL);
