import { setTimeout as delay } from "node:timers/promises";
import { type KV, NatsError } from "nats";

/** Another write to the subject is still being replicated, so the condition of this one cannot be judged yet. */
const OTHER_WRITE_IN_FLIGHT = 10164;
/** An earlier attempt to store this same message is still being replicated. */
const SAME_MESSAGE_IN_FLIGHT = 10158;
const SETTLES_WITHIN_MS = 5_000;
const LONGEST_PAUSE_MS = 100;

/**
 * Whether a cluster of nats-server 2.11 or newer has deferred a write. The outcome is still open: the write in flight
 * may be lost with its leader, so only another attempt tells a lost race from a success.
 */
export function isWriteDeferred(error: unknown): boolean {
  const code = error instanceof NatsError ? error.api_error?.err_code : undefined;
  return code === OTHER_WRITE_IN_FLIGHT || code === SAME_MESSAGE_IN_FLIGHT;
}

async function untilSettled<T>(write: () => Promise<T>): Promise<T> {
  const giveUpAt = performance.now() + SETTLES_WITHIN_MS;
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      return await write();
    } catch (error) {
      if (!isWriteDeferred(error) || performance.now() > giveUpAt) throw error;
    }
    // The pause is random, so that the losers of one race do not collide again.
    await delay(pauseMs * Math.random());
  }
}

/** Makes a bucket's conditional writes end as on a single server: in success, or in a wrong last sequence. */
export function withSettledWrites(bucket: KV): KV {
  const writes: Pick<KV, "put" | "delete"> = {
    // The client's `create` and `update` go through `put`.
    put: (key, value, options) => untilSettled(() => bucket.put(key, value, options)),
    delete: (key, options) => untilSettled(() => bucket.delete(key, options)),
  };
  return Object.assign(Object.create(bucket), writes);
}
