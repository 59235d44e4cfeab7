import { setTimeout as delay } from "node:timers/promises";

/** Asks until the answer is truthy, quickly at first. Gives undefined once `timeoutMs` has passed. */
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
