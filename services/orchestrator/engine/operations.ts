import { publishAudit } from "../../../lib/bus/audit.js";
import { isPresent, missingService } from "../../../lib/bus/presence.js";
import { notPermitted } from "../../../lib/config/access-scope.js";
import { checkDeadlines, type Deadlines } from "../../../lib/config/deadlines.js";
import { planCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import type { WorkerService } from "../../../lib/contracts/phases.js";
import type { Operation, OperationRecord, PlanSummary } from "../../../lib/contracts/types.js";
import { badInput, hasProblem, logAsWarning, refused, transient } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { waitFor } from "../../../lib/waiting.js";
import { impactOf } from "../planning/impact.js";
import { requireApproval } from "../planning/removal-rule.js";
import type { Task } from "../planning/workflow.js";
import { workflowAskedBy } from "../workflows/index.js";
import { auditRefusal } from "./caller.js";
import { Catalogue } from "./catalogue.js";
import type { ChangeRequest } from "./change-request.js";
import { ClusterLease } from "./cluster-lease.js";
import { observeUnlocked, SUPERSEDED, superseded } from "./cluster-lock.js";
import { Driver, markUnfinished, releasingOnError } from "./driver.js";
import { requireTrustToResume } from "./image-trust.js";
import { Journal } from "./journal/journal.js";
import { observeFor, planDigest, proposePlan, readTask, summarisePlan } from "./make-plan.js";
import { requireNotForgotten, requireNotPruned } from "./prune-operations.js";
import { isStale, StaleOperations } from "./stale-operations.js";

const SERVICES: WorkerService[] = ["host-agent", "registry", "kube"];
// An operation's end is visible a moment before its lease is released.
const LEASE_WAIT_MS = 2_000;
const PLANNING_WAIT_MS: number = 10 * 60_000;

function checkExpected({ expectedPlan }: ChangeRequest, digest: string): void {
  if (!expectedPlan || expectedPlan === digest) return;
  const message = `the plan is no longer the one that was approved (it is ${digest}), so nothing was done`;
  throw refused({ code: "PLAN_CHANGED", message, next: "look at the new plan, and confirm that one" });
}

/** Starts, resumes and cancels operations, one at a time for each cluster. */
export class Operations {
  readonly catalogue: Catalogue;
  readonly driver: Driver;
  private readonly stale: StaleOperations;

  constructor(private readonly context: ServiceContext) {
    this.catalogue = new Catalogue(context);
    this.driver = new Driver(context, this.catalogue);
    this.stale = new StaleOperations(context);
  }

  async plan(request: ChangeRequest): Promise<PlanSummary> {
    const task = await this.read(request);
    const resumable = await this.resumableBy(request, task);
    if (resumable) {
      const { plan, header } = resumable;
      const impact = impactOf(plan, await this.context.vault.get(recipeCodec, plan.recipeRef));
      return { ...summarisePlan(plan, header.planDigest), impact };
    }
    const observed = await observeFor(this.observingContextOf(request), task);
    const { plan, review } = await proposePlan(this.contextOf(request), task, observed);
    return { ...summarisePlan(plan, planDigest(plan)), ...review };
  }

  async start(request: ChangeRequest): Promise<Operation> {
    const { name: workflow } = workflowAskedBy(request.message);
    const { name: caller } = request.caller;
    let [cluster, pool] = [request.cluster, ""];
    try {
      request.check();
      const earlier = await this.repeated(request);
      if (earlier) return earlier;
      const task = await this.read(request);
      ({ name: cluster, agentPool: pool } = task.terms.spec);
      return (await this.resumeSame(request, task, caller)) ?? (await this.begin(request, task, caller));
    } catch (error) {
      await auditRefusal(this.context.bus, { cluster, pool, workflow, caller }, error);
      throw error;
    }
  }

  async resume(id: string, caller: string, deadlines: Deadlines = {}, callerKeys?: string): Promise<Operation> {
    checkDeadlines(deadlines);
    const found = await this.catalogue.get(id);
    const { cluster, state, interrupted } = found;
    if (state === "OPERATION_STATE_SUCCEEDED" || (state === "OPERATION_STATE_RUNNING" && !interrupted)) return found;
    const lease = await this.takeLease(cluster, id);
    return releasingOnError(lease, async () => {
      const journal = await this.catalogue.load(id);
      const last = (await this.context.records.clusters.get(cluster))?.lastOperation;
      const latest = last ?? (await this.catalogue.list(cluster))[0]?.id;
      const { ending } = journal.progress;
      if (ending?.state === "OPERATION_STATE_SUCCEEDED") return lease.release().then(() => this.catalogue.get(id));
      if (ending && latest !== id)
        throw superseded(`the operation ${latest} has run since, so this one's plan is out of date`);
      if (ending && !last) await requireNotForgotten(this.context.bus, cluster, ending.time);
      if (ending && journal.plan.runsOnce)
        throw superseded("the operation has ended, and the extra capacity that its plan counts on may be gone");
      await requireTrustToResume({ ...this.context, callerKeys }, journal.plan);
      const overridesCancel = (await this.context.records.cancellations.get(id)) !== undefined;
      return this.driver.resume(lease, journal, caller, { deadlines, overridesCancel });
    });
  }

  async cancel(id: string, caller: string): Promise<Operation> {
    const operation = await this.catalogue.get(id);
    if (operation.state !== "OPERATION_STATE_RUNNING") return operation;
    await this.context.records.cancellations.put(id, { caller });
    await publishAudit(this.context.bus, "cancel-requested", {
      cluster: operation.cluster,
      pool: operation.pool,
      caller,
      target: id,
    });
    await this.driver.takeOver(operation).catch((error: unknown) => {
      if (!hasProblem(error, SUPERSEDED)) throw error;
    });
    return this.catalogue.get(id);
  }

  /**
   * Resumes the operations whose orchestrator has gone. One that cannot be resumed delays no other. `isAttended` says
   * that the command which started them is still running, so that even old ones need no `op resume`.
   */
  async takeOverInterrupted(wanted: (id: string) => boolean = () => true, { isAttended = false } = {}): Promise<void> {
    const takeOver = async ({ operation, drivenAt }: OperationRecord): Promise<void> => {
      if (!operation || !wanted(operation.id)) return;
      try {
        if (!isAttended && (await this.stale.waitsForResume(operation.id, drivenAt))) return;
        const journal = this.context.settings.trustedKeys && (await Journal.load(this.context, operation.id));
        if (journal && !(await this.context.records.cancellations.get(operation.id)))
          await requireTrustToResume(this.context, journal.plan);
        await this.driver.takeOver(operation);
      } catch (error) {
        logAsWarning("cannot resume", { operation: operation.id })(error);
      }
    };
    await Promise.all((await this.context.records.unfinished.list()).map(takeOver));
  }

  /** Runs `work` while no operation can. */
  async whileIdle<T>(cluster: string, work: (lease: ClusterLease) => Promise<T>): Promise<T> {
    const lease = await this.takeLease(cluster, "");
    return work(lease).finally(() => lease.release());
  }

  /** Like `whileIdle`, but first ends the cluster's interrupted operations. */
  async exclusively(cluster: string, caller: string, work: () => Promise<unknown>): Promise<void> {
    await this.whileIdle(cluster, (lease) => this.driver.supersede(lease, "a later request", caller).then(work));
  }

  private contextOf({ caller: { accessScope, memoryQuota, callerKeys } }: ChangeRequest): ServiceContext {
    return { ...this.context, accessScope, memoryQuota, callerKeys };
  }

  /** A look at the cluster may read app images, so the caller's limits and keys hold for it. Its memory is not charged. */
  private observingContextOf(request: ChangeRequest): ServiceContext {
    return { ...this.contextOf(request), memoryQuota: undefined };
  }

  private read(request: ChangeRequest): Promise<Task> {
    return readTask(this.contextOf(request), request.message);
  }

  private async resumableBy(request: ChangeRequest, { terms: { spec } }: Task): Promise<Journal | undefined> {
    const same = (await this.catalogue.interrupted(spec.name)).find(
      (each) => each.header.pool === spec.agentPool && this.isSame(request, each),
    );
    // What an old plan found safe to destroy may no longer be safe, so the request gets a new plan.
    const drivenAt = same && (await this.context.records.unfinished.get(same.id))?.drivenAt;
    return same && !isStale(same, drivenAt ?? "") ? same : undefined;
  }

  /** Resumes the interrupted operation of the same request. Returns undefined if the request needs a new plan. */
  private async resumeSame(request: ChangeRequest, task: Task, caller: string): Promise<Operation | undefined> {
    const resumable = await this.resumableBy(request, task);
    if (!resumable) return undefined;
    checkExpected(request, resumable.header.planDigest);
    return this.resume(resumable.id, caller, request.deadlines, request.caller.callerKeys).catch((error: unknown) => {
      if (hasProblem(error, SUPERSEDED)) return undefined;
      throw error;
    });
  }

  private async begin(request: ChangeRequest, { terms: { spec } }: Task, caller: string): Promise<Operation> {
    const { context, driver } = this;
    const { bus, records, vault, keyring } = context;
    const { name: cluster, agentPool: pool } = spec;
    const { operationId: id, keepFailedHosts, deadlines } = request;
    // A repeated call may arrive while the first is still looking at the hosts.
    const isPlanning = async (): Promise<boolean> =>
      (await records.leases.get(cluster))?.operation === id && !(await Journal.load(context, id));
    await waitFor(async () => !(await isPlanning()), { timeoutMs: PLANNING_WAIT_MS });
    const earlier = await this.repeated(request);
    if (earlier) return earlier;

    const lease = await this.takeLease(cluster, id);
    return releasingOnError(lease, async () => {
      // The request is read again, since the cluster's record may have changed before the lease was taken.
      const task = await this.read(request);
      const observed = await observeUnlocked(this.observingContextOf(request), task);
      const { plan: proposed, review } = await proposePlan(this.contextOf(request), task, observed);
      const digest = planDigest(proposed);
      checkExpected(request, digest);
      const plan = requireApproval(proposed, request.expectedPlan === digest);
      for (const service of SERVICES) {
        if (!(await isPresent(bus, service, pool))) throw transient(missingService(service, pool));
      }
      const operation = await driver.launch(lease, plan, async () => {
        await driver.supersede(lease, `the operation ${id}`, caller);
        const references = {
          requestDigest: request.digest(keyring, pool),
          planRef: await vault.put(pool, planCodec, plan),
        };
        const header = { cluster, pool, workflow: task.name, planDigest: digest, keepFailedHosts, ...references };
        await lease.confirm();
        await markUnfinished(context, id, cluster);
        return Journal.begin(bus, id, plan, { header, deadlines, caller });
      });
      return { ...operation, plan: operation.plan && { ...operation.plan, ...review } };
    });
  }

  private async repeated(request: ChangeRequest): Promise<Operation | undefined> {
    const journal = await Journal.load(this.context, request.operationId);
    if (!journal) await requireNotPruned(this.context.bus, request.operationId);
    const { cluster = "", pool } = journal?.header ?? {};
    if (journal && !request.caller.accessScope.hasCluster(cluster, pool))
      throw notPermitted("see that request's operation any more");
    if (!journal || this.isSame(request, journal)) return journal && this.catalogue.describe(journal);
    const message = `this request_id was used for a different request, which started the operation ${journal.id}`;
    throw badInput({ code: "REQUEST_ID_REUSED", message, next: "give each request an id of its own" });
  }

  private isSame(request: ChangeRequest, { header }: Journal): boolean {
    return request.hasDigest(this.context.keyring, header.pool, header.requestDigest);
  }

  private async takeLease(cluster: string, id: string): Promise<ClusterLease> {
    const { leases } = this.context.records;
    const lease = await waitFor(() => ClusterLease.take(leases, cluster, id), { timeoutMs: LEASE_WAIT_MS });
    if (lease) return lease;
    const holder = (await leases.get(cluster))?.operation;
    throw refused({
      code: "CLUSTER_BUSY",
      message: `the cluster ${cluster} is busy${holder ? ` with the operation ${holder}` : ""}`,
      next: holder ? `follow it with \`slipway op watch ${holder}\`, or cancel it` : "try again",
    });
  }
}
