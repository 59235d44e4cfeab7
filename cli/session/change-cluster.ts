import { randomUUID } from "node:crypto";
import type { ApplyRequest, ClusterService, Operation, PlanRequest, PlanSummary } from "../../lib/contracts/types.js";
import { refused } from "../../lib/errors.js";
import { required } from "../../lib/format-version.js";
import { type ChangeFlags, deadlinesOf } from "../arguments/options.js";
import { ask } from "../output/ask.js";
import { isEmptyPlan, renderPlan } from "../output/operation.js";
import type { Output } from "../output/output.js";
import { driveOperation } from "./follow-operation.js";
import { type Session, withSession } from "./session.js";

/** For the fields that `changeCluster` fills in. */
export const UNSENT = { requestId: "", planDigest: "", deadlines: {} } as const;

export async function fetchPlan(session: Session, request: PlanRequest): Promise<PlanSummary> {
  return required((await session.api.clusters.plan(request)).plan, "the plan");
}

/** `wanted` may be a function, for a request that needs the server to be made. */
export function changeCluster(
  output: Output,
  flags: ChangeFlags,
  wanted: PlanRequest | ((session: Session) => Promise<PlanRequest>),
): Promise<void> {
  const deadlines = deadlinesOf(flags);
  return withSession(output, flags, async (session) => {
    const request = typeof wanted === "function" ? await wanted(session) : wanted;
    if (output.canRedraw) output.note("Looking at the hosts");
    const asks = !flags.yes && !flags.planDigest;
    const approved = asks ? await approvePlan(output, await fetchPlan(session, request)) : undefined;
    const planDigest = approved?.digest ?? flags.planDigest ?? "";
    await driveOperation(session, async () => {
      const response = await send(session.api.clusters, request, { planDigest, deadlines });
      const operation = required(response.operation, "the operation");
      if (!approved && operation.plan) showPlan(output, operation.plan);
      return operation;
    });
  });
}

function send(
  clusters: ClusterService,
  {
    apply,
    launchApps,
    scaleUp,
    scaleDown,
    deleteCluster,
    renewCertificates,
    restore,
    upgrade,
    surge,
    adopt,
    scaleStorage,
    maintain,
    copy,
  }: PlanRequest,
  terms: Pick<ApplyRequest, "planDigest" | "deadlines">,
): Promise<{ operation: Operation | undefined }> {
  const call = { requestId: randomUUID(), ...terms };
  if (apply) return clusters.apply({ ...apply, ...call });
  if (launchApps) return clusters.launchApps({ ...launchApps, ...call });
  if (scaleUp) return clusters.scaleUp({ ...scaleUp, ...call });
  if (scaleDown) return clusters.scaleDown({ ...scaleDown, ...call });
  if (renewCertificates) return clusters.renewCertificates({ ...renewCertificates, ...call });
  if (upgrade) return clusters.upgrade({ ...upgrade, ...call });
  if (surge) return clusters.surge({ ...surge, ...call });
  if (adopt) return clusters.adopt({ ...adopt, ...call });
  if (scaleStorage) return clusters.scaleStorage({ ...scaleStorage, ...call });
  if (maintain) return clusters.maintain({ ...maintain, ...call });
  if (copy) return clusters.copy({ ...copy, ...call });
  if (restore) return clusters.restore({ ...restore, ...call });
  return clusters.deleteCluster({ ...required(deleteCluster, "the request"), ...call });
}

function showPlan(output: Output, plan: PlanSummary): void {
  output.print(renderPlan(plan));
  output.problems(plan.warnings, "warning");
}

async function approvePlan(output: Output, plan: PlanSummary): Promise<PlanSummary> {
  showPlan(output, plan);
  if (isEmptyPlan(plan)) return plan;
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    const message = "there is no terminal to confirm the plan on, so nothing was changed";
    throw refused({ code: "NOT_CONFIRMED", message, next: "add --yes to go ahead" });
  }
  // Whoever answers must see the plan, even with standard output sent elsewhere.
  if (!output.json && !process.stdout.isTTY) output.notes(renderPlan(plan));
  if (/^y(es)?$/i.test(await ask("Go ahead? [y/N] "))) return plan;
  throw refused({ code: "NOT_CONFIRMED", message: "the plan was not confirmed, so nothing was changed" });
}
