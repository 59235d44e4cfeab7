import type { V1Container, V1Node, V1NodeSelector, V1Pod, V1Taint } from "@kubernetes/client-node";
import { failed } from "../../../lib/errors.js";
import { type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { isNodeReady } from "../cluster/nodes.js";
import { isFinished, isTerminating, mustLeave, nameOf, placeOf, podsOn } from "../cluster/pods.js";
import { matchesNode, selectsNode } from "../cluster/selectors.js";

type Amounts = Record<string, number>;

const DECIMAL: Record<string, number> = { n: -3, u: -2, m: -1, k: 1, M: 2, G: 3, T: 4, P: 5, E: 6 };

export function parseQuantity(text: string): number {
  const [, number = text, unit = "", binary] = /^(.*?)([numkKMGTPE])(i?)$/.exec(text) ?? [];
  return Number(number) * (binary ? 1024 ** ("KMGTPE".indexOf(unit) + 1) : 1000 ** (DECIMAL[unit] ?? 0));
}

const amountsOf = (quantities: Record<string, string> = {}): Amounts =>
  Object.fromEntries(Object.entries(quantities).map(([name, text]) => [name, parseQuantity(text)]));

function requestsOf({ spec }: V1Pod): Amounts {
  const total: Amounts = { pods: 1 };
  const add = (containers: V1Container[], combine: (sum: number, amount: number) => number): void => {
    for (const { resources } of containers) {
      for (const [name, amount] of Object.entries(amountsOf(resources?.requests)))
        total[name] = combine(total[name] ?? 0, amount);
    }
  };
  const { containers = [], initContainers = [] } = spec ?? {};
  add([...containers, ...initContainers.filter(({ restartPolicy }) => restartPolicy)], (sum, amount) => sum + amount);
  add(initContainers, Math.max);
  return total;
}

/** A pod with the node affinities of its volumes. */
export type MovingPod = V1Pod & { volumeAffinities?: V1NodeSelector[] };

function admits(node: V1Node, { spec, volumeAffinities = [] }: MovingPod): boolean {
  const isTolerated = (taint: V1Taint): boolean =>
    taint.effect === "PreferNoSchedule" ||
    (spec?.tolerations ?? []).some(
      ({ key, operator, value = "", effect }) =>
        (!effect || effect === taint.effect) &&
        (!key || key === taint.key) &&
        (operator === "Exists" || value === (taint.value ?? "")),
    );
  const reachesVolumes = volumeAffinities.every((selector) => selectsNode(selector, node));
  return (node.spec?.taints ?? []).every(isTolerated) && matchesNode(spec, node) && reachesVolumes;
}

/** Places the pods, largest first, by requests, taints, node selectors and volumes. Pod affinity is ignored. */
export function podsWithoutRoom(moving: MovingPod[], staying: { node: V1Node; pods: V1Pod[] }[]): V1Pod[] {
  const take = (free: Amounts, pod: V1Pod): void => {
    for (const [name, amount] of Object.entries(requestsOf(pod))) free[name] = (free[name] ?? 0) - amount;
  };
  const rooms = staying.map(({ node, pods }) => {
    const free = amountsOf(node.status?.allocatable);
    for (const pod of pods) if (!isFinished(pod) && !isTerminating(pod)) take(free, pod);
    return { node, free };
  });
  const size = (pod: V1Pod, name: string): number => requestsOf(pod)[name] ?? 0;
  return moving
    .toSorted((a, b) => size(b, "cpu") - size(a, "cpu") || size(b, "memory") - size(a, "memory"))
    .filter((pod) => {
      // The comparison has a little slack, since thousandths do not add up exactly.
      const fits = (free: Amounts): boolean =>
        Object.entries(requestsOf(pod)).every(([name, amount]) => amount <= (free[name] ?? 0) + 1e-6);
      const room = rooms.find(({ node, free }) => admits(node, pod) && fits(free));
      if (room) take(room.free, pod);
      return !room;
    });
}

async function withVolumes({ core }: KubernetesApi, pod: V1Pod): Promise<MovingPod> {
  const affinityOf = async (name: string): Promise<V1NodeSelector | undefined> => {
    const claim = await unlessStatus(NOT_FOUND, core.readNamespacedPersistentVolumeClaim({ ...placeOf(pod), name }));
    const volume = claim?.spec?.volumeName;
    return volume
      ? (await unlessStatus(NOT_FOUND, core.readPersistentVolume({ name: volume })))?.spec?.nodeAffinity?.required
      : undefined;
  };
  const claims =
    pod.spec?.volumes?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []) ?? [];
  return { ...pod, volumeAffinities: (await Promise.all(claims.map(affinityOf))).filter((each) => each !== undefined) };
}

/** Throws if the pods on these nodes would have nowhere to run without them. */
export async function requireRoomWithout(api: KubernetesApi, names: string[]): Promise<void> {
  const pods = (await Promise.all(names.map((name) => podsOn(api, name)))).flat();
  const moving = await Promise.all(
    pods.filter((pod) => mustLeave(pod) && !isTerminating(pod)).map((pod) => withVolumes(api, pod)),
  );
  const staying: { node: V1Node; pods: V1Pod[] }[] = [];
  let unplaced = moving;
  for (const node of moving.length > 0 ? (await api.core.listNode()).items : []) {
    const name = node.metadata?.name ?? "";
    if (unplaced.length === 0 || names.includes(name) || !isNodeReady(node) || node.spec?.unschedulable) continue;
    staying.push({ node, pods: await podsOn(api, name) });
    unplaced = podsWithoutRoom(moving, staying);
  }
  if (unplaced.length === 0) return;
  throw failed({
    code: "SURGE_STILL_NEEDED",
    message: `the extra capacity (${names.join(", ")}) stays, since ${unplaced.length} pod(s) would have nowhere else to run`,
    output: unplaced.slice(0, 15).map(nameOf).join("\n"),
    next: "make room for them and run `slipway surge down`, or run it with --even-if-needed",
  });
}
