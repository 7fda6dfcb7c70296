-- These statements run as one transaction, so the lock lets replicas start together.
SELECT pg_advisory_xact_lock(hashtext('payments schema'));

-- One row for each key ever used, be it for a payment, a refund or a refusal.
CREATE TABLE IF NOT EXISTS payments (
    key_id       text PRIMARY KEY,      -- the scoped key: the second layer of defence
    version      smallint NOT NULL,     -- of the row's format
    id           text NOT NULL UNIQUE,
    account      text NOT NULL,
    request_hash text NOT NULL,         -- empty for a key abandoned before its request came
    status       text NOT NULL,
    amount       bigint NOT NULL,
    refund_of    text,
    document     json NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX IF NOT EXISTS payments_refunds ON payments (refund_of) WHERE refund_of IS NOT NULL;
