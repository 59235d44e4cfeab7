import { operationCodec } from "../../../lib/contracts/codecs.js";
import type { JournalEntry, Operation, Plan } from "../../../lib/contracts/types.js";
import { hasProblem, logAsWarning, problem, toFailure, transient } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { type Catalogue, describeOperation } from "./catalogue.js";
import { ClusterLease } from "./cluster-lease.js";
import { ClusterLock, SUPERSEDED } from "./cluster-lock.js";
import { withRecordedLogins } from "./cluster-record.js";
import { Journal } from "./journal/journal.js";
import { endOperation, indexOperation, runOperation } from "./run-operation.js";

/** Runs this orchestrator's operations in the background, and takes over those that no orchestrator is running. */
export class Driver {
  /** The ids of operations that were interrupted in this very process, for example by a pause longer than the lease. */
  readonly dropped = new Set<string>();
  private readonly driving = new Set<Promise<void>>();
  private readonly leaving = new AbortController();

  constructor(
    private readonly context: ServiceContext,
    private readonly catalogue: Catalogue,
  ) {}

  /** Locks the masters, and runs the journal that `open` returns. The end of that run releases the lease. */
  async launch(lease: ClusterLease, plan: Plan, open: () => Promise<Journal>): Promise<Operation> {
    this.leaving.signal.throwIfAborted();
    const lock = await ClusterLock.take(this.context, plan, lease);
    try {
      const journal = await open();
      const { id } = journal;
      await indexOperation(this.context, journal);
      this.dropped.delete(id);
      const driven = runOperation(this.context, { journal, lease, lock }, this.leaving.signal)
        .catch(async (error: unknown) => {
          logAsWarning("interrupted", { operation: id })(error);
          this.dropped.add(id);
          await lock.release();
        })
        .then(() => lease.release())
        .finally(() => this.driving.delete(driven));
      this.driving.add(driven);
      if (plan.stages.length === 0) await driven;
      return describeOperation(journal, true);
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  /** Resumes an operation, or ends an interrupted one if another installation has changed the cluster since. */
  async resume(
    lease: ClusterLease,
    journal: Journal,
    caller: string,
    more?: Partial<JournalEntry>,
  ): Promise<Operation> {
    const { records } = this.context;
    try {
      journal.plan = await withRecordedLogins(this.context, journal);
      return await this.launch(lease, journal.plan, async () => {
        await records.unfinished.put(journal.id, {
          operation: unfinishedEntry(journal.id, lease.cluster),
          drivenAt: new Date().toISOString(),
        });
        await journal.append({ type: "EVENT_TYPE_RESUMED", caller }, more);
        if (more?.overridesCancel) await records.cancellations.delete(journal.id);
        return journal;
      });
    } catch (error) {
      if (hasProblem(error, SUPERSEDED) && !journal.progress.ending) {
        const { problems } = toFailure(error);
        await endOperation(this.context, journal, lease, { state: "OPERATION_STATE_CANCELLED", problems, caller });
      }
      throw error;
    }
  }

  /** Does nothing if somebody holds the cluster's lease. */
  async takeOver({ id, cluster }: Pick<Operation, "id" | "cluster">): Promise<void> {
    const lease = await ClusterLease.take(this.context.records.leases, cluster, id);
    if (!lease) return;
    await releasingOnError(lease, async () => {
      const journal = await this.loadUnfinished(id);
      await (journal ? this.resume(lease, journal, this.context.instance) : lease.release());
    });
  }

  /** Ends the cluster's interrupted operations. */
  async supersede(lease: ClusterLease, successor: string, caller: string): Promise<void> {
    for (const { id, cluster } of await this.catalogue.unfinished()) {
      const journal = cluster === lease.cluster && (await this.loadUnfinished(id));
      if (!journal) continue;
      journal.plan = await withRecordedLogins(this.context, journal);
      const problems = [
        problem({ code: SUPERSEDED, message: `the operation was interrupted, and ${successor} took its place` }),
      ];
      await endOperation(this.context, journal, lease, { state: "OPERATION_STATE_CANCELLED", problems, caller });
    }
  }

  /** Starts no more steps, so that other orchestrators get the operations once those under way have ended. */
  handOver(): void {
    const message = "this orchestrator is stopping";
    this.leaving.abort(transient({ code: "ORCHESTRATOR_STOPPING", message, next: "ask another, or try again" }));
  }

  async drain(): Promise<void> {
    while (this.driving.size > 0) await Promise.all(this.driving);
  }

  /** Tidies up after an orchestrator that died at an operation's very start or end. The caller must hold the lease. */
  private async loadUnfinished(id: string): Promise<Journal | undefined> {
    const journal = await Journal.load(this.context, id);
    if (journal && !journal.progress.ending) return journal;
    await journal?.flush();
    await (journal ? indexOperation(this.context, journal) : this.context.records.unfinished.erase(id));
    return undefined;
  }
}

export const unfinishedEntry = (id: string, cluster: string): Operation => operationCodec.create({ id, cluster });

export async function releasingOnError<T>(lease: ClusterLease, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    await lease.release();
    throw error;
  }
}
