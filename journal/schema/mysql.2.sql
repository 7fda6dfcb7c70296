-- Takes a journal from schema version 1 to 2. Replicas of the first release may keep running.
ALTER TABLE payonce_journal
    ADD COLUMN kind            VARBINARY(32) NOT NULL DEFAULT '',
    ADD COLUMN via             VARBINARY(255) NOT NULL DEFAULT '',
    ADD COLUMN provider        VARBINARY(32) NOT NULL DEFAULT '',
    ADD COLUMN account         VARBINARY(255) NOT NULL DEFAULT '',
    ADD COLUMN credential      VARBINARY(255) NOT NULL DEFAULT '',
    ADD COLUMN currency        VARBINARY(32) NOT NULL DEFAULT '',
    ADD COLUMN untold          VARBINARY(255) NOT NULL DEFAULT '',
    ADD COLUMN settled_by      VARBINARY(255) NOT NULL DEFAULT '',
    ADD COLUMN reason          VARBINARY(1000) NOT NULL DEFAULT '',
    ADD COLUMN amount          BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN created_at      BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN sent_at         BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN changed_at      BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN due_at          BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN tell_at         BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN reported        BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN idempotency_key VARBINARY(255),
    ADD COLUMN payment_id      VARBINARY(255),
    ADD COLUMN refund_id       VARBINARY(255),
    ADD COLUMN claim           VARBINARY(64),
    ADD COLUMN detail          LONGBLOB,
    ADD INDEX payonce_journal_due (due_at),
    ADD INDEX payonce_journal_tell (reported, tell_at),
    ADD INDEX payonce_journal_created (created_at),
    ADD INDEX payonce_journal_operation (operation, created_at),
    ADD INDEX payonce_journal_state (state, created_at),
    ADD INDEX payonce_journal_key (idempotency_key),
    ADD INDEX payonce_journal_payment (payment_id),
    ADD INDEX payonce_journal_refund (refund_id),
    ADD UNIQUE INDEX payonce_journal_claim (claim);

CREATE TABLE IF NOT EXISTS payonce_journal_notes (name VARBINARY(512) PRIMARY KEY, note BLOB NOT NULL) ENGINE = InnoDB;

INSERT IGNORE INTO payonce_journal_schema VALUES (2);
