import { createContext, Script } from "node:vm";
import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { budgetWaitOf, STRATEGIES, type Strategy } from "../../../lib/cluster/rollout-policy.js";
import type { DrainSettings } from "../../../lib/contracts/types.js";
import { codeOf, failed } from "../../../lib/errors.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { isTerminating, placeOf } from "../cluster/pods.js";

/** A pod that has yet to leave, and the PodDisruptionBudgets that select it. */
export interface RemainingPod {
  pod: V1Pod;
  budgets: V1PodDisruptionBudget[];
}

const MATCH_TIMEOUT_MS = 50;
// A busy machine can make any single attempt time out.
const MATCH_TRIES = 10;
// Node.js can put a time limit only on a vm script.
const matching = { script: new Script("match()"), scope: createContext() };

/** A user's regular expression can backtrack for years over a name of 63 characters, and would stop the service. */
function isIgnored(namespace: string, patterns: string[]): boolean {
  if (patterns.length === 0) return false;
  matching.scope.match = (): boolean => patterns.some((pattern) => new RegExp(pattern).test(namespace));
  for (let tries = 0; tries < MATCH_TRIES; tries++) {
    try {
      return matching.script.runInContext(matching.scope, { timeout: MATCH_TIMEOUT_MS });
    } catch (error) {
      if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
    }
  }
  const message = `the drain's ignoredNamespaces take too long to match against ${namespace}`;
  throw failed({ code: "PATTERN_TOO_SLOW", message, next: "write them without nested repetition, such as (a+)+" });
}

/** Returns how many seconds into the drain the pod may be forced out, or undefined if it never may. */
export function forcedAfter({ pod, budgets }: RemainingPod, settings: DrainSettings): number | undefined {
  const isExempt = isIgnored(placeOf(pod).namespace, settings.ignoredNamespaces);
  if (isExempt || settings.force.length === 0) return undefined;
  return budgets.length > 0 ? budgetWaitOf(settings) : settings.timeoutSeconds;
}

export function dueStrategies(entry: RemainingPod, settings: DrainSettings, seconds: number): Strategy[] {
  if (seconds <= (forcedAfter(entry, settings) ?? Number.POSITIVE_INFINITY)) return [];
  const [terminating, hasFinalizers] = [isTerminating(entry.pod), Boolean(entry.pod.metadata?.finalizers?.length)];
  const applies: Record<Strategy, boolean> = {
    "delete-pods": !terminating,
    "remove-finalizers": hasFinalizers,
    "stuck-terminating": terminating && !hasFinalizers,
  };
  return STRATEGIES.filter((name) => applies[name] && settings.force.includes(name));
}

/** The force strategies get time to work first. Without a timeout, the step's deadline ends the drain. */
export function isOverdue(remaining: RemainingPod[], settings: DrainSettings, seconds: number): boolean {
  const { timeoutSeconds, force, expectedSeconds } = settings;
  if (remaining.length === 0 || timeoutSeconds === 0) return false;
  const waits = remaining.map((entry) => forcedAfter(entry, settings) ?? 0);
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
