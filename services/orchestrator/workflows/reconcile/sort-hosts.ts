import { isMaster, isSpare, nodeNameOf } from "../../../../lib/cluster/node-settings.js";
import { hostProblems } from "../../../../lib/hosts/preflight.js";
import { isListedSpare } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import { addressesOf, factsOf, isIntact, type Observed, type SeenHost } from "../../cluster/observed.js";
import { hostAsItIs, type Membership } from "../../planning/draft.js";
import type { Reconciliation } from "./reconciliation.js";

export interface SortedHosts extends Membership<SeenHost> {
  /** These hosts are on record, but are in no way part of the cluster any more. */
  gone: SeenHost[];
}

interface Sorting {
  goal: Reconciliation;
  observed: Observed;
  clusterId: string;
  findings: Findings;
  sorted: SortedHosts;
}

const roleName = (master: boolean): string => (master ? "master" : "worker");

/** Whether the host is a master now. Undefined if it is no node of the cluster. */
function isMasterNow(host: SeenHost, clusterId: string): boolean | undefined {
  if (host.node?.record) return isMaster(host.node.record);
  const facts = factsOf(host);
  return facts?.owner?.clusterId === clusterId && isIntact(facts) ? facts.hasAdminConfig : undefined;
}

export const hasOtherRole = (host: SeenHost, clusterId: string): boolean =>
  isMasterNow(host, clusterId) === !isMaster(host.spec);

/** Says why `planWithRoles` has left this change of role alone. */
function adviceOnRole(host: SeenHost, { goal, observed, clusterId }: Sorting): string {
  if (!goal.converges || !goal.exact) return "change its role in the Clusterfile, and run `slipway apply -f FILE`";
  if (factsOf(host)?.owner?.clusterId !== clusterId)
    return "bring the host back; or remove it with `slipway scale-down`, then add it in its new role";
  const first = observed.live?.state ? "make the file's other changes" : "finish the install";
  return `first ${first} with the role that the host has, then change its role`;
}

/** Other workers can join and leave without this one, so a failed login to it is only a warning then. */
function isBystander({ spec, node }: SeenHost, { goal, observed }: Sorting): boolean {
  if (
    isMaster(spec) ||
    !node?.ready ||
    !node.record ||
    node.record.hasFirewall ||
    observed.live?.state?.imageDigest !== goal.recipe?.imageDigest
  )
    return false;
  const listed = new Set(addressesOf([...goal.listed, ...goal.spares]));
  const changing = [...observed.hosts.values()].filter(
    (host) =>
      !isListedSpare(goal, host) && (listed.has(host.address) ? !host.node?.record : goal.exact && host.node?.record),
  );
  return changing.length > 0 && !changing.some((host) => isMaster(host.spec));
}

function sortListed(host: SeenHost, sorting: Sorting): void {
  const { goal, observed, clusterId, findings, sorted } = sorting;
  const { address, node, observation } = host;
  const facts = factsOf(host);
  const isOwned = facts?.owner?.clusterId === clusterId;
  const wasMaster = isMasterNow(host, clusterId);
  if (hasOtherRole(host, clusterId)) {
    const becomesMaster = isMaster(host.spec);
    findings.refuse({
      code: "ROLE_CHANGED",
      host: address,
      message: `the host is a ${roleName(!becomesMaster)}, and this request cannot make it a ${roleName(becomesMaster)}`,
      next: adviceOnRole(host, sorting),
    });
  }
  if (observation?.error && !isBystander(host, sorting)) findings.cannotLogIn(observation.error);
  const needsMember = wasMaster && !facts?.usesExternalEtcd;
  const isOutOfEtcd = needsMember && !observed.live?.etcdMembers.some((member) => member.address === address);
  if (node?.record && (!facts || (isOwned && isIntact(facts) && !isOutOfEtcd))) {
    sorted.staying.push(host);
    return;
  }
  if (observation?.unreachable) findings.badInput(observation.unreachable);
  for (const each of facts ? hostProblems(address, facts, goal.recipe, clusterId) : []) findings.unfit(each);
  if (node?.record && !isOwned) sorted.dead.push(host);
  sorted.joining.push(host);
}

function sortUnwanted(host: SeenHost, { goal, observed, clusterId, findings, sorted }: Sorting): void {
  const { address, node, observation } = host;
  const facts = factsOf(host);
  const isInCluster = node !== undefined || observed.live?.etcdMembers.some((member) => member.address === address);
  // If another machine has a barred host's address, only the barred Node is left to remove.
  const isBarred = observed.live?.barredNodes.some((barred) => barred.address === address);
  // A machine that is listed under its new address joins again, and needs its Node's name for that.
  const isSameMachine = (other: SeenHost): boolean =>
    factsOf(other)?.owner?.clusterId === clusterId &&
    (factsOf(other)?.network?.pinnedName ||
      nodeNameOf(goal.recipe?.env ?? {}, other.address, factsOf(other)?.hostname ?? "")) === node?.name;
  if (facts?.owner?.clusterId === clusterId) sorted.leaving.push(host);
  else if (observation?.error) findings.cannotLogIn(observation.error);
  else if (isBarred && facts) sorted.dead.push(host);
  else if (!isInCluster) sorted.gone.push(host);
  else if (facts && facts.kubernetesFiles.length > 0 && !node?.record) reportUnmanaged(host, findings);
  else if (host.aliveWithoutSsh && ![...observed.hosts.values()].some(isSameMachine)) sorted.leaving.push(host);
  else sorted.dead.push(host);

  const isDrained = Boolean(host.aliveWithoutSsh) && sorted.leaving.includes(host);
  if (!isDrained && !(observation?.unreachable && isInCluster)) return;
  const cause = observation?.unreachable?.message ?? "the host lacks the cluster's ownership marker";
  const outcome = isDrained
    ? "the host is alive, so it is drained through the API and removed from the cluster, but it could not be cleaned"
    : "the host is removed from the cluster, but not drained or cleaned";
  const flag = isMaster(host.spec) ? "--masters" : "--nodes";
  findings.warn({
    code: "REMOVED_WITHOUT_CLEANUP",
    host: address,
    message: `${cause}; ${outcome}`,
    next: facts ? "wipe the machine" : `once SSH reaches it, clean it with \`slipway scale-down ${flag} ${address}\``,
  });
}

function reportUnmanaged({ address, node }: SeenHost, findings: Findings): void {
  const message = `Slipway did not join the Node ${node?.name ?? address}, and leaves it alone`;
  findings.warn({ code: "UNMANAGED_NODE", host: address, message });
}

function checkNamedForRemoval({ goal, observed, findings, sorted }: Sorting): void {
  const removed = new Set([...sorted.leaving, ...sorted.dead]);
  for (const { address, master, removedEarlier } of goal.unwanted) {
    const host = observed.hosts.get(address);
    if (host?.observation?.error) continue;
    if (!host || !removed.has(host)) {
      const message = `the host is not one that Slipway joined to ${goal.spec.name}`;
      const isBarred = observed.live?.barredNodes.some((barred) => barred.address === address);
      if (removedEarlier || isBarred)
        findings.warn({ code: "ALREADY_REMOVED", host: address, message: "the host is already removed" });
      else findings.badInput({ code: "NOT_A_MEMBER", host: address, message, next: "see `slipway status`" });
    } else if (isMaster(hostAsItIs(host)) !== master) {
      const message = `the host is a ${roleName(!master)}, not a ${roleName(master)}`;
      findings.badInput({ code: "WRONG_ROLE", host: address, message, next: `use --${master ? "nodes" : "masters"}` });
    }
  }
}

export function sortHosts(
  goal: Reconciliation,
  observed: Observed,
  clusterId: string,
  findings: Findings,
): SortedHosts {
  const sorted: SortedHosts = { staying: [], joining: [], leaving: [], dead: [], gone: [] };
  const sorting = { goal, observed, clusterId, findings, sorted };
  const listed = new Set(addressesOf(goal.listed));
  const unwanted = new Set(addressesOf(goal.unwanted));
  for (const host of observed.hosts.values()) {
    if (listed.has(host.address)) sortListed(host, sorting);
    else if (isListedSpare(goal, host) && !unwanted.has(host.address) && isSpare(host.node?.record ?? host.spec)) {
      if (host.node?.record) sorted.staying.push(host);
    } else if (!host.known && !host.node?.record) reportUnmanaged(host, findings);
    else if (goal.exact || unwanted.has(host.address)) sortUnwanted(host, sorting);
    else if (host.node?.record) sorted.staying.push(host);
  }
  checkNamedForRemoval(sorting);
  return sorted;
}
