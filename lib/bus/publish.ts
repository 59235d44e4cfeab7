import { ErrorCode, type JetStreamPublishOptions, type PubAck } from "nats";
import { codeOf, transient } from "../errors.js";
import { waitFor } from "../waiting.js";
import { type Bus, isWriteDeferred, LEASE_TTL_MS } from "./bus.js";

const TRANSIENT_ERRORS: unknown[] = [ErrorCode.Timeout, ErrorCode.NoResponders, ErrorCode.Disconnect];

/** Retries through a restart of NATS. The message id keeps a repeated message from being stored twice. */
export async function publishWithRetries(
  { jetStream }: Bus,
  subject: string,
  payload: Uint8Array | string,
  options: Partial<JetStreamPublishOptions> & { msgID: string },
): Promise<PubAck> {
  let lastError: unknown;
  const attempt = (): Promise<PubAck | undefined> =>
    jetStream.publish(subject, payload, { ...options, timeout: 5_000 }).catch((error: unknown) => {
      lastError = error;
      if (TRANSIENT_ERRORS.includes(codeOf(error)) || isWriteDeferred(error)) return undefined;
      throw error;
    });
  const acknowledgement = await waitFor(attempt, { timeoutMs: LEASE_TTL_MS });
  if (acknowledgement) return acknowledgement;
  const message = `NATS did not store a message on ${subject}`;
  throw transient({ code: "NATS_FAULT", message, next: "check NATS" }).causedBy(lastError);
}

export interface Outgoing {
  subject: string;
  payload: string;
  msgID: string;
}

const AT_ONCE = 64;

/**
 * Stores messages in order, each only if all earlier ones are stored. A single server gets them in batches, each on
 * condition that it directly follows the last. A NATS cluster gets one at a time, because its replicas may disagree on
 * that condition.
 */
export async function publishInOrder(bus: Bus, messages: Outgoing[]): Promise<void> {
  for (let stored = 0; stored < messages.length; ) {
    const batch = messages.slice(stored, stored + (bus.storeConnection.info?.cluster ? 1 : AT_ONCE));
    const outcomes = await Promise.allSettled(
      batch.map(({ subject, payload, msgID }, index) =>
        index === 0
          ? publishWithRetries(bus, subject, payload, { msgID })
          : bus.jetStream.publish(subject, payload, { msgID, expect: { lastMsgID: batch[index - 1]?.msgID } }),
      ),
    );
    if (outcomes[0]?.status === "rejected") throw outcomes[0].reason;
    const firstUnconfirmed = outcomes.findIndex(({ status }) => status === "rejected");
    stored += firstUnconfirmed < 0 ? batch.length : firstUnconfirmed;
  }
}
