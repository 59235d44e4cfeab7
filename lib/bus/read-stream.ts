import { type JsMsg, NatsError } from "nats";
import { transient } from "../errors/slipway-error.js";
import type { Bus } from "./bus.js";

const NO_MESSAGE_FOUND = 10037;

export const isMissingMessage = (error: unknown): boolean =>
  error instanceof NatsError && error.api_error?.err_code === NO_MESSAGE_FOUND;

export async function lastMessage(
  bus: Bus,
  stream: string,
  subject: string,
): Promise<{ seq: number; data: Uint8Array } | undefined> {
  try {
    return await bus.manager.streams.getMessage(stream, { last_by_subj: subject });
  } catch (error) {
    if (isMissingMessage(error)) return undefined;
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
  const signals = followUntil ? [followUntil, bus.closed] : [bus.closed];
  for (const signal of signals) signal.addEventListener("abort", stop);
  try {
    if (signals.some(({ aborted }) => aborted)) stop();
    for await (const message of messages) {
      yield message;
      if (message.seq >= lastPosition) return;
    }
    if (followUntil?.aborted) return;
    // A journal that was read in part must not pass for the whole.
    throw transient({ code: "NATS_FAULT", message: `NATS stopped sending ${subject}`, next: "check NATS" });
  } finally {
    for (const signal of signals) signal.removeEventListener("abort", stop);
    stop();
  }
}
