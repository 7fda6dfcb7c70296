openapi: 3.0.3
info:
  title: payonce wire contract
  version: "1"
  license:
    name: MIT
  description: |
    A payments API on which a request can be repeated without charging twice. This file states the full contract, which
    the mock offers. `payonce check` tests a running server against it.

    **The core** is all that a server must offer: `POST /payments` with `amount`, `currency` and `paymentMethod`.

    | Case | A core-only server answers |
    |---|---|
    | the first request, and every repeat | 200 with `paymentId`, `status`, `amount` and `currency` |
    | no key | 400 `{"error": "..."}` |
    | the first request is still running | 409, with `{"error": "..."}` or no body |
    | any failure, a decline included | 500 `{"error": "..."}`, stored and replayed |

    Such a server marks no replay, sends no `code`, answers a changed amount with the old payment, and answers every
    other route with 404. Everything else in this file is an addition.

    **Keys** are scoped by account and endpoint. They are kept for 24 hours, and are then new again. Two requests are
    the same if their bodies are the same JSON value, whatever the spacing or field order.

    **Stored replies.** Whatever the handler answers is stored for the key, unless it says that nothing happened (503
    `not_executed`) or that the work is still running (409). Stored replies, and no others, carry `Idempotent-Replayed`.

    **Lookup and resolve** take no `Idempotency-Key` header and are never stored. They answer from the permanent record
    of charges, so they stay true after a key expires. An answer about the key names it in `idempotencyKey`. A reply
    without that field is a failure of the lookup itself, and says nothing about the key.

    A proxy may add replies that are not listed here, such as a 502 or 504 in HTML. After one, the request may or may
    not have been executed.
servers:
  - url: http://127.0.0.1:8402
    description: payonce mock
security:
  - apiKey: []

paths:
  /payments:
    post:
      operationId: createPayment
      summary: Charge, at most once for each key
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/PaymentRequest" }
            example: { amount: 50000, currency: KRW, paymentMethod: pm_card, reference: order-1042 }
      responses:
        "200":
          description: The payment. Stored.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Stored" }
            Request-Id: { $ref: "#/components/headers/RequestId" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Payment" }
        "400": { $ref: "#/components/responses/BadWrite" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "402":
          description: Declined. No money moved. Stored.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Stored" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Decline" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "409": { $ref: "#/components/responses/Processing" }
        "410": { $ref: "#/components/responses/Abandoned" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/Compressed" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/OutcomeUnknown" }
        "503": { $ref: "#/components/responses/NotExecuted" }

  /payments/{id}:
    get:
      operationId: getPayment
      summary: Read a payment
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: The payment, whose status is `failed` if it was declined.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Payment" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404":
          description: The account has no such payment.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/NotFound" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/ReadFailed" }
        "503": { $ref: "#/components/responses/NotExecuted" }

  /payments/keys/{key}:
    parameters:
      - $ref: "#/components/parameters/Key"
    get:
      operationId: lookupPayment
      summary: Find out what became of a key, changing nothing
      responses:
        "200": { $ref: "#/components/responses/KeyPayment" }
        "400": { $ref: "#/components/responses/KeyBadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "402": { $ref: "#/components/responses/KeyDeclined" }
        "404":
          description: |
            Nothing has been executed under the key, which includes a stored 500 with no charge. This is no verdict: a
            request may still arrive.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/KeyError"
                  - properties: { code: { enum: [key_unknown] } }
        "409": { $ref: "#/components/responses/KeyProcessing" }
        "410": { $ref: "#/components/responses/Abandoned" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/ReadFailed" }
        "503": { $ref: "#/components/responses/NotExecuted" }

  /payments/keys/{key}/resolve:
    parameters:
      - $ref: "#/components/parameters/Key"
    post:
      operationId: resolvePayment
      summary: End the doubt over a key without charging
      description: Atomically, answers as the lookup does if the key was used, and otherwise abandons the key for good.
      responses:
        "200": { $ref: "#/components/responses/KeyPayment" }
        "400": { $ref: "#/components/responses/KeyBadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "402": { $ref: "#/components/responses/KeyDeclined" }
        "409": { $ref: "#/components/responses/KeyProcessing" }
        "410": { $ref: "#/components/responses/Abandoned" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/ReadFailed" }
        "503": { $ref: "#/components/responses/NotExecuted" }

  /refunds:
    post:
      operationId: createRefund
      summary: Refund, at most once for each key and never more than was paid
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/RefundRequest" }
            example: { paymentId: pay_1, amount: 20000, reference: return-7 }
      responses:
        "200":
          description: The refund. Stored.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Stored" }
            Request-Id: { $ref: "#/components/headers/RequestId" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Refund" }
        "400": { $ref: "#/components/responses/BadWrite" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404":
          description: The account has no such payment. Stored.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Stored" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/NotFound" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "409": { $ref: "#/components/responses/Processing" }
        "410": { $ref: "#/components/responses/Abandoned" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/Compressed" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/OutcomeUnknown" }
        "503": { $ref: "#/components/responses/NotExecuted" }

  /refunds/keys/{key}:
    parameters:
      - $ref: "#/components/parameters/Key"
    get:
      operationId: lookupRefund
      summary: Find out what became of a refund's key, changing nothing
      responses:
        "200": { $ref: "#/components/responses/KeyRefund" }
        "400": { $ref: "#/components/responses/KeyBadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404":
          description: |
            `key_unknown`: nothing has been executed under the key, though a request may still arrive. `not_found`: the
            key's request named an unknown payment, which is its verdict.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/KeyError"
                  - properties: { code: { enum: [key_unknown, not_found] } }
        "409": { $ref: "#/components/responses/KeyProcessing" }
        "410": { $ref: "#/components/responses/Abandoned" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/ReadFailed" }
        "503": { $ref: "#/components/responses/NotExecuted" }

  /refunds/keys/{key}/resolve:
    parameters:
      - $ref: "#/components/parameters/Key"
    post:
      operationId: resolveRefund
      summary: End the doubt over a refund's key without refunding
      description: Atomically, answers as the lookup does if the key was used, and otherwise abandons the key for good.
      responses:
        "200": { $ref: "#/components/responses/KeyRefund" }
        "400": { $ref: "#/components/responses/KeyBadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404":
          description: The key's request named an unknown payment.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/KeyError"
                  - $ref: "#/components/schemas/NotFound"
        "409": { $ref: "#/components/responses/KeyProcessing" }
        "410": { $ref: "#/components/responses/Abandoned" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "500": { $ref: "#/components/responses/ReadFailed" }
        "503": { $ref: "#/components/responses/NotExecuted" }

components:
  securitySchemes:
    apiKey: { type: http, scheme: bearer }

  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: |
        1 to 255 visible ASCII characters, the same on every attempt at one payment or refund. A UUIDv4 is usual. The
        key may be bare or in double quotes, as the IETF draft has it; both are the same key.
      schema: { type: string, pattern: "^[!-~]+$" }
    Key:
      name: key
      in: path
      required: true
      description: The idempotency key, percent-encoded.
      schema: { $ref: "#/components/schemas/Key" }

  headers:
    Stored:
      description: "`false` the first time, `true` on repeats."
      required: true
      schema: { type: boolean }
    MaybeStored:
      description: Present only if the reply is stored. `false` the first time, `true` on repeats.
      schema: { type: boolean }
    RequestId:
      description: Names this exchange, on every reply. A replay has an id of its own.
      required: true
      schema: { type: string }
    RetryAfter:
      description: The least time to wait, in seconds.
      schema: { type: integer, minimum: 0 }

  responses:
    BadWrite:
      description: |
        The key is missing or malformed, or the request is invalid: a bad field, a refund of more than remains, or JSON
        nested deeper than 64 levels. The handler's own refusals are stored.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/MaybeStored" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [key_missing, key_invalid, invalid_request] } }
    Unauthorized:
      description: The API key is missing or wrong. This request was not executed; an earlier one may have been.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [unauthorized] } }
    TooSlow:
      description: The body did not arrive within 5 seconds.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [request_timeout] } }
    Processing:
      description: The first request with this key is still running. Wait, and send it again.
      headers:
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [processing] } }
    Abandoned:
      description: A resolve has abandoned the key. No request with it was or ever will be executed.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/MaybeStored" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/KeyError"
              - properties: { code: { enum: [abandoned] } }
    TooLarge:
      description: The body is larger than 1 MiB.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [request_too_large] } }
    Compressed:
      description: The request has a `Content-Encoding`.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [unsupported_encoding] } }
    KeyReused:
      description: The key was used for a different request, which may have charged or may still be running.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [key_reused] } }
    RateLimited:
      description: Too many requests. This one was not executed.
      headers:
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [rate_limited] } }
    OutcomeUnknown:
      description: |
        The handler failed or its server died, and money may have moved. Repeats get the same answer; use the lookup or
        resolve.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/MaybeStored" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [outcome_unknown] } }
    ReadFailed:
      description: The server failed. This says nothing about the payment or refund; ask again.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    NotExecuted:
      description: A passing outage. This request was not executed and took no key; send it again.
      headers:
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Error"
              - properties: { code: { enum: [not_executed] } }
    KeyPayment:
      description: The key's payment, in its current state.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Payment" }
    KeyRefund:
      description: The key's refund, in its current state.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Refund" }
    KeyDeclined:
      description: The key's payment was declined.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/KeyError"
              - $ref: "#/components/schemas/Decline"
    KeyProcessing:
      description: The key's request is still running.
      headers:
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/KeyError"
              - properties: { code: { enum: [processing] } }
    KeyBadRequest:
      description: |
        `invalid_request`: the key's request was refused, which is its verdict. `key_invalid`: the key in the path is
        malformed.
      content:
        application/json:
          schema:
            oneOf:
              - allOf:
                  - $ref: "#/components/schemas/KeyError"
                  - properties: { code: { enum: [invalid_request] } }
              - allOf:
                  - $ref: "#/components/schemas/Error"
                  - properties: { code: { enum: [key_invalid] } }

  schemas:
    Key: { type: string, pattern: "^[!-~]+$", maxLength: 255 }
    Amount:
      description: In minor units, and at most 2^53-1, above which JavaScript rounds.
      type: integer
      format: int64
      minimum: 1
      maximum: 9007199254740991
    Currency: { description: An ISO 4217 code., type: string, pattern: "^[A-Z]{3}$" }
    Reference:
      description: The merchant's name for the order or return. It need not be unique. Servers accept at least 255 bytes.
      type: string
    Metadata:
      description: Servers accept at least 500 keys, and 32 KiB of keys and values in all.
      type: object
      additionalProperties: { type: string }
    Status:
      description: "`succeeded` and `failed` are final. Any other value, such as `pending`, leaves the outcome unknown."
      type: string
      minLength: 1
      example: succeeded
    PaymentRequest:
      type: object
      required: [amount, currency, paymentMethod]
      properties:
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        paymentMethod: { description: Never echoed., type: string, minLength: 1 }
        reference: { $ref: "#/components/schemas/Reference" }
        metadata: { $ref: "#/components/schemas/Metadata" }
    Payment:
      type: object
      required: [paymentId, status, amount, currency, idempotencyKey, createdAt]
      properties:
        paymentId: { type: string, minLength: 1 }
        status: { $ref: "#/components/schemas/Status" }
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        reference: { $ref: "#/components/schemas/Reference" }
        metadata: { $ref: "#/components/schemas/Metadata" }
        idempotencyKey: { $ref: "#/components/schemas/Key" }
        createdAt: { type: string, format: date-time }
    RefundRequest:
      type: object
      required: [paymentId, amount]
      properties:
        paymentId: { type: string, minLength: 1 }
        amount: { $ref: "#/components/schemas/Amount" }
        reference: { $ref: "#/components/schemas/Reference" }
    Refund:
      type: object
      required: [refundId, paymentId, status, amount, currency, idempotencyKey, createdAt]
      properties:
        refundId: { type: string, minLength: 1 }
        paymentId: { type: string, minLength: 1 }
        status: { $ref: "#/components/schemas/Status" }
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        reference: { $ref: "#/components/schemas/Reference" }
        idempotencyKey: { $ref: "#/components/schemas/Key" }
        createdAt: { type: string, format: date-time }
    Error:
      type: object
      required: [error, code]
      properties:
        error: { description: "For people, in any language.", type: string }
        code: { description: For programs., type: string }
    KeyError:
      description: An answer about a key, which it names.
      allOf:
        - $ref: "#/components/schemas/Error"
        - required: [idempotencyKey]
          properties:
            idempotencyKey: { $ref: "#/components/schemas/Key" }
    Decline:
      allOf:
        - $ref: "#/components/schemas/Error"
        - properties:
            code: { enum: [card_declined, insufficient_funds] }
            paymentId: { description: "The failed payment, if one was recorded.", type: string }
    NotFound:
      allOf:
        - $ref: "#/components/schemas/Error"
        - properties: { code: { enum: [not_found] } }
