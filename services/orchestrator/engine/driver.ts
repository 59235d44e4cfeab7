import { operationCodec } from "../../../lib/contracts/codecs.js";
import type { JournalEntry, Operation, OperationEvent, Plan } from "../../../lib/contracts/types.js";
import { hasProblem, logAsWarning, problem, toFailure, transient } from "../../../lib/errors.js";
import { measure } from "../../../lib/metrics.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { installationOf } from "../cluster/read-target.js";
import { briefOperation, type Catalogue, describeOperation } from "./catalogue.js";
import { ClusterLease } from "./cluster-lease.js";
import { ClusterLock, SUPERSEDED } from "./cluster-lock.js";
import { recordEnd, recordStart, withRecordedLogins } from "./cluster-record.js";
import { Journal } from "./journal/journal.js";
import { Dispatcher } from "./runner/dispatcher.js";
import { Saga } from "./runner/saga.js";
import { noteSignsOfLife } from "./stale-operations.js";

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
      const driven = runOperation(this.context, journal, lease, lock, this.leaving.signal)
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
    try {
      journal.plan = await withRecordedLogins(this.context, journal);
      return await this.launch(lease, journal.plan, async () => {
        await markUnfinished(this.context, journal.id, lease.cluster);
        await journal.append({ type: "EVENT_TYPE_RESUMED", caller }, more);
        if (more?.overridesCancel) await this.context.records.cancellations.delete(journal.id);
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

/** Lists the operation among those that another orchestrator takes over if this one dies. */
export async function markUnfinished({ records }: ServiceContext, id: string, cluster: string): Promise<void> {
  const operation = operationCodec.create({ id, cluster });
  await records.unfinished.put(id, { operation, drivenAt: new Date().toISOString() });
}

export async function releasingOnError<T>(lease: ClusterLease, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    await lease.release();
    throw error;
  }
}

const CANCEL_EVERY_MS = 250;

/** Runs an operation to its end. If this throws, as it does after `halted`, the operation is left for a later holder. */
async function runOperation(
  context: ServiceContext,
  journal: Journal,
  lease: ClusterLease,
  lock: ClusterLock,
  halted: AbortSignal,
): Promise<void> {
  const { records, settings } = context;
  const cancellation = new AbortController();
  const cancelled = cancellation.signal;
  const lookForCancel = async (): Promise<void> => {
    const found = await records.cancellations.get(journal.id);
    if (found) cancellation.abort(found.caller);
  };
  const warn = logAsWarning("cannot look for a cancel", { operation: journal.id });
  // A watch would be quicker, but can miss a write while NATS changes its leader.
  const timer = setInterval(() => lookForCancel().catch(warn), CANCEL_EVERY_MS).unref();
  const stopNoting = noteSignsOfLife(context, journal.id);
  try {
    await lookForCancel();
    await recordStart(context, journal, lease);
    const { epoch } = lease;
    const until = AbortSignal.any([lease.lost, lock.lost]);
    const terms = { pool: journal.plan.pool, operation: journal.id, epoch, until, cancelled };
    const dispatcher = await Dispatcher.open(context, { ...terms, isLocked: () => lock.isHeld() });
    const fence = { installation: await installationOf(context), epoch };
    const parts = { journal, dispatcher, settings, fence, cancelled, halted: AbortSignal.any([halted, until]) };
    const state = await new Saga(parts).run();
    await Promise.all([lock.release(), stopNoting()]);
    await endOperation(context, journal, lease, { state, caller: cancelled.reason ?? "" });
  } finally {
    clearInterval(timer);
    await stopNoting();
  }
}

/** Updates the indexes of operations from the journal. */
export async function indexOperation({ records }: ServiceContext, journal: Journal): Promise<void> {
  await records.operations.put(journal.id, { operation: briefOperation(journal), drivenAt: "" });
  if (!journal.progress.ending) return;
  await Promise.all([records.cancellations.delete(journal.id), records.unfinished.erase(journal.id)]);
}

async function endOperation(
  context: ServiceContext,
  journal: Journal,
  lease: ClusterLease,
  ending: Partial<OperationEvent>,
): Promise<void> {
  // The record is written first, so that whoever sees the end finds it up to date.
  await recordEnd(context, journal, lease);
  await journal.append({ ...ending, type: "EVENT_TYPE_ENDED" });
  measure({
    of: "operation",
    workflow: journal.header.workflow,
    state: String(ending.state).replace("OPERATION_STATE_", "").toLowerCase(),
  });
  await lease.confirm();
  await indexOperation(context, journal);
}
