import { randomUUID } from "node:crypto";
import { bucketKeys, LEASE_TTL_MS } from "../../../lib/bus/bus.js";
import { leaseCodec } from "../../../lib/contracts/codecs.js";
import { logAsWarning } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

/** A call such as `proxy` may never end. It has long since read what it stored, and a change also holds a lease. */
const LONGEST_CALL_MS: number = 10 * 60_000;

/**
 * The work that may have stored a value to which nothing refers yet: API calls, and whatever holds a cluster's lease.
 * Orchestrators that share a NATS announce their calls there.
 */
export class WorkUnderWay {
  private readonly calls = new Set<string>();

  constructor(
    private readonly context: ServiceContext,
    private readonly isShared: boolean,
  ) {}

  /** Gives the function that ends the call. */
  async beginCall(): Promise<() => Promise<void>> {
    const { records } = this.context;
    const id = randomUUID();
    const logFailure = logAsWarning("cannot announce a call to other orchestrators");
    const announce = async (): Promise<void> => {
      if (this.isShared) await records.calls.put(id, { operation: "", epoch: 0 }).catch(logFailure);
    };
    await announce();
    this.calls.add(id);
    const renewal = setInterval(announce, LEASE_TTL_MS / 5).unref();
    const end = async (): Promise<void> => {
      clearInterval(renewal);
      clearTimeout(limit);
      if (this.calls.delete(id) && this.isShared) await records.calls.delete(id).catch(logFailure);
    };
    const limit = setTimeout(end, LONGEST_CALL_MS).unref();
    return end;
  }

  /** For when the API has closed, so that no caller waits for them any more. */
  abandonCalls(): void {
    this.calls.clear();
  }

  /** A name for each, which lasts as long as it does. */
  async list(): Promise<Set<string>> {
    const { bus } = this.context;
    const names = new Set(this.calls);
    for (const key of await bucketKeys(bus, "leases", ">")) {
      const entry = await bus.buckets.leases.get(key);
      if (entry?.operation === "PUT") names.add(`${key} ${leaseCodec.tryDecode(entry.value)?.operation}`);
    }
    return names;
  }
}
