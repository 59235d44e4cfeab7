import { setTimeout as delay, setImmediate } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";

/** Polls until the answer is truthy, quickly at first. Returns undefined once `timeoutMs` has passed. */
export async function waitFor<T>(
  probe: () => Promise<T | undefined | false>,
  { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
): Promise<T | undefined> {
  const giveUpAt = Date.now() + timeoutMs;
  for (let pauseMs = 100; ; pauseMs = Math.min(pauseMs * 1.5, 1_000)) {
    const answer = await probe();
    if (answer) return answer;
    if (Date.now() >= giveUpAt) return undefined;
    await delay(pauseMs, undefined, { signal });
  }
}

/**
 * Lets many callers share one run of `work`. Each gets a run that begins after its call, so what that run reads is
 * no older than if the caller had its own. Runs never overlap.
 */
export function coalesce<T>(work: () => Promise<T>): () => Promise<T> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    if (next) return next;
    // Waiting one turn of the event loop gathers the callers that the same network packet has woken.
    next = running
      .then(() => setImmediate())
      .then(() => {
        next = undefined;
        return work();
      });
    running = next.catch(() => undefined);
    return next;
  };
}

/** A limit on concurrent work for each key. Work waits only for other work under its own key. */
export class Lanes {
  private readonly lanes = new Map<string, { limit: LimitFunction; users: number }>();

  constructor(private readonly width: number) {}

  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const lane = this.lanes.get(key) ?? { limit: pLimit(this.width), users: 0 };
    this.lanes.set(key, lane);
    lane.users++;
    try {
      return await lane.limit(work);
    } finally {
      if (--lane.users === 0) this.lanes.delete(key);
    }
  }
}

/** Stops waiting when the signal aborts, for work that cannot be cancelled itself. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
