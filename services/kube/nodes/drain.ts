import type { V1Pod } from "@kubernetes/client-node";
import { codeOf, failed } from "../../../lib/errors/slipway-error.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting/wait-for.js";
import { type ClusterApi, NOT_FOUND, reasonOf, TOO_MANY_REQUESTS } from "../access/cluster-api.js";
import { describeNode, findNode } from "./read-nodes.js";

// Tells our cordon from the user's, also when the step is delivered again.
const CORDONED_BY_US = "slipway.io/cordoned";

function mustLeave({ metadata, status }: V1Pod): boolean {
  const isStatic = metadata?.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  const isDaemon = metadata?.ownerReferences?.some(({ kind }) => kind === "DaemonSet") ?? false;
  return !isStatic && !isDaemon && status?.phase !== "Succeeded" && status?.phase !== "Failed";
}

/** Why the pod is still there, or undefined if it is gone. */
async function evict({ core }: ClusterApi, { metadata }: V1Pod): Promise<string | undefined> {
  const { name = "", namespace = "" } = metadata ?? {};
  const terminating = `${namespace}/${name} is still terminating`;
  if (metadata?.deletionTimestamp) return terminating;
  try {
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
    await core.createNamespacedPodEviction({ name, namespace, body });
    return terminating;
  } catch (error) {
    if (codeOf(error) === NOT_FOUND) return undefined;
    if (codeOf(error) === TOO_MANY_REQUESTS) return `${namespace}/${name}: ${reasonOf(error)}`;
    throw error;
  }
}

async function setCordon({ core, mergePatch }: ClusterApi, name: string, on: boolean): Promise<void> {
  const body = { metadata: { annotations: { [CORDONED_BY_US]: on ? "true" : null } }, spec: { unschedulable: on } };
  await core.patchNode({ name, body }, mergePatch);
}

export async function undoCordon(step: Step, api: ClusterApi): Promise<void> {
  const node = await findNode(step, api);
  if (node?.metadata?.annotations?.[CORDONED_BY_US]) await setCordon(api, describeNode(node).name, false);
}

/** Evicts the node's pods within their disruption budgets. It forces nothing. */
export async function drain(step: Step, api: ClusterApi): Promise<void> {
  const node = await findNode(step, api);
  if (!node) return;
  const { name } = describeNode(node);
  if (!node.spec?.unschedulable) await setCordon(api, name, true);

  let obstacles: string[] = [];
  const isEmpty = async (): Promise<boolean> => {
    const { items } = await api.core.listPodForAllNamespaces({ fieldSelector: `spec.nodeName=${name}` });
    // Without a working kubelet, an evicted pod stays Terminating until its Node is deleted.
    const kubeletWorks = describeNode(await api.core.readNode({ name })).ready;
    const pods = items.filter((pod) => mustLeave(pod) && (kubeletWorks || !pod.metadata?.deletionTimestamp));
    obstacles = (await Promise.all(pods.map((pod) => evict(api, pod)))).filter((reason) => reason !== undefined);
    return obstacles.length === 0;
  };
  if (await waitFor(isEmpty, { timeoutMs: step.remainingMs, signal: step.signal })) return;
  await undoCordon(step, api);
  throw failed({
    code: "DRAIN_TIMED_OUT",
    message: `${obstacles.length} pod(s) did not leave ${name} by the step's deadline; it stays in the cluster`,
    output: obstacles.slice(0, 15).join("\n"),
    next: "make room for them, relax their disruption budget or give `--deadline drain=1h`, then run the same command again",
  });
}
