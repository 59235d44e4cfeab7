import { type JsMsg, NatsError } from "nats";
import type { Bus } from "./bus.js";

const NO_MESSAGE_FOUND = 10037;

export async function lastMessage(
  bus: Bus,
  stream: string,
  subject: string,
): Promise<{ seq: number; data: Uint8Array } | undefined> {
  try {
    return await bus.manager.streams.getMessage(stream, { last_by_subj: subject });
  } catch (error) {
    if (error instanceof NatsError && error.api_error?.err_code === NO_MESSAGE_FOUND) return undefined;
    throw error;
  }
}

export interface ReadOptions {
  afterPosition?: number;
  /** Wait for new messages until this aborts. Without it, reading ends with the messages so far. */
  followUntil?: AbortSignal;
}

/** The stored messages on a subject, in order, across reconnections. */
export async function* readStream(
  bus: Bus,
  stream: string,
  subject: string,
  { afterPosition = 0, followUntil }: ReadOptions = {},
): AsyncGenerator<JsMsg> {
  const lastPosition = followUntil ? Number.POSITIVE_INFINITY : ((await lastMessage(bus, stream, subject))?.seq ?? 0);
  if (lastPosition <= afterPosition) return;
  const consumer = await bus.jetStream.consumers.get(stream, {
    filterSubjects: subject,
    opt_start_seq: afterPosition + 1,
    inactive_threshold: 30_000,
  });
  const messages = await consumer.consume();
  const stop = (): void => messages.stop();
  followUntil?.addEventListener("abort", stop);
  try {
    if (followUntil?.aborted) return;
    for await (const message of messages) {
      yield message;
      if (message.seq >= lastPosition) return;
    }
  } finally {
    followUntil?.removeEventListener("abort", stop);
    stop();
  }
}
