import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import { failureCodec, imageCodec } from "../../../lib/contracts/codecs.js";
import { badInput, messageOf, notFound, refused, toFailure } from "../../../lib/errors/slipway-error.js";
import { readChunks } from "../../../lib/files/chunks.js";
import { isImageToken } from "../../../lib/images/image-token.js";
import { hostPort } from "../../../lib/network/host-port.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { ImageStore } from "./image-store.js";

const STATUS: Record<string, number> = {
  FAILURE_KIND_INPUT: 400,
  FAILURE_KIND_REFUSED: 401,
  FAILURE_KIND_NOT_FOUND: 404,
};

async function route(
  { keyring, settings }: ServiceContext,
  store: ImageStore,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  if (!isImageToken(keyring, settings.pools, `${request.method} ${request.url}`, request.headers.authorization ?? "")) {
    throw refused({
      code: "IMAGE_ACCESS_DENIED",
      message: "the registry service did not accept the caller's token",
      next: "give both services the pool's key file, and check their clocks",
    });
  }
  const { pathname, searchParams } = new URL(request.url ?? "", "http://registry");
  const digest = pathname.replace("/v1/blobs/", "");
  const holder = [store.blobs, store.staged].find((blobs) => blobs.has(digest));
  if (request.method === "POST" && pathname === "/v1/images") {
    // Through a copy, since a refused archive destroys its stream, and the refusal needs the socket.
    const archive = request.pipe(new PassThrough());
    request.once("error", (error) => archive.destroy(error));
    response.end(imageCodec.encode(await store.load(archive, searchParams.get("name") ?? "")));
  } else if (request.method === "POST" && pathname === "/v1/staged") {
    response.end(await store.stage(request));
  } else if (request.method === "POST" && pathname === "/v1/sweep") {
    await store.sweep((await text(request)).split("\n"));
    response.end();
  } else if (request.method === "GET" && holder) {
    response.setHeader("content-length", await holder.sizeOf(digest));
    await pipeline(readChunks(holder.pathOf(digest)), response);
  } else {
    throw notFound({
      code: "BLOB_MISSING",
      message: `the store has no ${pathname}`,
      next: "load the image or the backup again",
    });
  }
}

/** Images never cross NATS: other services upload archives and fetch blobs here. */
export async function serveImages(
  context: ServiceContext,
  store: ImageStore,
): Promise<{ server: Server; url: string }> {
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    try {
      await route(context, store, request, response);
    } catch (error) {
      if (response.headersSent) throw error;
      // A client that is still sending would see a broken pipe instead of the reason.
      await finished(request.unpipe().resume());
      const failure = toFailure(error);
      response.writeHead(STATUS[failure.kind] ?? 500).end(failureCodec.encode(failure));
    }
  };
  // A large image over a slow link takes longer than Node's default limit for a request.
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    answer(request, response).catch((error: unknown) => {
      context.log.warn({ url: request.url }, messageOf(error));
      response.destroy();
    });
  });
  const { imageListen } = context.settings;
  const colon = imageListen.lastIndexOf(":");
  const host = imageListen.slice(0, colon).replace(/^\[|\]$/g, "");
  if (["", "0.0.0.0", "::"].includes(host)) {
    const message = `other services cannot dial the image address ${imageListen}`;
    throw badInput({ code: "BAD_SETTING", message, next: "give SLIPWAY_IMAGE_LISTEN one address of this machine" });
  }
  await once(server.listen(Number(imageListen.slice(colon + 1)), host), "listening");
  return { server, url: `http://${hostPort(host, (server.address() as AddressInfo).port)}` };
}
