import type { V1ObjectMeta, V1Pod } from "@kubernetes/client-node";
import type { KubernetesApi } from "../access/kubernetes-api.js";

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

/** A pod that a finalizer holds counts even once it has ended, since a StatefulSet makes no new one meanwhile. */
export const mustLeave = (pod: V1Pod): boolean =>
  !isStatic(pod) && !daemonSetOf(pod) && (isTerminating(pod) || !isFinished(pod));

export async function podsOn({ core }: KubernetesApi, node: string): Promise<V1Pod[]> {
  return (await core.listPodForAllNamespaces({ fieldSelector: `spec.nodeName=${node}` })).items;
}
