import { LEASE_TTL_MS } from "../../../lib/bus/bus.js";
import type { RecordSet } from "../../../lib/bus/records.js";
import type { Lease } from "../../../lib/contracts/types.js";
import { failed, logAsWarning } from "../../../lib/errors.js";

/** The right to change one cluster, kept for as long as this process renews it. */
export class ClusterLease {
  private readonly loss = new AbortController();
  private readonly timer: NodeJS.Timeout;
  private renewing: Promise<void> = Promise.resolve();
  private revision: number;
  private renewedAt: number = performance.now();

  private constructor(
    private readonly leases: RecordSet<Lease>,
    readonly cluster: string,
    readonly operation: string,
    /** The revision at which the lease was taken, which is higher than any before it. */
    readonly epoch: number,
  ) {
    this.revision = epoch;
    this.timer = setInterval(() => this.keep(), LEASE_TTL_MS / 5).unref();
  }

  /** Returns undefined if somebody else holds the lease. */
  static async take(leases: RecordSet<Lease>, cluster: string, operation: string): Promise<ClusterLease | undefined> {
    const epoch = await leases.create(cluster, { operation, epoch: 0 });
    if (epoch === undefined) return undefined;
    const lease = new ClusterLease(leases, cluster, operation, epoch);
    await lease.renew().catch(async (error: unknown) => {
      await lease.release();
      throw error;
    });
    return lease;
  }

  get lost(): AbortSignal {
    return this.loss.signal;
  }

  /** Throws unless the lease is held now, and will be for a while. */
  async confirm(): Promise<void> {
    await this.renew();
    this.lost.throwIfAborted();
  }

  async release(): Promise<void> {
    clearInterval(this.timer);
    this.loss.abort(failed({ code: "LEASE_LOST", message: `this orchestrator no longer holds ${this.cluster}` }));
    await this.renewing;
    // If NATS is unreachable, the lease expires by itself.
    await this.leases.delete(this.cluster, this.revision).catch(this.warn("cannot release the cluster's lease"));
  }

  private keep(): void {
    // After this long the lease has expired, even if NATS is not there to say so.
    if (performance.now() - this.renewedAt > LEASE_TTL_MS) this.lose("the lease was not renewed in time");
    else this.renew().catch(this.warn("cannot renew the cluster's lease"));
  }

  private lose(reason: string): void {
    if (!this.lost.aborted) this.warn("lost the cluster's lease")(new Error(reason));
    void this.release();
  }

  private warn(what: string): (error: unknown) => undefined {
    return logAsWarning(what, { cluster: this.cluster, operation: this.operation });
  }

  private renew(): Promise<void> {
    const renewal = this.renewing.then(async () => {
      if (this.lost.aborted) return;
      const { cluster, operation, epoch } = this;
      const extend = (from: number): Promise<number | undefined> =>
        this.leases.replace(cluster, from, { operation, epoch });
      let revision = await extend(this.revision);
      if (revision === undefined) {
        // An earlier renewal may have been stored though its answer never came.
        const found = await this.leases.revisionOf(cluster);
        if (found.record?.epoch === epoch) revision = await extend(found.revision);
      }
      if (revision === undefined) this.lose("the lease has expired, or another orchestrator has it");
      else [this.revision, this.renewedAt] = [revision, performance.now()];
    });
    // The caller gets the failure; the next renewal only waits for this one to end.
    this.renewing = renewal.catch(() => undefined);
    return renewal;
  }
}
