// Drives the mock whose URL is the first argument.
import assert from "node:assert/strict";
import { PaymentClient } from "@portone/server-sdk";
import { typed } from "./typed.js";

const baseUrl = process.argv[2];
assert.equal(new URL(baseUrl).hostname, "127.0.0.1"); // without a URL, the SDK would call PortOne
const client = PaymentClient({ secret: "secret", baseUrl });

const pay = async (paymentId, billingKey) =>
  typed("payment", "PayWithBillingKeyResponse", await client.payWithBillingKey({
    paymentId, billingKey, orderName: "월 구독", amount: { total: 1000 }, currency: "KRW",
    customer: { id: "c-1", name: { full: "김" } }, customData: JSON.stringify({ reference: `order-${paymentId}` }),
  }));
const cancel = async (paymentId, fields) =>
  typed("payment", "CancelPaymentResponse", await client.cancelPayment({ paymentId, reason: "변심", ...fields })).cancellation;

async function read(paymentId, status) {
  const payment = typed("payment", "Payment", await client.getPayment({ paymentId }));
  assert.equal(payment.status, status);
  return payment;
}

// The SDK's name for each error is also the name of the type that lists its cases.
const refused = (call, type) =>
  assert.rejects(call, (error) => typed("payment", `${error.name}["data"]`, error.data).type === type);

await refused(client.getPayment({ paymentId: "p1" }), "PAYMENT_NOT_FOUND");
await refused(pay("p1", "declined"), "PG_PROVIDER");
const failed = await read("p1", "FAILED");
await refused(cancel("p1"), "PAYMENT_NOT_PAID");
await pay("p1", "card");
const paid = await read("p1", "PAID");
assert.equal(paid.orderName, "월 구독");
await refused(pay("p1", "card"), "ALREADY_PAID");
const { items } = typed("payment", "GetPaymentTransactionsResponse", await client.getPaymentTransactions({ paymentId: "p1" }));
assert.deepEqual(items.map((item) => item.id), [failed.transactionId, paid.transactionId]);

assert.equal((await cancel("p1", { amount: 400, currentCancellableAmount: 1000 })).status, "SUCCEEDED");
await refused(cancel("p1", { amount: 400, currentCancellableAmount: 1000 }), "CANCELLABLE_AMOUNT_CONSISTENCY_BROKEN");
await refused(cancel("p1", { amount: 601 }), "CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT");
await read("p1", "PARTIAL_CANCELLED");
assert.equal((await cancel("p1")).totalAmount, 600);
await read("p1", "CANCELLED");
await refused(cancel("p1"), "PAYMENT_ALREADY_CANCELLED");

await refused(pay("p2", "gateway_charged_refund_refused"), "PG_PROVIDER");
await refused(cancel("p2"), "PG_PROVIDER");
assert.equal((await read("p2", "PAID")).cancellations[0].status, "FAILED");
await pay("p3", "refund_delayed");
assert.equal((await cancel("p3")).status, "REQUESTED");
await refused(pay("p4", "pending"), "PG_PROVIDER");
await read("p4", "PAY_PENDING");
await refused(pay("p5", "gateway_late"), "PG_PROVIDER");
await read("p5", "READY");
await refused(pay("p6", "deleted"), "BILLING_KEY_ALREADY_DELETED");
await refused(pay("p6", ""), "INVALID_REQUEST");
await refused(PaymentClient({ secret: "revoked", baseUrl }).getPayment({ paymentId: "p1" }), "UNAUTHORIZED");
