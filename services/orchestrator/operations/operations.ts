import { isPresent, missingService } from "../../../lib/bus/presence.js";
import type { WorkerService } from "../../../lib/bus/subjects.js";
import { operationCodec, planCodec } from "../../../lib/contracts/codecs.js";
import type { Operation, PlanSummary } from "../../../lib/contracts/types.js";
import {
  badInput,
  messageOf,
  notFound,
  problem,
  refused,
  toFailure,
  transient,
} from "../../../lib/errors/slipway-error.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { waitFor } from "../../../lib/steps/wait-for.js";
import type { Intent } from "../intent/intent.js";
import { readIntent } from "../intent/read-intent.js";
import { makePlan, planDigest, summarisePlan } from "../plan/make-plan.js";
import { auditCall } from "./audit.js";
import type { ChangeRequest } from "./change-request.js";
import { ClusterLease } from "./cluster-lease.js";
import { describeOperation } from "./describe-operation.js";
import { drive, end, index } from "./drive.js";
import { Journal } from "./journal.js";

const SERVICES: WorkerService[] = ["host-agent", "registry", "kube"];
// An operation's end is visible a moment before its lease is released.
const LEASE_PATIENCE_MS = 2_000;
const PLANNING_PATIENCE_MS: number = 10 * 60_000;

function checkExpected({ expectedPlan }: ChangeRequest, digest: string): void {
  if (!expectedPlan || expectedPlan === digest) return;
  const message = "the cluster has changed since the plan was shown, so nothing was done";
  throw refused({ code: "PLAN_CHANGED", message, next: "look at the new plan, and confirm that one" });
}

/** Starts, resumes and cancels operations, one at a time for each cluster. */
export class Operations {
  private readonly driving = new Set<Promise<void>>();

  constructor(private readonly context: ServiceContext) {}

  async plan(request: ChangeRequest): Promise<PlanSummary> {
    const intent = await readIntent(this.context, request.message);
    const resumable = (await this.unfinishedOf(intent.spec.name)).find((each) => this.isSame(request, each));
    if (resumable) return summarisePlan(resumable.plan, resumable.header.planDigest);
    const plan = await makePlan(this.context, intent);
    return summarisePlan(plan, planDigest(plan));
  }

  async start(request: ChangeRequest, workflow: string, caller: string): Promise<Operation> {
    let { cluster } = request;
    try {
      const earlier = await this.repeated(request);
      if (earlier) return earlier;
      const intent = await readIntent(this.context, request.message);
      cluster = intent.spec.name;
      const [resumable] = (await this.unfinishedOf(cluster)).filter((each) => this.isSame(request, each));
      if (!resumable) return await this.begin(request, intent, caller);
      checkExpected(request, resumable.header.planDigest);
      return await this.resume(resumable.id, caller);
    } catch (error) {
      const { problems } = toFailure(error);
      await auditCall(this.context.bus, "refused", { cluster, workflow, caller, problems, outcome: "refused" });
      throw error;
    }
  }

  async get(id: string): Promise<Operation> {
    return this.describe(await this.load(id));
  }

  async resume(id: string, caller: string): Promise<Operation> {
    const { records } = this.context;
    const { cluster, state, interrupted } = await this.get(id);
    if (state === "OPERATION_STATE_SUCCEEDED" || (state === "OPERATION_STATE_RUNNING" && !interrupted)) {
      return this.get(id);
    }
    return this.holding(await this.takeLease(cluster, id), async () => {
      const journal = await this.load(id);
      const last = (await records.clusters.get(cluster))?.lastOperation;
      const latest = last ?? (await this.list(cluster))[0]?.id;
      if (journal.progress.ending && latest !== id) {
        const message = `the operation ${latest} has run since, so this one's plan is out of date`;
        throw refused({ code: "OPERATION_SUPERSEDED", message, next: "run the command again for a new plan" });
      }
      await records.cancellations.delete(id);
      await records.unfinished.put(id, { operation: operationCodec.create({ id, cluster }) });
      await journal.append({ type: "EVENT_TYPE_RESUMED", caller });
      return journal;
    });
  }

  async cancel(id: string, caller: string): Promise<Operation> {
    const { cluster, state } = await this.get(id);
    if (state !== "OPERATION_STATE_RUNNING") return this.get(id);
    await this.context.records.cancellations.put(id, { caller });
    await this.takeOver(id, cluster);
    return this.get(id);
  }

  async list(cluster: string): Promise<Operation[]> {
    const indexed = (await this.context.records.operations.list()).flatMap(({ operation }) => operation ?? []);
    const refresh = async (operation: Operation): Promise<Operation> =>
      operation.endedAt ? operation : { ...(await this.get(operation.id)), hosts: [], problems: [], plan: undefined };
    const found = await Promise.all(indexed.filter((each) => !cluster || each.cluster === cluster).map(refresh));
    return found.sort((a, b) => b.startedAt.localeCompare(a.startedAt));
  }

  /** Carries on with the operations whose orchestrator has gone. */
  async takeOverInterrupted(): Promise<void> {
    for (const { operation } of await this.context.records.unfinished.list()) {
      if (operation) await this.takeOver(operation.id, operation.cluster);
    }
  }

  /** Runs `work` while no operation can, after ending those that were interrupted. */
  async exclusively(cluster: string, caller: string, work: () => Promise<void>): Promise<void> {
    const lease = await this.takeLease(cluster, "");
    try {
      await this.supersede(cluster, "a later request", caller);
      await work();
    } finally {
      await lease.release();
    }
  }

  async drain(): Promise<void> {
    while (this.driving.size > 0) await Promise.all(this.driving);
  }

  private async begin(request: ChangeRequest, intent: Intent, caller: string): Promise<Operation> {
    const { bus, records, vault, keyring } = this.context;
    const { name: cluster, agentPool: pool } = intent.spec;
    const id = request.operationId;
    // A repeated call may arrive while the first is still looking at the hosts.
    const isPlanning = async (): Promise<boolean> =>
      (await records.leases.get(cluster))?.operation === id && !(await Journal.load(this.context, id));
    await waitFor(async () => !(await isPlanning()), { timeoutMs: PLANNING_PATIENCE_MS });
    const earlier = await this.repeated(request);
    if (earlier) return earlier;

    return this.holding(await this.takeLease(cluster, id), async () => {
      // Read again, since the record may have changed before the lease was ours.
      const plan = await makePlan(this.context, await readIntent(this.context, request.message));
      const digest = planDigest(plan);
      checkExpected(request, digest);
      for (const service of SERVICES) {
        if (!(await isPresent(bus, service, pool))) throw transient(missingService(service, pool));
      }
      await this.supersede(cluster, `the operation ${id}`, caller);
      const header = {
        cluster,
        pool,
        workflow: intent.workflow,
        requestDigest: request.digest(keyring, pool),
        planRef: await vault.put(pool, planCodec, plan),
        planDigest: digest,
        keepFailedHosts: request.keepFailedHosts,
      };
      await records.unfinished.put(id, { operation: operationCodec.create({ id, cluster }) });
      return Journal.begin(bus, id, header, plan, caller);
    });
  }

  /** Drives the operation that `prepare` gives in the background, and releases the lease after it. */
  private async holding(lease: ClusterLease, prepare: () => Promise<Journal>): Promise<Operation> {
    try {
      const journal = await prepare();
      await index(this.context, journal);
      const driven = drive(this.context, journal, lease)
        .catch((error: unknown) =>
          this.context.log.error({ operation: journal.id }, `interrupted: ${messageOf(error)}`),
        )
        .then(() => lease.release())
        .finally(() => this.driving.delete(driven));
      this.driving.add(driven);
      if (journal.plan.stages.length === 0) await driven;
      return describeOperation(journal, true);
    } catch (error) {
      await lease.release();
      throw error;
    }
  }

  private async takeOver(id: string, cluster: string): Promise<void> {
    const lease = await ClusterLease.take(this.context.records.leases, cluster, id);
    if (!lease) return;
    const journal = await this.loadUnfinished(id).catch(async (error: unknown) => {
      await lease.release();
      throw error;
    });
    if (!journal) return lease.release();
    await this.holding(lease, async () => {
      await journal.append({ type: "EVENT_TYPE_RESUMED", caller: this.context.instance });
      return journal;
    });
  }

  private async supersede(cluster: string, successor: string, caller: string): Promise<void> {
    for (const { operation } of await this.context.records.unfinished.list()) {
      const journal = operation?.cluster === cluster && (await this.loadUnfinished(operation.id));
      if (!journal) continue;
      const problems = [
        problem({ code: "SUPERSEDED", message: `it was interrupted, and ${successor} took its place` }),
      ];
      await end(this.context, journal, { state: "OPERATION_STATE_CANCELLED", problems, caller });
    }
  }

  /** Under the cluster's lease. It tidies up after an orchestrator that died at an operation's very start or end. */
  private async loadUnfinished(id: string): Promise<Journal | undefined> {
    const journal = await Journal.load(this.context, id);
    if (journal && !journal.progress.ending) return journal;
    await journal?.flush();
    await (journal ? index(this.context, journal) : this.context.records.unfinished.delete(id));
    return undefined;
  }

  /** The interrupted ones: those that have not ended, while nobody holds the cluster. */
  private async unfinishedOf(cluster: string): Promise<Journal[]> {
    const { records } = this.context;
    if (await records.leases.get(cluster)) return [];
    const listed = (await records.unfinished.list()).flatMap(({ operation }) => operation ?? []);
    const ids = listed.filter((operation) => operation.cluster === cluster).map(({ id }) => id);
    const journals = await Promise.all(ids.map((id) => Journal.load(this.context, id)));
    return journals.flatMap((journal) => (journal && !journal.progress.ending ? [journal] : []));
  }

  private async repeated(request: ChangeRequest): Promise<Operation | undefined> {
    const journal = await Journal.load(this.context, request.operationId);
    if (!journal || this.isSame(request, journal)) return journal && this.describe(journal);
    const message = `this request_id was used for a different request, which started the operation ${journal.id}`;
    throw badInput({ code: "REQUEST_ID_REUSED", message, next: "give each request an id of its own" });
  }

  private isSame(request: ChangeRequest, { header }: Journal): boolean {
    return request.digest(this.context.keyring, header.pool) === header.requestDigest;
  }

  private async takeLease(cluster: string, id: string): Promise<ClusterLease> {
    const { leases } = this.context.records;
    const lease = await waitFor(() => ClusterLease.take(leases, cluster, id), { timeoutMs: LEASE_PATIENCE_MS });
    if (lease) return lease;
    const holder = (await leases.get(cluster))?.operation;
    throw refused({
      code: "CLUSTER_BUSY",
      message: `the cluster ${cluster} is busy${holder ? ` with the operation ${holder}` : ""}`,
      next: holder ? `follow it with \`slipway op watch ${holder}\`, or cancel it` : "try again",
    });
  }

  private async describe(journal: Journal): Promise<Operation> {
    if (journal.progress.ending) return describeOperation(journal, false);
    if ((await this.context.records.leases.get(journal.header.cluster))?.operation === journal.id) {
      return describeOperation(journal, true);
    }
    // It may have ended between the two reads.
    return describeOperation(await this.load(journal.id), false);
  }

  private async load(id: string): Promise<Journal> {
    const journal = await Journal.load(this.context, id);
    if (journal) return journal;
    throw notFound({
      code: "OPERATION_NOT_FOUND",
      message: `there is no operation ${id}`,
      next: "see `slipway op list`",
    });
  }
}
