-- A journal as the first release (schema version 1) wrote it. This file must never change.
CREATE TABLE IF NOT EXISTS payonce_journal (
    operation   TEXT COLLATE "C" NOT NULL,
    reference   TEXT COLLATE "C" NOT NULL,
    attempt     INTEGER NOT NULL,
    revision    BIGINT  NOT NULL,
    state       TEXT    NOT NULL,
    sends       INTEGER NOT NULL,
    pending     INTEGER NOT NULL,
    lease_until BIGINT  NOT NULL,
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

INSERT INTO payonce_journal VALUES ('payment', 'abandoned', 1, 5, 'abandoned', 1, 0, 0, 'v1.946684800000000000.29b0e7bf-a44a-4a7f-ac26-d64e6ca0b3ad', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"abandoned"}', '{"status":410,"code":"abandoned"}');
INSERT INTO payonce_journal VALUES ('payment', 'by hand', 1, 3, 'abandoned', 1, 1, 0, 'v1.946684869293787794.5d1f866d-8d73-4bb9-a3bd-99fa3f5dac19', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"by hand"}', '{"message":"settled by hand"}');
INSERT INTO payonce_journal VALUES ('payment', 'crashed', 1, 1, 'open', 1, 1, 946684974245, 'v1.946684964245614861.e80a445c-d071-4001-a9e7-9e645798cc69', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"crashed"}', '');
INSERT INTO payonce_journal VALUES ('payment', 'declined', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.b32c7bb7-d5e9-4343-84b1-c2b5bfdf3646', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"declined"}', '{"status":402,"code":"card_declined","message":"the card was declined","paymentId":"pay_3"}');
INSERT INTO payonce_journal VALUES ('payment', 'declined, unreported', 1, 5, 'declined', 1, 1, 0, 'v1.946684845482674102.db6f8430-5224-4cce-b771-8d6029479e0c', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"declined, unreported"}', '{"status":402,"code":"card_declined","paymentId":"pay_8"}');
INSERT INTO payonce_journal VALUES ('payment', 'open', 1, 4, 'open', 2, 1, 0, 'v1.946684892588989572.dd25b083-0cd5-46b1-b57d-83f78b41a7bf', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"open"}', '{"status":502,"cause":"no time left to wait 1.764s and try again"}');
INSERT INTO payonce_journal VALUES ('payment', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.193dd1b1-5d48-407c-99e9-b7aef7c85308', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid","metadata":{"a":"b"}}', '{"ID":"pay_1","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid","Metadata":{"a":"b"},"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.193dd1b1-5d48-407c-99e9-b7aef7c85308","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'paid, unreported', 1, 5, 'succeeded', 1, 1, 0, 'v1.946684822712328383.eea5fe57-9485-467e-8c24-64ce0b1a605a', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid, unreported"}', '{"ID":"pay_7","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid, unreported","Metadata":null,"CreatedAt":"2000-01-01T00:00:22.712Z","Intent":"v1.946684822712328383.eea5fe57-9485-467e-8c24-64ce0b1a605a","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'second card', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.ce3ec30b-f8d7-4c78-b876-2f12dc8bbc67', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"second card"}', '{"status":402,"code":"card_declined","message":"the card was declined","paymentId":"pay_4"}');
INSERT INTO payonce_journal VALUES ('payment', 'second card', 2, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.d031bd7b-d552-474c-89c0-8a36d5e019e4', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"second card"}', '{"ID":"pay_5","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"second card","Metadata":null,"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.d031bd7b-d552-474c-89c0-8a36d5e019e4","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'unsent', 1, 2, 'unsent', 0, 0, 0, 'v1.946684822712328383.f6ca0dab-5f06-4cfb-99ac-3e9ede208d31', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"unsent"}', '{"status":401,"code":"unauthorized","message":"the API key is not valid"}');
INSERT INTO payonce_journal VALUES ('payment', '주문 🎁 ', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.ee7514bb-4934-4d4f-88d3-cee3388dc1dc', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"주문 🎁 "}', '{"ID":"pay_2","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"주문 🎁 ","Metadata":null,"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.ee7514bb-4934-4d4f-88d3-cee3388dc1dc","Replayed":false}');
INSERT INTO payonce_journal VALUES ('refund', 'open', 1, 2, 'open', 1, 1, 0, 'v1.946684940801674047.99690a8f-d082-4140-bbd9-04b328419392', '700 of "pay_1"', 'ac2e51a8b6da8738ab474f19b42667e2', '{"paymentId":"pay_1","amount":700,"reference":"open"}', '{"cause":"no time left to wait 1.201s and try again: read tcp: read: connection reset by peer"}');
INSERT INTO payonce_journal VALUES ('refund', 'refunded', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.fd108282-cce2-469a-be70-71c023da396a', '500 of "pay_1"', '0bb5f5d9d0c24435a62b0d1575ec0d4b', '{"paymentId":"pay_1","amount":500,"reference":"refunded"}', '{"ID":"ref_6","PaymentID":"pay_1","Amount":500,"Currency":"KRW","Status":"succeeded","Reference":"refunded","CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.fd108282-cce2-469a-be70-71c023da396a","Replayed":false}');
INSERT INTO payonce_journal VALUES ('refund', 'refused', 1, 2, 'abandoned', 1, 0, 0, 'v1.946684800000000000.cc198a7b-ba09-4146-9d9c-f94dbdc4317e', '60000 of "pay_1"', '015c0abe3dc3711ff089a33bb3d2c4ad', '{"paymentId":"pay_1","amount":60000,"reference":"refused"}', '{"status":400,"code":"invalid_request","message":"amount is more than the 49500 that remains of the payment"}');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'crashed', 1, 1, 'open', 1, 1, 946684974245, 'v1.946684964245614861.4b3d4c0d-a8fd-44c6-a8ab-e64e18e86e86', '50000 KRW', 'f663150d42402a6a1bba95a3ce9d8137', '{"Order":"crashed","Card":"pm_card","Amount":50000}', '');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'open', 1, 2, 'open', 1, 1, 0, 'v1.946684964245614861.5e7553c7-c25e-4981-bb20-3d6d4f2fbbe7', '50000 KRW', '87c8519835070738486071a3d272a38c', '{"Order":"open","Card":"pm_card","Amount":50000}', '{"cause":"the connection was reset"}');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684964245614861.a6ff3c9a-d84f-4e26-bff2-e89a0adb86b5', '50000 KRW', '55cbea2c85095a5b9ba79d1d14e920f1', '{"Order":"paid","Card":"pm_card","Amount":50000}', '"pi_1"');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'untracked', 1, 2, 'untracked', 1, 1, 0, 'v1.946684964245614861.ead2896d-6e04-44b9-b6bf-dd91697e1e1a', '50000 KRW', '441e5e76267bad1ec5b4447b1115e718', '{"Order":"untracked","Card":"pm_card","Amount":50000}', '{"cause":"payonce: outcome unknown: the payment did not go through the transport as the one write of the tracked context (key ead2896d-6e04-44b9-b6bf-dd91697e1e1a, attempts 0)"}');
