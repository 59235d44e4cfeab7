import { failed } from "../../../lib/errors.js";
import { OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { CONFLICT, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { liftBars } from "../cluster/barred-nodes.js";
import { inspectNode } from "../cluster/inspect-node.js";
import { nodeNamed } from "../cluster/nodes.js";
import { runtimeOf } from "./choose-runtime.js";
import { dropEarlierPodRange } from "./earlier-pod-range.js";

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
