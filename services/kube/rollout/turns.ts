import { controlPlaneDigest, kubeletDigest } from "../../../lib/cluster/digests.js";
import { distributionOf } from "../../../lib/cluster/distribution.js";
import { compareVersions } from "../../../lib/cluster/kubernetes-version.js";
import { isUnderMaintenance } from "../../../lib/cluster/node-settings.js";
import type { Node } from "../../../lib/contracts/types.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import {
  attemptOf,
  describeNode,
  listNodes,
  maintenanceOf,
  ownNode,
  setMaintenance,
  setTurn,
  type Turn,
  turnOf,
} from "../cluster/nodes.js";
import { undoCordon } from "../drain/drain-host.js";
import { ensureNodeSettings } from "../nodes/node-settings.js";
import {
  etcdFaults,
  type HealthCheck,
  heartbeatWatch,
  nodeFaults,
  reasonsToWait,
  requireHealthAfter,
  requireHealthBefore,
  unreadyDaemons,
} from "./health.js";

/** Waits until the node can be taken out of service, and marks it, so that a later plan starts with it. */
export async function beginTurn(step: Step, of: Turn["of"]): Promise<void> {
  const check: HealthCheck = async (api) => {
    const node = await ownNode(step, api);
    if (turnOf(node)) return [];
    const faults = await reasonsToWait(step, api, ({ inTurn }) => inTurn);
    if (faults.length > 0) return faults;
    const { name } = describeNode(node);
    const excused = await unreadyDaemons(api, name);
    await setTurn(api, name, { version: FORMAT_VERSION, of, begunBy: attemptOf(step), excused });
    return [];
  };
  await requireHealthBefore(step, check);
}

async function gate(
  step: Step,
  versionOf: (api: ClusterApi, node: Node) => Promise<string>,
  what: string,
): Promise<void> {
  const { recipe } = step;
  const check: HealthCheck = async (api) => {
    const node = await ownNode(step, api);
    const version = await versionOf(api, describeNode(node));
    const isNew = compareVersions(version, recipe.kubernetesVersion) === 0;
    return [
      ...(isNew ? [] : [`the node's ${what} is ${version}, not ${recipe.kubernetesVersion}`]),
      ...(await nodeFaults(step, api, node, turnOf(node)?.excused ?? [])),
    ];
  };
  await requireHealthAfter(step, check, "the node is not healthy after its upgrade, so the rollout has stopped");
}

async function apiServerVersion({ core }: ClusterApi, { name }: Node): Promise<string> {
  const place = { name: `kube-apiserver-${name}`, namespace: "kube-system" };
  const pod = await unlessStatus(NOT_FOUND, core.readNamespacedPod(place));
  return /:(v[^:@]+)/.exec(pod?.spec?.containers[0]?.image ?? "")?.[1] ?? "missing";
}

export async function controlPlaneGate(step: Step): Promise<StepOutputs> {
  await gate(step, apiServerVersion, "API server");
  return { [OUTPUTS.controlPlane]: controlPlaneDigest(step.recipe, step.host) };
}

export async function nodeGate(step: Step): Promise<StepOutputs> {
  const { host, recipe } = step;
  const hasReported = heartbeatWatch();
  const kubeletVersion = async (api: ClusterApi, node: Node): Promise<string> =>
    (await hasReported(api, node.name)) ? node.kubeletVersion : "not reporting";
  await gate(step, kubeletVersion, "kubelet");
  const outputs = { [OUTPUTS.kubelet]: kubeletDigest(recipe, host) };
  if (distributionOf(recipe).hasStaticPodControlPlane) return outputs;
  return { ...outputs, [OUTPUTS.controlPlane]: controlPlaneDigest(recipe, host) };
}

/** Uncordons the node, records the settings that passed the health gate, and removes the turn's mark. */
export async function endTurn(step: Step, api: ClusterApi): Promise<void> {
  await undoCordon(step, api);
  await ensureNodeSettings(step, api);
  await setTurn(api, describeNode(await ownNode(step, api)).name, undefined);
}

/** Waits until the node can be taken out of service, and marks it, so that a later plan starts with it. */
export async function beginMaintenance(step: Step): Promise<void> {
  const { key, run, selection } = await INPUT.maintenance.read(step);
  const check: HealthCheck = async (api) => {
    const faults = await reasonsToWait(step, api, isUnderMaintenance);
    if (faults.length > 0) return faults;
    const node = describeNode(await ownNode(step, api));
    const { excused, begunBy } = (isUnderMaintenance(node) && node.maintenance) || {
      excused: await unreadyDaemons(api, node.name),
      begunBy: attemptOf(step),
    };
    const mark = { version: FORMAT_VERSION, key, run, selection, excused, begunBy, done: false };
    await setMaintenance(api, node.name, mark);
    return [];
  };
  await requireHealthBefore(step, check);
}

/** Another master may have died since this one's turn began. */
export async function checkQuorum(step: Step): Promise<void> {
  const check: HealthCheck = (api) => etcdFaults(step, api, true);
  await requireHealthBefore(step, check, "cannot take this master out of service: another etcd member is unhealthy");
}

export async function maintenanceGate(step: Step): Promise<void> {
  const bootId = step.command.inputs[OUTPUTS.bootId];
  const hasReported = heartbeatWatch();
  const check: HealthCheck = async (api) => {
    const node = await ownNode(step, api);
    const isBack =
      (await hasReported(api, describeNode(node).name)) && (!bootId || node.status?.nodeInfo?.bootID === bootId);
    return isBack
      ? nodeFaults(step, api, node, maintenanceOf(node)?.excused ?? [])
      : ["the kubelet has not reported since the maintenance"];
  };
  await requireHealthAfter(step, check, "the node is not healthy after its maintenance, so the operation has stopped");
}

export async function uncordon(step: Step, api: ClusterApi): Promise<void> {
  await undoCordon(step, api);
  const { name, maintenance } = describeNode(await ownNode(step, api));
  if (maintenance) await setMaintenance(api, name, { ...maintenance, done: true });
}

export async function endMaintenance(step: Step, api: ClusterApi): Promise<void> {
  const { run } = await INPUT.maintenance.read(step);
  for (const { name, maintenance } of await listNodes(api))
    if (maintenance?.done && maintenance.run === run) await setMaintenance(api, name, undefined);
}
