import { type IncomingMessage, request } from "node:http";
import { request as requestSecurely } from "node:https";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { readTlsFiles } from "../config/tls-files.js";
import { failureCodec, imageCodec } from "../contracts/codecs.js";
import type { Image } from "../contracts/types.js";
import { fromFailure, messageOf, transient } from "../errors/slipway-error.js";
import { findImageHolder } from "../link/calls.js";
import { callService } from "../link/link-call.js";
import { STORE_KEY } from "../secrets/key-file.js";
import type { ServiceContext } from "../service/service-context.js";
import { imageToken } from "./image-token.js";

async function send(
  { keyring, settings }: ServiceContext,
  pool: string,
  method: "GET" | "POST",
  url: URL,
  body: AsyncIterable<Uint8Array> = Readable.from([]),
): Promise<IncomingMessage> {
  const authorization = imageToken(
    keyring,
    method === "GET" ? pool : STORE_KEY,
    `${method} ${url.pathname}${url.search}`,
  );
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method, headers: { authorization }, agent: false };
    const outgoing = (
      url.protocol === "https:"
        ? requestSecurely(url, { ...options, ca: readTlsFiles(settings).ca }, resolve)
        : request(url, options, resolve)
    ).on("error", reject);
    pipeline(body, outgoing).catch(reject);
  });
  if (response.statusCode === 200) return response;
  throw fromFailure(failureCodec.decode(await buffer(response)));
}

/** A blob, from the first of its holders that answers. */
export async function fetchBlob(
  context: ServiceContext,
  pool: string,
  holders: string[],
  digest: string,
): Promise<Readable> {
  const causes: string[] = [];
  for (const holder of holders) {
    try {
      const url = (await context.records.imageHolders.get(holder))?.url;
      if (url) return await send(context, pool, "GET", new URL(`/v1/blobs/${digest}`, url));
    } catch (error) {
      causes.push(messageOf(error));
    }
  }
  throw transient({
    code: "IMAGE_UNAVAILABLE",
    message: `no registry service gave the image's blob ${digest}: ${causes.join("; ") || "none holds it"}`,
    next: "start the registry service that received the image, or load the image again",
  });
}

export async function uploadArchive(
  context: ServiceContext,
  pool: string,
  name: string,
  archive: AsyncIterable<Uint8Array>,
): Promise<Image> {
  const holder = await callService(context, pool, findImageHolder, {});
  const url = new URL(`/v1/images?${new URLSearchParams({ name })}`, holder.url);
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

/** Has a registry service delete the blobs that no name needs, but for those in `pinned`. */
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
