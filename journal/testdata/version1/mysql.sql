-- A journal as the first release (schema version 1) wrote it. This file must never change.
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

INSERT INTO payonce_journal VALUES ('payment', 'abandoned', 1, 5, 'abandoned', 1, 0, 0, 'v1.946684800000000000.2c2644ad-761d-4b30-a94e-ee89cbc5f684', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"abandoned"}', '{"status":410,"code":"abandoned"}');
INSERT INTO payonce_journal VALUES ('payment', 'by hand', 1, 3, 'abandoned', 1, 1, 0, 'v1.946684870139485555.2b94b5b3-99ae-4add-8f30-54a86a216962', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"by hand"}', '{"message":"settled by hand"}');
INSERT INTO payonce_journal VALUES ('payment', 'crashed', 1, 1, 'open', 1, 1, 946684973904, 'v1.946684963904139951.8b6f16a1-a204-4a81-8127-f17abb164229', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"crashed"}', '');
INSERT INTO payonce_journal VALUES ('payment', 'declined', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.2b0669e9-f6bd-4ed9-8c32-082a549c01d7', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"declined"}', '{"status":402,"code":"card_declined","message":"the card was declined","paymentId":"pay_3"}');
INSERT INTO payonce_journal VALUES ('payment', 'declined, unreported', 1, 5, 'declined', 1, 1, 0, 'v1.946684846545771235.52229884-9347-466c-bc56-b538e4121526', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"declined, unreported"}', '{"status":402,"code":"card_declined","paymentId":"pay_8"}');
INSERT INTO payonce_journal VALUES ('payment', 'open', 1, 4, 'open', 2, 1, 0, 'v1.946684893777652597.9c59973c-307a-45e9-b5e2-23c181a0a24e', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"open"}', '{"status":502,"cause":"no time left to wait 1.676s and try again"}');
INSERT INTO payonce_journal VALUES ('payment', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.8531ab30-e46b-442d-b004-653772c19085', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid","metadata":{"a":"b"}}', '{"ID":"pay_1","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid","Metadata":{"a":"b"},"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.8531ab30-e46b-442d-b004-653772c19085","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'paid, unreported', 1, 5, 'succeeded', 1, 1, 0, 'v1.946684823442141599.d5005d48-b1a2-4f26-9de3-9596d56b06e0', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid, unreported"}', '{"ID":"pay_7","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid, unreported","Metadata":null,"CreatedAt":"2000-01-01T00:00:23.442Z","Intent":"v1.946684823442141599.d5005d48-b1a2-4f26-9de3-9596d56b06e0","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'second card', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.e325d3b0-0032-43ea-b3c5-4d3c9c6c81d4', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"second card"}', '{"status":402,"code":"card_declined","message":"the card was declined","paymentId":"pay_4"}');
INSERT INTO payonce_journal VALUES ('payment', 'second card', 2, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.6b5bbd31-efe4-4513-98cb-78f207bd5c3c', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"second card"}', '{"ID":"pay_5","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"second card","Metadata":null,"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.6b5bbd31-efe4-4513-98cb-78f207bd5c3c","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'unsent', 1, 2, 'unsent', 0, 0, 0, 'v1.946684823442141599.788c7436-5411-441b-b2f8-e7298d0b3077', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"unsent"}', '{"status":401,"code":"unauthorized","message":"the API key is not valid"}');
INSERT INTO payonce_journal VALUES ('payment', '주문 🎁 ', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.0c48fb88-1202-4272-a6de-2b61648ed457', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"주문 🎁 "}', '{"ID":"pay_2","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"주문 🎁 ","Metadata":null,"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.0c48fb88-1202-4272-a6de-2b61648ed457","Replayed":false}');
INSERT INTO payonce_journal VALUES ('refund', 'open', 1, 2, 'open', 1, 1, 0, 'v1.946684939544501873.5918df01-812e-4370-a979-2012f926e912', '700 of "pay_1"', 'ac2e51a8b6da8738ab474f19b42667e2', '{"paymentId":"pay_1","amount":700,"reference":"open"}', '{"cause":"no time left to wait 1.299s and try again: read tcp: read: connection reset by peer"}');
INSERT INTO payonce_journal VALUES ('refund', 'refunded', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.527414d0-4e9d-463d-bb87-2b7dfefe1884', '500 of "pay_1"', '0bb5f5d9d0c24435a62b0d1575ec0d4b', '{"paymentId":"pay_1","amount":500,"reference":"refunded"}', '{"ID":"ref_6","PaymentID":"pay_1","Amount":500,"Currency":"KRW","Status":"succeeded","Reference":"refunded","CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.527414d0-4e9d-463d-bb87-2b7dfefe1884","Replayed":false}');
INSERT INTO payonce_journal VALUES ('refund', 'refused', 1, 2, 'abandoned', 1, 0, 0, 'v1.946684800000000000.6277e293-341a-4c27-815b-a2214b7a7a5a', '60000 of "pay_1"', '015c0abe3dc3711ff089a33bb3d2c4ad', '{"paymentId":"pay_1","amount":60000,"reference":"refused"}', '{"status":400,"code":"invalid_request","message":"amount is more than the 49500 that remains of the payment"}');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'crashed', 1, 1, 'open', 1, 1, 946684973904, 'v1.946684963904139951.fc666813-7c28-4568-98e6-a08b9cabe916', '50000 KRW', 'f663150d42402a6a1bba95a3ce9d8137', '{"Order":"crashed","Card":"pm_card","Amount":50000}', '');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'open', 1, 2, 'open', 1, 1, 0, 'v1.946684963904139951.9dfa461d-9c0e-4a46-84ee-cf27b8ae2848', '50000 KRW', '87c8519835070738486071a3d272a38c', '{"Order":"open","Card":"pm_card","Amount":50000}', '{"cause":"the connection was reset"}');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684963904139951.a571ebb5-8ace-40f1-b7ec-ff4f0a9958d7', '50000 KRW', '55cbea2c85095a5b9ba79d1d14e920f1', '{"Order":"paid","Card":"pm_card","Amount":50000}', '"pi_1"');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'untracked', 1, 2, 'untracked', 1, 1, 0, 'v1.946684963904139951.2ae884d3-5f0e-4a99-a1eb-d1fcff0d4227', '50000 KRW', '441e5e76267bad1ec5b4447b1115e718', '{"Order":"untracked","Card":"pm_card","Amount":50000}', '{"cause":"payonce: outcome unknown: the payment did not go through the transport as the one write of the tracked context (key 2ae884d3-5f0e-4a99-a1eb-d1fcff0d4227, attempts 0)"}');
