// A fleet's digest lists the digests of its plans, and is no hash of them. So when a run has stopped, the same digest
// still approves the clusters that it did not reach.

import type { Clusterfile, PlanSummary, Problem } from "../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../lib/digest.js";
import { badInput, problem } from "../../lib/errors.js";
import { isEmptyPlan } from "../output/plan.js";

export interface PlannedMember {
  name: string;
  clusterfile?: Clusterfile;
  plan: PlanSummary;
}

/** The digest of a fleet in which nothing changes. An empty one could not be told from an unset variable. */
const NO_CHANGES = "none";
/** A plan for the role `plan` leaves out this step, which only stores the Clusterfile in the cluster. */
const SAVING = "save-clusterfile";

/**
 * Digests a cluster's files with the outline of its plan, which the roles `plan` and `operate` see alike. A plan's own
 * digest covers secrets, and so is kept from the role `plan`; this one is made only of what that role is shown.
 */
export function reviewDigest({ clusterfile, plan }: PlannedMember): string {
  const files = [clusterfile?.content ?? "", ...(clusterfile?.bases ?? []).map(({ content }) => content)];
  const changes = plan.changes.filter(({ action }) => action !== SAVING).map(({ action, host }) => [action, host]);
  const steps = plan.steps.filter(({ phase }) => phase !== SAVING).map(({ phase, host }) => [phase, host]);
  return `review:${digestOf([plan.cluster, plan.imageDigest, files.map(sha256), changes, steps])}`;
}

const isPartial = ({ plan }: PlannedMember): boolean => plan.changes.some(({ action }) => action === "unplanned");

/** Returns a warning for each cluster that the fleet's digest cannot approve. */
export function unapprovable(members: PlannedMember[]): Problem[] {
  return members.filter(isPartial).map(({ name, clusterfile }) =>
    problem({
      code: "PLAN_INCOMPLETE",
      file: clusterfile?.name ?? "",
      message: `the role plan may not plan some edits of the cluster ${name}, so the digest does not approve that cluster`,
      next: "plan with the role operate, and apply that plan's digest",
    }),
  );
}

export function fleetDigest(members: PlannedMember[]): string {
  const approvable = members.filter((member) => !isEmptyPlan(member.plan) && !isPartial(member));
  return approvable.map((member) => member.plan.digest || reviewDigest(member)).join() || NO_CHANGES;
}

/** Returns the digests in a fleet's digest. */
export function parseFleetDigest(text: string): string[] {
  const digests = text === NO_CHANGES ? [] : text.split(",");
  if (digests.every((digest) => /^(sha256|review):[0-9a-f]{64}$/.test(digest))) return digests;
  const next = "give the whole digest that is printed below the plans of all the clusters";
  throw badInput({ code: "INVALID_DIGEST", message: "--plan-digest is not the digest of these clusters' plans", next });
}

/** Returns a problem for each cluster whose plan would change something, and is not among the approved ones. */
export function unapproved(members: PlannedMember[], digests: string[]): Problem[] {
  const isApproved = (member: PlannedMember): boolean =>
    isEmptyPlan(member.plan) || digests.includes(member.plan.digest) || digests.includes(reviewDigest(member));
  return members
    .filter((member) => !isApproved(member))
    .map(({ name }) =>
      problem({
        code: "PLAN_CHANGED",
        message: `the plan of the cluster ${name} is not one that was approved, so no cluster was changed`,
        next: "look at the plans above, and confirm their digest",
      }),
    );
}
