-- A journal as the first release (schema version 1) wrote it. This file must never change.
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

INSERT INTO payonce_journal VALUES ('payment', 'abandoned', 1, 5, 'abandoned', 1, 0, 0, 'v1.946684800000000000.5303d73c-0f66-4db7-9bf6-8c60cae61e5f', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"abandoned"}', '{"status":410,"code":"abandoned"}');
INSERT INTO payonce_journal VALUES ('payment', 'by hand', 1, 3, 'abandoned', 1, 1, 0, 'v1.946684871868604059.85204b9a-ce11-4422-afe8-eb909d945039', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"by hand"}', '{"message":"settled by hand"}');
INSERT INTO payonce_journal VALUES ('payment', 'crashed', 1, 1, 'open', 1, 1, 946684976300, 'v1.946684966300024419.d5080861-2d54-4ace-a654-c3db8ab97a69', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"crashed"}', '');
INSERT INTO payonce_journal VALUES ('payment', 'declined', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.06b22ca0-5ca5-452c-a949-d763ec54e65f', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"declined"}', '{"status":402,"code":"card_declined","message":"the card was declined","paymentId":"pay_3"}');
INSERT INTO payonce_journal VALUES ('payment', 'declined, unreported', 1, 5, 'declined', 1, 1, 0, 'v1.946684847700152139.3bf462ce-e385-4dff-af7b-1f4a5de395b9', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"declined, unreported"}', '{"status":402,"code":"card_declined","paymentId":"pay_8"}');
INSERT INTO payonce_journal VALUES ('payment', 'open', 1, 4, 'open', 2, 1, 0, 'v1.946684895425463461.c4fe5c0c-b829-40b0-80cd-c52846462876', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"open"}', '{"status":502,"cause":"no time left to wait 1.312s and try again"}');
INSERT INTO payonce_journal VALUES ('payment', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.1c9f5324-b5f3-4e71-a7fb-5ffd954f7717', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid","metadata":{"a":"b"}}', '{"ID":"pay_1","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid","Metadata":{"a":"b"},"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.1c9f5324-b5f3-4e71-a7fb-5ffd954f7717","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'paid, unreported', 1, 5, 'succeeded', 1, 1, 0, 'v1.946684823816331630.5fb313de-6d7c-4688-8fcb-71acf77c2e71', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid, unreported"}', '{"ID":"pay_7","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid, unreported","Metadata":null,"CreatedAt":"2000-01-01T00:00:23.816Z","Intent":"v1.946684823816331630.5fb313de-6d7c-4688-8fcb-71acf77c2e71","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'second card', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.bd1c7569-da2c-4402-8bce-9c06f6dfad7a', '50000 KRW', 'a10a02a03cfc164c8a6358c2afcb7ebb', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_declined","reference":"second card"}', '{"status":402,"code":"card_declined","message":"the card was declined","paymentId":"pay_4"}');
INSERT INTO payonce_journal VALUES ('payment', 'second card', 2, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.13769119-9f4b-4fda-9501-4f0d3837d868', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"second card"}', '{"ID":"pay_5","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"second card","Metadata":null,"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.13769119-9f4b-4fda-9501-4f0d3837d868","Replayed":false}');
INSERT INTO payonce_journal VALUES ('payment', 'unsent', 1, 2, 'unsent', 0, 0, 0, 'v1.946684823816331630.8c5703e2-6e30-41e4-a88f-31a595c070ac', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"unsent"}', '{"status":401,"code":"unauthorized","message":"the API key is not valid"}');
INSERT INTO payonce_journal VALUES ('payment', '주문 🎁 ', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.25dc8df3-0218-4329-a822-da9b5225344e', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9', '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"주문 🎁 "}', '{"ID":"pay_2","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"주문 🎁 ","Metadata":null,"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.25dc8df3-0218-4329-a822-da9b5225344e","Replayed":false}');
INSERT INTO payonce_journal VALUES ('refund', 'open', 1, 2, 'open', 1, 1, 0, 'v1.946684942159288120.513f2f34-b867-46e3-8d2e-47e8e00009ee', '700 of "pay_1"', 'ac2e51a8b6da8738ab474f19b42667e2', '{"paymentId":"pay_1","amount":700,"reference":"open"}', '{"cause":"no time left to wait 1.545s and try again: read tcp: read: connection reset by peer"}');
INSERT INTO payonce_journal VALUES ('refund', 'refunded', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.dac007a5-ccfb-4f71-ae60-59b568778474', '500 of "pay_1"', '0bb5f5d9d0c24435a62b0d1575ec0d4b', '{"paymentId":"pay_1","amount":500,"reference":"refunded"}', '{"ID":"ref_6","PaymentID":"pay_1","Amount":500,"Currency":"KRW","Status":"succeeded","Reference":"refunded","CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.dac007a5-ccfb-4f71-ae60-59b568778474","Replayed":false}');
INSERT INTO payonce_journal VALUES ('refund', 'refused', 1, 2, 'abandoned', 1, 0, 0, 'v1.946684800000000000.3edd91a0-8cef-43bb-8e70-3179248e9efb', '60000 of "pay_1"', '015c0abe3dc3711ff089a33bb3d2c4ad', '{"paymentId":"pay_1","amount":60000,"reference":"refused"}', '{"status":400,"code":"invalid_request","message":"amount is more than the 49500 that remains of the payment"}');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'crashed', 1, 1, 'open', 1, 1, 946684976300, 'v1.946684966300024419.b37edb83-5f01-4ec7-9fc6-8519ac3b05f9', '50000 KRW', 'f663150d42402a6a1bba95a3ce9d8137', '{"Order":"crashed","Card":"pm_card","Amount":50000}', '');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'open', 1, 2, 'open', 1, 1, 0, 'v1.946684966300024419.b9a911e2-8dcb-48ec-95d1-6817165097ba', '50000 KRW', '87c8519835070738486071a3d272a38c', '{"Order":"open","Card":"pm_card","Amount":50000}', '{"cause":"the connection was reset"}');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684966300024419.c447b3db-bead-4e6b-af29-376b0ac7399f', '50000 KRW', '55cbea2c85095a5b9ba79d1d14e920f1', '{"Order":"paid","Card":"pm_card","Amount":50000}', '"pi_1"');
INSERT INTO payonce_journal VALUES ('sdk.charge', 'untracked', 1, 2, 'untracked', 1, 1, 0, 'v1.946684966300024419.1ddad01a-aa9b-4936-9174-4995b050a5f3', '50000 KRW', '441e5e76267bad1ec5b4447b1115e718', '{"Order":"untracked","Card":"pm_card","Amount":50000}', '{"cause":"payonce: outcome unknown: the payment did not go through the transport as the one write of the tracked context (key 1ddad01a-aa9b-4936-9174-4995b050a5f3, attempts 0)"}');
