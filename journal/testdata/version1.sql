INSERT INTO payonce_journal
    (operation, reference, attempt, revision, state, sends, pending, lease_until, intent, terms, fingerprint, request, result)
VALUES
    ('payment', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.key-1', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9',
     '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"paid","metadata":{"a":"b"}}',
     '{"ID":"pay_1","Amount":50000,"Currency":"KRW","Status":"succeeded","Reference":"paid","Metadata":{"a":"b"},"CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.key-1","Replayed":false}'),
    ('payment', 'declined', 1, 2, 'declined', 1, 0, 0, 'v1.946684800000000000.key-2', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9',
     '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"declined","metadata":{"a":"b"}}',
     '{"status":402,"code":"card_declined","message":"The card was declined.","paymentId":"pay_2"}'),
    ('payment', 'open', 1, 1, 'open', 1, 1, 0, 'v1.946684800000000000.key-3', '50000 KRW', '0fff69eadf3afce1cb9522440ca3e8a9',
     '{"amount":50000,"currency":"KRW","paymentMethod":"pm_card","reference":"open","metadata":{"a":"b"}}',
     ''),
    ('refund', 'paid', 1, 2, 'succeeded', 1, 0, 0, 'v1.946684800000000000.key-4', '500 of "pay_1"', '0bb5f5d9d0c24435a62b0d1575ec0d4b',
     '{"paymentId":"pay_1","amount":500,"reference":"paid"}',
     '{"ID":"re_1","PaymentID":"pay_1","Amount":500,"Currency":"KRW","Status":"succeeded","Reference":"paid","CreatedAt":"2000-01-01T00:00:00Z","Intent":"v1.946684800000000000.key-4","Replayed":false}');
