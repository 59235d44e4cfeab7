import { randomBytes } from "node:crypto";
import { expect, test, vi } from "vitest";
import { adminKubeconfigCodec as textCodec } from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { refused } from "../../../lib/errors.js";
import { answerCalls, callService } from "../../../lib/service/link-calls.js";
import { realNats } from "../../support/real-nats.js";

const call = { service: "kube", method: "test", request: textCodec, response: textCodec };

async function link(handle) {
  const connect = await realNats();
  const [caller, callee] = [await connect("caller"), await connect("callee")];
  if (handle) answerCalls(callee, call, (_pool, request) => handle(request, callee));
  await callee.bus.connection.flush();
  return { caller, ask: (text) => callService(caller, "default", call, { text }) };
}

test("a call far over NATS's payload limit arrives whole, and no listener can read it", async () => {
  const { caller, ask } = await link(async (request) => request);
  const overheard = [];
  caller.bus.connection.subscribe("slipway.link.>", { callback: (_error, { data }) => overheard.push(data) });
  const text = `s3cret-${randomBytes(4_000_000).toString("hex")}`;
  expect(sha256((await ask(text)).text)).toBe(sha256(text));
  await vi.waitFor(() => expect(Buffer.concat(overheard).length).toBeGreaterThan(2 * text.length));
  expect(Buffer.concat(overheard).includes("s3cret-")).toBe(false);
});

test("a failure keeps its kind and code", async () => {
  const { ask } = await link(() => Promise.reject(refused({ code: "NO", message: "no" })));
  await expect(ask("")).rejects.toMatchObject({ kind: "FAILURE_KIND_REFUSED", problems: [{ code: "NO" }] });
});

test("a missing service is named, with its pool", async () => {
  await expect((await link()).ask("")).rejects.toThrow('no kube service is running for the pool "default"');
});

test("a service that dies during a call is a passing fault", async () => {
  const { ask } = await link((_request, callee) =>
    callee.bus.connection.close().then(() => new Promise(() => undefined)),
  );
  await expect(ask("")).rejects.toMatchObject({ kind: "FAILURE_KIND_TRANSIENT" });
});

test("a stored secret of any size is encrypted, and comes back to another service", async () => {
  const connect = await realNats();
  const [writer, reader] = [await connect("writer"), await connect("reader")];
  const text = "s3cret".repeat(400_000);
  const reference = await writer.vault.put("default", textCodec, { text });
  expect(sha256((await reader.vault.get(textCodec, reference)).text)).toBe(sha256(text));
  expect(Buffer.from((await reader.bus.buckets.secrets.get(`${reference}.0`)).value).includes("s3cret")).toBe(false);
});
