import { replicaSettings, settingsDigests } from "../../../lib/cluster/digests.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { ClusterState, Recipe, UnfinishedUpgrade } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import type { ProblemFields } from "../../../lib/errors.js";
import { clusterReplaced } from "../cluster/check-target.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import type { Findings } from "../cluster/findings.js";
import { addressProblems, NEW_ADDRESS_ADVICE } from "../cluster/moved-hosts.js";
import { addressesOf, factsOf, gatewaysOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { certificateProblems } from "../cluster/problems.js";

/** A cluster that cannot be seen is never taken for one that does not exist. */
export function checkObservable(
  desired: DesiredCluster,
  observed: Observed,
  findings: Findings,
  { mayInstall = false } = {},
): void {
  const moved = observed.live ? [] : addressProblems(desired.spec.name, observed);
  for (const each of moved.length > 0 ? moved : observed.apiProblems) findings.cannotObserve(each);
  if (observed.apiProblems.length > 0)
    for (const each of certificateProblems(observed, 0)) findings.cannotObserve(each);
  if (observed.live || observed.apiProblems.length > 0) return;
  const { name } = desired.spec;
  const listed = new Set(addressesOf(desired.listed));
  const hosts = [...observed.hosts.values()];
  const member = hosts.find((host) => factsOf(host)?.joined && factsOf(host)?.owner?.cluster === name);
  const unreachable = hosts.filter((host) => isMaster(host.spec) && !listed.has(host.address) && !factsOf(host));
  if (mayInstall && !member && unreachable.length === 0) return;
  findings.cannotObserve({
    code: "CLUSTER_UNOBSERVABLE",
    message: `no working master of ${name} was found${member ? `, though ${member.address} is one of its nodes` : ""}`,
    output: unreachable
      .map((host) => `${host.address}: ${host.observation?.unreachable?.message ?? "no login"}`)
      .join("\n"),
    next: `bring a master back, or run \`slipway restore\`; ${NEW_ADDRESS_ADVICE}; to give the cluster up, run \`slipway delete\` or \`slipway forget\``,
  });
}

export function unfinishedUpgrade({ image, imageDigest }: ClusterState, upgrade: UnfinishedUpgrade): ProblemFields {
  const code = "UPGRADE_UNFINISHED";
  if (upgrade.imageDigest === imageDigest)
    return {
      code,
      message: "a rollout has not finished",
      next: "run `slipway apply -f FILE`, with the new settings or the old",
    };
  const restore = upgrade.backup && `, or else \`slipway restore\` with the backup ${upgrade.backup}`;
  const back = `to go back, try \`slipway rollback ${image}\`${restore}`;
  return {
    code,
    message: `the upgrade to ${upgrade.image} has not finished`,
    next: `run \`slipway upgrade ${upgrade.image}\`; ${back}`,
  };
}

/** Refuses a request during an unfinished upgrade, in which a joining host could get either version. */
export function checkNoUpgrade(state: ClusterState, findings: Findings): void {
  if (state.upgrade) findings.refuse(unfinishedUpgrade(state, state.upgrade));
}

/** Refuses another image or other registry settings, for a workflow that cannot roll them out. */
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

export function checkRegistryIsSame(recipe: Recipe, state: ClusterState, findings: Findings): void {
  if (state.settings.registry === settingsDigests(recipe).registry) return;
  const next = "set spec.registry back; only ha, cert and the login can change, with `slipway apply -f FILE`";
  const message = "the registry settings differ from those that the cluster was installed with";
  findings.refuse({ code: "REGISTRY_CHANGED", message, next });
}

/** Like `checkSettings`, for a cluster whose state cannot be read because its API is down. */
export function checkSettingsOnMasters(recipe: Recipe, masters: SeenHost[], findings: Findings): void {
  const wanted = replicaSettings(recipe);
  if (masters.every((host) => (factsOf(host)?.registrySettings || wanted) === wanted)) return;
  findings.refuse({
    code: "REGISTRY_CHANGED",
    message: "the image or the registry settings differ from those that the cluster was installed with",
    next: "set spec.image and spec.registry back",
  });
}

const idOf = (host: SeenHost): string => factsOf(host)?.owner?.clusterId ?? "";

/** Returns the cluster's id. Many clusters are called my-cluster, so the id on the masters says which one is meant. */
export function identifyCluster(desired: DesiredCluster, observed: Observed, findings: Findings): string {
  const { name } = desired.spec;
  const hosts = [...observed.hosts.values()];
  const gateways = gatewaysOf(name, observed);
  const witnesses = gateways.length > 0 ? gateways : hosts.filter((host) => factsOf(host)?.owner?.cluster === name);
  const [first] = witnesses;
  if (!first) {
    // A new id is derived and not random, so that planning twice gives the same digest.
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
  if (!stranger && desired.recordedId && desired.recordedId !== idOf(first))
    findings.refuse(clusterReplaced(name, first.address));
  if (desired.recipe) checkDataRoot(desired.recipe, witnesses, findings);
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
