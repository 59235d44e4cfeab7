import { settingsDigests } from "../../../lib/cluster/digests.js";
import { whyMemberMustStay } from "../../../lib/cluster/etcd-quorum.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { ClusterState, EtcdMember, Recipe, UnfinishedUpgrade } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import type { ProblemFields } from "../../../lib/errors.js";
import { clusterReplaced } from "../cluster/check-target.js";
import type { Intent } from "../cluster/desired-cluster.js";
import type { Findings } from "../cluster/findings.js";
import { addressProblems, NEW_ADDRESS_ADVICE } from "../cluster/moved-hosts.js";
import { architecturesOf, factsOf, gatewaysOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { certificateProblems } from "../cluster/require-live.js";
import { asPlanHost, type SortedHosts } from "../workflows/reconcile/sort-hosts.js";
import { liveSettingsOf } from "../workflows/rollout/check-rollout.js";

const SETTINGS_DIFFER = "settings differ from those that the cluster was installed with";

const wasMaster = (host: SeenHost): boolean => isMaster(asPlanHost(host, false));

/** A cluster that cannot be seen is never taken for one that does not exist. */
export function checkObservable(intent: Intent, observed: Observed, findings: Findings): void {
  const moved = observed.live ? [] : addressProblems(intent.spec.name, observed);
  for (const each of moved.length > 0 ? moved : observed.apiProblems) findings.cannotObserve(each);
  if (observed.apiProblems.length > 0)
    for (const each of certificateProblems(observed, 0)) findings.cannotObserve(each);
  if (observed.live || observed.apiProblems.length > 0) return;
  const { name } = intent.spec;
  const listed = new Set(intent.listed.map(({ address }) => address));
  const hosts = [...observed.hosts.values()];
  const member = hosts.find((host) => factsOf(host)?.joined && factsOf(host)?.owner?.cluster === name);
  const silent = hosts.filter((host) => isMaster(host.spec) && !listed.has(host.address) && !factsOf(host));
  if (intent.workflow === "apply" && !member && silent.length === 0) return;
  findings.cannotObserve({
    code: "CLUSTER_UNOBSERVABLE",
    message: `no working master of ${name} was found${member ? `, though ${member.address} is one of its nodes` : ""}`,
    output: silent.map((host) => `${host.address}: ${host.observation?.unreachable?.message ?? "no login"}`).join("\n"),
    next: `bring a master back, or run \`slipway restore\`; ${NEW_ADDRESS_ADVICE}; to give the cluster up, run \`slipway delete\` or \`slipway forget\``,
  });
}

export const INSTALL_UNFINISHED: ProblemFields = {
  code: "INSTALL_UNFINISHED",
  message: "the cluster's install has not finished",
  next: "finish it with `slipway apply -f FILE`",
};

export function unfinishedUpgrade({ image, imageDigest }: ClusterState, upgrade: UnfinishedUpgrade): ProblemFields {
  const code = "UPGRADE_UNFINISHED";
  if (upgrade.imageDigest === imageDigest)
    return {
      code,
      message: "a rollout has not finished",
      next: "run `slipway apply -f FILE`, with the new settings or the old",
    };
  const back = `to go back, try \`slipway rollback ${image}\`, or else \`slipway restore\` with the backup ${upgrade.backup}`;
  return {
    code,
    message: `the upgrade to ${upgrade.image} has not finished`,
    next: `run \`slipway upgrade ${upgrade.image}\`; ${back}`,
  };
}

/** A host that joined now could get either version. */
export function checkNoUpgrade(state: ClusterState, findings: Findings): void {
  if (state.upgrade) findings.refuse(unfinishedUpgrade(state, state.upgrade));
}

/** For the workflows that bring no other image. */
export function checkSettings(recipe: Recipe, state: ClusterState, findings: Findings): void {
  if ([state.imageDigest, state.upgrade?.imageDigest].includes(recipe.imageDigest)) {
    checkRegistryIsSame(recipe, state, findings);
    return;
  }
  findings.refuse({
    code: "IMAGE_CHANGED",
    message: `the cluster runs ${state.image} (${state.imageDigest}), not ${recipe.image} (${recipe.imageDigest})`,
    next: `use a Clusterfile that names ${state.image}; \`slipway apply -f FILE\` also brings Slipway's record up to date`,
  });
}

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

export function checkRegistryIsSame(recipe: Recipe, state: ClusterState, findings: Findings): void {
  if (state.settings.registry === settingsDigests(recipe).registry) return;
  const next = "set spec.registry back; only ha, cert and the login can change, with `slipway apply -f FILE`";
  findings.refuse({ code: "REGISTRY_CHANGED", message: `the registry ${SETTINGS_DIFFER}`, next });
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

/** Plays the plan's membership changes through, in their order. */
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
  // A damaged master must leave etcd to join again, which it cannot if it is needed there.
  newMasters.filter((host) => factsOf(host)?.brokenParts.includes("node-files")).forEach(remove);
  for (const { address } of newMasters) drop(address);
  const sick = members.find(({ healthy }) => !healthy);
  if (sick && newMasters.length > 0) {
    findings.refuse({
      code: "ETCD_UNHEALTHY",
      host: sick.address,
      message: "this master's etcd member is unhealthy, and etcd takes no new member meanwhile",
      next: "repair or remove this master first",
    });
  }
  members = [...members, ...newMasters.map(({ address }) => ({ id: "", address, healthy: true, learner: false }))];
  leaving.forEach(remove);
}

export function checkRemovals(intent: Intent, observed: Observed, sorted: SortedHosts, findings: Findings): void {
  const { live } = observed;
  if (!live) return;
  const joinedAlready = sorted.joining.filter((host) => factsOf(host)?.joined);
  if (intent.exact && sorted.staying.length + joinedAlready.length === 0) {
    findings.refuse({
      code: "NO_HOST_IN_COMMON",
      message: `a cluster named ${intent.spec.name} exists, and the file lists none of its hosts`,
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

const idOf = (host: SeenHost): string => factsOf(host)?.owner?.clusterId ?? "";

/** Many clusters are called my-cluster, so hosts carry an id as well. The masters say which one is meant. */
export function identifyCluster(intent: Intent, observed: Observed, findings: Findings): string {
  const { name } = intent.spec;
  const hosts = [...observed.hosts.values()];
  const gateways = gatewaysOf(name, observed);
  const witnesses = gateways.length > 0 ? gateways : hosts.filter((host) => factsOf(host)?.owner?.cluster === name);
  const [first] = witnesses;
  if (!first) {
    // Derived, not random, so that planning twice gives one digest.
    const founder = hosts.find(({ spec }) => isMaster(spec));
    return digestOf([name, founder?.address, founder && factsOf(founder)?.machineId]).slice(0, 24);
  }
  const stranger = witnesses.find((host) => idOf(host) !== idOf(first));
  if (stranger) {
    findings.refuse({
      code: "TWO_CLUSTERS",
      host: stranger.address,
      message: `this host and ${first.address} belong to two different clusters, both named ${name}`,
      next: `list one cluster's hosts only; \`slipway forget --cluster ${name}\` drops the hosts on record`,
    });
  }
  if (!stranger && intent.recordedId && intent.recordedId !== idOf(first))
    findings.refuse(clusterReplaced(name, first.address));
  if (intent.recipe) checkDataRoot(intent.recipe, witnesses, findings);
  return idOf(first);
}

export function checkDataRoot({ rootfs }: Recipe, owned: SeenHost[], findings: Findings): void {
  const moved = owned.find((host) => factsOf(host)?.owner?.rootfs !== rootfs);
  if (!moved) return;
  findings.refuse({
    code: "DATA_ROOT_CHANGED",
    message: `the cluster's files are in ${factsOf(moved)?.owner?.rootfs}, not in ${rootfs}`,
    next: "set dataRoot back to what the cluster was installed with",
  });
}
