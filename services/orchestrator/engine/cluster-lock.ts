import { LOCK_LIFETIME_SECONDS, lockedByAnother } from "../../../lib/cluster/cluster-lock.js";
import type { LockRecord, LockRequest, Plan } from "../../../lib/contracts/types.js";
import { logAsWarning, refused, type SlipwayError } from "../../../lib/errors.js";
import { lockMaster, observeHost } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { waitFor } from "../../../lib/waiting.js";
import { factsOf, type Observed } from "../cluster/observed.js";
import { asHost } from "../cluster/observer.js";
import { installationRecord, lockHolderOf } from "../cluster/read-target.js";
import type { Task } from "../planning/workflow.js";
import type { ClusterLease } from "./cluster-lease.js";
import { observeFor } from "./make-plan.js";

export const SUPERSEDED = "OPERATION_SUPERSEDED";

export const superseded = (message: string): SlipwayError =>
  refused({ code: SUPERSEDED, message, next: "run the command again for a new plan" });

const RENEW_EVERY_MS = 5_000;
const TRUSTED_MS: number = (LOCK_LIFETIME_SECONDS * 1000) / 2;

/** The lease keeps out this installation's other orchestrators; this lock on the masters keeps out other installations. */
export class ClusterLock {
  private readonly loss = new AbortController();
  private readonly renewals = new Map<string, Promise<void>>();
  private timer: NodeJS.Timeout | undefined;
  private renewedAt = 0;
  private releasing: Promise<unknown> | undefined;

  private constructor(
    private readonly context: ServiceContext,
    private readonly plan: Plan,
    private readonly lock: LockRecord,
  ) {}

  /** Throws if another installation holds a master, or has changed the cluster since the plan was made. */
  static async take(context: ServiceContext, plan: Plan, { epoch, operation }: ClusterLease): Promise<ClusterLock> {
    const { id, earlier } = await installationRecord(context);
    const holder = `${id}/${plan.cluster}`;
    const knownChanges = [
      ...plan.knownChanges,
      ...[id, ...earlier].map((each) => `${each}/${plan.cluster}/${operation}`),
    ];
    const record = { holder, epoch, operation, orchestrator: context.instance, expiry: 0 };
    const lock = new ClusterLock(context, { ...plan, knownChanges }, record);
    // Everyone locks the masters in the same order, so that one of two simultaneous operations succeeds.
    for (const address of plan.lockHosts.toSorted()) {
      await lock.renewOn(address);
      if (!lock.lost.aborted) continue;
      await lock.release();
      throw lock.lost.reason;
    }
    lock.timer = setInterval(() => void lock.renew(), RENEW_EVERY_MS).unref();
    return lock;
  }

  get lost(): AbortSignal {
    return this.loss.signal;
  }

  /** After a pause or an outage, the masters are asked again. */
  async isHeld(): Promise<boolean> {
    const isFresh = (): boolean => this.plan.lockHosts.length === 0 || Date.now() - this.renewedAt <= TRUSTED_MS;
    const answers = isFresh() || this.releasing ? [] : this.plan.lockHosts.map((address) => this.renewOn(address));
    // A dead master takes long to time out, and one master that answers is enough.
    const confirmed = answers.map((answer) => answer.then(async () => isFresh() || Promise.all(answers)));
    if (confirmed.length > 0) await Promise.race(confirmed);
    return isFresh();
  }

  /** The lock on an unreachable master expires by itself. */
  async release(): Promise<void> {
    clearInterval(this.timer);
    const releaseOn = async (address: string): Promise<unknown> => {
      await this.renewals.get(address);
      return callService(this.context, this.plan.pool, lockMaster, { ...this.requestFor(address), release: true });
    };
    this.releasing ??= Promise.all(
      this.plan.lockHosts.map((host) => releaseOn(host).catch(logAsWarning("cannot unlock", { host }))),
    );
    await this.releasing;
  }

  private async renew(): Promise<void> {
    if (!this.releasing) await Promise.all(this.plan.lockHosts.map((address) => this.renewOn(address)));
  }

  private renewOn(address: string): Promise<void> {
    const renewal =
      this.renewals.get(address) ??
      this.ask(address)
        // No master is special, so one that is down stops nothing.
        .catch(logAsWarning("cannot lock", { host: address }))
        .finally(() => this.renewals.delete(address));
    this.renewals.set(address, renewal);
    return renewal;
  }

  private async ask(address: string): Promise<void> {
    const askedAt = Date.now();
    const request = this.requestFor(address);
    const { lock, lastChange } = await callService(this.context, this.plan.pool, lockMaster, request);
    if (lock && (lock.holder !== this.lock.holder || lock.epoch > this.lock.epoch)) {
      this.loss.abort(lockedByAnother(this.plan.cluster, address, lock));
    } else if (lastChange && !request.knownChanges.includes(lastChange)) {
      const message = `the operation ${lastChange.split("/").at(-1)} has run since, so this one's plan is out of date`;
      this.loss.abort(superseded(message));
    } else {
      this.renewedAt = Math.max(this.renewedAt, askedAt);
    }
  }

  private requestFor(address: string): LockRequest {
    const { lock, plan } = this;
    return { host: plan.hosts[address], lock, knownChanges: plan.knownChanges, release: false };
  }
}

/**
 * Observes a cluster that no other installation is changing. If another's lock is being renewed, the request is
 * refused. A lock that is not renewed has lost its holder, so this waits until it expires.
 */
export async function observeUnlocked(context: ServiceContext, task: Task): Promise<Observed> {
  const { name, agentPool } = task.terms.spec;
  const holder = await lockHolderOf(context, name);
  for (;;) {
    const observed = await observeFor(context, task);
    const locked = [...observed.hosts.values()].find((host) => (factsOf(host)?.lock?.holder ?? holder) !== holder);
    const lock = locked && factsOf(locked)?.lock;
    if (!lock) return observed;
    const host = asHost(locked);
    let latest: LockRecord | undefined = lock;
    const hasChanged = async (): Promise<boolean> => {
      latest = (await callService(context, agentPool, observeHost, host)).facts?.lock;
      return latest?.expiry !== lock.expiry;
    };
    await waitFor(hasChanged, { timeoutMs: (LOCK_LIFETIME_SECONDS + 5) * 1000 });
    if (latest) throw lockedByAnother(name, host.address, latest);
  }
}
