import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import type { DrainSettings } from "../../../lib/contracts/types.js";
import type { Strategy } from "../../../lib/rollout/policy.js";
import { budgetWaitOf, STRATEGIES } from "../../../lib/rollout/policy.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { isTerminating, placeOf } from "./pods.js";

/** A pod that has still to leave, and the budgets that select it. */
export interface Resident {
  pod: V1Pod;
  budgets: V1PodDisruptionBudget[];
}

/** The second of the drain after which the pod may be forced. Undefined for never. */
export function forcedAfter({ pod, budgets }: Resident, settings: DrainSettings): number | undefined {
  const isSpared = settings.ignoredNamespaces.some((pattern) => new RegExp(pattern).test(placeOf(pod).namespace));
  if (isSpared || settings.force.length === 0) return undefined;
  return budgets.length > 0 ? budgetWaitOf(settings) : settings.timeoutSeconds;
}

export function dueStrategies(resident: Resident, settings: DrainSettings, seconds: number): Strategy[] {
  if (seconds <= (forcedAfter(resident, settings) ?? Number.POSITIVE_INFINITY)) return [];
  const [terminating, hasFinalizers] = [
    isTerminating(resident.pod),
    Boolean(resident.pod.metadata?.finalizers?.length),
  ];
  const applies: Record<Strategy, boolean> = {
    "delete-pods": !terminating,
    "remove-finalizers": hasFinalizers,
    "stuck-terminating": terminating && !hasFinalizers,
  };
  return STRATEGIES.filter((name) => applies[name] && settings.force.includes(name));
}

/** Forcing gets its time to work first. Without a timeout, the step's deadline ends the drain. */
export function isOverdue(residents: Resident[], settings: DrainSettings, seconds: number): boolean {
  const { timeoutSeconds, force, expectedSeconds } = settings;
  if (residents.length === 0 || timeoutSeconds === 0) return false;
  const waits = residents.map((resident) => forcedAfter(resident, settings) ?? 0);
  return seconds > Math.max(timeoutSeconds, ...waits) + (force.length > 0 ? expectedSeconds : 0);
}

/** Each call names the pod's UID, so that a new pod of the same name is left alone. */
export async function applyStrategy(
  { core, mergePatch }: KubernetesApi,
  pod: V1Pod,
  strategy: Strategy,
): Promise<void> {
  const uid = pod.metadata?.uid;
  if (strategy === "remove-finalizers") {
    await core.patchNamespacedPod({ ...placeOf(pod), body: { metadata: { uid, finalizers: null } } }, mergePatch);
  } else {
    await core.deleteNamespacedPod({ ...placeOf(pod), body: { gracePeriodSeconds: 0, preconditions: { uid } } });
  }
}
