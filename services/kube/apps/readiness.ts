import type { V1DaemonSet, V1Deployment, V1Job, V1Node, V1Pod, V1StatefulSet } from "@kubernetes/client-node";
import { isWorkload, titleOf } from "../../../lib/cluster/apps.js";
import { containerImagesIn } from "../../../lib/clusterfile/manifests.js";
import type { AppObject } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors.js";
import { waitFor } from "../../../lib/waiting.js";
import { isFinished, isPodReady, isTerminating, placeOf, podsLabelled } from "../cluster/pods.js";
import { isInService, troubleOf } from "../health/pod-trouble.js";
import { lacksImage, unreadyContainerOf } from "../proof/obstacles.js";
import type { Progress } from "./app-site.js";
import type { LiveObject, ObjectApi } from "./object-api.js";

type Workload = LiveObject & (V1Deployment | V1StatefulSet | V1DaemonSet | V1Job);

/** The kubelet tries a pull three times in this time, so a registry's hiccup does not fail a launch. */
const PULL_PATIENCE_MS = 45_000;
/** Pods and Nodes are listed at most this often, since a workload's own status says when it is ready. */
const DIAGNOSIS_EVERY_MS = 3_000;

/** Returns what the workload's own status still lacks, or undefined once it has rolled out. */
export function shortfallOf(kind: string, workload: Workload): string | undefined {
  if (kind === "Job") {
    const { spec, status } = workload as V1Job;
    return spec?.suspend || status?.completionTime ? undefined : "has not completed";
  }
  const seen = (workload as V1Deployment).status?.observedGeneration ?? 0;
  if (seen < (workload.metadata.generation ?? 0)) return "has not been seen by its controller";
  const count = (ready: number, updated: number, wanted: number, toUpdate: number): string | undefined => {
    if (updated < toUpdate) return `has ${updated} of ${toUpdate} pods up to date`;
    return ready < wanted ? `has ${ready} of ${wanted} pods ready` : undefined;
  };
  if (kind === "DaemonSet") {
    const { spec, status } = workload as V1DaemonSet;
    const wanted = status?.desiredNumberScheduled ?? 0;
    const toUpdate = spec?.updateStrategy?.type === "OnDelete" ? 0 : wanted;
    return count(status?.numberAvailable ?? 0, status?.updatedNumberScheduled ?? 0, wanted, toUpdate);
  }
  if (kind === "StatefulSet") {
    const { spec, status } = workload as V1StatefulSet;
    const [wanted, strategy] = [spec?.replicas ?? 1, spec?.updateStrategy];
    const toUpdate = strategy?.type === "OnDelete" ? 0 : wanted - (strategy?.rollingUpdate?.partition ?? 0);
    return count(status?.readyReplicas ?? 0, status?.updatedReplicas ?? 0, wanted, toUpdate);
  }
  const { spec, status } = workload as V1Deployment;
  const [wanted, updated] = [spec?.replicas ?? 1, status?.updatedReplicas ?? 0];
  if (spec?.paused) return undefined;
  // The old pods count as available too, until new ones have replaced them.
  const stillOld = (status?.replicas ?? 0) > updated ? "still has pods of its earlier version" : undefined;
  return count(status?.availableReplicas ?? 0, updated, wanted, wanted) ?? stillOld;
}

const isUnschedulable = ({ status }: V1Pod): boolean =>
  status?.conditions?.some(({ reason }) => reason === "Unschedulable") ?? false;

const takesNoWorkloads = ({ spec }: V1Node): boolean =>
  spec?.taints?.some(({ key, effect }) => effect === "NoSchedule" && !key.startsWith("node.kubernetes.io/")) ?? false;

interface Look {
  object: AppObject;
  workload: Workload;
  pods: V1Pod[];
  nodes: Map<string, V1Node>;
}

/** Says why a workload cannot be expected to do better in this cluster. */
function excuseOf({ object, workload, pods, nodes }: Look, isOfClusterImage: boolean): string | undefined {
  const inService = pods.filter((pod) => isInService(pod, nodes));
  const unready = inService.filter((pod) => !isPodReady(pod));
  const wanted = (workload as V1DaemonSet).status?.desiredNumberScheduled ?? 0;
  // A node that is down also holds up a DaemonSet's rollout on the others.
  if (
    object.kind === "DaemonSet" &&
    inService.length > 0 &&
    inService.length < pods.length &&
    pods.length >= wanted &&
    unready.length === 0
  )
    return "has pods on nodes that are down, and finishes its rollout once those are back";
  const hasNoRoom = inService.length > unready.length || [...nodes.values()].every(takesNoWorkloads);
  if (isOfClusterImage && unready.length > 0 && unready.every(isUnschedulable) && hasNoRoom)
    return "has pods that fit on no node, and start once the cluster has more workers";
  return undefined;
}

/** Finds a pod that cannot pull an image of the workload's present version. */
function failsToPull({ workload, pods }: Look): boolean {
  const images = containerImagesIn(workload.spec);
  const isCurrent = (pod: V1Pod): boolean => images.every((image) => containerImagesIn(pod.spec).includes(image));
  return pods.some((pod) => lacksImage(unreadyContainerOf(pod)) && isCurrent(pod));
}

/** A StatefulSet never replaces a pod that does not start, even once its template has been fixed or rolled back. */
async function replaceStuckPods(objects: ObjectApi, { workload, pods }: Look): Promise<void> {
  const { spec, status } = workload as V1StatefulSet;
  if (spec?.updateStrategy?.type === "OnDelete" || spec?.updateStrategy?.rollingUpdate?.partition) return;
  const revisions = [status?.currentRevision, status?.updateRevision];
  for (const pod of pods) {
    const isOwn = pod.metadata?.ownerReferences?.some(({ uid }) => uid === workload.metadata.uid);
    if (isOwn && !isPodReady(pod) && !revisions.includes(pod.metadata?.labels?.["controller-revision-hash"]))
      await objects.delete({ apiVersion: "v1", kind: "Pod", ...placeOf(pod) });
  }
}

function explain({ object, pods, nodes }: Look, shortfall: string): string {
  const [trouble] = pods.flatMap((pod) => troubleOf(pod, nodes, Number.POSITIVE_INFINITY) ?? []);
  return `${titleOf(object)} ${shortfall}${trouble ? `: its pod ${trouble.pod.metadata?.name} ${trouble.state}` : ""}`;
}

export interface Expectation {
  name: string;
  isOfClusterImage: boolean;
  timeoutMs: number;
  progress: Progress;
}

/** Waits until the app's workloads are ready. It gives up early on a Job that failed, or an image that no node gets. */
export async function awaitWorkloads(objects: ObjectApi, all: AppObject[], expectation: Expectation): Promise<void> {
  const { name, isOfClusterImage, timeoutMs, progress } = expectation;
  const waiting = new Map(all.filter(isWorkload).map((object) => [object, `${titleOf(object)} is not ready`]));
  const pullsFailSince = new Map<AppObject, number>();
  let [diagnosedAt, isHopeless] = [Date.now(), false];

  const diagnose = async (object: AppObject, workload: Workload, shortfall: string): Promise<void> => {
    const found = await podsLabelled(objects.api, object.namespace, workload.spec?.selector?.matchLabels);
    const { items } = await objects.api.core.listNode();
    const nodes = new Map(items.map((node) => [node.metadata?.name ?? "", node]));
    const look = { object, workload, nodes, pods: found.filter((pod) => !isTerminating(pod) && !isFinished(pod)) };
    const excuse = excuseOf(look, isOfClusterImage);
    if (excuse) {
      progress.note(`${titleOf(object)} ${excuse}`);
      waiting.delete(object);
      return;
    }
    if (object.kind === "StatefulSet" && !shortfall.includes("controller")) await replaceStuckPods(objects, look);
    const jobFailure = (workload as V1Job).status?.conditions?.find(
      ({ type, status }) => type === "Failed" && status === "True",
    );
    waiting.set(object, explain(look, jobFailure ? `has failed (${jobFailure.reason})` : shortfall));
    if (!failsToPull(look)) pullsFailSince.delete(object);
    else if (!pullsFailSince.has(object)) pullsFailSince.set(object, Date.now());
    isHopeless ||=
      jobFailure !== undefined || Date.now() - (pullsFailSince.get(object) ?? Date.now()) > PULL_PATIENCE_MS;
  };

  const isOver = async (): Promise<boolean> => {
    const isDue = Date.now() - diagnosedAt >= DIAGNOSIS_EVERY_MS;
    for (const object of [...waiting.keys()]) {
      const workload = await objects.read<Workload>(object);
      // A Job may delete itself once it has finished.
      const shortfall = workload ? shortfallOf(object.kind, workload) : object.kind !== "Job" && "has been deleted";
      if (!shortfall) waiting.delete(object);
      else if (!workload) waiting.set(object, `${titleOf(object)} ${shortfall}`);
      else if (isDue) await diagnose(object, workload, shortfall);
    }
    const [status] = waiting.values();
    if (isDue) diagnosedAt = Date.now();
    if (isDue && status) progress.report({ status });
    return waiting.size === 0 || isHopeless;
  };
  await waitFor(isOver, { timeoutMs, signal: progress.signal });
  if (waiting.size === 0) return;
  throw failed({
    code: "APP_NOT_READY",
    message: `the app ${name} did not become ready: ${[...waiting.values()].join("; ")}`,
    next: isHopeless
      ? "fix the app or its settings, or add a missing image with `slipway registry push`, then run the same command again"
      : "see `kubectl describe` for these pods, fix the cause or raise the app's `timeout`, then run the same command again",
  });
}
