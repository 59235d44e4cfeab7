import type { V1Lease } from "@kubernetes/client-node";
import pLimit, { type LimitFunction } from "p-limit";
import { storageRecordCodec } from "../../../lib/contracts/codecs.js";
import type { StorageRecord } from "../../../lib/contracts/types.js";
import { logAsWarning, refused, type SlipwayError } from "../../../lib/errors.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { waitFor } from "../../../lib/waiting.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { nameOf } from "../cluster/pods.js";
import type { Workload } from "./database/workload.js";

const RECORD = "slipway.io/storage";
const RENEW_EVERY_MS = 3_000;
const LIFETIME_SECONDS = 15;

const placeFor = ({ namespace, name }: Workload): { namespace: string; name: string } => ({
  namespace,
  name: `slipway-storage-${name}`,
});

const readLease = (workload: Workload): Promise<V1Lease | undefined> =>
  unlessStatus(NOT_FOUND, workload.api.coordination.readNamespacedLease(placeFor(workload)));

function recordIn(lease: V1Lease | undefined): StorageRecord | undefined {
  const stored = lease?.metadata?.annotations?.[RECORD];
  return stored ? readable(`the Lease ${nameOf(lease)}`, storageRecordCodec.create(JSON.parse(stored))) : undefined;
}

const busy = ({ title }: Workload, lease: V1Lease | undefined): SlipwayError =>
  refused({
    code: "STORAGE_BUSY",
    message: `another Slipway (${lease?.spec?.holderIdentity ?? "which has finished"}) is scaling ${title}`,
    next: "wait for it to end, or cancel it there",
  });

/** Refuses if another holder renews the Lease. Otherwise waits out its duration, so no clock needs to be right. */
async function readFreeLease(workload: Workload, holder: string): Promise<V1Lease | undefined> {
  const first = await readLease(workload);
  if (!first || first.spec?.holderIdentity === holder) return first;
  let latest: V1Lease | undefined = first;
  const hasChanged = async (): Promise<boolean> => {
    latest = await readLease(workload);
    return latest?.metadata?.resourceVersion !== first.metadata?.resourceVersion;
  };
  if ((await waitFor(hasChanged, { timeoutMs: LIFETIME_SECONDS * 1000 })) && latest) throw busy(workload, latest);
  return latest;
}

export async function readRecord(workload: Workload, holder: string): Promise<StorageRecord | undefined> {
  return recordIn(await readFreeLease(workload, holder));
}

/** A Lease that locks a workload and records the progress of its scaling. Any installation can continue from it. */
export class Ledger {
  private readonly inTurn: LimitFunction = pLimit(1);
  private readonly timer: NodeJS.Timeout;

  private constructor(
    private readonly workload: Workload,
    readonly holder: string,
    public record: StorageRecord,
  ) {
    const warn = logAsWarning("cannot renew the lock on a workload", { workload: workload.title });
    const renew = (): unknown => this.inTurn.activeCount > 0 || this.save({}).catch(warn);
    this.timer = setInterval(renew, RENEW_EVERY_MS).unref();
  }

  /** `fresh` becomes the record if the Lease has none. */
  static async take(workload: Workload, holder: string, fresh: Partial<StorageRecord>): Promise<Ledger> {
    const { api, namespace, set } = workload;
    let lease = await readFreeLease(workload, holder);
    const record = recordIn(lease) ?? storageRecordCodec.create({ ...fresh, version: FORMAT_VERSION });
    const owner = { apiVersion: "apps/v1", kind: "StatefulSet", name: workload.name, uid: set.metadata?.uid ?? "" };
    const metadata = { ...placeFor(workload), ownerReferences: [owner] };
    const spec = { holderIdentity: holder, leaseDurationSeconds: LIFETIME_SECONDS };
    lease ??= await api.coordination.createNamespacedLease({ namespace, body: { metadata, spec } });
    await write(workload, lease, holder, record);
    return new Ledger(workload, holder, record);
  }

  /** Throws unless the lock is still ours. */
  save(change: Partial<StorageRecord>): Promise<void> {
    return this.inTurn(async () => {
      const lease = await this.ownLease();
      // The change is merged into the stored record, so that a superseded delivery's renewal cannot undo its
      // successor's progress.
      const record = { ...(recordIn(lease) ?? this.record), ...change };
      await write(this.workload, lease, this.holder, record);
      this.record = record;
    });
  }

  async erase(): Promise<void> {
    await this.close();
    const preconditions = { resourceVersion: (await this.ownLease()).metadata?.resourceVersion };
    await this.workload.api.coordination.deleteNamespacedLease({ ...placeFor(this.workload), body: { preconditions } });
  }

  /** The Lease is left to expire, so that nobody else takes it between two steps. */
  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.inTurn(() => undefined);
  }

  private async ownLease(): Promise<V1Lease> {
    const lease = await readLease(this.workload);
    if (lease?.spec?.holderIdentity !== this.holder) throw busy(this.workload, lease);
    return lease;
  }
}

async function write(workload: Workload, lease: V1Lease, holderIdentity: string, record: StorageRecord): Promise<void> {
  const { coordination, mergePatch } = workload.api;
  const annotations = { [RECORD]: JSON.stringify(record) };
  // The API insists on microseconds.
  const spec = { holderIdentity, renewTime: new Date().toISOString().replace("Z", "000Z") };
  const body = { metadata: { resourceVersion: lease.metadata?.resourceVersion, annotations }, spec };
  await coordination.patchNamespacedLease({ ...placeFor(workload), body }, mergePatch);
}
