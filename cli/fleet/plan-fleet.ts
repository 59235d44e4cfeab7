import pLimit from "p-limit";
import type { Failure, PlanSummary, Problem } from "../../lib/contracts/types.js";
import { problem, SlipwayError, toFailure } from "../../lib/errors.js";
import { planJson } from "../output/operation.js";
import type { Output } from "../output/output.js";
import { isEmptyPlan, type PlanView, renderPlan } from "../output/plan.js";
import { problemJson } from "../output/problems.js";
import { counted, indented, type Line, table } from "../output/text.js";
import { fetchPlan, type Terms } from "../session/change-cluster.js";
import type { Session } from "../session/session.js";
import { fleetDigest, type PlannedMember, unapprovable } from "./approval.js";
import { type Member, withoutRepeats } from "./members.js";

/** Each look at a cluster logs in to all its hosts, so only this many clusters are looked at together. */
const CLUSTERS_AT_ONCE = 4;

export function aFewAtOnce<Each, Result>(clusters: Each[], work: (each: Each) => Promise<Result>): Promise<Result[]> {
  const limit = pLimit(CLUSTERS_AT_ONCE);
  return Promise.all(clusters.map((each) => limit(work, each)));
}

export type FleetWorkflow = "apply" | "upgrade";

/** One cluster's part in a command for a fleet. */
export type Request<Name extends FleetWorkflow> = Member & { terms: Terms<Name> };

/** Shows a cluster's problems, which may name no file, as that cluster's. */
const ofCluster = (name: string, problems: Problem[]): Problem[] =>
  problems.map((each) => (each.file ? each : { ...each, message: `cluster ${name}: ${each.message}` }));

export function renderPlans(members: PlannedMember[], view: PlanView): Line[] {
  return members.flatMap(({ plan }) => [...renderPlan({ ...plan, digest: "" }, view), ""]);
}

/**
 * Plans every cluster, and shows the plans. If any cluster cannot be planned, it throws the problems of all that cannot,
 * since a change that does not fit one cluster should not start on the others.
 */
export async function planFleet<Name extends FleetWorkflow>(
  session: Session,
  workflow: Name,
  requests: Request<Name>[],
  view: PlanView,
): Promise<(Request<Name> & PlannedMember)[]> {
  const { output } = session;
  if (output.canRedraw) output.note(`Inspecting the hosts of ${counted(requests.length, "cluster")}`);
  const outcomes = await aFewAtOnce(requests, (request) =>
    fetchPlan(session, workflow, request.terms).then(
      (plan): { request: Request<Name>; plan?: PlanSummary; failure?: Failure } => ({ request, plan }),
      (error: unknown) => ({ request, plan: undefined, failure: toFailure(error) }),
    ),
  );
  const planned = outcomes.flatMap(({ request, plan }) => (plan ? { ...request, plan } : []));
  output.print(renderPlans(planned, view));
  output.problems(withoutRepeats(planned.flatMap(({ name, plan }) => ofCluster(name, plan.warnings))), "warning");

  const failures = outcomes.flatMap(({ request: { name }, failure }) => (failure ? { name, ...failure } : []));
  const [first] = failures;
  if (!first) return planned;
  const names = failures.map(({ name }) => name);
  const summary = problem({
    code: "FLEET_NOT_PLANNED",
    message: `${names.join(", ")} could not be planned, so no cluster was changed`,
    next: `fix the errors above, or go on without ${names.length > 1 ? "them" : "it"} by --skip ${names.join()}`,
  });
  const problems = withoutRepeats(failures.flatMap(({ name, problems: own }) => ofCluster(name, own)));
  throw new SlipwayError(first.kind, [...problems, summary]);
}

/** Prints the result of `plan` for a folder: what changes where, and the digest that approves it. */
export function reportPlans(output: Output, members: PlannedMember[]): void {
  const [digest, warnings] = [fleetDigest(members), unapprovable(members)];
  const rows = members.map(({ name, clusterfile, plan }) => [
    name,
    clusterfile?.name ?? "",
    isEmptyPlan(plan) ? "nothing to do" : [...new Set(plan.changes.map(({ action }) => action))].join(", "),
  ]);
  output.print([...indented(table([["CLUSTER", "FILE", "CHANGES"], ...rows])), "", `Digest: ${digest}`]);
  output.problems(warnings, "warning");
  const clusters = members.map(({ name, clusterfile, plan }) => ({
    name,
    file: clusterfile?.name,
    plan: planJson(plan),
  }));
  output.result({ clusters, digest, warnings: warnings.map(problemJson) }, []);
}
