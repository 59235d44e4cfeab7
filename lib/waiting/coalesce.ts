import { setImmediate } from "node:timers/promises";

/**
 * Lets many callers share one run of `work`. Each gets a run that begins after its call, so what that run reads is
 * no older than if the caller had its own. Runs never overlap.
 */
export function coalesce<T>(work: () => Promise<T>): () => Promise<T> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    if (next) return next;
    // One turn of the event loop gathers those whom the same packet has woken.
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
