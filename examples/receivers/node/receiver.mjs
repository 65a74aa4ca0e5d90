// A complete receiver in Node.js. ../README.md describes its behaviour and how to run it.

import { createHmac, timingSafeEqual } from "node:crypto";
import { appendFileSync, fdatasyncSync, openSync, readFileSync } from "node:fs";
import { createServer } from "node:http";

/** @typedef {{id: string, created_at: string, object: {type: string, id: string}, test?: boolean}} Event */

const TOLERANCE_SECONDS = 300;
const MAX_BODY_BYTES = 2 << 20;
const HOUR_MS = 3_600_000;

/** @param {string} name */
function requireEnv(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

const secrets = requireEnv("WEBHOOK_SECRET").split(",");

/**
 * @param {string} timestamp
 * @param {Buffer[]} signatures
 * @param {(secret: string) => Buffer} sign
 */
function verifySignature(timestamp, signatures, sign) {
  const isRecent = Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS;
  const matches = (/** @type {Buffer} */ expected) =>
    signatures.some((signature) => signature.length === 32 && timingSafeEqual(signature, expected));
  return isRecent && secrets.map(sign).some(matches);
}

/**
 * @param {string[]} fields
 * @param {string} prefix
 */
function getPrefixedValues(fields, prefix) {
  return fields.filter((field) => field.startsWith(prefix)).map((field) => field.slice(prefix.length));
}

/**
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body the raw request body
 */
function hasValidSignature(headers, body) {
  const timestamp = String(headers["webhook-timestamp"]);
  const values = getPrefixedValues(String(headers["webhook-signature"]).split(" "), "v1,");
  const isStandardValid = verifySignature(timestamp, values.map((text) => Buffer.from(text, "base64")), (secret) =>
    createHmac("sha256", Buffer.from(secret.slice("whsec_".length), "base64"))
      .update(`${headers["webhook-id"]}.${timestamp}.`)
      .update(body)
      .digest(),
  );

  const fields = String(headers["x-kb-signature"]).split(",");
  const [time = ""] = getPrefixedValues(fields, "t=");
  const signatures = getPrefixedValues(fields, "v1=").map((text) => Buffer.from(text, "hex"));
  const isPrefixedValid = verifySignature(time, signatures, (secret) =>
    createHmac("sha256", secret).update(`${time}.`).update(body).digest(),
  );
  return isStandardValid || isPrefixedValid;
}

// An append-only file of events, and in-memory indexes of it, substitute for a database.
const file = openSync(requireEnv("STORE"), "a+");
/** @type {Set<string>} */
const seenIds = new Set();
/** @type {Map<string, string>} */
const changedAt = new Map();

/** @param {Event} event */
function applyEvent(event) {
  seenIds.add(event.id);
  // A Date drops microseconds. With its fraction padded, a UTC time sorts as text.
  const [seconds, fraction = ""] = event.created_at.replace("Z", "").split(".");
  const time = `${seconds}.${fraction.padEnd(6, "0")}`;
  const object = JSON.stringify([event.object.type, event.object.id]);
  if (time < (changedAt.get(object) ?? "")) return "stale";
  changedAt.set(object, time);
  return "applied";
}

/**
 * Skips test events and duplicates. Syncs any other event to disk before it returns.
 * @param {Event} event
 */
function ingestEvent(event) {
  if (event.test || seenIds.has(event.id)) {
    console.log(event.test ? "test" : "duplicate", event.id);
    return;
  }
  appendFileSync(file, `\n${JSON.stringify(event)}`);
  fdatasyncSync(file);
  console.log(applyEvent(event), event.id);
}

for (const line of readFileSync(file, "utf8").split("\n")) {
  try {
    applyEvent(JSON.parse(line));
  } catch {
    // A line truncated by a crash was never acknowledged, so its event is redelivered.
  }
}

/** @param {import("node:http").IncomingMessage} request */
async function handleRequest(request) {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES)) return 413;
  const body = Buffer.concat(await request.toArray());
  if (!hasValidSignature(request.headers, body)) return 401;
  ingestEvent(JSON.parse(body.toString()));
  return 204;
}

let cursor = "";

async function reconcileFeed() {
  for (let hasMore = true; hasMore; ) {
    const response = await fetch(`${requireEnv("API_URL")}/v1/webhook-events?${new URLSearchParams({ cursor })}`, {
      headers: { authorization: `Bearer ${requireEnv("API_KEY")}` },
      signal: AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(`the feed returned status ${response.status}`);
    const page = /** @type {{data: Event[], next_cursor: string, has_more: boolean}} */ (await response.json());
    page.data.forEach(ingestEvent);
    [cursor, hasMore] = [page.next_cursor, page.has_more];
  }
  console.log("reconciled");
}

async function reconcileHourly() {
  await reconcileFeed().catch((error) => console.error("reconciling failed:", error));
  setTimeout(reconcileHourly, HOUR_MS);
}

createServer(async (request, response) => {
  response.writeHead(await handleRequest(request).catch(() => 500)).end();
}).listen(Number(requireEnv("PORT")), "127.0.0.1", reconcileHourly);
