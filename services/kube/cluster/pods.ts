import type { V1ObjectMeta, V1Pod } from "@kubernetes/client-node";
import type { Step } from "../../../lib/steps/step.js";
import { CONFLICT, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { isNodeReady, nodeNamed } from "./nodes.js";

export const nameOf = ({ metadata }: { metadata?: V1ObjectMeta }): string => `${metadata?.namespace}/${metadata?.name}`;
export const placeOf = ({ metadata }: { metadata?: V1ObjectMeta }): { name: string; namespace: string } => ({
  name: metadata?.name ?? "",
  namespace: metadata?.namespace ?? "",
});
export const isTerminating = ({ metadata }: { metadata?: V1ObjectMeta }): boolean =>
  Boolean(metadata?.deletionTimestamp);
export const isFinished = ({ status }: V1Pod): boolean => status?.phase === "Succeeded" || status?.phase === "Failed";
export const isPodReady = (pod: V1Pod): boolean =>
  !isTerminating(pod) &&
  (pod.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false);
export const isStatic = ({ metadata }: V1Pod): boolean =>
  metadata?.annotations?.["kubernetes.io/config.mirror"] !== undefined;
export const daemonSetOf = ({ metadata }: V1Pod): string | undefined =>
  metadata?.ownerReferences?.find(({ kind }) => kind === "DaemonSet")?.name;

/**
 * Whether a drain must wait for the pod. A pod that a finalizer holds counts even after it has ended, since its
 * StatefulSet creates no replacement meanwhile.
 */
export const mustLeave = (pod: V1Pod): boolean =>
  !isStatic(pod) && !daemonSetOf(pod) && (isTerminating(pod) || !isFinished(pod));

export async function podsOn({ core }: KubernetesApi, node: string): Promise<V1Pod[]> {
  return (await core.listPodForAllNamespaces({ fieldSelector: `spec.nodeName=${node}` })).items;
}

export async function podsLabelled(
  { core }: KubernetesApi,
  namespace: string,
  labels: Record<string, string> = {},
): Promise<V1Pod[]> {
  const labelSelector = Object.entries(labels)
    .map((pair) => pair.join("="))
    .join();
  return (await core.listNamespacedPod({ namespace, labelSelector })).items;
}

/** Selects the pods whose Node is not Ready or is gone. Only the Nodes of these pods are read. */
export async function podsOnUnreadyNodes(api: KubernetesApi, pods: V1Pod[]): Promise<V1Pod[]> {
  const isStranded = async ({ spec }: V1Pod): Promise<boolean> => {
    if (!spec?.nodeName) return false;
    const node = await nodeNamed(api, spec.nodeName);
    return !node || !isNodeReady(node);
  };
  const verdicts = await Promise.all(pods.map(isStranded));
  return pods.filter((_, index) => verdicts[index]);
}

/** Deletes the pods that a controller will recreate, and leaves the others alone. */
export async function replacePods(step: Step, { core }: KubernetesApi, pods: V1Pod[], why: string): Promise<void> {
  for (const pod of pods) {
    if (isStatic(pod) || !pod.metadata?.ownerReferences?.some(({ controller }) => controller)) continue;
    await step.confirm();
    const body = { preconditions: { uid: pod.metadata.uid ?? "" } };
    await unlessStatus(CONFLICT, unlessStatus(NOT_FOUND, core.deleteNamespacedPod({ ...placeOf(pod), body })));
    step.note(`Replacing the pod ${nameOf(pod)}, ${why}.`);
  }
}
