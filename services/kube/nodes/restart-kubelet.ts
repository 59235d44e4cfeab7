import type { V1Pod } from "@kubernetes/client-node";
import { parseRanges } from "../../../lib/cluster/ranges.js";
import { failed } from "../../../lib/errors.js";
import { renderCode } from "../../../lib/hosts/render-script.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { CONFLICT, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { liftBars } from "../cluster/barred-nodes.js";
import { inspectNode } from "../cluster/inspect-node.js";
import { describeNode, nodeNamed } from "../cluster/nodes.js";
import { isPodReady, isTerminating, podsOn, replacePods } from "../cluster/pods.js";
import { clusterSettings } from "../kubeadm/live-settings.js";
import { podSubnetOf } from "../kubeadm/render-kubeadm-config.js";
import { podsOf, readNetworkParts } from "../proof/network-parts.js";
import { runtimeOf } from "./choose-runtime.js";

const TIMEOUT_MS: number = 2 * 60_000;

/** Returns a value that changes whenever the kubelet renews its Lease. */
export async function heartbeatOf({ coordination }: ClusterApi, name: string): Promise<string> {
  const lease = coordination.readNamespacedLease({ name, namespace: "kube-node-lease" });
  return (await unlessStatus(NOT_FOUND, lease))?.metadata?.resourceVersion ?? "";
}

/** Waits for a fresh heartbeat, since a Node's status may be stale or come from a backup. */
export async function restartKubelet(step: Step, api: ClusterApi): Promise<StepOutputs> {
  const { node } = await inspectNode(step);
  const { name } = node;
  await liftBars(api, node);
  const earlier = await heartbeatOf(api, name);
  await step.change(runtimeOf(step.recipe).restartKubelet(step));
  const waiting = { timeoutMs: Math.min(TIMEOUT_MS, step.remainingMs), signal: step.signal };
  if (await waitFor(async () => (await heartbeatOf(api, name)) !== earlier, waiting)) {
    await dropEarlierPodRange(step, api, name);
    return { [OUTPUTS.nodeName]: name };
  }
  throw failed({
    code: "KUBELET_SILENT",
    message: "the kubelet was restarted, but does not report to the cluster",
    next: "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again",
  });
}

/** A kubelet recreates its Node when it starts, but without the label and taint that kubeadm gave it. */
export async function registerMasterAgain(step: Step, api: ClusterApi, name: string): Promise<void> {
  await restartKubelet(step, api);
  const key = "node-role.kubernetes.io/control-plane";
  const mark = async (): Promise<object | undefined> => {
    const node = await nodeNamed(api, name);
    if (!node) return undefined;
    const labels = { [key]: "", "node.kubernetes.io/exclude-from-external-load-balancers": "" };
    const taints = [...(node.spec?.taints ?? []).filter((taint) => taint.key !== key), { key, effect: "NoSchedule" }];
    const body = { metadata: { resourceVersion: node.metadata?.resourceVersion, labels }, spec: { taints } };
    return unlessStatus(CONFLICT, api.core.patchNode({ name, body }, api.mergePatch));
  };
  if (await waitFor(mark, { timeoutMs: TIMEOUT_MS, signal: step.signal })) return;
  throw failed({
    code: "NODE_MISSING",
    message: "the kubelet was restarted, but its Node has not come back",
    next: "read `journalctl -u kubelet` on the host, fix the cause, then run the same command again",
  });
}

const POD_RANGE_TIMEOUT_MS = 60_000;
// These are the bridges of Flannel and kube-router.
const BRIDGES = ["cni0", "kube-bridge"];
const LIST_ADDRESSES = `for bridge in "\${bridges[@]}"; do
  [ ! -e "/sys/class/net/$bridge" ] || ip -o address show dev "$bridge" scope global | awk -v name="$bridge" '{ print name, $4 }'
done`;
const DELETE_BRIDGES =
  'for bridge in "${bridges[@]}"; do [ ! -e "/sys/class/net/$bridge" ] || ip link delete "$bridge"; done';

interface BridgeAddress {
  bridge: string;
  /** An address with its prefix length, such as 100.64.1.1/24. */
  range: string;
}

const isIn = (ranges: string, address: string): boolean =>
  parseRanges(ranges)?.some((range) => range.contains(address.replace(/\/.*/, ""))) ?? false;

/** A bridge outside the cluster's pod subnet belongs to another program, such as Podman. */
async function readPodBridges(step: Step, api: ClusterApi): Promise<BridgeAddress[]> {
  const text = renderCode(LIST_ADDRESSES, { bridges: BRIDGES });
  const printed = await step.read({ title: "reading the pods' bridge", text });
  const podSubnet = podSubnetOf(step.recipe, (await clusterSettings(api))?.document);
  return [...printed.matchAll(/^(\S+) (\S+)$/gm)]
    .map(([, bridge = "", range = ""]) => ({ bridge, range }))
    .filter(({ range }) => isIn(podSubnet, range));
}

/**
 * A Node that its kubelet has recreated usually gets another pod CIDR, and a restored Node has another if its host has
 * rejoined since the backup. The bridge plugin then starts no pod, since the bridge has an address in the earlier
 * range, and no other node has a route to the pods that still run.
 */
export async function dropEarlierPodRange(step: Step, api: ClusterApi, name: string): Promise<void> {
  const waiting = { timeoutMs: POD_RANGE_TIMEOUT_MS, signal: step.signal };
  const node = await nodeNamed(api, name);
  if (node && describeNode(node).record && !INPUT.backup.read(step)) return;
  const addresses = await readPodBridges(step, api);
  if (addresses.length === 0) return;
  const podCidrs = await waitFor(async () => (await nodeNamed(api, name))?.spec?.podCIDRs, waiting);
  const earlier = addresses.filter(({ range }) => podCidrs && !isIn(podCidrs.join(), range));
  // Without a DaemonSet, the bridge's range comes from the owner's files, and not from the Node.
  const podNetwork = earlier.length > 0 ? (await readNetworkParts(api)).podNetwork : [];
  if (podNetwork.length === 0) return;

  // A pod network reads its node's range when it starts. Until it has, a new pod would bring the earlier bridge back.
  const daemons = async (): Promise<V1Pod[]> => {
    const pods = await podsOn(api, name);
    return podNetwork.flatMap((daemonSet) => podsOf(daemonSet, pods));
  };
  const why = "since its node has a new range for pods";
  await replacePods(step, api, await daemons(), why);
  await waitFor(async () => (await daemons()).some(isPodReady), waiting);
  const isCutOff = (pod: V1Pod): boolean =>
    !isTerminating(pod) && earlier.some(({ range }) => pod.status?.podIP && isIn(range, pod.status.podIP));
  await replacePods(step, api, (await podsOn(api, name)).filter(isCutOff), why);
  // The bridge is deleted last, so that an interrupted step still finds the earlier range.
  const text = renderCode(DELETE_BRIDGES, { bridges: earlier.map(({ bridge }) => bridge) });
  await step.change({ title: "removing the pods' earlier bridge", text });
}
