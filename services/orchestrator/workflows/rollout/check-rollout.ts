import { settingsDigests } from "../../../../lib/cluster/digests.js";
import { canChangeEndpoint, ENDPOINT_FALLBACK } from "../../../../lib/cluster/endpoint-change.js";
import { runsEtcd } from "../../../../lib/cluster/external-etcd.js";
import { documentOf, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { compareVersions, minorOf } from "../../../../lib/cluster/kubernetes-version.js";
import type { ClusterState, LiveCluster, Recipe } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { LAST_MINOR_WITH_SHIM } from "../../../../lib/hosts/container-runtimes.js";
import type { Findings } from "../../cluster/findings.js";
import {
  controlPlaneVersionOf,
  factsOf,
  hasUnhealthyEtcd,
  liveSettingsOf,
  type SeenHost,
  settingAt,
} from "../../cluster/observed.js";
import { checkCgroupVersion, checkFitnessForImage } from "../../cluster/preflight/check-fitness.js";

// Kubernetes lets a kubelet lag by three minor versions from 1.28 on, and by two before that.
const KUBELET_LAG_MINORS = 2;
const FIXED_SETTINGS: string[] = [
  ...["networking.podSubnet", "networking.serviceSubnet", "networking.dnsDomain"],
  ...["certificatesDir", "etcd.local.dataDir"],
];

function checkVersions(
  isRollback: boolean,
  recipe: Recipe,
  live: LiveCluster,
  members: SeenHost[],
  findings: Findings,
): void {
  const target = recipe.kubernetesVersion;
  const versions = members
    .filter(({ node }) => node?.controlPlane)
    .map(controlPlaneVersionOf)
    .sort(compareVersions);
  const [oldest = target, newest = target] = [versions[0], versions.at(-1)];
  const refuse = (code: string, what: string, next: string): void =>
    findings.refuse({ code, message: `${recipe.image} holds Kubernetes ${target}, ${what}`, next });
  if (minorOf(target) < minorOf(newest)) {
    const backup = live.state?.upgrade?.backup || `backups/ beside the rootfs, on a master`;
    const back = runsEtcd(recipe)
      ? `run \`slipway restore\` with a backup from before the upgrade (see ${backup})`
      : "rebuild the cluster by hand on your own snapshot of etcd";
    const next = `use an image of ${newest} or, to go back, ${back}`;
    refuse("DOWNGRADE", `and a control plane that has run ${newest} cannot safely go back a minor version`, next);
  } else if (compareVersions(target, newest) < 0 && !isRollback) {
    refuse("DOWNGRADE", `and the cluster runs ${newest}`, `to go back, run \`slipway rollback ${recipe.image}\``);
  } else if (compareVersions(target, newest) > 0 && isRollback) {
    refuse("NOT_A_ROLLBACK", `which is newer than the cluster's ${newest}`, "use `slipway upgrade`");
  } else if (minorOf(target) > minorOf(oldest) + 1) {
    refuse(
      "SKIPPED_MINOR",
      `and the cluster runs ${oldest}`,
      `upgrade to 1.${minorOf(oldest) + 1} first: no minor version can be skipped`,
    );
  }
  const losesDockershim = minorOf(oldest) <= LAST_MINOR_WITH_SHIM && minorOf(target) > LAST_MINOR_WITH_SHIM;
  if (recipe.containerRuntime === "docker" && losesDockershim)
    refuse(
      "RUNTIME_CHANGED",
      "and Slipway cannot move nodes from dockershim to cri-dockerd",
      "install a new cluster on containerd",
    );
  if (minorOf(target) > minorOf(oldest) && live.nodes.some(({ inKubeletTurn }) => inKubeletTurn))
    refuse("UPGRADE_UNFINISHED", "and a node is in the middle of an earlier rollout", "finish that one first");
  const upgraded = new Set(members.map(({ node }) => node));
  for (const node of findings.errors.length > 0 ? [] : live.nodes) {
    const { address: host, kubeletVersion, controlPlane } = node;
    if (controlPlane && !node.record) {
      findings.refuse({
        code: "UNMANAGED_NODE",
        host,
        message: "Slipway did not join this master, and so cannot upgrade it",
        next: "take it over with `slipway adopt`",
      });
    } else if (
      minorOf(target) - minorOf(kubeletVersion) > (upgraded.has(node) ? 1 : KUBELET_LAG_MINORS) &&
      minorOf(target) > minorOf(oldest)
    ) {
      findings.refuse({
        code: "KUBELET_TOO_OLD",
        host,
        message: `the host's kubelet is ${kubeletVersion}, too far behind ${target}`,
        next: `bring it to ${oldest} first`,
      });
    }
  }
}

function checkFixedSettings(recipe: Recipe, live: LiveCluster, state: ClusterState, findings: Findings): void {
  const refuse = (name: string, value: unknown): void =>
    findings.refuse({
      code: "SETTING_FIXED",
      message: `${name} cannot change in a running cluster, which has ${JSON.stringify(value) ?? "none"}`,
      next: "set it to that in the Clusterfile, or use an image that has it",
    });
  const wanted = settingsDigests(recipe);
  for (const name of ["containerRuntime", "clusterRuntime", "CgroupDriver"])
    if (wanted[name] !== state.settings[name]) refuse(name, state.settings[name]);
  const stored = [recipe, state].map((source) => documentOf(source, "ClusterConfiguration"));
  const documents = [...stored, liveSettingsOf(live)];
  const changes = (path: string): boolean => {
    const [next = "", ...present] = documents.map((document) => JSON.stringify(settingAt(document, path)) ?? "");
    return !present.includes(next);
  };
  for (const path of FIXED_SETTINGS.filter(changes)) refuse(path, settingAt(liveSettingsOf(live), path));
  const running = String(liveSettingsOf(live).controlPlaneEndpoint ?? "");
  const next = "change it with a `slipway apply -f FILE` that changes neither the image nor kubeadm's other settings";
  const defer = (message: string): void => findings.refuse({ code: "SETTING_FIXED", message, next });
  if (state.settings[ENDPOINT_FALLBACK])
    defer("no rollout starts while a change of controlPlaneEndpoint is unfinished");
  else if (!changes("controlPlaneEndpoint")) return;
  else if (canChangeEndpoint(recipe, running))
    defer(`controlPlaneEndpoint cannot change in a rollout, and is ${running || "not set"}`);
  else refuse("controlPlaneEndpoint", running || undefined);
}

export const isRepairedByStaging = (brokenPart: string): boolean => ["rootfs", "api-proxy"].includes(brokenPart);

/** A node in mid-turn need not be healthy, since finishing its turn is what repairs it. */
export function checkHealth(live: LiveCluster, members: SeenHost[], excusesAll: boolean, findings: Findings): void {
  for (const host of members) {
    const { address, node, observation } = host;
    const broken = factsOf(host)?.brokenParts.filter((name) => !isRepairedByStaging(name)) ?? [];
    const faults = [
      ...(node?.ready ? [] : ["the Node is not Ready"]),
      ...(hasUnhealthyEtcd(live, address) ? ["this master's etcd member is unhealthy"] : []),
      ...(broken.length > 0 ? [`the host lacks ${broken.join(", ")}`] : []),
    ];
    const fault =
      (observation?.unreachable ?? observation?.error)?.message ??
      (node?.inTurn || excusesAll ? "" : faults.join(", "));
    const next = live.state?.upgrade
      ? "start what is stopped on the host by hand, or remove it with `slipway scale-down`"
      : "see `slipway status`; `slipway apply` with the cluster's present image and settings repairs most problems";
    if (fault)
      findings.refuse({
        code: "CLUSTER_UNHEALTHY",
        host: address,
        message: `no rollout starts on an unhealthy cluster: ${fault}`,
        next,
      });
  }
}

/**
 * From etcd's upgrade guides: the oldest release that each minor may start from, and the first Kubernetes minor whose
 * kubeadm picks it. After an upgrade from an early 3.5, for example, removed members can come back in 3.6.
 */
const STEPS: { minor: number; from: string; kubernetesMinor: number }[] = [
  { minor: 6, from: "3.5.32", kubernetesMinor: 34 },
  { minor: 7, from: "3.6.11", kubernetesMinor: 37 },
];

function etcdMinorOf(recipe: Recipe): number {
  const { imageTag } = mapAt(mapAt(documentOf(recipe, "ClusterConfiguration"), "etcd"), "local");
  if (imageTag) return minorOf(String(imageTag));
  return STEPS.findLast(({ kubernetesMinor }) => minorOf(recipe.kubernetesVersion) >= kubernetesMinor)?.minor ?? 0;
}

function checkEtcd(recipe: Recipe, members: SeenHost[], findings: Findings): void {
  const wanted = etcdMinorOf(recipe);
  const running = members
    .map((host) => ({ host: host.address, version: factsOf(host)?.etcdVersion ?? "" }))
    .filter(({ version }) => /^v?3\.\d+\.\d/.test(version))
    .sort((a, b) => compareVersions(a.version, b.version));
  const [oldest] = running;
  // Once one etcd member is upgraded, the only safe course is for the others to follow.
  if (!oldest || running.some(({ version }) => minorOf(version) >= wanted)) return;
  const present = minorOf(oldest.version);
  const from = STEPS.find(({ minor }) => minor === present + 1)?.from;
  const needsPatch = from !== undefined && compareVersions(oldest.version, from) < 0;
  if (!needsPatch && wanted === present + 1) return;
  const [needed, tag] = needsPatch
    ? [`${from} or newer`, `${from}-0`]
    : [`3.${present + 1}`, `3.${present + 1}.PATCH-0`];
  findings.refuse({
    code: "ETCD_TOO_OLD",
    host: oldest.host,
    message: `this master's etcd is ${oldest.version}, and must be ${needed} on the way to the image's 3.${wanted}`,
    next: `first upgrade to an image of the cluster's present Kubernetes, made by \`slipway image create\` with \`--with etcd=${tag}\` or a later patch`,
  });
}

export function checkRollout(
  isRollback: boolean,
  recipe: Recipe,
  live: LiveCluster,
  members: SeenHost[],
  findings: Findings,
): void {
  const state = required(live.state, "the cluster's state");
  checkVersions(isRollback, recipe, live, members, findings);
  checkEtcd(recipe, members, findings);
  checkFixedSettings(recipe, live, state, findings);
  for (const host of members) {
    if (factsOf(host)?.imageDigest !== recipe.imageDigest) checkFitnessForImage(recipe, host, findings);
    // With the same image, the Clusterfile may still have lost the setting that the kubelet needs.
    else checkCgroupVersion(recipe, host, findings);
  }
}
