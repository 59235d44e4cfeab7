import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import { ErrorCode, type Msg } from "nats";
import { respond } from "../bus/connect-nats.js";
import { missingService } from "../bus/presence.js";
import { linkOpenSubject, linkStreamSubject } from "../bus/subjects.js";
import type { Codec } from "../contracts/codec.js";
import { linkOpenCodec, linkReplyCodec } from "../contracts/codecs.js";
import type { WorkerService } from "../contracts/phases.js";
import type { LinkReply } from "../contracts/types.js";
import { codeOf, fromFailure, logAsWarning, messageOf, stackOf, toFailure, transient } from "../errors.js";
import { FORMAT_VERSION, readable } from "../format-version.js";
import { openFrames, sealFrames } from "../secrets/keyring.js";
import { LinkStream } from "./link-stream.js";
import type { ServiceContext } from "./service-context.js";

export interface LinkAddress {
  service: WorkerService;
  method: string;
}

const EMPTY: Uint8Array = new Uint8Array();

/** Returns a reply's body, or throws the failure that it carries. */
function checkReply(reply: Uint8Array): Uint8Array {
  const { failure, body } = linkReplyCodec.decode(reply);
  if (failure) throw fromFailure(failure);
  return body;
}

const failureReply = (error: unknown, { service, method }: LinkAddress): Uint8Array =>
  linkReplyCodec.encode({ failure: toFailure(error, { place: { service, method } }), body: EMPTY });

/** Opens a link, which is a byte stream over NATS, to whichever copy of the service answers. */
export async function openLink(
  { bus, keyring }: ServiceContext,
  pool: string,
  { service, method }: LinkAddress,
  body: Uint8Array = EMPTY,
): Promise<LinkStream> {
  const id = randomUUID();
  const request = keyring.seal(pool, linkOpenCodec.encode({ version: FORMAT_VERSION, stream: id, body }));
  const [inbox, outbox] = [linkStreamSubject(pool, id, "caller"), linkStreamSubject(pool, id, "callee")];
  const stream = new LinkStream(bus.connection, inbox, outbox);
  try {
    const reply = await bus.connection
      .request(linkOpenSubject(pool, service, method), request, { timeout: 20_000 })
      .catch((error: unknown) => {
        if (codeOf(error) === ErrorCode.NoResponders) throw transient(missingService(service, pool));
        throw transient({
          code: "SERVICE_SILENT",
          message: `the ${service} service did not answer: ${messageOf(error)}`,
          next: "read that service's log, then run the command again",
        }).causedBy(error);
      });
    checkReply(reply.data);
    return stream;
  } catch (error) {
    stream.destroy();
    throw error;
  }
}

/** `accept` may take its time, and may refuse by throwing. Once it has returned, it owns the stream. */
export function acceptLinks(
  { bus, keyring, links }: ServiceContext,
  pool: string,
  { service, method }: LinkAddress,
  accept: (stream: LinkStream, body: Uint8Array) => void | Promise<void>,
): void {
  const answer = async (message: Msg): Promise<void> => {
    let stream: LinkStream | undefined;
    try {
      const { stream: id, body } = readable("a link request", linkOpenCodec.decode(keyring.open(pool, message.data)));
      // The NATS client does not escape subjects.
      if (!/^[\w-]{1,64}$/.test(id)) throw new TypeError("a link request has a malformed id");
      const [inbox, outbox] = [linkStreamSubject(pool, id, "callee"), linkStreamSubject(pool, id, "caller")];
      stream = new LinkStream(bus.connection, inbox, outbox);
      await accept(stream, body);
      respond(message, EMPTY);
    } catch (error) {
      // The failure is not encrypted, because its cause may be that the two sides have different keys.
      respond(message, failureReply(error, { service, method }));
      stream?.destroy();
    }
  };
  const subscription = bus.connection.subscribe(linkOpenSubject(pool, service, method), {
    queue: service,
    callback: (error, message) => {
      if (!error) answer(message).catch(logAsWarning("cannot accept a link", { service, method }));
    },
  });
  links.offer(subscription);
}

/** A request and its answer, of any size and duration, encrypted under the pool's key. */
export interface LinkCall<Request, Response> extends LinkAddress {
  request: Codec<Request>;
  response: Codec<Response>;
}

// Plain iteration would destroy the stream at the end of its input, before the answer is written.
async function readToEnd(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) chunks.push(chunk);
  return Buffer.concat(chunks);
}

export async function callService<Request, Response>(
  context: ServiceContext,
  pool: string,
  call: LinkCall<Request, Response>,
  request: Request,
): Promise<Response> {
  const stream = await openLink(context, pool, call);
  try {
    stream.end(context.keyring.seal(pool, call.request.encode(request)));
    return call.response.decode(checkReply(context.keyring.open(pool, await readToEnd(stream))));
  } finally {
    stream.destroy();
  }
}

/** Reads each caller's request, and leaves the stream to `answer`. */
function acceptRequests<Request>(
  context: ServiceContext,
  call: LinkAddress & { request: Codec<Request> },
  answer: (pool: string, request: Request, stream: LinkStream) => Promise<void>,
): void {
  const { keyring, links, settings } = context;
  for (const pool of settings.pools) {
    acceptLinks(context, pool, call, (stream) => {
      const answered = readToEnd(stream)
        .then((sealed) => answer(pool, call.request.decode(keyring.open(pool, sealed)), stream))
        .catch((error: unknown) => {
          logAsWarning("cannot answer a call", { service: call.service, method: call.method })(error);
          stream.destroy();
        });
      links.track(answered);
    });
  }
}

export function answerCalls<Request, Response>(
  context: ServiceContext,
  call: LinkCall<Request, Response>,
  handle: (pool: string, request: Request) => Promise<Response>,
): void {
  const place = { service: call.service, method: call.method };
  acceptRequests(context, call, async (pool, request, stream) => {
    const reply: LinkReply = await handle(pool, request).then(
      (response) => ({ failure: undefined, body: call.response.encode(response) }),
      (error: unknown) => ({ failure: toFailure(error, { place }), body: new Uint8Array() }),
    );
    stream.end(context.keyring.seal(pool, linkReplyCodec.encode(reply)));
    await finished(stream, { readable: false });
  });
}

/** A request whose answer is too large to hold in memory. It is encrypted under the pool's key. */
export interface LinkDownload<Request> extends LinkAddress {
  request: Codec<Request>;
}

export async function* downloadFrom<Request>(
  context: ServiceContext,
  pool: string,
  call: LinkDownload<Request>,
  request: Request,
): AsyncGenerator<Uint8Array> {
  const stream = await openLink(context, pool, call);
  try {
    stream.end(context.keyring.seal(pool, call.request.encode(request)));
    for await (const frame of openFrames(context.keyring, pool, stream)) yield checkReply(frame);
  } finally {
    stream.destroy();
  }
}

export function answerDownloads<Request>(
  context: ServiceContext,
  call: LinkDownload<Request>,
  produce: (pool: string, request: Request) => AsyncIterable<Uint8Array>,
): void {
  acceptRequests(context, call, async (pool, request, stream) => {
    async function* replies(): AsyncGenerator<Uint8Array> {
      try {
        for await (const body of produce(pool, request)) yield linkReplyCodec.encode({ failure: undefined, body });
      } catch (error) {
        yield failureReply(error, call);
      }
    }
    await pipeline(Readable.from(sealFrames(context.keyring, pool, replies())), stream);
  });
}

/** Makes a call whose request is followed by more data than fits in memory. The data is encrypted too. */
export async function uploadTo<Request, Response>(
  context: ServiceContext,
  pool: string,
  call: LinkCall<Request, Response>,
  { request, content }: { request: Request; content: AsyncIterable<Uint8Array> },
): Promise<Response> {
  async function* pieces(): AsyncGenerator<Uint8Array> {
    yield call.request.encode(request);
    yield* content;
  }
  const stream = await openLink(context, pool, call);
  const frames = Readable.from(sealFrames(context.keyring, pool, pieces()), { highWaterMark: 1 });
  try {
    frames.on("error", (error) => stream.destroy(error)).pipe(stream);
    // A receiver that fails answers without waiting for the rest of the data.
    return call.response.decode(checkReply(context.keyring.open(pool, await buffer(stream))));
  } finally {
    frames.destroy();
    stream.destroy();
  }
}

export function answerUploads<Request, Response>(
  context: ServiceContext,
  call: LinkCall<Request, Response>,
  handle: (pool: string, request: Request, content: AsyncIterable<Uint8Array>) => Promise<Response>,
): void {
  const { keyring, links, log, settings } = context;
  const answer = async (pool: string, stream: LinkStream): Promise<void> => {
    const frames = openFrames(keyring, pool, stream.iterator({ destroyOnReturn: false }));
    const request = call.request.decode((await frames.next()).value);
    const reply: LinkReply = await handle(pool, request, frames).then(
      (response) => ({ failure: undefined, body: call.response.encode(response) }),
      (error: unknown) => ({ failure: toFailure(error), body: new Uint8Array() }),
    );
    stream.end(keyring.seal(pool, linkReplyCodec.encode(reply)));
    await finished(stream, { readable: false });
  };
  for (const pool of settings.pools) {
    acceptLinks(context, pool, call, (stream) => {
      const answered = answer(pool, stream).catch((error: unknown) => {
        log.warn({ method: call.method, stack: stackOf(error) }, "an upload broke off");
        stream.destroy();
      });
      links.track(answered);
    });
  }
}
