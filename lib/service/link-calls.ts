import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import type { Codec } from "../contracts/codec.js";
import { linkReplyCodec } from "../contracts/codecs.js";
import type { LinkReply } from "../contracts/types.js";
import { fromFailure, logAsWarning, stackOf, toFailure } from "../errors.js";
import { openFrames, sealFrames } from "../secrets/keyring.js";
import type { LinkStream } from "./link-stream.js";
import { acceptLinks, type LinkAddress, openLink } from "./open-link.js";
import type { ServiceContext } from "./service-context.js";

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
    const { failure, body } = linkReplyCodec.decode(context.keyring.open(pool, await readToEnd(stream)));
    if (failure) throw fromFailure(failure);
    return call.response.decode(body);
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
    for await (const frame of openFrames(context.keyring, pool, stream)) {
      const { failure, body } = linkReplyCodec.decode(frame);
      if (failure) throw fromFailure(failure);
      yield body;
    }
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
        const failure = toFailure(error, { place: { service: call.service, method: call.method } });
        yield linkReplyCodec.encode({ failure, body: new Uint8Array() });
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
    const { failure, body } = linkReplyCodec.decode(context.keyring.open(pool, await buffer(stream)));
    if (failure) throw fromFailure(failure);
    return call.response.decode(body);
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
