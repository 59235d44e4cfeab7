import { timingSafeEqual } from "node:crypto";
import { type IncomingMessage, request } from "node:http";
import { request as requestSecurely } from "node:https";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { readTlsFiles } from "../config/settings.js";
import { failureCodec, imageCodec } from "../contracts/codecs.js";
import type { Image } from "../contracts/types.js";
import { failed, fromFailure, hasProblem, messageOf, toFailure, transient } from "../errors.js";
import { encodeTrust, trustOf } from "../images/trust.js";
import { type Keyring, STORE_KEY } from "../secrets/keyring.js";
import { findImageHolder } from "./calls.js";
import { callService } from "./link-calls.js";
import type { ServiceContext } from "./service-context.js";

const LIFETIME_MS: number = 5 * 60_000;

/** Proves to a registry service that the caller has a pool's key. A token is valid for one method and path, briefly. */
function imageToken(keyring: Keyring, pool: string, action: string): string {
  const expiry = Date.now() + LIFETIME_MS;
  return `Bearer ${pool}.${expiry}.${keyring.sign(pool, "image", `${expiry} ${action}`)}`;
}

export function isImageToken(keyring: Keyring, pools: string[], action: string, header: string): boolean {
  const [, pool = "", expiry] = /^Bearer ([\w-]+)\.(\d+)\./.exec(header) ?? [];
  if (!pools.includes(pool) || Number(expiry) < Date.now()) return false;
  const given = Buffer.from(header);
  return keyring.signatures(pool, "image", `${expiry} ${action}`).some((signature) => {
    const expected = Buffer.from(`Bearer ${pool}.${expiry}.${signature}`);
    return given.length === expected.length && timingSafeEqual(given, expected);
  });
}

export const BLOB_MISSING = "BLOB_MISSING";
export const BLOB_DAMAGED = "DIGEST_MISMATCH";
const HOLDERS_LISTED = 100;
const CONNECT_TIMEOUT_MS = 10_000;

async function send(
  { keyring, settings }: ServiceContext,
  pool: string,
  method: "GET" | "POST",
  url: URL,
  body: AsyncIterable<Uint8Array> = Readable.from([]),
): Promise<IncomingMessage> {
  const action = `${method} ${url.pathname}${url.search}`;
  const authorization = imageToken(keyring, method === "GET" ? pool : STORE_KEY, action);
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method, headers: { authorization }, agent: false };
    const outgoing = (
      url.protocol === "https:"
        ? requestSecurely(url, { ...options, ca: readTlsFiles(settings).ca }, resolve)
        : request(url, options, resolve)
    ).on("error", reject);
    // A store's machine may be gone forever, and the next store must still be tried.
    outgoing.once("socket", (socket) => {
      const giveUp = (): void => void (socket.connecting && outgoing.destroy(new Error(`${url.host} does not answer`)));
      setTimeout(giveUp, CONNECT_TIMEOUT_MS).unref();
    });
    pipeline(body, outgoing).catch(reject);
  });
  if (response.statusCode === 200) return response;
  throw fromFailure(failureCodec.decode(await buffer(response)));
}

/** Records where a registry service serves its store. */
export async function announceHolder({ records }: ServiceContext, holder: { id: string; url: string }): Promise<void> {
  await records.imageHolders.put(holder.id, holder);
  await records.imageHolderList.update("all", async (list) => ({
    ids: [...new Set([holder.id, ...(list?.ids ?? [])])].slice(0, HOLDERS_LISTED),
  }));
}

/** Yields the `likely` stores first, and then every other store. */
export async function* holdersAmong({ records }: ServiceContext, likely: string[]): AsyncGenerator<string> {
  yield* likely;
  yield* ((await records.imageHolderList.get("all"))?.ids ?? []).filter((id) => !likely.includes(id));
}

/**
 * Fetches a blob from the first store that has it. `likelyHolders` only says where to ask first, because a cluster's
 * record outlives the stores that held its image, as when the image is loaded again after `state restore`.
 */
export async function fetchBlob(
  context: ServiceContext,
  pool: string,
  likelyHolders: string[],
  digest: string,
  query = "",
): Promise<Readable> {
  const errors: unknown[] = [];
  for await (const holder of holdersAmong(context, likelyHolders)) {
    try {
      const url = (await context.records.imageHolders.get(holder))?.url;
      if (url) return await send(context, pool, "GET", new URL(`/v1/blobs/${digest}${query}`, url));
    } catch (error) {
      errors.push(error);
    }
  }
  // Every store has answered that its file is missing or damaged, so trying again would not help.
  if (errors.length > 0 && errors.every((error) => hasProblem(error, BLOB_MISSING) || hasProblem(error, BLOB_DAMAGED)))
    throw failed(...errors.flatMap((error) => toFailure(error).problems));
  throw transient({
    code: "IMAGE_UNAVAILABLE",
    message: `no registry service gave the image's blob ${digest}: ${errors.map(messageOf).join("; ") || "none holds it"}`,
    next: "start the registry service that received the image, or load the image again",
  });
}

/** Throws unless some store has the blob with the content that its digest names. The store hashes it, and sends nothing. */
export async function requireIntactBlob(
  context: ServiceContext,
  pool: string,
  likelyHolders: string[],
  digest: string,
): Promise<void> {
  await buffer(await fetchBlob(context, pool, likelyHolders, digest, "?check"));
}

export async function uploadArchive(
  context: ServiceContext,
  pool: string,
  name: string,
  archive: AsyncIterable<Uint8Array>,
  { awaitsSignature = false } = {},
): Promise<Image> {
  const rules = { trust: encodeTrust(trustOf(context)), awaitsSignature: String(awaitsSignature) };
  const holder = await callService(context, pool, findImageHolder, {});
  const limits = JSON.stringify(context.accessScope.limits);
  const url = new URL(`/v1/images?${new URLSearchParams({ name, limits, ...rules })}`, holder.url);
  return imageCodec.decode(await buffer(await send(context, pool, "POST", url, archive)));
}

/** Leaves data with a registry service for a day, where `fetchBlob` finds it. */
export async function stageBlob(
  context: ServiceContext,
  pool: string,
  data: AsyncIterable<Uint8Array>,
): Promise<{ holder: string; blob: string }> {
  const { id, url } = await callService(context, pool, findImageHolder, {});
  return { holder: id, blob: await text(await send(context, pool, "POST", new URL("/v1/staged", url), data)) };
}

/** Asks a registry service to delete the blobs that no image name needs, except those in `pinned`. */
export async function sweepHolder(
  context: ServiceContext,
  pool: string,
  holder: string,
  pinned: string[],
): Promise<void> {
  const url = (await context.records.imageHolders.get(holder))?.url;
  const body = Readable.from([Buffer.from(pinned.join("\n"))]);
  if (url) await text(await send(context, pool, "POST", new URL("/v1/sweep", url), body));
}
