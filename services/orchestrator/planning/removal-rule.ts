import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import type { Plan, Problem } from "../../../lib/contracts/types.js";
import { type ProblemFields, problem, refused } from "../../../lib/errors.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { factsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { isSuperseded } from "./applied-files.js";
import type { Draft } from "./draft.js";

// What a removal needs. Every plan passes through `applyRemovalRule`, whichever planner made it.
//
// | The plan removes                                       | It needs                        |
// | hosts that the request names, or the whole cluster     | nothing more                    |
// | a master that answers, or over a third of the workers  | approval, or --allow-removal    |
// | any host, by a superseded file                         | approval, or --allow-removal    |
// | an app that has left spec.apps                         | approval, or --allow-removal    |
// | a host that scale-up added and no file has listed      | --allow-removal                 |
//
// A host that changes between master and worker counts as removed, since it is drained and loses its Node.
// A restore also needs --allow-removal to replace a control plane that still serves, which its own planner checks.

const NEEDS_APPROVAL = "REMOVAL_NEEDS_APPROVAL";

const isWorker = ({ node }: SeenHost): boolean =>
  node?.record !== undefined && !isMaster(node.record) && !isSpare(node.record);

/** The master's control plane runs, whether or not SSH reaches it. */
export function isAnsweringMaster(host: SeenHost, clusterId: string): boolean {
  const facts = factsOf(host);
  if (facts?.owner?.clusterId === clusterId) return facts.joined && facts.hasAdminConfig;
  return Boolean(host.aliveWithoutSsh) && isMaster(host.node?.record ?? host.spec);
}

/** A file that never listed a host does not show that its author wants the host removed. */
function scaledUpHosts({ listedEarlier }: DesiredCluster, removed: SeenHost[]): ProblemFields[] {
  return removed
    .filter(({ node, address }) => node?.record?.scaledUp && !listedEarlier.includes(address))
    .map(({ address }) => ({
      code: "STALE_CLUSTERFILE",
      host: address,
      message: "a scale-up added this host, and the file does not list it, so applying the file would remove it",
      next: "add the host to the file or, to remove it, give --allow-removal",
    }));
}

function reasonsToApprove(
  desired: DesiredCluster,
  observed: Observed,
  { plan, hostsLeftOut = [] }: Draft,
  removed: SeenHost[],
): Problem[] {
  const next = "check the file; to go ahead, confirm this plan at the prompt or by its digest, or give --allow-removal";
  const reason = (message: string, host = ""): Problem => problem({ code: NEEDS_APPROVAL, host, message, next });
  const all = [...observed.hosts.values()];

  const masters = [...removed, ...hostsLeftOut].filter((host) => isAnsweringMaster(host, plan.clusterId));
  const reasons = masters.map(({ address }) => reason("the plan removes this master, which still answers", address));
  const [going, workers] = [removed.filter(isWorker).length, all.filter(isWorker).length];
  if (going > 1 && going * 3 > workers) reasons.push(reason(`the plan removes ${going} of the ${workers} workers`));
  const members = removed.filter(({ node }) => node);
  if (members.length > 0 && isSuperseded(desired, observed)) {
    const message = "a later Clusterfile has superseded this one, which would remove this host";
    reasons.push(...members.map(({ address }) => reason(message, address)));
  }
  const apps = plan.changes.filter(({ action }) => action === "remove-app");
  return [...reasons, ...apps.map(({ detail }) => reason(`the plan removes the app ${detail.split(":")[0]}`))];
}

/** Throws for a removal that needs --allow-removal, and returns a warning for each removal that needs approval. */
export function applyRemovalRule(
  desired: DesiredCluster,
  observed: Observed,
  draft: Draft,
  allowed: "any" | string[],
): Problem[] {
  if (allowed === "any") return [];
  const removed = draft.plan.leavingHosts.flatMap((address) =>
    allowed.includes(address) ? [] : (observed.hosts.get(address) ?? []),
  );
  const refusals = scaledUpHosts(desired, removed);
  if (refusals.length > 0) throw refused(...refusals);
  return reasonsToApprove(desired, observed, draft, [...removed, ...(draft.hostsReturning ?? [])]);
}

/** Removes the plan's approval warnings, or throws them. `--yes` is no approval, since its user saw no plan. */
export function requireApproval(plan: Plan, isApproved: boolean): Plan {
  const reasons = plan.warnings.filter(({ code }) => code === NEEDS_APPROVAL);
  if (reasons.length > 0 && !isApproved) throw refused(...reasons);
  return { ...plan, warnings: plan.warnings.filter((warning) => !reasons.includes(warning)) };
}
