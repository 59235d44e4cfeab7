import type { V1Node, V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import pLimit from "p-limit";
import type { DrainSettings } from "../../../lib/contracts/types.js";
import { codeOf, type ProblemFields } from "../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import type { Step } from "../../../lib/steps/step.js";
import {
  type KubernetesApi,
  NOT_FOUND,
  reasonOf,
  SERVER_ERROR,
  TOO_MANY_REQUESTS,
  unlessStatus,
} from "../access/kubernetes-api.js";
import { annotateNode, attemptOf, isNodeReady, nodeNamed } from "../cluster/nodes.js";
import { isPodReady, isTerminating, mustLeave, nameOf, placeOf, podsOn } from "../cluster/pods.js";
import { hasLabels, meets } from "../cluster/selectors.js";
import { applyStrategy, dueStrategies, forcedAfter, isOverdue, type RemainingPod } from "./strategies.js";

export interface DrainOptions {
  settings: DrainSettings;
  /** False where a machine controller evicts the pods, since that has hooks of its own to wait for. */
  evicts: boolean;
}

export type DrainState = "empty" | "draining" | "stuck";

const CALLS_AT_ONCE = 16;
const PODS_NAMED = 15;
const DNS_WAIT_SECONDS = 60;
const DNS = { namespace: "kube-system", labelSelector: "k8s-app=kube-dns" };

const isDns = ({ metadata }: V1Pod): boolean =>
  metadata?.namespace === DNS.namespace && metadata.labels?.["k8s-app"] === "kube-dns";

/** Drains one node, for upgrades, scale-downs and surge alike. Each pass lists the node's pods afresh. */
export class NodeDrain {
  private readonly name: string;
  private readonly readClock: () => Promise<number>;
  private remaining: RemainingPod[] = [];
  /** The API's last refusal, by the pod's UID. */
  private readonly refusals = new Map<string | undefined, { status: unknown; reason: string }>();

  constructor(
    private readonly step: Pick<Step, "command" | "note" | "confirm">,
    private readonly api: KubernetesApi,
    node: V1Node,
    private readonly options: DrainOptions,
  ) {
    this.name = node.metadata?.name ?? "";
    this.readClock = startClock(api, node, attemptOf(step));
  }

  async pass(): Promise<DrainState> {
    const { settings, evicts } = this.options;
    this.remaining = await this.findRemainingPods();
    if (this.remaining.length === 0) return "empty";
    const seconds = await this.readClock();
    const isUnevictable = (entry: RemainingPod): boolean =>
      this.hasOverlap(entry) && forcedAfter(entry, settings) === undefined;
    if (isOverdue(this.remaining, settings, seconds) || this.remaining.every(isUnevictable)) return "stuck";
    // The wait for DNS must not make a drain time out, or get a DNS pod force-deleted.
    const dnsWaitSeconds = Math.min(DNS_WAIT_SECONDS, settings.timeoutSeconds / 2 || Number.POSITIVE_INFINITY);
    const held = evicts && seconds < dnsWaitSeconds ? await this.neededDnsPods() : [];
    const remove = async (entry: RemainingPod): Promise<void> => {
      const { pod } = entry;
      for (const strategy of dueStrategies(entry, settings, seconds)) {
        await this.step.confirm();
        if (await this.attempt(pod, applyStrategy(this.api, pod, strategy)))
          this.step.note(`${strategy}: ${nameOf(pod)}`);
      }
      if (evicts && !isTerminating(pod) && !held.includes(pod) && !this.hasOverlap(entry)) await this.evict(pod);
    };
    const limit = pLimit(CALLS_AT_ONCE);
    await Promise.all(this.remaining.map((entry) => limit(remove, entry)));
    return "draining";
  }

  /** Names the pods that are left, and what blocks each. */
  async problem(): Promise<ProblemFields> {
    const { remaining, name } = this;
    const lines = await Promise.all(
      remaining.slice(0, PODS_NAMED).map(async (each) => `${nameOf(each.pod)}: ${await this.whyBlocked(each)}`),
    );
    const output = lines.join("\n");
    if (remaining.every((entry) => this.hasOverlap(entry))) {
      const message = `Kubernetes cannot evict ${remaining.length} pod(s) from ${name}, since several PodDisruptionBudgets select each`;
      return {
        code: "BUDGETS_OVERLAP",
        message,
        output,
        next: "make only one PodDisruptionBudget select each pod, then run the same command again",
      };
    }
    const moreTime = this.options.settings.timeoutSeconds
      ? "a longer drain timeout"
      : `\`--deadline ${this.step.command.phase}=1h\``;
    return {
      code: "DRAIN_TIMED_OUT",
      message: `${remaining.length} pod(s) did not leave ${name} in time; the node stays in the cluster`,
      output,
      next: `make room for them, as with a spare host, relax their PodDisruptionBudget or give ${moreTime}; then run the same command again`,
    };
  }

  private async findRemainingPods(): Promise<RemainingPod[]> {
    const { api, name } = this;
    const node = await nodeNamed(api, name);
    if (!node) return [];
    // Without a working kubelet, an evicted pod stays Terminating until its Node is deleted.
    const isAwaited = (pod: V1Pod): boolean => isNodeReady(node) || !isTerminating(pod) || !this.options.evicts;
    const pods = (await podsOn(api, name)).filter((pod) => mustLeave(pod) && isAwaited(pod));
    const { items = [] } = pods.length > 0 ? await api.policy.listPodDisruptionBudgetForAllNamespaces() : {};
    return pods.map((pod) => ({ pod, budgets: items.filter((budget) => selects(budget, pod)) }));
  }

  /** CoreDNS has no PodDisruptionBudget, and its pods often share a node, so one stays until another is ready. */
  private async neededDnsPods(): Promise<V1Pod[]> {
    const here = this.remaining.map(({ pod }) => pod).filter((pod) => isDns(pod) && isPodReady(pod));
    if (here.length === 0) return [];
    const all = (await this.api.core.listNamespacedPod(DNS)).items;
    const ready = all.filter(isPodReady).sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
    // A pod on a cordoned node does not count, since another drain of this batch may be evicting it now.
    const nodes = await Promise.all(ready.map(({ spec }) => nodeNamed(this.api, spec?.nodeName ?? "")));
    if (all.length === 1 || nodes.some((node) => node && !node.spec?.unschedulable)) return [];
    return here.filter((pod) => ready[0] && nameOf(pod) === nameOf(ready[0]));
  }

  private async evict(pod: V1Pod): Promise<void> {
    const deleteOptions = { preconditions: { uid: pod.metadata?.uid } };
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: placeOf(pod), deleteOptions };
    await this.attempt(pod, this.api.core.createNamespacedPodEviction({ ...placeOf(pod), body }));
  }

  /** Records a refusal instead of throwing, so that one pod holds up no other. */
  private async attempt({ metadata }: V1Pod, call: Promise<unknown>): Promise<boolean> {
    try {
      await call;
      this.refusals.delete(metadata?.uid);
      return true;
    } catch (error) {
      if (typeof codeOf(error) !== "number") throw error;
      this.refusals.set(metadata?.uid, { status: codeOf(error), reason: reasonOf(error) });
      return false;
    }
  }

  private hasOverlap({ pod, budgets }: RemainingPod): boolean {
    return budgets.length > 1 && !isTerminating(pod) && this.refusals.get(pod.metadata?.uid)?.status === SERVER_ERROR;
  }

  private async whyBlocked({ pod, budgets }: RemainingPod): Promise<string> {
    const { finalizers = [], uid } = pod.metadata ?? {};
    if (isTerminating(pod))
      return `it is still terminating${finalizers.length > 0 ? `, with the finalizers ${finalizers.join(", ")}` : ""}`;
    const refusal = this.refusals.get(uid);
    const [budget, another] = budgets;
    if (another) return `the PodDisruptionBudgets ${budgets.map(nameOf).join(", ")} all select it`;
    if (budget && (refusal?.status ?? TOO_MANY_REQUESTS) === TOO_MANY_REQUESTS) return explainBudget(this.api, budget);
    return refusal?.reason ?? "it has not been evicted";
  }
}

export const DRAIN_CLOCK = "slipway.io/drain";
const SAVE_EVERY_SECONDS = 5;

/**
 * Counts the seconds that a drain has run, and stores them on the Node. Time in which nothing was draining does not
 * count, so neither an old cordon nor an outage of Slipway gets a pod force-deleted.
 */
function startClock(api: KubernetesApi, node: V1Node, attempt: string): () => Promise<number> {
  const startedAt = performance.now();
  const [version, owner, stored] = node.metadata?.annotations?.[DRAIN_CLOCK]?.split(" ") ?? [];
  const earlierSeconds = (Number(version) === FORMAT_VERSION && owner === attempt && Number(stored)) || 0;
  let savedSeconds = earlierSeconds;
  return async () => {
    const seconds = earlierSeconds + (performance.now() - startedAt) / 1000;
    if (seconds - savedSeconds < SAVE_EVERY_SECONDS) return seconds;
    savedSeconds = seconds;
    const value = `${FORMAT_VERSION} ${attempt} ${Math.floor(seconds)}`;
    await unlessStatus(NOT_FOUND, annotateNode(api, placeOf(node).name, DRAIN_CLOCK, value));
    return seconds;
  };
}

/** An empty selector matches every pod of its namespace, and a missing selector matches none. */
export function selects({ metadata, spec }: V1PodDisruptionBudget, pod: V1Pod): boolean {
  if (!spec?.selector || metadata?.namespace !== pod.metadata?.namespace) return false;
  const { matchLabels, matchExpressions = [] } = spec.selector;
  return hasLabels(pod, matchLabels) && matchExpressions.every((each) => meets(pod.metadata?.labels ?? {}, each));
}

/** Explains why a PodDisruptionBudget allows no disruption. Usually an evicted pod's replacement is unschedulable. */
async function explainBudget({ core }: KubernetesApi, budget: V1PodDisruptionBudget): Promise<string> {
  const { currentHealthy = 0, desiredHealthy = 0 } = budget.status ?? {};
  const { items } = await core.listNamespacedPod({
    namespace: budget.metadata?.namespace ?? "",
    fieldSelector: "spec.nodeName=",
  });
  const pending = items.find((pod) => selects(budget, pod));
  const cause = pending?.status?.conditions?.find(({ type }) => type === "PodScheduled")?.message ?? "it has no node";
  const counts = `the PodDisruptionBudget ${nameOf(budget)} needs ${desiredHealthy} healthy pod(s) and has ${currentHealthy}`;
  return pending ? `${counts}; ${nameOf(pending)} cannot be scheduled: ${cause}` : counts;
}
