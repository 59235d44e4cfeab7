const BURST_SECONDS = 5;
const KEYS_AT_MOST = 10_000;

/** Token buckets, by key. */
export class RateLimit {
  private readonly buckets = new Map<string, { tokens: number; at: number; isRefused: boolean }>();

  constructor(
    readonly perSecond: number,
    private readonly burst: number = perSecond * BURST_SECONDS,
  ) {}

  /** `first-refused` comes once for each run of refusals. */
  take(key: string, now: number = performance.now()): "allowed" | "first-refused" | "refused" {
    const most = this.burst;
    const { tokens: left = most, at = now, isRefused = false } = this.buckets.get(key) ?? {};
    const tokens = Math.min(most, left + ((now - at) / 1000) * this.perSecond);
    if (this.buckets.size > KEYS_AT_MOST) this.buckets.clear();
    this.buckets.set(key, { tokens: tokens < 1 ? tokens : tokens - 1, at: now, isRefused: tokens < 1 });
    if (tokens >= 1) return "allowed";
    return isRefused ? "refused" : "first-refused";
  }
}
