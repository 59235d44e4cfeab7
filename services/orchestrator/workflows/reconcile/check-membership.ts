import { whyMemberMustStay } from "../../../../lib/cluster/etcd-quorum.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { EtcdMember, Recipe } from "../../../../lib/contracts/types.js";
import type { Findings } from "../../cluster/findings.js";
import { architecturesOf, factsOf, liveSettingsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { hostAsItIs } from "../../planning/draft.js";
import type { Reconciliation } from "./reconciliation.js";
import type { SortedHosts } from "./sort-hosts.js";

const wasMaster = (host: SeenHost): boolean => isMaster(hostAsItIs(host));

/** kubeadm lets no master join a cluster whose nodes know just one master's address. */
export function checkMastersCanJoin({ live }: Observed, joining: SeenHost[], findings: Findings): void {
  const master = joining.find(({ spec }) => isMaster(spec));
  if (!master || !live?.clusterConfiguration || liveSettingsOf(live).controlPlaneEndpoint) return;
  const message = "the cluster was made without a controlPlaneEndpoint, so no other master can join it";
  findings.refuse({
    code: "NO_API_ENDPOINT",
    host: master.address,
    message,
    next: "add workers only, or install a new cluster",
  });
}

export function checkArchitectures(recipe: Recipe, observed: Observed, joining: SeenHost[], findings: Findings): void {
  const all = new Set([
    ...architecturesOf(observed.live),
    ...joining.flatMap((host) => factsOf(host)?.architecture ?? []),
  ]);
  if (recipe.mixesArchitectures || all.size < 2) return;
  findings.badInput({
    code: "ARCHITECTURES_DIFFER",
    message: `the hosts are ${[...all].sort().join(" and ")}, and the image's architectures have different container images under one tag`,
    next: "build the image from container images that have an index for all platforms, or use hosts of one architecture",
  });
}

/** Simulates the plan's changes to etcd's members in their order, and refuses any that would lose quorum. */
function checkQuorum(before: EtcdMember[], { dead, joining, leaving }: SortedHosts, findings: Findings): void {
  let members = before;
  const drop = (address: string): void => {
    members = members.filter((member) => member.address !== address);
  };
  const remove = ({ address }: SeenHost): void => {
    const danger = whyMemberMustStay(members, address);
    if (danger) findings.refuse(danger);
    drop(address);
  };
  dead.forEach(remove);
  const newMasters = joining.filter(({ spec }) => isMaster(spec));
  // A damaged master must leave etcd to join again, which it cannot do if quorum depends on it.
  newMasters.filter((host) => factsOf(host)?.brokenParts.includes("node-files")).forEach(remove);
  for (const { address } of newMasters) drop(address);
  const unhealthy = members.find(({ healthy }) => !healthy);
  if (unhealthy && newMasters.length > 0) {
    findings.refuse({
      code: "ETCD_UNHEALTHY",
      host: unhealthy.address,
      message: "this master's etcd member is unhealthy, and etcd takes no new member meanwhile",
      next: "repair or remove this master first",
    });
  }
  members = [...members, ...newMasters.map(({ address }) => ({ id: "", address, healthy: true, learner: false }))];
  leaving.forEach(remove);
}

export function checkRemovals(goal: Reconciliation, observed: Observed, sorted: SortedHosts, findings: Findings): void {
  const { live } = observed;
  if (!live) return;
  const joinedAlready = sorted.joining.filter((host) => factsOf(host)?.joined);
  if (goal.exact && sorted.staying.length + joinedAlready.length === 0) {
    findings.refuse({
      code: "NO_HOST_IN_COMMON",
      message: `a cluster named ${goal.spec.name} exists, and the file lists none of its hosts`,
      next: "give the new cluster another name; to move this one, add the new hosts first and remove the old ones after",
    });
    return;
  }
  if (!sorted.staying.some(wasMaster) && !sorted.joining.some(({ spec }) => isMaster(spec))) {
    const message = `the cluster would be left without a master: etcd would have 0 of ${live.etcdMembers.length} members, and needs 1`;
    findings.refuse({ code: "LAST_MASTER", message, next: "add another master first, or run `slipway delete`" });
    return;
  }
  checkQuorum(live.etcdMembers, sorted, findings);
  const replicas = live.state?.registryHosts ?? [];
  const isLost = (address: string): boolean =>
    [...sorted.dead, ...sorted.leaving.filter((host) => host.aliveWithoutSsh)].some((host) => host.address === address);
  if (replicas.length > 0 && replicas.every(isLost)) {
    const message = "the only registry was on this master, so a new one starts from the cluster image alone";
    findings.warn({ code: "PUSHED_IMAGES_LOST", host: replicas[0], message, next: "push your own images again" });
  }
}
