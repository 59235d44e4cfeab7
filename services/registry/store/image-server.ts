import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFile, stat } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import { AccessScope } from "../../../lib/config/access-scope.js";
import { needsTls, readTlsFiles } from "../../../lib/config/settings.js";
import { failureCodec, imageCodec } from "../../../lib/contracts/codecs.js";
import { DIGEST, sha256 } from "../../../lib/digest.js";
import {
  badInput,
  failed,
  logAsWarning,
  notFound,
  refused,
  type SlipwayError,
  toFailure,
} from "../../../lib/errors.js";
import { readChunks, stampOf } from "../../../lib/files.js";
import { decodeTrust } from "../../../lib/images/trust.js";
import { hostPort, isLoopback, splitHostPort } from "../../../lib/network.js";
import { STORE_KEY } from "../../../lib/secrets/keyring.js";
import { BLOB_DAMAGED, BLOB_MISSING, isImageToken } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { ImageStore } from "./image-store.js";

/** A larger blob is checked while it is sent, so that no transfer waits for the check. */
const CHECKED_FIRST_BYTES: number = 4 * 1024 * 1024;

const damaged = (file: string): SlipwayError =>
  failed({
    code: BLOB_DAMAGED,
    file,
    message: "this file of the image store is damaged: its content does not match its digest",
    next: "load the image again with `slipway image load`, `pull` or `create`",
  });

/** Reads a store's blobs, and never delivers a damaged one in full. A large blob is hashed only once. */
class BlobReader {
  /** The result of each large blob's check, by path. A result is valid until the file changes. */
  private readonly verdicts = new Map<string, { stamp: string; isIntact: boolean }>();

  constructor(private readonly expectedSize: (digest: string) => Promise<number | undefined>) {}

  async open(
    file: string,
    digest: string,
  ): Promise<{ sizeBytes: number; content: AsyncIterable<Uint8Array> | Uint8Array[] }> {
    const [stamp, { size: sizeBytes }] = [stampOf(file), await stat(file)];
    if (sizeBytes <= CHECKED_FIRST_BYTES) {
      const content = await readFile(file);
      if (`sha256:${sha256(content)}` !== digest) throw damaged(file);
      return { sizeBytes, content: [content] };
    }
    const verdict = this.verdicts.get(file);
    if (verdict?.stamp === stamp && verdict.isIntact) return { sizeBytes, content: readChunks(file) };
    if (verdict?.stamp === stamp || ((await this.expectedSize(digest)) || sizeBytes) !== sizeBytes) throw damaged(file);
    return { sizeBytes, content: this.checking(file, digest, stamp) };
  }

  /** Throws if the blob is damaged. */
  async check(file: string, digest: string): Promise<void> {
    const verdict = this.verdicts.get(file);
    if (verdict?.isIntact && verdict.stamp === stampOf(file)) return;
    await finished(Readable.from((await this.open(file, digest)).content).resume());
  }

  /** The last chunk is held back until the digest is known, so the reader of a damaged blob sees its transfer fail. */
  private async *checking(file: string, digest: string, stamp: string): AsyncGenerator<Uint8Array> {
    const hash = createHash("sha256");
    let held: Uint8Array | undefined;
    for await (const chunk of readChunks(file)) {
      if (held) yield held;
      hash.update(chunk);
      held = chunk;
    }
    const isIntact = `sha256:${hash.digest("hex")}` === digest;
    this.verdicts.set(file, { stamp, isIntact });
    if (!isIntact) throw damaged(file);
    if (held) yield held;
  }
}

const STATUS: Record<string, number> = {
  FAILURE_KIND_INPUT: 400,
  FAILURE_KIND_REFUSED: 401,
  FAILURE_KIND_NOT_FOUND: 404,
};

async function route(
  { keyring, settings }: ServiceContext,
  store: ImageStore,
  reader: BlobReader,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const keys = request.method === "GET" ? settings.pools : [STORE_KEY];
  if (!isImageToken(keyring, keys, `${request.method} ${request.url}`, request.headers.authorization ?? "")) {
    throw refused({
      code: "IMAGE_ACCESS_DENIED",
      message: "the registry service did not accept the caller's token",
      next: "give both services the same key files, and check their clocks",
    });
  }
  const { pathname, searchParams } = new URL(request.url ?? "", "http://registry");
  const digest = pathname.replace("/v1/blobs/", "");
  const holder = [store.blobs, store.staged].find((blobs) => blobs.has(digest));
  if (request.method === "POST" && pathname === "/v1/images") {
    // The request is piped through another stream, since rejecting an archive destroys its stream, and the answer still
    // needs the socket.
    const archive = request.pipe(new PassThrough());
    request.once("error", (error) => archive.destroy(error));
    const accessScope = new AccessScope(JSON.parse(searchParams.get("limits") ?? "{}"));
    const trust = decodeTrust(searchParams.get("trust") ?? "[]");
    const rules = { accessScope, trust, awaitsSignature: searchParams.get("awaitsSignature") === "true" };
    response.end(imageCodec.encode(await store.load(archive, searchParams.get("name") ?? "", rules)));
  } else if (request.method === "POST" && pathname === "/v1/staged") {
    response.end(await store.stage(request));
  } else if (request.method === "POST" && pathname === "/v1/sweep") {
    await store.sweep((await text(request)).split("\n"));
    response.end();
  } else if (request.method === "GET" && holder && searchParams.has("check")) {
    await reader.check(holder.pathOf(digest), digest);
    response.end();
  } else if (request.method === "GET" && holder) {
    const { sizeBytes, content } = await reader.open(holder.pathOf(digest), digest);
    await pipeline(content, response.setHeader("content-length", sizeBytes));
  } else {
    throw notFound({
      code: BLOB_MISSING,
      file: DIGEST.test(digest) ? store.blobs.pathOf(digest) : pathname,
      message: "the image store has no such file",
      next: "load the image again with `slipway image load`, `pull` or `create`",
    });
  }
}

/**
 * Starts the HTTP server to which other services upload archives and from which they fetch blobs. Images never cross
 * NATS.
 */
export async function serveImages(
  context: ServiceContext,
  store: ImageStore,
): Promise<{ server: Server; url: string }> {
  const reader = new BlobReader((digest) => store.layerSize(digest));
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    try {
      await route(context, store, reader, request, response);
    } catch (error) {
      if (response.headersSent) throw error;
      // A client that is still sending would see a broken pipe instead of the reason.
      await finished(request.unpipe().resume());
      const failure = toFailure(error);
      response.writeHead(STATUS[failure.kind] ?? 500).end(failureCodec.encode(failure));
    }
  };
  const listener = (request: IncomingMessage, response: ServerResponse): void => {
    answer(request, response).catch((error: unknown) => {
      logAsWarning("cannot answer a request for images", { url: request.url })(error);
      response.destroy();
    });
  };
  const { imageListen, imageUrl } = context.settings;
  const { host, port } = splitHostPort(imageListen);
  if (["", "0.0.0.0", "::"].includes(host) && !imageUrl) {
    const message = `other services cannot connect to the image address ${imageListen}`;
    throw badInput({
      code: "BAD_SETTING",
      message,
      next: "give imageListen one address of this machine, or set imageUrl",
    });
  }
  const tls = isLoopback(host) && !imageUrl ? undefined : readTlsFiles(context.settings);
  if (tls && !tls.cert) throw needsTls(`the image address ${imageUrl || imageListen}`);
  // A large image over a slow link takes longer than Node's default limit for a request, and an upload's URL holds
  // the trusted keys.
  const limits = { requestTimeout: 0, maxHeaderSize: 256 * 1024 };
  const server = tls
    ? createSecureServer({ ...limits, cert: tls.cert, key: tls.key }, listener)
    : createServer(limits, listener);
  await once(server.listen(port, host), "listening");
  const own = `${tls ? "https" : "http"}://${hostPort(host, (server.address() as AddressInfo).port)}`;
  return { server, url: imageUrl || own };
}
