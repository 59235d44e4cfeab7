import { transient } from "../errors.js";

export const TOO_MANY_CALLS = "TOO_MANY_CALLS";

const BYTES_OF_A_CALLER: number = 128 * 2 ** 20;
// Ordinary calls are never refused, so a caller at its limit can still look at an operation and cancel it.
const FREE_BYTES: number = 64 * 2 ** 10;
const LARGE_BYTES: number = 2 ** 19;

/** One call's share of the memory that its caller's requests may hold together, once they are read and expanded. */
export class MemoryQuota {
  private bytes = 0;

  /** `held` has the bytes that each caller holds, and is shared by all calls. */
  constructor(
    readonly caller: string,
    private readonly held: Map<string, number>,
    /** In embedded mode nobody else can call, so a slow request delays only its sender's own commands. */
    readonly isOnlyCaller = false,
  ) {}

  get isLarge(): boolean {
    return this.bytes > LARGE_BYTES;
  }

  /** Throws if the caller's other calls leave no room. A call that is alone always fits. */
  charge(bytes: number): void {
    const total = this.held.get(this.caller) ?? 0;
    if (total > this.bytes && this.bytes + bytes > FREE_BYTES && total + bytes > BYTES_OF_A_CALLER) {
      const message = `the calls that ${this.caller} has under way hold more than ${BYTES_OF_A_CALLER / 2 ** 20} MiB`;
      throw transient({
        code: TOO_MANY_CALLS,
        message,
        next: "wait for them to end, and send fewer large requests at once",
      });
    }
    this.bytes += bytes;
    this.held.set(this.caller, total + bytes);
  }

  release(): void {
    const left = (this.held.get(this.caller) ?? 0) - this.bytes;
    this.bytes = 0;
    if (left > 0) this.held.set(this.caller, left);
    else this.held.delete(this.caller);
  }
}
