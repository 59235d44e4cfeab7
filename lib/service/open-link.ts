import { randomUUID } from "node:crypto";
import { ErrorCode, type Msg } from "nats";
import { respond } from "../bus/connect-nats.js";
import { missingService } from "../bus/presence.js";
import { linkOpenSubject, linkStreamSubject } from "../bus/subjects.js";
import { linkOpenCodec, linkReplyCodec } from "../contracts/codecs.js";
import type { WorkerService } from "../contracts/phases.js";
import { codeOf, fromFailure, logAsWarning, messageOf, toFailure, transient } from "../errors.js";
import { FORMAT_VERSION, readable } from "../format-version.js";
import { LinkStream } from "./link-stream.js";
import type { ServiceContext } from "./service-context.js";

export interface LinkAddress {
  service: WorkerService;
  method: string;
}

const EMPTY: Uint8Array = new Uint8Array();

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
    const { failure } = linkReplyCodec.decode(reply.data);
    if (failure) throw fromFailure(failure);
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
      respond(
        message,
        linkReplyCodec.encode({ failure: toFailure(error, { place: { service, method } }), body: EMPTY }),
      );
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
