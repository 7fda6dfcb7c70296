CREATE TABLE payonce_idempotency (
    id          text COLLATE "C" PRIMARY KEY,
    version     smallint    NOT NULL,  -- of the row's format
    fingerprint text        NOT NULL,
    owner       text        NOT NULL,
    resumed     boolean     NOT NULL,
    lease_end   timestamptz,           -- null once finished
    reply       bytea,
    expires_at  timestamptz NOT NULL   -- 'infinity' for never
);
CREATE INDEX ON payonce_idempotency (expires_at);
