groups:
  - name: payonce
    rules:
      - alert: PaymentInDoubt
        expr: max(payonce_oldest_seconds{state="in_doubt"}) > 900 or absent(payonce_oldest_seconds)
        for: 2m
        annotations:
          summary: A payment has been in doubt for 15 minutes, or the journal cannot be read. Open the console.

      - alert: ShopNotTold
        expr: max(payonce_oldest_seconds{state="untold"}) > 300
        annotations:
          summary: A result has waited 5 minutes for OnSettled, so a paid order may not ship. Read the journal's warnings.

      - alert: ProviderFailing
        expr: >
          sum(rate(payonce_request_seconds_count{status=~"none|401|403|429|5.."}[5m]))
          / sum(rate(payonce_request_seconds_count[5m])) > 0.2
        for: 10m
        annotations:
          summary: A fifth of the requests to the provider fail. Check its status page and the API key.
