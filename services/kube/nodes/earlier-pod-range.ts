import type { V1Pod } from "@kubernetes/client-node";
import { parseRanges } from "../../../lib/cluster/ranges.js";
import { renderCode } from "../../../lib/hosts/render-script.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { describeNode, nodeNamed } from "../cluster/nodes.js";
import { isPodReady, isTerminating, podsOn, replacePods } from "../cluster/pods.js";
import { clusterSettings } from "../kubeadm/live-settings.js";
import { podSubnetOf } from "../kubeadm/render-kubeadm-config.js";
import { podsOf, readNetworkParts } from "../proof/network-parts.js";

const TIMEOUT_MS = 60_000;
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
  const waiting = { timeoutMs: TIMEOUT_MS, signal: step.signal };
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
