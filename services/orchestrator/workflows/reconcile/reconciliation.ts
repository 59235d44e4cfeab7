import { ENDPOINT_FALLBACK } from "../../../../lib/cluster/endpoint-change.js";
import { endpointsDigest } from "../../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { LiveCluster } from "../../../../lib/contracts/types.js";
import { hostConfigDigest, wantedSettings } from "../../../../lib/hosts/settings/wanted-settings.js";
import { surveyKubelets } from "../../../../lib/service/calls.js";
import { type DesiredCluster, isListedSpare } from "../../cluster/desired-cluster.js";
import { observeExternalEtcd } from "../../cluster/external-etcd.js";
import { outdatedFiles } from "../../cluster/file-digests.js";
import { observeListedApps } from "../../cluster/observe-apps.js";
import { addressesOf, factsOf, isManaged, type Observed, type SeenHost } from "../../cluster/observed.js";
import type { Observer } from "../../cluster/observer.js";
import { probeVirtualIp } from "../../cluster/preflight/check-virtual-ip.js";
import { probeHosts } from "../../cluster/preflight/probe-hosts.js";
import type { NamedHost } from "../../cluster/select-hosts.js";
import type { OwedProofs } from "../../planning/network-proof.js";
import { members, type Observes } from "../../planning/workflow.js";
import { isRolloutDue } from "../rollout/differences.js";
import { observeMachines, sparesToBorrow } from "../surge/extra-capacity.js";
import { observeVolumes } from "./data-on-hosts.js";

/** A host that a request names for removal. */
export interface UnwantedHost extends NamedHost {
  removedEarlier: boolean;
}

/** How a workflow uses the planner that apply, scale-up, scale-down and upgrade share. */
interface ReconcileRules {
  /** The plan installs a missing cluster, and repairs every difference from the Clusterfile that it finds. */
  converges: boolean;
  /** The plan brings the members to the recipe's image and settings. Without this, another image is refused. */
  rollout: "upgrade" | "rollback" | undefined;
  /** The unfinished operations during which the request is refused. */
  refusedDuring: ("install" | "upgrade")[];
  owedProofs: OwedProofs;
  unwanted: UnwantedHost[];
  /** The addresses of the members that leave and join again in another role. */
  returning: string[];
  /** Removes hosts even if the data in their local volumes goes with them. */
  abandonVolumes: boolean;
  /** Also launches the apps that have not changed. */
  relaunch: boolean;
}

export interface Reconciliation extends DesiredCluster, ReconcileRules {}

const MEMBERSHIP_ONLY: ReconcileRules = {
  converges: false,
  rollout: undefined,
  refusedDuring: [],
  owedProofs: [],
  unwanted: [],
  returning: [],
  abandonVolumes: false,
  relaunch: false,
};

export function reconciliation(desired: DesiredCluster, rules: Partial<ReconcileRules>): Reconciliation {
  return { ...desired, ...MEMBERSHIP_ONLY, ...rules };
}

export const rollsOut = (goal: Reconciliation, observed: Observed): boolean =>
  goal.rollout !== undefined && isRolloutDue(goal, observed);

/** Up to this many members, logging in to all of them takes no longer than logging in to one. */
const MEMBERS_ALWAYS_CHECKED = 50;

/** The hosts whose own state the plan depends on. Adding one worker to a thousand logs in to few of them. */
function hostsThatMatter(goal: Reconciliation, observed: Observed): (host: SeenHost) => boolean {
  const { hosts, live } = observed;
  const isMember = members(goal);
  if (rollsOut(goal, observed)) return (host) => isMember(host) || isListedSpare(goal, host);
  if (!live?.state || (goal.converges && live.state.settings[ENDPOINT_FALLBACK])) return isMember;

  const [listed, unwanted] = [new Set(addressesOf(goal.listed)), new Set(addressesOf(goal.unwanted))];
  const mayChange = ({ address, node, spec }: SeenHost): boolean =>
    listed.has(address)
      ? !node?.record || !node.ready || isMaster(node.record) !== isMaster(spec)
      : goal.exact || unwanted.has(address);
  const runsControlPlane = ({ spec, node }: SeenHost): boolean => isMaster(spec) || Boolean(node?.controlPlane);
  const all = [...hosts.values()];
  const joinsOrLeaves = (host: SeenHost): boolean =>
    listed.has(host.address) ? !host.node?.record : host.node?.record !== undefined && !isListedSpare(goal, host);
  if (goal.converges && all.filter(isMember).length <= MEMBERS_ALWAYS_CHECKED) return isMember;
  // With no host to add or remove, the point of the request is to find what needs repair.
  if (goal.exact && !all.filter(isMember).some(joinsOrLeaves)) return isMember;

  const mastersMayChange = all.some((host) => isMember(host) && runsControlPlane(host) && mayChange(host));
  const masters = addressesOf(all.filter(({ node }) => node?.controlPlane));
  const { registryHosts } = live.state;
  const endpoints = endpointsDigest(masters, registryHosts, goal.spec.hostAliases);
  const { ha, external } = goal.spec.registry ?? {};
  const replicasMayChange = !external && registryHosts.length !== (ha ? masters.length : 1);
  const needsEndpoints = ({ node }: SeenHost): boolean =>
    node?.record !== undefined && (mastersMayChange || replicasMayChange || node.record.endpoints !== endpoints);
  const outdated = goal.converges ? outdatedFiles(goal, observed).addresses : new Set();
  const { recipe } = goal;
  const hasOtherSettings = ({ spec, node }: SeenHost): boolean =>
    goal.converges &&
    recipe !== undefined &&
    hostConfigDigest(wantedSettings(recipe, spec)) !== (node?.record?.hostConfig ?? "");
  // A firewall lists the members, so it changes whenever one joins or leaves.
  const needsUpdate = (host: SeenHost): boolean =>
    needsEndpoints(host) ||
    outdated.has(host.address) ||
    hasOtherSettings(host) ||
    Boolean(host.node?.record?.hasFirewall);
  return (host) => isMember(host) && (runsControlPlane(host) || mayChange(host) || needsUpdate(host));
}

function hostsToRemove({ listed, spares, unwanted, exact }: Reconciliation, { hosts }: Observed): SeenHost[] {
  const [wanted, named] = [new Set(addressesOf([...listed, ...spares])), new Set(addressesOf(unwanted))];
  const isUnwanted = ({ address }: SeenHost): boolean => named.has(address) || (exact && !wanted.has(address));
  return [...hosts.values()].filter((host) => isManaged(host) && isUnwanted(host));
}

/** Finds out which leaving hosts are alive, although SSH does not reach them or they lack the ownership marker. */
async function observeLeaving(observer: Observer, live: LiveCluster, leaving: SeenHost[]): Promise<void> {
  const inDoubt = leaving.filter(
    (host) => host.observation && !host.observation.error && factsOf(host)?.owner?.cluster !== observer.spec.name,
  );
  for (const host of inDoubt)
    host.aliveWithoutSsh = live.etcdMembers.some(({ address, healthy }) => address === host.address && healthy);
  const nodes = inDoubt.flatMap(({ aliveWithoutSsh, node }) => (node && !aliveWithoutSsh ? node.name : []));
  if (nodes.length === 0) return;
  const { alive } = await observer.ask(surveyKubelets, { gateways: observer.gateways, nodes });
  for (const host of inDoubt) host.aliveWithoutSsh ||= alive.includes(host.node?.name ?? "");
}

async function survey(goal: Reconciliation, observer: Observer): Promise<void> {
  const { observed } = observer;
  const staging = rollsOut(goal, observed);
  if (staging) await observeMachines(goal, observer);
  if (observed.live && goal.problems.length === 0) {
    const leaving = hostsToRemove(goal, observed);
    const listed = new Set(addressesOf(goal.listed));
    const changingRole = [...observed.hosts.values()].filter(
      ({ address, node, spec }) => listed.has(address) && node?.record && isMaster(node.record) !== isMaster(spec),
    );
    await Promise.all([
      observeLeaving(observer, observed.live, leaving),
      observeVolumes(observer, [...leaving, ...changingRole]),
    ]);
  }
  if (goal.converges) await observeListedApps(goal, observer);
  const joining = [...goal.listed, ...(staging ? sparesToBorrow(goal, observed) : [])];
  await Promise.all([
    probeHosts(goal, observer, { joining, staging }),
    probeVirtualIp(goal, observer, goal.converges),
    observeExternalEtcd(goal, observer),
  ]);
}

/** What `planChange` needs to see, for a workflow whose terms `goalOf` turns into a reconciliation. */
export function observesToReconcile<Terms>(goalOf: (terms: Terms) => Reconciliation): Observes<Terms> {
  return {
    certainHosts(terms): string[] {
      const { converges, spec, listed } = goalOf(terms);
      return converges && spec.hosts.length <= MEMBERS_ALWAYS_CHECKED ? addressesOf(listed) : [];
    },
    api: true,
    mayRollOut: (terms) => goalOf(terms).rollout !== undefined,
    // A host that was removed while it was down, perhaps by another installation, is known only as a barred Node.
    unlistedHosts: (terms, { live }) =>
      goalOf(terms).unwanted.filter(({ address }) => addressesOf(live?.barredNodes ?? []).includes(address)),
    hosts: (terms, observed) => hostsThatMatter(goalOf(terms), observed),
    replicas: true,
    surveys: (terms, observer) => survey(goalOf(terms), observer),
  };
}
