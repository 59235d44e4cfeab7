import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import type { Plan, Problem } from "../../../lib/contracts/types.js";
import { type ProblemFields, problem, refused } from "../../../lib/errors.js";
import type { Intent } from "../cluster/desired-cluster.js";
import { factsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { isSuperseded } from "./applied-files.js";
import type { Draft } from "./draft.js";

// What a removal needs. Every plan passes through `applyRemovalRule`, whichever planner made it.
//
// | The plan removes                                       | It needs                        |
// | hosts that the request names, or the whole cluster     | nothing more                    |
// | a master that answers, or over a third of the workers  | approval, or --allow-removal    |
// | any host, by a superseded file                         | approval, or --allow-removal    |
// | a host that scale-up added and no file has listed      | --allow-removal                 |
// | a serving control plane, to restore onto other masters | --allow-removal                 |

const NEEDS_APPROVAL = "REMOVAL_NEEDS_APPROVAL";

const isWorker = ({ node }: SeenHost): boolean =>
  node?.record !== undefined && !isMaster(node.record) && !isSpare(node.record);

/** Its control plane runs, whether or not SSH reaches it. */
function isAnsweringMaster(host: SeenHost, clusterId: string): boolean {
  const facts = factsOf(host);
  if (facts?.owner?.clusterId === clusterId) return facts.joined && facts.hasAdminConfig;
  return Boolean(host.aliveWithoutSsh) && isMaster(host.node?.record ?? host.spec);
}

/** A file that never knew of a host says nothing about wanting it gone. */
function scaledUpHosts({ listedEarlier }: Intent, removed: SeenHost[]): ProblemFields[] {
  return removed
    .filter(({ node, address }) => node?.record?.scaledUp && !listedEarlier.includes(address))
    .map(({ address }) => ({
      code: "STALE_CLUSTERFILE",
      host: address,
      message: "a scale-up added this host, and the file does not list it, so applying the file would remove it",
      next: "add the host to the file or, to remove it, give --allow-removal",
    }));
}

/** The target check for a restore, which alone may go onto hosts that are not yet the cluster's. */
function replacedControlPlane(intent: Intent, { hosts }: Observed, clusterId: string): ProblemFields[] {
  const listed = new Set(intent.listed.filter(isMaster).map(({ address }) => address));
  const serving = [...hosts.values()].filter((host) => isAnsweringMaster(host, clusterId));
  if (serving.some((host) => listed.has(host.address) && factsOf(host))) return [];
  return serving.map(({ address, aliveWithoutSsh }) => ({
    code: "CLUSTER_STILL_SERVES",
    host: address,
    message: `this master of ${intent.spec.name} still runs, and the restore would ${
      aliveWithoutSsh ? "start a second control plane beside it" : "stop it and move the cluster to other machines"
    }`,
    next: "to move the cluster, give --allow-removal; to try a backup out, use machines that cannot reach the cluster",
  }));
}

function reasonsToApprove(intent: Intent, observed: Observed, clusterId: string, removed: SeenHost[]): Problem[] {
  const next = "check the file; to go ahead, confirm this plan at the prompt or by its digest, or give --allow-removal";
  const reason = (message: string, host = ""): Problem => problem({ code: NEEDS_APPROVAL, host, message, next });
  const all = [...observed.hosts.values()];
  const leftOut = intent.workflow === "restore" ? all.filter(({ aliveWithoutSsh }) => aliveWithoutSsh) : [];
  const masters = [...removed, ...leftOut].filter((host) => isAnsweringMaster(host, clusterId));
  const reasons = masters.map(({ address }) => reason("the plan removes this master, which still answers", address));
  const [going, workers] = [removed.filter(isWorker).length, all.filter(isWorker).length];
  if (going > 1 && going * 3 > workers) reasons.push(reason(`the plan removes ${going} of the ${workers} workers`));
  const members = removed.filter(({ node }) => node);
  if (members.length > 0 && isSuperseded(intent, observed)) {
    const message = "a later Clusterfile has superseded this one, which would remove this host";
    reasons.push(...members.map(({ address }) => reason(message, address)));
  }
  return reasons;
}

/** Pure. Throws for a removal that needs --allow-removal, and gives a warning for each that approval would permit. */
export function applyRemovalRule(intent: Intent, observed: Observed, { plan }: Draft): Problem[] {
  if (intent.allowRemoval || intent.workflow === "delete") return [];
  const named = new Set(intent.unwanted.map(({ address }) => address));
  const removed = plan.leavingHosts.flatMap((address) =>
    named.has(address) ? [] : (observed.hosts.get(address) ?? []),
  );
  const refusals = [
    ...scaledUpHosts(intent, removed),
    ...(intent.workflow === "restore" ? replacedControlPlane(intent, observed, plan.clusterId) : []),
  ];
  if (refusals.length > 0) throw refused(...refusals);
  return reasonsToApprove(intent, observed, plan.clusterId, removed);
}

/** The plan as it may run. `--yes` approves no plan, since whoever gives it has not seen one. */
export function requireApproval(plan: Plan, isApproved: boolean): Plan {
  const reasons = plan.warnings.filter(({ code }) => code === NEEDS_APPROVAL);
  if (reasons.length > 0 && !isApproved) throw refused(...reasons);
  return { ...plan, warnings: plan.warnings.filter((warning) => !reasons.includes(warning)) };
}
