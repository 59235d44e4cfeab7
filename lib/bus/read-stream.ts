import { type MsgRequest, NatsError, type StoredMsg } from "nats";
import { toFailure } from "../errors.js";
import type { Bus } from "./bus.js";

const NO_MESSAGE_FOUND = 10037;
const SHORTEST_PAUSE_MS = 1;
const LONGEST_PAUSE_MS = 1_000;

export const isMissingMessage = (error: unknown): boolean =>
  error instanceof NatsError && error.api_error?.err_code === NO_MESSAGE_FOUND;

async function find(bus: Bus, stream: string, query: MsgRequest): Promise<StoredMsg | undefined> {
  try {
    return await bus.manager.streams.getMessage(stream, query);
  } catch (error) {
    if (isMissingMessage(error)) return undefined;
    throw error;
  }
}

export function lastMessage(bus: Bus, stream: string, subject: string): Promise<StoredMsg | undefined> {
  return find(bus, stream, { last_by_subj: subject });
}

function nextMessage(bus: Bus, stream: string, subject: string, position: number): Promise<StoredMsg | undefined> {
  // nats-server knows this field from 2.9 on, though the client's types lack it.
  const query = { seq: position + 1, next_by_subj: subject };
  return find(bus, stream, query);
}

export interface ReadOptions {
  afterPosition?: number;
  /** Reading waits for new messages until this signal aborts. Without it, reading ends at the last stored message. */
  followUntil?: AbortSignal;
}

/**
 * Yields the stored messages on a subject, in order. Each is requested from the stream's leader, because a temporary
 * consumer lives on one server: it would stall forever if that server died, and may be placed on one that has just
 * died.
 */
export async function* readStream(
  bus: Bus,
  stream: string,
  subject: string,
  { afterPosition = 0, followUntil }: ReadOptions = {},
): AsyncGenerator<StoredMsg> {
  if (followUntil) return yield* follow(bus, stream, subject, afterPosition, followUntil);
  const lastPosition = (await lastMessage(bus, stream, subject))?.seq ?? 0;
  for (let position = afterPosition; position < lastPosition; ) {
    const message = await nextMessage(bus, stream, subject, position);
    if (!message) return;
    position = message.seq;
    yield message;
  }
}

async function* follow(
  bus: Bus,
  stream: string,
  subject: string,
  afterPosition: number,
  until: AbortSignal,
): AsyncGenerator<StoredMsg> {
  let pauseMs = LONGEST_PAUSE_MS;
  let wake = (): void => undefined;
  // A subscription sees a message just before it is stored, or misses it, so it is only a hint to read the stream.
  const hint = (): void => {
    pauseMs = SHORTEST_PAUSE_MS;
    wake();
  };
  const hints = bus.storeConnection.subscribe(subject, { callback: hint });
  until.addEventListener("abort", hint);
  const ignoreTransient = (error: unknown): undefined => {
    if (bus.connection.isClosed() || toFailure(error).kind !== "FAILURE_KIND_TRANSIENT") throw error;
  };
  try {
    for (let position = afterPosition; !until.aborted; ) {
      const message = await nextMessage(bus, stream, subject, position).catch(ignoreTransient);
      if (message) {
        position = message.seq;
        yield message;
        continue;
      }
      await new Promise<void>((resolve) => {
        wake = resolve;
        setTimeout(resolve, pauseMs).unref();
        pauseMs = Math.min(pauseMs * 3, LONGEST_PAUSE_MS);
      });
    }
  } finally {
    until.removeEventListener("abort", hint);
    hints.unsubscribe();
  }
}
