// Verifies the webhooks in webhooks.json with the secret in the first argument, and
// prints their types.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Webhook } from "@portone/server-sdk";
import { typed } from "./typed.js";

const secret = process.argv[2];
for (const { Header, Body } of JSON.parse(readFileSync("webhooks.json"))) {
  console.log(typed("webhook", "Webhook", await Webhook.verify(secret, Body, Header)).type);
  await assert.rejects(Webhook.verify(secret, Body + " ", Header), { reason: "NO_MATCHING_SIGNATURE" });
}
