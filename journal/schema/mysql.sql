-- Text is held as bytes, because collations ignore case and trailing spaces.
CREATE TABLE IF NOT EXISTS payonce_journal (
    operation   VARBINARY(255) NOT NULL,
    reference   VARBINARY(255) NOT NULL,
    attempt     INTEGER        NOT NULL,
    revision    BIGINT         NOT NULL,
    state       VARBINARY(32)  NOT NULL,
    sends       INTEGER        NOT NULL,
    pending     INTEGER        NOT NULL,
    lease_until BIGINT         NOT NULL,
    intent      VARBINARY(512) NOT NULL,
    terms       LONGBLOB       NOT NULL,
    fingerprint VARBINARY(64)  NOT NULL,
    request     LONGBLOB       NOT NULL,
    result      LONGBLOB       NOT NULL,
    PRIMARY KEY (operation, reference, attempt),
    INDEX payonce_journal_pending (pending)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS payonce_journal_schema (version INTEGER PRIMARY KEY) ENGINE = InnoDB;

INSERT IGNORE INTO payonce_journal_schema VALUES (1);
